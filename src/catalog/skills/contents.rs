//! One skill's files, as they are on disk now.

use std::path::{Component, Path, PathBuf};

use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::catalog::ReadError;
use crate::catalog::boundary::{Boundary, has_hidden_part};
use crate::catalog::walk::{self, Item, Place, Visitor};
use crate::error::Diagnostic;
use crate::platform::clock::Moment;
use crate::platform::stamp::FileStamps;

pub const ENTRY_FILE: &str = "SKILL.md";
const MAX_FILES: usize = 512;
const MAX_BYTES: u64 = 16 << 20;

pub struct Contents<'catalog> {
    boundary: &'catalog Boundary,
    folder: Place,
    entry_name: PathBuf,
    /// The exact text of `SKILL.md`.
    pub text: String,
    /// Every other file.
    pub files: Vec<SupportingFile>,
    pub problems: Vec<Diagnostic>,
    /// Trips when any of the above would differ.
    pub stamps: FileStamps,
    /// What the limits leave for more files; `None` once one didn't fit.
    bytes_left: Option<u64>,
}

#[derive(Debug, Serialize)]
pub struct SupportingFile {
    pub path: String,
    pub size: u64,
}

impl<'catalog> Contents<'catalog> {
    pub(super) fn read(
        boundary: &'catalog Boundary,
        file: &Path,
        now: Moment,
    ) -> Result<Self, ReadError> {
        let mut stamps = FileStamps::new(now);
        stamps.record(file);
        let path = file.parent().ok_or(ReadError::Missing)?.to_owned();
        let folder = Place { resolved: boundary.resolve(&path)?, path };
        if boundary.root() == Some(&folder.resolved) {
            return Err(ReadError::Escape);
        }
        let text = boundary.read_document(file)?;
        let mut contents = Self {
            boundary,
            folder: folder.clone(),
            entry_name: file.file_name().unwrap_or_default().into(),
            bytes_left: Some(MAX_BYTES - text.len() as u64),
            text,
            files: Vec::new(),
            problems: Vec::new(),
            stamps,
        };
        walk::walk(&folder, boundary, &mut contents);
        contents.files.sort_by(|left, right| left.path.cmp(&right.path));
        Ok(contents)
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
        if !self.may_follow(&resolved) {
            return Err(ReadError::Escape);
        }
        let regular = self.boundary.open_file(&resolved)?;
        if self.bytes_left.is_none()
            && !self.files.iter().any(|file| Path::new(&file.path) == relative)
        {
            return Err(ReadError::Unusable(over_the_limits(&shown)));
        }
        regular.read(MAX_BYTES).map_err(|error| ReadError::from_io(&shown, &error))
    }

    /// Equal for two skills exactly if all their files are.
    pub(super) fn digest(&self) -> Result<[u8; 32], ReadError> {
        let mut digest = Sha256::new().chain_update(Sha256::digest(&self.text));
        for file in &self.files {
            digest.update(Sha256::digest(&file.path));
            digest.update(Sha256::digest(self.read_file(&file.path)?));
        }
        Ok(digest.finalize().into())
    }

    fn add(&mut self, path: &Path, resolved: &Path) -> Result<(), ReadError> {
        let relative = path.strip_prefix(&self.folder.path).unwrap_or(path);
        let Some(bytes_left) =
            self.bytes_left.filter(|_| !self.is_entry(&relative.to_string_lossy()))
        else {
            return Ok(());
        };
        self.stamps.record(path);
        let size = self.boundary.open_file(resolved)?.metadata.len();
        self.bytes_left = bytes_left.checked_sub(size).filter(|_| self.files.len() + 1 < MAX_FILES);
        if self.bytes_left.is_none() {
            return Err(ReadError::Unusable(over_the_limits(path)));
        }
        self.files.push(SupportingFile { path: relative.to_string_lossy().into_owned(), size });
        Ok(())
    }
}

impl Visitor for Contents<'_> {
    fn entering(&mut self, folder: &Place) {
        if self.bytes_left.is_some() {
            self.stamps.record(&folder.path);
        }
    }

    fn visit(&mut self, folder: &Place, items: &[Item]) {
        for item in items {
            let path = folder.path.join(&item.name);
            if let Some(Err(error)) =
                item.resolved.as_deref().map(|resolved| self.add(&path, resolved))
            {
                self.refused(&path, error);
            }
        }
    }

    fn refused(&mut self, path: &Path, error: ReadError) {
        // `SKILL.md` may be a link to another folder, which a supporting file may not.
        if path != self.folder.path.join(&self.entry_name) {
            self.problems.extend(error.into_problem(path));
        }
    }

    fn may_follow(&self, resolved: &Path) -> bool {
        resolved.strip_prefix(&self.folder.resolved).is_ok_and(|below| !has_hidden_part(below))
    }
}

fn over_the_limits(path: &Path) -> Diagnostic {
    let message =
        format!("is left out with all that follows: a skill may have {MAX_FILES} files and 16 MiB");
    Diagnostic::new(path, message, "make the skill smaller")
}

fn without_current_folder(path: &str) -> PathBuf {
    Path::new(path).components().filter(|part| *part != Component::CurDir).collect()
}
