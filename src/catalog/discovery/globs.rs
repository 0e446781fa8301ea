//! Finding what a glob matches, in small steps. Only the folders that it leads through are read.

use std::collections::{BTreeSet, VecDeque};
use std::fs::{DirEntry, ReadDir};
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

pub struct GlobSearch {
    pub wanted: Wanted,
    parts: Vec<Part>,
    /// The paths to go on from, nearest first, each with the position of its next part.
    unvisited: VecDeque<(PathBuf, usize)>,
    /// The folder that is being read, and the position of the part that its entries must match.
    open: Option<(ReadDir, usize)>,
    folders_read: usize,
    entries_read: usize,
    pub matches: BTreeSet<PathBuf>,
}

impl GlobSearch {
    pub fn new(wanted: Wanted) -> Result<Self, Diagnostic> {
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
        let unvisited = VecDeque::from([(wanted.base.clone(), 0)]);
        let matches = BTreeSet::new();
        Ok(Self { wanted, parts, unvisited, open: None, folders_read: 0, entries_read: 0, matches })
    }

    /// Does a small piece of the search, and tells whether any remains.
    pub fn step(&mut self, draft: &mut Draft) -> bool {
        if let Some((mut entries, position)) = self.open.take() {
            for _ in 0..ENTRIES_PER_STEP {
                let Some(entry) = entries.next() else { return true };
                self.entries_read += 1;
                if let Ok(entry) = entry {
                    self.consider(&entry, position);
                }
            }
            if self.entries_read < MAX_ENTRIES {
                self.open = Some((entries, position));
            } else {
                self.report_limit(draft);
            }
            return true;
        }
        let Some((path, position)) = self.unvisited.pop_front() else { return false };
        if !draft.look_at(&path) {
            return true;
        }
        if self.wanted.mention.is_some() {
            draft.globbed.insert(path.clone());
        }
        match self.parts.get(position) {
            None => {
                let content = self.wanted.content;
                let is_skill = content == Content::Skills && path.ends_with("SKILL.md");
                if is_skill || can_hold(content, &path) {
                    self.matches.insert(path);
                }
            }
            Some(Part::Name(name)) => self.unvisited.push_front((path.join(name), position + 1)),
            Some(Part::Pattern(_)) => self.open_folder(&path, position, draft),
            Some(Part::AnyFolders) => {
                self.open_folder(&path, position, draft);
                self.unvisited.push_front((path, position + 1));
            }
        }
        true
    }

    fn open_folder(&mut self, folder: &Path, position: usize, draft: &mut Draft) {
        if self.folders_read >= MAX_FOLDERS || self.entries_read >= MAX_ENTRIES {
            return self.report_limit(draft);
        }
        let Ok(resolved) = folder.resolve() else { return };
        if !resolved.is_dir() || draft.layout.boundary.is_secret(&resolved) {
            return;
        }
        if !self.wanted.may_leave_project && !draft.is_in_project(&resolved) {
            let diagnostic = Diagnostic::new(folder, "leads outside the project", "move it inside");
            return draft.report(self.wanted.content, diagnostic);
        }
        self.folders_read += 1;
        match folder.read_dir() {
            Ok(entries) => self.open = Some((entries, position)),
            Err(error) if fs::is_absent(&error) => {}
            Err(error) => draft.report(self.wanted.content, Diagnostic::unreadable(folder, &error)),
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

    fn report_limit(&self, draft: &mut Draft) {
        let fault = format!(
            "leads through more than {MAX_FOLDERS} folders or {MAX_ENTRIES} entries, and the rest aren't searched"
        );
        draft.report(self.wanted.content, self.wanted.diagnostic(&fault, "make it narrower"));
    }
}
