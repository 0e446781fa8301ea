//! One skill's files, as they are on disk now.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

use super::file_digests::FileDigests;
use super::hidden::Hidden;
use super::skill::{CODEX_FILE, ENTRY_FILE, Header, Skill};
use crate::catalog::boundary::{
    self, Boundary, MAX_DOCUMENT_BYTES, ReadError, has_hidden_part, is_secret_name,
};
use crate::catalog::dependencies::is_dependency_folder;
use crate::catalog::entry::{self, Entry, EntryType, Inspector, Location, MAX_DEPTH, Target};
use crate::catalog::frontmatter::Page;
use crate::catalog::pins::{self, Coverage, PinnedSkill};
use crate::error::Diagnostic;
use crate::git::{Ignores, sparse};
use crate::platform::clock::Moment;
use crate::platform::fs::RegularFile;
use crate::platform::path::PathExt;
use crate::platform::stamp::{FileStamps, Stamp};
use crate::sources::digest;
use crate::sources::folder::{MAX_SKILL_BYTES, MAX_SKILL_FILES};
use crate::sources::references::{self, PLUGIN_ROOT, Reference};
use crate::util::text;

/// How many entries of a skill's folders are looked at, whether they are served or not.
const MAX_ENTRIES: usize = 8_192;

/// For each very large folder in a skill, by its path, the names of its first entries.
///
/// Which names come first can only be told by reading them all. The scan does that, so that
/// opening the skill doesn't have to.
pub type LargeFolders = HashMap<PathBuf, Arc<[Box<str>]>>;

pub struct Contents<'catalog> {
    pub(super) boundary: &'catalog Boundary,
    file_digests: &'catalog FileDigests,
    /// The files of a hidden skill, inside this one or behind a link, are treated as absent.
    hidden: &'catalog Hidden,
    ignores: Ignores<'catalog>,
    /// Whether Git ignores the skill as a whole, which then says nothing about any one file.
    is_all_ignored: OnceCell<bool>,
    now: Moment,
    pub(super) pinned: Option<PinnedSkill<'catalog>>,
    pub(super) folder: Location,
    entry_name: PathBuf,
    /// The text of `SKILL.md`.
    pub text: String,
    /// Says where `text` lost characters, if it did.
    pub text_warning: Option<Diagnostic>,
    text_digest: String,
    /// Every other file.
    pub files: Vec<SupportingFile>,
    pub diagnostics: Vec<Diagnostic>,
    /// The files and folders that Git ignores, and so aren't in `files`.
    pub ignored: Vec<PathBuf>,
    /// The pinned files that are missing or differ from the lock, and so aren't in `files`.
    pub modified: Vec<Diagnostic>,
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
    #[serde(skip)]
    pub(super) stamp: Stamp,
    #[serde(skip)]
    resolved: PathBuf,
}

enum Inspected {
    Shown(Entry),
    /// It belongs to a hidden skill, leads to one, or is a dotfile that isn't committed.
    Hidden,
    Ignored,
    /// It isn't committed, and is also a file elsewhere, which may be a secret.
    HardLink,
}

impl<'catalog> Contents<'catalog> {
    pub(super) fn read(
        boundary: &'catalog Boundary,
        large_folders: &LargeFolders,
        file_digests: &'catalog FileDigests,
        hidden: &'catalog Hidden,
        file: &Path,
        now: Moment,
    ) -> Result<Self, ReadError> {
        let mut stamps = FileStamps::new(now);
        stamps.record(file);
        let path = file.parent().ok_or(ReadError::Missing)?.to_owned();
        let folder = Location { resolved: boundary.resolve(&path)?, path };
        let entry_name = PathBuf::from(file.file_name().unwrap_or_default());
        if boundary.root() == Some(&folder.resolved) {
            return Err(ReadError::Escape);
        }
        let mut pinned = boundary.pins.skill(&folder.resolved);
        if let Some(PinnedSkill { files, missing, .. }) = &mut pinned {
            let is_shown = |(name, _): &(&str, &str)| {
                hidden.inside(&folder, &pins::follow(&folder.resolved, name)).is_none()
            };
            files.retain(is_shown);
            missing.retain(is_shown);
        }
        let resolved = boundary.resolve_document(&match pinned {
            Some(_) => folder.resolved.join(&entry_name),
            None => file.to_owned(),
        })?;
        if boundary.is_ignored_in_a_skill(&resolved) {
            return Err(ReadError::Missing);
        }
        let bytes = boundary.read_file(&resolved, file, MAX_DOCUMENT_BYTES)?;
        let text_digest = digest::of_file(&bytes);
        let decoded = boundary::decode(&bytes, file)?;
        let mut contents = Self {
            boundary,
            file_digests,
            hidden,
            ignores: Ignores::new(&boundary.ignore_cache, now),
            is_all_ignored: OnceCell::new(),
            now,
            pinned,
            folder: folder.clone(),
            entry_name,
            bytes_left: MAX_SKILL_BYTES - bytes.len() as u64,
            entries_left: MAX_ENTRIES,
            is_truncated: false,
            text_warning: decoded.warning(file),
            text: decoded.text,
            text_digest,
            files: Vec::new(),
            diagnostics: Vec::new(),
            ignored: Vec::new(),
            modified: Vec::new(),
            stamps,
        };
        if let Some(files) = contents.pinned.as_ref().map(|pinned| pinned.files.clone()) {
            contents.add_pinned_files(&files)?;
        } else {
            contents.add_folder(&folder, &mut Vec::new(), large_folders);
            contents.add_outside_files();
        }
        contents.diagnostics.extend(contents.ignores.faults());
        contents.warn_of_left_out_files();
        contents.files.sort_by(|left, right| left.path.cmp(&right.path));
        Ok(contents)
    }

    /// The name of the source that it is pinned from, if any.
    pub fn source(&self) -> Option<&str> {
        Some(self.pinned.as_ref()?.source)
    }

    /// The digest of the files that are served. For a pinned skill that is the one in the lock,
    /// unless a skill inside it is hidden.
    pub fn digest(&self) -> String {
        if let Some(pinned) = &self.pinned {
            return digest::of_skill(pinned.files.iter().copied());
        }
        let entry_name = self.entry_name.to_string_lossy();
        let mut files = vec![(&*entry_name, self.text_digest.clone())];
        for file in &self.files {
            if let Some(digest) = self.file_digest(file) {
                files.push((&file.path, digest));
            }
        }
        digest::of_skill(files.iter().map(|(path, digest)| (*path, digest.as_str())))
    }

    /// Equal for two skills exactly if they are copies. `None` if some file can't be read.
    pub(super) fn digest_as_copy(&self) -> Option<String> {
        let mut files = vec![(ENTRY_FILE, digest::of_file(self.text.as_bytes()))];
        // Copies differ in their dotfiles by where they lie, and by whether they are committed.
        for file in self.files.iter().filter(|file| !has_hidden_part(Path::new(&file.path))) {
            files.push((&file.path, self.file_digest(file)?));
        }
        Some(digest::of_skill(files.iter().map(|(path, digest)| (*path, digest.as_str()))))
    }

    /// The digest of one of [`Self::files`], unless it can't be read.
    pub fn file_digest(&self, file: &SupportingFile) -> Option<String> {
        self.digest_of_file(&file.path, file.stamp).ok()
    }

    /// What the files of `skill` say of it now.
    pub fn header(&self, skill: &Skill) -> Header {
        let mut header =
            Header::of(&Page::parse(&skill.file, &self.text), &skill.file, &self.text, &skill.slug);
        header.diagnostics.extend(self.text_warning.clone());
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
        if let Some(read) = self.read_pinned_file(path) {
            return read;
        }
        let relative = without_current_folder(path);
        // A dotfile, or a file outside the folder, is served only as the list has it.
        if has_hidden_part(&relative)
            && let Some(file) = self.files.iter().find(|file| Path::new(&file.path) == relative)
        {
            return self.boundary.read_file(&file.resolved, &self.place_of(path), MAX_SKILL_BYTES);
        }
        if !relative.stays_below() || has_hidden_part(&relative) || path.contains("..\\") {
            return Err(ReadError::Escape);
        }
        let shown = self.folder.path.join(&relative);
        // This comes first, as the fault of a hidden file would show that it exists.
        if self.is_of_hidden_skill(&shown) {
            return Err(ReadError::Missing);
        }
        let resolved = match self.pinned {
            Some(_) => self.boundary.resolve(&self.folder.resolved.join(&relative))?,
            None => self.follow(&relative)?,
        };
        if self.is_of_hidden_skill(&resolved) {
            return Err(ReadError::Missing);
        }
        if self.is_truncated && !self.files.iter().any(|file| Path::new(&file.path) == relative) {
            self.boundary.open_file(&resolved)?;
            return Err(over_the_limits(&shown));
        }
        self.boundary.read_file(&resolved, &shown, MAX_SKILL_BYTES)
    }

    /// Where `relative` leads. Each step is checked as an entry of the list is, so that no path
    /// reaches what the list withholds.
    fn follow(&self, relative: &Path) -> Result<PathBuf, ReadError> {
        let mut stamps = FileStamps::new(self.now);
        let mut here = self.folder.clone();
        let mut ancestors = Vec::new();
        for name in relative {
            ancestors.push(here.resolved.clone());
            let place = here.resolved.join(name);
            let Ok(metadata) = place.symlink_metadata() else {
                return Err(self.boundary.resolve(&place).err().unwrap_or(ReadError::Missing));
            };
            // Where names ignore case, the caller may have spelled this one otherwise than the disk.
            let spelled =
                if metadata.is_symlink() { place } else { self.boundary.resolve(&place)? };
            let name = spelled.file_name().unwrap_or(name);
            let entry =
                self.inspect(&here, &ancestors, name, metadata.file_type().into(), &mut stamps);
            match entry {
                Inspected::Hidden => return Err(ReadError::Missing),
                Inspected::Ignored | Inspected::HardLink => return Err(ReadError::Escape),
                Inspected::Shown(Entry { path, target, .. }) => match target {
                    Target::Refused(error) => return Err(error),
                    Target::File(resolved) | Target::Folder(resolved) => {
                        here = Location { path, resolved };
                    }
                },
            }
        }
        Ok(here.resolved)
    }

    /// Looks at the entry `name` of `folder`, which is the last of `ancestors`.
    fn inspect(
        &self,
        folder: &Location,
        ancestors: &[PathBuf],
        name: &OsStr,
        entry_type: EntryType,
        stamps: &mut FileStamps,
    ) -> Inspected {
        let place = folder.resolved.join(name);
        if self.is_of_hidden_skill(&folder.path.join(name)) || self.is_of_hidden_skill(&place) {
            return Inspected::Hidden;
        }
        let below = place.strip_prefix(&self.folder.resolved).ok();
        let is_dotfile = below.map_or(entry::is_hidden(name), has_hidden_part);
        if is_dotfile && (below.is_none() || self.ignores.is_tracked(&place, stamps) != Some(true))
        {
            return Inspected::Hidden;
        }
        if self.is_ignored(&place, entry_type == EntryType::Folder, stamps) {
            return Inspected::Ignored;
        }
        let skill = Some(self.folder.resolved.as_path());
        let inspector = Inspector { boundary: self.boundary, folder, ancestors, skill };
        let mut entry = inspector.inspect(name, entry_type);
        if entry.is_link
            && let Target::File(resolved) | Target::Folder(resolved) = &entry.target
        {
            if self.is_of_hidden_skill(resolved) {
                return Inspected::Hidden;
            }
            if self.is_ignored_on_the_way(&folder.resolved, resolved, stamps) {
                entry.target = Target::Refused(ReadError::Escape);
            }
        }
        if is_dotfile && is_secret_name(&entry.name) {
            entry.target = Target::Refused(ReadError::Escape);
        }
        match &entry.target {
            Target::File(file) if self.is_untracked_hard_link(file, stamps) => Inspected::HardLink,
            _ => Inspected::Shown(entry),
        }
    }

    /// A repository of its own in an ignored folder knows nothing of the rules around it, so each
    /// folder between `start` and `resolved` is asked about too.
    fn is_ignored_on_the_way(
        &self,
        start: &Path,
        resolved: &Path,
        stamps: &mut FileStamps,
    ) -> bool {
        let mut way = resolved.ancestors().take_while(|step| !start.starts_with(step));
        way.any(|step| self.is_ignored(step, step.is_dir(), stamps))
    }

    /// Nothing tells where the other names of a file are, and so whether Git ignores one of them.
    /// Package managers install by hard links, which is why a skill that is all ignored has them.
    fn is_untracked_hard_link(&self, file: &Path, stamps: &mut FileStamps) -> bool {
        *file != self.folder.resolved.join(&self.entry_name)
            && RegularFile::open_resolved(file).is_ok_and(|opened| opened.has_hard_links())
            && self.ignores.is_tracked(file, stamps) == Some(false)
            && !self.is_in_ignored_skill(file, stamps)
    }

    fn is_ignored(&self, place: &Path, is_folder: bool, stamps: &mut FileStamps) -> bool {
        let entry_file = self.folder.resolved.join(&self.entry_name);
        place != entry_file
            && self.ignores.is_ignored(place, is_folder, stamps)
            && !self.is_in_ignored_skill(place, stamps)
    }

    /// Whether `place` is in this skill's folder, and Git ignores the skill as a whole.
    fn is_in_ignored_skill(&self, place: &Path, stamps: &mut FileStamps) -> bool {
        let entry_file = self.folder.resolved.join(&self.entry_name);
        let is_all_ignored = || self.ignores.is_ignored_with_its_folder(&entry_file, stamps);
        place.starts_with(&self.folder.resolved) && *self.is_all_ignored.get_or_init(is_all_ignored)
    }

    fn is_of_hidden_skill(&self, path: &Path) -> bool {
        self.hidden.inside(&self.folder, path).is_some()
    }

    fn warn_of_left_out_files(&mut self) {
        let folder = &self.folder.resolved;
        let rest = self.boundary.left_out.range(folder.clone()..);
        let mut own = rest.take_while(|(path, _)| path.starts_with(folder));
        if let Some((_, warning)) = own.find(|(path, _)| !self.is_of_hidden_skill(path)) {
            let message = "has committed files that the sparse checkout leaves out";
            self.diagnostics.push(Diagnostic::new(&self.folder.path, message, &warning.fix));
        }
    }

    /// As [`Self::read_file`], if `path` names a file that the lock has for this skill. That may be
    /// a dotfile, or lie outside the skill's folder.
    fn read_pinned_file(&self, path: &str) -> Option<Result<Vec<u8>, ReadError>> {
        let pinned = self.pinned.as_ref()?;
        let path = &*path.replace('\\', "/");
        if path.starts_with('/') || path.contains(':') {
            return None;
        }
        let path = match (path.split_once('/'), &pinned.root) {
            (Some((start, rest)), Some(root)) if start.contains(PLUGIN_ROOT) => {
                &format!("{root}/{rest}")
            }
            _ => path,
        };
        let place = pins::follow(&self.folder.resolved, path);
        let holds_it = |(name, _): &&(&str, &str)| {
            place.starts_with(pins::follow(&self.folder.resolved, name))
        };
        let is_pinned = matches!(self.boundary.pins.coverage(&place), Coverage::File(_));
        if !is_pinned && let Some((_, why)) = pinned.missing.iter().find(holds_it) {
            let message = format!("wasn't pinned, as it {}", text::escape_controls(why));
            return Some(Err(entry::unusable(&place, &message, "tell the user")));
        }
        if !is_pinned || !place.starts_with(&pinned.top) {
            return None;
        }
        if self.is_of_hidden_skill(&place) {
            // The answer is that for a file that was never there.
            let is_plain =
                Path::new(path).stays_below() && !has_hidden_part(&without_current_folder(path));
            return Some(Err(if is_plain { ReadError::Missing } else { ReadError::Escape }));
        }
        let resolved = self.boundary.resolve(&place);
        Some(resolved.and_then(|_| self.boundary.read_file(&place, &place, MAX_SKILL_BYTES)))
    }

    /// The digest of a supporting file, which is read unless it is known to have had `stamp`.
    fn digest_of_file(&self, path: &str, stamp: Stamp) -> Result<String, ReadError> {
        if let Some(digest) = self.file_digests.get(stamp) {
            return Ok(digest);
        }
        let digest = digest::of_file(&self.read_file(path)?);
        self.file_digests.insert(stamp, &digest, self.now);
        Ok(digest)
    }

    /// Adds the files that the lock has, and never looks at what else lies in the folder. Each is
    /// compared with the lock now, so that the reader of `SKILL.md` hears of an edited script.
    fn add_pinned_files(&mut self, files: &[(&str, &str)]) -> Result<(), ReadError> {
        for (name, expected) in files {
            if Path::new(name) == self.entry_name {
                continue;
            }
            match self.add_pinned_file(name, expected) {
                Ok(()) => {}
                // It says who may start the skill.
                Err(error @ ReadError::Modified(_)) if *name == CODEX_FILE => return Err(error),
                Err(ReadError::Modified(diagnostic)) => self.modified.push(diagnostic),
                Err(error) => self.warn(&self.folder.path.join(name), &error),
            }
        }
        Ok(())
    }

    fn add_pinned_file(&mut self, name: &str, expected: &str) -> Result<(), ReadError> {
        let resolved = pins::follow(&self.folder.resolved, name);
        self.stamps.record(&resolved);
        let stamp = self.boundary.open_file(&resolved)?.stamp;
        if self.digest_of_file(name, stamp)? != expected {
            return Err(ReadError::modified(&resolved));
        }
        self.add_within_limits(&resolved, &resolved, name, stamp)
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
        let mut entries = Vec::new();
        let mut stamps = FileStamps::new(self.now);
        for (name, entry_type) in &names {
            match self.inspect(folder, ancestors, name, *entry_type, &mut stamps) {
                Inspected::Shown(entry) => entries.push(entry),
                Inspected::Ignored => self.ignored.push(folder.path.join(name)),
                Inspected::HardLink => {
                    let path = folder.path.join(name);
                    stamps.record(&path);
                    let message = "isn't served, as it is a hard link that Git doesn't track";
                    let fix = "commit it, or put a copy in its place";
                    self.diagnostics.push(Diagnostic::new(&path, message, fix));
                }
                Inspected::Hidden => {}
            }
        }
        self.stamps.extend(&stamps);
        for Entry { path, target, .. } in &entries {
            if let Target::Refused(error) = target {
                self.stamps.record(path);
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

    /// Adds the files elsewhere in the project that `SKILL.md` names by a path from its folder.
    fn add_outside_files(&mut self) {
        if !self.text.contains("../") {
            return;
        }
        // Links come first. A path in prose may mean anything, so only a link gets a warning.
        let mut places = HashSet::new();
        for reference in references::find(&self.text, true) {
            let (Reference::Link(name) | Reference::Word(name)) = &reference else { continue };
            let name = name.trim_start_matches("./");
            let place = pins::follow(&self.folder.resolved, name);
            // Another skill's instructions are read as that skill, under its own rules.
            if name.starts_with("../")
                && !place.starts_with(&self.folder.resolved)
                && !place.file_name().is_some_and(|it| it.eq_ignore_ascii_case(ENTRY_FILE))
                && !self.is_truncated
                && places.len() < MAX_SKILL_FILES
                && places.insert(place.clone())
                && let Err(error) = self.add_outside_file(name, &place)
                && matches!(reference, Reference::Link(_))
            {
                self.warn(&place, &error);
            }
        }
    }

    /// It is held to the same rules as a file that a symbolic link leads to.
    fn add_outside_file(&mut self, name: &str, place: &Path) -> Result<(), ReadError> {
        if self.is_of_hidden_skill(place) || place.is_dir() {
            return Ok(());
        }
        if self.stamps.record(place).is_none() {
            let message = "belongs to the skill, and the sparse checkout leaves it out";
            let fix = sparse::fix_for(place).ok_or(ReadError::Missing)?;
            return Err(entry::unusable(place, message, &fix));
        }
        let resolved = self.boundary.resolve(place)?;
        if self.is_of_hidden_skill(&resolved) {
            return Ok(());
        }
        let mut stamps = FileStamps::new(self.now);
        let is_refused = !self.boundary.may_be_linked(&resolved)
            || self.is_ignored_on_the_way(&self.folder.resolved, &resolved, &mut stamps)
            || self.is_untracked_hard_link(&resolved, &mut stamps);
        self.stamps.extend(&stamps);
        if is_refused {
            return Err(ReadError::Escape);
        }
        let stamp = self.boundary.open_file(&resolved)?.stamp;
        self.add_within_limits(place, &resolved, name, stamp)
    }

    /// The entries of `folder` in order of name, and whether there are more than these.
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
                if name != ".git"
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
        let relative = path.strip_prefix(&self.folder.path).unwrap_or(path).text();
        if self.is_truncated || self.is_entry(&relative) {
            return Ok(());
        }
        self.stamps.record(path);
        let stamp = self.boundary.open_file(resolved)?.stamp;
        self.add_within_limits(path, resolved, &relative, stamp)
    }

    fn add_within_limits(
        &mut self,
        path: &Path,
        resolved: &Path,
        name: &str,
        stamp: Stamp,
    ) -> Result<(), ReadError> {
        let size = stamp.size;
        if size > self.bytes_left || self.files.len() + 1 >= MAX_SKILL_FILES {
            self.is_truncated = true;
            return Err(over_the_limits(path));
        }
        self.bytes_left -= size;
        let resolved = resolved.to_owned();
        self.files.push(SupportingFile { path: name.to_owned(), size, stamp, resolved });
        Ok(())
    }

    fn warn(&mut self, path: &Path, error: &ReadError) {
        // `SKILL.md` may be a link to places that a supporting file may not lead to.
        if path != self.folder.path.join(&self.entry_name) {
            self.diagnostics.extend(error.warning(path));
        }
    }
}

fn over_the_limits(path: &Path) -> ReadError {
    let message = format!(
        "is left out with all that follows: a skill may have {MAX_SKILL_FILES} files and 16 MiB"
    );
    entry::unusable(path, &message, "make the skill smaller")
}

fn without_current_folder(path: &str) -> PathBuf {
    Path::new(path).components().filter(|part| *part != Component::CurDir).collect()
}
