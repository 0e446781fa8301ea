//! What each built-in runner's program must be told about one run: its commands, its subagent's
//! limits, and where its skills are.
//!
//! That takes reading the program's own settings, and for Codex running it. So the server starts
//! `skillgate for-agent start`, which does this and then becomes the program.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

use super::commands::Commands;
use super::program::Runner;
use super::{claude, codex, gemini, opencode};
use crate::catalog::agents::Limits;
use crate::platform::env::Environment;
use crate::platform::fs;
use crate::settings::policy::OutputFormat;
use crate::spawn::request::Access;
use crate::util::digest;

/// The name of the MCP server that gives an agent its skills, and the tools of that server.
pub const SERVER: &str = "skillgate";
pub const SKILL_TOOLS: [&str; 2] = ["list_skills", "get_skill"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Preset {
    Claude,
    Codex,
    Gemini,
    OpenCode,
}

/// What one run may do.
#[derive(Serialize, Deserialize)]
pub struct Grant {
    pub preset: Preset,
    pub access: Option<Access>,
    pub limits: Limits,
    pub commands: Commands,
    pub has_skills: bool,
    /// Where the files that say this to the program are kept.
    pub state_dir: PathBuf,
}

/// A program that is about to start.
pub(super) struct Launch<'a> {
    pub program: &'a Path,
    pub arguments: Vec<String>,
    pub variables: BTreeMap<&'static str, String>,
    /// This program, as an agent's program is to start it.
    pub skillgate: PathBuf,
    pub environment: &'a Environment,
}

impl Runner {
    /// The built-in runner of this name. Only such a one is held to a [`Grant`].
    pub(super) fn preset(&self) -> Option<Preset> {
        match self.name.as_str() {
            "claude" => Some(Preset::Claude),
            "codex" => Some(Preset::Codex),
            "gemini" => Some(Preset::Gemini),
            "opencode" if self.settings.output == OutputFormat::Acp => Some(Preset::OpenCode),
            _ => None,
        }
    }

    /// The built-in runner whose program this one starts, whatever it is called.
    pub(super) fn resembled_preset(&self) -> Option<Preset> {
        let mut words =
            self.settings.command.iter().map(String::as_str).chain([self.name.as_str()]);
        match self.settings.output {
            OutputFormat::ClaudeJson => Some(Preset::Claude),
            OutputFormat::CodexJsonl => Some(Preset::Codex),
            OutputFormat::GeminiJson => Some(Preset::Gemini),
            OutputFormat::Acp if words.any(|it| it.contains("opencode")) => Some(Preset::OpenCode),
            OutputFormat::Acp | OutputFormat::Text => None,
        }
    }
}

impl Preset {
    /// Whether an agent that may edit can be held to `limits`.
    pub fn can_hold(self, limits: &Limits) -> bool {
        // Codex edits and reads with its shell, and runs any command in its sandbox.
        self != Self::Codex
            || (limits.allows_foreign("apply_patch")
                && limits.allows("Bash")
                && !limits.hides_files())
    }
}

impl Grant {
    /// The command that leads to [`Self::command`]. The program's arguments are to be added to it.
    pub fn starter(&self, program: &Path) -> io::Result<Command> {
        let mut command = Command::new(this_program()?);
        command.args(["for-agent", "start", &serde_json::to_string(self)?, "--"]).arg(program);
        Ok(command)
    }

    /// The command that runs `program` within this grant.
    pub fn command(
        &self,
        program: &Path,
        arguments: Vec<String>,
        environment: &Environment,
    ) -> io::Result<Command> {
        let skillgate = this_program()?;
        let mut launch =
            Launch { program, arguments, variables: BTreeMap::new(), skillgate, environment };
        match self.preset {
            Preset::Claude => claude::apply_grant(self, &mut launch)?,
            Preset::Codex => codex::apply_grant(self, &mut launch)?,
            Preset::Gemini => gemini::apply_grant(self, &mut launch)?,
            Preset::OpenCode => opencode::apply_grant(self, &mut launch)?,
        }
        let mut command = Command::new(program);
        command.args(launch.arguments).envs(launch.variables);
        Ok(command)
    }

    /// Whether it keeps the MCP servers of the program's own settings. Nothing tells what their
    /// tools do, and only Claude Code can be given a part of them.
    pub(super) fn has_other_servers(&self) -> bool {
        self.access != Some(Access::ReadOnly)
            && self.limits.tools.is_none()
            && !self.limits.disallowed_tools.iter().any(|tool| tool.starts_with("mcp__"))
    }
}

/// Saves `text` in `state_dir`, and returns the file's path for an argument.
pub fn save_policy(state_dir: &Path, extension: &str, text: &str) -> io::Result<String> {
    // Named by its text, so that no run can change the policy of another.
    let path = state_dir.join(format!("policy-{}.{extension}", digest(&text)));
    fs::replace_private(&path, text.as_bytes())?;
    match path.to_str() {
        // Gemini CLI would take it for a list of files, find none, and go on without a policy.
        Some(path) if extension != "toml" || !path.contains(',') => Ok(path.to_owned()),
        _ => Err(io::Error::other("the path of the state folder must be UTF-8, without a comma")),
    }
}

fn this_program() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    // Linux adds this once an upgrade has replaced the file of a running server.
    Ok(path.to_str().and_then(|it| it.strip_suffix(" (deleted)")).map_or(path.clone(), Into::into))
}
