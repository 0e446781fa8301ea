//! What is kept of each spawn, where every process on the project can read it:
//! its record in `spawns/<id>.json`, and its output in `spawns/<id>.txt`.
//!
//! The process that runs a spawn *claims* it by keeping its output file locked. That tells other
//! processes that it is alive: unlike a process id, a lock can't be reused. For the same
//! reason, another process cancels a spawn with a third file, `spawns/<id>.cancel`, not a signal.

mod record;
mod worktrees;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

pub use self::record::{
    Cost, CostSource, FORMAT_VERSION, SavedConversation, SpawnRecord, SpawnState, Turn,
};
pub use self::worktrees::{UNCLEARED, UNCOMMITTED, WorktreeLock, WorktreeRecord, WorktreeStore};
use crate::budget::{LedgerFile, Run};
use crate::error::{CallError, ErrorKind};
use crate::platform::clock::{self, Moment};
use crate::platform::fs::{self, RegularFile};
use crate::project::Project;
use crate::util::text;

const FOLDER: &str = "spawns";
const MAX_RECORD_BYTES: u64 = 1 << 20;
/// How many spawns are kept. The oldest go first.
const MAX_KEPT: usize = 1_000;

pub struct SpawnStore<'a> {
    state_dir: &'a Path,
}

/// The start of what an agent answered.
#[derive(Default)]
pub struct SpawnOutput {
    pub text: String,
    pub is_truncated: bool,
    /// The file with all that was kept.
    pub file: Option<PathBuf>,
}

impl<'a> SpawnStore<'a> {
    pub fn new(state_dir: &'a Path) -> Self {
        Self { state_dir }
    }

    pub fn of_project(project: &'a Project) -> Self {
        Self::new(&project.state_dir)
    }

    /// The ids of all spawns, the one that was saved last first.
    pub fn ids(&self) -> Vec<String> {
        let mut records = records_in(self.state_dir);
        sort_oldest_first(&mut records);
        records.iter().rev().map(|path| id_of(path).to_owned()).collect()
    }

    /// When a spawn's record was last saved, in milliseconds since 1970.
    pub fn saved_at_ms(&self, spawn_id: &str) -> Option<i64> {
        modified_ms(&self.record_path(spawn_id))
    }

    /// The record of a spawn. One whose server died before it ended has failed.
    pub fn load(&self, spawn_id: &str) -> Option<SpawnRecord> {
        if spawn_id.len() != 16 || hex::decode(spawn_id).is_err() {
            return None;
        }
        // Asked first: a process that gives up its claim has written its last record by then.
        let is_claimed = self.is_claimed(spawn_id);
        let bytes = fs::read_optional(&self.record_path(spawn_id), MAX_RECORD_BYTES).ok()??;
        let mut record: SpawnRecord = serde_json::from_slice(&bytes).ok()?;
        if record.format_version != FORMAT_VERSION {
            return None;
        }
        if record.state == SpawnState::Running && !is_claimed {
            let summary = match record.cost.source {
                CostSource::None => "Its server died before the agent started",
                CostSource::Reserved => {
                    "The server that ran it died, and its reservation stays charged"
                }
                _ => "The server that ran it died, and it is charged what it had used by then",
            };
            record.state = SpawnState::Failed;
            summary.clone_into(&mut record.summary);
        }
        Some(record)
    }

    /// As [`Self::load`], with what the stored record lacks: how long a running spawn has lasted,
    /// and how far its worktree is from being committed.
    pub fn load_for_caller(&self, spawn_id: &str, now: Moment) -> Option<SpawnRecord> {
        let mut record = self.load(spawn_id)?;
        if record.state != SpawnState::Running && record.worktree_id.is_some() {
            match self.unfinished_worktree(&record) {
                Some(worktree) => self.describe_unfinished(&worktree, &mut record),
                // The commit may have ended since the record was read.
                None => record = self.load(spawn_id)?,
            }
        }
        if record.state == SpawnState::Running
            && let Some(age) = age(&self.record_path(spawn_id), now)
        {
            let age_ms = clock::milliseconds(age).unsigned_abs();
            record.duration_ms = record.duration_ms.saturating_add(age_ms);
        }
        Some(record)
    }

    /// The spawn's worktree, if its changes there aren't on a branch yet.
    pub fn unfinished_worktree(&self, record: &SpawnRecord) -> Option<WorktreeRecord> {
        self.worktrees().unfinished(record.worktree_id.as_ref()?, &record.spawn_id)
    }

    fn describe_unfinished(&self, worktree: &WorktreeRecord, record: &mut SpawnRecord) {
        if self.worktrees().is_locked(&worktree.id) {
            record.mark_as_committing();
        } else if worktree.git_folder.is_some()
            && !record.warnings.iter().any(|warning| warning.starts_with(UNCOMMITTED))
        {
            record.warnings.insert(0, worktree.uncommitted_warning());
        }
    }

    pub fn worktrees(&self) -> WorktreeStore {
        WorktreeStore::new(self.state_dir)
    }

    pub fn save(&self, record: &SpawnRecord) -> io::Result<()> {
        fs::create_private_folder(&self.folder())?;
        fs::replace_private(&self.record_path(&record.spawn_id), &serde_json::to_vec(record)?)
    }

    /// Returns whether it was saved.
    pub fn save_or_warn(&self, record: &SpawnRecord) -> bool {
        let Err(error) = self.save(record) else { return true };
        tracing::warn!("the record of spawn {} can't be saved: {error}", record.spawn_id);
        false
    }

    /// At most `limit` bytes of a spawn's output. A running spawn has none yet.
    pub fn output(&self, record: &SpawnRecord, limit: usize) -> SpawnOutput {
        if record.state == SpawnState::Running {
            return SpawnOutput::default();
        }
        let path = self.output_path(&record.spawn_id);
        let Ok(regular) = RegularFile::open(&path) else { return SpawnOutput::default() };
        let mut bytes = Vec::new();
        // The bytes past the limit complete a character that it cuts.
        let is_unreadable = regular.file.take(limit as u64 + 4).read_to_end(&mut bytes).is_err();
        let whole = String::from_utf8_lossy(&bytes);
        let text = text::prefix(&whole, limit).to_owned();
        SpawnOutput {
            is_truncated: record.is_output_cut || is_unreadable || text.len() < whole.len(),
            text,
            file: Some(path),
        }
    }

    /// Creates a spawn's output file. The spawn is claimed for as long as the file is open.
    pub fn claim(&self, spawn_id: &str) -> io::Result<File> {
        fs::create_private_folder(&self.folder())?;
        self.remove_oldest();
        let file = fs::open_private(&self.output_path(spawn_id))?;
        if !fs::try_lock(&file)? {
            return Err(io::Error::other("another process holds its lock"));
        }
        Ok(file)
    }

    pub fn is_claimed(&self, spawn_id: &str) -> bool {
        fs::is_locked(&self.output_path(spawn_id))
    }

    /// Removes the output file of a spawn that ended with nothing to put in it.
    pub fn remove_output(&self, spawn_id: &str) {
        let _ = std::fs::remove_file(self.output_path(spawn_id));
    }

    /// Asks the process that runs the spawn to end it. The request stands until it does.
    pub fn request_cancel(&self, spawn_id: &str) -> io::Result<()> {
        fs::open_private(&self.path(spawn_id, "cancel")).map(drop)
    }

    pub fn is_cancel_requested(&self, spawn_id: &str) -> bool {
        self.path(spawn_id, "cancel").exists()
    }

    pub fn remove_cancel_request(&self, spawn_id: &str) {
        let _ = std::fs::remove_file(self.path(spawn_id, "cancel"));
    }

    /// Removes what dead processes left in the state folder: files that were being written, output
    /// files that got no record, and requests to cancel spawns that have ended.
    pub fn remove_leftovers(&self, now: Moment) {
        remove_unused(self.state_dir, now, fs::is_temporary);
        remove_unused(&self.state_dir.join(worktrees::FOLDER), now, fs::is_temporary);
        remove_unused(&self.folder(), now, |path| {
            match path.extension().and_then(|extension| extension.to_str()) {
                Some("txt") => !path.with_extension("json").exists(),
                Some("cancel") => !self.is_claimed(id_of(path)),
                _ => fs::is_temporary(path),
            }
        });
    }

    /// Makes room for one more spawn. One with uncommitted work stays, as it says where that is.
    fn remove_oldest(&self) {
        let mut records = records_in(self.state_dir);
        if records.len() < MAX_KEPT {
            return;
        }
        sort_oldest_first(&mut records);
        for path in &records[..=records.len() - MAX_KEPT] {
            let (spawn_id, record) = (id_of(path), self.load(id_of(path)));
            let is_needed = self.is_claimed(spawn_id)
                || record.as_ref().is_some_and(|record| self.unfinished_worktree(record).is_some());
            if is_needed || std::fs::remove_file(path).is_err() {
                continue;
            }
            self.remove_output(spawn_id);
            if let Some(worktree_id) = record.and_then(|record| record.worktree_id) {
                self.worktrees().forget(&worktree_id, spawn_id);
            }
        }
    }

    fn folder(&self) -> PathBuf {
        self.state_dir.join(FOLDER)
    }

    fn record_path(&self, spawn_id: &str) -> PathBuf {
        self.path(spawn_id, "json")
    }

    fn output_path(&self, spawn_id: &str) -> PathBuf {
        self.path(spawn_id, "txt")
    }

    fn path(&self, spawn_id: &str, extension: &str) -> PathBuf {
        self.folder().join(format!("{spawn_id}.{extension}"))
    }
}

fn records_in(state_dir: &Path) -> Vec<PathBuf> {
    let paths = fs::entries(&state_dir.join(FOLDER));
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "json")).collect()
}

fn sort_oldest_first(paths: &mut [PathBuf]) {
    paths.sort_by_cached_key(|path| path.metadata().ok()?.modified().ok());
}

/// The id of the spawn that a file belongs to.
fn id_of(path: &Path) -> &str {
    path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
}

pub fn not_found(spawn_id: &str) -> CallError {
    let hint = "This client has no such spawn. Pass the `spawn_id` that spawn_agent returned.";
    CallError::not_found(ErrorKind::SpawnNotFound, spawn_id, hint)
}

pub fn not_stored(error: &io::Error) -> CallError {
    let hint = format!("The spawn can't be kept in the state folder: {error}");
    CallError::new(ErrorKind::Internal, hint)
}

/// The project's ledger, which learns from the store what has become of its reservations.
pub fn ledger(project: &Project) -> LedgerFile<'_> {
    LedgerFile { state_dir: &project.state_dir, find_run }
}

pub fn find_run(state_dir: &Path, spawn_id: &str) -> Run {
    let store = SpawnStore::new(state_dir);
    if store.is_claimed(spawn_id) {
        return Run::Alive;
    }
    match store.load(spawn_id).map(|record| record.cost) {
        Some(cost) if cost.source == CostSource::None => Run::NeverStarted,
        cost => Run::Abandoned(cost.map(|cost| cost.amount)),
    }
}

/// A file is locked only just after it is created, so a young one is left alone.
const MIN_AGE: Duration = Duration::from_secs(600);

/// Removes the files in `folder` that `is_leftover` picks, unless a process may be using them.
fn remove_unused(folder: &Path, now: Moment, is_leftover: impl Fn(&Path) -> bool) {
    for path in fs::entries(folder) {
        if is_leftover(&path) && age(&path, now) >= Some(MIN_AGE) && !fs::is_locked(&path) {
            let _ = std::fs::remove_file(path);
        }
    }
}

/// When the file was last written, in milliseconds since 1970.
fn modified_ms(path: &Path) -> Option<i64> {
    let modified = path.metadata().ok()?.modified().ok()?;
    Some(clock::milliseconds(modified.duration_since(UNIX_EPOCH).ok()?))
}

/// How long ago the file was last written.
fn age(path: &Path, now: Moment) -> Option<Duration> {
    u64::try_from(now.unix_ms - modified_ms(path)?).ok().map(Duration::from_millis)
}
