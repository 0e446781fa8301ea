//! Checking tripwires before every request, for less than a `stat` of each.
//!
//! Two things spare a look. Requests that were read together were all sent before the first look
//! that follows, so they share it. And while requests come in quick succession, the kernel watches
//! the paths: it queues a change's notification before the call that made it returns, so an empty
//! queue proves as much as the look would. In any doubt, the look is taken.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::time::Duration;

use super::clock::Moment;
use super::stamp::Tripwires;
use super::watch::Watcher;

/// No calm lasts longer, because a mount or a write to mapped memory sends no notification.
const LONGEST_CALM: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Lookout {
    watcher: RefCell<Option<Watcher>>,
    turn: Cell<u64>,
    /// The turn and the time at which the present calm began. A notification ends a calm.
    calm: Cell<(u64, Moment)>,
}

/// When a set of tripwires was last found intact.
#[derive(Clone, Copy, Debug)]
pub(super) struct Look {
    turn: u64,
    /// `None` if no watch was tried in that calm.
    is_watched: Option<bool>,
}

impl Lookout {
    /// Call it after reading requests and before serving them.
    pub fn begin_turn(&self, now: Moment) {
        self.turn.update(|turn| turn + 1);
        let is_quiet = self
            .watcher
            .borrow_mut()
            .as_mut()
            .is_none_or(|watcher| watcher.changed() == Some(false));
        if !is_quiet || now.since(self.calm.get().1) > LONGEST_CALM {
            self.calm.set((self.turn.get(), now));
        }
    }

    /// Whether any of the paths had changed by the time that this turn began.
    pub fn is_tripped(&self, tripwires: &Tripwires) -> bool {
        let (turn, (calm_since, _)) = (self.turn.get(), self.calm.get());
        let is_watched = match tripwires.last_look.get().filter(|look| look.turn >= calm_since) {
            Some(look) if look.turn == turn || look.is_watched == Some(true) => return false,
            // Only the second look in one calm is worth the price of the watches.
            Some(look) => {
                Some(look.is_watched.is_none() && tripwires.paths().all(|path| self.watch(path)))
            }
            None => None,
        };
        let is_tripped = tripwires.tripped();
        tripwires.last_look.set((!is_tripped).then_some(Look { turn, is_watched }));
        is_tripped
    }

    /// Watches `path` and each folder on the way to it. A link on the way could lead anywhere.
    fn watch(&self, path: &Path) -> bool {
        let mut watcher = self.watcher.borrow_mut();
        let watcher = watcher.get_or_insert_with(Watcher::start);
        let steps: Vec<&Path> = path.ancestors().collect();
        // From the top, so that a step can't be replaced unnoticed after it was examined.
        for step in steps.into_iter().rev() {
            match step.symlink_metadata() {
                Ok(metadata) if !metadata.is_symlink() && watcher.add_if_local(step) => {}
                Ok(_) => return false,
                Err(error) => return super::fs::is_absent(&error),
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    /// Checks that `change`, made in a folder that has `a/b/file`, trips a wire on `watched`.
    #[track_caller]
    fn check(watched: &str, change: fn(&Path) -> std::io::Result<()>) {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().canonicalize().unwrap();
        fs::create_dir_all(folder.join("a/b")).unwrap();
        fs::write(folder.join("a/b/file"), "one").unwrap();
        fs::hard_link(folder.join("a/b/file"), folder.join("alias")).unwrap();
        symlink("a/b", folder.join("link")).unwrap();

        // The clock stands still, so that only a notification can end the calm.
        let (lookout, now) = (Lookout::default(), Moment::default());
        let mut tripwires = Tripwires::new(now);
        tripwires.lay(&folder.join(watched));
        let look = || {
            lookout.begin_turn(now);
            lookout.is_tripped(&tripwires)
        };
        assert_eq!([look(), look(), look()], [false; 3]);
        change(&folder).unwrap();
        assert!(look());
    }

    #[test]
    fn every_kind_of_change_is_seen_in_the_next_turn() {
        check("a/b/file", |folder| fs::write(folder.join("a/b/file"), "other"));
        check("a/b/file", |folder| fs::write(folder.join("alias"), "other"));
        check("a/b/file", |folder| fs::remove_file(folder.join("a/b/file")));
        check("a/b/file", |folder| fs::rename(folder.join("a"), folder.join("moved")));
        check("a/b/absent", |folder| fs::write(folder.join("a/b/absent"), ""));
        check("link/file", |folder| fs::rename(folder.join("a/b"), folder.join("a/moved")));
    }
}
