//! The approvals that are valid on this machine, in `approvals.json`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::platform::fs;

const FILE: &str = "approvals.json";
const LOCK_FILE: &str = "approvals.lock";
const FORMAT_VERSION: u32 = 1;
const MAX_APPROVALS: usize = 64;
const MAX_BYTES: u64 = 4 << 20;
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default, Serialize, Deserialize)]
pub struct Approvals {
    #[serde(rename = "v")]
    format_version: u32,
    /// The newest first.
    #[serde(rename = "approvals")]
    list: Vec<Approval>,
}

/// The consent to one set of commands.
#[derive(Default, Serialize, Deserialize)]
pub struct Approval {
    sha256: String,
    /// The deny rules that the user approved with the commands. Every checkout must have them.
    required_rules: BTreeSet<String>,
    /// Those that a checkout has added since, by its root. They bind that checkout alone.
    added_rules: BTreeMap<String, BTreeSet<String>>,
    /// Those whose removal was approved. They may come and go, as between two branches.
    optional_rules: BTreeSet<String>,
    /// The roots of the checkouts that it holds in. Empty if it holds in all.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub only_in: BTreeSet<String>,
}

impl Approvals {
    /// The file is only ever replaced whole, so this needs no lock.
    pub fn read(state_dir: &Path) -> io::Result<Self> {
        let Some(bytes) = fs::read_optional(&state_dir.join(FILE), MAX_BYTES)? else {
            return Ok(Self::default());
        };
        let damaged =
            |error| io::Error::other(format!("{FILE}: {error}; move it away to start anew"));
        let approvals: Self = serde_json::from_slice(&bytes).map_err(damaged)?;
        if approvals.format_version != FORMAT_VERSION {
            let version = approvals.format_version;
            return Err(io::Error::other(format!("{FILE} is in the newer format {version}")));
        }
        Ok(approvals)
    }

    pub fn find(&self, sha256: &str) -> Option<&Approval> {
        self.list.iter().find(|approval| approval.sha256 == sha256)
    }

    /// Changes the approval with this hash, which is added if there is none.
    pub fn update_blocking(
        state_dir: &Path,
        sha256: &str,
        change: impl FnOnce(&mut Approval),
    ) -> io::Result<()> {
        let lock = open_lock(state_dir)?;
        fs::lock(&lock, LOCK_TIMEOUT)?;
        Self::update_locked(state_dir, sha256, change)
    }

    /// As [`Self::update_blocking`], but does nothing while another process holds the lock.
    pub fn update_if_free(
        state_dir: &Path,
        sha256: &str,
        change: impl FnOnce(&mut Approval),
    ) -> io::Result<()> {
        let lock = open_lock(state_dir)?;
        if fs::try_lock(&lock)? { Self::update_locked(state_dir, sha256, change) } else { Ok(()) }
    }

    fn update_locked(
        state_dir: &Path,
        sha256: &str,
        change: impl FnOnce(&mut Approval),
    ) -> io::Result<()> {
        let mut list = Self::read(state_dir)?.list;
        let mut approval = match list.iter().position(|approval| approval.sha256 == sha256) {
            Some(index) => list.remove(index),
            None => Approval { sha256: sha256.to_owned(), ..Approval::default() },
        };
        change(&mut approval);
        list.insert(0, approval);
        list.truncate(MAX_APPROVALS);
        let bytes = serde_json::to_vec(&Self { format_version: FORMAT_VERSION, list })?;
        if bytes.len() as u64 > MAX_BYTES {
            let message =
                format!("{FILE} would be over {MAX_BYTES} bytes; move it away to start anew");
            return Err(io::Error::other(message));
        }
        fs::replace_private(&state_dir.join(FILE), &bytes)
    }
}

impl Approval {
    pub fn holds_in(&self, root: &str) -> bool {
        self.only_in.is_empty() || self.only_in.contains(root)
    }

    /// The rules that the checkout at `root` must have, and that aren't among its `rules`.
    pub fn missing_rules(&self, root: &str, rules: &BTreeSet<String>) -> BTreeSet<String> {
        let added = self.added_rules.get(root).into_iter().flatten();
        let binding = self.required_rules.iter().chain(added);
        let is_missing =
            |rule: &&String| !rules.contains(*rule) && !self.optional_rules.contains(*rule);
        binding.filter(is_missing).cloned().collect()
    }

    /// Those of `rules` that this approval doesn't know the checkout at `root` to have.
    pub fn new_rules(&self, root: &str, rules: &BTreeSet<String>) -> BTreeSet<String> {
        let is_known = |rule: &String| {
            self.required_rules.contains(rule)
                || self.optional_rules.contains(rule)
                || self.added_rules.get(root).is_some_and(|added| added.contains(rule))
        };
        rules.iter().filter(|rule| !is_known(rule)).cloned().collect()
    }

    pub fn add_rules(&mut self, root: &str, rules: &BTreeSet<String>) {
        let new_rules = self.new_rules(root, rules);
        self.added_rules.entry(root.to_owned()).or_default().extend(new_rules);
    }

    /// Records the user's consent to having just these `rules`.
    pub fn approve_rules(&mut self, root: &str, rules: &BTreeSet<String>) {
        let removed = self.missing_rules(root, rules);
        self.optional_rules.extend(removed);
        self.required_rules = rules.difference(&self.optional_rules).cloned().collect();
        self.added_rules.remove(root);
        self.only_in.clear();
    }
}

/// Opens the lock file. A lock that is taken on it lasts until it is dropped.
fn open_lock(state_dir: &Path) -> io::Result<File> {
    fs::create_private_folder(state_dir)?;
    fs::open_private(&state_dir.join(LOCK_FILE))
}
