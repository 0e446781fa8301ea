//! Which files hold settings, and reading one of them.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Project;
use crate::document::{self, Kind, Node};
use crate::error::Diagnostic;
use crate::platform::fs;

pub const USER_FILES: [&str; 2] =
    [".event4u/agent-config/agent-settings.yml", ".config/agent-config/agent-settings.yml"];
pub const CLAUDE_FILE: &str = ".claude/settings.json";
pub const TEAM_FILE: &str = ".agent-project-settings.yml";
pub const OLD_DEVELOPER_FILE: &str = ".agent-settings.yml";
pub const DEVELOPER_FILE: &str = "agents/settings/.agent-settings.yml";
pub const LOCAL_FILE: &str = "agents/settings/.agent-settings.local.yml";

/// All that the user layer may set.
pub const USER_KEYS: [&str; 6] = [
    "name",
    "ide",
    "rule_loading_tier",
    "personal.bot_icon",
    "personal.autonomy",
    "memory.cadence",
];

const DEFAULTS: &str = include_str!("../../config/defaults.yml");
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Lowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Layer {
    Defaults,
    User,
    Team,
    Developer,
    Local,
    Operator,
}

impl Layer {
    pub fn name(self) -> &'static str {
        match self {
            Self::Defaults => "defaults",
            Self::User => "user",
            Self::Team => "team",
            Self::Developer => "developer",
            Self::Local => "local",
            Self::Operator => "operator",
        }
    }

    pub fn is_bound_by_locks(self) -> bool {
        matches!(self, Self::Developer | Self::Local)
    }
}

/// One settings file.
pub struct Source {
    pub layer: Layer,
    pub path: PathBuf,
    /// All that the file says.
    pub document: Node,
    /// The part of it that counts.
    pub values: Value,
}

impl Source {
    pub(super) fn defaults() -> Self {
        Self::parse(Layer::Defaults, Path::new("(built in)"), DEFAULTS)
            .expect("a test reads the defaults")
    }

    pub fn parse(layer: Layer, path: &Path, text: &str) -> Result<Self, Diagnostic> {
        let document = parse(path, text)?;
        Ok(Self { layer, path: path.to_owned(), values: document.to_value(), document })
    }

    pub fn is_team_file(&self) -> bool {
        self.layer == Layer::Team && self.path.ends_with(TEAM_FILE)
    }

    pub(super) fn problem(
        &self,
        path: &[impl AsRef<str>],
        message: String,
        fix: impl Into<String>,
    ) -> Diagnostic {
        Diagnostic::new(&self.path, message, fix).at(self.document.line_of(path))
    }
}

/// Every file that may hold settings, lowest layer first.
pub fn files(project: &Project) -> Vec<(Layer, PathBuf)> {
    const IN_ROOT: [(Layer, &str); 5] = [
        (Layer::Team, CLAUDE_FILE),
        (Layer::Team, TEAM_FILE),
        (Layer::Developer, OLD_DEVELOPER_FILE),
        (Layer::Developer, DEVELOPER_FILE),
        (Layer::Local, LOCAL_FILE),
    ];
    let user =
        project.home.iter().flat_map(|home| USER_FILES.map(|file| (Layer::User, home.join(file))));
    let own =
        project.root.iter().flat_map(|root| IN_ROOT.map(|(layer, file)| (layer, root.join(file))));
    user.chain(own).chain(project.config.clone().map(|path| (Layer::Operator, path))).collect()
}

/// The text of a settings file with any BOM, or `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<String>, Diagnostic> {
    let bytes = fs::read_optional(path, MAX_FILE_BYTES)
        .map_err(|error| Diagnostic::unreadable(path, &error))?;
    bytes.map(|bytes| document::decode(path, bytes)).transpose()
}

/// Parses the text of a settings file: a map, or nothing at all.
pub fn parse(path: &Path, text: &str) -> Result<Node, Diagnostic> {
    let text = document::without_bom(text);
    let parsed =
        if is_json(path, text) { document::json::parse(text) } else { document::yaml::parse(text) };
    let node = parsed.map_err(|error| error.in_file(path))?;
    if !node.is_null() && !matches!(node.kind, Kind::Map(_)) {
        return Err(Diagnostic::new(path, "is not a map of settings", "write `key: value` pairs")
            .at(node.line));
    }
    Ok(node)
}

pub(super) fn is_json(path: &Path, text: &str) -> bool {
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("json" | "jsonc" | "code-workspace") => true,
        Some("yml" | "yaml") => false,
        _ => text.trim_start().starts_with(['{', '/']),
    }
}
