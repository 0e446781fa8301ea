//! Judging a spawn that Claude Code is about to make itself.

use serde_json::Value;

use super::hooks::TOOL_USE_PREFIX;
use super::ledger::Ledger;
use super::runner::Runner;
use super::{Request, SpawnContext, budget, rule};
use crate::audit::Attribution;
use crate::error::{CallError, ErrorKind};
use crate::platform::random::Random;
use crate::settings::claude::TOOL_NAMES;

/// Applies the built-in rule, the breaker and the budget to the input of a `PreToolUse` hook.
pub fn judge(input: &Value, random: Random, host: &mut SpawnContext<'_>) -> Result<(), CallError> {
    if input["tool_name"].as_str().is_some_and(|tool| !TOOL_NAMES.contains(&tool)) {
        return Ok(());
    }
    if !input["tool_input"]["prompt"].is_string() {
        return Err(CallError::invalid("tool_input.prompt", "must be a string"));
    }
    let mut request = Request::default();
    request.update(&input["tool_input"]);
    let ruling = rule::check(&request, &host.catalog.wait_for(|view| view.agents()));
    // The server that runs this hook charges and records its own spawn.
    if input["tool_use_id"].as_str().is_some_and(|id| id.starts_with(TOOL_USE_PREFIX)) {
        return ruling;
    }

    let spawn_id = random(8);
    let subjects = vec![("plan_id", String::new()), ("spawn_id", spawn_id.clone())];
    let attribution = Attribution { handler: "spawn_agent", subjects, ..Attribution::default() };
    let charged = ruling.and_then(|()| charge(&request, &spawn_id, host));
    let event = match &charged {
        Ok(usd) => attribution.allowed().with("cost_usd", *usd).with("cost_source", "reserved"),
        Err(failure) => {
            budget::record_stop(failure, &attribution, host);
            attribution.failed(failure)
        }
    };
    host.log.record_durably(&event, host.now)?;
    charged.map(drop)
}

/// Nothing reports what a native spawn cost, so its estimate is all that is ever charged.
fn charge(request: &Request, spawn_id: &str, host: &SpawnContext<'_>) -> Result<f64, CallError> {
    if let Some(error) = host.settings.errors.first() {
        return Err(CallError::new(
            ErrorKind::SettingsInvalid,
            host.project.shorten(error).to_string(),
        ));
    }
    let (spawn, now) = (&host.settings.policy.skillgate.spawn, host.now);
    let runner = Runner::priced_as(None, spawn);
    let estimate = runner.estimate(&request.prompt);
    Ledger::update(&host.project.state_dir, now, |ledger| {
        ledger.check_breaker(&runner.name, now)?;
        ledger.allowance("", estimate, &spawn.budget, now)?;
        ledger.charge(spawn_id, "", estimate, now + spawn.budget.window);
        Ok(estimate.usd())
    })
}
