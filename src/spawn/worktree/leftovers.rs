//! Removing the locks and the half-made worktrees that an interrupted `git` of a spawn has left.
//!
//! Only what can be shown to be a spawn's is touched. A lock that the whole repository shares may be
//! held by one of the user's commands, so it is only named.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::StepContext;
use super::git::Git;
use crate::platform::fs;
use crate::platform::path::PathExt;
use crate::spawn::store::{WorktreeRecord, WorktreeStore};

/// Where a reftable has its one lock: that of a worktree's `HEAD`, or that of all branches.
const REFTABLE_LOCK: &str = "reftable/tables.list.lock";
/// The user's `git gc` takes a spawn's locks too, but only for a moment.
const TIME_TO_RELEASE: Duration = Duration::from_secs(1);
/// The most time between two locks of one command. By default Git waits 100 ms for a lock.
const SAME_COMMAND: Duration = Duration::from_millis(200);

/// Removes the locks of the spawn's branch and worktree. None of its processes may be running.
pub async fn remove_own_locks(record: &WorktreeRecord, context: &StepContext) {
    let mut locks = Vec::new();
    for folder in ["refs/heads", "logs/refs/heads"] {
        let files = fs::entries(&record.repository.join(folder));
        locks.extend(files.filter(|file| is_lock(file) && is_named_for(file, &record.branch())));
    }
    for folder in own_git_folders(record) {
        add_locks_below(&folder, &mut locks);
        // A commit takes the worktree's reftable lock and the shared one together.
        let shared = record.repository.join(REFTABLE_LOCK);
        if let (Some(own), Some(other)) = (modified(&folder.join(REFTABLE_LOCK)), modified(&shared))
            && other.duration_since(own).is_ok_and(|gap| gap <= SAME_COMMAND)
        {
            locks.insert(0, shared);
        }
    }
    let mut locks: Vec<_> = locks.into_iter().filter_map(|it| Some((modified(&it)?, it))).collect();
    let released = context.retry_for(TIME_TO_RELEASE, || {
        locks.retain(|(time, lock)| modified(lock) == Some(*time));
        locks.is_empty().then_some(())
    });
    released.await;
    for (_, lock) in locks {
        let _ = std::fs::remove_file(lock);
    }
}

/// Adds the path of a shared lock that `error` may be about. With a reftable, Git doesn't name it.
pub fn name_shared_lock(error: io::Error, repository: &Path) -> io::Error {
    let message = error.to_string();
    let lock = repository.join(REFTABLE_LOCK);
    if message.contains(".lock'") || !lock.exists() {
        return error;
    }
    io::Error::other(format!("{} exists; delete it if no Git is running. {message}", lock.text()))
}

/// Removes any spawn's entry in the list of worktrees that was cut off as it was written. Such an
/// entry breaks every command that reads the list, the user's too. Hold the list's lock.
pub fn remove_torn_entries(repository: &Path, store: &WorktreeStore) -> io::Result<()> {
    for folder in fs::entries(&repository.join("worktrees")) {
        let id = folder.file_name().unwrap_or_default().to_string_lossy();
        if folder.join("commondir").metadata().is_ok_and(|file| file.len() == 0)
            && store.load(&id).is_ok_and(|it| it.is_some_and(|it| it.git_folder.is_none()))
        {
            remove_git_folder(&folder)?;
        }
    }
    Ok(())
}

/// Removes whatever there is of a worktree that holds no work. `repository` must hold the list's lock.
pub async fn discard(repository: &Git, record: &WorktreeRecord) -> io::Result<()> {
    if record.path.exists() {
        // This is the quick way, and holds up no other call. Git refuses a half-made worktree.
        let path = record.path.to_string_lossy();
        let _ = repository.run(&["worktree", "remove", "--force", "--force", &path]).await;
        remove_folder(&record.path)?;
    }
    for folder in own_git_folders(record) {
        remove_git_folder(&folder)?;
    }
    remove_empty_parents(&record.path);
    Ok(())
}

/// Removes `.skillgate/worktrees` with the last worktree, and `.skillgate` if that is all it had.
pub fn remove_empty_parents(worktree: &Path) {
    let Some(folder) = worktree.parent() else { return };
    if fs::entries(folder).all(|entry| entry.ends_with(".gitignore")) && !folder.is_symlink() {
        let _ = std::fs::remove_file(folder.join(".gitignore"));
        for empty in folder.ancestors().take(2) {
            let _ = std::fs::remove_dir(empty);
        }
    }
}

/// The folders in which Git keeps this worktree's state. It adds a number to a name that is taken.
/// One that the user has moved elsewhere with `git worktree move` is theirs.
fn own_git_folders(record: &WorktreeRecord) -> Vec<PathBuf> {
    let own_link = format!(".skillgate/worktrees/{}/.git", record.id);
    let mut folders: Vec<_> = fs::entries(&record.repository.join("worktrees")).collect();
    folders.retain(|folder| {
        is_named_for(folder, &record.id)
            && match std::fs::read_to_string(folder.join("gitdir")) {
                Ok(link) => link.is_empty() || link.trim_end().ends_with(&own_link),
                Err(error) => fs::is_absent(&error),
            }
    });
    folders
}

fn remove_git_folder(folder: &Path) -> io::Result<()> {
    // Git passes over an entry without this file, so it never reads one that is half removed.
    let _ = std::fs::remove_file(folder.join("gitdir"));
    remove_folder(folder)
}

fn remove_folder(folder: &Path) -> io::Result<()> {
    match std::fs::remove_dir_all(folder) {
        Err(error) if !fs::is_absent(&error) => {
            Err(io::Error::other(format!("{} can't be removed: {error}", folder.text())))
        }
        _ => Ok(()),
    }
}

fn add_locks_below(folder: &Path, locks: &mut Vec<PathBuf>) {
    for path in fs::entries(folder) {
        if is_lock(&path) {
            locks.push(path);
        } else if !path.is_symlink() && !path.ends_with("modules") {
            add_locks_below(&path, locks);
        }
    }
}

fn is_lock(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "lock")
}

fn is_named_for(path: &Path, start: &str) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(start))
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}
