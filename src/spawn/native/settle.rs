//! Settling a native spawn: charging what its subagent really used, in place of the estimate.

use super::input::Input;
use super::transcripts::{self, AgentUsage};
use crate::audit::Event;
use crate::budget::Ledger;
use crate::error::{CallError, ErrorKind};
use crate::platform::random::Random;
use crate::spawn::context::SpawnContext;
use crate::spawn::runners::Runner;
use crate::util::money::Money;
use crate::util::text;

/// Charges what the subagents of this event have used since they were last charged.
pub fn settle(
    input: &Input,
    random: Random,
    context: &mut SpawnContext<'_>,
) -> Result<(), CallError> {
    if input.is_paid_by_parent(context) {
        return Ok(());
    }
    let usages = transcripts::read(input)
        .map_err(|error| CallError::new(ErrorKind::Internal, error.to_string()))?;
    for usage in usages {
        let now = context.now();
        let event = crate::spawn::ledger(context.project).update_blocking(now, |ledger| {
            Ok(charge(input, &usage, &random(8), ledger, context))
        })?;
        if let Some(event) = event {
            context.log.record_durably(&event, now)?;
        }
    }
    Ok(())
}

/// Returns the event for the log, unless there was nothing new to charge.
fn charge(
    input: &Input,
    usage: &AgentUsage,
    new_id: &str,
    ledger: &mut Ledger,
    context: &SpawnContext<'_>,
) -> Option<Event> {
    let (settings, now) = (&context.settings.policy.skillgate.spawn, context.now());
    let prices = Runner::for_estimate(Some(input.host.name()), settings).prices();
    let cost = usage.usage.cost(&prices).unwrap_or_default();

    let spawn =
        ledger.native.of_agent(input.session(), &usage.agent, usage.link.as_deref(), new_id);
    let total =
        if usage.usage.is_lower_bound { cost.amount.max(spawn.estimate) } else { cost.amount };
    let unpaid = total.saturating_sub(spawn.paid);
    spawn.paid = spawn.paid.max(total);
    let spawn_id = spawn.spawn_id.clone();
    if ledger.correct_estimate(&spawn_id, unpaid, &settings.budget, now).is_none() {
        if unpaid == Money::ZERO {
            return None;
        }
        // Under an id of its own, since a charge replaces any earlier one of the same id.
        ledger.charges.charge(new_id, "", unpaid, now + settings.budget.window);
    }
    let event = Event::new("native_spawn_settled")
        .with("host", input.host.name())
        .with("plan_id", "")
        .with("spawn_id", spawn_id)
        .with("cost_usd", unpaid.usd())
        .with("cost_source", if total == cost.amount { "tokens" } else { "reserved" })
        .with("input_tokens", cost.input_tokens)
        .with("output_tokens", cost.output_tokens);
    let unpriced = usage.usage.unpriced_models(&prices).join(", ");
    if unpriced.is_empty() {
        return Some(event);
    }
    Some(event.with("unpriced_models", text::clip(&unpriced, 400).into_owned()))
}
