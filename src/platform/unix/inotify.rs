//! Watching on Linux, where one watch covers a folder and its direct children.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::platform::watch::{Event, WatchId};

/// Change notifications from the kernel. Each is queued before the call that made the change returns.
pub struct Watcher {
    inotify: OwnedFd,
    has_run_out: AtomicBool,
}

impl Watcher {
    /// `None` if the user may have no more watchers.
    pub fn start() -> Option<Self> {
        use rustix::fs::inotify::{CreateFlags, init};
        let inotify = init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        Some(Self { inotify, has_run_out: AtomicBool::new(false) })
    }

    /// Whether `folder` is on a file system that no other machine changes. A folder that is gone
    /// says nothing against that.
    #[allow(clippy::unused_self)]
    pub fn can_watch(&self, folder: &Path) -> bool {
        // ext4, XFS, Btrfs, tmpfs, overlayfs, F2FS, ZFS and bcachefs.
        const LOCAL: [i128; 8] = [
            0xEF53,
            0x5846_5342,
            0x9123_683E,
            0x0102_1994,
            0x794C_7630,
            0xF2F5_2010,
            0x2FC1_2FC1,
            0xCA45_1A4E,
        ];
        rustix::fs::statfs(folder).map_or(true, |stat| LOCAL.contains(&i128::from(stat.f_type)))
    }

    /// Watches a file, or a folder and its direct children.
    pub fn add(&self, path: &Path) -> Option<WatchId> {
        use rustix::fs::inotify::{WatchFlags as Flags, add_watch};
        let names = Flags::CREATE | Flags::DELETE | Flags::MOVE;
        let itself = Flags::DELETE_SELF | Flags::MOVE_SELF;
        let flags = names | itself | Flags::MODIFY | Flags::ATTRIB;
        match add_watch(&self.inotify, path, flags) {
            Ok(number) => Some(WatchId(number)),
            Err(rustix::io::Errno::NOSPC | rustix::io::Errno::NOMEM) => {
                self.has_run_out.store(true, Ordering::Relaxed);
                None
            }
            Err(_) => None,
        }
    }

    /// Whether a watch couldn't be added because the user may have no more.
    pub fn has_run_out(&self) -> bool {
        self.has_run_out.load(Ordering::Relaxed)
    }

    pub fn remove(&self, watch: WatchId) {
        // The kernel has already removed the watch of a deleted file.
        let _ = rustix::fs::inotify::remove_watch(&self.inotify, watch.0);
    }

    pub fn has_events(&self) -> bool {
        rustix::io::ioctl_fionread(&self.inotify) != Ok(0)
    }

    /// Passes each event since the last call to `handle`.
    pub fn read_events(&self, mut handle: impl FnMut(Event<'_>)) {
        use std::os::unix::ffi::OsStrExt;

        use rustix::fs::inotify::{ReadFlags as Flags, Reader};
        const EVENT_HEADER_BYTES: usize = 16;

        let inotify = &self.inotify;
        // Reading until the queue is empty might never end beside a program that keeps writing.
        let Ok(queued) = rustix::io::ioctl_fionread(inotify) else {
            return handle(Event::Overflow);
        };
        let mut buffer = [std::mem::MaybeUninit::uninit(); 4_096];
        let mut reader = Reader::new(inotify, &mut buffer);
        let mut bytes_read = 0;
        while bytes_read < queued || !reader.is_buffer_empty() {
            let Ok(event) = reader.next() else { return };
            let (watch, flags) = (WatchId(event.wd()), event.events());
            let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
            // This leaves out the padding, so the loop may read a few events past `queued`.
            bytes_read += (EVENT_HEADER_BYTES + name.map_or(0, OsStr::len)) as u64;
            let has_overflowed = flags.contains(Flags::QUEUE_OVERFLOW);
            handle(if has_overflowed { Event::Overflow } else { Event::Changed(watch, name) });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count_events(watcher: &Watcher) -> usize {
        let mut count = 0;
        watcher.read_events(|_| count += 1);
        count
    }

    #[test]
    fn each_event_is_reported_once() {
        let folder = tempfile::tempdir().unwrap();
        let watcher = Watcher::start().unwrap();
        watcher.add(folder.path()).unwrap();
        for number in 0..500 {
            std::fs::create_dir(folder.path().join(number.to_string())).unwrap();
        }
        assert_eq!([count_events(&watcher), count_events(&watcher)], [500, 0]);
    }

    #[test]
    fn a_missing_folder_leaves_the_watcher_active() {
        let folder = tempfile::tempdir().unwrap();
        let watcher = Watcher::start().unwrap();
        assert!(watcher.can_watch(&folder.path().join("gone")));
    }
}
