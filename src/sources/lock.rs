//! `skillgate.lock`: the commit of each source, and the digest of every file taken from it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::url::Url;
use super::{digest, names};
use crate::document;
use crate::error::Diagnostic;
use crate::platform::fs;
use crate::util::text;

pub const LOCK_FILE: &str = "skillgate.lock";
pub const MAX_LOCK_BYTES: u64 = 8 << 20;
/// The folders of a synced source.
pub const SKILLS_FOLDER: &str = "skills";
pub const AGENTS_FOLDER: &str = "agents";
const VERSION: u64 = 1;
const RESTORE: &str = "restore it from Git, or delete it and run `skillgate source update`";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lock {
    version: u64,
    pub sources: BTreeMap<String, LockedSource>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LockedSource {
    /// `url`, `reference` and `include` are what the settings said when it was pinned.
    pub url: String,
    #[serde(rename = "ref", default, skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub include: Vec<String>,
    pub commit: String,
    /// By slug. A skill inside another is among the files of the outer one.
    #[serde(default)]
    pub skills: BTreeMap<String, LockedSkill>,
    /// By file name, such as `reviewer.md`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub agents: BTreeMap<String, LockedAgent>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LockedSkill {
    /// Its folder in the source's repository, which is `.` for the top.
    pub path: String,
    /// [`digest::of_skill`] of `files`.
    pub digest: String,
    /// The digest of each file, by its path in the skill.
    pub files: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub executable: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LockedAgent {
    /// Its file in the source's repository.
    pub path: String,
    pub digest: String,
}

/// One file of a synced source.
pub struct LockedFile<'lock> {
    /// Its path in the synced folder.
    pub path: String,
    /// Its path in the source's repository.
    pub origin: String,
    pub digest: &'lock str,
    pub is_executable: bool,
}

impl Default for Lock {
    fn default() -> Self {
        Self { version: VERSION, sources: BTreeMap::new() }
    }
}

impl Lock {
    /// The lock of the project in `root`. It is empty if there is no file.
    pub fn read(root: &Path) -> Result<Self, Diagnostic> {
        let path = root.join(LOCK_FILE);
        match fs::read_optional(&path, MAX_LOCK_BYTES) {
            Ok(Some(bytes)) => Self::parse(&path, &document::decode(&path, bytes)?),
            Ok(None) => Ok(Self::default()),
            Err(error) => Err(Diagnostic::unreadable(&path, &error)),
        }
    }

    /// Reads a lock, in which every name is then known to be safe and every digest well formed.
    pub fn parse(path: &Path, contents: &str) -> Result<Self, Diagnostic> {
        let contents = document::without_bom(contents);
        let lock = match serde_json::from_str::<Self>(contents) {
            Ok(lock) if lock.version == VERSION => lock,
            Ok(lock) => return Err(unknown_version(path, lock.version)),
            Err(error) => return Err(explain(path, contents, &error)),
        };
        for (name, source) in &lock.sources {
            if let Err(message) = source.check(name) {
                let message = format!("in the source `{}`, {message}", text::quote(name));
                return Err(Diagnostic::new(path, message, RESTORE));
            }
        }
        Ok(lock)
    }

    /// The text of the file: sorted, with a line for each pinned file.
    pub fn to_text(&self) -> String {
        serde_json::to_string_pretty(self).expect("its keys are strings") + "\n"
    }
}

impl LockedSource {
    /// The digest that the lock has for `path` in the synced folder, or `None` if it has none.
    pub fn digest_of(&self, path: &str) -> Option<&str> {
        match path.split_once('/')? {
            (AGENTS_FOLDER, name) => Some(&self.agents.get(name)?.digest),
            (SKILLS_FOLDER, rest) => {
                let (slug, file) = rest.split_once('/')?;
                Some(self.skills.get(slug)?.files.get(file)?)
            }
            _ => None,
        }
    }

    pub fn files(&self) -> Vec<LockedFile<'_>> {
        let mut files = Vec::new();
        for (slug, skill) in &self.skills {
            for (file, digest) in &skill.files {
                let origin = match skill.path.as_str() {
                    "." => file.clone(),
                    folder => format!("{folder}/{file}"),
                };
                let path = format!("{SKILLS_FOLDER}/{slug}/{file}");
                let is_executable = skill.executable.contains(file);
                files.push(LockedFile { path, origin, digest, is_executable });
            }
        }
        for (name, agent) in &self.agents {
            let (path, origin) = (format!("{AGENTS_FOLDER}/{name}"), agent.path.clone());
            files.push(LockedFile { path, origin, digest: &agent.digest, is_executable: false });
        }
        files
    }

    /// A short name for exactly these files with these modes.
    pub fn revision(&self) -> String {
        let mut lines = Vec::new();
        for (slug, skill) in &self.skills {
            lines.push(format!("{SKILLS_FOLDER}/{slug} {}", skill.digest));
            lines.extend(skill.executable.iter().map(|file| format!("executable {file}")));
        }
        for (name, agent) in &self.agents {
            lines.push(format!("{AGENTS_FOLDER}/{name} {}", agent.digest));
        }
        digest::digits(&digest::of_file(lines.join("\n").as_bytes()))[..12].to_owned()
    }

    fn check(&self, name: &str) -> Result<(), String> {
        names::check_source_name(name).map_err(|why| format!("the name {why}"))?;
        if Url::parse(&self.url).map_err(|why| format!("the URL {why}"))?.has_credentials() {
            return Err("the URL has credentials".to_owned());
        }
        if ![40, 64].contains(&self.commit.len()) || !digest::is_hex(&self.commit) {
            return Err("the commit is not a full commit id".to_owned());
        }
        for key in self.skills.keys().chain(self.agents.keys()) {
            if key.contains('/') {
                return Err(format!("`{}` is a path, and not a name", text::quote(key)));
            }
            check_path(key)?;
        }
        for (slug, skill) in &self.skills {
            for (file, digest) in &skill.files {
                check_path(file)?;
                check_digest(file, digest)?;
            }
            if skill.digest != LockedSkill::digest_of(&skill.files) {
                return Err(format!("the digest of `{slug}` is not that of its files"));
            }
        }
        self.agents.iter().try_for_each(|(name, agent)| check_digest(name, &agent.digest))
    }
}

impl LockedSkill {
    pub fn digest_of(files: &BTreeMap<String, String>) -> String {
        digest::of_skill(files.iter().map(|(path, digest)| (path.as_str(), digest.as_str())))
    }
}

fn check_path(path: &str) -> Result<(), String> {
    names::check_path(path).map_err(|why| format!("`{}` {why}", text::quote(path)))
}

fn check_digest(path: &str, digest: &str) -> Result<(), String> {
    if digest::is_valid(digest) { Ok(()) } else { Err(format!("`{path}` has no SHA-256 digest")) }
}

/// Why `contents` is no lock, in the words that help most.
fn explain(path: &Path, contents: &str, error: &serde_json::Error) -> Diagnostic {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    if let Some(index) = contents.lines().position(|line| line.starts_with("<<<<<<<")) {
        let fix = "take either side, and run `skillgate source update`";
        return Diagnostic::new(path, "has a merge conflict", fix).at(index + 1);
    }
    match serde_json::from_str(contents) {
        Ok(Versioned { version }) if version != VERSION => unknown_version(path, version),
        _ => {
            let message = format!("is not a valid lock: {}", text::quote(&error.to_string()));
            Diagnostic::new(path, message, RESTORE).at(error.line().max(1))
        }
    }
}

fn unknown_version(path: &Path, version: u64) -> Diagnostic {
    let message = format!("has version {version}, and this skillgate reads version {VERSION}");
    Diagnostic::new(path, message, "upgrade skillgate")
}
