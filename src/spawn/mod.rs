//! Running agents under the project's hooks and one shared budget. Knows nothing of JSON-RPC.
//!
//! A [`Job`] is one spawn on its way from hooks to result. A [`Waiter`] is one call that wants
//! that result. A job can have several waiters or none, and a waiter's job may be another
//! process's.

pub mod approval;
mod breaker;
mod budget;
mod child;
mod hooks;
mod inject;
mod job;
pub mod ledger;
pub mod native;
pub mod output;
mod plan;
mod proposal;
mod record;
mod retry;
mod rule;
mod run;
pub mod runner;
pub mod verdict;
mod waiter;

use std::time::Duration;

use self::job::{Job, Step};
use self::proposal::Prepared;
pub use self::proposal::{Caller, Request};
pub use self::record::{Record, State};
use self::waiter::Waiter;
pub use self::waiter::{News, Ticket};
use crate::audit::{Attribution, Log};
use crate::catalog::Catalog;
use crate::error::{CallError, ErrorKind, Retry};
use crate::platform::clock::{Clock, Moment};
use crate::platform::env::Environment;
use crate::platform::poll::Poller;
use crate::platform::random::Random;
use crate::settings::{Project, Settings};

/// How many spawns may have their hooks running at once. The others queue.
const MAX_HEARINGS: usize = 4;
const MAX_WAITERS: usize = 256;
const MAX_HELD_PROMPT_BYTES: usize = 4 << 20;

/// The world around a spawn, at one moment.
pub struct SpawnContext<'a> {
    pub project: &'a Project,
    pub settings: &'a Settings,
    pub environment: &'a Environment,
    pub catalog: &'a Catalog,
    pub poller: &'a Poller,
    pub clock: Clock,
    pub log: &'a mut Log,
    pub now: Moment,
}

pub struct Spawner {
    pub random: Random,
    jobs: Vec<Job>,
    waiters: Vec<Waiter>,
    last_ticket: u64,
}

impl Spawner {
    pub fn new(random: Random) -> Self {
        Self { random, jobs: Vec::new(), waiters: Vec::new(), last_ticket: 0 }
    }

    /// Takes on a spawn. What can't be decided at once is left to [`Self::advance`].
    pub fn submit(
        &mut self,
        request: Request,
        caller: Caller,
        host: &mut SpawnContext<'_>,
    ) -> Result<Ticket, CallError> {
        self.require_room()?;
        let (spawn_id, attribution) = match proposal::prepare(request, &caller, self.random, host)?
        {
            Prepared::Repeat(spawn_id) => (spawn_id, caller.attribution),
            Prepared::New(proposal) => {
                let names = (proposal.spawn_id.clone(), proposal.attribution.clone());
                self.jobs.push(Job::new(*proposal));
                names
            }
        };
        Ok(self.wait_for(spawn_id, attribution, host))
    }

    /// Waits for a spawn of the same client, made by any process.
    pub fn watch(
        &mut self,
        spawn_id: &str,
        caller: Caller,
        host: &SpawnContext<'_>,
    ) -> Result<Ticket, CallError> {
        self.require_room()?;
        let client = caller.attribution.client.as_deref();
        if self.record(spawn_id, host).is_none_or(|record| Some(&*record.client) != client) {
            return Err(record::not_found(spawn_id));
        }
        Ok(self.wait_for(spawn_id.to_owned(), caller.attribution, host))
    }

    pub fn advance(&mut self, host: &mut SpawnContext<'_>) -> Vec<(Ticket, News)> {
        let mut news = Vec::new();
        let mut index = 0;
        while index < self.jobs.len() {
            let hearings = self.jobs.iter().filter(|job| job.is_in_hearing()).count();
            let (job, waiters) = (&mut self.jobs[index], &mut self.waiters);
            let spawn_id = job.spawn_id().to_owned();
            let is_its = |waiter: &&mut Waiter| waiter.spawn_id == spawn_id;
            let step = match job.advance(MAX_HEARINGS.saturating_sub(hearings), host) {
                Step::Admitted => {
                    let mut own = waiters.iter_mut().filter(is_its);
                    job.start(own.try_for_each(|waiter| waiter.record(None, host)), host)
                }
                step => step,
            };
            match step {
                Step::Wait | Step::Admitted => {
                    index += 1;
                    continue;
                }
                Step::Joined(first) => {
                    waiters.iter_mut().filter(is_its).for_each(|waiter| waiter.follow(&first));
                }
                Step::Ended(result) => {
                    let own = waiters.extract_if(.., |waiter| waiter.spawn_id == spawn_id);
                    news.extend(own.map(|waiter| waiter.answer((*result).clone(), host)));
                }
            }
            self.jobs.remove(index);
        }
        self.attend_to_waiters(&mut news, host);
        news
    }

    /// Drops a call. A spawn that nobody here waits for any more is ended with it.
    pub fn cancel(&mut self, ticket: Ticket, host: &mut SpawnContext<'_>) {
        let Some(index) = self.waiters.iter().position(|waiter| waiter.ticket == ticket) else {
            return;
        };
        let mut waiter = self.waiters.remove(index);
        let _ = waiter.record(None, host);
        if let Some(job) = self.jobs.iter_mut().find(|job| job.spawn_id() == waiter.spawn_id)
            && self.waiters.iter().all(|other| other.spawn_id != waiter.spawn_id)
        {
            job.cancel(host.now);
        }
    }

    /// With no later call to fetch a result, each call waits for its own and the rest is ended.
    pub fn expect_no_more_calls(&mut self, now: Moment) {
        for waiter in &mut self.waiters {
            waiter.answer_at = None;
        }
        for job in &mut self.jobs {
            if self.waiters.iter().all(|waiter| waiter.spawn_id != job.spawn_id()) {
                job.cancel(now);
            }
        }
    }

    pub fn stop(&mut self, now: Moment) {
        for waiter in &mut self.waiters {
            let is_here = self.jobs.iter().any(|job| job.spawn_id() == waiter.spawn_id);
            waiter.answer_at = (!is_here).then_some(now.monotonic);
        }
        self.jobs.iter_mut().for_each(|job| job.cancel(now));
    }

    pub fn is_busy(&self) -> bool {
        !self.jobs.is_empty() || !self.waiters.is_empty()
    }

    /// The monotonic time by which [`Self::advance`] must be called.
    pub fn deadline(&self) -> Option<Duration> {
        self.jobs
            .iter()
            .filter_map(Job::deadline)
            .chain(self.waiters.iter().map(Waiter::deadline))
            .min()
    }

    fn require_room(&self) -> Result<(), CallError> {
        let held: usize = self.jobs.iter().map(Job::held_bytes).sum();
        if self.waiters.len().max(self.jobs.len()) < MAX_WAITERS && held < MAX_HELD_PROMPT_BYTES {
            return Ok(());
        }
        let hint = "Too many spawns are waiting in this server. Wait for some to end.";
        Err(CallError::new(ErrorKind::TooManySpawns, hint).retry(Retry::AfterWait(None)))
    }

    fn wait_for(
        &mut self,
        spawn_id: String,
        attribution: Attribution,
        host: &SpawnContext<'_>,
    ) -> Ticket {
        self.last_ticket += 1;
        let ticket = Ticket(self.last_ticket);
        let patience = host.settings.policy.skillgate.spawn.reply_within;
        self.waiters.push(Waiter::new(ticket, spawn_id, attribution, patience, host.now));
        ticket
    }

    /// Answers the calls whose time is up or whose spawn ended elsewhere, and reports on the rest.
    fn attend_to_waiters(&mut self, news: &mut Vec<(Ticket, News)>, host: &mut SpawnContext<'_>) {
        for mut waiter in std::mem::take(&mut self.waiters) {
            if host.now.monotonic < waiter.deadline() {
                self.waiters.push(waiter);
                continue;
            }
            match self.record(&waiter.spawn_id, host) {
                Some(record) if record.state == State::Running && waiter.is_patient(host.now) => {
                    news.extend(waiter.report(&record, host.now));
                    self.waiters.push(waiter);
                }
                Some(record) => {
                    let mut jobs = self.jobs.iter_mut();
                    if let Some(job) = jobs.find(|job| job.spawn_id() == waiter.spawn_id) {
                        job.mark_as_announced();
                    }
                    news.push(waiter.answer(Ok(record), host));
                }
                None => {
                    let failure = record::not_found(&waiter.spawn_id);
                    news.push(waiter.answer(Err(failure), host));
                }
            }
        }
    }

    fn record(&self, spawn_id: &str, host: &SpawnContext<'_>) -> Option<Record> {
        match self.jobs.iter().find(|job| job.spawn_id() == spawn_id) {
            Some(job) => Some(job.record(host.now)),
            None => Record::load(&host.project.state_dir, spawn_id),
        }
    }
}
