//! Watching on Linux, where one watch covers a folder and its direct children.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::path::Path;

use crate::platform::watch_event::{Event, WatchId};

/// Change notifications from the kernel. Where there are none, or they can't be relied on,
/// [`Watcher::is_active`] says so and the caller has to look for itself.
pub struct Watcher {
    inotify: Option<OwnedFd>,
}

impl Watcher {
    pub fn start() -> Self {
        use rustix::fs::inotify::{CreateFlags, init};
        Self { inotify: init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok() }
    }

    pub fn is_active(&self) -> bool {
        self.inotify.is_some()
    }

    /// Prepares to watch what is below `folder`. It gives up on notifications if that may be on a
    /// file system that other machines change. A folder that is gone says nothing about that.
    pub fn prepare(&mut self, folder: &Path, _top: &Path) {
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
        if let Ok(stat) = rustix::fs::statfs(folder)
            && !LOCAL.contains(&i128::from(stat.f_type))
        {
            self.inotify = None;
        }
    }

    /// Watches a file, or a folder and its direct children. When the user's watches run out it
    /// gives up on notifications, which leaves the watches to other programs.
    pub fn add(&mut self, path: &Path) -> Option<WatchId> {
        use rustix::fs::inotify::{WatchFlags as Flags, add_watch};
        let names = Flags::CREATE | Flags::DELETE | Flags::MOVE;
        let itself = Flags::DELETE_SELF | Flags::MOVE_SELF;
        let flags = names | itself | Flags::MODIFY | Flags::ATTRIB;
        match add_watch(self.inotify.as_ref()?, path, flags) {
            Ok(number) => Some(WatchId(number)),
            Err(rustix::io::Errno::NOSPC | rustix::io::Errno::NOMEM) => {
                self.inotify = None;
                None
            }
            Err(_) => None,
        }
    }

    pub fn remove(&mut self, watch: WatchId) {
        if let Some(inotify) = &self.inotify {
            // The kernel has already removed the watch of a deleted file.
            let _ = rustix::fs::inotify::remove_watch(inotify, watch.0);
        }
    }

    /// Passes each event since the last call to `handle`.
    pub fn read_events(&self, mut handle: impl FnMut(Event<'_>)) {
        use std::os::unix::ffi::OsStrExt;

        use rustix::fs::inotify::{ReadFlags as Flags, Reader};
        const EVENT_HEADER_BYTES: usize = 16;

        let Some(inotify) = &self.inotify else { return };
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
            handle(match name {
                _ if flags.contains(Flags::QUEUE_OVERFLOW) => Event::Overflow,
                None => Event::Itself(watch),
                Some(name) if (Flags::MODIFY | Flags::ATTRIB).contains(flags) => {
                    Event::FileEdited(watch, name)
                }
                Some(name) => Event::EntryChanged(watch, name),
            });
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
        let mut watcher = Watcher::start();
        watcher.add(folder.path()).unwrap();
        for number in 0..500 {
            std::fs::create_dir(folder.path().join(number.to_string())).unwrap();
        }
        assert_eq!([count_events(&watcher), count_events(&watcher)], [500, 0]);
    }

    #[test]
    fn a_missing_folder_leaves_the_watcher_active() {
        let folder = tempfile::tempdir().unwrap();
        let mut watcher = Watcher::start();
        watcher.prepare(&folder.path().join("gone"), folder.path());
        assert!(watcher.is_active());
    }
}
