//! One run of an agent: its process, its protocol, and what came of it.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::process::Command;
use std::time::Duration;

use super::program::Runner;
use super::protocol::{Conversation, Protocol, Report};
use crate::platform::clock::Clock;
use crate::platform::poll::Poller;
use crate::platform::process;
use crate::spawn::budget::RunnerHealth;
use crate::spawn::child::{ChildEnd, ChildLimits, ChildProcess};
use crate::spawn::store::{Cost, SpawnState};
use crate::util::text;

const MAX_OUTPUT_BYTES: u64 = 64 << 20;
/// How long an agent that was asked to stop through its protocol gets to do so.
const TIME_TO_OBEY_CANCEL: Duration = Duration::from_millis(400);

pub struct AgentRun {
    child: ChildProcess,
    protocol: Box<dyn Protocol>,
    conversation: Conversation,
    /// Gets all that the agent prints. If the protocol finds an answer, that replaces it.
    output_file: File,
}

/// How a run went.
pub struct RunOutcome {
    pub state: SpawnState,
    pub summary: String,
    pub cost: Cost,
    pub health: RunnerHealth,
    pub is_output_cut: bool,
}

/// What is needed to start an agent.
pub struct Launch {
    pub command: Command,
    pub protocol: Box<dyn Protocol>,
    pub prompt: String,
    pub timeout: Duration,
    pub output_file: File,
}

impl AgentRun {
    pub fn start(launch: Launch, poller: &Poller, clock: Clock) -> io::Result<Self> {
        let Launch { mut command, protocol, prompt, timeout, output_file } = launch;
        let limits = ChildLimits { timeout, max_output_bytes: MAX_OUTPUT_BYTES };
        let child = ChildProcess::start(&mut command, limits, poller, clock)?;
        let mut run = Self { child, protocol, conversation: Conversation::default(), output_file };
        run.protocol.start(prompt, &mut run.conversation);
        run.send_input();
        Ok(run)
    }

    /// Passes bytes between the agent and the protocol, and tells once why the agent ended.
    pub fn advance(&mut self) -> Option<ChildEnd> {
        if self.child.is_due() {
            self.stop(ChildEnd::TimedOut);
        }
        let end = self.child.advance(|output| {
            self.output_file.write_all(output)?;
            self.protocol.receive(output, &mut self.conversation);
            Ok(())
        });
        self.send_input();
        end
    }

    /// What the agent is doing, if its protocol tells.
    pub fn progress(&self) -> Option<&str> {
        self.conversation.progress.as_deref()
    }

    pub fn cancel(&mut self) {
        self.stop(ChildEnd::Cancelled);
    }

    /// Judges a run that has ended. `unreported_cost` is its cost unless the agent gave one.
    pub fn finish(&mut self, end: &ChildEnd, runner: &Runner, unreported_cost: Cost) -> RunOutcome {
        let exited_cleanly = matches!(end, ChildEnd::Exited(status) if status.success());
        let mut report = None;
        let mut cost = unreported_cost;
        // After too much output, what was read may not be all that the agent used.
        if !matches!(end, ChildEnd::TooMuchOutput) {
            report = self.take_report(exited_cleanly);
            cost = self.conversation.usage.cost(&runner.settings.prices).unwrap_or(cost);
        }

        let (state, summary, health) = if matches!(end, ChildEnd::Cancelled) {
            (SpawnState::Cancelled, "Cancelled".to_owned(), RunnerHealth::Unknown)
        } else if let Some((cause, health)) = failure(end, report, runner.settings.timeout) {
            let summary = match self.child.stderr_tail() {
                Some(tail) => format!("The runner `{}` {cause}; it said: {tail}", runner.name),
                None => format!("The runner `{}` {cause}", runner.name),
            };
            (SpawnState::Failed, summary, health)
        } else {
            (SpawnState::Completed, format!("Completed for {}", cost.amount), RunnerHealth::Working)
        };
        let is_output_cut = matches!(end, ChildEnd::TooMuchOutput | ChildEnd::OutputNotStored(_));
        RunOutcome { state, summary, cost, health, is_output_cut }
    }

    /// Ends the agent, after asking it to stop if its protocol can.
    fn stop(&mut self, reason: ChildEnd) {
        if !self.child.is_running() {
            return;
        }
        let was_asked = self.protocol.cancel(&mut self.conversation);
        self.send_input();
        self.child.stop(reason, if was_asked { TIME_TO_OBEY_CANCEL } else { Duration::ZERO });
    }

    fn send_input(&mut self) {
        self.child.send(std::mem::take(&mut self.conversation.unsent_input));
        if self.conversation.is_input_closed {
            self.child.close_input();
        }
    }

    /// The protocol's report. Its answer, or else its error, becomes the spawn's output.
    fn take_report(&mut self, exited_cleanly: bool) -> Option<Report> {
        let mut report = self.protocol.finish(exited_cleanly, &mut self.conversation)?;
        if let Some(output) = report.answer.as_ref().or(report.error.as_ref())
            && let Err(error) = self.replace_output(output)
        {
            report.error = Some(format!("its answer can't be kept: {error}"));
        }
        Some(report)
    }

    fn replace_output(&mut self, output: &str) -> io::Result<()> {
        self.output_file.set_len(0)?;
        self.output_file.rewind()?;
        self.output_file.write_all(output.as_bytes())
    }
}

impl RunOutcome {
    /// The outcome of a spawn that had its reservation, but whose agent never started.
    pub fn not_started(
        state: SpawnState,
        summary: impl Into<String>,
        health: RunnerHealth,
    ) -> Self {
        Self { state, summary: summary.into(), cost: Cost::default(), health, is_output_cut: false }
    }
}

/// Why a run failed, in words that follow the runner's name, and what that shows about the runner.
/// What a prompt can cause doesn't count against the runner.
fn failure(
    end: &ChildEnd,
    report: Option<Report>,
    timeout: Duration,
) -> Option<(String, RunnerHealth)> {
    let failure = match (end, report) {
        (ChildEnd::TimedOut, _) => (format!("timed out after {timeout:?}"), RunnerHealth::Failing),
        (ChildEnd::TooMuchOutput, _) => {
            ("was ended for printing more than 64 MiB".to_owned(), RunnerHealth::Unknown)
        }
        (ChildEnd::OutputNotStored(error), _) => {
            (format!("was ended, as its output can't be kept: {error}"), RunnerHealth::Unknown)
        }
        (_, Some(Report { error: Some(error), is_budget_stop, .. })) => {
            let health = if is_budget_stop { RunnerHealth::Working } else { RunnerHealth::Failing };
            (format!("reported an error: {}", text::clip(&error, 500)), health)
        }
        (ChildEnd::Exited(status), _) if !status.success() => {
            (process::describe(*status), RunnerHealth::Failing)
        }
        (_, None) => {
            ("printed something that isn't its `output` format".to_owned(), RunnerHealth::Working)
        }
        (_, Some(_)) => return None,
    };
    Some(failure)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::platform::clock::Moment;
    use crate::settings::policy::Spawn;
    use crate::spawn::store::CostSource;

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
        let launch = Launch {
            command,
            protocol: Box::new(Dialogue::default()),
            prompt: "count".to_owned(),
            timeout: Duration::from_secs(1),
            output_file: tempfile::tempfile().unwrap(),
        };
        // The clock stands still, so only the protocol can end the agent.
        let mut run = AgentRun::start(launch, &Poller::default(), Moment::default).unwrap();
        let progress = advance_until(&mut run, |run, _| run.progress().map(str::to_owned));
        assert_eq!(progress, "working: yes");

        run.cancel();
        let end = advance_until(&mut run, |_, end| end);
        let runner = Runner::for_estimate(None, &Spawn::default());
        let outcome = run.finish(&end, &runner, Cost::default());
        assert_eq!(outcome.state, SpawnState::Cancelled);
        assert_eq!(outcome.cost.source, CostSource::Reported);
        assert_eq!(outcome.cost.amount.decimal(), "0.25");
    }
}
