//! Waiting on Windows.
//!
//! The loop's thread parks, and the threads that wait for each of those wake it.

use std::cell::{Cell, RefCell};
use std::io::{self, Read, Write};
use std::rc::{Rc, Weak};
use std::time::Duration;

use super::machine;
use super::pipe::{Reader, Writer};
use super::signals::Signals;
use super::stdio::{self, OutputStream};
use crate::platform::poll::{Readiness, StreamInterest};

/// What the event loop waits on. Clones share one state, so whoever has a pipe or a deadline
/// registers it directly.
#[derive(Clone, Default)]
pub struct Poller(Rc<Registrations>);

#[derive(Default)]
struct Registrations {
    sources: RefCell<Vec<Weak<dyn Source>>>,
    deadline: Cell<Option<Duration>>,
}

/// Something that may have work for the loop. It wakes the loop's thread when that begins.
pub(super) trait Source {
    fn has_work(&self) -> bool;
}

/// Our end of a child's output. It never blocks, and wakes the loop whenever it can be read.
pub struct PipeReader(pub(super) Rc<Reader>);

/// Our end of a child's input. It never blocks. After a write that didn't take everything, it
/// wakes the loop when there is room. The next write must start with the bytes that weren't taken.
pub struct PipeWriter(Rc<ChildInput>);

struct ChildInput {
    writer: Writer,
    has_more: Cell<bool>,
}

impl Poller {
    pub(in crate::platform) fn deadline(&self) -> &Cell<Option<Duration>> {
        &self.0.deadline
    }

    /// Sleeps until something happens, or with `may_sleep` false only looks.
    pub fn wait(
        &self,
        signals: &Signals,
        streams: &StreamInterest<'_>,
        may_sleep: bool,
    ) -> io::Result<Readiness> {
        self.0.sources.borrow_mut().retain(|source| source.strong_count() > 0);
        loop {
            let time_left = self.0.deadline.get().map(|at| at.saturating_sub(machine::monotonic()));
            let has_work = signals.take_new()
                || time_left == Some(Duration::ZERO)
                || self.0.sources.borrow().iter().filter_map(Weak::upgrade).any(|it| it.has_work());
            let has_input = streams.wants_input && stdio::has_input()?;
            let is_output_closed = streams.output.is_some_and(OutputStream::is_closed);
            let has_room =
                streams.wants_room_in_output && streams.output.is_some_and(OutputStream::has_room);
            if has_work {
                self.0.deadline.set(None);
            }
            if has_work || has_input || is_output_closed || has_room || !may_sleep {
                return Ok(Readiness { has_input, is_output_closed, has_work });
            }
            // A wake-up since the looks above makes this return at once.
            match time_left {
                Some(time_left) => std::thread::park_timeout(time_left),
                None => std::thread::park(),
            }
        }
    }

    pub(super) fn add<S: Source + 'static>(&self, source: S) -> Rc<S> {
        let source = Rc::new(source);
        let weak: Weak<S> = Rc::downgrade(&source);
        self.0.sources.borrow_mut().push(weak);
        source
    }

    pub(in crate::platform) fn add_reader(
        &self,
        pipe: impl Read + Send + 'static,
    ) -> io::Result<PipeReader> {
        Ok(PipeReader(self.add(Reader::start(pipe)?)))
    }

    pub(super) fn add_writer(&self, pipe: impl Write + Send + 'static) -> io::Result<PipeWriter> {
        let input = ChildInput { writer: Writer::start(pipe)?, has_more: Cell::new(false) };
        Ok(PipeWriter(self.add(input)))
    }
}

impl Source for Reader {
    fn has_work(&self) -> bool {
        self.is_ready()
    }
}

impl Source for ChildInput {
    fn has_work(&self) -> bool {
        self.has_more.get() && !self.writer.is_busy()
    }
}

impl Read for PipeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for PipeWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.0.writer.write(bytes)?;
        self.0.has_more.set(count < bytes.len());
        if count == 0 { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(count) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
