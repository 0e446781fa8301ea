//! The settings that the user's Git has in the project, for a Git that runs in another repository.
//!
//! There Git would miss the project's own file, and each `includeIf` whose condition is the
//! project's folder, branch or remotes. So Git lists what is in force in the project, and that list
//! takes the place of its files. It is passed in the environment, since it may hold tokens.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Remote;
use super::process::run;

/// The starts of the keys that aren't passed on. Git has followed the includes already. The others
/// describe the project's own repository, or name commands that have no part in a fetch.
const LEFT_OUT: [&str; 12] = [
    "include.",
    "includeif.",
    "alias.",
    "branch.",
    "core.bare",
    "core.repositoryformatversion",
    "core.worktree",
    "extensions.",
    "fetch.bundle",
    "hook.",
    "remote.",
    "submodule.",
];
/// The keys for the Git that reads a source on this machine, which gets no settings from the
/// environment.
const FOR_LOCAL_SOURCE: [&str; 2] = ["safe.directory", "uploadpack.allow"];

pub struct Config {
    /// In Git's order, in which a later value wins.
    entries: Vec<(String, String)>,
    /// Stands in for the user's own file.
    file: PathBuf,
}

impl Config {
    pub fn read(remote: &Remote<'_>, scratch: &Path) -> io::Result<Self> {
        let listed = run(remote.git_in_project()?.args(["config", "--list", "-z"]))?;
        let (mut entries, mut text) = (Vec::new(), String::new());
        for entry in listed.split_terminator('\0') {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            let is_among = |starts: &[&str]| starts.iter().any(|start| key.starts_with(start));
            if is_among(&FOR_LOCAL_SOURCE) {
                let value = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
                text.extend(["[", &key.replacen('.', "]", 1), "=\"", &value, "\"\n"]);
            } else if !is_among(&LEFT_OUT) && key != "safe.barerepository" {
                entries.push((key.to_owned(), value.to_owned()));
            }
        }
        let file = scratch.join("gitconfig");
        std::fs::write(&file, text)?;
        Ok(Self { entries, file })
    }

    pub fn apply_to(&self, git: &mut Command) {
        git.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_CONFIG_GLOBAL", &self.file);
        git.env_remove("GIT_CONFIG_PARAMETERS");
        git.env("GIT_CONFIG_COUNT", self.entries.len().to_string());
        for (index, (key, value)) in self.entries.iter().enumerate() {
            git.env(format!("GIT_CONFIG_KEY_{index}"), key);
            git.env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
    }
}
