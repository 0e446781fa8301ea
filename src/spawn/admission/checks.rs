//! The checks before and after the hooks.

use super::SpawnSpec;
use super::agent::NamedAgent;
use super::resume::Resumed;
use crate::error::{CallError, ErrorKind};
use crate::settings::claude::PermissionRule;
use crate::spawn::context::SpawnContext;
use crate::spawn::hooks::{self, HookInput, HookRun, permission_rules, skill_rule};
use crate::spawn::request::{Access, SpawnRequest};
use crate::util::{redact, text};

const MAX_SHOWN_TASK_BYTES: usize = 2_000;

/// It is checked again when reserving. Here it spares the hooks a needless run.
pub fn check_breaker(spec: &SpawnSpec, context: &SpawnContext<'_>) -> Result<(), CallError> {
    let now = context.now();
    crate::spawn::ledger(context.project).read(now)?.check_breaker(&spec.runner.name, now)
}

/// Checks the agent and the options, so that no hook runs for a call that can't work. With
/// `inject_context`, hooks see the agent's context.
pub fn look_up_agent(spec: &mut SpawnSpec, context: &SpawnContext<'_>) -> Result<(), CallError> {
    let rules = spec.skill_rules.as_ref();
    let catalog = context.catalog.view().under_rules(rules).for_model();
    let request = &mut spec.request;
    let mut agent = match NamedAgent::look_up(request, spec.resumed.as_ref(), &catalog, context) {
        Ok(agent) => agent,
        // A hook may mend the name, or have a better reason to refuse it. It is looked up again.
        Err(error) if error.kind == ErrorKind::InvalidParams && !request.inject_context => {
            NamedAgent::default()
        }
        Err(error) => return Err(error),
    };
    if request.inject_context {
        if agent.id.is_none() {
            return Err(CallError::invalid("agent_name", "is required with `inject_context`"));
        }
        request.prompt.insert_str(0, &agent.context);
    } else {
        // As in Claude Code, hooks see a subagent's task alone, so its context is added after them.
        agent.context = String::new();
    }
    spec.agent = agent;
    spec.apply_options()?;
    spec.add_audit_subjects();
    Ok(())
}

/// Checks the agent and the options as the hooks left them, and puts the agent's context in the
/// prompt unless it is there.
pub fn look_up_agent_again(
    spec: &mut SpawnSpec,
    context: &SpawnContext<'_>,
) -> Result<(), CallError> {
    let rules = spec.skill_rules.as_ref();
    let catalog = context.catalog.view().under_rules(rules).for_model();
    let request = &mut spec.request;
    let mut agent = NamedAgent::look_up(request, spec.resumed.as_ref(), &catalog, context)?;
    let agent_context = std::mem::take(&mut agent.context);
    if agent.id != spec.agent.id {
        request.prompt = agent_context + &request.prompt.replacen(&spec.agent.context, "", 1);
    } else if !request.inject_context
        || (agent.is_subagent && !request.prompt.contains(skill_rule::PROFILE_HEADING))
    {
        request.prompt.insert_str(0, &agent_context);
    } else {
        // The prompt keeps the skills as they were read before the hooks.
        agent.injected = std::mem::take(&mut spec.agent.injected);
        agent.digest = spec.agent.digest.take();
    }
    spec.agent = agent;
    spec.apply_options()?;
    spec.add_audit_subjects();
    Ok(())
}

/// Checks what the hooks have passed against the rules. Returns the rule that asks a person, if
/// one does, and the task to show them. Both see the task without a subagent's context.
pub fn check_task(
    spec: &mut SpawnSpec,
    context: &SpawnContext<'_>,
) -> Result<(Option<PermissionRule>, String), CallError> {
    // A conversation that a hook names is checked as one that the caller names.
    if spec.request.resume.as_ref() != spec.resumed.as_ref().map(|resumed| &resumed.spawn_id) {
        let client = spec.attribution.client.as_deref();
        spec.resumed = Resumed::find(&mut spec.request, client, &spec.root, &context.store())?;
    }
    let rule = permission_rules::check(&spec.request, &spec.governance.rules)?;
    let prompt = &spec.request.prompt;
    let task = prompt.strip_prefix(&spec.agent.context).unwrap_or(prompt);
    Ok((rule, text::clip(task, MAX_SHOWN_TASK_BYTES).into_owned()))
}

pub fn start_hooks(spec: &SpawnSpec, context: &SpawnContext<'_>) -> HookRun {
    let input = HookInput {
        spawn_id: &spec.spawn_id,
        session_id: spec.attribution.session_id.as_deref().unwrap_or(context.log.session_id()),
        request: &spec.request,
        root: &spec.root,
        extra_variables: &spec.hook_env,
    };
    HookRun::start(&spec.governance, &input, context)
}

/// Applies the built-in rule, unless the project has a hook of its own for the agent tool.
pub fn check_skill_rule(spec: &SpawnSpec, context: &SpawnContext<'_>) -> Result<(), CallError> {
    let has_own_hook = hooks::replaces_built_in_rule(&spec.governance);
    let earlier_agent = spec.resumed.as_ref().map(|resumed| &resumed.conversation.agent_id);
    let has_had_skill = earlier_agent == Some(&spec.agent.id);
    // A hook can't tell that a follow-up has changed its agent.
    if has_own_hook && (earlier_agent.is_none() || has_had_skill) {
        return Ok(());
    }
    let agents = context.catalog.view().agents();
    skill_rule::check_turn(&spec.request, &agents, has_had_skill)?;
    Ok(())
}

/// Checks the rules against the agent that the call's name stands for, by its id and its own name,
/// and against the access and the model that it is to run with.
pub fn check_rules_as_resolved(spec: &SpawnSpec) -> Result<Option<PermissionRule>, CallError> {
    let id = spec.agent.id.as_deref().unwrap_or(spec.request.subagent_type());
    let mut asking = None;
    for name in [id, id.rsplit('/').next().unwrap_or(id)] {
        let resolved = SpawnRequest {
            agent_name: Some(name.to_owned()),
            access: spec.runner.options.access,
            model: spec.runner.options.model.clone(),
            ..SpawnRequest::default()
        };
        asking = asking.or(permission_rules::check(&resolved, &spec.governance.rules)?);
    }
    Ok(asking)
}

/// The spawn, for a person who is to agree to it. The caller's words come last, so that they can't
/// pass for the facts.
pub fn describe(spec: &SpawnSpec, task: &str) -> String {
    let options = &spec.runner.options;
    let facts = format!(
        "Agent: {}\nRunner: {}\nModel: {}\nAccess: {}\nCap: {}\nDescription: {}\nPrompt: {}",
        text::collapse_white_space(spec.request.subagent_type()),
        spec.runner.name,
        options.model.as_deref().unwrap_or("the runner's default"),
        options.access.map_or("as the runner was approved", Access::name),
        spec.budget.per_spawn,
        spec.request.one_line_description(),
        redact::text(task),
    );
    text::escape_controls_keeping_lines(&facts).into_owned()
}
