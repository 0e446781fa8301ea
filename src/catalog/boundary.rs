//! What may be served. Every catalog file is read through here, and a pinned one is verified.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::pins::{self, Coverage, PinnedFiles};
use crate::document::{self, Decoded};
use crate::error::Diagnostic;
use crate::git::{IgnoreCache, Ignores, sparse};
use crate::platform::clock::Moment;
use crate::platform::fs::{self, RegularFile};
use crate::platform::path::PathExt;
use crate::platform::stamp::Stamp;
use crate::project::Project;
use crate::sources::digest;
use crate::sources::folder::MAX_SKILL_BYTES;

/// The largest `SKILL.md`, agent file, team file or list of pitfalls.
pub const MAX_DOCUMENT_BYTES: u64 = 1 << 20;

/// The folders with a leading dot that hold catalog files, directly below the root.
const TOOL_FOLDERS: [&str; 8] =
    [".claude", ".agents", ".github", ".cursor", ".gemini", ".codex", ".augment", ".agent-src"];

/// The folders of agents of the tools whose other files are never served.
const AGENT_FOLDERS: [&str; 5] =
    [".opencode/agent", ".opencode/agents", ".kiro/agents", ".factory/droids", ".qwen/agents"];

/// The words that mark a dotfile as secret, as in `.env.local` and `.git-credentials`.
const SECRET_WORDS: &str = "env envrc flaskenv vars netrc npmrc yarnrc pypirc pgpass htpasswd \
    cnf s3cfg boto ssh gnupg aws azure kube docker dockercfg terraformrc vault auth credential \
    credentials secret secrets token tokens password passwords key keys apikey pem history local";

/// The folders whose files may be served, and those whose files never are.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Boundary {
    root: Option<PathBuf>,
    /// The places of the layout, which may be hidden or outside the project.
    admitted: HashSet<PathBuf>,
    /// The client keys and the state folder.
    secret_folders: Vec<PathBuf>,
    pub pins: PinnedFiles,
    /// The committed files of skills that a sparse checkout leaves out, each with its warning.
    pub left_out: BTreeMap<PathBuf, Diagnostic>,
    pub ignore_cache: Arc<IgnoreCache>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReadError {
    Missing,
    /// It leads to something that is never served.
    Escape,
    Unusable(Diagnostic),
    /// It is pinned, and is missing or differs from the lock.
    Modified(Diagnostic),
}

impl Boundary {
    pub fn new(project: &Project) -> Self {
        let state_dirs = [project.state_dir.as_path(), project.log_dir()];
        let secret = project.keys_folders().chain(state_dirs.map(Path::to_owned));
        let secret_folders = secret.map(|folder| folder.resolve().unwrap_or(folder)).collect();
        let (root, pins) = (project.root.clone(), PinnedFiles::new(project));
        Self { root, secret_folders, pins, ..Self::default() }
    }

    pub fn root(&self) -> Option<&Path> {
        self.root.as_deref()
    }

    /// Admits a file, or what lies in a folder, given by its resolved path.
    pub fn admit(&mut self, place: &Path) {
        if !place.iter().any(|part| part == ".git") {
            self.admitted.insert(place.to_owned());
        }
    }

    /// Where `path` leads, if that may be served.
    pub fn resolve(&self, path: &Path) -> Result<PathBuf, ReadError> {
        let resolved = path.resolve();
        match self.pins.coverage(path) {
            Coverage::Outside => {}
            Coverage::Uncovered => return Err(ReadError::Missing),
            // A sync makes no links, and one could lead to what no digest is kept for.
            _ if resolved.as_ref().is_ok_and(|resolved| resolved == path) => {}
            _ => return Err(ReadError::modified(path)),
        }
        if let Some(warning) = self.left_out.get(path) {
            return Err(ReadError::Unusable(warning.clone()));
        }
        let resolved = resolved.map_err(|error| ReadError::from_io(path, &error))?;
        if self.admits(&resolved) { Ok(resolved) } else { Err(ReadError::Escape) }
    }

    fn admits(&self, resolved: &Path) -> bool {
        (self.is_visible_in_project(resolved)
            || self.is_in_admitted_place(resolved)
            || self.pins.covers(resolved))
            && !self.is_secret(resolved)
    }

    /// Whether a skill may take `resolved` from outside its folder, through a link. The folders of
    /// tools hold their settings and tokens too, so of those only the places of the layout count.
    pub fn may_be_linked(&self, resolved: &Path) -> bool {
        let below = self.root().and_then(|root| resolved.strip_prefix(root).ok());
        below.is_some_and(|below| !has_hidden_part(below) || self.is_in_admitted_place(resolved))
    }

    fn is_in_admitted_place(&self, resolved: &Path) -> bool {
        for path in resolved.ancestors() {
            if self.admitted.contains(path) {
                return true;
            }
            if path.file_name().is_some_and(|name| has_hidden_part(Path::new(name))) {
                break;
            }
        }
        false
    }

    fn is_visible_in_project(&self, resolved: &Path) -> bool {
        let Some(Ok(below)) = self.root().map(|root| resolved.strip_prefix(root)) else {
            return false;
        };
        if let Some(rest) = AGENT_FOLDERS.iter().find_map(|folder| below.strip_prefix(folder).ok())
        {
            return !has_hidden_part(rest);
        }
        match TOOL_FOLDERS.iter().find_map(|tool| below.strip_prefix(tool).ok()) {
            Some(rest) if !rest.as_os_str().is_empty() => !has_hidden_part(rest),
            _ => !has_hidden_part(below),
        }
    }

    pub fn is_secret(&self, resolved: &Path) -> bool {
        // A state folder that holds the project can't mean to hide all of it.
        let hides = |folder: &PathBuf| match &self.root {
            Some(root) if root.starts_with(folder) => {
                resolved.parent() == Some(folder) && resolved.is_file()
            }
            _ => true,
        };
        self.secret_folders.iter().any(|folder| resolved.starts_with(folder) && hides(folder))
    }

    /// The bytes of a path that has been resolved and admitted. All that is served is read here, so
    /// these are the very bytes that are compared with the lock, whichever way led to the file.
    pub fn read_file(
        &self,
        resolved: &Path,
        shown: &Path,
        limit: u64,
    ) -> Result<Vec<u8>, ReadError> {
        Ok(self.read_stamped(resolved, shown, limit)?.1)
    }

    /// As [`Self::read_file`], with the stamp that the file had before it was read.
    pub(super) fn read_stamped(
        &self,
        resolved: &Path,
        shown: &Path,
        limit: u64,
    ) -> Result<(Stamp, Vec<u8>), ReadError> {
        let file = self.open_file(resolved)?;
        let unreadable = |error| ReadError::from_io(shown, &error);
        let Coverage::File(expected) = self.pins.coverage(resolved) else {
            return Ok((file.stamp, file.read(limit).map_err(unreadable)?));
        };
        match file.read(MAX_SKILL_BYTES) {
            Ok(bytes) if digest::of_file(&bytes) != expected => Err(ReadError::modified(resolved)),
            Ok(bytes) if bytes.len() as u64 > limit => {
                let message = format!("larger than the limit of {limit} bytes");
                Err(unreadable(io::Error::new(io::ErrorKind::FileTooLarge, message)))
            }
            Ok(bytes) => Ok((file.stamp, bytes)),
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                Err(ReadError::modified(resolved))
            }
            Err(error) => Err(unreadable(error)),
        }
    }

    /// What is wrong with a pinned file, if anything.
    pub fn check_pinned(&self, path: &Path) -> Option<Diagnostic> {
        let read = self.resolve(path).and_then(|_| self.read_file(path, path, MAX_SKILL_BYTES));
        read.err()?.warning(path)
    }

    /// Opens a path that has been resolved and admitted. Nothing that is read from it is verified.
    pub(super) fn open_file(&self, resolved: &Path) -> Result<RegularFile, ReadError> {
        let coverage = self.pins.coverage(resolved);
        if coverage == Coverage::Uncovered {
            return Err(ReadError::Missing);
        }
        let opened = self.open_regular(resolved);
        if opened.is_err() && matches!(coverage, Coverage::File(_)) {
            self.resolve(resolved)?;
            if !resolved.is_file() {
                return Err(ReadError::modified(resolved));
            }
        }
        opened
    }

    fn open_regular(&self, resolved: &Path) -> Result<RegularFile, ReadError> {
        let regular = RegularFile::open_resolved(resolved).map_err(|error| {
            let is_special =
                resolved.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir());
            if is_special {
                ReadError::Escape
            } else if error.kind() == io::ErrorKind::InvalidInput {
                ReadError::Missing
            } else {
                ReadError::from_io(resolved, &error)
            }
        })?;
        if regular.has_hard_links() && self.is_hard_link_to_secret(&regular) {
            return Err(ReadError::Escape);
        }
        Ok(regular)
    }

    /// The text of a catalog file. A link must lead to a file of the same kind, such as Markdown.
    pub fn read_document(&self, path: &Path) -> Result<String, ReadError> {
        self.read_resolved_document(&self.resolve_document(path)?, path)
    }

    pub fn resolve_document(&self, path: &Path) -> Result<PathBuf, ReadError> {
        let resolved = self.resolve(path)?;
        if kind_of(&resolved) == kind_of(path) { Ok(resolved) } else { Err(ReadError::Escape) }
    }

    /// As [`Self::read_document`], for a path already resolved and admitted.
    pub fn read_resolved_document(
        &self,
        resolved: &Path,
        shown: &Path,
    ) -> Result<String, ReadError> {
        if self.is_ignored_in_a_skill(resolved) {
            return Err(ReadError::Missing);
        }
        Ok(decode(&self.read_file(resolved, shown, MAX_DOCUMENT_BYTES)?, shown)?.text)
    }

    /// The `SKILL.md` of each folder above `resolved` that has one, up to the project's root.
    pub(super) fn entry_files_above(&self, resolved: &Path) -> impl Iterator<Item = PathBuf> {
        let above = resolved.ancestors().skip(1).take_while(|folder| self.root() != Some(folder));
        above.map(|it| it.join("SKILL.md")).filter(move |file| file != resolved && file.is_file())
    }

    /// Whether the document at `resolved` is a supporting file of some skill that Git ignores. Then
    /// it is no skill, agent or command either, be it through a link.
    pub(super) fn is_ignored_in_a_skill(&self, resolved: &Path) -> bool {
        let ignores = Ignores::new(&self.ignore_cache, Moment::now());
        self.entry_files_above(resolved).any(|file| {
            let mut way = resolved.ancestors().take_while(|step| !file.starts_with(step));
            !self.pins.covers(resolved)
                && way.any(|step| ignores.is_ignored(step, step != resolved))
                && !ignores.is_ignored_with_its_folder(&file)
        })
    }

    fn is_hard_link_to_secret(&self, regular: &RegularFile) -> bool {
        let identity = regular.stamp.identity;
        let mut secrets = self
            .secret_folders
            .iter()
            .filter_map(|folder| folder.read_dir().ok())
            .flatten()
            .flatten();
        secrets
            .any(|entry| Stamp::of(&entry.path()).is_some_and(|stamp| stamp.identity == identity))
    }
}

impl ReadError {
    pub fn modified(path: &Path) -> Self {
        Self::Modified(pins::modified(path))
    }

    pub fn from_io(path: &Path, error: &io::Error) -> Self {
        if error.kind() == io::ErrorKind::FileTooLarge {
            Self::Unusable(Diagnostic::new(
                path,
                format!("is {error}"),
                "split it into smaller files",
            ))
        } else if let Ok(target) = path.read_link() {
            Self::Unusable(if let Some(fix) = sparse::fix_for(&path.with_file_name(target)) {
                Diagnostic::new(path, "is a link to what the sparse checkout leaves out", fix)
            } else {
                let message = format!("is a broken link: {error}");
                Diagnostic::new(path, message, "mend or remove the link")
            })
        } else if fs::is_absent(error) || error.kind() == io::ErrorKind::InvalidFilename {
            Self::Missing
        } else {
            Self::Unusable(Diagnostic::unreadable(path, error))
        }
    }

    /// The warning for a file that was to be read from `path`. An absent one needs none.
    pub fn warning(&self, path: &Path) -> Option<Diagnostic> {
        match self {
            Self::Missing => None,
            Self::Escape => Some(Diagnostic::new(
                path,
                "leads outside the project, or to something hidden, ignored, secret or special",
                "make it an ordinary file or folder of the project",
            )),
            Self::Unusable(diagnostic) | Self::Modified(diagnostic) => Some(diagnostic.clone()),
        }
    }
}

/// The text in the `bytes` of a document, and whether characters were lost.
pub fn decode(bytes: &[u8], shown: &Path) -> Result<Decoded, ReadError> {
    document::decode_lossy(bytes).require_text(shown).map_err(ReadError::Unusable)
}

pub fn has_hidden_part(relative: &Path) -> bool {
    relative.iter().any(|part| part.as_encoded_bytes().starts_with(b"."))
}

/// Whether a dotfile, or an entry of a dot folder, is by its name a place for credentials.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    let words: Vec<&str> = name.split(['.', '-', '_']).collect();
    let is_sample = matches!(words.last(), Some(&("example" | "sample" | "template" | "dist")));
    !is_sample && SECRET_WORDS.split(' ').any(|secret| words.contains(&secret))
}

pub fn is_markdown(path: &Path) -> bool {
    kind_of(path) == "md"
}

pub fn is_toml(path: &Path) -> bool {
    kind_of(path) == "toml"
}

fn kind_of(path: &Path) -> String {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    match extension.as_str() {
        "markdown" | "mdx" | "mdc" => "md".to_owned(),
        "yml" => "yaml".to_owned(),
        _ => extension,
    }
}
