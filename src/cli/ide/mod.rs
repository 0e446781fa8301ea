//! Where each IDE keeps its MCP servers, and the entry that starts skillgate there.

mod toml;

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use serde_json::{Value, json};

use crate::error::Diagnostic;
use crate::platform::env;
use crate::settings::edit::Edit;
use crate::settings::layers;

/// The name of the entry, and of the program.
pub const SERVER: &str = "skillgate";
/// The client that every entry acts as.
pub const CLIENT: &str = "ide";
/// What Cursor and VS Code replace with the project's folder.
pub const WORKSPACE_FOLDER: &str = "${workspaceFolder}";
/// Codex hides the variables that an entry doesn't name. Without these, a spawned agent could
/// spawn again, the kill switch would do nothing, and Codex would have a budget of its own.
pub const CODEX_VARIABLES: [&str; 3] =
    [env::SPAWN_DEPTH.name(), env::KILL_SWITCH.name(), env::STATE_HOME.name()];

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Ide {
    Claude,
    Cursor,
    Vscode,
    Gemini,
    Codex,
    Zed,
    ClaudeDesktop,
}

/// An entry as some file has it.
pub struct Installed {
    pub entry: Value,
    pub file: PathBuf,
    pub line: usize,
}

impl Installed {
    pub fn problem(&self, message: &str, fix: &str) -> Diagnostic {
        Diagnostic::new(&self.file, message, fix).at(self.line)
    }
}

impl Ide {
    /// The IDEs that have left their marks in `root`.
    pub fn detect(root: &Path) -> Vec<Self> {
        let is_used = |ide: &Self| ide.marks().iter().any(|mark| root.join(mark).exists());
        Self::value_variants().iter().copied().filter(is_used).collect()
    }

    /// Only Claude Desktop's entry, which is never committed, names a path of this machine.
    pub fn entry(self, root: &Path) -> Value {
        let args = self.arguments(root);
        match self {
            Self::Cursor | Self::Vscode => {
                json!({"type": "stdio", "command": SERVER, "args": args})
            }
            Self::Codex => json!({"command": SERVER, "args": args, "env_vars": CODEX_VARIABLES}),
            _ => json!({"command": SERVER, "args": args}),
        }
    }

    pub fn arguments(self, root: &Path) -> Vec<String> {
        let root = match self {
            Self::Cursor | Self::Vscode => Some(WORKSPACE_FOLDER.into()),
            Self::ClaudeDesktop => Some(root.to_string_lossy().into_owned()),
            Self::Claude | Self::Gemini | Self::Codex | Self::Zed => None,
        };
        let root = root.into_iter().flat_map(|root| ["--root".to_owned(), root]);
        ["--client", CLIENT].map(str::to_owned).into_iter().chain(root).collect()
    }

    /// Adds what the project's file lacks of the entry. What someone has written there stays.
    pub fn install(self, edit: &mut Edit<'_>) -> Result<(), Diagnostic> {
        let Some((file, section)) = self.place() else { return Ok(()) };
        let (path, entry) = (edit.path(file), self.entry(edit.project().require_root()?));
        let fields = entry.as_object().into_iter().flatten();
        if self == Self::Codex {
            let text = edit.read(&path)?.unwrap_or_default();
            return edit.write(&path, toml::add_missing(&path, &text, section, fields)?);
        }
        let mut draft = edit.open(&path)?;
        for (key, value) in fields {
            if draft.get(&[section, SERVER, key]).is_none() {
                draft.set(&[section, SERVER, key], value)?;
            }
        }
        edit.save(&draft)
    }

    /// The entry in the project's file, if there is one.
    pub fn installed(self, root: &Path) -> Result<Option<Installed>, Diagnostic> {
        let Some((file, section)) = self.place() else { return Ok(None) };
        let file = root.join(file);
        let text = layers::read(&file)?.unwrap_or_default();
        let found = if self == Self::Codex {
            toml::find(&file, &text, section)?
        } else {
            let document = layers::parse(&file, &text)?;
            document.entry_at(&[section, SERVER]).map(|entry| (entry.node.to_value(), entry.line))
        };
        Ok(found.map(|(entry, line)| Installed { entry, file, line }))
    }

    /// The project's file, and the key in it that holds the servers.
    fn place(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Claude => Some((".mcp.json", "mcpServers")),
            Self::Cursor => Some((".cursor/mcp.json", "mcpServers")),
            Self::Vscode => Some((".vscode/mcp.json", "servers")),
            Self::Gemini => Some((".gemini/settings.json", "mcpServers")),
            Self::Codex => Some((".codex/config.toml", "mcp_servers")),
            Self::Zed => Some((".zed/settings.json", "context_servers")),
            Self::ClaudeDesktop => None,
        }
    }

    fn marks(self) -> &'static [&'static str] {
        match self {
            Self::Claude => &[".mcp.json", ".claude", "CLAUDE.md"],
            Self::Cursor => &[".cursor", ".cursorrules"],
            Self::Vscode => &[".vscode"],
            Self::Gemini => &[".gemini", "GEMINI.md"],
            Self::Codex => &[".codex"],
            Self::Zed => &[".zed"],
            Self::ClaudeDesktop => &[],
        }
    }
}
