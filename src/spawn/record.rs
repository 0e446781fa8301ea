//! What is kept of each spawn: `spawns/<id>.json`, and its output in `spawns/<id>.txt`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::{CallError, ErrorKind, Retry};
use crate::platform::fs::{self, Regular};
use crate::util::money::Money;
use crate::util::text;

pub const FORMAT_VERSION: u32 = 1;
const FOLDER: &str = "spawns";
const MAX_RECORD_BYTES: u64 = 1 << 20;
/// How many spawns are kept. The oldest go first.
const KEPT: usize = 1_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub(super) v: u32,
    pub spawn_id: String,
    /// As the audit log names it.
    pub(super) client: String,
    pub state: State,
    pub summary: String,
    pub warnings: Vec<String>,
    pub plan_id: String,
    pub cost: Cost,
    pub duration_ms: u64,
    #[serde(rename = "output_cut")]
    pub(super) is_output_cut: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Completed,
    Failed,
    Running,
    Cancelled,
    DryRun,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cost {
    #[serde(rename = "micro_usd")]
    pub amount: Money,
    pub source: CostSource,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CostSource {
    /// No agent ran.
    #[default]
    #[serde(rename = "")]
    None,
    Reported,
    Tokens,
    Reserved,
}

/// The start of what an agent answered.
#[derive(Default)]
pub struct Output {
    pub text: String,
    pub is_truncated: bool,
    /// The file with all that was kept.
    pub file: Option<PathBuf>,
}

impl Record {
    pub(super) fn load(state_dir: &Path, spawn_id: &str) -> Option<Self> {
        if spawn_id.len() != 16 || hex::decode(spawn_id).is_err() {
            return None;
        }
        // Asked first: an owner that lets go has written its last record by then.
        let has_owner = is_claimed(state_dir, spawn_id);
        let bytes =
            fs::read_optional(&path(state_dir, spawn_id, "json"), MAX_RECORD_BYTES).ok()??;
        let mut record = serde_json::from_slice::<Self>(&bytes)
            .ok()
            .filter(|record| record.v == FORMAT_VERSION)?;
        if record.state == State::Running && !has_owner {
            record.state = State::Failed;
            "The server that ran it died, and its reservation stays charged"
                .clone_into(&mut record.summary);
        }
        Some(record)
    }

    pub(super) fn save(&self, state_dir: &Path) -> io::Result<()> {
        fs::create_private_folder(&state_dir.join(FOLDER))?;
        fs::replace_private(&path(state_dir, &self.spawn_id, "json"), &serde_json::to_vec(self)?)
    }

    pub(super) fn save_or_warn(&self, state_dir: &Path) {
        if let Err(error) = self.save(state_dir) {
            tracing::warn!("the record of spawn {} can't be saved: {error}", self.spawn_id);
        }
    }

    /// At most `limit` bytes of the output, once there is a final one.
    pub fn output(&self, state_dir: &Path, limit: usize) -> Output {
        let file = path(state_dir, &self.spawn_id, "txt");
        let Some(regular) = Regular::open(&file).ok().filter(|_| self.state != State::Running)
        else {
            return Output::default();
        };
        let mut bytes = Vec::new();
        // The bytes past the limit complete a character that it cuts.
        let is_unreadable = regular.file.take(limit as u64 + 4).read_to_end(&mut bytes).is_err();
        let whole = String::from_utf8_lossy(&bytes);
        let text = text::prefix(&whole, limit).to_owned();
        Output {
            is_truncated: self.is_output_cut || is_unreadable || text.len() < whole.len(),
            text,
            file: Some(file),
        }
    }
}

/// Creates a spawn's output file, and locks it for as long as it is open.
pub(super) fn claim(state_dir: &Path, spawn_id: &str) -> io::Result<File> {
    fs::create_private_folder(&state_dir.join(FOLDER))?;
    remove_oldest(state_dir);
    let file = fs::open_private(&path(state_dir, spawn_id, "txt"))?;
    fs::lock(&file, Duration::from_secs(1))?;
    Ok(file)
}

/// Whether the process that runs a spawn lives. Unlike a process id, a lock can't be reused.
pub(super) fn is_claimed(state_dir: &Path, spawn_id: &str) -> bool {
    fs::is_locked(&path(state_dir, spawn_id, "txt"))
}

pub(super) fn not_found(spawn_id: &str) -> CallError {
    let hint = "This client has no such spawn. Pass the `spawn_id` that spawn_agent returned.";
    CallError::not_found(ErrorKind::SpawnNotFound, spawn_id, hint).retry(Retry::Never)
}

fn remove_oldest(state_dir: &Path) {
    let files =
        state_dir.join(FOLDER).read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut records: Vec<PathBuf> =
        files.filter(|path| path.extension().is_some_and(|end| end == "json")).collect();
    if records.len() < KEPT {
        return;
    }
    records
        .sort_by_cached_key(|path| path.metadata().and_then(|metadata| metadata.modified()).ok());
    for record in &records[..=records.len() - KEPT] {
        let output = record.with_extension("txt");
        if !fs::is_locked(&output) {
            let _ = std::fs::remove_file(record).and_then(|()| std::fs::remove_file(output));
        }
    }
}

fn path(state_dir: &Path, spawn_id: &str, extension: &str) -> PathBuf {
    state_dir.join(FOLDER).join(format!("{spawn_id}.{extension}"))
}
