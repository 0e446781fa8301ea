//! Which entries of a skill's folders are kept from its reader: what is hidden, ignored by Git or
//! secret, and each link to those.

use std::ffi::OsStr;
use std::fs::FileType;
use std::path::{Path, PathBuf};

use super::Contents;
use crate::catalog::boundary::{ReadError, has_hidden_part, is_secret_name};
use crate::catalog::entry::{self, Entry, Inspector, Location, Target};
use crate::platform::fs::RegularFile;

pub(super) enum Inspected {
    Shown(Entry),
    /// It belongs to a hidden skill, leads to one, or is a dotfile that isn't committed.
    Hidden,
    Ignored,
    /// It isn't committed, and is also a file elsewhere, which may be a secret.
    HardLink,
}

impl Contents<'_> {
    /// Where `relative` leads. Each step is checked as an entry of the list is, so that no path
    /// reaches what the list withholds.
    pub(super) fn follow(&self, relative: &Path) -> Result<PathBuf, ReadError> {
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
            let entry = self.inspect(&here, &ancestors, name, metadata.file_type());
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
    pub(super) fn inspect(
        &self,
        folder: &Location,
        ancestors: &[PathBuf],
        name: &OsStr,
        file_type: FileType,
    ) -> Inspected {
        let place = folder.resolved.join(name);
        if self.is_of_hidden_skill(&folder.path.join(name)) || self.is_of_hidden_skill(&place) {
            return Inspected::Hidden;
        }
        let below = place.strip_prefix(&self.folder.resolved).ok();
        let is_dotfile = below.map_or(entry::is_hidden(name), has_hidden_part);
        if is_dotfile && (below.is_none() || self.ignores.is_tracked(&place) != Some(true)) {
            return Inspected::Hidden;
        }
        if self.is_ignored(&place, file_type.is_dir()) {
            return Inspected::Ignored;
        }
        let skill = Some(self.folder.resolved.as_path());
        let inspector = Inspector { boundary: self.boundary, folder, ancestors, skill };
        let mut entry = inspector.inspect(name, file_type);
        if entry.is_link
            && let Target::File(resolved) | Target::Folder(resolved) = &entry.target
        {
            if self.is_of_hidden_skill(resolved) {
                return Inspected::Hidden;
            }
            if self.is_ignored_on_the_way(&folder.resolved, resolved) {
                entry.target = Target::Refused(ReadError::Escape);
            }
        }
        if is_dotfile && is_secret_name(&entry.name) {
            entry.target = Target::Refused(ReadError::Escape);
        }
        match &entry.target {
            Target::File(file) if self.is_untracked_hard_link(file) => Inspected::HardLink,
            _ => Inspected::Shown(entry),
        }
    }

    /// A repository of its own in an ignored folder knows nothing of the rules around it, so each
    /// folder between `start` and `resolved` is asked about too.
    pub(super) fn is_ignored_on_the_way(&self, start: &Path, resolved: &Path) -> bool {
        let mut way = resolved.ancestors().take_while(|step| !start.starts_with(step));
        way.any(|step| self.is_ignored(step, step.is_dir()))
    }

    /// Nothing tells where the other names of a file are, and so whether Git ignores one of them.
    /// Package managers install by hard links, which is why a skill that is all ignored has them.
    pub(super) fn is_untracked_hard_link(&self, file: &Path) -> bool {
        *file != self.folder.resolved.join(&self.entry_name)
            && RegularFile::open_resolved(file).is_ok_and(|opened| opened.has_hard_links())
            && self.ignores.is_tracked(file) == Some(false)
            && !self.is_in_ignored_skill(file)
    }

    fn is_ignored(&self, place: &Path, is_folder: bool) -> bool {
        let entry_file = self.folder.resolved.join(&self.entry_name);
        place != entry_file
            && self.ignores.is_ignored(place, is_folder)
            && !self.is_in_ignored_skill(place)
    }

    /// Whether `place` is in this skill's folder, and Git ignores the skill as a whole.
    fn is_in_ignored_skill(&self, place: &Path) -> bool {
        let entry_file = self.folder.resolved.join(&self.entry_name);
        let is_all_ignored = || self.ignores.is_ignored_with_its_folder(&entry_file);
        place.starts_with(&self.folder.resolved) && *self.is_all_ignored.get_or_init(is_all_ignored)
    }

    pub(super) fn is_of_hidden_skill(&self, path: &Path) -> bool {
        self.hidden.inside(&self.folder, path).is_some()
    }
}
