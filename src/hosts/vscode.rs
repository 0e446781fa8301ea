//! VS Code, with GitHub Copilot.

use super::Host;
use super::entry::{self, FileKind};

pub(super) static HOST: Host = Host {
    name: "vscode",
    title: "VS Code",
    markers: &[".vscode/"],
    next_step: "in VS Code, run `MCP: List Servers`, start skillgate and trust it",
    file: ".vscode/mcp.json",
    section: &["servers"],
    file_kind: FileKind::Servers,
    root_variable: Some("${workspaceFolder}"),
    entry_with: entry::with_type,
    skill_folders: &[".github/skills"],
    home_skill_folders: &[".copilot/skills"],
    agent_folders: &[".github/agents"],
    ..Host::PLAIN
};
