//! One skill's files, as they are on disk now.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use serde::Serialize;

use super::skill::{CODEX_FILE, ENTRY_FILE, Header, Skill};
use crate::catalog::boundary::{Boundary, ReadError, has_hidden_part};
use crate::catalog::dependencies::is_dependency_folder;
use crate::catalog::entry::{self, Entry, EntryType, Inspector, Location, MAX_DEPTH, Target};
use crate::error::Diagnostic;
use crate::platform::clock::Moment;
use crate::platform::stamp::FileStamps;

const MAX_FILES: usize = 512;
const MAX_BYTES: u64 = 16 << 20;
/// How many entries of a skill's folders are looked at, whether they are served or not.
const MAX_ENTRIES: usize = 8_192;

/// For each very large folder in a skill, by its path, the names of its first entries.
///
/// Which names come first can only be told by reading them all. The scan does that in slices, so
/// that opening the skill doesn't have to.
pub type LargeFolders = HashMap<PathBuf, Rc<[Box<str>]>>;

pub struct Contents<'catalog> {
    boundary: &'catalog Boundary,
    pub(super) folder: Location,
    entry_name: PathBuf,
    /// The exact text of `SKILL.md`.
    pub text: String,
    /// Every other file.
    pub files: Vec<SupportingFile>,
    pub problems: Vec<Diagnostic>,
    /// Tells when any of the above would differ.
    pub stamps: FileStamps,
    bytes_left: u64,
    entries_left: usize,
    /// Whether a limit was reached, so that `files` lacks some.
    is_truncated: bool,
}

#[derive(Debug, Serialize)]
pub struct SupportingFile {
    pub path: String,
    pub size: u64,
}

impl<'catalog> Contents<'catalog> {
    pub(super) fn read(
        boundary: &'catalog Boundary,
        large_folders: &LargeFolders,
        file: &Path,
        now: Moment,
    ) -> Result<Self, ReadError> {
        let mut stamps = FileStamps::new(now);
        stamps.record(file);
        let path = file.parent().ok_or(ReadError::Missing)?.to_owned();
        let folder = Location { resolved: boundary.resolve(&path)?, path };
        if boundary.root() == Some(&folder.resolved) {
            return Err(ReadError::Escape);
        }
        let text = boundary.read_document(file)?;
        let mut contents = Self {
            boundary,
            folder: folder.clone(),
            entry_name: file.file_name().unwrap_or_default().into(),
            bytes_left: MAX_BYTES - text.len() as u64,
            entries_left: MAX_ENTRIES,
            is_truncated: false,
            text,
            files: Vec::new(),
            problems: Vec::new(),
            stamps,
        };
        contents.add_folder(&folder, &mut Vec::new(), large_folders);
        contents.files.sort_by(|left, right| left.path.cmp(&right.path));
        Ok(contents)
    }

    /// What the files of `skill` say of it now.
    pub fn header(&self, skill: &Skill) -> Header {
        let mut header = Header::parse(&skill.file, &self.text, &skill.slug);
        let codex_file = self.folder.path.join(CODEX_FILE);
        header.add_codex_settings(&codex_file, self.boundary.read_document(&codex_file));
        header
    }

    /// Whether `path`, as a caller wrote it, names `SKILL.md` itself.
    pub fn is_entry(&self, path: &str) -> bool {
        let path = without_current_folder(path);
        path == self.entry_name || path == Path::new(ENTRY_FILE)
    }

    /// The bytes of a supporting file, by a path as a caller wrote it.
    pub fn read_file(&self, path: &str) -> Result<Vec<u8>, ReadError> {
        let relative = without_current_folder(path);
        if relative.is_absolute() || has_hidden_part(&relative) || path.contains("..\\") {
            return Err(ReadError::Escape);
        }
        let shown = self.folder.path.join(&relative);
        let resolved = self.boundary.resolve(&self.folder.resolved.join(&relative))?;
        if !entry::is_visible_in(&self.folder.resolved, &resolved) {
            return Err(ReadError::Escape);
        }
        let regular = self.boundary.open_file(&resolved)?;
        if self.is_truncated && !self.files.iter().any(|file| Path::new(&file.path) == relative) {
            return Err(over_the_limits(&shown));
        }
        regular.read(MAX_BYTES).map_err(|error| ReadError::from_io(&shown, &error))
    }

    /// Adds the files of `folder` in order of name, then those of its subfolders, up to the limits.
    fn add_folder(
        &mut self,
        folder: &Location,
        ancestors: &mut Vec<PathBuf>,
        large: &LargeFolders,
    ) {
        if ancestors.len() > MAX_DEPTH {
            return self.warn(&folder.path, &entry::too_deep(&folder.path));
        }
        self.stamps.record(&folder.path);
        let (mut names, has_more) = match self.list(folder, large) {
            Ok(listed) => listed,
            Err(error) => {
                return self.warn(&folder.path, &ReadError::from_io(&folder.path, &error));
            }
        };
        names.retain(|(name, entry_type)| {
            *entry_type == EntryType::File || !is_dependency_folder(&folder.resolved.join(name))
        });
        ancestors.push(folder.resolved.clone());
        let confined_to = Some(self.folder.resolved.as_path());
        let inspector = Inspector { boundary: self.boundary, folder, ancestors, confined_to };
        let entries: Vec<Entry> =
            names.iter().map(|(name, entry_type)| inspector.inspect(name, *entry_type)).collect();
        for Entry { path, target, .. } in &entries {
            if let Target::Refused(error) = target {
                self.warn(path, error);
            }
        }
        for Entry { path, target, .. } in &entries {
            if let Target::File(resolved) = target
                && let Err(error) = self.add_file(path, resolved)
            {
                self.warn(path, &error);
            }
        }
        for Entry { path, target, .. } in entries {
            if let Target::Folder(resolved) = target
                && !self.is_truncated
            {
                self.add_folder(&Location { path, resolved }, ancestors, large);
            }
        }
        ancestors.pop();
        if has_more && !self.is_truncated {
            self.is_truncated = true;
            let message = "holds too many entries, so some are left out with all that follows";
            let error = entry::unusable(&folder.path, message, "make the skill smaller");
            self.warn(&folder.path, &error);
        }
    }

    /// The visible entries of `folder` in order of name, and whether there are more than these.
    fn list(
        &mut self,
        folder: &Location,
        large: &LargeFolders,
    ) -> std::io::Result<(Vec<(OsString, EntryType)>, bool)> {
        let mut names = Vec::new();
        let mut has_more = false;
        if let Some(first_names) = large.get(&folder.path) {
            has_more = true;
            for name in first_names.iter().take(self.entries_left) {
                self.entries_left -= 1;
                if let Ok(metadata) = folder.resolved.join(&**name).symlink_metadata() {
                    names.push((OsString::from(&**name), metadata.file_type().into()));
                }
            }
        } else {
            for found in folder.resolved.read_dir()?.flatten() {
                if self.entries_left == 0 {
                    has_more = true;
                    break;
                }
                self.entries_left -= 1;
                let name = found.file_name();
                if !entry::is_hidden(&name)
                    && let Ok(file_type) = found.file_type()
                {
                    names.push((name, file_type.into()));
                }
            }
        }
        names.sort_by(|left, right| left.0.cmp(&right.0));
        Ok((names, has_more))
    }

    fn add_file(&mut self, path: &Path, resolved: &Path) -> Result<(), ReadError> {
        let relative = path.strip_prefix(&self.folder.path).unwrap_or(path).to_string_lossy();
        if self.is_truncated || self.is_entry(&relative) {
            return Ok(());
        }
        self.stamps.record(path);
        let size = self.boundary.open_file(resolved)?.metadata.len();
        if size > self.bytes_left || self.files.len() + 1 >= MAX_FILES {
            self.is_truncated = true;
            return Err(over_the_limits(path));
        }
        self.bytes_left -= size;
        self.files.push(SupportingFile { path: relative.into_owned(), size });
        Ok(())
    }

    fn warn(&mut self, path: &Path, error: &ReadError) {
        // `SKILL.md` may be a link to another folder, which a supporting file may not.
        if path != self.folder.path.join(&self.entry_name) {
            self.problems.extend(error.warning(path));
        }
    }
}

fn over_the_limits(path: &Path) -> ReadError {
    let message =
        format!("is left out with all that follows: a skill may have {MAX_FILES} files and 16 MiB");
    entry::unusable(path, &message, "make the skill smaller")
}

fn without_current_folder(path: &str) -> PathBuf {
    Path::new(path).components().filter(|part| *part != Component::CurDir).collect()
}
