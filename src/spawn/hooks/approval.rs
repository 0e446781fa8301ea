//! The user's consent to the commands that a project would have this machine run.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::approvals::{Approval, Approvals};
use crate::error::Diagnostic;
use crate::platform::fs;
use crate::project::Project;
use crate::settings::Settings;
use crate::settings::claude::Governance;
use crate::util::digest;

const SPAWN: &str = "skillgate.spawn";
/// Where version 0.1.0 kept its one approval. It is read, and never written.
const FIRST_FORMAT_FILE: &str = "approval.json";
const FIRST_FORMAT_MAX_BYTES: u64 = 4_096;
/// The defaults of `skillgate.spawn` in version 0.1.0, which its hash covered.
const FIRST_FORMAT_DEFAULTS: &str = include_str!("../../../config/spawn-defaults-0.1.0.json");

/// The project's hooks and runners as they are now.
pub struct CommandsToApprove {
    pub governance: Governance,
    /// The hash that an approval of them has.
    sha256: String,
    /// The hashes that version 0.1.0 would have stored, in this checkout and in the main one.
    first_format_hashes: Vec<String>,
    root: String,
    earlier_state_dir: Option<PathBuf>,
}

impl CommandsToApprove {
    pub fn gather(project: &Project, settings: &Settings) -> Result<Self, Diagnostic> {
        let root = project.require_root()?;
        let shared_root = project.shared_root().unwrap_or(root);
        let governance = Governance::load(project)?;
        // The built-in defaults are left out, so that a new preset doesn't ask again.
        let written = settings.written_over(json!({}), SPAWN);
        // Switching hooks off must not pass for a time before there were any.
        let sha256 =
            digest(&(hash(shared_root, &written, &governance), governance.are_hooks_disabled));
        let defaults = serde_json::from_str(FIRST_FORMAT_DEFAULTS).expect("a test reads them");
        let merged = settings.written_over(defaults, SPAWN);
        Ok(Self {
            sha256,
            first_format_hashes: project
                .roots()
                .map(|root| hash(root, &merged, &governance))
                .collect(),
            root: root.to_string_lossy().into_owned(),
            earlier_state_dir: project.earlier_state_dir().map(Path::to_owned),
            governance,
        })
    }

    pub fn is_approved(&self, state_dir: &Path) -> bool {
        let Ok(approvals) = Approvals::read(state_dir) else { return false };
        match approvals.find(&self.sha256) {
            Some(approval) => approval.missing_rules(&self.root, &self.deny_rules()).is_empty(),
            None => self.has_first_format_approval(state_dir),
        }
    }

    /// The deny rules whose removal is all that keeps these commands from being approved.
    pub fn removed_deny_rules(&self, state_dir: &Path) -> BTreeSet<String> {
        let approvals = Approvals::read(state_dir).unwrap_or_default();
        let approval = approvals.find(&self.sha256);
        approval
            .map(|approval| approval.missing_rules(&self.root, &self.deny_rules()))
            .unwrap_or_default()
    }

    pub fn approve(&self, state_dir: &Path) -> io::Result<()> {
        Approvals::update_blocking(state_dir, &self.sha256, |approval| {
            approval.approve_rules(&self.root, &self.deny_rules());
        })
    }

    /// Call this when approved commands are used. A deny rule is added without approval, so this
    /// is where a new one is recorded, after which removing it needs approval.
    pub fn remember_deny_rules(&self, state_dir: &Path) {
        let rules = self.deny_rules();
        if rules.is_empty() {
            return;
        }
        let Ok(approvals) = Approvals::read(state_dir) else { return };
        let approval = approvals.find(&self.sha256);
        if approval.is_some_and(|approval| approval.new_rules(&self.root, &rules).is_empty()) {
            return;
        }
        let add = |approval: &mut Approval| approval.add_rules(&self.root, &rules);
        if let Err(error) = Approvals::update_if_free(state_dir, &self.sha256, add) {
            tracing::warn!("the project's new deny rules can't be recorded: {error}");
        }
    }

    fn deny_rules(&self) -> BTreeSet<String> {
        self.governance.project_rules().collect()
    }

    fn has_first_format_approval(&self, state_dir: &Path) -> bool {
        let mut folders = [state_dir].into_iter().chain(self.earlier_state_dir.as_deref());
        folders.any(|folder| {
            read_first_format(folder).is_some_and(|hash| self.first_format_hashes.contains(&hash))
        })
    }
}

fn hash(root: &Path, spawn: &Value, governance: &Governance) -> String {
    let hooks: Value =
        governance.hooks.iter().map(|hook| json!([hook.matcher, hook.definition])).collect();
    let mut covered = json!({
        "root": root.to_string_lossy(),
        "spawn": spawn,
        "hooks": hooks,
        "env": governance.env,
    });
    // Putting keys in another order changes nothing that runs.
    covered.sort_all_objects();
    digest(&covered)
}

fn read_first_format(folder: &Path) -> Option<String> {
    let bytes =
        fs::read_optional(&folder.join(FIRST_FORMAT_FILE), FIRST_FORMAT_MAX_BYTES).ok()??;
    let stored: Value = serde_json::from_slice(&bytes).ok()?;
    if stored["v"] == 1 { Some(stored["sha256"].as_str()?.to_owned()) } else { None }
}
