//! The last step of admission: the checks that all processes must agree on, and the reservation.

use std::fs::File;
use std::path::Path;

use super::{SpawnSpec, resume};
use crate::budget::{self, Charges, Ledger};
use crate::error::{CallError, ErrorKind};
use crate::spawn::context::SpawnContext;
use crate::spawn::store::not_stored;
use crate::util::money::Money;
use crate::util::text::{self, quote};

/// What becomes of a spawn that nothing refused.
pub enum Decision {
    /// The ledger holds `amount` for it, and it is claimed by keeping `output_file` open.
    Reserved { amount: Money, output_file: File },
    /// It is a dry run, and this says what it would have reserved.
    DryRun(String),
    /// While its hooks ran, the same call made a spawn with this id.
    Repeat(String),
}

/// Reserves the money and, for a follow-up, the next turn of its conversation. Returns `None` if
/// the spawn has to queue. Call this under the ledger's lock. `claim` is the spawn's output file, if
/// it has one already.
pub fn decide(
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
    if spec.request.is_background() && !is_retry && lacks_room(spec, ledger, context) {
        budget::check_round(spec.request.round, &spec.budget)?;
        let summary = || Decision::DryRun("Would be queued until running agents make room".into());
        return Ok(spec.request.dry_run.then(summary));
    }
    let decision = reserve(spec, claim, ledger, context)?;
    if let (Some(last_turn), Decision::Reserved { .. }) = (last_turn, &decision) {
        resume::link(last_turn, &spec.spawn_id, &context.store())?;
    }
    Ok(Some(decision))
}

/// Whether the spawn has to wait for running agents to end: because there are too many, or because
/// their reservations leave it less than half of the cap that it would get without them. What has
/// really been spent is no reason to wait, and is left to [`reserve`].
fn lacks_room(spec: &SpawnSpec, ledger: &Ledger, context: &SpawnContext<'_>) -> bool {
    let (estimate, now) = (spec.runner.estimate(&spec.request.prompt), context.now());
    let cap =
        |charges: &Charges| charges.allowance(&spec.plan.full_name, estimate, &spec.budget, now);
    let Ok(best_cap) = cap(&ledger.charges.without_reservations()) else { return false };
    ledger.charges.running_count() >= spec.max_concurrent
        || !cap(&ledger.charges).is_ok_and(|cap| cap + cap >= best_cap)
}

fn reserve(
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

const PLANS_FOLDER: &str = ".claude/plans";

/// The plan whose budget a spawn draws on. Both fields are empty for an unplanned spawn.
#[derive(Default)]
pub struct Plan {
    /// As the caller wrote it.
    pub id: String,
    /// The name that is charged, which is the same for every id that leads to the plan.
    pub full_name: String,
}

impl Plan {
    /// Names are compared, never joined to a path, so an id can't lead out of the folder.
    pub fn find(id: &str, root: &Path) -> Result<Self, CallError> {
        let mut stems = Vec::new();
        let mut has_folder = false;
        for entry in root.join(PLANS_FOLDER).read_dir().into_iter().flatten().flatten() {
            let name = entry.file_name().into_string().unwrap_or_default();
            if name == id && entry.path().is_dir() {
                has_folder = true;
            }
            if let Some(stem) = name.strip_suffix(".md")
                && (name == id || starts_with_id(stem, id))
                && entry.path().is_file()
            {
                stems.push(stem.to_owned());
            }
        }
        stems.sort();
        let hint = match stems.as_slice() {
            // A folder beside a plan's file holds that plan's documents, and is no second plan.
            [stem] => return Ok(Self { id: id.to_owned(), full_name: stem.clone() }),
            [] if has_folder => return Ok(Self { id: id.to_owned(), full_name: id.to_owned() }),
            [] => format!(
                "{PLANS_FOLDER} has no `{0}.md`, `{0}-*.md` or `{0}/`. Name a plan there, or none.",
                quote(id)
            ),
            several => format!(
                "That id fits several plans: {}. Name one by its file, with `.md`.",
                text::clip(&several.join(", "), 500)
            ),
        };
        Err(CallError::new(ErrorKind::PlanUnknown, hint))
    }
}

/// Whether `stem` is `<id>` or `<id>-*`.
fn starts_with_id(stem: &str, id: &str) -> bool {
    stem.strip_prefix(id).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
}
