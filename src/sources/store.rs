//! Keeping the files of sources in the project and in the user's cache.

use std::cmp::Reverse;
use std::io;
use std::path::{Path, PathBuf};

use super::folder::{self, Files, MAX_SKILL_BYTES};
use super::lock::{Lock, LockedSource};
use super::tree::Tree;
use super::{digest, place};
use crate::error::Diagnostic;
use crate::platform::env::{self, Environment};
use crate::platform::fs;
use crate::settings::Project;
use crate::settings::git::Checkout;
use crate::util::text;

/// How many revisions of a source stay although no checkout pins them, for a switch of branches.
pub const SPARE_REVISIONS: usize = 4;
const IGNORE_ALL: &[u8] = b"# `skillgate source sync` writes this folder.\n*\n";

pub struct Store<'project> {
    project: &'project Project,
    /// `None` for a user with no home folder.
    cache: Option<PathBuf>,
}

impl<'project> Store<'project> {
    pub fn new(project: &'project Project, environment: &Environment) -> Self {
        let cache_home = match environment.get(env::CACHE_HOME).map(PathBuf::from) {
            Some(folder) if folder.is_absolute() => Some(folder),
            _ => project.home.as_ref().map(|home| home.path.join(".cache")),
        };
        Self { project, cache: cache_home.map(|folder| folder.join("skillgate/sources-v1")) }
    }

    /// The folder that the source is served from, if it is synced.
    pub fn synced_folder(&self, name: &str, locked: &LockedSource) -> Option<PathBuf> {
        let candidates = place::candidates(self.project, name, locked);
        candidates.into_iter().find(|folder| place::is_real_folder(folder))
    }

    /// Those files of `locked` that the project or the cache has unchanged.
    pub fn read(&self, name: &str, locked: &LockedSource) -> Files {
        let mut files = Files::default();
        for folder in self.synced_folder(name, locked).into_iter().chain(self.cached(locked)) {
            files.read_folder(&folder, locked);
        }
        files
    }

    /// Puts the files where the project is served from.
    pub fn install(
        &self,
        name: &str,
        locked: &LockedSource,
        files: &Files,
    ) -> Result<(), Diagnostic> {
        let relative = place::relative(name, locked);
        let mut root = self.project.require_root()?;
        // All worktrees find what is in the main checkout, unless they have a copy of their own.
        if !place::is_real_folder(&root.join(&relative))
            && let Some(shared) = place::roots(self.project).last()
            && fs::is_writable(shared)
        {
            root = shared;
        }
        create_real_folders(root, &Path::new(place::FOLDER).join(name))?;
        let ignore_file = root.join(place::FOLDER).join(".gitignore");
        if fs::read_optional(&ignore_file, 1_024).ok().flatten().as_deref() != Some(IGNORE_ALL) {
            fs::replace_private(&ignore_file, IGNORE_ALL)
                .map_err(|error| Diagnostic::unwritable(&ignore_file, &error))?;
        }
        let target = root.join(relative);
        folder::write(&target, locked, files)
            .map_err(|error| Diagnostic::unwritable(&target, &error))
    }

    pub fn add_to_cache(&self, locked: &LockedSource, files: &Files) -> Result<(), Diagnostic> {
        let (Some(cache), Some(target)) = (&self.cache, self.cached(locked)) else { return Ok(()) };
        fs::create_private_folder(cache)
            .and_then(|()| folder::write(&target, locked, files))
            .map_err(|error| Diagnostic::unwritable(cache, &error))
    }

    /// The URL and the commit are part of the name, so that a lock can't claim the files of one
    /// source for another.
    fn cached(&self, locked: &LockedSource) -> Option<PathBuf> {
        let key = format!("{}\n{}\n{}", locked.url, locked.commit, locked.revision());
        Some(self.cache.as_ref()?.join(&digest::digits(&digest::of_file(key.as_bytes()))[..32]))
    }

    /// Removes the revisions of a source that no checkout pins, but for the newest `spare` ones.
    pub fn prune(&self, name: &str, spare: usize) -> Result<(), Diagnostic> {
        let mut pinned = Vec::new();
        for root in self.roots_of_all_checkouts() {
            // A lock that can't be read may pin any of them.
            let Ok(lock) = Lock::read(&root) else { return Ok(()) };
            pinned.extend(lock.sources.get(name).map(LockedSource::revision));
        }
        for root in place::roots(self.project) {
            let parent = root.join(place::FOLDER).join(name);
            if !place::is_real_folder(&parent) {
                continue;
            }
            let mut unused = Vec::new();
            for entry in parent.read_dir().into_iter().flatten().flatten() {
                let revision = entry.file_name().to_string_lossy().into_owned();
                if digest::is_hex(&revision) && !pinned.contains(&revision) {
                    let written = entry.metadata().and_then(|metadata| metadata.modified()).ok();
                    unused.push((Reverse(written), entry.path()));
                }
            }
            unused.sort();
            for (_, path) in unused.iter().skip(spare) {
                folder::remove(path).map_err(|error| Diagnostic::unwritable(path, &error))?;
            }
            if spare == 0 {
                // This fails, as it should, while a checkout still pins the source.
                let _ = std::fs::remove_dir(parent);
            }
        }
        Ok(())
    }

    /// The project's root in each worktree of its repository.
    fn roots_of_all_checkouts(&self) -> Vec<PathBuf> {
        let mut roots: Vec<PathBuf> = self.project.roots().map(Path::to_owned).collect();
        if let Some(root) = &self.project.root
            && let Some(checkout) = Checkout::containing(root)
            && let Ok(below_top) = root.strip_prefix(&checkout.top)
        {
            roots.extend(checkout.linked_worktrees().iter().map(|top| top.join(below_top)));
        }
        roots
    }
}

/// The files of `locked`, read from its commit. It fails if any isn't what the lock says.
pub fn read_commit(tree: &mut Tree, locked: &LockedSource) -> io::Result<Files> {
    let mut files = Files::default();
    for file in locked.files() {
        let found = match tree.file(&file.origin) {
            Some(blob) if blob.size <= MAX_SKILL_BYTES => Some(files.insert(tree.read(&blob)?)),
            _ => None,
        };
        if found.as_deref() != Some(file.digest) {
            return Err(io::Error::other(format!(
                "`{}` in the pinned commit isn't what the lock says; find out who changed the lock",
                text::escape_controls(&file.origin)
            )));
        }
    }
    Ok(files)
}

/// Creates each folder of `relative`, and refuses a link, through which a cloned project could
/// have files written anywhere.
fn create_real_folders(root: &Path, relative: &Path) -> Result<(), Diagnostic> {
    let mut path = root.to_owned();
    for part in relative {
        path.push(part);
        match std::fs::create_dir(&path) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                return Err(Diagnostic::unwritable(&path, &error));
            }
            _ if path.is_symlink() || !path.is_dir() => {
                return Err(Diagnostic::new(&path, "is a link or a file", "remove it"));
            }
            _ => {}
        }
    }
    Ok(())
}
