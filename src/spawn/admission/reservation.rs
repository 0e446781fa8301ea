//! The last step of admission: the checks that all processes must agree on, and the reservation.

use std::fs::File;
use std::io;

use super::spec::SpawnSpec;
use crate::budget::{self, Charges, Ledger};
use crate::error::{CallError, ErrorKind};
use crate::spawn::context::SpawnContext;
use crate::util::money::Money;

/// What becomes of a spawn that nothing refused.
pub enum Decision {
    /// The ledger holds `amount` for it, and it is claimed by keeping `output_file` open.
    Reserved { amount: Money, output_file: File },
    /// It is a dry run, and this says what it would have reserved.
    DryRun(String),
    /// While its hooks ran, the same call made a spawn with this id.
    Repeat(String),
}

/// Whether the spawn has to wait for running agents to end: because there are too many, or because
/// their reservations leave it less than half of the cap that it would get without them. What has
/// really been spent is no reason to wait, and is left to [`reserve`].
pub fn lacks_room(spec: &SpawnSpec, ledger: &Ledger, context: &SpawnContext<'_>) -> bool {
    let (estimate, now) = (spec.runner.estimate(&spec.request.prompt), context.now());
    let cap =
        |charges: &Charges| charges.allowance(&spec.plan.full_name, estimate, &spec.budget, now);
    let Ok(best_cap) = cap(&ledger.charges.without_reservations()) else { return false };
    ledger.charges.running_count() >= spec.max_concurrent
        || !cap(&ledger.charges).is_ok_and(|cap| cap + cap >= best_cap)
}

/// Call this under the ledger's lock. `claim` is the spawn's output file, if it has one already.
pub fn reserve(
    spec: &SpawnSpec,
    claim: Option<&File>,
    ledger: &mut Ledger,
    context: &SpawnContext<'_>,
) -> Result<Decision, CallError> {
    let SpawnSpec { spawn_id, request, plan, runner, budget, .. } = spec;
    let now = context.now();
    if let Some(earlier) = ledger.retries.earlier_spawn(&spec.retry_keys)? {
        return Ok(Decision::Repeat(earlier));
    }
    ledger.check_breaker(&runner.name, now)?;
    budget::check_round(request.round, budget)?;
    let estimate = runner.estimate(&request.prompt);
    let amount = ledger.charges.allowance(&plan.full_name, estimate, budget, now)?;
    if ledger.charges.running_count() >= spec.max_concurrent {
        let hint = "As many agents run as `skillgate.spawn.max_concurrent` allows. Wait for one, \
            or pass `wait: false` to queue this one.";
        return Err(CallError::new(ErrorKind::TooManySpawns, hint));
    }
    if request.dry_run {
        return Ok(Decision::DryRun(format!(
            "Would be admitted, at an estimate of {estimate} and a cap of {amount}"
        )));
    }

    // The claim and the record come first: whoever finds the reservation looks for both.
    let store = context.store();
    let output_file = match claim {
        Some(file) => file.try_clone(),
        None => store.claim(spawn_id),
    };
    let output_file = output_file.map_err(|error| not_stored(&error))?;
    let record = spec.stored_running_record(amount, now).before_start();
    store.save(&record).map_err(|error| not_stored(&error))?;
    let deadline = now + runner.settings.timeout;
    ledger.charges.reserve(spawn_id, &plan.full_name, amount, deadline, deadline + budget.window);
    ledger.breakers.record_start(&runner.name, spawn_id);
    ledger.retries.remember(&spec.retry_keys, spawn_id, now);
    Ok(Decision::Reserved { amount, output_file })
}

fn not_stored(error: &io::Error) -> CallError {
    let hint = format!("The spawn can't be kept in the state folder: {error}");
    CallError::new(ErrorKind::Internal, hint)
}
