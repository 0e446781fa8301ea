//! The user's consent to the commands that a project would have this machine run.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use serde_json::{Value, json};

use super::approvals::{Approval, Approvals};
use crate::error::Diagnostic;
use crate::project::Project;
use crate::settings::Settings;
use crate::settings::claude::Governance;
use crate::util::digest;

const SPAWN: &str = "skillgate.spawn";

/// The project's hooks and runners as they are now.
pub struct CommandsToApprove {
    pub governance: Governance,
    /// The hash that an approval of them has.
    sha256: String,
    root: String,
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
        Ok(Self { sha256, root: root.to_string_lossy().into_owned(), governance })
    }

    pub fn is_approved(&self, state_dir: &Path) -> bool {
        let Ok(approvals) = Approvals::read(state_dir) else { return false };
        approvals.find(&self.sha256).is_some_and(|approval| {
            approval.holds_in(&self.root)
                && approval.missing_rules(&self.root, &self.deny_rules()).is_empty()
        })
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

    /// Records a consent that was given elsewhere. It frees no checkout from a deny rule.
    pub fn import_approval(&self, state_dir: &Path, is_for_all_checkouts: bool) -> io::Result<()> {
        let is_new = Approvals::read(state_dir)?.find(&self.sha256).is_none();
        Approvals::update_blocking(state_dir, &self.sha256, |approval| {
            if is_for_all_checkouts {
                approval.only_in.clear();
            } else if is_new || !approval.holds_in(&self.root) {
                approval.only_in.insert(self.root.clone());
            }
            approval.add_rules(&self.root, &self.deny_rules());
        })
    }

    /// The hash of these hooks with another root and other spawn settings.
    pub fn hash_with(&self, root: &Path, spawn: &Value) -> String {
        hash(root, spawn, &self.governance)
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
