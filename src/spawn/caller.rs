//! How a server that a spawned agent starts learns whose skills it serves.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::context::SpawnContext;
use super::store::SpawnStore;
use crate::platform::env::{self, Environment};
use crate::project::{Home, Options, Project};

/// What [`env::SPAWN_CALLER`] holds: where the server that spawned the agent finds things. The
/// agent's own folder may be a worktree, and its program may hide variables from its servers.
#[derive(Serialize, Deserialize)]
pub struct Handover {
    spawn_id: String,
    /// What the caller's host is called. What is switched off there stays off.
    pub host_name: Option<String>,
    root: Option<PathBuf>,
    config: Option<PathBuf>,
    state_dir: PathBuf,
    skills: Vec<PathBuf>,
    /// The fields of [`Home`]. A remote caller has none, and so no personal skills.
    home: Option<(PathBuf, Option<PathBuf>, Option<PathBuf>)>,
}

impl Handover {
    /// The variable's value for the agent of a spawn.
    pub(super) fn write(
        spawn_id: &str,
        host_name: Option<&str>,
        context: &SpawnContext<'_>,
    ) -> Option<String> {
        let Project { root, state_dir, config, home, skills, .. } = context.project.clone();
        let home = home.filter(|_| !context.is_remote);
        let home = home.map(|home| (home.path, home.claude_config_dir, home.codex_home));
        let (spawn_id, host_name) = (spawn_id.to_owned(), host_name.map(str::to_owned));
        serde_json::to_string(&Self { spawn_id, host_name, root, config, state_dir, skills, home })
            .ok()
    }

    /// `None` unless a spawned agent started this process.
    pub fn read(environment: &Environment) -> Result<Option<Self>, String> {
        let Some(text) = environment.get(env::SPAWN_CALLER) else { return Ok(None) };
        serde_json::from_slice(text.as_encoded_bytes())
            .map_err(|error| format!("{} can't be read: {error}", env::SPAWN_CALLER.name()))
    }

    /// The project to serve. Its `client` is the caller's name in the audit log, which only the
    /// record of a spawn that still runs can give.
    pub fn project(&self, environment: &Environment) -> Result<Project, String> {
        let store = SpawnStore::new(&self.state_dir);
        let record = store.load(&self.spawn_id).filter(|_| store.is_claimed(&self.spawn_id));
        let options = Options {
            client: Some(record.ok_or("the spawn that started this server has ended")?.client),
            config: self.config.clone(),
            root: self.root.clone(),
            state_dir: Some(self.state_dir.clone()),
            skills: self.skills.clone(),
        };
        let project = Project::locate(&options, environment).map_err(|it| it.to_string())?;
        let home = self.home.clone().map(|(path, claude_config_dir, codex_home)| Home {
            path,
            claude_config_dir,
            codex_home,
        });
        Ok(Project { home, ..project })
    }
}
