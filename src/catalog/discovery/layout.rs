//! Which folders hold skills.

use std::path::{Path, PathBuf};

use glob::Pattern;

use crate::catalog::boundary::Boundary;
use crate::error::Diagnostic;
use crate::platform::stamp::{FileId, Stamp};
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

/// The folders that hold skills, and what may be served from the project.
#[derive(Debug, PartialEq, Eq)]
pub struct Layout {
    pub folders: Vec<SkillsFolder>,
    pub exclude: Vec<Pattern>,
    pub boundary: Boundary,
    pub problems: Vec<Diagnostic>,
}

/// A skills folder that exists.
#[derive(Debug, PartialEq, Eq)]
pub struct SkillsFolder {
    /// The path as configured, and where it leads.
    pub path: PathBuf,
    pub resolved: PathBuf,
    /// Tells it from a folder that has taken its place, of which no watch would say anything.
    pub identity: Option<FileId>,
    /// The module whose name goes before the ids in it.
    pub module: Option<String>,
}

impl Layout {
    pub fn find(project: &Project, settings: &Settings) -> Self {
        let (modules, problems) = settings::modules::list(project, settings);
        let globs = &settings.policy.skillgate.skills.exclude;
        let exclude = globs.iter().filter_map(|glob| Pattern::new(glob).ok()).collect();
        let mut layout =
            Self { folders: Vec::new(), exclude, boundary: Boundary::new(project), problems };

        for folder in USUAL_FOLDERS {
            layout.add_from_project(project, Path::new(folder), None);
        }
        let operator_folder = match settings.origin(&["skillgate", "skills", "paths"]) {
            Some((source, _)) if source.layer == Layer::Operator => source.path.parent(),
            _ => None,
        };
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
        let is_in_named_folder = |resolved: &Path| {
            project
                .skills
                .iter()
                .any(|own| own.canonicalize().is_ok_and(|own| resolved.starts_with(own)))
        };
        match path.canonicalize() {
            Ok(resolved)
                if project.resolve_inside_root(&resolved).is_some()
                    || is_in_named_folder(&resolved) =>
            {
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
            self.boundary.add_skills_folder(&resolved);
            let identity = Stamp::of(&resolved).map(|stamp| stamp.identity);
            self.folders.push(SkillsFolder { path, resolved, identity, module });
        }
    }
}
