//! The steps of admission that may have to wait: for the ledger's lock, the catalog or hooks.

use std::fs::File;

use super::agent::NamedAgent;
use super::reservation::{self, Decision};
use super::resume::{self, Resumed};
use super::spec::SpawnSpec;
use crate::budget::{self, Ledger};
use crate::error::{CallError, ErrorKind};
use crate::settings::claude::PermissionRule;
use crate::spawn::context::{LedgerWriter, SpawnContext};
use crate::spawn::hooks::{self, HookInput, HookRun, Question, permission_rules, skill_rule};
use crate::spawn::request::{Access, SpawnRequest};
use crate::util::{redact, text};

const MAX_SHOWN_TASK_BYTES: usize = 2_000;

/// The step that a spawn's admission has reached. They come in this order.
pub enum Admission {
    SavingSessionPlan(LedgerWriter),
    LookingUpAgent,
    QueuedForHooks,
    RunningHooks(HookRun),
    /// The hooks may have changed the request.
    LookingUpAgentAgain,
    /// With the question that is to follow, if a rule asks one.
    CheckingSkillRule(Option<Question>),
    Asking(Question),
    Reserving(LedgerWriter),
    /// In the queue, from where the spawner sends it back to `Reserving`.
    WaitingForRoom,
}

impl Admission {
    /// Takes at once whatever steps it can before the hooks.
    pub fn start(spec: &mut SpawnSpec, context: &SpawnContext<'_>) -> Result<Self, CallError> {
        let mut admission = Self::SavingSessionPlan(LedgerWriter::default());
        admission.advance(spec, None, false, context)?;
        Ok(admission)
    }

    /// Whether it waits for nothing slower than the catalog or a lock.
    pub fn is_brief(&self) -> bool {
        !matches!(
            self,
            Self::QueuedForHooks | Self::RunningHooks(_) | Self::Asking(_) | Self::WaitingForRoom
        )
    }

    /// What a caller is told of a spawn at this step.
    pub fn summary(&self) -> &'static str {
        match self {
            Self::Asking(_) => "Waiting for a person to agree",
            Self::Reserving(_) | Self::WaitingForRoom => "Queued until running agents make room",
            _ => "Waiting for the project's hooks",
        }
    }

    pub fn look_for_room_again(&mut self) {
        if matches!(self, Self::WaitingForRoom) {
            *self = Self::Reserving(LedgerWriter::default());
        }
    }

    /// Takes steps until one has to wait, and then returns `None`. An error is a refusal.
    pub fn advance(
        &mut self,
        spec: &mut SpawnSpec,
        claim: Option<&File>,
        may_start_hooks: bool,
        context: &SpawnContext<'_>,
    ) -> Result<Option<Decision>, CallError> {
        loop {
            *self = match self {
                Self::SavingSessionPlan(writer) => {
                    if !save_session_plan(spec, writer, context)? {
                        return Ok(None);
                    }
                    // Checked again when reserving. Here it spares the hooks a needless run.
                    let ledger = crate::spawn::ledger(context.project).read(context.now())?;
                    ledger.check_breaker(&spec.runner.name, context.now())?;
                    Self::LookingUpAgent
                }
                Self::LookingUpAgent => {
                    if !look_up_agent(spec, context)? {
                        return Ok(None);
                    }
                    spec.add_audit_subjects();
                    Self::QueuedForHooks
                }
                Self::QueuedForHooks => {
                    if !may_start_hooks {
                        return Ok(None);
                    }
                    Self::RunningHooks(start_hooks(spec, context))
                }
                Self::RunningHooks(hooks) => {
                    if !hooks.advance(&spec.governance, &mut spec.request, context)? {
                        return Ok(None);
                    }
                    follow_changed_resume(spec, context)?;
                    Self::LookingUpAgentAgain
                }
                Self::LookingUpAgentAgain => {
                    // Rules, and the person who is asked, see the task without the agent's context.
                    let rule = permission_rules::check(&spec.request, &spec.governance.rules)?;
                    let prompt = &spec.request.prompt;
                    let task = prompt.strip_prefix(&spec.agent.context).unwrap_or(prompt);
                    let task = text::clip(task, MAX_SHOWN_TASK_BYTES).into_owned();
                    if !look_up_agent_again(spec, context)? {
                        return Ok(None);
                    }
                    spec.add_audit_subjects();
                    let rule = rule.or(check_rules_as_resolved(spec)?);
                    let ask = |rule| Question::new(&rule, &describe(spec, &task), context);
                    Self::CheckingSkillRule(rule.map(ask))
                }
                Self::CheckingSkillRule(question) => {
                    if !check_skill_rule(spec, context)? {
                        return Ok(None);
                    }
                    match question.take() {
                        Some(question) if !spec.request.dry_run => Self::Asking(question),
                        unasked => {
                            spec.warnings.extend(unasked.as_ref().map(Question::requirement));
                            Self::Reserving(LedgerWriter::default())
                        }
                    }
                }
                Self::Asking(question) => {
                    if !question.is_agreed(context)? {
                        return Ok(None);
                    }
                    Self::Reserving(LedgerWriter::default())
                }
                Self::Reserving(writer) => {
                    match writer
                        .try_update(context, |ledger| reserve(spec, claim, ledger, context))?
                    {
                        Some(None) => Self::WaitingForRoom,
                        decision => return Ok(decision.flatten()),
                    }
                }
                Self::WaitingForRoom => {
                    // Its time in the queue is no part of its run.
                    spec.received_at = context.now();
                    return Ok(None);
                }
            };
        }
    }
}

/// Returns false while it waits for the ledger's lock.
fn save_session_plan(
    spec: &mut SpawnSpec,
    writer: &mut LedgerWriter,
    context: &SpawnContext<'_>,
) -> Result<bool, CallError> {
    let Some(session_plan) = &spec.unsaved_session_plan else { return Ok(true) };
    let saved = writer.try_update(context, |ledger| {
        ledger.sessions.remember(session_plan.clone());
        Ok(())
    })?;
    if saved.is_some() {
        spec.unsaved_session_plan = None;
    }
    Ok(saved.is_some())
}

/// Checks the agent and the options, so that no hook runs for a call that can't work. With
/// `inject_context`, hooks see the agent's context. Returns false while it waits for the catalog.
fn look_up_agent(spec: &mut SpawnSpec, context: &SpawnContext<'_>) -> Result<bool, CallError> {
    let rules = spec.skill_rules.as_ref();
    let catalog = context.catalog.view(spec.received_at).under_rules(rules).for_model();
    let request = &mut spec.request;
    let mut agent = match NamedAgent::look_up(request, spec.resumed.as_ref(), &catalog, context) {
        Ok(None) => return Ok(false),
        Ok(Some(agent)) => agent,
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
    Ok(true)
}

/// Checks the agent and the options as the hooks left them, and puts the agent's context in the
/// prompt unless it is there. Returns false while it waits for the catalog.
fn look_up_agent_again(
    spec: &mut SpawnSpec,
    context: &SpawnContext<'_>,
) -> Result<bool, CallError> {
    let rules = spec.skill_rules.as_ref();
    let catalog = context.catalog.view(spec.received_at).under_rules(rules).for_model();
    let request = &mut spec.request;
    let Some(mut agent) = NamedAgent::look_up(request, spec.resumed.as_ref(), &catalog, context)?
    else {
        return Ok(false);
    };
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
    Ok(true)
}

/// A conversation that a hook names is checked as one that the caller names.
fn follow_changed_resume(
    spec: &mut SpawnSpec,
    context: &SpawnContext<'_>,
) -> Result<(), CallError> {
    if spec.request.resume.as_ref() != spec.resumed.as_ref().map(|resumed| &resumed.spawn_id) {
        let client = spec.attribution.client.as_deref();
        spec.resumed = Resumed::find(&mut spec.request, client, &spec.root, &context.store())?;
    }
    Ok(())
}

fn start_hooks(spec: &SpawnSpec, context: &SpawnContext<'_>) -> HookRun {
    let input = HookInput {
        spawn_id: &spec.spawn_id,
        session_id: spec.attribution.session_id.as_deref().unwrap_or(context.log.session_id()),
        request: &spec.request,
        root: &spec.root,
        extra_variables: &spec.hook_env,
    };
    HookRun::start(&spec.governance, &input, context)
}

/// Applies the built-in rule, unless the project has a hook of its own for the agent tool. Returns
/// false while it waits for the catalog.
fn check_skill_rule(spec: &SpawnSpec, context: &SpawnContext<'_>) -> Result<bool, CallError> {
    let has_own_hook = hooks::replaces_built_in_rule(&spec.governance);
    let earlier_agent = spec.resumed.as_ref().map(|resumed| &resumed.conversation.agent_id);
    let has_had_skill = earlier_agent == Some(&spec.agent.id);
    // A hook can't tell that a follow-up has changed its agent.
    if has_own_hook && (earlier_agent.is_none() || has_had_skill) {
        return Ok(true);
    }
    let Ok(agents) = context.catalog.view(spec.received_at).agents() else { return Ok(false) };
    skill_rule::check_turn(&spec.request, &agents, has_had_skill)?;
    Ok(true)
}

/// Checks the rules against the agent that the call's name stands for, by its id and its own name,
/// and against the access and the model that it is to run with.
fn check_rules_as_resolved(spec: &SpawnSpec) -> Result<Option<PermissionRule>, CallError> {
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
fn describe(spec: &SpawnSpec, task: &str) -> String {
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

/// Reserves the money and, for a follow-up, the next turn of its conversation. Returns `None` if
/// the spawn has to queue.
fn reserve(
    spec: &SpawnSpec,
    claim: Option<&File>,
    ledger: &mut Ledger,
    context: &SpawnContext<'_>,
) -> Result<Option<Decision>, CallError> {
    let is_retry = ledger.retries.earlier_spawn(&spec.retry_keys)?.is_some();
    let last_turn = match &spec.resumed {
        Some(resumed) if !is_retry => Some(resumed.last_record(&context.store())?),
        _ => None,
    };
    if spec.request.is_background() && !is_retry && reservation::lacks_room(spec, ledger, context) {
        budget::check_round(spec.request.round, &spec.budget)?;
        let summary = || Decision::DryRun("Would be queued until running agents make room".into());
        return Ok(spec.request.dry_run.then(summary));
    }
    let decision = reservation::reserve(spec, claim, ledger, context)?;
    if let (Some(last_turn), Decision::Reserved { .. }) = (last_turn, &decision) {
        resume::link(last_turn, &spec.spawn_id, &context.store())?;
    }
    Ok(Some(decision))
}
