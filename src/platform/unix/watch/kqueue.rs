//! The kernel's queue of events on macOS. `FSEvents` would need a thread, and reports late.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::path::Path;
use std::ptr::null_mut;
use std::time::Duration;

use rustix::event::kqueue::{Event, EventFilter, EventFlags, VnodeEvents, kevent, kqueue};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::per_file::Queue;

/// The most that every version of macOS lets a process ask for. The limit starts at 256.
const OPEN_FILES_WANTED: u64 = 10_240;

pub struct Kqueue(OwnedFd);

impl Queue for Kqueue {
    fn start() -> io::Result<Self> {
        let limit = getrlimit(Resource::Nofile);
        let wanted = limit.maximum.map_or(OPEN_FILES_WANTED, |most| most.min(OPEN_FILES_WANTED));
        if limit.current.is_some_and(|current| current < wanted) {
            let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
        }
        // A child doesn't inherit a queue.
        Ok(Self(kqueue()?))
    }

    fn is_local(folder: &Path) -> bool {
        let local = libc::MNT_LOCAL.cast_unsigned();
        !rustix::fs::statfs(folder).is_ok_and(|stat| stat.f_flags & local == 0)
    }

    fn watch(&self, path: &Path) -> io::Result<OwnedFd> {
        // A file that is open only for events doesn't keep its drive from being ejected.
        let for_events = OFlags::from_bits_retain(libc::O_EVTONLY.cast_unsigned());
        let flags = for_events | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = rustix::fs::open(path, flags, Mode::empty())?;
        let changes = VnodeEvents::WRITE
            | VnodeEvents::EXTEND
            | VnodeEvents::ATTRIBUTES
            | VnodeEvents::LINK
            | VnodeEvents::RENAME
            | VnodeEvents::DELETE
            | VnodeEvents::REVOKE;
        let filter = EventFilter::Vnode { vnode: file.as_raw_fd(), flags: changes };
        let request = Event::new(filter, EventFlags::ADD | EventFlags::CLEAR, null_mut());
        let no_events: &mut [Event] = &mut [];
        // SAFETY: the file is open, and closing it takes it out of the queue.
        unsafe { kevent(&self.0, &[request], no_events, Some(Duration::ZERO))? };
        Ok(file)
    }

    fn changed(&self, most: usize) -> io::Result<Vec<RawFd>> {
        let mut events = Vec::with_capacity(most.max(1));
        let buffer = rustix::buffer::spare_capacity(&mut events);
        // SAFETY: nothing is added to the queue.
        unsafe { kevent(&self.0, &[], buffer, Some(Duration::ZERO))? };
        let descriptor = |event: &Event| match event.filter() {
            EventFilter::Vnode { vnode, .. } => Some(vnode),
            _ => None,
        };
        Ok(events.iter().filter_map(descriptor).collect())
    }
}
