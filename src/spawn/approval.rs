//! The user's consent to the commands that a project would have this machine run.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::retry::digest;
use crate::error::Diagnostic;
use crate::platform::fs;
use crate::settings::claude::Governance;
use crate::settings::{Project, Settings};

const FILE: &str = "approval.json";
const FORMAT_VERSION: u32 = 1;

/// The hooks and runners as they are now.
pub struct Commands {
    pub governance: Governance,
    approval: Approval,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Approval {
    v: u32,
    sha256: String,
}

impl Commands {
    pub fn gather(project: &Project, settings: &Settings) -> Result<Self, Diagnostic> {
        let root = project.require_root()?;
        let governance = Governance::load(root)?;
        let hooks: Value =
            governance.hooks.iter().map(|hook| json!([hook.matcher, hook.definition])).collect();
        let mut covered = json!({
            "root": root.to_string_lossy(),
            "spawn": settings.get("skillgate.spawn"),
            "hooks": hooks,
            "env": governance.env,
        });
        // Putting keys in another order changes nothing that runs.
        covered.sort_all_objects();
        Ok(Self { governance, approval: Approval { v: FORMAT_VERSION, sha256: digest(&covered) } })
    }

    pub fn is_approved(&self, state_dir: &Path) -> bool {
        let stored =
            fs::read_optional(&state_dir.join(FILE), 4_096).ok().flatten().unwrap_or_default();
        serde_json::from_slice::<Approval>(&stored).is_ok_and(|stored| stored == self.approval)
    }

    pub fn approve(&self, state_dir: &Path) -> io::Result<()> {
        fs::create_private_folder(state_dir)?;
        fs::replace_private(&state_dir.join(FILE), &serde_json::to_vec(&self.approval)?)
    }
}
