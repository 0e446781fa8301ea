//! The checks that need no waiting, and the description of the spawn that they produce.

use std::path::PathBuf;

use super::plan::Plan;
use crate::audit::Attribution;
use crate::error::{CallError, ErrorKind};
use crate::platform::clock::{self, Moment};
use crate::platform::env;
use crate::platform::random::Random;
use crate::settings::NO_ROOT_HINT;
use crate::settings::claude::Governance;
use crate::settings::policy::{Breaker, Budget};
use crate::spawn::budget::{Ledger, RetryKeys, SessionPlan};
use crate::spawn::context::SpawnContext;
use crate::spawn::governance::Commands;
use crate::spawn::request::{Caller, SpawnRequest};
use crate::spawn::runners::Runner;
use crate::spawn::store::{Cost, FORMAT_VERSION, SpawnRecord, SpawnState};
use crate::util::money::Money;

/// A spawn with the settings that were approved for it. A later change of them doesn't reach it.
pub struct SpawnSpec {
    pub spawn_id: String,
    pub request: SpawnRequest,
    pub attribution: Attribution,
    pub root: PathBuf,
    pub plan: Plan,
    /// The plan as the caller's session is to remember it, until that is in the ledger.
    pub unsaved_session_plan: Option<SessionPlan>,
    pub runner: Runner,
    /// The worktree of the conversation that this spawn continues.
    pub resumed_worktree_id: Option<String>,
    pub governance: Governance,
    pub hook_env: Vec<String>,
    pub budget: Budget,
    pub breaker: Breaker,
    pub max_concurrent: usize,
    pub retry_keys: RetryKeys,
    pub warnings: Vec<String>,
    pub received_at: Moment,
}

pub enum Accepted {
    New(Box<SpawnSpec>),
    /// The same call has made a spawn before, which has this id.
    Repeat(String),
}

impl SpawnSpec {
    /// Checks approval, depth, runner and plan. `unsaved_session_plans` are those of earlier calls
    /// that still wait for the ledger's lock, the oldest first.
    pub fn accept(
        request: SpawnRequest,
        caller: &Caller,
        unsaved_session_plans: Vec<SessionPlan>,
        random: Random,
        context: &SpawnContext<'_>,
    ) -> Result<Accepted, CallError> {
        let now = context.now();
        let Some(root) = context.project.root.clone() else {
            return Err(CallError::new(ErrorKind::NotApproved, NO_ROOT_HINT));
        };
        let governance = approved_governance(context)?;
        check_depth(context)?;
        let mut ledger = Ledger::read(&context.project.state_dir, now)?;
        let retry_keys = RetryKeys::new(&request, caller, context.log.session_id());
        if let Some(spawn_id) = ledger.retries.earlier_spawn(&retry_keys)? {
            return Ok(Accepted::Repeat(spawn_id));
        }

        let settings = &context.settings.policy.skillgate.spawn;
        let mut warnings = Vec::new();
        let runner_name = request.runner.as_deref();
        let runner = match Runner::find(runner_name, settings, &root, context.environment) {
            Ok(runner) => runner,
            Err(error) if request.dry_run => {
                warnings.push(format!("a real spawn would be refused: {}", error.hint));
                Runner::for_estimate(runner_name, settings)
            }
            Err(error) => return Err(error),
        };

        for session_plan in unsaved_session_plans {
            ledger.sessions.remember(session_plan);
        }
        let plan_id = request.plan_id.as_deref().or(ledger.sessions.plan_id(&caller.attribution));
        let (plan, unsaved_session_plan) = match plan_id {
            Some(id) => (Plan::find(id, &root)?, SessionPlan::new(&caller.attribution, id, now)),
            None => (Plan::default(), None),
        };

        Ok(Accepted::New(Box::new(Self {
            spawn_id: random(8),
            request,
            attribution: caller.attribution.clone(),
            root,
            plan,
            unsaved_session_plan,
            runner,
            resumed_worktree_id: None,
            governance,
            hook_env: settings.hook_env.clone(),
            budget: settings.budget,
            breaker: settings.breaker,
            max_concurrent: settings.max_concurrent,
            retry_keys,
            warnings,
            received_at: now,
        })))
    }

    /// From now on, audit events name this spawn. One that is refused before has no id to name.
    pub fn add_audit_subjects(&mut self) {
        self.attribution.set_subject("plan_id", &self.plan.full_name);
        self.attribution.set_subject("spawn_id", &self.spawn_id);
        self.attribution.set_subject("runner", &self.runner.name);
    }

    /// A record of this spawn that has no cost.
    pub fn record(
        &self,
        state: SpawnState,
        summary: impl Into<String>,
        now: Moment,
    ) -> SpawnRecord {
        SpawnRecord {
            format_version: FORMAT_VERSION,
            spawn_id: self.spawn_id.clone(),
            client: self.attribution.client.as_deref().unwrap_or_default().to_owned(),
            state,
            summary: summary.into(),
            warnings: self.warnings.clone(),
            plan_id: self.plan.id.clone(),
            cost: Cost::default(),
            duration_ms: clock::milliseconds(now.since(self.received_at)).unsigned_abs(),
            is_output_cut: false,
            denied_tools: Vec::new(),
            branch: None,
            changed_files: Vec::new(),
            worktree_id: self.worktree_id().map(str::to_owned),
        }
    }

    /// The name of the worktree that the agent is to work in, which is the id of its first spawn.
    pub fn worktree_id(&self) -> Option<&str> {
        self.request.isolation?;
        Some(self.resumed_worktree_id.as_deref().unwrap_or(&self.spawn_id))
    }

    /// The record of this spawn while its agent runs.
    pub fn running_record(&self, reserved: Money, now: Moment) -> SpawnRecord {
        let seconds = now.since(self.received_at).as_secs();
        let summary = format!("`{}` has been running for {seconds} s", self.runner.name);
        let record = self.record(SpawnState::Running, summary, now);
        SpawnRecord { cost: Cost::reserved(reserved), ..record }
    }
}

fn approved_governance(context: &SpawnContext<'_>) -> Result<Governance, CallError> {
    let commands = Commands::gather(context.project, context.settings).map_err(|diagnostic| {
        let hint = context.project.with_relative_path(&diagnostic).to_string();
        CallError::new(ErrorKind::GovernanceUnavailable, hint)
    })?;
    if !commands.is_approved(&context.project.state_dir) {
        let hint = "This project's hooks, runners and ceilings are new or have changed. The user must \
            review them by running `skillgate approve` in the project.";
        return Err(CallError::new(ErrorKind::NotApproved, hint));
    }
    Ok(commands.governance)
}

fn check_depth(context: &SpawnContext<'_>) -> Result<(), CallError> {
    if context.environment.get(env::SPAWN_DEPTH).is_none_or(|depth| depth == "0") {
        return Ok(());
    }
    let hint =
        "This server was started by a spawned agent, which may not spawn. Do the task yourself.";
    Err(CallError::new(ErrorKind::SpawnDepth, hint))
}
