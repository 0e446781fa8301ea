//! An agent's run, from the reservation of its money to the settling of its cost.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::time::Duration;

use serde_json::json;

use super::breaker::{Health, Shift};
use super::child::{Child, End};
use super::ledger::Ledger;
use super::output::{self, Report};
use super::proposal::Proposal;
use super::record::{self, Cost, CostSource, Record, State};
use super::{SpawnContext, budget};
use crate::audit::Event;
use crate::error::{CallError, ErrorKind, Retry};
use crate::platform::clock::Moment;
use crate::platform::process;
use crate::settings::policy::OutputFormat;
use crate::util::money::Money;
use crate::util::text;

const MAX_OUTPUT_BYTES: u64 = 64 << 20;

/// Money that the ledger holds for one spawn.
pub struct Reservation {
    amount: Money,
    /// The spawn's output file. Its lock tells other processes that the owner lives.
    spool: File,
}

pub enum Reserved {
    Made(Reservation),
    /// What a dry run would have reserved, in words.
    Simulated(String),
    /// The id of a spawn that this one repeats.
    Earlier(String),
}

pub struct Run {
    child: Child<File>,
    reserved: Money,
    prompt_bytes: usize,
}

/// How a run went.
struct Outcome {
    state: State,
    summary: String,
    cost: Cost,
    health: Health,
    is_output_cut: bool,
}

impl Reservation {
    pub fn make(proposal: &Proposal, host: &mut SpawnContext<'_>) -> Result<Reserved, CallError> {
        let (folder, now) = (&host.project.state_dir, host.now);
        let Proposal { spawn_id, request, plan, runner, budget, .. } = proposal;
        let estimate = runner.estimate(&request.prompt);
        let reserved = Ledger::update(folder, now, |ledger| {
            if let Some(first) = proposal.keys.earlier_spawn(ledger)? {
                return Ok(Reserved::Earlier(first));
            }
            ledger.check_breaker(&runner.name, now)?;
            budget::check_round(request.round, budget)?;
            let amount = ledger.allowance(&plan.bucket, estimate, budget, now)?;
            if ledger.running() >= proposal.max_concurrent {
                let hint =
                    "As many agents run as `skillgate.spawn.max_concurrent` allows. Wait for one.";
                return Err(
                    CallError::new(ErrorKind::TooManySpawns, hint).retry(Retry::AfterWait(None))
                );
            }
            if request.dry_run {
                let summary = format!(
                    "Would be admitted, at an estimate of {estimate} and a cap of {amount}"
                );
                return Ok(Reserved::Simulated(summary));
            }
            let spool = record::claim(folder, spawn_id).map_err(|error| unwritable(&error))?;
            running(proposal, amount, now).save(folder).map_err(|error| unwritable(&error))?;
            ledger.reserve(
                spawn_id,
                &plan.bucket,
                amount,
                now + runner.settings.timeout + budget.window,
            );
            ledger.note_start(&runner.name, spawn_id);
            proposal.keys.remember(spawn_id, ledger, now);
            Ok(Reserved::Made(Self { amount, spool }))
        });
        reserved.inspect_err(|failure| budget::record_stop(failure, &proposal.attribution, host))
    }
}

impl Run {
    /// Starts the agent. If it doesn't start, the money is released and the error is the result.
    pub fn start(
        Reservation { amount, spool }: Reservation,
        recorded: Result<(), CallError>,
        proposal: &mut Proposal,
        host: &mut SpawnContext<'_>,
    ) -> Result<Self, Box<Result<Record, CallError>>> {
        let unstarted = |summary, health| Outcome {
            state: State::Failed,
            summary,
            cost: Cost::default(),
            health,
            is_output_cut: false,
        };
        let started = proposal
            .attribution
            .event("live_adapter_call_started")
            .with("reserved_usd", amount.usd());
        if let Err(failure) = recorded.and_then(|()| host.log.record_durably(&started, host.now)) {
            unstarted(failure.hint.to_string(), Health::Unknown).settle(proposal, amount, host);
            return Err(Err(failure).into());
        }
        let prompt = std::mem::take(&mut proposal.request.prompt);
        let prompt_bytes = prompt.len();
        let mut command = proposal.runner.command(amount, &proposal.root, host.environment);
        let deadline = host.now + proposal.runner.settings.timeout;
        // The child gets a copy, so the lock is still held if starting fails.
        let child = spool.try_clone().and_then(|spool| {
            Child::start(
                &mut command,
                prompt.into_bytes(),
                (spool, MAX_OUTPUT_BYTES),
                deadline,
                host.poller,
            )
        });
        child.map(|child| Self { child, reserved: amount, prompt_bytes }).map_err(|error| {
            let summary =
                format!("The runner `{}` can't be started: {error}", proposal.runner.name);
            Ok(unstarted(summary, Health::Failed).settle(proposal, amount, host)).into()
        })
    }

    pub fn record(&self, proposal: &Proposal, now: Moment) -> Record {
        running(proposal, self.reserved, now)
    }

    /// The final record, once the run has ended.
    pub fn advance(&mut self, proposal: &Proposal, host: &mut SpawnContext<'_>) -> Option<Record> {
        let end = self.child.advance(host.now)?;
        Some(self.outcome(&end, proposal).settle(proposal, self.reserved, host))
    }

    pub fn cancel(&mut self, now: Moment) {
        self.child.stop(End::Cancelled, now);
    }

    pub fn deadline(&self) -> Duration {
        self.child.deadline()
    }

    fn outcome(&mut self, end: &End, proposal: &Proposal) -> Outcome {
        let runner = &proposal.runner;
        let is_clean_exit = matches!(end, End::Exited(status) if status.success());
        let report = match (runner.settings.output, end) {
            (_, End::Flooded) => None,
            (OutputFormat::Text, _) => is_clean_exit
                .then(|| Report::of_text(self.prompt_bytes, self.child.printed_bytes())),
            (format, _) => self.read_report(format),
        };
        let cost = report.as_ref().and_then(|report| report.cost(&runner.settings.prices));
        let cost = cost.unwrap_or(Cost {
            amount: self.reserved,
            source: CostSource::Reserved,
            ..Cost::default()
        });

        let failed = |cause: String, health| {
            (State::Failed, format!("The runner `{}` {cause}", runner.name), health)
        };
        let (state, mut summary, health) = match (end, report) {
            (End::Cancelled, _) => (State::Cancelled, "Cancelled".to_owned(), Health::Unknown),
            (End::TimedOut, _) => {
                failed(format!("timed out after {:?}", runner.settings.timeout), Health::Failed)
            }
            (End::Flooded, _) => {
                failed("was ended for printing more than 64 MiB".to_owned(), Health::Unknown)
            }
            (End::Unkept(error), _) => {
                failed(format!("was ended, as its output can't be kept: {error}"), Health::Unknown)
            }
            (_, Some(Report { error: Some(error), is_budget_stop, .. })) => {
                let health = if is_budget_stop { Health::Sound } else { Health::Failed };
                failed(format!("reported an error: {}", text::clip(&error, 500)), health)
            }
            (End::Exited(status), _) if !is_clean_exit => {
                failed(process::describe(*status), Health::Failed)
            }
            (_, None) => {
                failed("printed something that isn't its `output` format".to_owned(), Health::Sound)
            }
            (_, Some(_)) => {
                (State::Completed, format!("Completed for {}", cost.amount), Health::Sound)
            }
        };
        if let (State::Failed, Some(last_words)) = (state, self.child.last_words()) {
            summary = format!("{summary}; it said: {last_words}");
        }
        Outcome {
            state,
            summary,
            cost,
            health,
            is_output_cut: matches!(end, End::Flooded | End::Unkept(_)),
        }
    }

    /// Reads the spooled output, and leaves the agent's answer in its place.
    fn read_report(&mut self, format: OutputFormat) -> Option<Report> {
        let spool = self.child.output();
        spool.rewind().ok()?;
        let mut report = output::parse(format, io::BufReader::new(&*spool))?;
        if let Some(answer) = report.answer.as_ref().or(report.error.as_ref())
            && let Err(error) = spool.set_len(0).and_then(|()| spool.write_all(answer.as_bytes()))
        {
            report.error = Some(format!("its answer can't be kept: {error}"));
        }
        Some(report)
    }
}

impl Outcome {
    /// Puts the outcome in the ledger, the audit log and the spawn's record.
    fn settle(self, proposal: &Proposal, reserved: Money, host: &mut SpawnContext<'_>) -> Record {
        let (folder, now) = (&host.project.state_dir, host.now);
        let Proposal { spawn_id, plan, runner, attribution, .. } = proposal;
        let mut record = Record {
            cost: self.cost,
            is_output_cut: self.is_output_cut,
            ..proposal.record(self.state, self.summary, now)
        };
        let settled = Ledger::update(folder, now, |ledger| {
            ledger.charge(spawn_id, &plan.bucket, self.cost.amount, now + proposal.budget.window);
            if self.cost.source == CostSource::None {
                ledger.retries.retain(|retry| retry.spawn_id != *spawn_id);
            }
            Ok(ledger.note_end(&runner.name, spawn_id, self.health, &proposal.breaker, now))
        });
        let shift = settled.unwrap_or_else(|failure| {
            record.warnings.push(format!("{reserved} stays charged. {}", failure.hint));
            None
        });
        let mut completed = completion(&record, attribution.event("live_adapter_call_completed"));
        let overrun = self.cost.amount.saturating_sub(reserved);
        if overrun > Money::ZERO {
            record.warnings.push(format!("the run cost {overrun} more than its cap of {reserved}"));
            completed = completed.with("overrun_usd", overrun.usd());
        }
        let shifted = shift.map(|shift| match shift {
            Shift::Opened => attribution.event("breaker_opened"),
            Shift::Closed => attribution.event("breaker_closed"),
        });
        let ended = attribution.event("mcp_handler_completed").with("state", json!(record.state));
        let recorded =
            [completed].iter().chain(&shifted).try_for_each(|event| host.log.record(event, now));
        // The money is spent, so the caller gets the result even if the log now fails.
        if let Err(failure) = recorded.and_then(|()| host.log.record_durably(&ended, now)) {
            record.warnings.push(failure.hint.into());
        }
        record.save_or_warn(folder);
        record
    }
}

fn running(proposal: &Proposal, reserved: Money, now: Moment) -> Record {
    let seconds = now.since(proposal.received_at).as_secs();
    let summary = format!("`{}` has been running for {seconds} s", proposal.runner.name);
    let cost = Cost { amount: reserved, source: CostSource::Reserved, ..Cost::default() };
    Record { cost, ..proposal.record(State::Running, summary, now) }
}

fn completion(record: &Record, event: Event) -> Event {
    event
        .with("state", json!(record.state))
        .with("cost_usd", record.cost.amount.usd())
        .with("cost_source", json!(record.cost.source))
        .with("input_tokens", record.cost.input_tokens)
        .with("output_tokens", record.cost.output_tokens)
        .with("duration_ms", record.duration_ms)
}

fn unwritable(error: &io::Error) -> CallError {
    CallError::new(
        ErrorKind::Internal,
        format!("The spawn can't be kept in the state folder: {error}"),
    )
}
