//! What is known of each agent's Git worktree, in `worktrees/<id>.json`.
//!
//! From before a worktree is made until its changes are on a branch, `worktrees/<id>.lock` exists
//! and the process in charge keeps it locked. So a lock file that nobody holds marks work that is
//! still to be committed.
//!
//! A `git` gets to finish when the process that started it dies. `worktrees/<id>.busy` stays locked
//! until it has, and whoever takes over the worktree waits for that.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::platform::fs;
use crate::platform::path::PathExt;
use crate::platform::stamp::Stamp;

pub const FOLDER: &str = "worktrees";
/// How each warning starts that says where uncommitted work is. It goes once that is committed.
pub const UNCOMMITTED: &str = "the agent's work isn't committed yet";
/// How each warning starts that says what is left of a worktree without work. It goes with that.
pub const UNCLEARED: &str = "the worktree wasn't cleared away";
const BUSY: &str = "busy";
const FORMAT_VERSION: u32 = 1;
const MAX_RECORD_BYTES: u64 = 1 << 20;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct WorktreeRecord {
    #[serde(rename = "v")]
    format_version: u32,
    pub id: String,
    /// The last spawn that worked in it.
    pub spawn_id: String,
    /// The message for the commit of that spawn's changes.
    pub message: String,
    /// The top folder of the worktree.
    pub path: PathBuf,
    /// Where the project is below that.
    pub subfolder: String,
    /// The Git folder that all worktrees of the repository share.
    pub repository: PathBuf,
    /// The commit that changes are counted from.
    pub base: String,
    /// Whether the branch was made for that spawn, and so can go if it gets no commit.
    pub is_branch_new: bool,
    /// The worktree's own Git folder. It is unset while the worktree is being made or removed,
    /// when what is in it is nobody's work.
    pub git_folder: Option<PathBuf>,
}

impl WorktreeRecord {
    pub fn new(id: &str, path: PathBuf, subfolder: String, repository: PathBuf) -> Self {
        let (format_version, id) = (FORMAT_VERSION, id.to_owned());
        Self { format_version, id, path, subfolder, repository, ..Self::default() }
    }

    pub fn branch(&self) -> String {
        format!("skillgate-{}", self.id)
    }

    pub fn branch_ref(&self) -> String {
        format!("refs/heads/{}", self.branch())
    }

    /// Says where the work is, and how to get it onto the branch.
    pub fn uncommitted_warning(&self) -> String {
        format!(
            "{UNCOMMITTED}. It is in {}, and `skillgate spawns show {}` tries to commit it",
            self.path.text(),
            self.spawn_id
        )
    }
}

#[derive(Clone)]
pub struct WorktreeStore {
    folder: PathBuf,
}

/// The right to change one worktree. Dropping it leaves the worktree marked as unfinished.
pub struct WorktreeLock {
    _file: File,
    path: PathBuf,
    /// Whether an earlier spawn left the worktree unfinished.
    pub was_unfinished: bool,
}

impl WorktreeLock {
    /// Marks the worktree as finished with.
    pub fn finish(self) {
        let _ = std::fs::remove_file(self.path.with_extension(BUSY));
        let _ = std::fs::remove_file(&self.path);
    }
}

impl WorktreeStore {
    pub fn new(state_dir: &Path) -> Self {
        Self { folder: state_dir.join(FOLDER) }
    }

    pub fn load(&self, id: &str) -> io::Result<Option<WorktreeRecord>> {
        let path = self.record_path(id);
        let unreadable =
            |cause: &str| io::Error::other(format!("{} can't be read: {cause}", path.text()));
        let bytes = fs::read_optional(&path, MAX_RECORD_BYTES);
        let Some(bytes) = bytes.map_err(|error| unreadable(&error.to_string()))? else {
            return Ok(None);
        };
        let record: WorktreeRecord =
            serde_json::from_slice(&bytes).map_err(|error| unreadable(&error.to_string()))?;
        if record.format_version != FORMAT_VERSION {
            return Err(unreadable("it is from a later version of skillgate"));
        }
        Ok(Some(record))
    }

    pub fn save(&self, record: &WorktreeRecord) -> io::Result<()> {
        fs::replace_private(&self.record_path(&record.id), &serde_json::to_vec(record)?)
    }

    /// Forgets a worktree that is gone, if `spawn_id` was the last spawn in it.
    pub fn forget(&self, id: &str, spawn_id: &str) {
        if let Ok(Some(record)) = self.load(id)
            && record.spawn_id == spawn_id
            && !record.path.exists()
            && !self.lock_path(id).exists()
        {
            let _ = std::fs::remove_file(self.record_path(id));
        }
    }

    /// Returns `None` while someone else has the worktree.
    pub fn try_lock(&self, id: &str) -> io::Result<Option<WorktreeLock>> {
        fs::create_private_folder(&self.folder)?;
        let path = self.lock_path(id);
        let was_unfinished = path.exists();
        let Some(file) = try_lock_file(&path)? else { return Ok(None) };
        // The last holder may have removed the file since it was opened here.
        let locked = Stamp::of_file(&file)?.identity;
        if Stamp::of(&path).is_none_or(|current| current.identity != locked) {
            return Ok(None);
        }
        Ok(Some(WorktreeLock { _file: file, path, was_unfinished }))
    }

    /// The lock for adding and removing worktrees, which Git can't safely do at the same time.
    pub fn try_lock_list(&self) -> io::Result<Option<File>> {
        try_lock_file(&self.folder.join("lock"))
    }

    /// The lock for running `git` for one worktree. Take the worktree's own lock first.
    pub fn try_lock_for_git(&self, id: &str) -> io::Result<Option<File>> {
        try_lock_file(&self.lock_path(id).with_extension(BUSY))
    }

    pub fn is_locked(&self, id: &str) -> bool {
        fs::is_locked(&self.lock_path(id))
    }

    /// The worktree `id`, if the changes that `spawn_id` made in it aren't on its branch yet.
    pub fn unfinished(&self, id: &str, spawn_id: &str) -> Option<WorktreeRecord> {
        if !self.lock_path(id).exists() {
            return None;
        }
        let record = self.load(id).ok()??;
        if record.spawn_id == spawn_id { Some(record) } else { None }
    }

    /// The ids of all worktrees that are in use, or were left unfinished.
    pub fn unfinished_ids(&self) -> Vec<String> {
        let id =
            |path: PathBuf| Some(path.file_name()?.to_str()?.strip_suffix(".lock")?.to_owned());
        fs::entries(&self.folder).filter_map(id).collect()
    }

    fn record_path(&self, id: &str) -> PathBuf {
        self.folder.join(format!("{id}.json"))
    }

    fn lock_path(&self, id: &str) -> PathBuf {
        self.folder.join(format!("{id}.lock"))
    }
}

fn try_lock_file(path: &Path) -> io::Result<Option<File>> {
    let file = fs::open_private(path)?;
    Ok(if fs::try_lock(&file)? { Some(file) } else { None })
}
