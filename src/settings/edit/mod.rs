//! Changing the files that people also edit by hand.
//!
//! A command gathers its changes in an [`Edit`], which holds a lock from the first read to the last
//! write. Nothing reaches the disk before [`Edit::commit`], so a dry run is an edit that is dropped.

pub mod clients;
mod draft;
mod extent;
pub mod flat;
pub mod gitignore;
mod json;
pub mod links;
pub mod migrate;
pub mod set;
mod splice;
pub mod sync;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use self::draft::{Comments, Draft};
use super::layers::{self, DEVELOPER_FILE, LOCAL_FILE, OLD_DEVELOPER_FILE, TEAM_FILE, USER_FILES};
use super::{Layer, Project, Settings};
use crate::error::Diagnostic;
use crate::platform::clock::Moment;
use crate::platform::fs;

const LOCK_PATIENCE: Duration = Duration::from_secs(10);

pub struct Edit<'project> {
    project: &'project Project,
    /// The folder whose files may change: the root, or the home folder for the user layer.
    folder: &'project Path,
    now: Moment,
    changes: Vec<Change>,
    _lock: File,
}

/// One file's text before and after, with `None` for no file.
pub struct Change {
    pub path: PathBuf,
    pub before: Option<String>,
    pub after: Option<String>,
    /// For a copy, the file whose mode it gets.
    pub original: Option<PathBuf>,
}

impl<'project> Edit<'project> {
    /// Starts an edit of the project's files, after any other has ended.
    pub fn begin(project: &'project Project, now: Moment) -> Result<Self, Diagnostic> {
        Self::begin_in(project.require_root()?, project, now)
    }

    /// Starts an edit of the files of `layer`.
    pub fn begin_for(
        layer: Layer,
        project: &'project Project,
        now: Moment,
    ) -> Result<Self, Diagnostic> {
        if layer != Layer::User {
            return Self::begin(project, now);
        }
        let no_home = || Diagnostic::new(Path::new("$HOME"), "is not set", "set it to your folder");
        Self::begin_in(project.home.as_deref().ok_or_else(no_home)?, project, now)
    }

    fn begin_in(
        folder: &'project Path,
        project: &'project Project,
        now: Moment,
    ) -> Result<Self, Diagnostic> {
        // The lock is on the folder. One on a file would be lost when the file is replaced, and a
        // lock file would litter the project.
        let lock = File::open(folder)
            .and_then(|lock| fs::lock(&lock, LOCK_PATIENCE).map(|()| lock))
            .map_err(|error| {
                Diagnostic::new(folder, format!("can't be locked: {error}"), "retry")
            })?;
        Ok(Self { project, folder, now, changes: Vec::new(), _lock: lock })
    }

    pub fn project(&self) -> &'project Project {
        self.project
    }

    pub fn path(&self, file: impl AsRef<Path>) -> PathBuf {
        self.folder.join(file)
    }

    /// The file that commands write for `layer`: the one in use, or else the preferred one.
    pub fn file_of(&self, layer: Layer) -> PathBuf {
        let files: &[&str] = match layer {
            Layer::User => &USER_FILES,
            Layer::Developer => &[DEVELOPER_FILE, OLD_DEVELOPER_FILE],
            Layer::Local => &[LOCAL_FILE],
            Layer::Team | Layer::Defaults | Layer::Operator => &[TEAM_FILE],
        };
        self.path(files.iter().find(|file| self.path(file).exists()).unwrap_or(&files[0]))
    }

    /// The text of a file, with the changes so far.
    pub fn read(&self, path: &Path) -> Result<Option<String>, Diagnostic> {
        match self.changes.iter().find(|change| change.path == path) {
            Some(change) => Ok(change.after.clone()),
            None => layers::read(path),
        }
    }

    pub fn open(&self, path: &Path) -> Result<Draft, Diagnostic> {
        Draft::parse(path, &self.read(path)?.unwrap_or_default())
    }

    pub fn save(&mut self, draft: &Draft) -> Result<(), Diagnostic> {
        self.write(draft.path(), draft.contents())
    }

    /// Gives a file this text. A missing file is not created just to be empty.
    pub fn write(&mut self, path: &Path, text: String) -> Result<(), Diagnostic> {
        if self.read(path)?.unwrap_or_default() != text {
            self.change(path)?.after = Some(text);
        }
        Ok(())
    }

    /// Makes `path` a copy of `original` as that is on disk, mode included.
    pub fn copy(&mut self, original: &Path, path: &Path) -> Result<(), Diagnostic> {
        let change = self.change(path)?;
        change.after = layers::read(original)?;
        change.original = Some(original.to_owned());
        Ok(())
    }

    pub fn delete(&mut self, path: &Path) -> Result<(), Diagnostic> {
        self.change(path)?.after = None;
        Ok(())
    }

    /// The settings with the changes so far, or the first fault that they would have.
    pub fn settings(&self) -> Result<Settings, Diagnostic> {
        let settings = self.settings_with_faults();
        settings.errors.first().cloned().map_or(Ok(settings), Err)
    }

    /// In the order in which they are written, which is that of each file's first change.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// Writes each file in one step, so that a crash leaves its old text or its new one.
    pub fn commit(&self) -> Result<(), Diagnostic> {
        self.changes.iter().try_for_each(|change| {
            change.apply().map_err(|error| Diagnostic::unwritable(&change.path, &error))
        })
    }

    /// Refuses a path that a symlink takes out of the project. A cloned project could otherwise
    /// have any of the user's files rewritten.
    pub fn check_within_project(&self, path: &Path) -> Result<(), Diagnostic> {
        let target = path.ancestors().find_map(|existing| existing.canonicalize().ok());
        if self.project.root.as_deref() != Some(self.folder)
            || target.is_some_and(|target| target.starts_with(self.folder))
        {
            return Ok(());
        }
        Err(Diagnostic::new(
            path,
            "leads outside the project",
            "edit it by hand, or remove the link",
        ))
    }

    fn settings_with_faults(&self) -> Settings {
        let drafts: Vec<_> =
            self.changes.iter().map(|change| (change.path.clone(), change.after.clone())).collect();
        Settings::load_with(self.project, self.now, &drafts)
    }

    fn change(&mut self, path: &Path) -> Result<&mut Change, Diagnostic> {
        if let Some(index) = self.changes.iter().position(|change| change.path == path) {
            return Ok(&mut self.changes[index]);
        }
        self.check_within_project(path)?;
        let (index, before) = (self.changes.len(), layers::read(path)?);
        self.changes.push(Change { path: path.to_owned(), before, after: None, original: None });
        Ok(&mut self.changes[index])
    }
}

impl Change {
    fn apply(&self) -> io::Result<()> {
        let Some(text) = &self.after else { return std::fs::remove_file(&self.path) };
        self.path.parent().map(std::fs::create_dir_all).transpose()?;
        match &self.original {
            Some(original) => fs::replace_like(&self.path, text.as_bytes(), original),
            None => fs::replace_keeping_mode(&self.path, text.as_bytes()),
        }
    }
}
