//! The steps of admission that come before the hooks, and what they establish.

use std::path::PathBuf;

use serde::Serialize;

use super::approval::Commands;
use super::ledger::Ledger;
use super::plan::Plan;
use super::record::{Cost, Record, State};
use super::retry::Keys;
use super::runner::Runner;
use super::{SpawnContext, inject};
use crate::audit::Attribution;
use crate::error::{CallError, ErrorKind, Retry};
use crate::platform::clock::{self, Moment};
use crate::platform::env;
use crate::platform::random::Random;
use crate::settings::NO_ROOT_HINT;
use crate::settings::claude::Governance;
use crate::settings::policy::{Breaker, Budget};
use crate::util::text::quote;

#[derive(Default, Serialize)]
pub struct Request {
    pub description: String,
    pub prompt: String,
    pub agent_name: Option<String>,
    pub plan_id: Option<String>,
    pub round: u64,
    pub runner: Option<String>,
    pub inject_context: bool,
    pub dry_run: bool,
    pub idempotency_key: Option<String>,
}

pub struct Caller {
    pub attribution: Attribution,
    /// What a retry of the call would repeat.
    pub retry_id: Option<String>,
}

/// A spawn with the settings that were approved for it. A later change of them doesn't reach it.
pub struct Proposal {
    pub spawn_id: String,
    pub request: Request,
    pub attribution: Attribution,
    pub root: PathBuf,
    pub plan: Plan,
    pub runner: Runner,
    pub governance: Governance,
    pub hook_env: Vec<String>,
    pub budget: Budget,
    pub breaker: Breaker,
    pub max_concurrent: usize,
    pub keys: Keys,
    pub warnings: Vec<String>,
    pub received_at: Moment,
}

pub enum Prepared {
    New(Box<Proposal>),
    /// The same call made this spawn before.
    Repeat(String),
}

pub fn prepare(
    mut request: Request,
    caller: &Caller,
    random: Random,
    host: &mut SpawnContext<'_>,
) -> Result<Prepared, CallError> {
    let root = host
        .project
        .root
        .clone()
        .ok_or_else(|| CallError::new(ErrorKind::NotApproved, NO_ROOT_HINT))?;
    let governance = approved_governance(host)?;
    if host.environment.get(env::SPAWN_DEPTH).is_some_and(|depth| depth != "0") {
        let hint = "This server was started by a spawned agent, which may not spawn. Do the task yourself.";
        return Err(CallError::new(ErrorKind::SpawnDepth, hint).retry(Retry::Never));
    }
    let ledger = Ledger::read(&host.project.state_dir, host.now)?;
    let keys = Keys::of(&request, caller, host.log.session_id());
    if let Some(first) = keys.earlier_spawn(&ledger)? {
        return Ok(Prepared::Repeat(first));
    }

    let spawn = &host.settings.policy.skillgate.spawn;
    let mut warnings = Vec::new();
    let runner = match Runner::find(request.runner.as_deref(), spawn, &root, host.environment) {
        Err(failure) if request.dry_run => {
            warnings.push(format!("a real spawn would be refused: {}", failure.hint));
            Runner::priced_as(request.runner.as_deref(), spawn)
        }
        found => found?,
    };
    let plan = Plan::choose(request.plan_id.as_deref(), &caller.attribution, &root, &ledger, host)?;
    ledger.check_breaker(&runner.name, host.now)?;
    if request.inject_context {
        request.prompt = inject::context(&request, &mut warnings, host)? + &request.prompt;
    }
    if let Some(name) = &request.agent_name
        && host.catalog.wait_for(|view| view.agents()).find(name).is_none()
    {
        warnings.push(format!("the project has no agent `{}`; see list_agents", quote(name)));
    }

    let spawn_id = random(8);
    let mut attribution = caller.attribution.clone();
    for (field, value) in
        [("plan_id", &plan.bucket), ("spawn_id", &spawn_id), ("runner", &runner.name)]
    {
        attribution.concerns(field, value);
    }
    Ok(Prepared::New(Box::new(Proposal {
        spawn_id,
        request,
        attribution,
        root,
        plan,
        runner,
        governance,
        hook_env: spawn.hook_env.clone(),
        budget: spawn.budget,
        breaker: spawn.breaker,
        max_concurrent: spawn.max_concurrent,
        keys,
        warnings,
        received_at: host.now,
    })))
}

fn approved_governance(host: &SpawnContext<'_>) -> Result<Governance, CallError> {
    let commands = Commands::gather(host.project, host.settings).map_err(|problem| {
        CallError::new(ErrorKind::GovernanceUnavailable, host.project.shorten(&problem).to_string())
    })?;
    if !commands.is_approved(&host.project.state_dir) {
        let hint = "This project's hooks, runners and ceilings are new or have changed. The user must \
            review them by running `skillgate approve` in the project.";
        return Err(CallError::new(ErrorKind::NotApproved, hint));
    }
    Ok(commands.governance)
}

impl Proposal {
    /// A record of this spawn that has no cost yet.
    pub fn record(&self, state: State, summary: String, now: Moment) -> Record {
        Record {
            v: super::record::FORMAT_VERSION,
            spawn_id: self.spawn_id.clone(),
            client: self.attribution.client.as_deref().unwrap_or_default().to_owned(),
            state,
            summary,
            warnings: self.warnings.clone(),
            plan_id: self.plan.id.clone(),
            cost: Cost::default(),
            duration_ms: clock::milliseconds(now.since(self.received_at)).unsigned_abs(),
            is_output_cut: false,
        }
    }
}
