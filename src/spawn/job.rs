//! One spawn on its way: queued, before the hooks, then running.

use std::io::Write;
use std::time::Duration;

use super::hooks::Hearing;
use super::proposal::Proposal;
use super::run::{Reservation, Reserved, Run};
use super::{Record, SpawnContext, State, record, rule};
use crate::error::CallError;
use crate::platform::clock::Moment;

pub struct Job {
    proposal: Proposal,
    stage: Stage,
    /// Whether a caller has been given its id, and so may come back for whatever becomes of it.
    is_announced: bool,
}

enum Stage {
    Queued,
    Hearing(Hearing),
    Admitted(Reservation),
    Running(Box<Run>),
    Cancelled,
}

pub enum Step {
    Wait,
    /// It is paid for. Call [`Job::start`].
    Admitted,
    /// Another call made this very spawn while the hooks ran.
    Joined(String),
    Ended(Box<Result<Record, CallError>>),
}

impl Job {
    pub fn new(proposal: Proposal) -> Self {
        Self { proposal, stage: Stage::Queued, is_announced: false }
    }

    pub fn spawn_id(&self) -> &str {
        &self.proposal.spawn_id
    }

    pub fn is_in_hearing(&self) -> bool {
        matches!(self.stage, Stage::Hearing(_))
    }

    pub fn held_bytes(&self) -> usize {
        self.proposal.request.prompt.len()
    }

    pub fn mark_as_announced(&mut self) {
        self.is_announced = true;
    }

    /// The spawn as it is while it lasts.
    pub fn record(&self, now: Moment) -> Record {
        match &self.stage {
            Stage::Running(run) => run.record(&self.proposal, now),
            _ => self.proposal.record(
                State::Running,
                "Waiting for the project's hooks".to_owned(),
                now,
            ),
        }
    }

    pub fn advance(&mut self, free_hearings: usize, host: &mut SpawnContext<'_>) -> Step {
        if matches!(self.stage, Stage::Queued) && free_hearings > 0 {
            self.stage = Stage::Hearing(Hearing::open(&self.proposal, host));
        }
        match &mut self.stage {
            Stage::Queued => Step::Wait,
            Stage::Admitted(_) => Step::Admitted,
            Stage::Hearing(hearing) => match hearing.advance(&mut self.proposal, host) {
                None => Step::Wait,
                Some(heard) => heard
                    .and_then(|()| self.admit(host))
                    .unwrap_or_else(|failure| self.end_unrun(Err(failure), host)),
            },
            Stage::Running(run) => match run.advance(&self.proposal, host) {
                None => Step::Wait,
                Some(record) => Step::Ended(Ok(record).into()),
            },
            Stage::Cancelled => {
                let summary = "Cancelled before the agent started".to_owned();
                self.end_unrun(Ok(self.proposal.record(State::Cancelled, summary, host.now)), host)
            }
        }
    }

    /// Starts the agent of an admitted spawn, if its call could be `recorded`.
    pub fn start(&mut self, recorded: Result<(), CallError>, host: &mut SpawnContext<'_>) -> Step {
        let Stage::Admitted(reservation) = std::mem::replace(&mut self.stage, Stage::Cancelled)
        else {
            return Step::Wait;
        };
        match Run::start(reservation, recorded, &mut self.proposal, host) {
            Ok(run) => {
                self.stage = Stage::Running(run.into());
                Step::Wait
            }
            Err(result) => Step::Ended(result),
        }
    }

    pub fn cancel(&mut self, now: Moment) {
        match &mut self.stage {
            Stage::Running(run) => run.cancel(now),
            stage => *stage = Stage::Cancelled,
        }
    }

    pub fn deadline(&self) -> Option<Duration> {
        match &self.stage {
            Stage::Queued => None,
            Stage::Hearing(hearing) => hearing.deadline(),
            Stage::Running(run) => Some(run.deadline()),
            Stage::Admitted(_) | Stage::Cancelled => Some(Duration::ZERO),
        }
    }

    /// The steps of admission that follow the hooks.
    fn admit(&mut self, host: &mut SpawnContext<'_>) -> Result<Step, CallError> {
        let Proposal { request, governance, .. } = &self.proposal;
        rule::check_denials(request, &governance.denials)?;
        if !governance.hooks.iter().any(|hook| hook.names_the_tool() && !hook.is_async()) {
            rule::check(request, &host.catalog.wait_for(|view| view.agents()))?;
        }
        Ok(match Reservation::make(&self.proposal, host)? {
            Reserved::Made(reservation) => {
                self.stage = Stage::Admitted(reservation);
                Step::Admitted
            }
            Reserved::Simulated(summary) => {
                self.end_unrun(Ok(self.proposal.record(State::DryRun, summary, host.now)), host)
            }
            Reserved::Earlier(first) => {
                let summary = format!("Joined the spawn {first}; get that one");
                self.keep_if_announced(
                    &self.proposal.record(State::Cancelled, summary, host.now),
                    host,
                );
                Step::Joined(first)
            }
        })
    }

    fn end_unrun(&self, result: Result<Record, CallError>, host: &mut SpawnContext<'_>) -> Step {
        match &result {
            Ok(record) => self.keep_if_announced(record, host),
            Err(failure) if self.is_announced => {
                let _ = host.log.record(&self.proposal.attribution.failed(failure), host.now);
                let summary = format!("Refused with {}. {}", failure.kind, failure.hint);
                // The output is the one field that can hold a hook's words as they are.
                let _ = record::claim(&host.project.state_dir, self.spawn_id())
                    .and_then(|mut output| output.write_all(failure.reason().as_bytes()));
                self.keep_if_announced(
                    &self.proposal.record(State::Failed, summary, host.now),
                    host,
                );
            }
            Err(_) => {}
        }
        Step::Ended(result.into())
    }

    fn keep_if_announced(&self, record: &Record, host: &SpawnContext<'_>) {
        if self.is_announced {
            record.save_or_warn(&host.project.state_dir);
        }
    }
}
