//! What a person has saved or edited among pinned files. It follows its skill to the next revision,
//! or else is kept in a folder of its own, and they are told of each move.

use std::io;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::folder::{self, Foreign, Written};
use super::lock::SKILLS_FOLDER;
use super::workspace::Listener;
use crate::platform::fs;
use crate::platform::path::PathExt;
use crate::util::text;

const ENTRY_FILE: &str = "SKILL.md";

/// The folder of a revision, and what skillgate wrote there.
pub struct Revision {
    pub folder: PathBuf,
    pub written: Written,
}

/// Moves things to a new numbered folder, which skillgate never empties.
pub struct Keeper<'a> {
    root: &'a Path,
    /// Holds the numbered folders. It is relative to `root`.
    parent: PathBuf,
    /// Made when the first thing is kept.
    folder: Option<PathBuf>,
    listener: &'a dyn Listener,
}

impl<'a> Keeper<'a> {
    pub fn new(root: &'a Path, parent: PathBuf, listener: &'a dyn Listener) -> Self {
        Self { root, parent, folder: None, listener }
    }

    /// Keeps `file`, under the path that it has in `top`.
    pub fn keep(&mut self, top: &Path, file: &Path) -> io::Result<()> {
        let path = file.strip_prefix(top).ok().filter(|path| *path != Path::new(""));
        let path = path.unwrap_or(Path::new(file.file_name().unwrap_or_default()));
        // Two revisions may each have something at this path.
        let folder = match self.folder.take() {
            Some(folder) if is_free(&folder, path) => folder,
            _ => self.create_folder()?,
        };
        let target = self.folder.insert(folder).join(path);
        move_to(file, &target)?;
        tell(self.listener, "kept", path, "is now at", &target);
        Ok(())
    }

    fn create_folder(&self) -> io::Result<PathBuf> {
        let parent = create_real_folders(self.root, &self.parent)?;
        // What is kept may be a secret, so Git mustn't pick it up.
        let ignore_file = parent.join(".gitignore");
        if ignore_file.symlink_metadata().is_err() {
            fs::replace_private(&ignore_file, b"*\n")?;
        }
        let entries = parent.read_dir()?.flatten();
        let numbers = entries.filter_map(|it| it.file_name().to_str()?.parse::<u32>().ok());
        let folder = parent.join((u64::from(numbers.max().unwrap_or(0)) + 1).to_string());
        std::fs::create_dir(&folder)?;
        Ok(folder)
    }
}

impl Revision {
    /// Moves all that is a person's to `next`, and what has no place there to `keeper`. Tells
    /// whether that took away anything that was pinned.
    pub fn hand_over(&self, next: Option<&Self>, keeper: &mut Keeper<'_>) -> io::Result<bool> {
        let mut has_edits = false;
        for Foreign { path, is_edit } in self.written.foreign(&self.folder)? {
            has_edits |= is_edit;
            let file = self.folder.join(&path);
            let place = next.and_then(|next| self.place(&path, &next.written));
            let (Some(next), Some(place)) = (next, place) else {
                keeper.keep(&self.folder, &file)?;
                continue;
            };
            let target = next.folder.join(&place);
            if !is_edit {
                if self.carry(&file, &next.folder, &place, keeper)? {
                    tell(keeper.listener, "carried", &path, "is now at", &target);
                }
            } else if !is_same(&file, &target) {
                keeper.keep(&self.folder, &file)?;
            }
        }
        Ok(has_edits)
    }

    /// Gives `next` a person's files without taking them away from here. They get a second name,
    /// so a change in place reaches both.
    pub fn share(&self, next: &Self, listener: &dyn Listener) -> io::Result<()> {
        for own in self.written.foreign(&self.folder)? {
            let Some(place) = self.place(&own.path, &next.written).filter(|_| !own.is_edit) else {
                self.tell_of(&own.path, listener);
                continue;
            };
            let mut has_shared = false;
            for (entry, path) in self.walk(&own.path, &place) {
                if !entry.file_type().is_dir() && is_free(&next.folder, &path) {
                    let target = next.folder.join(path);
                    std::fs::create_dir_all(target.parent().unwrap_or(&next.folder))?;
                    // What can't be linked stays here until no checkout pins this revision.
                    has_shared |= std::fs::hard_link(entry.path(), &target).is_ok();
                }
            }
            if has_shared {
                tell(listener, "carried", &own.path, "is also at", &next.folder.join(place));
            } else {
                self.tell_of(&own.path, listener);
            }
        }
        Ok(())
    }

    /// Says where something is that stays in this folder.
    pub fn tell_of(&self, path: &Path, listener: &dyn Listener) {
        tell(listener, "kept", path, "stays at", &self.folder.join(path));
    }

    /// A person's file whose place in `next` is taken by something else that is pinned.
    pub fn collision(&self, next: &Written) -> io::Result<Option<PathBuf>> {
        for own in self.written.foreign(&self.folder)?.iter().filter(|own| !own.is_edit) {
            let Some(place) = self.place(&own.path, next) else { continue };
            for (entry, path) in self.walk(&own.path, &place) {
                let is_taken = match next.digest(&path) {
                    Some(digest) => !folder::has_digest(entry.path(), digest),
                    None => !entry.file_type().is_dir() && next.has_folder(&path),
                };
                if is_taken {
                    return Ok(Some(entry.into_path()));
                }
            }
        }
        Ok(None)
    }

    /// Where `path` belongs among the files of `next`. `None` if its skill is gone.
    fn place(&self, path: &Path, next: &Written) -> Option<PathBuf> {
        let top = |slug: &str| Path::new(SKILLS_FOLDER).join(slug);
        let mut skills = self.written.skills.iter();
        let Some((slug, folder)) = skills.find(|(slug, _)| path.starts_with(top(slug))) else {
            return Some(path.to_owned());
        };
        // A new skill with the very same text is this one, renamed.
        let text = self.written.digest(&Path::new(folder).join(ENTRY_FILE));
        let is_renamed = |(new_slug, new_folder): &(&String, &String)| {
            !self.written.skills.contains_key(*new_slug)
                && next.digest(&Path::new(new_folder).join(ENTRY_FILE)) == text
        };
        let (new_slug, new_folder) =
            next.skills.get_key_value(slug).or_else(|| next.skills.iter().find(is_renamed))?;
        Some(match path.strip_prefix(folder) {
            Ok(rest) => join(Path::new(new_folder), rest),
            Err(_) => join(&top(new_slug), path.strip_prefix(top(slug)).ok()?),
        })
    }

    /// Moves `file` to `path` in `next`, and merges folders. Tells whether anything got there.
    fn carry(
        &self,
        file: &Path,
        next: &Path,
        path: &Path,
        keeper: &mut Keeper<'_>,
    ) -> io::Result<bool> {
        let target = next.join(path);
        if is_free(next, path) {
            move_to(file, &target)?;
            return Ok(true);
        }
        let mut has_moved = false;
        if is_folder(file) && is_folder(&target) {
            for entry in file.read_dir()?.collect::<io::Result<Vec<_>>>()? {
                has_moved |=
                    self.carry(&entry.path(), next, &path.join(entry.file_name()), keeper)?;
            }
            std::fs::remove_dir(file)?;
        } else if is_same(file, &target) {
            std::fs::remove_file(file)?;
        } else {
            keeper.keep(&self.folder, file)?;
        }
        Ok(has_moved)
    }

    /// All in and at `path`, each with the path that it gets if `path` goes to `place`.
    fn walk(&self, path: &Path, place: &Path) -> impl Iterator<Item = (DirEntry, PathBuf)> {
        let top = self.folder.join(path);
        WalkDir::new(&top).follow_root_links(false).into_iter().flatten().map(move |entry| {
            let moved = join(place, entry.path().strip_prefix(&top).unwrap_or(Path::new("")));
            (entry, moved)
        })
    }
}

/// Creates each folder of `relative`, and refuses a link, through which a cloned project could
/// have files written anywhere. Returns the last.
pub fn create_real_folders(root: &Path, relative: &Path) -> io::Result<PathBuf> {
    let mut path = root.to_owned();
    for part in relative {
        path.push(part);
        match std::fs::create_dir(&path) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ if !is_folder(&path) => {
                return Err(io::Error::other(format!("{} is a link or a file", path.text())));
            }
            _ => {}
        }
    }
    Ok(path)
}

pub fn tell(listener: &dyn Listener, label: &str, path: &Path, verb: &str, target: &Path) {
    let line = format!("your {} {verb} {}", path.text(), target.text());
    listener.tell(label, &text::escape_controls(&line));
}

fn move_to(file: &Path, target: &Path) -> io::Result<()> {
    let moved = target.parent().map_or(Ok(()), std::fs::create_dir_all);
    moved.and_then(|()| fs::rename(file, target)).map_err(|error| {
        io::Error::other(format!("{} can't be moved to {}: {error}", file.text(), target.text()))
    })
}

/// Whether nothing is at `path` in `folder`, and nothing but folders on the way there.
fn is_free(folder: &Path, path: &Path) -> bool {
    let mut way = path.ancestors().skip(1).map(|above| join(folder, above));
    way.all(|above| is_folder(&above) || above.symlink_metadata().is_err())
        && folder.join(path).symlink_metadata().is_err()
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}

/// Whether both are files with the same bytes, or links with the same target.
fn is_same(one: &Path, other: &Path) -> bool {
    match (one.read_link(), other.read_link()) {
        (Ok(one), Ok(other)) => one == other,
        _ => folder::read(one).is_ok_and(|bytes| folder::read(other).is_ok_and(|it| it == bytes)),
    }
}

/// As [`Path::join`], but with no slash at the end if `rest` is empty.
fn join(start: &Path, rest: &Path) -> PathBuf {
    start.components().chain(rest.components()).collect()
}
