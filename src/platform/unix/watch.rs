//! Learning that something in a set of folders changed, without looking at each file.

use std::path::Path;

/// Kernel notifications for folders. Where there are none, or they can't be relied on,
/// [`Watcher::changed`] says so and the caller has to look for itself.
pub struct Watcher {
    #[cfg(target_os = "linux")]
    inotify: Option<std::os::fd::OwnedFd>,
}

#[cfg(target_os = "linux")]
impl Watcher {
    pub fn start() -> Self {
        use rustix::fs::inotify::{CreateFlags, init};
        Self { inotify: init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok() }
    }

    /// Gives up on notifications if `folder` may be on a file system that other machines change.
    pub fn require_local(&mut self, folder: &Path) {
        if !is_local(folder) {
            self.inotify = None;
        }
    }

    /// Watches `path` and its direct children, and tells whether every change there will be seen.
    pub fn add_if_local(&mut self, path: &Path) -> bool {
        is_local(path) && self.add(path)
    }

    /// Watches `path` and its direct children, and tells whether that worked.
    pub fn add(&mut self, path: &Path) -> bool {
        use rustix::fs::inotify::{WatchFlags as Flags, add_watch};
        let Some(inotify) = &self.inotify else { return false };
        let names = Flags::CREATE | Flags::DELETE | Flags::MOVE;
        let itself = Flags::DELETE_SELF | Flags::MOVE_SELF;
        let added = add_watch(inotify, path, names | itself | Flags::MODIFY | Flags::ATTRIB);
        if let Err(rustix::io::Errno::NOSPC | rustix::io::Errno::NOMEM) = added {
            self.inotify = None;
        }
        added.is_ok()
    }

    /// Whether anything changed since the last call, or `None` if that can't be known.
    pub fn changed(&mut self) -> Option<bool> {
        let inotify = self.inotify.as_ref()?;
        // Reading until the queue is empty might never end beside a program that keeps writing.
        let queued = rustix::io::ioctl_fionread(inotify).ok()?;
        let mut events = [std::mem::MaybeUninit::<u8>::uninit(); 4_096];
        let mut drained = 0;
        while drained < queued
            && let Ok((read, _)) = rustix::io::read(inotify, &mut events)
        {
            drained += read.len() as u64;
        }
        Some(queued > 0)
    }
}

#[cfg(target_os = "linux")]
fn is_local(path: &Path) -> bool {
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
    rustix::fs::statfs(path).is_ok_and(|stat| LOCAL.contains(&i128::from(stat.f_type)))
}

#[cfg(not(target_os = "linux"))]
#[allow(clippy::unused_self)]
impl Watcher {
    pub fn start() -> Self {
        Self {}
    }

    pub fn require_local(&mut self, _folder: &Path) {}

    pub fn add_if_local(&mut self, _path: &Path) -> bool {
        false
    }

    pub fn add(&mut self, _path: &Path) -> bool {
        false
    }

    pub fn changed(&mut self) -> Option<bool> {
        None
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn many_changes_are_reported_once() {
        let folder = tempfile::tempdir().unwrap();
        let mut watcher = Watcher::start();
        assert!(watcher.add(folder.path()));
        assert_eq!(watcher.changed(), Some(false));
        for number in 0..500 {
            std::fs::write(folder.path().join(number.to_string()), "text").unwrap();
        }
        assert_eq!([watcher.changed(), watcher.changed()], [Some(true), Some(false)]);
    }
}
