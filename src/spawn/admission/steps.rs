//! The steps of admission that may have to wait: for the ledger's lock, the catalog or hooks.

use std::fs::File;

use super::inject;
use super::reservation::{self, Decision};
use super::spec::SpawnSpec;
use crate::error::CallError;
use crate::spawn::budget::{Ledger, LedgerWriter};
use crate::spawn::context::SpawnContext;
use crate::spawn::governance::{HookInput, HookRun, permission_rules, skill_rule};
use crate::util::text::quote;

/// The step that a spawn's admission has reached. They come in this order.
pub enum Admission {
    SavingSessionPlan(LedgerWriter),
    LookingUpAgent,
    QueuedForHooks,
    RunningHooks(HookRun),
    CheckingSkillRule,
    Reserving(LedgerWriter),
}

impl Admission {
    /// Takes at once whatever steps it can before the hooks.
    pub fn start(spec: &mut SpawnSpec, context: &SpawnContext<'_>) -> Result<Self, CallError> {
        let mut admission = Self::SavingSessionPlan(LedgerWriter::default());
        admission.advance(spec, None, false, context)?;
        Ok(admission)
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
                    let ledger = Ledger::read(&context.project.state_dir, context.now())?;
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
                    permission_rules::check_denials(&spec.request, &spec.governance.deny_rules)?;
                    Self::CheckingSkillRule
                }
                Self::CheckingSkillRule => {
                    if !check_skill_rule(spec, context)? {
                        return Ok(None);
                    }
                    Self::Reserving(LedgerWriter::default())
                }
                Self::Reserving(writer) => {
                    return writer.try_update(context, |ledger| {
                        reservation::reserve(spec, claim, ledger, context)
                    });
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

/// Injects the named agent's context, or warns if there is no such agent. Returns false while it
/// waits for the catalog.
fn look_up_agent(spec: &mut SpawnSpec, context: &SpawnContext<'_>) -> Result<bool, CallError> {
    let SpawnSpec { request, warnings, received_at, .. } = spec;
    let Some(name) = &request.agent_name else {
        if request.inject_context {
            return Err(CallError::invalid("agent_name", "is required with `inject_context`"));
        }
        return Ok(true);
    };
    let catalog = context.catalog.view(*received_at).for_model();
    let Ok(agents) = catalog.agents() else { return Ok(false) };
    match agents.find(name) {
        Some(agent) if request.inject_context => {
            let (Ok(skills), Ok(pitfalls)) =
                (catalog.skills(), catalog.pitfalls(Some(&agent.domain)))
            else {
                return Ok(false);
            };
            let injected = inject::agent_context(agent, &agents, &skills, &pitfalls, warnings);
            request.prompt.insert_str(0, &injected);
        }
        Some(_) => {}
        None if request.inject_context => return Err(inject::unknown_agent(name, &agents)),
        None => {
            warnings.push(format!("the project has no agent `{}`; see list_agents", quote(name)));
        }
    }
    Ok(true)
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
    if spec.governance.hooks.iter().any(|hook| hook.names_agent_tool() && !hook.is_async()) {
        return Ok(true);
    }
    let Ok(agents) = context.catalog.view(spec.received_at).agents() else { return Ok(false) };
    skill_rule::check(&spec.request, &agents)?;
    Ok(true)
}
