//! Letting Git tell from a file's time that it is unchanged, where its content can't tell.
//!
//! Git counts whole seconds, and so reads a file again if it is from the same second as the index.
//! For a file with a filter that goes wrong: the agent's Git filters the stored bytes, and
//! skillgate's Git, which runs no filter, compares plain text with what is stored.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::steps::StepContext;
use super::worktree::Worktree;
use super::{filters, git};

/// A step that shows in a file's time on every file system.
const STEP: Duration = Duration::from_secs(2);
/// How far the clock that files get their time from may be behind the system's.
const CLOCK_LAG: Duration = Duration::from_millis(50);

/// Makes the files with a filter older than the index, in a worktree that was just checked out.
pub async fn backdate_stored_files(worktree: &Worktree) -> io::Result<()> {
    let filtered = filters::in_index(&worktree.git).await?;
    if filtered.is_empty() {
        return Ok(());
    }
    for path in filtered.keys().map(|name| worktree.path_of(name)) {
        if let Some(time) = modified(&path) {
            set_modified(&path, time.checked_sub(STEP).unwrap_or(time));
        }
    }
    worktree.git.run(&["update-index", "-q", "--refresh"]).await.map(drop)
}

/// Has Git trust the index for the files that were last written before it, if only by a part of a
/// second. Call it before anything writes the index, which would mark them as changed for good.
pub async fn trust_index(worktree: &Worktree, context: &StepContext) -> io::Result<()> {
    let index = worktree.git_folder.join("index");
    let Some(written) = modified(&index) else { return Ok(()) };
    let second = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let time_in_doubt = |name: &[u8]| {
        modified(&worktree.path_of(name)).filter(|time| second(*time) == second(written))
    };
    if filters::in_index(&worktree.git).await?.keys().all(|name| time_in_doubt(name).is_none()) {
        return Ok(());
    }
    // A file that was written after the index gets a time that Git can't take for the old one.
    for name in git::entries(&worktree.git.run(&["ls-files", "-z"]).await?) {
        if time_in_doubt(name).is_some_and(|time| time >= written)
            && !set_modified(&worktree.path_of(name), written + STEP)
        {
            return Ok(());
        }
    }
    let next_second = UNIX_EPOCH + Duration::from_secs(second(written) + 1) + CLOCK_LAG;
    if context.retry_for(STEP, || (SystemTime::now() >= next_second).then_some(())).await.is_some()
    {
        set_modified(&index, next_second);
    }
    Ok(())
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.symlink_metadata().ok()?.modified().ok()
}

/// Returns whether it worked. Anything but an ordinary file is left alone.
fn set_modified(path: &Path, time: SystemTime) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_file())
        && File::options().write(true).open(path).and_then(|file| file.set_modified(time)).is_ok()
}
