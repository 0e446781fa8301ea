//! Checking the same stamps thousands of times a second, without a `stat` of each file each time.
//!
//! Linux queues the notification of a change before the call that made the change returns. So once
//! every folder on the way to a file is watched, an empty queue proves that the file is as it was.

use std::path::Path;
use std::time::Duration;

use super::clock::Moment;
use super::fs::is_absent;
use super::os::watch::{REPORTS_AT_ONCE, Watcher};
use super::stamp::FileStamps;

/// Each period starts with `stat` again, since a mount or a write to mapped memory isn't reported.
const PERIOD: Duration = Duration::from_millis(100);
/// With fewer checks in a period, as in an IDE, the watches would cost more than they save.
const CHECKS_BEFORE_WATCHING: u32 = 20;

#[derive(Default)]
pub struct StampWatch {
    watcher: Option<Watcher>,
    period_start: Moment,
    checks_in_period: u32,
    /// Whether the files were found unchanged in this period, after their watches were added.
    is_watching: bool,
}

impl StampWatch {
    /// As [`FileStamps::have_changed`]. Call [`Self::restart`] before passing other stamps.
    pub fn have_changed(&mut self, stamps: &FileStamps, now: Moment) -> bool {
        if now.since(self.period_start) > PERIOD || (self.is_watching && self.has_events()) {
            self.restart(now);
        }
        if self.is_watching {
            return false;
        }
        self.checks_in_period += 1;
        // The watches come before the `stat`, so that no change falls between the two.
        let is_watched = REPORTS_AT_ONCE
            && self.checks_in_period == CHECKS_BEFORE_WATCHING
            && stamps.paths().all(|path| self.watch(path));
        let have_changed = stamps.have_changed();
        self.is_watching = is_watched && !have_changed;
        have_changed
    }

    pub fn restart(&mut self, now: Moment) {
        self.period_start = now;
        self.checks_in_period = 0;
        self.is_watching = false;
    }

    fn has_events(&self) -> bool {
        let mut has_events = false;
        if let Some(watcher) = &self.watcher {
            watcher.read_events(|_| has_events = true);
        }
        has_events
    }

    /// Watches `path` and each folder above it. Returns whether every change will be reported.
    fn watch(&mut self, path: &Path) -> bool {
        if !path.is_absolute() {
            return false;
        }
        let watcher = self.watcher.get_or_insert_with(Watcher::start);
        let steps: Vec<&Path> = path.ancestors().collect();
        // From the top down, so that a step is looked at only once its folder is watched.
        for step in steps.into_iter().rev() {
            match step.symlink_metadata() {
                Err(error) => return is_absent(&error),
                Ok(metadata) if metadata.is_symlink() => return false,
                Ok(_) => watcher.prepare(step, step),
            }
            if watcher.add(step).is_none() {
                return false;
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, io};

    use super::*;
    use crate::platform::fs::symlink;
    use crate::platform::path::PathExt;

    /// In a folder with `a/b/file`, checks that `change` is seen at once in the path `watched`.
    #[track_caller]
    fn check(watched: &str, change: fn(&Path) -> io::Result<()>) {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().resolve().unwrap();
        fs::create_dir_all(folder.join("a/b")).unwrap();
        fs::write(folder.join("a/b/file"), "one").unwrap();
        fs::hard_link(folder.join("a/b/file"), folder.join("a/alias")).unwrap();
        symlink("a/b", folder.join("link")).unwrap();

        // The clock stands still, so the period never ends.
        let (mut watch, now) = (StampWatch::default(), Moment::default());
        let mut stamps = FileStamps::new(now);
        stamps.record_optional(&folder.join(watched));
        for _ in 0..CHECKS_BEFORE_WATCHING {
            assert!(!watch.have_changed(&stamps, now));
        }
        let can_watch = REPORTS_AT_ONCE && !watched.starts_with("link");
        assert_eq!(watch.is_watching, can_watch && watch.watcher.as_ref().unwrap().is_active());
        change(&folder).unwrap();
        assert!(watch.have_changed(&stamps, now));
        assert!(watch.have_changed(&stamps, now));
    }

    #[test]
    fn every_kind_of_change_is_seen_by_the_next_check() {
        check("a/b/file", |folder| fs::write(folder.join("a/b/file"), "other"));
        check("a/b/file", |folder| fs::write(folder.join("a/alias"), "other"));
        check("a/b/file", |folder| fs::remove_file(folder.join("a/b/file")));
        check("a/b/file", |folder| fs::rename(folder.join("a"), folder.join("moved")));
        check("a/b/absent", |folder| fs::write(folder.join("a/b/absent"), ""));
        check("a/absent/file", |folder| fs::create_dir(folder.join("a/absent")));
        check("link/file", |folder| fs::rename(folder.join("a/b"), folder.join("a/moved")));
    }
}
