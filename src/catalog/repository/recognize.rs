//! Telling which files of a checkout are skills, agents or commands, and which are only samples.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::catalog::boundary::{is_markdown, is_toml};
use crate::catalog::entry::{is_hidden, is_visible_in};
use crate::catalog::frontmatter::Page;
use crate::catalog::skills::{ENTRY_FILE, is_entry_file};
use crate::document;
use crate::platform::fs::RegularFile;

/// How much of a file is read for its frontmatter.
const HEAD_BYTES: u64 = 64 << 10;

const AGENT_FOLDERS: [&str; 4] = ["agents", "agent", "subagents", "droids"];
const COMMAND_FOLDERS: [&str; 2] = ["commands", "command"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Skill,
    Agent,
    Command,
}

impl Kind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Skill => "skill",
            Self::Agent => "agent",
            Self::Command => "command",
        }
    }
}

pub fn may_be_wanted(path: &Path) -> bool {
    is_markdown(path) || is_toml(path)
}

/// A `skill.md` in lower case may be a page about skills, so it needs a skill's fields too.
pub fn is_skill(root: &Path, path: &Path) -> bool {
    let has_fields = || {
        let keys = read_keys(&root.join(path));
        keys.contains("name") && keys.contains("description")
    };
    is_entry_file(path) && (path.ends_with(ENTRY_FILE) || has_fields())
}

/// Whether `path` is an agent or a command, and the folder of them that it lies in.
pub fn agent_or_command(root: &Path, path: &Path) -> Option<(Kind, PathBuf)> {
    let stem = path.file_stem()?.to_str()?.to_lowercase();
    if stem == "readme" || stem.starts_with('.') {
        return None;
    }
    let (agents, commands) =
        (named_folder(path, &AGENT_FOLDERS), named_folder(path, &COMMAND_FOLDERS));
    let is_in_host_folder =
        |folder: Option<&Path>| folder.is_some_and(|it| is_for_a_host(root, it));
    let is_command_by_place = is_in_host_folder(commands);
    let (is_agent, is_command) = if is_toml(path) {
        (is_in_host_folder(agents), is_command_by_place)
    } else {
        let keys = read_keys(&root.join(path));
        let has = |key: &str| keys.contains(key);
        // A page of a documentation site has a `title`, and a GitHub workflow has `on`.
        let is_described = has("description") && !has("title") && !has("on");
        let suffix = stem.rsplit_once('.').map(|(_, suffix)| suffix);
        let is_command =
            is_command_by_place || suffix == Some("prompt") || (commands.is_some() && is_described);
        let is_agent = suffix == Some("agent")
            || (is_in_host_folder(agents) && (has("name") || has("description")))
            || (is_described && has("name") && (agents.is_some() || has("tools")));
        (is_agent, is_command)
    };
    let own_folder = path.parent()?;
    if is_command {
        Some((Kind::Command, commands.unwrap_or(own_folder).to_owned()))
    } else if is_agent {
        Some((Kind::Agent, agents.unwrap_or(own_folder).to_owned()))
    } else {
        None
    }
}

/// The nearest folder above `path` with one of `names`, if no hidden folder lies between them.
fn named_folder<'path>(path: &'path Path, names: &[&str]) -> Option<&'path Path> {
    let mut above = path.ancestors().skip(1);
    above.find(|folder| {
        names.iter().any(|name| folder.ends_with(name)) && is_visible_in(folder, path)
    })
}

/// Whether `folder` is directly in a host's folder, such as `.claude`, or in a plugin.
fn is_for_a_host(root: &Path, folder: &Path) -> bool {
    let Some(owner) = folder.parent() else { return false };
    let manifests = [".claude-plugin/plugin.json", "gemini-extension.json"];
    owner.file_name().is_some_and(is_hidden)
        || manifests.iter().any(|manifest| root.join(owner).join(manifest).exists())
}

/// The keys of a file's frontmatter, in lower case. A file that can't be read has none.
fn read_keys(path: &Path) -> HashSet<String> {
    let mut head = Vec::new();
    if let Ok(regular) = RegularFile::open(path) {
        let _ = regular.file.take(HEAD_BYTES).read_to_end(&mut head);
    }
    let text = document::decode_lossy(&head).text;
    Page::parse(path, &text).fields.keys().map(|key| key.to_ascii_lowercase()).collect()
}

/// The last word of a folder's name, and what such a folder holds.
const WORDS: [(&[&str], &str); 4] = [
    (
        &[
            "test",
            "tests",
            "testdata",
            "e2e",
            "spec",
            "fixture",
            "fixtures",
            "mocks",
            "snapshots",
            "golden",
            "evals",
        ],
        "test fixtures",
    ),
    (&["example", "examples", "sample", "samples", "template", "templates"], "examples"),
    (&["doc", "docs", "i18n", "locales", "translations"], "documentation or translations"),
    (&["archive", "archived", "deprecated", "backup", "backups"], "an archive"),
];

/// The folders in which skills usually keep their supporting files.
pub const SUPPORT_FOLDERS: [&str; 8] =
    ["scripts", "references", "reference", "assets", "templates", "resources", "examples", "rules"];

/// Whether a `SKILL.md` in the folder `below`, inside another skill, is only a supporting file of
/// that: a fixture, an example or a template.
pub fn is_supporting(below: &Path) -> bool {
    let is_usual = |name: &OsStr| SUPPORT_FOLDERS.iter().any(|usual| name == *usual);
    let is_sample =
        |name: &OsStr| matches!(sample_folder(Path::new(name)), Some("test fixtures" | "examples"));
    // Its own name says what it is about, unless that is all that it says.
    let own_name = below.file_name().unwrap_or_default();
    let plain = ["template", "_template", "skill-template", "example", "fixture", "fixtures"];
    plain.iter().chain(&["templates", "examples", "assets"]).any(|name| own_name == *name)
        || below.iter().any(is_hidden)
        || below.parent().is_some_and(|above| above.iter().any(|it| is_usual(it) || is_sample(it)))
}

/// What the skill in `folder` is, if it is a sample.
pub fn sample_skill(folder: &Path) -> Option<&'static str> {
    // All that is in a host's folder, such as `.claude/skills`, is a skill to that host.
    for above in folder.ancestors().skip(1) {
        let owner = above.parent().and_then(Path::file_name);
        if above.ends_with("skills") && owner.is_some_and(is_hidden) {
            return sample_folder(above);
        }
    }
    // A skill's own name says what it is about: `run-tests` is no fixture.
    let is_template = folder.ends_with("template") || folder.ends_with("_template");
    sample_folder(if is_template { folder } else { folder.parent()? })
}

/// What the files in `folder` are, if they are samples.
pub fn sample_folder(folder: &Path) -> Option<&'static str> {
    for name in folder {
        let name = name.to_string_lossy().to_lowercase();
        let words: Vec<&str> =
            name.split(['-', '_', '.']).filter(|word| !word.is_empty()).collect();
        let word = match words.as_slice() {
            ["test", "data" | "cases" | "files" | "resources" | "projects" | "skills"] => "test",
            [.., last] => last,
            [] => continue,
        };
        if let Some((_, what)) = WORDS.iter().find(|(words, _)| words.contains(&word)) {
            return Some(what);
        }
    }
    None
}
