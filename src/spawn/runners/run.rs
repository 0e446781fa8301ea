//! One run of an agent: its process, its protocol, and its cap.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::meter::Meter;
use super::options::Resume;
use super::outcome::{self, EndedRun, RunOutcome, Stop, first_call_cost};
use super::prices::PriceList;
use super::program::Runner;
use super::protocol::{Conversation, PermissionDecision, Protocol, Report, protocol_for};
use crate::hosts::transcript::estimate_tokens;
use crate::platform::clock::Clock;
use crate::platform::poll::Poller;
use crate::platform::{fs, random};
use crate::spawn::child::{ChildEnd, ChildLimits, ChildProcess};
use crate::spawn::context::SpawnContext;
use crate::spawn::store::Cost;
use crate::util::money::Money;

const MAX_OUTPUT_BYTES: u64 = 64 << 20;
/// How long an agent that was asked to stop through its protocol gets to do so. With the time that
/// its processes get to terminate, this must fit in the time that a stopping server waits.
const TIME_TO_OBEY_CANCEL: Duration = Duration::from_millis(450);
/// How long an agent gets to save its conversation and exit, once its protocol has ended.
const TIME_TO_EXIT: Duration = Duration::from_secs(1);
/// How long an agent that has passed its cap gets to give its result, if it may be done.
const TIME_TO_FINISH: Duration = Duration::from_secs(2);

pub struct AgentRun {
    child: ChildProcess,
    protocol: Box<dyn Protocol>,
    conversation: Conversation,
    /// Gets all that the agent prints. If the protocol finds an answer, that replaces it.
    output_file: File,
    cap: Money,
    /// Whether the program stops itself at its cap.
    keeps_to_cap: bool,
    meter: Option<Meter>,
    prices: PriceList,
    prompt_tokens: u64,
    /// What it has cost so far, and which state of its usage that is for.
    cost: Option<Cost>,
    priced_usage: (u64, Option<f64>),
    /// When it was found to have passed its cap, and with what cost.
    passed_cap: Option<(Duration, Money)>,
    /// Words on standard error that show that the program ignores its access mode.
    ignored_access_notice: Option<String>,
    stop: Option<Stop>,
    /// What was last handed out to be stored.
    taken_state: CutOffState,
    started_at: Duration,
    poller: Poller,
    clock: Clock,
}

/// What counts of a run if this process dies.
#[derive(Clone, Default, PartialEq)]
pub struct CutOffState {
    /// What a follow-up needs, once the agent has named its conversation.
    pub resume: Option<Resume>,
    /// `None` if its model calls can't be followed, so that its reservation counts.
    pub cost: Option<Cost>,
}

/// What one run is given, besides its runner.
pub struct RunInput<'a> {
    pub prompt: String,
    /// What is reserved for it.
    pub cap: Money,
    /// Where the agent works.
    pub folder: &'a Path,
    /// Added to the agent's environment.
    pub variables: &'a [(&'static str, String)],
    pub output_file: File,
}

impl AgentRun {
    pub fn launch(
        runner: &mut Runner,
        input: RunInput<'_>,
        context: &SpawnContext,
    ) -> io::Result<Self> {
        let mut command = runner.command(input.cap, input.folder, context)?;
        command.envs(input.variables.iter().cloned());
        let mode = runner.access_mode().and_then(|access| access.mode.as_deref());
        let protocol = protocol_for(runner.settings.output, &runner.options, mode, input.folder);
        Self::start(runner, command, protocol, input, &context.poller, context.clock)
    }

    fn start(
        runner: &Runner,
        mut command: Command,
        protocol: Box<dyn Protocol>,
        input: RunInput<'_>,
        poller: &Poller,
        clock: Clock,
    ) -> io::Result<Self> {
        let limits = ChildLimits {
            timeout: runner.settings.timeout,
            max_output_bytes: MAX_OUTPUT_BYTES,
            time_to_finish: Duration::ZERO,
        };
        let meter = Meter::for_run(runner, &mut command, random::hex, clock())?;
        let mut run = Self {
            child: ChildProcess::start(&mut command, limits, &[&input.output_file], poller, clock)?,
            protocol,
            conversation: Conversation::new(&runner.options),
            output_file: input.output_file,
            cap: input.cap,
            keeps_to_cap: runner.enforces_cap(),
            meter,
            prices: runner.prices(),
            prompt_tokens: estimate_tokens(input.prompt.len()),
            cost: None,
            priced_usage: (0, None),
            passed_cap: None,
            ignored_access_notice: runner
                .access_mode()
                .and_then(|mode| mode.fail_on_stderr.clone()),
            stop: None,
            taken_state: CutOffState::default(),
            started_at: clock().monotonic,
            poller: poller.clone(),
            clock,
        };
        run.protocol.start(input.prompt, &mut run.conversation);
        run.send_input();
        Ok(run)
    }

    /// Passes bytes between the agent and the protocol, and tells once why the agent ended.
    pub fn advance(&mut self) -> Option<ChildEnd> {
        if self.child.is_due() {
            self.interrupt(ChildEnd::TimedOut);
        }
        // The meter comes first, so that the output then tells what followed the last call.
        self.read_meter();
        let was_running = self.child.is_unstopped();
        let end = self.child.advance(|output| {
            self.output_file.write_all(output)?;
            self.protocol.receive(output, &mut self.conversation);
            Ok(())
        });
        self.update_cost();
        self.send_input();
        if self.ignored_access_notice.as_ref().is_some_and(|words| self.child.has_said(words)) {
            self.stop = Some(Stop::AccessIgnored);
            self.child.stop(ChildEnd::Cancelled, Duration::ZERO);
        } else if self.conversation.has_ended && was_running {
            self.stop = Some(Stop::AfterResult);
            self.child.stop(ChildEnd::Cancelled, TIME_TO_EXIT);
        } else if self.must_stop_at_cap() && self.child.is_running() {
            self.stop = Some(Stop::AtCap);
            self.interrupt(ChildEnd::Cancelled);
        }
        end
    }

    /// What the agent is doing, if its protocol tells.
    pub fn progress(&self) -> Option<&str> {
        self.conversation.progress.as_deref()
    }

    /// The answers to the agent's requests for permission since the last call, for the audit log.
    pub fn take_decisions(&mut self) -> Vec<PermissionDecision> {
        std::mem::take(&mut self.conversation.decisions)
    }

    /// What to store in case this process dies. It is returned whenever it has changed, but not once
    /// the agent's result is there.
    pub fn take_state_if_cut_off(&mut self) -> Option<CutOffState> {
        let conversation = &self.conversation;
        let mut state = CutOffState { resume: conversation.resume_if_cut_off(), cost: None };
        if conversation.is_followed && !conversation.usage.is_lower_bound {
            let cost = self.cost.filter(|cost| cost.input_tokens > 0);
            state.cost =
                Some(cost.unwrap_or_else(|| first_call_cost(self.prompt_tokens, &self.prices)));
        }
        if conversation.is_finished || state == self.taken_state {
            return None;
        }
        self.taken_state = state.clone();
        Some(state)
    }

    pub fn cancel(&mut self) {
        self.interrupt(ChildEnd::Cancelled);
    }

    /// Judges a run that has ended. Take its decisions first.
    pub fn finish(&mut self, end: &ChildEnd, runner: &Runner) -> RunOutcome {
        let exited_cleanly = matches!(end, ChildEnd::Exited(status) if status.success());
        if let Some(meter) = &mut self.meter {
            meter.finish(&mut self.conversation, (self.clock)());
        }
        let report = if matches!(end, ChildEnd::TooMuchOutput) {
            None
        } else {
            self.take_report(exited_cleanly)
        };
        let ended = EndedRun {
            runner,
            end,
            stop: self.stop,
            report,
            conversation: std::mem::take(&mut self.conversation),
            stderr_tail: self.child.stderr_tail(),
            hint: outcome::hint_for(&self.child.stderr()),
            duration: (self.clock)().monotonic.saturating_sub(self.started_at),
            cap: self.cap,
            prices: &self.prices,
            prompt_tokens: self.prompt_tokens,
        };
        ended.judge()
    }

    fn read_meter(&mut self) {
        if let Some(meter) = &mut self.meter {
            self.poller.wake_at(meter.read(&mut self.conversation, (self.clock)()));
        }
    }

    fn update_cost(&mut self) {
        let usage = &self.conversation.usage;
        if self.priced_usage != (usage.changes, usage.usd) {
            self.priced_usage = (usage.changes, usage.usd);
            self.cost = usage.cost(&self.prices);
        }
    }

    /// An agent that passes its cap with what may be its answer gets a moment to say that it is
    /// done, since stopping it would save nothing. A tool or another model call ends that moment.
    fn must_stop_at_cap(&mut self) -> bool {
        let amount = self.cost.unwrap_or_default().amount;
        if self.keeps_to_cap || self.conversation.is_finished || amount <= self.cap {
            return false;
        }
        let now = (self.clock)().monotonic;
        let (passed_at, passed_with) = *self.passed_cap.get_or_insert((now, amount));
        let deadline = passed_at + TIME_TO_FINISH;
        if self.conversation.is_speaking && amount == passed_with && now < deadline {
            self.poller.wake_at(deadline);
            return false;
        }
        true
    }

    /// Ends the agent, after asking it to stop if its protocol can.
    fn interrupt(&mut self, reason: ChildEnd) {
        if !self.child.is_running() {
            return;
        }
        let was_asked = self.protocol.cancel(&mut self.conversation);
        self.send_input();
        self.child.stop(reason, if was_asked { TIME_TO_OBEY_CANCEL } else { Duration::ZERO });
    }

    fn send_input(&mut self) {
        self.child.send(std::mem::take(&mut self.conversation.unsent_input));
        if !self.conversation.is_input_closed {
            return;
        }
        // The agent exits at the end of its input.
        if self.meter.as_ref().is_some_and(Meter::needs_agent) {
            self.read_meter();
        }
        if !self.meter.as_ref().is_some_and(Meter::needs_agent) {
            self.child.close_input();
        }
    }

    /// The protocol's report. Its answer, or else its error, becomes the spawn's output.
    fn take_report(&mut self, exited_cleanly: bool) -> Option<Report> {
        let Some(mut report) = self.protocol.finish(exited_cleanly, &mut self.conversation) else {
            if let Some(answer) = self.conversation.partial_answer.take()
                && let Err(error) = self.replace_output(&answer)
            {
                self.conversation.warn(&format!("what the agent said last can't be kept: {error}"));
            }
            return None;
        };
        if let Some(output) = report.answer.as_ref().or(report.error.as_ref())
            && let Err(error) = self.replace_output(output)
        {
            report.error = Some(format!("its answer can't be kept: {error}"));
        }
        Some(report)
    }

    fn replace_output(&mut self, output: &str) -> io::Result<()> {
        fs::truncate(&self.output_file, 0)?;
        self.output_file.rewind()?;
        self.output_file.write_all(output.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::platform::clock::Moment;
    use crate::settings::policy::Spawn;
    use crate::spawn::store::{CostSource, SpawnState};

    /// Asks a question, tells what it then does, and reports its cost only if told to stop.
    const AGENT: &str = r#"read task; echo "may I $task?"; read reply; echo "working: $reply"
        read order; [ "$order" = stop ] && echo 0.25"#;

    #[derive(Default)]
    struct Dialogue {
        line: String,
    }

    impl Protocol for Dialogue {
        fn start(&mut self, prompt: String, conversation: &mut Conversation) {
            conversation.send(format!("{prompt}\n").as_bytes());
        }

        fn receive(&mut self, output: &[u8], conversation: &mut Conversation) {
            self.line += &String::from_utf8_lossy(output);
            match self.line.strip_suffix('\n') {
                None => return,
                Some("may I count?") => conversation.send(b"yes\n"),
                Some(line) if line.starts_with("working") => {
                    conversation.progress = Some(line.into());
                }
                Some(usd) => conversation.usage.usd = usd.parse().ok(),
            }
            self.line.clear();
        }

        fn cancel(&mut self, conversation: &mut Conversation) -> bool {
            conversation.send(b"stop\n");
            true
        }

        fn finish(&mut self, _: bool, _: &mut Conversation) -> Option<Report> {
            None
        }
    }

    fn advance_until<T>(
        run: &mut AgentRun,
        found: impl Fn(&AgentRun, Option<ChildEnd>) -> Option<T>,
    ) -> T {
        for _ in 0..30_000 {
            let end = run.advance();
            if let Some(found) = found(run, end) {
                return found;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        panic!("the agent hangs");
    }

    #[test]
    fn a_protocol_can_reply_report_and_cancel_politely() {
        let mut command = Command::new("sh");
        command.args(["-c", AGENT]);
        let runner = Runner::for_estimate(None, &Spawn::default());
        let input = RunInput {
            prompt: "count".to_owned(),
            cap: Money::from_micros(500_000),
            folder: Path::new("."),
            variables: &[],
            output_file: tempfile::tempfile().unwrap(),
        };
        let protocol = Box::new(Dialogue::default());
        // The clock stands still, so only the protocol can end the agent.
        let mut run =
            AgentRun::start(&runner, command, protocol, input, &Poller::default(), Moment::default)
                .unwrap();
        let progress = advance_until(&mut run, |run, _| run.progress().map(str::to_owned));
        assert_eq!(progress, "working: yes");

        run.cancel();
        let end = advance_until(&mut run, |_, end| end);
        let outcome = run.finish(&end, &runner);
        assert_eq!(outcome.state, SpawnState::Cancelled);
        assert_eq!(outcome.cost.source, CostSource::Reported);
        assert_eq!(outcome.cost.amount.decimal(), "0.25");
    }
}
