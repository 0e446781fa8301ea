//! What a caller asks for, who the caller is, and how its agent's own server learns that.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::context::SpawnContext;
use super::store::SpawnStore;
use crate::audit::Attribution;
use crate::budget::RetryKeys;
use crate::platform::env::{self, Environment};
use crate::project::{Home, Options, Project};
use crate::settings::SkillRules;
use crate::util::{redact, text};

/// The optional arguments that hooks, permission rules and the audit log all see by these names.
pub const OPTION_KEYS: [&str; 4] = ["access", "isolation", "resume", "model"];

/// What Claude Code calls a subagent that has no file.
pub const NO_AGENT: &str = "general-purpose";

/// The ledger stores a digest of this struct's JSON, to recognize retries. So the names and the
/// order of these fields are part of a stored format, and a new one must be skipped when unset.
#[derive(Default, Serialize, Deserialize)]
pub struct SpawnRequest {
    pub description: String,
    pub prompt: String,
    pub agent_name: Option<String>,
    pub plan_id: Option<String>,
    #[serde(default = "first_round")]
    pub round: u64,
    pub runner: Option<String>,
    #[serde(default)]
    pub inject_context: bool,
    #[serde(default)]
    pub dry_run: bool,
    pub idempotency_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<Access>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub isolation: Option<Isolation>,
    /// The id of the spawn whose conversation this one continues.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resume: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// It isn't stored, as a retry may wait where the first call didn't.
    #[serde(skip_serializing)]
    pub wait: Option<bool>,
}

/// What an agent may do to files. The stricter comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    ReadOnly,
    Edit,
}

/// Where an agent works, if not in the user's checkout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Isolation {
    Worktree,
}

pub struct Caller {
    pub attribution: Attribution,
    /// The request id, in dialects where a retry repeats it.
    pub retry_id: Option<String>,
    /// `None` if the caller sees every skill.
    pub skill_rules: Option<Arc<SkillRules>>,
}

impl SpawnRequest {
    /// Whether the call wants only the spawn's id. Such a spawn queues if it finds no room.
    pub fn is_background(&self) -> bool {
        self.wait == Some(false)
    }

    /// What a repeat of this call would be known by. A dry run is never a repeat.
    pub(super) fn retry_keys(&self, caller: &Caller, process: &str) -> RetryKeys {
        if self.dry_run {
            return RetryKeys::default();
        }
        let (client, key) = (caller.attribution.client.as_deref(), self.idempotency_key.as_deref());
        RetryKeys::new(self, client, key, caller.retry_id.as_deref(), process)
    }

    /// The agent's name as hooks and permission rules see it.
    pub(super) fn subagent_type(&self) -> &str {
        self.agent_name.as_deref().unwrap_or(NO_AGENT)
    }

    /// The description as it may be kept and shown: on one line, and without secrets.
    pub(super) fn one_line_description(&self) -> String {
        text::collapse_white_space(&redact::text(&self.description))
    }

    /// The value of one of the [`OPTION_KEYS`], if it is set.
    pub(super) fn option(&self, key: &str) -> Option<&str> {
        match key {
            "access" => self.access.map(Access::name),
            "isolation" => self.isolation.map(Isolation::name),
            "resume" => self.resume.as_deref(),
            "model" => self.model.as_deref(),
            _ => None,
        }
    }

    /// The request as the `tool_input` of Claude Code's agent tool.
    pub(super) fn tool_input(&self) -> Value {
        let mut input = json!({
            "prompt": self.prompt,
            "description": self.description,
            "subagent_type": self.subagent_type(),
        });
        for key in OPTION_KEYS {
            if let Some(value) = self.option(key) {
                input[key] = value.into();
            }
        }
        input
    }

    /// Whether [`Self::apply_tool_input`] understands the value of each field that it takes over.
    pub(super) fn can_apply_tool_input(tool_input: &Value) -> bool {
        let is_text = |key: &&str| tool_input[key].is_null() || tool_input[key].is_string();
        ["prompt", "description", "resume", "model"].iter().all(is_text)
            && Option::<Access>::deserialize(&tool_input["access"]).is_ok()
            && Option::<Isolation>::deserialize(&tool_input["isolation"]).is_ok()
    }

    /// Takes over the fields that a `tool_input` has. One that it leaves out keeps its value.
    pub fn apply_tool_input(&mut self, tool_input: &Value) {
        if let Some(prompt) = tool_input["prompt"].as_str() {
            prompt.clone_into(&mut self.prompt);
        }
        if let Some(description) = tool_input["description"].as_str() {
            description.clone_into(&mut self.description);
        }
        if let Some(name) = tool_input["subagent_type"].as_str()
            && name != self.subagent_type()
        {
            self.agent_name = Some(name.to_owned());
        }
        if let Ok(access) = Access::deserialize(&tool_input["access"]) {
            self.access = Some(access);
        }
        if let Ok(isolation) = Isolation::deserialize(&tool_input["isolation"]) {
            self.isolation = Some(isolation);
        }
        if let Some(spawn_id) = tool_input["resume"].as_str() {
            self.resume = Some(spawn_id.to_owned());
        }
        if let Some(model) = tool_input["model"].as_str() {
            self.model = Some(model.to_owned());
        }
    }
}

impl Access {
    pub fn name(self) -> &'static str {
        match self {
            Self::ReadOnly => "read_only",
            Self::Edit => "edit",
        }
    }
}

impl Isolation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Worktree => "worktree",
        }
    }
}

fn first_round() -> u64 {
    1
}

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
    /// A remote caller has none, and so no personal skills.
    home: Option<Home>,
}

impl Handover {
    /// The variable's value for the agent of a spawn.
    pub(super) fn write(
        spawn_id: &str,
        host_name: Option<&str>,
        context: &SpawnContext,
    ) -> Option<String> {
        let Project { root, state_dir, config, home, skills, .. } =
            Project::clone(&context.project);
        let home = home.filter(|_| !context.is_remote);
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
        Ok(Project { home: self.home.clone(), ..project })
    }
}
