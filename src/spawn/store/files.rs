//! A spawn's two files: its record in `spawns/<id>.json`, and its output in `spawns/<id>.txt`.
//!
//! The process that runs a spawn *claims* it by keeping its output file locked. That tells other
//! processes that it is alive: unlike a process id, a lock can't be reused.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use super::record::{CostSource, FORMAT_VERSION, SpawnRecord, SpawnState};
use crate::error::{CallError, ErrorKind};
use crate::platform::clock::{self, Moment};
use crate::platform::fs::{self, RegularFile};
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
                _ => "The server that ran it died, and its reservation stays charged",
            };
            record.state = SpawnState::Failed;
            summary.clone_into(&mut record.summary);
        }
        Some(record)
    }

    /// As [`Self::load`]. A running spawn's record isn't kept up to date, so this adds the time
    /// since it was saved to its duration.
    pub fn load_with_current_duration(&self, spawn_id: &str, now: Moment) -> Option<SpawnRecord> {
        let mut record = self.load(spawn_id)?;
        if record.state == SpawnState::Running
            && let Ok(metadata) = self.record_path(spawn_id).metadata()
            && let Ok(modified) = metadata.modified()
            && let Ok(saved_at) = modified.duration_since(UNIX_EPOCH)
            && let Ok(age_ms) = u64::try_from(now.unix_ms - clock::milliseconds(saved_at))
        {
            record.duration_ms = record.duration_ms.saturating_add(age_ms);
        }
        Some(record)
    }

    pub fn save(&self, record: &SpawnRecord) -> io::Result<()> {
        fs::create_private_folder(&self.folder())?;
        fs::replace_private(&self.record_path(&record.spawn_id), &serde_json::to_vec(record)?)
    }

    pub fn save_or_warn(&self, record: &SpawnRecord) {
        if let Err(error) = self.save(record) {
            tracing::warn!("the record of spawn {} can't be saved: {error}", record.spawn_id);
        }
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

    /// Makes room for one more spawn.
    fn remove_oldest(&self) {
        let Ok(entries) = self.folder().read_dir() else { return };
        let mut records: Vec<PathBuf> = entries
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| path.extension().is_some_and(|extension| extension == "json"))
            .collect();
        if records.len() < MAX_KEPT {
            return;
        }
        records.sort_by_cached_key(|path| path.metadata().ok()?.modified().ok());
        for record in &records[..=records.len() - MAX_KEPT] {
            let output = record.with_extension("txt");
            if !fs::is_locked(&output) && std::fs::remove_file(record).is_ok() {
                let _ = std::fs::remove_file(output);
            }
        }
    }

    fn folder(&self) -> PathBuf {
        self.state_dir.join(FOLDER)
    }

    fn record_path(&self, spawn_id: &str) -> PathBuf {
        self.folder().join(format!("{spawn_id}.json"))
    }

    fn output_path(&self, spawn_id: &str) -> PathBuf {
        self.folder().join(format!("{spawn_id}.txt"))
    }
}

pub fn not_found(spawn_id: &str) -> CallError {
    let hint = "This client has no such spawn. Pass the `spawn_id` that spawn_agent returned.";
    CallError::not_found(ErrorKind::SpawnNotFound, spawn_id, hint)
}
