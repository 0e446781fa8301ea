//! Finding every skill, agent and command in a checkout, wherever it lies. This reads the whole
//! repository at once, so it is for commands and never for the server.

mod recognize;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ignore::{DirEntry, WalkBuilder};

pub use self::recognize::{Kind, SUPPORT_FOLDERS, is_supporting, may_be_wanted};
use super::agents::places;
use super::discovery::Layout;
use super::entry::{is_dependency_folder, is_hidden, is_visible_in};
use super::skills::is_entry_file;
use crate::error::Diagnostic;
use crate::git;
use crate::platform::fs;

/// What a checkout holds.
pub struct Repository {
    /// In order of path.
    pub files: Vec<FoundFile>,
    /// The folders that couldn't be searched.
    pub diagnostics: Vec<Diagnostic>,
}

/// A `SKILL.md`, or the file of an agent or a command. Its paths are relative to the root.
pub struct FoundFile {
    pub kind: Kind,
    pub path: PathBuf,
    /// The folder to name in the settings to have it served. It is empty for a file in the root.
    pub folder: PathBuf,
    /// What its path suggests that it is, such as "test fixtures", if not meant for use.
    pub sample: Option<&'static str>,
}

impl FoundFile {
    /// The name of a skill's folder, or that of another file without its extension.
    pub fn name(&self) -> String {
        let name = match self.kind {
            Kind::Skill => parent(&self.path).file_name().or(self.path.file_name()),
            Kind::Agent | Kind::Command => self.path.file_stem(),
        };
        name.unwrap_or_default().to_string_lossy().into_owned()
    }
}

/// Searches all of `root` but what Git ignores, installed dependencies and other worktrees. Links to
/// folders aren't followed.
pub fn walk(root: &Path) -> Repository {
    let (paths, diagnostics) = list_files(root, recognize::may_be_wanted);
    let skills = SkillFolders::find(root, &paths);
    let mut files = Vec::new();
    for path in paths {
        let folder = parent(&path);
        if is_entry_file(&path) && skills.all.contains(folder) {
            let outermost = skills.outermost(folder).unwrap_or(folder);
            let (folder, sample) =
                (skills.folder_for(outermost), recognize::sample_skill(outermost));
            files.push(FoundFile { kind: Kind::Skill, path, folder, sample });
        } else if skills.outermost(folder).is_none()
            && let Some((kind, folder)) = recognize::agent_or_command(root, &path)
        {
            let sample = recognize::sample_folder(&folder);
            files.push(FoundFile { kind, path, folder, sample });
        }
    }
    Repository { files, diagnostics }
}

/// Whether the server's search for agents reaches the file at the absolute `path`.
pub fn covers_agent(layout: &Layout, path: &Path) -> bool {
    places::roots(layout).iter().any(|root| is_visible_in(&root.path, path))
}

/// The folder of each skill in a checkout.
struct SkillFolders<'root> {
    root: &'root Path,
    all: BTreeSet<PathBuf>,
    /// Those that are samples, and lie in no other skill.
    samples: Vec<PathBuf>,
}

impl<'root> SkillFolders<'root> {
    fn find(root: &'root Path, paths: &[PathBuf]) -> Self {
        let entry_files = paths.iter().filter(|path| recognize::is_skill(root, path));
        let all = entry_files.map(|path| parent(path).to_owned()).collect();
        let mut skills = Self { root, all, samples: Vec::new() };
        for skill in &skills.all {
            if skills.outermost(skill) == Some(skill) && recognize::sample_skill(skill).is_some() {
                skills.samples.push(skill.clone());
            }
        }
        skills
    }

    /// The highest skill that serves the files of `folder` as its own.
    fn outermost<'path>(&self, folder: &'path Path) -> Option<&'path Path> {
        reaching_folders(folder).into_iter().rfind(|above| self.all.contains(*above))
    }

    /// The widest folder that serves `skill` and isn't mostly something else: one named `skills`,
    /// or else its parent, or else its own. It brings no samples with it, unless `skill` is one.
    fn folder_for(&self, skill: &Path) -> PathBuf {
        let reaching = reaching_folders(skill);
        let above = reaching.get(1..).unwrap_or_default();
        let is_sample = recognize::sample_skill(skill).is_some();
        let fits = |folder: &Path| {
            if is_sample {
                recognize::sample_folder(folder).is_some()
            } else {
                !self.samples.iter().any(|sample| is_visible_in(folder, sample))
            }
        };
        if let Some(named) = above.iter().rfind(|it| it.ends_with("skills") && fits(it)) {
            return named.to_path_buf();
        }
        match above.first() {
            Some(parent) if fits(parent) && self.holds_mostly_skills(parent) => {
                parent.to_path_buf()
            }
            _ => skill.to_owned(),
        }
    }

    fn holds_mostly_skills(&self, folder: &Path) -> bool {
        let (mut skills, mut others) = (0, 0);
        for entry in self.root.join(folder).read_dir().into_iter().flatten().flatten() {
            if self.all.contains(&folder.join(entry.file_name())) {
                skills += 1;
            } else if entry.file_type().is_ok_and(|file_type| file_type.is_dir()) {
                others += 1;
            }
        }
        skills > others
    }
}

/// `folder` and those above it from which the server would get to it, nearest first. The server
/// enters no hidden folder, and never searches the root.
fn reaching_folders(folder: &Path) -> Vec<&Path> {
    let mut folders = Vec::new();
    for above in folder.ancestors() {
        let Some(name) = above.file_name() else { break };
        folders.push(above);
        if is_hidden(name) {
            break;
        }
    }
    folders
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

const MAX_DEPTH: usize = 64;
const MAX_ENTRIES: usize = 2_000_000;

/// The files that `is_wanted` accepts, relative to `root` and in order, and what couldn't be read.
fn list_files(root: &Path, is_wanted: fn(&Path) -> bool) -> (Vec<PathBuf>, Vec<Diagnostic>) {
    // The project may be one folder of a repository, whose rules hold in it too.
    let is_in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
    let mut files = if is_in_repository { tracked_despite_rules(root) } else { Vec::new() };
    files.retain(|file| is_wanted(file));

    let is_folder = |entry: &DirEntry| entry.file_type().is_some_and(|it| it.is_dir());
    let mut walk = WalkBuilder::new(root);
    walk.hidden(false).ignore(false).git_global(false).max_depth(Some(MAX_DEPTH + 1));
    walk.parents(is_in_repository).require_git(is_in_repository);
    walk.filter_entry(move |entry| !(is_folder(entry) && is_foreign(entry.path())));
    let mut diagnostics = Vec::new();
    for (count, entry) in walk.build().enumerate() {
        if count > MAX_ENTRIES {
            let message =
                format!("has more than {MAX_ENTRIES} entries, and the rest wasn't searched");
            diagnostics.push(Diagnostic::new(root, message, "have Git ignore what is generated"));
            break;
        }
        match entry {
            Ok(entry) if !is_folder(&entry) && is_wanted(entry.path()) => {
                files.extend(entry.path().strip_prefix(root).map(Path::to_owned));
            }
            Ok(entry) if is_folder(&entry) && entry.depth() > MAX_DEPTH => {
                let cause = format!("it lies more than {MAX_DEPTH} folders deep");
                diagnostics.push(not_searched(entry.path(), &cause));
            }
            Err(ignore::Error::WithPath { path, err }) => {
                let cause = err.io_error().map(|error| error.kind().to_string());
                diagnostics.extend(cause.map(|cause| not_searched(&path, &cause)));
            }
            Ok(_) | Err(_) => {}
        }
    }
    files.sort();
    files.dedup();
    (files, diagnostics)
}

fn not_searched(folder: &Path, cause: &str) -> Diagnostic {
    let message = format!("wasn't searched for skills: {cause}");
    Diagnostic::new(folder, message, "have Git ignore it if it has none")
}

/// The files that were committed although a rule ignores them, as with `git add --force`. Only Git
/// knows those, so without it there are none.
fn tracked_despite_rules(root: &Path) -> Vec<PathBuf> {
    let names = git::list_files(root, &["--cached", "--ignored", "--exclude-standard"]);
    let mut files = Vec::new();
    for name in names.unwrap_or_default() {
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
