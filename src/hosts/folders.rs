//! The folders in which hosts keep skills and agents, and the order in which they get names.
//!
//! The lists also have the folders of tools that skillgate doesn't set up. A folder that only a
//! host's own file names comes after them, so a new host takes no name from what is served already.

use std::path::PathBuf;
use std::sync::LazyLock;

use super::{ALL, Host};
use crate::project::Home;

/// The folders in a project that have primary precedence.
pub const PRIMARY_SKILLS: [&str; 7] = [
    ".claude/skills",
    ".agents/skills",
    ".github/skills",
    ".cursor/skills",
    ".gemini/skills",
    ".codex/skills",
    "skills",
];

/// The folders of the other hosts in a project.
const OTHER_SKILLS: [&str; 33] = [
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
const HOME_SKILLS: [&str; 8] = [
    ".copilot/skills",
    ".config/agents/skills",
    ".config/opencode/skills",
    ".codeium/windsurf/skills",
    ".gemini/antigravity/skills",
    ".config/crush/skills",
    ".config/goose/skills",
    ".pi/agent/skills",
];

/// The folders of subagents that have primary precedence.
pub const PRIMARY_AGENTS: [&str; 4] =
    [".claude/agents", ".github/agents", ".cursor/agents", ".gemini/agents"];

const OTHER_AGENTS: [&str; 8] = [
    ".codex/agents",
    ".agents/agents",
    ".opencode/agents",
    ".opencode/agent",
    ".kiro/agents",
    ".factory/droids",
    ".qwen/agents",
    ".augment/agents",
];

/// The folders whose skills get the names that the primary ones leave free.
pub static SECONDARY_SKILLS: LazyLock<Vec<&str>> =
    LazyLock::new(|| with_hosts(&OTHER_SKILLS, |host| host.skill_folders, &PRIMARY_SKILLS));

/// The same for subagents.
pub static SECONDARY_AGENTS: LazyLock<Vec<&str>> =
    LazyLock::new(|| with_hosts(&OTHER_AGENTS, |host| host.agent_folders, &PRIMARY_AGENTS));

/// The user's own folders of skills. A plain `skills` in the home folder belongs to no host.
pub fn personal_skills(home: &Home) -> Vec<PathBuf> {
    let only_at_home = with_hosts(&HOME_SKILLS, |host| host.home_skill_folders, &[]);
    let all = PRIMARY_SKILLS.iter().chain(&only_at_home).chain(&*SECONDARY_SKILLS);
    let place = |folder: &&str| {
        let mut owners = ALL.iter().filter(|host| host.skill_folders.first() == Some(folder));
        let moved = owners.find_map(|host| (host.moved_folder)(home));
        moved.map_or_else(|| home.path.join(folder), |moved| moved.join("skills"))
    };
    all.filter(|folder| folder.starts_with('.')).map(place).collect()
}

/// `listed`, and then the hosts' folders that are neither there nor in `primary`.
fn with_hosts(
    listed: &[&'static str],
    of_host: fn(&Host) -> &'static [&'static str],
    primary: &[&str],
) -> Vec<&'static str> {
    let mut folders = listed.to_vec();
    for folder in ALL.iter().flat_map(|host| of_host(host)) {
        if !folders.contains(folder) && !primary.contains(folder) {
            folders.push(folder);
        }
    }
    folders
}
