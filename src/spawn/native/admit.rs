//! Admitting a native spawn, and charging its estimate.

use super::input::Input;
use crate::audit::Attribution;
use crate::budget::{self, NativeCall};
use crate::error::{CallError, ErrorKind};
use crate::platform::random::Random;
use crate::spawn::context::SpawnContext;
use crate::spawn::hooks::{TOOL_USE_PREFIX, skill_rule};
use crate::spawn::request::SpawnRequest;
use crate::spawn::runners::Runner;
use crate::util::money::Money;

/// Applies the built-in rule, the breaker and the budget to a subagent that is about to start.
pub fn admit(
    input: &Input,
    random: Random,
    context: &mut SpawnContext<'_>,
) -> Result<(), CallError> {
    let request = input.request()?;
    let agents = context.catalog.wait_for(|view| view.agents());
    let rule_result = skill_rule::check(&request, &agents);
    // The server charges and records its own spawns.
    if input.text("tool_use_id").starts_with(TOOL_USE_PREFIX)
        || (rule_result.is_ok() && input.is_paid_by_parent(context))
    {
        return rule_result;
    }

    let spawn_id = random(8);
    let subjects = vec![
        ("plan_id", String::new()),
        ("spawn_id", spawn_id.clone()),
        ("host", input.host.name().to_owned()),
    ];
    let attribution = Attribution { handler: "spawn_agent", subjects, ..Attribution::default() };
    let now = context.now();
    match rule_result.and_then(|()| charge_estimate(input, &request, &spawn_id, context)) {
        Ok(Some(cost)) => {
            let event =
                attribution.allowed().with("cost_usd", cost.usd()).with("cost_source", "reserved");
            context.log.record_durably(&event, now)
        }
        Ok(None) => Ok(()),
        Err(error) => {
            if let Some(event) = budget::hard_stop_event(&error, &attribution) {
                context.log.record(&event, now)?;
            }
            context.log.record_durably(&attribution.failed(&error), now)?;
            Err(error)
        }
    }
}

/// Returns `None` for a call that is charged already. Cursor runs both its own hooks and Claude
/// Code's, so it may ask twice.
fn charge_estimate(
    input: &Input,
    request: &SpawnRequest,
    spawn_id: &str,
    context: &SpawnContext<'_>,
) -> Result<Option<Money>, CallError> {
    if let Some(diagnostic) = context.settings.errors.first() {
        let hint = context.project.with_relative_path(diagnostic).to_string();
        return Err(CallError::new(ErrorKind::SettingsInvalid, hint));
    }
    let (settings, now) = (&context.settings.policy.skillgate.spawn, context.now());
    let runner = Runner::for_estimate(None, settings);
    let estimate = runner.estimate(&request.prompt);
    let call = NativeCall {
        session: input.session(),
        tool_use_id: input.text("tool_use_id"),
        prompt: &request.prompt,
        link: input.link(),
    };
    crate::spawn::ledger(context.project).update_blocking(now, |ledger| {
        if ledger.native.earlier_spawn(&call).is_some_and(|id| ledger.has_estimate(id)) {
            return Ok(None);
        }
        ledger.check_breaker(&runner.name, now)?;
        ledger.charge_estimate(spawn_id, estimate, &settings.budget, now)?;
        ledger.native.remember(&call, spawn_id, estimate);
        Ok(Some(estimate))
    })
}
