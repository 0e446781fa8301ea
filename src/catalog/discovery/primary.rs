//! The skills folders that have primary precedence. They are few.

use std::path::PathBuf;

use super::layout::{Layout, Owner, Precedence};
use super::wanted::{Content, SUBMODULE_FIX, Wanted, is_empty_folder};
use crate::catalog::boundary::Boundary;
use crate::error::Diagnostic;
use crate::hosts::folders::PRIMARY_SKILLS;
use crate::platform::path::PathExt;
use crate::project::Project;
use crate::settings::{self, Settings};

/// The usual folders, those that the settings and `--skills` name outright, and those of modules.
pub fn find(project: &Project, settings: &Settings) -> Layout {
    let (modules, diagnostics) = settings::modules::list(project, settings);
    let exclude = settings.policy.skillgate.skills.exclude.clone();
    let mut layout = Layout { exclude, diagnostics, ..Layout::new(Boundary::new(project)) };

    if let Some(root) = &project.root {
        for folder in PRIMARY_SKILLS {
            add_from_project(&mut layout, project, root.join(folder), Owner::Nobody);
        }
    }
    for wanted in Wanted::from_settings(Content::Skills, project, settings) {
        if wanted.is_glob() {
            continue;
        }
        layout.diagnostics.extend(check_named_folder(&wanted));
        let path = wanted.base.join(&wanted.written);
        if wanted.may_leave_project {
            add(&mut layout, path, Owner::Nobody);
        } else {
            add_from_project(&mut layout, project, path, Owner::Nobody);
        }
    }
    for folder in &project.skills {
        if !folder.is_dir() {
            let fix = "check the path given to --skills";
            layout.diagnostics.push(Diagnostic::new(folder, "is not a folder", fix));
        }
        add(&mut layout, folder.clone(), Owner::Nobody);
    }
    if let Some(root) = &project.root {
        for module in modules {
            let path = root.join(&module.agent_folder).join("skills");
            add_from_project(&mut layout, project, path, Owner::Module(module.name));
        }
    }
    layout
}

fn check_named_folder(wanted: &Wanted) -> Option<Diagnostic> {
    let path = wanted.path();
    if is_empty_folder(&path) {
        Some(wanted.diagnostic("is empty", SUBMODULE_FIX))
    } else if path.is_file() {
        Some(wanted.diagnostic("is a file", "name its folder"))
    } else if path.exists() || (path.is_symlink() && !wanted.may_leave_project) {
        // A broken link in the project is reported when it is added.
        None
    } else {
        Some(wanted.missing())
    }
}

/// Adds a folder that the project names, which must not lead outside it.
fn add_from_project(layout: &mut Layout, project: &Project, path: PathBuf, owner: Owner) {
    match path.resolve() {
        Ok(resolved) => {
            let is_named = |own: &PathBuf| own.resolve().is_ok_and(|own| resolved.starts_with(own));
            if project.resolve_inside_root(&resolved).is_some()
                || project.skills.iter().any(is_named)
            {
                add(layout, path, owner);
            } else {
                let fix = "name it with --skills to serve it";
                layout.diagnostics.push(Diagnostic::new(&path, "leads outside the project", fix));
            }
        }
        Err(error) if path.is_symlink() => {
            layout.diagnostics.push(Diagnostic::unreadable(&path, &error));
        }
        Err(_) => {}
    }
}

fn add(layout: &mut Layout, path: PathBuf, owner: Owner) {
    let Ok(resolved) = path.resolve() else { return };
    if resolved.is_dir() && layout.folders.iter().all(|folder| folder.resolved != resolved) {
        layout.add_folder(path, resolved, owner, Precedence::Primary);
    }
}
