//! What may be served. Every catalog file is read through here.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use crate::document;
use crate::error::Diagnostic;
use crate::platform::fs::{self, RegularFile};
use crate::platform::stamp::Stamp;
use crate::settings::Project;

/// The largest `SKILL.md`, agent file, team file or list of pitfalls.
pub const MAX_DOCUMENT_BYTES: u64 = 1 << 20;

/// The folders with a leading dot that hold catalog files, directly below the root.
const TOOL_FOLDERS: [&str; 8] =
    [".claude", ".agents", ".github", ".cursor", ".gemini", ".codex", ".augment", ".agent-src"];

/// The folders of agents of the tools whose other files are never served.
const AGENT_FOLDERS: [&str; 5] =
    [".opencode/agent", ".opencode/agents", ".kiro/agents", ".factory/droids", ".qwen/agents"];

/// The folders whose files may be served, and those whose files never are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Boundary {
    root: Option<PathBuf>,
    /// The places of the layout, which may be hidden or outside the project.
    admitted: HashSet<PathBuf>,
    /// The client keys and the state folder.
    secret_folders: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReadError {
    Missing,
    /// It leads to something that is never served.
    Escape,
    Unusable(Diagnostic),
}

impl Boundary {
    pub fn new(project: &Project) -> Self {
        let state_dirs =
            [project.state_dir.as_path()].into_iter().chain(project.earlier_state_dir());
        let secret = project.keys_folders().chain(state_dirs.map(Path::to_owned));
        let secret_folders = secret.map(|folder| folder.canonicalize().unwrap_or(folder)).collect();
        Self { root: project.root.clone(), admitted: HashSet::new(), secret_folders }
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
        let resolved = path.canonicalize().map_err(|error| ReadError::from_io(path, &error))?;
        if self.admits(&resolved) { Ok(resolved) } else { Err(ReadError::Escape) }
    }

    fn admits(&self, resolved: &Path) -> bool {
        (self.is_visible_in_project(resolved) || self.is_in_admitted_place(resolved))
            && !self.is_secret(resolved)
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
                resolved.is_file() && resolved.parent() == Some(folder)
            }
            _ => resolved.starts_with(folder),
        };
        self.secret_folders.iter().any(hides)
    }

    /// Opens a path that has been resolved and admitted.
    pub fn open_file(&self, resolved: &Path) -> Result<RegularFile, ReadError> {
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
        let resolved = self.resolve(path)?;
        if kind_of(&resolved) != kind_of(path) {
            return Err(ReadError::Escape);
        }
        self.read_resolved_document(&resolved, path)
    }

    /// As [`Self::read_document`], for a path already resolved and admitted.
    pub fn read_resolved_document(
        &self,
        resolved: &Path,
        shown: &Path,
    ) -> Result<String, ReadError> {
        let bytes = self
            .open_file(resolved)?
            .read(MAX_DOCUMENT_BYTES)
            .map_err(|error| ReadError::from_io(shown, &error))?;
        document::decode(shown, bytes).map_err(ReadError::Unusable)
    }

    fn is_hard_link_to_secret(&self, regular: &RegularFile) -> bool {
        let identity = Stamp::from(&regular.metadata).identity;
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
    pub fn from_io(path: &Path, error: &io::Error) -> Self {
        if error.kind() == io::ErrorKind::FileTooLarge {
            Self::Unusable(Diagnostic::new(
                path,
                format!("is {error}"),
                "split it into smaller files",
            ))
        } else if path.is_symlink() {
            Self::Unusable(Diagnostic::new(
                path,
                format!("is a broken link: {error}"),
                "mend or remove the link",
            ))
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
                "leads outside the project, or to something hidden, secret or special",
                "make it an ordinary file or folder of the project",
            )),
            Self::Unusable(problem) => Some(problem.clone()),
        }
    }
}

pub fn has_hidden_part(relative: &Path) -> bool {
    relative.iter().any(|part| part.as_encoded_bytes().starts_with(b"."))
}

pub fn is_markdown(path: &Path) -> bool {
    kind_of(path) == "md"
}

fn kind_of(path: &Path) -> String {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    match extension.as_str() {
        "markdown" | "mdx" | "mdc" => "md".to_owned(),
        "yml" => "yaml".to_owned(),
        _ => extension,
    }
}
