//! A layout that is being found, and the stamps of all that it depends on.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::wanted::{Content, SUBMODULE_FIX, Wanted, is_empty_folder};
use super::{Layout, Owner, Place};
use crate::catalog::boundary::{MAX_DOCUMENT_BYTES, ReadError, is_markdown, is_toml};
use crate::catalog::entry::is_visible_in;
use crate::document::{self, Node};
use crate::error::Diagnostic;
use crate::git::sparse;
use crate::platform::clock::Moment;
use crate::platform::path::PathExt;
use crate::platform::stamp::{FileStamps, Stamp};

/// The most skills folders, and the most places of agents or of commands.
const MAX_PLACES: usize = 2_000;

pub struct Draft {
    pub layout: Layout,
    /// While these stay the same, so does the layout. An entry that comes or goes changes the
    /// stamp of its folder, so most absent paths need none of their own.
    pub stamps: FileStamps,
    /// The paths that are in `stamps`.
    stamped: HashSet<PathBuf>,
    /// The files of the marketplaces and the folders of the plugins that have been read.
    pub seen: HashSet<PathBuf>,
    /// The paths that the globs in the settings have led through.
    pub globbed: HashSet<PathBuf>,
    /// The places that were looked for in vain. A sparse checkout may leave them out.
    pub missing: Vec<(Content, PathBuf)>,
    /// For a search that mustn't take long, how many more places it may look at.
    steps_left: Option<usize>,
}

impl Draft {
    pub fn new(layout: Layout, max_steps: Option<usize>, now: Moment) -> Self {
        let (stamped, seen, globbed, missing) = Default::default();
        let stamps = FileStamps::new(now);
        Self { layout, stamps, stamped, seen, globbed, missing, steps_left: max_steps }
    }

    /// Counts a step of the search, and tells whether it may be taken.
    pub fn take_step(&mut self) -> bool {
        self.steps_left = self.steps_left.map(|left| left.saturating_sub(1));
        !self.has_stopped()
    }

    /// Whether a search with a limit has reached that, or a place that holds agents.
    pub fn has_stopped(&self) -> bool {
        self.steps_left.is_some_and(|left| left == 0 || !self.layout.agents.is_empty())
    }

    /// Stamps `path` and the folders on the way to it, and tells whether there is such an entry.
    /// It must come before `path` is read, so that no change falls in between.
    pub fn look_at(&mut self, path: &Path) -> bool {
        let top = match self.layout.root() {
            Some(root) if path.starts_with(root) => root,
            _ => path.parent().unwrap_or(path),
        };
        let way: Vec<&Path> = path.ancestors().take_while(|it| it.starts_with(top)).collect();
        for (depth, step) in way.into_iter().rev().enumerate() {
            if self.stamped.contains(step) {
                continue;
            }
            if depth > 0 && step.symlink_metadata().is_err() {
                return false;
            }
            self.stamps.record(step);
            self.stamped.insert(step.to_owned());
        }
        true
    }

    pub fn is_in_project(&self, resolved: &Path) -> bool {
        self.layout.root().is_some_and(|root| resolved.starts_with(root))
    }

    pub fn report(&mut self, content: Content, diagnostic: Diagnostic) {
        let diagnostics = match content {
            Content::Skills => &mut self.layout.diagnostics,
            Content::Agents | Content::Commands => &mut self.layout.agent_diagnostics,
        };
        if diagnostics.last() != Some(&diagnostic) {
            diagnostics.push(diagnostic);
        }
    }

    /// Reports what keeps a whole plugin or marketplace from being served.
    pub fn report_for_all(&mut self, diagnostic: Diagnostic) {
        self.report(Content::Skills, diagnostic.clone());
        self.report(Content::Agents, diagnostic);
    }

    /// The text of a file in the project that says where things are, or `None` if it is absent.
    pub fn read_text(&mut self, file: &Path) -> Result<Option<String>, Diagnostic> {
        if !self.look_at(file) {
            return Ok(None);
        }
        let boundary = &self.layout.boundary;
        let text = match file.resolve() {
            Ok(resolved)
                if self.is_in_project(&resolved)
                    && !boundary.is_secret(&resolved)
                    && resolved.extension() == file.extension() =>
            {
                boundary.read_resolved_document(&resolved, file)
            }
            Ok(_) => Err(ReadError::Escape),
            Err(error) => Err(ReadError::from_io(file, &error)),
        };
        match text {
            Ok(text) => Ok(Some(text)),
            Err(error) => error.warning(file).map_or(Ok(None), Err),
        }
    }

    /// Whether [`Self::read_json`] finds something at `file`.
    pub fn has_manifest(&mut self, file: &Path) -> bool {
        self.look_at(file) || sparse::is_left_out(file)
    }

    /// A manifest gives the names that rules go by, so it counts even if it isn't checked out.
    pub fn read_json(&mut self, file: &Path) -> Result<Option<Node>, Diagnostic> {
        let text = match self.read_text(file)? {
            Some(text) => text,
            None => match sparse::read_left_out(file, MAX_DOCUMENT_BYTES) {
                Ok(Some(bytes)) => document::decode_lossy(&bytes).text,
                Ok(None) => return Ok(None),
                Err(mut diagnostic) => {
                    let owner = file.ancestors().nth(2).unwrap_or(file);
                    self.layout.unknown_plugin_roots.push(owner.to_owned());
                    diagnostic.message +=
                        ", so a rule that may mean its plugins hides all skills there";
                    return Err(diagnostic);
                }
            },
        };
        let parsed = document::json::parse(document::without_bom(&text));
        parsed.map(Some).map_err(|error| error.in_file(file))
    }

    /// Adds the place that `wanted` names, or reports why it can't be served.
    pub fn add(&mut self, wanted: &Wanted) {
        let path = wanted.path();
        if !self.look_at(&path) || !(path.exists() || path.is_symlink()) {
            if wanted.mention.is_some() {
                self.report(wanted.content, wanted.missing());
            }
            return self.missing.push((wanted.content, path));
        }
        if wanted.mention.is_some() && is_empty_folder(&path) {
            self.report(wanted.content, wanted.diagnostic("is empty", SUBMODULE_FIX));
        }
        self.add_match(wanted, &path);
    }

    /// Adds `path`, which exists, as `wanted` says.
    pub fn add_match(&mut self, wanted: &Wanted, path: &Path) {
        let path = if wanted.content == Content::Skills && path.ends_with("SKILL.md") {
            path.parent().unwrap_or(path)
        } else {
            path
        };
        if let Err(diagnostic) = self.try_add(wanted, path) {
            self.report(wanted.content, diagnostic);
        }
    }

    fn try_add(&mut self, wanted: &Wanted, path: &Path) -> Result<(), Diagnostic> {
        let resolved = path.resolve().map_err(|error| Diagnostic::unreadable(path, &error))?;
        if wanted.content == Content::Skills && self.layout.root() == Some(&resolved) {
            let file = resolved.join("SKILL.md");
            if file.is_file() {
                let message = "lies in the project's root, which is never served as a skill";
                return Err(Diagnostic::new(
                    &file,
                    message,
                    "move the skill to a folder in skills",
                ));
            }
            return Err(wanted.diagnostic("is the whole project", "name a folder in it"));
        }
        let is_known = wanted.content == Content::Skills && self.layout.covers_skill(&resolved);
        if !is_known && !wanted.may_leave_project && !self.is_in_project(&resolved) {
            return Err(Diagnostic::new(path, "leads outside the project", "move it inside"));
        }
        if !can_hold(wanted.content, &resolved) {
            let fix = format!("name a folder of {}", wanted.content.key());
            return Err(wanted.diagnostic("is a file of another kind", &fix));
        }
        let count = match wanted.content {
            Content::Skills => self.layout.folders.len(),
            Content::Agents => self.layout.agents.len(),
            Content::Commands => self.layout.commands.len(),
        };
        if count >= MAX_PLACES && !is_known {
            let key = wanted.content.key();
            let message = format!("has more than {MAX_PLACES} places of {key}");
            let fix = "the rest aren't served, so name the folders that hold them";
            return Err(Diagnostic::new(Path::new("."), message, fix));
        }
        self.layout.boundary.admit(&resolved);
        if let Err(error) = self.layout.boundary.resolve(&resolved) {
            return error.warning(path).map_or(Ok(()), Err);
        }
        match wanted.content {
            Content::Skills => self.add_skills(wanted, path, resolved, is_known),
            Content::Agents => add_place(&mut self.layout.agents, wanted, path, resolved),
            Content::Commands => add_place(&mut self.layout.commands, wanted, path, resolved),
        }
        Ok(())
    }

    fn add_skills(&mut self, wanted: &Wanted, path: &Path, resolved: PathBuf, is_known: bool) {
        let (mut path, mut owner) = (path.to_owned(), Owner::Nobody);
        if let Some(plugin) = &wanted.plugin {
            self.layout.plugin_folders.entry(resolved.clone()).or_default().push(plugin.clone());
            // Its skills find their plugin by the start of their own paths.
            (path, owner) = (resolved.clone(), Owner::Plugin);
        }
        if !is_known {
            self.layout.add_folder(path, resolved, owner, wanted.precedence);
        }
    }
}

/// Whether `path` is a folder, or else a file that is an agent or a command by itself.
pub fn can_hold(content: Content, path: &Path) -> bool {
    path.is_dir()
        || match content {
            Content::Skills => false,
            Content::Agents => is_markdown(path) || is_toml(path),
            Content::Commands => is_markdown(path),
        }
}

fn add_place(places: &mut Vec<Place>, wanted: &Wanted, path: &Path, resolved: PathBuf) {
    let covers = |place: &Place| is_visible_in(&place.resolved, &resolved);
    if wanted.name.is_none() && places.iter().any(covers) {
        return;
    }
    let folder_stamp = if resolved.is_dir() { Stamp::of(&resolved) } else { None };
    places.push(Place {
        path: path.to_owned(),
        plugin: wanted.plugin.clone(),
        name: wanted.name.clone(),
        resolved,
        folder_identity: folder_stamp.map(|stamp| stamp.identity),
    });
}
