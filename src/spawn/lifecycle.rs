//! One spawn from its call to its result: [`run`], and then its steps in the same order.
//!
//! A cancel or a signal only sets a flag in the [`Job`], and never drops the spawn. Each step
//! before the agent's end looks at that flag whenever it waits.

use std::io;
use std::mem;
use std::path::PathBuf;
use std::rc::Rc;

use super::admission::{Decision, SpawnSpec, checks, reservation};
use super::context::{LedgerWriter, SpawnContext};
use super::executor::{Server, unless};
use super::hooks::Question;
use super::job::{Job, SharedJob, Stage};
use super::runners::{AgentRun, RunInput, RunOutcome, as_plain_text};
use super::settlement::Settlement;
use super::store::{self, SpawnRecord, SpawnState};
use super::worktree::SpawnWorktree;
use crate::budget::{Ledger, RunnerHealth};
use crate::error::CallError;

/// How many spawns may have their hooks running at once. The others queue.
const MAX_HOOK_RUNS: usize = 4;
const CANCELLED_EARLY: &str = "Cancelled before the agent started";

pub async fn run(job: SharedJob, server: Server) {
    let spawn = Spawn { job, server };

    let admission = async {
        spawn.check().await?;
        spawn.run_hooks().await?;
        spawn.check_again().await?;
        spawn.reserve().await
    };
    let mut worktree = match admission.await {
        Ok(Decision::Reserved { amount, output_file }) => {
            spawn.with(move |job, context| job.admit(amount, output_file, context)).await
        }
        Ok(Decision::DryRun(summary)) => return spawn.end(SpawnState::DryRun, summary).await,
        Ok(Decision::Repeat(id)) => return spawn.with(|job, it| job.join(id, it)).await,
        Err(Halt::Refused(error)) => return spawn.with(|job, it| job.refuse(error, it)).await,
        Err(Halt::Cancelled) => {
            return spawn.end(SpawnState::Cancelled, CANCELLED_EARLY.into()).await;
        }
    };

    // Money is reserved now, so however the agent fares, the spawn is settled and committed.
    let agent = async {
        let place = spawn.open_worktree(worktree.as_mut()).await?;
        spawn.log_start().await?;
        Ok(spawn.run_agent(place).await)
    };
    let outcome = agent.await.unwrap_or_else(|halt| spawn.not_started(halt));
    let record = spawn.settle(outcome).await;
    spawn.commit(worktree, record).await;
}

struct Spawn {
    job: SharedJob,
    server: Server,
}

/// Why a spawn doesn't get as far as its agent's start.
enum Halt {
    Cancelled,
    Refused(CallError),
}

/// Where the agent works, and what that adds to its environment.
struct Place {
    folder: PathBuf,
    variables: Vec<(&'static str, String)>,
}

impl Spawn {
    /// Checks what can be checked without the hooks, so that none runs for a call that can't work.
    async fn check(&self) -> Result<(), Halt> {
        let session_plan = self.job.borrow().spec.unsaved_session_plan.clone();
        if let Some(plan) = session_plan {
            self.update_ledger(move |_, ledger, _| {
                ledger.sessions.remember(plan.clone());
                Ok(())
            })
            .await?;
            self.job.borrow_mut().spec.unsaved_session_plan = None;
        }
        self.with(|job, context| checks::check_breaker(&job.spec, context)).await?;
        self.wait(|job, context| checks::look_up_agent(&mut job.spec, context).map(Some)).await
    }

    async fn run_hooks(&self) -> Result<(), Halt> {
        // Older spawns come first in the next turn, and get any room before this one does.
        let mut has_waited = false;
        self.wait(move |_, context| {
            context.poller.wake_now();
            Ok(mem::replace(&mut has_waited, true).then_some(()))
        })
        .await?;

        self.enter(Stage::Hooks);
        let slot = self.wait(|job, _| {
            let runs = &job.queues.hook_runs;
            Ok((Rc::strong_count(runs) <= MAX_HOOK_RUNS).then(|| Rc::clone(runs)))
        });
        let _slot = slot.await?;
        let mut hooks = self.with(|job, context| checks::start_hooks(&job.spec, context)).await;
        self.until(move |job, context| {
            let SpawnSpec { governance, request, .. } = &mut job.spec;
            let verdict = if job.is_cancelled {
                hooks.stop().then_some(Err(Halt::Cancelled))?
            } else {
                hooks.advance(governance, request, context)?.map_err(Halt::Refused)
            };
            // The spawn that waits for the slot may have had its turn.
            context.poller.wake_now();
            Some(verdict)
        })
        .await
    }

    /// Checks the request as the hooks left it, and asks a person if a rule says so.
    async fn check_again(&self) -> Result<(), Halt> {
        self.enter(Stage::Checking);
        let (rule, task) = self.with(|job, it| checks::check_task(&mut job.spec, it)).await?;
        self.wait(|job, context| checks::look_up_agent_again(&mut job.spec, context).map(Some))
            .await?;
        let rule = rule.or(checks::check_rules_as_resolved(&self.job.borrow().spec)?);
        self.wait(|job, context| checks::check_skill_rule(&job.spec, context).map(Some)).await?;

        let Some(rule) = rule else { return Ok(()) };
        self.with(move |job, context| {
            let question = Question::new(&rule, &checks::describe(&job.spec, &task), context);
            if job.spec.request.dry_run {
                job.spec.warnings.push(question.requirement());
            } else {
                job.stage = Stage::Asking(question);
            }
        })
        .await;
        self.wait(|job, context| match &job.stage {
            Stage::Asking(question) => Ok(question.is_agreed(context)?.then_some(())),
            _ => Ok(Some(())),
        })
        .await
    }

    /// Reserves the money. A spawn that runs by itself queues until there is room for it.
    async fn reserve(&self) -> Result<Decision, Halt> {
        let queues = Rc::clone(&self.job.borrow().queues);
        loop {
            self.enter(Stage::Reserving);
            let decision = self.update_ledger(|job, ledger, context| {
                reservation::decide(&job.spec, job.claim.as_ref(), ledger, context)
            });
            if let Some(decision) = decision.await? {
                return Ok(decision);
            }
            self.enter(Stage::WaitingForRoom);
            // The queue keeps its order, so no later spawn looks in this turn.
            queues.may_look_for_room.set(false);
            self.wait(|job, context| {
                if job.queues.may_look_for_room.get() {
                    return Ok(Some(()));
                }
                // Its time in the queue is no part of its run.
                job.spec.received_at = context.now();
                context.poller.wake_at(job.queues.next_room_check_at.get());
                Ok(None)
            })
            .await?;
        }
    }

    async fn open_worktree(&self, worktree: Option<&mut SpawnWorktree>) -> Result<Place, Halt> {
        let Some(worktree) = worktree else {
            let folder = self.job.borrow().spec.root.clone();
            return Ok(Place { folder, variables: Vec::new() });
        };
        // A cancel doesn't wait here for the `git` that runs. Closing the worktree does.
        let opened = unless(|| self.job.borrow().is_cancelled, worktree.open()).await;
        let job = &mut self.job.borrow_mut();
        let ready = opened.ok_or(Halt::Cancelled)?.inspect_err(|error| job.log_refusal(error))?;
        job.spec.warnings.extend(ready.warnings);
        Ok(Place { folder: ready.folder, variables: ready.variables })
    }

    /// No agent starts before the audit log on disk says so.
    async fn log_start(&self) -> Result<(), Halt> {
        self.enter(Stage::Running(None));
        self.wait(Job::log_call).await?;
        for event in self.with(|job, _| job.spec.start_events(job.reserved)).await {
            self.wait(move |_, context| context.try_log(&event)).await?;
        }
        self.with(|job, context| {
            context.log.sync()?;
            // From here on the spawn is charged if this process dies.
            let record = job.spec.stored_running_record(job.reserved, context.now());
            Ok(context.store().save(&record).map_err(|error| store::not_stored(&error))?)
        })
        .await
    }

    async fn run_agent(&self, place: Place) -> RunOutcome {
        let mut agent = match self.with(move |job, context| launch(job, &place, context)).await {
            Ok(agent) => agent,
            Err(error) => {
                let name = &self.job.borrow().spec.runner.name;
                let summary = format!("The runner `{name}` can't be started: {error}");
                return RunOutcome::not_started(SpawnState::Failed, summary, RunnerHealth::Failing);
            }
        };
        self.until(move |job, context| {
            if job.is_cancelled {
                agent.cancel();
            }
            let end = agent.advance();
            job.stage = Stage::Running(agent.progress().map(str::to_owned));
            for decision in agent.take_decisions() {
                let event = job.spec.attribution.event("permission_decided");
                let outcome = if decision.is_allowed { "allowed" } else { "denied" };
                let event = event.with("outcome", outcome).with("tool", decision.tool);
                job.queues.log_later(event.with("detail", decision.detail));
            }
            if let Some(state) = agent.take_state_if_cut_off() {
                let mut record = job.spec.stored_running_record(job.reserved, context.now());
                record.turn = Some(job.spec.turn(state.resume));
                record.cost = state.cost.unwrap_or(record.cost);
                context.store().save_or_warn(&record);
            }
            Some(agent.finish(&end?, &job.spec.runner))
        })
        .await
    }

    fn not_started(&self, halt: Halt) -> RunOutcome {
        let (state, summary) = match halt {
            Halt::Cancelled => (SpawnState::Cancelled, CANCELLED_EARLY.to_owned()),
            Halt::Refused(error) => {
                (SpawnState::Failed, self.job.borrow_mut().error.insert(error).hint.to_string())
            }
        };
        RunOutcome::not_started(state, summary, RunnerHealth::Unknown)
    }

    /// Puts the cost in the ledger, in place of the reservation, and in the log. The money is
    /// spent, so nothing here is an error: the caller gets the result whatever fails.
    async fn settle(&self, outcome: RunOutcome) -> SpawnRecord {
        let mut settlement =
            self.with(|job, it| Settlement::new(&job.spec, outcome, job.reserved, it.now())).await;

        let (charge, mut writer) = (settlement.charge, LedgerWriter::default());
        let charged = self.wait_to_settle(&settlement.record, move |job, context| {
            writer.try_update(context, |ledger| Ok(charge.apply(&job.spec, ledger, context.now())))
        });
        let charged = charged.await.map_err(|error| error.hint.to_string()).and_then(|charged| {
            charged.ok_or_else(|| "The server stopped while the ledger was locked.".to_owned())
        });
        let breaker_change = charged.unwrap_or_else(|cause| {
            settlement.warn_of_late_charge(&cause);
            None
        });

        let events = settlement.events(&self.job.borrow().spec, breaker_change.as_ref());
        for event in events {
            self.job.borrow().queues.log_later(event);
        }
        let mut record = settlement.record;
        match self.wait_to_settle(&record, |job, context| job.queues.flush_events(context)).await {
            Ok(Some(())) => {}
            Ok(None) => record.warnings.push(
                "the server stopped while the audit log was locked, so the log may lack the end \
                of this run"
                    .to_owned(),
            ),
            Err(error) => record.warnings.push(error.hint.into()),
        }
        record
    }

    /// Commits the changes in the worktree, saves the final record, and gives up the claim.
    async fn commit(&self, worktree: Option<SpawnWorktree>, mut record: SpawnRecord) {
        self.enter(Stage::Committing(Box::new(record.clone())));
        let mut is_saved = self.save(&record).await;
        if let Some(worktree) = worktree
            && let Some(closed) = worktree.close().await
        {
            closed.add_to(&mut record);
            is_saved = self.save(&record).await;
            closed.release(is_saved);
        }
        self.enter(Stage::Ended(Box::new(record.clone())));
        if !is_saved {
            // Without the claim, a record that says `running` would say that the server died. The
            // spawner's look for cancels brings the next try.
            self.until(move |_, context| context.store().save(&record).ok()).await;
            // The full disk that delayed the record may have kept the worktree too.
            self.job.borrow_mut().needs_recovery = true;
        }
        self.job.borrow_mut().claim = None;
    }
}

/// The ways in which the steps reach the server and wait.
impl Spawn {
    fn enter(&self, stage: Stage) {
        self.job.borrow_mut().stage = stage;
    }

    /// Ends a spawn that got no reservation.
    async fn end(&self, state: SpawnState, summary: String) {
        self.with(move |job, context| job.end_unadmitted(state, &summary, None, context)).await;
    }

    async fn save(&self, record: &SpawnRecord) -> bool {
        let record = record.clone();
        self.with(move |_, context| context.store().save_or_warn(&record)).await
    }

    /// Runs `work` at once. Nothing else happens in between.
    async fn with<T: 'static>(
        &self,
        work: impl FnOnce(&mut Job, &mut SpawnContext<'_>) -> T + 'static,
    ) -> T {
        let mut work = Some(work);
        self.until(move |job, context| Some(work.take()?(job, context))).await
    }

    /// Tries `attempt` at each turn until it gives a value, cancelled or not.
    async fn until<T: 'static>(
        &self,
        mut attempt: impl FnMut(&mut Job, &mut SpawnContext<'_>) -> Option<T> + 'static,
    ) -> T {
        let job = Rc::clone(&self.job);
        self.server.until(move |context| attempt(&mut job.borrow_mut(), context)).await
    }

    /// As [`Self::until`], but an error or a cancel halts the spawn.
    async fn wait<T: 'static>(
        &self,
        mut attempt: impl FnMut(&mut Job, &mut SpawnContext<'_>) -> Attempted<T> + 'static,
    ) -> Result<T, Halt> {
        self.until(move |job, context| {
            if job.is_cancelled {
                return Some(Err(Halt::Cancelled));
            }
            attempt(job, context).map_err(Halt::Refused).transpose()
        })
        .await
    }

    async fn update_ledger<T: 'static>(
        &self,
        change: impl Fn(&Job, &mut Ledger, &SpawnContext<'_>) -> Result<T, CallError> + 'static,
    ) -> Result<T, Halt> {
        let mut writer = LedgerWriter::default();
        self.wait(move |job, it| writer.try_update(it, |ledger| change(job, ledger, it))).await
    }

    /// Waits for the lock that `attempt` needs. Gives `None` if the server must stop first.
    async fn wait_to_settle<T: 'static>(
        &self,
        record: &SpawnRecord,
        mut attempt: impl FnMut(&Job, &mut SpawnContext<'_>) -> Attempted<T> + 'static,
    ) -> Attempted<T> {
        self.enter(Stage::Settling(Box::new(record.clone())));
        let mut unsaved = Some(record.clone());
        self.until(move |job, context| match attempt(job, context) {
            Ok(None) if !job.is_server_stopping => {
                // If this process dies while it waits, the record still has the result and the cost.
                context.store().save_or_warn(&unsaved.take()?);
                None
            }
            result => Some(result),
        })
        .await
    }
}

/// `None` if it has to be tried again.
type Attempted<T> = Result<Option<T>, CallError>;

impl From<CallError> for Halt {
    fn from(error: CallError) -> Self {
        Self::Refused(error)
    }
}

fn launch(job: &mut Job, place: &Place, context: &SpawnContext<'_>) -> io::Result<AgentRun> {
    let SpawnSpec { runner, request, .. } = &mut job.spec;
    let claim = job.claim.as_ref().ok_or(io::ErrorKind::NotFound)?;
    let input = RunInput {
        prompt: as_plain_text(mem::take(&mut request.prompt), runner.settings.output),
        cap: job.reserved,
        folder: &place.folder,
        variables: &place.variables,
        // A copy, so that the claim outlasts the run.
        output_file: claim.try_clone()?,
    };
    AgentRun::launch(runner, input, context)
}
