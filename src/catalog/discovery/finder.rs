//! Adding the secondary, pinned and personal places to a layout, in small steps.

use std::collections::{HashSet, btree_set};
use std::path::{Path, PathBuf};

use super::draft::Draft;
use super::globs::GlobSearch;
use super::layout::{Layout, Precedence};
use super::marketplaces::{self, Listing, MARKETPLACE_FILE};
use super::plugins::{self, PLUGIN_FILE};
use super::wanted::{Content, SUBMODULE_FIX, Wanted, is_empty_folder};
use super::{primary, sources, sparse};
use crate::error::Diagnostic;
use crate::hosts::folders;
use crate::platform::clock::Moment;
use crate::platform::path::PathExt;
use crate::project::{Home, Project};
use crate::settings::Settings;

pub struct Finder {
    pub draft: Draft,
    /// What remains to be done, last first. Places are added in order of precedence.
    tasks: Vec<Task>,
    /// The files of the marketplaces and the folders of the plugins that have been read.
    seen: HashSet<PathBuf>,
    /// The folders that `skills.paths` names outright, which have had their warning if empty.
    named: HashSet<PathBuf>,
}

enum Task {
    /// Look for other hosts' folders and for manifests in this folder.
    Conventions(PathBuf),
    Marketplace(PathBuf),
    ListedPlugin(Box<Listing>),
    /// Add the plugin in this folder if it has a manifest and no marketplace has listed it.
    Plugin(PathBuf),
    Add(Wanted),
    StartGlob(Wanted, Purpose),
    Glob(Box<GlobSearch>, Purpose),
    UseMatches(Wanted, Purpose, btree_set::IntoIter<PathBuf>),
    Sources,
    Personal(Home),
    ReadSubmodules(PathBuf),
    CheckSubmodule(PathBuf),
    CheckSparse,
}

/// What the matches of a glob are.
#[derive(Clone, Copy)]
enum Purpose {
    Places,
    Plugins,
    /// The entries of a personal folder, which are often links into a repository of dotfiles.
    LinkedSkills,
}

impl Layout {
    /// Finds the whole layout at once. For commands, which have no event loop to hold up.
    pub fn find(project: &Project, settings: &Settings) -> Self {
        // The time matters only for stamps, which aren't kept.
        let now = Moment { unix_ms: 0, monotonic: std::time::Duration::ZERO };
        let mut finder = Finder::new(primary::find(project, settings), project, settings, now);
        while finder.step(project, settings) {}
        finder.draft.layout
    }
}

impl Finder {
    pub fn new(primary: Layout, project: &Project, settings: &Settings, now: Moment) -> Self {
        let mut tasks = Vec::from_iter(project.root.clone().map(Task::Conventions));
        let mut named = HashSet::new();
        for content in [Content::Skills, Content::Agents] {
            for wanted in Wanted::from_settings(content, project, settings) {
                if wanted.is_glob() {
                    tasks.push(Task::StartGlob(wanted, Purpose::Places));
                } else if content == Content::Agents {
                    tasks.push(Task::Add(wanted));
                } else {
                    named.insert(wanted.path());
                }
            }
        }
        tasks.extend(project.root.clone().map(Task::ReadSubmodules));
        tasks.extend([Task::CheckSparse, Task::Sources]);
        if settings.policy.skillgate.skills.personal {
            tasks.extend(project.home.clone().map(Task::Personal));
        }
        tasks.reverse();
        Self { draft: Draft::new(primary, now), tasks, seen: HashSet::new(), named }
    }

    /// Does a small piece of the work, and tells whether there was any.
    pub fn step(&mut self, project: &Project, settings: &Settings) -> bool {
        let Some(task) = self.tasks.pop() else { return false };
        let next = self.run(task, project, settings);
        self.tasks.extend(next.into_iter().rev());
        true
    }

    /// Runs a task, and returns those that come before all that remain.
    fn run(&mut self, task: Task, project: &Project, settings: &Settings) -> Vec<Task> {
        let draft = &mut self.draft;
        match task {
            Task::Conventions(root) => return conventions(draft, &root),
            Task::Marketplace(file) => {
                if self.seen.insert(file.clone()) {
                    let listings = marketplaces::read(draft, &file).into_iter();
                    return listings.map(|it| Task::ListedPlugin(Box::new(it))).collect();
                }
            }
            Task::ListedPlugin(listing) => {
                if let Some(root) = plugins::locate(draft, &listing) {
                    return self.add_plugin(root, Some(&listing));
                }
            }
            Task::Plugin(folder) => {
                if draft.has_manifest(&folder.join(PLUGIN_FILE))
                    && let Ok(root) = folder.resolve()
                    && !self.seen.contains(&root)
                {
                    return self.add_plugin(root, None);
                }
            }
            Task::Add(wanted) => draft.add(&wanted),
            Task::StartGlob(wanted, purpose) => {
                let content = wanted.content;
                match GlobSearch::new(wanted) {
                    Ok(search) => return vec![Task::Glob(Box::new(search), purpose)],
                    Err(diagnostic) => draft.report(content, diagnostic),
                }
            }
            Task::Glob(mut search, purpose) => {
                if search.step(draft) {
                    return vec![Task::Glob(search, purpose)];
                }
                let GlobSearch { wanted, matches, .. } = *search;
                if matches.is_empty() && wanted.mention.is_some() {
                    draft.report(wanted.content, wanted.missing());
                }
                return vec![Task::UseMatches(wanted, purpose, matches.into_iter())];
            }
            Task::UseMatches(wanted, purpose, mut matches) => {
                if let Some(path) = matches.next() {
                    let mut tasks = Vec::from_iter(use_match(draft, &wanted, purpose, path));
                    tasks.push(Task::UseMatches(wanted, purpose, matches));
                    return tasks;
                }
            }
            Task::CheckSparse => sparse::report(draft, project, settings),
            Task::Sources => sources::add(draft, project, settings),
            Task::Personal(home) => return personal(draft, &home),
            Task::ReadSubmodules(root) => return submodules(draft, &root),
            Task::CheckSubmodule(folder) if self.named.contains(&folder) => {}
            Task::CheckSubmodule(folder) => check_submodule(draft, &folder),
        }
        Vec::new()
    }

    fn add_plugin(&mut self, root: PathBuf, listing: Option<&Listing>) -> Vec<Task> {
        let mut tasks = Vec::new();
        for wanted in plugins::places(&mut self.draft, &root, listing) {
            let is_whole_project = self.draft.layout.root() == Some(&wanted.path());
            let is_one_skill = wanted.content == Content::Skills && root.join("SKILL.md").is_file();
            if is_whole_project && !is_one_skill {
                // What lies directly in it is enough, and the whole project may be very large.
                let glob = if wanted.content == Content::Skills { "*/SKILL.md" } else { "*.md" };
                let wanted = Wanted { written: glob.to_owned(), ..wanted };
                tasks.push(Task::StartGlob(wanted, Purpose::Places));
            } else {
                tasks.push(Task::Add(wanted));
            }
        }
        self.seen.insert(root);
        tasks
    }
}

fn conventions(draft: &mut Draft, root: &Path) -> Vec<Task> {
    for folder in folders::SECONDARY_SKILLS.iter().copied() {
        draft.add(&Wanted::new(Content::Skills, root, folder));
    }
    let mut tasks = Vec::new();
    let marketplace = root.join(MARKETPLACE_FILE);
    let has_marketplace = draft.has_manifest(&marketplace);
    if has_marketplace {
        tasks.push(Task::Marketplace(marketplace));
    }
    tasks.push(Task::Plugin(root.to_owned()));
    tasks
        .extend(marketplaces::from_claude_settings(draft, root).into_iter().map(Task::Marketplace));
    if !has_marketplace && draft.look_at(&root.join("plugins")) {
        let wanted = Wanted::new(Content::Skills, root, "plugins/*");
        tasks.push(Task::StartGlob(wanted, Purpose::Plugins));
    }
    tasks
}

fn use_match(draft: &mut Draft, wanted: &Wanted, purpose: Purpose, path: PathBuf) -> Option<Task> {
    match purpose {
        Purpose::Places => draft.add_match(wanted, &path),
        Purpose::Plugins => return Some(Task::Plugin(path)),
        Purpose::LinkedSkills => draft.layout.boundary.admit(&path.parent()?.resolve().ok()?),
    }
    None
}

fn personal(draft: &mut Draft, home: &Home) -> Vec<Task> {
    let own = |base: &Path, written: &str| Wanted {
        precedence: Precedence::Personal,
        may_leave_project: true,
        ..Wanted::new(Content::Skills, base, written)
    };
    let mut tasks = Vec::new();
    for path in folders::personal_skills(home) {
        if draft.look_at(&path) && path.is_dir() {
            tasks.push(Task::Add(own(&path, "")));
            tasks.push(Task::StartGlob(own(&path, "*/SKILL.md"), Purpose::LinkedSkills));
        }
    }
    tasks
}

fn submodules(draft: &mut Draft, root: &Path) -> Vec<Task> {
    let Ok(Some(text)) = draft.read_text(&root.join(".gitmodules")) else { return Vec::new() };
    let settings = text.lines().filter_map(|line| line.split_once('='));
    let paths = settings.filter(|(key, _)| key.trim() == "path");
    paths.map(|(_, path)| Task::CheckSubmodule(root.join(path.trim().trim_matches('"')))).collect()
}

/// Reports a submodule that isn't checked out, if skills were looked for in it.
fn check_submodule(draft: &mut Draft, folder: &Path) {
    let is_searched = draft.layout.covers_skill(folder) || draft.globbed.contains(folder);
    if is_searched && draft.look_at(folder) && is_empty_folder(folder) {
        let diagnostic = Diagnostic::new(folder, "is an empty submodule", SUBMODULE_FIX);
        draft.report(Content::Skills, diagnostic);
    }
}
