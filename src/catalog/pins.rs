//! What the lock says about a path in the folders of synced sources.

use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::error::Diagnostic;
use crate::settings::Project;
use crate::sources::lock::{AGENTS_FOLDER, SKILLS_FOLDER};
use crate::sources::{LOCK_FILE, LockedSource, place};

/// The sources that are served, and the folders in which nothing else is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PinnedFiles {
    /// `.skillgate/sources` of the project, and of its main checkout.
    guarded_folders: Vec<PathBuf>,
    /// In order of name.
    pub sources: Vec<Rc<SyncedSource>>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct SyncedSource {
    pub name: String,
    /// No link leads to it.
    pub folder: PathBuf,
    pub locked: LockedSource,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Coverage<'lock> {
    /// The path has nothing to do with sources.
    Outside,
    /// It lies among synced files, and the lock doesn't have it.
    Uncovered,
    /// A pinned file, with its digest.
    File(&'lock str),
    /// A folder on the way to pinned files.
    Folder,
}

/// The files of one pinned skill.
pub struct PinnedSkill<'lock> {
    pub source: &'lock str,
    /// The path in the skill and the digest of each file, in order of path.
    pub files: Vec<(&'lock str, &'lock str)>,
}

impl PinnedFiles {
    /// It covers nothing until sources are added.
    pub fn new(project: &Project) -> Self {
        let guarded_folders = project.roots().map(|root| root.join(place::FOLDER)).collect();
        Self { guarded_folders, sources: Vec::new() }
    }

    /// Goes by the path as it is written, and doesn't look at the disk.
    pub fn coverage(&self, path: &Path) -> Coverage<'_> {
        if !self.guarded_folders.iter().any(|folder| path.starts_with(folder)) {
            return Coverage::Outside;
        }
        let Some((source, below)) = self.locate(path) else { return Coverage::Uncovered };
        if let Some(digest) = source.locked.digest_of(&below) {
            return Coverage::File(digest);
        }
        let is_folder = match below.as_str() {
            "" => true,
            SKILLS_FOLDER => !source.locked.skills.is_empty(),
            AGENTS_FOLDER => !source.locked.agents.is_empty(),
            _ => source.files_in(&below).is_some_and(|mut files| files.next().is_some()),
        };
        if is_folder { Coverage::Folder } else { Coverage::Uncovered }
    }

    pub fn covers(&self, path: &Path) -> bool {
        matches!(self.coverage(path), Coverage::File(_) | Coverage::Folder)
    }

    /// The skill in `folder`, if that is a pinned skill's folder or lies in one.
    pub fn skill(&self, folder: &Path) -> Option<PinnedSkill<'_>> {
        let (source, below) = self.locate(folder)?;
        Some(PinnedSkill { source: &source.name, files: source.files_in(&below)?.collect() })
    }

    /// The source that holds `path`, and the path in it as the lock would write it.
    fn locate(&self, path: &Path) -> Option<(&SyncedSource, String)> {
        let source = self.sources.iter().find(|source| path.starts_with(&source.folder))?;
        let parts = path.strip_prefix(&source.folder).ok()?.iter().map(|part| part.to_str());
        Some((source, parts.collect::<Option<Vec<_>>>()?.join("/")))
    }
}

impl SyncedSource {
    pub fn agent_files(&self) -> impl Iterator<Item = PathBuf> {
        self.locked.agents.keys().map(|name| self.folder.join(AGENTS_FOLDER).join(name))
    }

    /// The files below `skills/<slug>` or a folder in that, each by its path from there.
    fn files_in<'lock>(
        &'lock self,
        folder: &str,
    ) -> Option<impl Iterator<Item = (&'lock str, &'lock str)> + use<'lock>> {
        let below = folder.strip_prefix(SKILLS_FOLDER)?.strip_prefix('/')?;
        let (slug, start) = match below.split_once('/') {
            Some((slug, inner)) => (slug, format!("{inner}/")),
            None => (below, String::new()),
        };
        let files = &self.locked.skills.get(slug)?.files;
        let rest = files.range::<str, _>((Bound::Included(start.as_str()), Bound::Unbounded));
        Some(rest.map_while(move |(path, digest)| Some((path.strip_prefix(&start)?, &**digest))))
    }
}

/// What is said of a pinned file that isn't as the lock says. It quotes nothing from the file.
pub fn modified(path: &Path) -> Diagnostic {
    let message = if path.symlink_metadata().is_ok() {
        format!("differs from {LOCK_FILE}")
    } else {
        format!("is in {LOCK_FILE}, and is missing")
    };
    Diagnostic::new(path, message, "run `skillgate source sync` to restore it")
}
