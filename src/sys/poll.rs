//! Waiting for descriptors.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// A descriptor, what it is waited on for, and afterwards what happened to it.
#[repr(transparent)]
pub struct Wait<'fd>(PollFd<'fd>);

impl<'fd> Wait<'fd> {
    pub fn readable(fd: BorrowedFd<'fd>) -> Self {
        Self(PollFd::from_borrowed_fd(fd, PollFlags::IN))
    }

    pub fn writable(fd: BorrowedFd<'fd>) -> Self {
        Self(PollFd::from_borrowed_fd(fd, PollFlags::OUT))
    }

    /// Waits only for the other end to go away.
    pub fn hang_up(fd: BorrowedFd<'fd>) -> Self {
        // macOS reports nothing for an empty set of events, and needs the hang-up asked for.
        Self(PollFd::from_borrowed_fd(fd, PollFlags::HUP))
    }

    pub fn is_ready(&self) -> bool {
        !self.0.revents().is_empty()
    }

    pub fn is_hung_up(&self) -> bool {
        self.0.revents().intersects(PollFlags::HUP | PollFlags::ERR)
    }
}

/// Returns when one of `waits` is ready, `timeout` has passed or a signal has arrived.
pub fn wait(waits: &mut [Wait<'_>], timeout: Option<Duration>) -> io::Result<()> {
    // macOS takes the timeout as 32-bit milliseconds.
    let timeout = timeout.map(|timeout| timeout.min(Duration::from_secs(3_600)));
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    // SAFETY: `Wait` is a transparent wrapper of `PollFd`, so the two slices have one layout.
    let descriptors = unsafe { &mut *(std::ptr::from_mut(waits) as *mut [PollFd<'_>]) };
    match poll(descriptors, timeout.as_ref()) {
        Ok(_) | Err(rustix::io::Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
