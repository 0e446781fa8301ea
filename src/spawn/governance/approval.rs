//! The user's consent to the commands that a project would have this machine run.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::Diagnostic;
use crate::platform::fs;
use crate::settings::claude::Governance;
use crate::settings::{Project, Settings};
use crate::spawn::digest::digest;

const FILE: &str = "approval.json";
const FORMAT_VERSION: u32 = 1;
const MAX_BYTES: u64 = 4_096;

/// The project's hooks and runners as they are now.
pub struct Commands {
    pub governance: Governance,
    /// What the state folder must hold for them to be approved.
    approval: Approval,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Approval {
    #[serde(rename = "v")]
    format_version: u32,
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
        let approval = Approval { format_version: FORMAT_VERSION, sha256: digest(&covered) };
        Ok(Self { governance, approval })
    }

    pub fn is_approved(&self, state_dir: &Path) -> bool {
        let Ok(Some(bytes)) = fs::read_optional(&state_dir.join(FILE), MAX_BYTES) else {
            return false;
        };
        serde_json::from_slice::<Approval>(&bytes).is_ok_and(|stored| stored == self.approval)
    }

    pub fn approve(&self, state_dir: &Path) -> io::Result<()> {
        fs::create_private_folder(state_dir)?;
        fs::replace_private(&state_dir.join(FILE), &serde_json::to_vec(&self.approval)?)
    }
}
