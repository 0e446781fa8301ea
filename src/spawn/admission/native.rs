//! Admitting a *native* spawn: one that Claude Code is about to make itself, with its agent tool.

use serde_json::Value;

use crate::audit::Attribution;
use crate::error::{CallError, ErrorKind};
use crate::platform::random::Random;
use crate::settings::claude::TOOL_NAMES;
use crate::spawn::budget::{self, Ledger};
use crate::spawn::context::SpawnContext;
use crate::spawn::governance::{TOOL_USE_PREFIX, skill_rule};
use crate::spawn::request::SpawnRequest;
use crate::spawn::runners::Runner;
use crate::util::money::Money;

/// Applies the built-in rule, the breaker and the budget to the input of a `PreToolUse` hook.
/// It blocks on the catalog and on locks, so it is for `skillgate hook` and not for the server.
pub fn check_native_spawn(
    input: &Value,
    random: Random,
    context: &mut SpawnContext<'_>,
) -> Result<(), CallError> {
    if input["tool_name"].as_str().is_some_and(|tool| !TOOL_NAMES.contains(&tool)) {
        return Ok(());
    }
    if !input["tool_input"]["prompt"].is_string() {
        return Err(CallError::invalid("tool_input.prompt", "must be a string"));
    }
    let mut request = SpawnRequest::default();
    request.apply_tool_input(&input["tool_input"]);
    let agents = context.catalog.wait_for(|view| view.agents());
    let rule_result = skill_rule::check(&request, &agents);
    // The server that runs this hook charges and records its own spawn.
    if input["tool_use_id"].as_str().is_some_and(|id| id.starts_with(TOOL_USE_PREFIX)) {
        return rule_result;
    }

    let spawn_id = random(8);
    let subjects = vec![("plan_id", String::new()), ("spawn_id", spawn_id.clone())];
    let attribution = Attribution { handler: "spawn_agent", subjects, ..Attribution::default() };
    let now = context.now();
    match rule_result.and_then(|()| charge_estimate(&request, &spawn_id, context)) {
        Ok(cost) => {
            let event =
                attribution.allowed().with("cost_usd", cost.usd()).with("cost_source", "reserved");
            context.log.record_durably(&event, now)
        }
        Err(error) => {
            if let Some(event) = budget::hard_stop_event(&error, &attribution) {
                context.log.record(&event, now)?;
            }
            context.log.record_durably(&attribution.failed(&error), now)?;
            Err(error)
        }
    }
}

/// Nothing reports what a native spawn cost, so its estimate is all that is ever charged.
fn charge_estimate(
    request: &SpawnRequest,
    spawn_id: &str,
    context: &SpawnContext<'_>,
) -> Result<Money, CallError> {
    if let Some(diagnostic) = context.settings.errors.first() {
        let hint = context.project.with_relative_path(diagnostic).to_string();
        return Err(CallError::new(ErrorKind::SettingsInvalid, hint));
    }
    let (settings, now) = (&context.settings.policy.skillgate.spawn, context.now());
    let runner = Runner::for_estimate(None, settings);
    let estimate = runner.estimate(&request.prompt);
    Ledger::update_blocking(&context.project.state_dir, now, |ledger| {
        ledger.check_breaker(&runner.name, now)?;
        ledger.charges.allowance("", estimate, &settings.budget, now)?;
        ledger.charges.charge(spawn_id, "", estimate, now + settings.budget.window);
        Ok(estimate)
    })
}
