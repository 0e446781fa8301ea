//! The one loop of the process: read lines, let them be served, write replies, sleep.

use std::io::{self, ErrorKind};
use std::time::Duration;

use super::Session;
use super::framing::Framer;
use crate::platform::clock::Moment;
use crate::platform::poll::{Poller, StreamInterest};
use crate::platform::signals::Signals;
use crate::platform::stdio::{self, OutputStream};

/// How long children and a slow reader get once the server is told to stop.
const STOP_TIMEOUT: Duration = Duration::from_millis(1_500);
/// How long a flood of requests may keep the loop from its children and its deadlines.
const SERVING_TIME: Duration = Duration::from_millis(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    EndOfInput,
    OutputClosed,
    Signal(&'static str),
}

/// Serves the standard streams until there is a reason to stop.
pub fn serve(session: &mut Session, signals: &Signals, poller: &Poller) -> io::Result<StopReason> {
    let (framer, stdout) = (Framer::default(), Some(OutputStream::output()));
    let mut event_loop = EventLoop { session, signals, poller, framer, input: Input::Open, stdout };
    let reason = event_loop.run();
    event_loop.shut_down();
    reason
}

/// What [`run_until_idle`] asks of the work that it waits for.
pub enum Step {
    /// A child's pipe is ready, or a deadline given to the poller has passed.
    Advance,
    /// Start to end all work.
    Stop,
}

/// The loop of a command, which serves no streams. It runs until `step` says that it is no longer
/// busy, or a signal comes.
pub fn run_until_idle(
    signals: &Signals,
    poller: &Poller,
    mut step: impl FnMut(Step) -> bool,
) -> io::Result<StopReason> {
    let streams = StreamInterest { wants_input: false, output: None, wants_room_in_output: false };
    let wait = || poller.wait(signals, &streams, true);
    let reason = loop {
        if let Some(name) = signals.stop_requested() {
            break Ok(StopReason::Signal(name));
        }
        if let Err(error) = wait() {
            break Err(error);
        }
        if !step(Step::Advance) {
            return Ok(StopReason::EndOfInput);
        }
    };
    let deadline = Moment::now().monotonic + STOP_TIMEOUT;
    let mut is_busy = step(Step::Stop);
    while is_busy && Moment::now().monotonic < deadline {
        poller.wake_at(deadline);
        is_busy = wait().is_ok() && step(Step::Advance);
    }
    reason
}

impl StopReason {
    /// The name in the audit log.
    pub fn name(self) -> &'static str {
        match self {
            Self::EndOfInput => "end_of_input",
            Self::OutputClosed => "output_closed",
            Self::Signal(name) => name,
        }
    }
}

struct EventLoop<'a> {
    session: &'a mut Session,
    signals: &'a Signals,
    poller: &'a Poller,
    framer: Framer,
    input: Input,
    /// `None` once it is closed.
    stdout: Option<OutputStream>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Input {
    /// Every whole line that was read has been passed to the session.
    Open,
    /// The framer may hold more lines.
    Buffered,
    /// As `Buffered`, and they are the last.
    BufferedLast,
    Ended,
}

impl EventLoop<'_> {
    fn run(&mut self) -> io::Result<StopReason> {
        loop {
            self.serve_lines()?;
            self.flush()?;
            if let Some(name) = self.signals.stop_requested() {
                return Ok(StopReason::Signal(name));
            }
            if self.stdout.is_none() {
                return Ok(StopReason::OutputClosed);
            }
            if self.input == Input::Ended
                && !self.session.is_busy()
                && self.session.output.is_empty()
            {
                return Ok(StopReason::EndOfInput);
            }
            self.wait()?;
        }
    }

    /// Whether a line can be served or passed to the session without waiting for anything.
    fn has_lines_ready(&self) -> bool {
        let is_buffered = matches!(self.input, Input::Buffered | Input::BufferedLast);
        !self.session.output.is_full()
            && (self.session.can_serve() || (is_buffered && self.session.can_receive()))
    }

    /// Serves the lines that are ready, for at most [`SERVING_TIME`].
    fn serve_lines(&mut self) -> io::Result<()> {
        if !self.has_lines_ready() {
            return Ok(());
        }
        let started = Moment::now();
        self.session.prepare_to_serve(started);
        while self.has_lines_ready()
            && self.stdout.is_some()
            && self.signals.stop_requested().is_none()
        {
            if !self.session.can_serve() {
                self.pass_line_to_session();
                continue;
            }
            self.session.serve_next(Moment::now());
            if self.session.output.is_worth_a_write() {
                self.flush()?;
            }
            if Moment::now().since(started) >= SERVING_TIME {
                break;
            }
        }
        Ok(())
    }

    fn pass_line_to_session(&mut self) {
        if let Some(frame) = self.framer.next_frame(self.session.line_limit()) {
            self.session.receive(frame);
        } else if self.input == Input::BufferedLast {
            self.input = Input::Ended;
            self.session.receive_end_of_input();
        } else {
            self.input = Input::Open;
        }
    }

    /// Sleeps until something happens, unless there are lines to serve, and deals with it.
    fn wait(&mut self) -> io::Result<()> {
        let streams = StreamInterest {
            wants_input: self.input == Input::Open && !self.session.output.is_full(),
            output: self.stdout.as_ref(),
            wants_room_in_output: !self.session.output.is_empty(),
        };
        let ready = self.poller.wait(self.signals, &streams, !self.has_lines_ready())?;
        if ready.is_output_closed {
            self.stdout = None;
        }
        if ready.has_work {
            self.session.advance(Moment::now());
        }
        if ready.has_input {
            self.read_input()?;
        }
        Ok(())
    }

    fn read_input(&mut self) -> io::Result<()> {
        match self.framer.fill(stdio::read_input) {
            Ok(1..) => self.input = Input::Buffered,
            Err(error)
                if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) => {}
            Err(error) if error.kind() != ErrorKind::ConnectionReset => return Err(error),
            Ok(0) | Err(_) => {
                self.framer.finish();
                self.input = Input::BufferedLast;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        let Some(stdout) = &mut self.stdout else { return Ok(()) };
        let Err(error) = self.session.output.flush(stdout) else { return Ok(()) };
        self.stdout = None;
        match error.kind() {
            ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => Ok(()),
            _ => Err(error),
        }
    }

    /// Gives children time to end and the last replies time to be read.
    fn shut_down(&mut self) {
        self.input = Input::Ended;
        let deadline = Moment::now().monotonic + STOP_TIMEOUT;
        self.session.stop(Moment::now());
        while self.flush().is_ok() && Moment::now().monotonic < deadline {
            let has_unwritten_output = self.stdout.is_some() && !self.session.output.is_empty();
            if !self.session.is_busy() && !has_unwritten_output {
                return;
            }
            self.poller.wake_at(deadline);
            if self.wait().is_err() {
                return;
            }
        }
    }
}
