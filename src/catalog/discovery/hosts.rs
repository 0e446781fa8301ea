//! The folders in which hosts keep skills.

use std::path::PathBuf;

use crate::project::Home;

/// The folders in a project that have [primary](super::layout::Precedence) precedence.
pub const USUAL_FOLDERS: [&str; 7] = [
    ".claude/skills",
    ".agents/skills",
    ".github/skills",
    ".cursor/skills",
    ".gemini/skills",
    ".codex/skills",
    "skills",
];

/// The folders of the other hosts in a project.
pub const OTHER_FOLDERS: [&str; 33] = [
    ".opencode/skills",
    ".opencode/skill",
    ".windsurf/skills",
    ".adal/skills",
    ".agent/skills",
    ".augment/skills",
    ".cline/skills",
    ".clinerules/skills",
    ".codebuddy/skills",
    ".commandcode/skills",
    ".continue/skills",
    ".crush/skills",
    ".devin/skills",
    ".factory/skills",
    ".goose/skills",
    ".iflow/skills",
    ".junie/skills",
    ".kilo/skills",
    ".kilocode/skills",
    ".kiro/skills",
    ".kode/skills",
    ".mcpjam/skills",
    ".mux/skills",
    ".neovate/skills",
    ".openhands/skills",
    ".pi/skills",
    ".pochi/skills",
    ".qoder/skills",
    ".qwen/skills",
    ".roo/skills",
    ".trae/skills",
    ".vibe/skills",
    ".zencoder/skills",
];

/// The folders in a user's home that are named otherwise than in a project.
const HOME_FOLDERS: [&str; 8] = [
    ".copilot/skills",
    ".config/agents/skills",
    ".config/opencode/skills",
    ".codeium/windsurf/skills",
    ".gemini/antigravity/skills",
    ".config/crush/skills",
    ".config/goose/skills",
    ".pi/agent/skills",
];

/// The user's own folders of skills. A plain `skills` in the home folder belongs to no host.
pub fn personal_folders(home: &Home) -> Vec<PathBuf> {
    let all = USUAL_FOLDERS.into_iter().chain(HOME_FOLDERS).chain(OTHER_FOLDERS);
    let mut folders = Vec::new();
    for folder in all.filter(|folder| folder.starts_with('.')) {
        folders.push(match (folder, &home.claude_config_dir, &home.codex_home) {
            (".claude/skills", Some(moved), _) | (".codex/skills", _, Some(moved)) => {
                moved.join("skills")
            }
            _ => home.path.join(folder),
        });
    }
    folders
}
