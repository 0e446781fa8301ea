//! The one loop of the process: read lines, let them be served, write replies, sleep.

use std::io::{self, ErrorKind};
use std::time::Duration;

use super::framing::{Frame, Framer, OutputBuffer};
use crate::platform::clock::Moment;
use crate::platform::poll::{Poller, StreamInterest};
use crate::platform::signals::Signals;
use crate::platform::stdio::{self, OutputStream};

/// How long children and a slow reader get once the server is told to stop.
const STOP_TIMEOUT: Duration = Duration::from_millis(1_500);
/// How long a flood of requests may keep the loop from its children and its deadlines.
const SERVING_TIME: Duration = Duration::from_millis(3);

/// What the loop drives. A handler that reads no input needs only the first three methods.
pub trait EventHandler {
    /// A child's pipe is ready, a signal came, or a deadline given to the poller has passed.
    fn advance(&mut self, output: &mut OutputBuffer, now: Moment);

    /// Starts to end all work.
    fn stop(&mut self, output: &mut OutputBuffer, now: Moment);

    fn is_busy(&self) -> bool;

    /// The most bytes that a line may have.
    fn line_limit(&self) -> usize {
        0
    }

    /// Whether it has room for another line.
    fn can_receive(&self) -> bool {
        false
    }

    /// Takes a line, to be served by [`Self::serve_next`].
    fn receive(&mut self, _frame: Frame<'_>) {}

    fn receive_end_of_input(&mut self) {}

    /// Whether [`Self::serve_next`] has something that it can serve now.
    fn can_serve(&self) -> bool {
        false
    }

    /// Lines that were read together are about to be served.
    fn prepare_to_serve(&mut self, _now: Moment) {}

    /// Serves one message.
    fn serve_next(&mut self, _output: &mut OutputBuffer, _now: Moment) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    EndOfInput,
    OutputClosed,
    Signal(&'static str),
}

/// Serves the standard streams until there is a reason to stop.
pub fn serve(
    handler: &mut dyn EventHandler,
    signals: &Signals,
    poller: &Poller,
) -> io::Result<StopReason> {
    EventLoop::new(handler, signals, poller, Input::Open, Some(OutputStream::output())).run()
}

/// Runs without the standard streams until `handler` has no more work, or a signal comes.
pub fn run_until_idle(
    handler: &mut dyn EventHandler,
    signals: &Signals,
    poller: &Poller,
) -> io::Result<StopReason> {
    EventLoop::new(handler, signals, poller, Input::Ended, None).run()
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
    handler: &'a mut dyn EventHandler,
    signals: &'a Signals,
    poller: &'a Poller,
    framer: Framer,
    input: Input,
    output: OutputBuffer,
    /// `None` if standard output isn't used, or is closed.
    stdout: Option<OutputStream>,
    is_output_closed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Input {
    /// Every whole line that was read has been passed to the handler.
    Open,
    /// The framer may hold more lines.
    Buffered,
    /// As `Buffered`, and they are the last.
    BufferedLast,
    Ended,
}

impl<'a> EventLoop<'a> {
    fn new(
        handler: &'a mut dyn EventHandler,
        signals: &'a Signals,
        poller: &'a Poller,
        input: Input,
        stdout: Option<OutputStream>,
    ) -> Self {
        let (framer, output) = (Framer::default(), OutputBuffer::default());
        Self { handler, signals, poller, framer, input, output, stdout, is_output_closed: false }
    }

    fn run(mut self) -> io::Result<StopReason> {
        let reason = self.run_until_stop();
        self.shut_down();
        reason
    }

    fn run_until_stop(&mut self) -> io::Result<StopReason> {
        loop {
            self.serve_lines()?;
            self.flush()?;
            if let Some(name) = self.signals.stop_requested() {
                return Ok(StopReason::Signal(name));
            }
            if self.is_output_closed {
                return Ok(StopReason::OutputClosed);
            }
            if self.input == Input::Ended && !self.handler.is_busy() && self.output.is_empty() {
                return Ok(StopReason::EndOfInput);
            }
            self.wait()?;
        }
    }

    /// Whether a line can be served or passed to the handler without waiting for anything.
    fn has_lines_ready(&self) -> bool {
        let is_buffered = matches!(self.input, Input::Buffered | Input::BufferedLast);
        !self.output.is_full()
            && (self.handler.can_serve() || (is_buffered && self.handler.can_receive()))
    }

    /// Serves the lines that are ready, for at most [`SERVING_TIME`].
    fn serve_lines(&mut self) -> io::Result<()> {
        if !self.has_lines_ready() {
            return Ok(());
        }
        let started = Moment::now();
        self.handler.prepare_to_serve(started);
        while self.has_lines_ready()
            && !self.is_output_closed
            && self.signals.stop_requested().is_none()
        {
            if !self.handler.can_serve() {
                self.pass_line_to_handler();
                continue;
            }
            self.handler.serve_next(&mut self.output, Moment::now());
            if self.output.is_worth_a_write() {
                self.flush()?;
            }
            if Moment::now().since(started) >= SERVING_TIME {
                break;
            }
        }
        Ok(())
    }

    fn pass_line_to_handler(&mut self) {
        if let Some(frame) = self.framer.next_frame(self.handler.line_limit()) {
            self.handler.receive(frame);
        } else if self.input == Input::BufferedLast {
            self.input = Input::Ended;
            self.handler.receive_end_of_input();
        } else {
            self.input = Input::Open;
        }
    }

    /// Sleeps until something happens, unless there are lines to serve, and deals with it.
    fn wait(&mut self) -> io::Result<()> {
        let streams = StreamInterest {
            wants_input: self.input == Input::Open && !self.output.is_full(),
            output: self.stdout.as_ref(),
            wants_room_in_output: !self.output.is_empty(),
        };
        let ready = self.poller.wait(self.signals, &streams, !self.has_lines_ready())?;
        if ready.is_output_closed {
            self.close_output();
        }
        if ready.has_work {
            self.handler.advance(&mut self.output, Moment::now());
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
        let Err(error) = self.output.flush(stdout) else { return Ok(()) };
        self.close_output();
        match error.kind() {
            ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => Ok(()),
            _ => Err(error),
        }
    }

    fn close_output(&mut self) {
        self.stdout = None;
        self.is_output_closed = true;
    }

    /// Gives children time to end and the last replies time to be read.
    fn shut_down(&mut self) {
        self.input = Input::Ended;
        let deadline = Moment::now().monotonic + STOP_TIMEOUT;
        self.handler.stop(&mut self.output, Moment::now());
        while self.flush().is_ok() && Moment::now().monotonic < deadline {
            let has_unwritten_output = self.stdout.is_some() && !self.output.is_empty();
            if !self.handler.is_busy() && !has_unwritten_output {
                return;
            }
            self.poller.wake_at(deadline);
            if self.wait().is_err() {
                return;
            }
        }
    }
}
