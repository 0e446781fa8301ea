//! Where each IDE keeps its MCP servers, and the entry that starts skillgate there.

pub mod bans;
pub mod installation;
mod loose_servers;
mod opencode;
mod toml;

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use serde_json::{Value, json};

use crate::error::Diagnostic;
use crate::platform::env::{self, Environment};
use crate::settings::edit::EditTransaction;
use crate::settings::file;
use crate::settings::policy::{Runner, Spawn};
use crate::spawn::runners::possible_names;

/// The name of the entry, and of the program.
pub const SERVER_NAME: &str = "skillgate";
/// The client that every entry acts as.
pub const CLIENT_NAME: &str = "ide";
/// What Cursor and VS Code replace with the project's folder.
pub const WORKSPACE_FOLDER: &str = "${workspaceFolder}";
/// The variables that an entry must pass on, where the IDE would hide them from a server. Codex
/// always does, and Gemini CLI does in GitHub Actions.
///
/// Without these, a spawned agent could spawn again, the kill switch would do nothing, the IDE would
/// have a budget of its own, and the operator's file wouldn't count.
pub const PASSED_VARIABLES: [&str; 6] = [
    env::SPAWN_DEPTH.name(),
    env::KILL_SWITCH.name(),
    env::OLD_KILL_SWITCH.name(),
    env::STATE_HOME.name(),
    env::STATE_DIR.name(),
    env::CONFIG.name(),
];

/// Those of a runner's variables that Codex gives a server unasked.
const PASSED_BY_CODEX: [&str; 5] = ["PATH", "HOME", "USER", "LANG", "TMPDIR"];

type ConfigLocation = (PathBuf, &'static [&'static str]);

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Ide {
    Claude,
    Cursor,
    Vscode,
    Gemini,
    Codex,
    Zed,
    Opencode,
    ClaudeDesktop,
}

/// The skillgate entry that an IDE's file has now, and where it is.
pub struct InstalledEntry {
    /// With `command`, `args` and `env`, however the IDE's file spells those.
    pub entry: Value,
    pub file: PathBuf,
    pub line: usize,
}

impl InstalledEntry {
    pub fn diagnostic(&self, message: &str, fix: &str) -> Diagnostic {
        Diagnostic::new(&self.file, message, fix).at(self.line)
    }
}

impl Ide {
    /// The IDEs whose files or folders are in `root`.
    pub fn detect(root: &Path) -> Vec<Self> {
        let is_present = |marker: &&str| match marker.strip_suffix('/') {
            Some(folder) => root.join(folder).is_dir(),
            None => root.join(marker).exists(),
        };
        let is_used = |ide: &Self| ide.markers().iter().any(is_present);
        Self::value_variants().iter().copied().filter(is_used).collect()
    }

    /// The entry that starts skillgate. Only Claude Desktop's, which is never committed, names a
    /// path of this machine.
    pub fn entry(self, root: &Path) -> Value {
        let args = self.arguments(root);
        match self {
            Self::Cursor | Self::Vscode => {
                json!({"type": "stdio", "command": SERVER_NAME, "args": args})
            }
            Self::Codex => {
                json!({"command": SERVER_NAME, "args": args, "env_vars": variables_for_codex()})
            }
            Self::Opencode => opencode::entry(SERVER_NAME, args),
            _ => json!({"command": SERVER_NAME, "args": args}),
        }
    }

    pub fn arguments(self, root: &Path) -> Vec<String> {
        let root = root.to_string_lossy();
        let mut arguments = vec!["--client", CLIENT_NAME];
        match self {
            Self::Cursor | Self::Vscode => arguments.extend(["--root", WORKSPACE_FOLDER]),
            Self::ClaudeDesktop => arguments.extend(["--root", &root]),
            Self::Claude | Self::Gemini | Self::Codex | Self::Zed | Self::Opencode => {}
        }
        arguments.into_iter().map(str::to_owned).collect()
    }

    /// Adds what the project's file lacks of the entry. What someone has written there stays.
    pub fn install(
        self,
        edit: &mut EditTransaction<'_>,
        environment: &Environment,
    ) -> Result<(), Diagnostic> {
        let root = edit.project().require_root()?;
        let Some((path, section)) = self.config_location(root)? else { return Ok(()) };
        let entry = self.entry(root);
        let fields = entry.as_object().into_iter().flatten();
        if self == Self::Codex {
            let text = edit.read(&path)?.unwrap_or_default();
            let text = toml::add_missing(&path, &text, section[0], SERVER_NAME, fields)?;
            let settings = edit.settings()?;
            let spawn = &settings.policy.skillgate.spawn;
            // A call may name any runner. Without spawning, the server needs no login.
            let runners = spawn.runners.values().filter(|_| !spawn.runner.is_empty());
            let mut names = variables_for_codex();
            let hidden: Vec<String> =
                runners.flat_map(|runner| hidden_by_codex(runner, root, environment)).collect();
            names.extend(hidden.iter().map(String::as_str));
            if settings.policy.skillgate.skills.personal {
                names.push(env::CLAUDE_CONFIG_DIR.name());
            }
            let names = names.into_iter();
            let text = toml::extend_list(&path, &text, section[0], SERVER_NAME, "env_vars", names)?;
            return edit.write(&path, text);
        }
        let mut config = edit.open(&path)?;
        if self == Self::Opencode && config.keys(&[]).is_empty() {
            config.set(&["$schema"], &opencode::SCHEMA.into())?;
        }
        if self.has_only_servers() {
            loose_servers::gather(&mut config, section[0])?;
        }
        for (key, value) in fields {
            let field = [section, &[SERVER_NAME, key]].concat();
            if config.get(&field).is_none() {
                config.set(&field, value)?;
            }
        }
        if self == Self::Gemini {
            let secrets =
                hidden_by_gemini(&edit.settings()?.policy.skillgate.spawn, root, environment);
            for name in PASSED_VARIABLES.into_iter().chain(secrets.iter().map(String::as_str)) {
                let field = [section[0], SERVER_NAME, "env", name];
                if config.get(&field).is_none() {
                    config.set(&field, &passed_by_gemini(name).into())?;
                }
            }
        }
        edit.save(&config)
    }

    /// The entry in the project's file, if there is one.
    pub fn installed(self, root: &Path) -> Result<Option<InstalledEntry>, Diagnostic> {
        let Some((file, section)) = self.config_location(root)? else { return Ok(None) };
        let text = file::read_verbatim(&file)?.unwrap_or_default();
        let found = if self == Self::Codex {
            toml::find(&file, &text, section[0], SERVER_NAME)?
        } else {
            let document = file::parse(&file, &text)?;
            document
                .entry_at(&[section, &[SERVER_NAME]].concat())
                .map(|entry| (entry.node.to_value(), entry.line))
        };
        let Some((mut entry, line)) = found else { return Ok(None) };
        if self == Self::Opencode {
            entry = opencode::in_common_form(&entry);
        }
        Ok(Some(InstalledEntry { entry, file, line }))
    }

    /// A warning for each server in the IDE's file that is outside its map of servers.
    pub fn loose_server_warnings(self, root: &Path) -> Result<Vec<Diagnostic>, Diagnostic> {
        match self.config_location(root)? {
            Some((path, section)) if self.has_only_servers() => {
                loose_servers::warnings(&path, section[0])
            }
            _ => Ok(Vec::new()),
        }
    }

    /// Whether the IDE's file is for MCP servers alone.
    fn has_only_servers(self) -> bool {
        matches!(self, Self::Claude | Self::Cursor | Self::Vscode)
    }

    /// What a person has to do before the IDE starts the server that its file names.
    pub fn next_step(self) -> &'static str {
        match self {
            Self::Claude => "start Claude Code here, trust the folder and approve skillgate",
            Self::Cursor => "in Cursor's MCP settings, switch the server skillgate on",
            Self::Vscode => "in VS Code, run `MCP: List Servers`, start skillgate and trust it",
            Self::Gemini => "start Gemini CLI in the project's top folder, and trust it",
            Self::Codex => "start Codex here and trust the project, or it ignores the entry",
            Self::Zed => "open the project in Zed and trust it, or Zed ignores the entry",
            Self::Opencode => "start OpenCode here; it needs no approval",
            Self::ClaudeDesktop => "paste the entry above, and restart Claude Desktop",
        }
    }

    /// The project's file, and the keys in it that lead to the servers.
    fn config_location(self, root: &Path) -> Result<Option<ConfigLocation>, Diagnostic> {
        let (file, section): (_, &[_]) = match self {
            Self::Claude => (".mcp.json", &["mcpServers"]),
            Self::Cursor => (".cursor/mcp.json", &["mcpServers"]),
            Self::Vscode => (".vscode/mcp.json", &["servers"]),
            Self::Gemini => (".gemini/settings.json", &["mcpServers"]),
            Self::Codex => (".codex/config.toml", &["mcp_servers"]),
            Self::Zed => (".zed/settings.json", &["context_servers"]),
            Self::Opencode => return opencode::config_location(root, SERVER_NAME).map(Some),
            Self::ClaudeDesktop => return Ok(None),
        };
        Ok(Some((root.join(file), section)))
    }

    /// The files and folders that show that a project is used with this IDE. One that ends in `/`
    /// counts only as a folder, since tools leave empty files of such names behind.
    fn markers(self) -> &'static [&'static str] {
        match self {
            Self::Claude => &[".mcp.json", ".claude/", "CLAUDE.md"],
            Self::Cursor => &[".cursor/", ".cursorrules"],
            Self::Vscode => &[".vscode/"],
            Self::Gemini => &[".gemini/", "GEMINI.md"],
            Self::Codex => &[".codex/"],
            Self::Zed => &[".zed/"],
            Self::Opencode => &["opencode.json", "opencode.jsonc", ".opencode/"],
            Self::ClaudeDesktop => &[],
        }
    }
}

/// The variables that `runner` gets only if Codex's entry lists them.
pub fn hidden_by_codex(runner: &Runner, root: &Path, environment: &Environment) -> Vec<String> {
    let mut names = possible_names(runner, root, environment);
    names.retain(|name| !PASSED_BY_CODEX.contains(&name.as_str()));
    names
}

/// The runners' variables that a server gets only if Gemini CLI's entry names them: all those of
/// the default runner, and those of the others that are set here.
fn hidden_by_gemini(spawn: &Spawn, root: &Path, environment: &Environment) -> Vec<String> {
    let mut names = Vec::new();
    for (id, runner) in spawn.runners.iter().filter(|_| !spawn.runner.is_empty()) {
        let is_needed = |name: &str| *id == spawn.runner || environment.for_child(name).is_some();
        let possible = possible_names(runner, root, environment).into_iter();
        names.extend(possible.filter(|name| crate::hosts::gemini::hides(name) && is_needed(name)));
    }
    names
}

/// What Gemini CLI replaces with its own value of the variable `name`, or else with nothing.
pub fn passed_by_gemini(name: &str) -> String {
    format!("${{{name}:-}}")
}

/// Codex also hides where its own settings are, which say what skills the user has switched off.
fn variables_for_codex() -> Vec<&'static str> {
    [&PASSED_VARIABLES[..], &[env::CODEX_HOME.name()]].concat()
}
