//! The loop over standard input, signals and the pipes of children. Knows nothing of what a
//! message means.

pub mod framing;
mod output;

use std::io;
use std::time::Duration;

use self::framing::{Frame, Framer};
pub use self::output::Output;
use crate::platform::clock::Moment;
use crate::platform::poll::{Poller, StreamInterest};
use crate::platform::signals::Signals;
use crate::platform::stdio::{self, Sink};

/// How long children and a slow reader get once the server is told to stop.
const STOP_PATIENCE: Duration = Duration::from_millis(1_500);

/// What gives the lines their meaning.
pub trait Peer {
    fn line_limit(&self) -> usize;

    /// Input has been read, and [`Self::receive`] is about to get it.
    fn begin_turn(&mut self, now: Moment);

    fn receive(&mut self, frame: Frame<'_>, output: &mut Output, now: Moment);

    /// The monotonic time by which [`Self::advance`] must be called.
    fn deadline(&self) -> Option<Duration>;

    fn advance(&mut self, output: &mut Output, now: Moment);

    fn input_ended(&mut self, output: &mut Output, now: Moment);

    /// Starts to end all work.
    fn stop(&mut self, output: &mut Output, now: Moment);

    fn is_busy(&self) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    EndOfInput,
    OutputClosed,
    Signal(&'static str),
}

/// Serves `peer` on the standard streams until there is a reason to end.
pub fn serve(peer: &mut impl Peer, signals: &Signals, poller: &Poller) -> io::Result<Ending> {
    let mut server = Loop {
        peer,
        signals,
        poller,
        framer: Framer::default(),
        output: Output::default(),
        sink: Some(Sink::output()),
        input: Input::Open,
    };
    let ending = server.run();
    server.wind_down();
    ending
}

impl Ending {
    pub fn reason(self) -> &'static str {
        match self {
            Self::EndOfInput => "end_of_input",
            Self::OutputClosed => "output_closed",
            Self::Signal(name) => name,
        }
    }
}

struct Loop<'a, P> {
    peer: &'a mut P,
    signals: &'a Signals,
    poller: &'a Poller,
    framer: Framer,
    output: Output,
    /// `None` once nobody reads it.
    sink: Option<Sink>,
    input: Input,
}

#[derive(PartialEq, Eq)]
enum Input {
    Open,
    /// The framer has bytes that it hasn't looked at.
    Unserved,
    /// As `Unserved`, and they are the last.
    Last,
    Ended,
}

impl<P: Peer> Loop<'_, P> {
    fn run(&mut self) -> io::Result<Ending> {
        loop {
            if matches!(self.input, Input::Unserved | Input::Last) {
                self.serve_lines()?;
            }
            self.flush()?;
            if let Some(name) = self.signals.stop_requested() {
                return Ok(Ending::Signal(name));
            }
            if self.sink.is_none() {
                return Ok(Ending::OutputClosed);
            }
            if self.input == Input::Ended && !self.peer.is_busy() && self.output.is_empty() {
                return Ok(Ending::EndOfInput);
            }
            self.wait(self.peer.deadline())?;
        }
    }

    /// Serves lines until there are no more, or their replies have no room.
    fn serve_lines(&mut self) -> io::Result<()> {
        self.peer.begin_turn(Moment::now());
        while !self.output.is_full()
            && self.sink.is_some()
            && self.signals.stop_requested().is_none()
        {
            let Some(frame) = self.framer.next_frame(self.peer.line_limit()) else {
                if std::mem::replace(&mut self.input, Input::Open) == Input::Last {
                    self.input = Input::Ended;
                    self.peer.input_ended(&mut self.output, Moment::now());
                }
                break;
            };
            self.peer.receive(frame, &mut self.output, Moment::now());
            if self.output.is_worth_a_write() {
                self.flush()?;
            }
        }
        Ok(())
    }

    /// Sleeps until something happens or `deadline` has come, and deals with it.
    fn wait(&mut self, deadline: Option<Duration>) -> io::Result<()> {
        let has_room = !self.output.is_full();
        let has_lines = has_room && matches!(self.input, Input::Unserved | Input::Last);
        if let Some(deadline) = deadline {
            self.poller.wake_at(deadline);
        }
        let streams = StreamInterest {
            wants_input: has_room && self.input == Input::Open,
            output: self.sink.as_ref(),
            wants_room_in_output: !self.output.is_empty(),
        };
        let ready = self.poller.wait(self.signals, &streams, !has_lines)?;
        if ready.is_output_closed {
            self.sink = None;
        }
        if ready.has_work {
            self.peer.advance(&mut self.output, Moment::now());
        }
        if ready.has_input { self.read() } else { Ok(()) }
    }

    fn read(&mut self) -> io::Result<()> {
        use io::ErrorKind::{ConnectionReset, Interrupted, WouldBlock};
        self.input = match self.framer.fill(stdio::read_input) {
            Ok(1..) => Input::Unserved,
            Err(error) if matches!(error.kind(), Interrupted | WouldBlock) => Input::Open,
            Err(error) if error.kind() != ConnectionReset => return Err(error),
            Ok(0) | Err(_) => {
                self.framer.finish();
                Input::Last
            }
        };
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        use io::ErrorKind::{BrokenPipe, ConnectionReset};
        let Some(Err(error)) = self.sink.as_mut().map(|sink| self.output.flush(sink)) else {
            return Ok(());
        };
        self.sink = None;
        if matches!(error.kind(), BrokenPipe | ConnectionReset) { Ok(()) } else { Err(error) }
    }

    fn wind_down(&mut self) {
        self.input = Input::Ended;
        let limit = Moment::now().monotonic + STOP_PATIENCE;
        self.peer.stop(&mut self.output, Moment::now());
        while self.flush().is_ok()
            && (self.peer.is_busy() || (self.sink.is_some() && !self.output.is_empty()))
            && Moment::now().monotonic < limit
        {
            let deadline = self.peer.deadline().map_or(limit, |deadline| deadline.min(limit));
            if self.wait(Some(deadline)).is_err() {
                return;
            }
        }
    }
}
