//! Which folders hold skills.

use std::path::{Path, PathBuf};

use super::boundary::Boundary;
use crate::error::Diagnostic;
use crate::platform::stamp::{Identity, Stamp};
use crate::settings::{self, Layer, Project, Settings};

const USUAL_FOLDERS: [&str; 7] = [
    ".claude/skills",
    ".agents/skills",
    ".github/skills",
    ".cursor/skills",
    ".gemini/skills",
    ".codex/skills",
    "skills",
];

#[derive(Debug, PartialEq, Eq)]
pub struct Layout {
    pub folders: Vec<Folder>,
    pub exclude: Vec<String>,
    pub boundary: Boundary,
    pub problems: Vec<Diagnostic>,
}

/// A skills folder that exists.
#[derive(Debug, PartialEq, Eq)]
pub struct Folder {
    /// The path as configured, and where it leads.
    pub path: PathBuf,
    pub resolved: PathBuf,
    /// Tells it from a folder that has taken its place, of which no watch would say anything.
    identity: Option<Identity>,
    /// The module whose name goes before the ids in it.
    pub module: Option<String>,
}

impl Layout {
    pub fn find(project: &Project, settings: &Settings) -> Self {
        let (modules, problems) = settings::modules::list(project, settings);
        let exclude = settings.policy.skillgate.skills.exclude.clone();
        let mut layout =
            Self { folders: Vec::new(), exclude, boundary: Boundary::new(project), problems };

        for folder in USUAL_FOLDERS {
            layout.add_from_project(project, Path::new(folder), None);
        }
        let origin = settings.origin(&["skillgate", "skills", "paths"]);
        let operator_folder = origin
            .filter(|(source, _)| source.layer == Layer::Operator)
            .and_then(|(source, _)| source.path.parent());
        for folder in &settings.policy.skillgate.skills.paths {
            match operator_folder {
                Some(base) => layout.add(base.join(folder), None),
                None => layout.add_from_project(project, Path::new(folder), None),
            }
        }
        for folder in &project.skills {
            layout.add(folder.clone(), None);
        }
        for module in modules {
            layout.add_from_project(
                project,
                &module.agent_folder.join("skills"),
                Some(module.name),
            );
        }
        layout
    }

    pub fn root(&self) -> Option<&Path> {
        self.boundary.root()
    }

    /// Adds a folder that the project names, which must not lead outside it.
    fn add_from_project(&mut self, project: &Project, folder: &Path, module: Option<String>) {
        let Some(path) = project.root.as_ref().map(|root| root.join(folder)) else { return };
        let is_operators = |resolved: &Path| {
            project
                .skills
                .iter()
                .any(|own| own.canonicalize().is_ok_and(|own| resolved.starts_with(own)))
        };
        match path.canonicalize() {
            Ok(resolved) if project.inside(&resolved).is_some() || is_operators(&resolved) => {
                self.add(path, module);
            }
            Ok(_) => self.problems.push(Diagnostic::new(
                &path,
                "leads outside the project",
                "name it with --skills to serve it",
            )),
            Err(error) if path.is_symlink() => {
                self.problems.push(Diagnostic::unreadable(&path, &error));
            }
            Err(_) => {}
        }
    }

    fn add(&mut self, path: PathBuf, module: Option<String>) {
        let Ok(resolved) = path.canonicalize() else { return };
        if resolved.is_dir() && self.folders.iter().all(|folder| folder.resolved != resolved) {
            self.boundary.open(&resolved);
            let identity = Stamp::of(&resolved).map(|stamp| stamp.identity);
            self.folders.push(Folder { path, resolved, identity, module });
        }
    }
}
