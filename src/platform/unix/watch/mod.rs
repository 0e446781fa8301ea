//! Learning what changed in a set of files and folders, without looking at each.

#[cfg(target_os = "linux")]
mod inotify;
#[cfg(not(target_os = "linux"))]
mod kqueue;
#[cfg(any(test, not(target_os = "linux")))]
mod per_file;

#[cfg(target_os = "linux")]
pub use self::inotify::Watcher;
#[cfg(not(target_os = "linux"))]
pub type Watcher = per_file::Watcher<kqueue::Kqueue>;
