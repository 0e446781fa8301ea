//! Listing the files of a checkout that are the project's own.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::catalog::dependencies::is_dependency_folder;
use crate::document::ignore::Patterns;
use crate::error::Diagnostic;
use crate::platform::fs;

const MAX_DEPTH: usize = 64;
const MAX_ENTRIES: usize = 2_000_000;
const MAX_RULES_BYTES: u64 = 1 << 20;

/// The files that `is_wanted` accepts, relative to `root` and in order, and what couldn't be read.
pub fn list(root: &Path, is_wanted: fn(&Path) -> bool) -> (Vec<PathBuf>, Vec<Diagnostic>) {
    let mut walk = Walk {
        root,
        is_wanted,
        rules: Vec::new(),
        entries: 0,
        files: Vec::new(),
        diagnostics: Vec::new(),
    };
    // The project may be one folder of a repository, whose rules hold in it too.
    if let Some(height) = root.ancestors().position(|folder| folder.join(".git").exists()) {
        let folders: Vec<&Path> = root.ancestors().take(height + 1).collect();
        walk.add_rules(folders[height], ".git/info/exclude");
        for folder in folders[1..].iter().rev() {
            walk.add_rules(folder, ".gitignore");
        }
        walk.files.extend(tracked_despite_rules(root).into_iter().filter(|file| is_wanted(file)));
    }
    walk.visit(root, 0);
    if walk.entries > MAX_ENTRIES {
        let message = format!("has more than {MAX_ENTRIES} entries, and the rest wasn't searched");
        walk.diagnostics.push(Diagnostic::new(root, message, "have Git ignore what is generated"));
    }
    walk.files.sort();
    walk.files.dedup();
    (walk.files, walk.diagnostics)
}

/// The files that were committed although a rule ignores them, as with `git add --force`. Only Git
/// knows those, so without it there are none.
fn tracked_despite_rules(root: &Path) -> Vec<PathBuf> {
    let mut git = Command::new("git");
    // A repository's configuration can name a program for `core.fsmonitor`.
    git.args(["-c", "core.fsmonitor=false", "ls-files", "-z", "--cached", "--ignored"]);
    let Ok(output) = git.arg("--exclude-standard").current_dir(root).output() else {
        return Vec::new();
    };
    let mut files = Vec::new();
    for name in String::from_utf8_lossy(&output.stdout).split_terminator('\0') {
        let file = PathBuf::from(name);
        let is_installed = file
            .ancestors()
            .any(|folder| folder.file_name().is_some() && is_dependency_folder(&root.join(folder)));
        if root.join(&file).is_file() && !is_installed {
            files.push(file);
        }
    }
    files
}

struct Walk<'root> {
    root: &'root Path,
    is_wanted: fn(&Path) -> bool,
    /// The ignore files that hold in the current folder, outermost first, each with its own folder.
    rules: Vec<(PathBuf, Patterns)>,
    entries: usize,
    files: Vec<PathBuf>,
    diagnostics: Vec<Diagnostic>,
}

impl Walk<'_> {
    fn visit(&mut self, folder: &Path, depth: usize) {
        let outer_rules = self.rules.len();
        self.add_rules(folder, ".gitignore");
        if let Err(error) = self.visit_entries(folder, depth) {
            let message = format!("wasn't searched for skills: {error}");
            self.diagnostics.push(Diagnostic::new(
                folder,
                message,
                "have Git ignore it if it has none",
            ));
        }
        self.rules.truncate(outer_rules);
    }

    fn visit_entries(&mut self, folder: &Path, depth: usize) -> io::Result<()> {
        if depth > MAX_DEPTH {
            return Err(io::Error::other(format!("it lies more than {MAX_DEPTH} folders deep")));
        }
        for entry in folder.read_dir()? {
            self.entries += 1;
            if self.entries > MAX_ENTRIES {
                break;
            }
            let entry = entry?;
            let path = entry.path();
            if !entry.file_type()?.is_dir() {
                if (self.is_wanted)(&path) && !self.is_ignored(&path, false) {
                    self.files.extend(path.strip_prefix(self.root).map(Path::to_owned));
                }
            } else if !self.is_ignored(&path, true) && !is_foreign(&path) {
                self.visit(&path, depth + 1);
            }
        }
        Ok(())
    }

    fn add_rules(&mut self, folder: &Path, name: &str) {
        let path = folder.join(name);
        match fs::read_optional(&path, MAX_RULES_BYTES) {
            Ok(Some(bytes)) => {
                let patterns = Patterns::parse(&String::from_utf8_lossy(&bytes));
                self.rules.push((folder.to_owned(), patterns));
            }
            Ok(None) => {}
            Err(error) => self.diagnostics.push(Diagnostic::unreadable(&path, &error)),
        }
    }

    /// As in Git, the innermost file with a matching pattern decides.
    fn is_ignored(&self, path: &Path, is_folder: bool) -> bool {
        for (folder, patterns) in self.rules.iter().rev() {
            if let Ok(below) = path.strip_prefix(folder)
                && let Some(verdict) = patterns.verdict(below, is_folder)
            {
                return verdict;
            }
        }
        false
    }
}

/// Whether `folder` is Git's own, holds installed dependencies, or is a worktree, which would show
/// each file a second time. A submodule is none of these.
fn is_foreign(folder: &Path) -> bool {
    if folder.ends_with(".git") || is_dependency_folder(folder) {
        return true;
    }
    let Ok(Some(link)) = fs::read_optional(&folder.join(".git"), 4_096) else { return false };
    let link = String::from_utf8_lossy(&link);
    Path::new(link.trim()).parent().is_some_and(|parent| parent.ends_with("worktrees"))
}
