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

    /// Gives up on notifications if `folder` is on a file system that other machines can change.
    pub fn require_local(&mut self, folder: &Path) {
        // NFS, SMB, CIFS, SMB2, 9P (the Windows drives of WSL) and FUSE (container mounts).
        const REMOTE: [i128; 6] =
            [0x6969, 0x517B, 0xFF53_4D42, 0xFE53_4D42, 0x0102_1997, 0x6573_5546];
        if rustix::fs::statfs(folder).is_ok_and(|stat| REMOTE.contains(&i128::from(stat.f_type))) {
            self.inotify = None;
        }
    }

    /// Watches the direct children of `folder`.
    pub fn add(&mut self, folder: &Path) {
        use rustix::fs::inotify::{WatchFlags as Flags, add_watch};
        let Some(inotify) = &self.inotify else { return };
        let names = Flags::CREATE | Flags::DELETE | Flags::MOVE;
        let itself = Flags::DELETE_SELF | Flags::MOVE_SELF;
        let added = add_watch(inotify, folder, names | itself | Flags::MODIFY | Flags::ATTRIB);
        if let Err(rustix::io::Errno::NOSPC | rustix::io::Errno::NOMEM) = added {
            self.inotify = None;
        }
    }

    /// Whether anything changed since the last call, or `None` if that can't be known.
    pub fn changed(&mut self) -> Option<bool> {
        let inotify = self.inotify.as_ref()?;
        let mut events = [std::mem::MaybeUninit::<u8>::uninit(); 4_096];
        let mut changed = false;
        while rustix::io::read(inotify, &mut events).is_ok() {
            changed = true;
        }
        Some(changed)
    }
}

#[cfg(not(target_os = "linux"))]
#[allow(clippy::unused_self)]
impl Watcher {
    pub fn start() -> Self {
        Self {}
    }

    pub fn require_local(&mut self, _folder: &Path) {}

    pub fn add(&mut self, _folder: &Path) {}

    pub fn changed(&mut self) -> Option<bool> {
        None
    }
}
