//! Waiting with `poll`.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::rc::{Rc, Weak};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};

use super::machine;
use super::reaper;
use super::signals::Signals;
use crate::platform::poll::{Readiness, StreamInterest};

/// What the event loop waits on. Clones share one state, so whoever has a pipe or a deadline
/// registers it directly.
#[derive(Clone, Default)]
pub struct Poller(Rc<Registrations>);

#[derive(Default)]
struct Registrations {
    pipes: RefCell<Vec<Weak<Pipe>>>,
    deadline: Cell<Option<Duration>>,
}

struct Pipe {
    file: File,
    /// What to wait for; `None` for a writer that has nothing left to write.
    interest: Cell<Option<PollFlags>>,
}

/// Our end of a child's output. It never blocks, and wakes the loop whenever it can be read.
pub struct PipeReader(Rc<Pipe>);

/// Our end of a child's input. It never blocks. After a write that didn't take everything, it
/// wakes the loop when there is room.
pub struct PipeWriter(Rc<Pipe>);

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
        self.0.pipes.borrow_mut().retain(|pipe| pipe.strong_count() > 0);
        let pipes: Vec<Rc<Pipe>> = self.0.pipes.borrow().iter().filter_map(Weak::upgrade).collect();
        let mut watched = vec![PollFd::from_borrowed_fd(signals.fd(), PollFlags::IN)];
        for pipe in &pipes {
            if let Some(flags) = pipe.interest.get() {
                watched.push(PollFd::new(&pipe.file, flags));
            }
        }
        let input_index = watched.len();
        if streams.wants_input {
            watched.push(PollFd::from_borrowed_fd(rustix::stdio::stdin(), PollFlags::IN));
        }
        let output_index = watched.len();
        if let Some(output) = streams.output {
            watched.extend(output.poll_request(streams.wants_room_in_output));
        }

        let deadline = if may_sleep { self.0.deadline.get() } else { Some(Duration::ZERO) };
        poll(&mut watched, deadline.map(|deadline| deadline.saturating_sub(machine::monotonic())))?;

        let is_ready = |watched: &PollFd<'_>| !watched.revents().is_empty();
        if is_ready(&watched[0]) {
            signals.drain();
            reaper::reap_survivors();
        }
        let is_due = self.0.deadline.get().is_some_and(|deadline| deadline <= machine::monotonic());
        let has_work = is_due || watched[..input_index].iter().any(is_ready);
        if has_work {
            self.0.deadline.set(None);
        }
        let is_closed =
            |output: &PollFd<'_>| output.revents().intersects(PollFlags::HUP | PollFlags::ERR);
        Ok(Readiness {
            has_input: streams.wants_input && is_ready(&watched[input_index]),
            is_output_closed: watched.get(output_index).is_some_and(is_closed),
            has_work,
        })
    }

    pub(in crate::platform) fn add_reader(
        &self,
        pipe: impl Into<OwnedFd>,
    ) -> io::Result<PipeReader> {
        self.add(pipe.into(), Some(PollFlags::IN)).map(PipeReader)
    }

    pub(super) fn add_writer(&self, pipe: OwnedFd) -> io::Result<PipeWriter> {
        self.add(pipe, None).map(PipeWriter)
    }

    fn add(&self, pipe: OwnedFd, interest: Option<PollFlags>) -> io::Result<Rc<Pipe>> {
        rustix::io::ioctl_fionbio(&pipe, true)?;
        let pipe = Rc::new(Pipe { file: pipe.into(), interest: Cell::new(interest) });
        self.0.pipes.borrow_mut().push(Rc::downgrade(&pipe));
        Ok(pipe)
    }
}

impl Read for PipeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&self.0.file).read(buffer)
    }
}

impl Write for PipeWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = (&self.0.file).write(bytes);
        let is_complete = matches!(written, Ok(count) if count == bytes.len());
        self.0.interest.set(if is_complete { None } else { Some(PollFlags::OUT) });
        written
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn poll(watched: &mut [PollFd<'_>], timeout: Option<Duration>) -> io::Result<()> {
    // macOS takes the timeout as 32-bit milliseconds.
    let timeout = timeout.map(|timeout| timeout.min(Duration::from_secs(3_600)));
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    match rustix::event::poll(watched, timeout.as_ref()) {
        Ok(_) | Err(rustix::io::Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
