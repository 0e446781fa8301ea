//! Finding what a glob matches. Only the folders that it leads through are read.

use std::collections::{BTreeSet, VecDeque};
use std::fs::DirEntry;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

use super::draft::{Draft, can_hold};
use super::wanted::{Content, Wanted};
use crate::catalog::entry::is_hidden;
use crate::catalog::is_dependency_folder;
use crate::error::Diagnostic;
use crate::platform::fs;
use crate::platform::path::PathExt;

/// How many folders and entries are read for one glob.
const MAX_FOLDERS: usize = 10_000;
const MAX_ENTRIES: usize = 200_000;
/// How many entries count as one step of a search that has a limit.
const ENTRIES_PER_STEP: usize = 32;

/// As in a shell, only a dot matches a leading dot.
const OPTIONS: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

/// What stands between two slashes of a glob.
enum Part {
    Name(PathBuf),
    Pattern(Pattern),
    /// `**`
    AnyFolders,
}

struct GlobSearch<'a> {
    draft: &'a mut Draft,
    wanted: &'a Wanted,
    parts: Vec<Part>,
    /// The paths to go on from, nearest first, each with the position of its next part.
    unvisited: VecDeque<(PathBuf, usize)>,
    folders_read: usize,
    entries_read: usize,
}

/// The places that the glob in `wanted` matches. What is wrong with it is reported.
pub fn matches(draft: &mut Draft, wanted: &Wanted) -> BTreeSet<PathBuf> {
    let parts = match parts_of(wanted) {
        Ok(parts) => parts,
        Err(diagnostic) => {
            draft.report(wanted.content, diagnostic);
            return BTreeSet::new();
        }
    };
    let unvisited = VecDeque::from([(wanted.base.clone(), 0)]);
    let matches =
        GlobSearch { draft, wanted, parts, unvisited, folders_read: 0, entries_read: 0 }.run();
    if matches.is_empty() && wanted.mention.is_some() {
        draft.report(wanted.content, wanted.missing());
    }
    matches
}

fn parts_of(wanted: &Wanted) -> Result<Vec<Part>, Diagnostic> {
    let mut parts = Vec::new();
    for part in Path::new(&wanted.written) {
        let part = part.to_string_lossy();
        if part == "**" {
            parts.push(Part::AnyFolders);
        } else if part.contains(['*', '?', '[']) {
            let pattern = Pattern::new(&part).map_err(|error| {
                wanted.diagnostic(&format!("is no glob: {}", error.msg), "correct it")
            })?;
            parts.push(Part::Pattern(pattern));
        } else if part != "." {
            parts.push(Part::Name(PathBuf::from(&*part)));
        }
    }
    // A folder is served with all that is below it anyway.
    while matches!(parts.last(), Some(Part::AnyFolders)) {
        parts.pop();
    }
    Ok(parts)
}

impl GlobSearch<'_> {
    fn run(mut self) -> BTreeSet<PathBuf> {
        let mut matches = BTreeSet::new();
        while let Some((path, position)) = self.unvisited.pop_front()
            && self.draft.take_step()
        {
            if !self.draft.look_at(&path) {
                continue;
            }
            if self.wanted.mention.is_some() {
                self.draft.globbed.insert(path.clone());
            }
            match self.parts.get(position) {
                None => {
                    let content = self.wanted.content;
                    let is_skill = content == Content::Skills && path.ends_with("SKILL.md");
                    if is_skill || can_hold(content, &path) {
                        matches.insert(path);
                    }
                }
                Some(Part::Name(name)) => {
                    self.unvisited.push_front((path.join(name), position + 1));
                }
                Some(Part::Pattern(_)) => self.read_folder(&path, position),
                Some(Part::AnyFolders) => {
                    self.read_folder(&path, position);
                    self.unvisited.push_front((path, position + 1));
                }
            }
        }
        matches
    }

    /// Goes on from the entries of `folder` that match the part at `position`.
    fn read_folder(&mut self, folder: &Path, position: usize) {
        if self.folders_read >= MAX_FOLDERS || self.entries_read >= MAX_ENTRIES {
            return self.report_limit();
        }
        let (Ok(resolved), content) = (folder.resolve(), self.wanted.content) else { return };
        if !resolved.is_dir() || self.draft.layout.boundary.is_secret(&resolved) {
            return;
        }
        if !self.wanted.may_leave_project && !self.draft.is_in_project(&resolved) {
            let diagnostic = Diagnostic::new(folder, "leads outside the project", "move it inside");
            return self.draft.report(content, diagnostic);
        }
        self.folders_read += 1;
        let entries = match folder.read_dir() {
            Ok(entries) => entries,
            Err(error) if fs::is_absent(&error) => return,
            Err(error) => {
                return self.draft.report(content, Diagnostic::unreadable(folder, &error));
            }
        };
        for entry in entries.flatten() {
            self.entries_read += 1;
            if self.entries_read > MAX_ENTRIES {
                return self.report_limit();
            }
            if self.entries_read.is_multiple_of(ENTRIES_PER_STEP) && !self.draft.take_step() {
                return;
            }
            self.consider(&entry, position);
        }
    }

    fn consider(&mut self, entry: &DirEntry, position: usize) {
        let (name, Ok(file_type)) = (entry.file_name(), entry.file_type()) else { return };
        let next = match &self.parts[position] {
            Part::Pattern(pattern) if pattern.matches_with(&name.to_string_lossy(), OPTIONS) => {
                position + 1
            }
            // It follows no links, which could loop.
            Part::AnyFolders if file_type.is_dir() && !is_hidden(&name) => position,
            _ => return,
        };
        let path = entry.path();
        let is_dead_end = file_type.is_file() && next < self.parts.len();
        if !is_dead_end && name != ".git" && !is_dependency_folder(&path) {
            self.unvisited.push_back((path, next));
        }
    }

    fn report_limit(&mut self) {
        let fault = format!(
            "leads through more than {MAX_FOLDERS} folders or {MAX_ENTRIES} entries, and the rest aren't searched"
        );
        self.draft.report(self.wanted.content, self.wanted.diagnostic(&fault, "make it narrower"));
    }
}
