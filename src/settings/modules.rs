//! The modules of a modular project.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use super::{Project, Settings};
use crate::error::Diagnostic;

#[derive(Debug, Serialize)]
pub struct Module {
    pub name: String,
    /// Relative to the root, like `agent_folder`.
    pub path: PathBuf,
    pub namespace: String,
    pub agent_folder: PathBuf,
}

/// Each module in order of its root path and name, and what is wrong with their settings.
pub fn list(project: &Project, settings: &Settings) -> (Vec<Module>, Vec<Diagnostic>) {
    let (mut modules, mut problems) = (Vec::new(), Vec::new());
    match settings.get("modules.enabled") {
        Some(Value::Bool(true)) => {}
        Some(Value::Bool(false)) | None => return (modules, problems),
        Some(_) => {
            let message = "`modules.enabled` is not a boolean, so modules are off";
            return (
                modules,
                vec![settings.problem(&["modules", "enabled"], message, "write true or false")],
            );
        }
    }
    let text = |key| settings.get(key).and_then(Value::as_str).unwrap_or_default();
    let skipped = settings.names("modules.skip_dirs");
    for root_path in settings.names("modules.root_paths") {
        let names = project
            .inside(Path::new(&root_path))
            .ok_or("is outside the project".to_owned())
            .and_then(|folder| {
                child_folders(&folder)
                    .map(|names| (folder, names))
                    .map_err(|error| format!("can't be read: {error}"))
            });
        match names {
            Ok((folder, names)) => modules.extend(
                names.into_iter().filter(|name| !skipped.contains(name)).map(|name| {
                    let path = project.relative(&folder).join(&name);
                    Module {
                        namespace: text("modules.namespace_template")
                            .replace("{ModuleName}", &name),
                        agent_folder: path.join(text("modules.agent_folder")),
                        path,
                        name,
                    }
                }),
            ),
            Err(cause) => {
                let message = format!("the module root `{root_path}` {cause}");
                problems.push(settings.problem(
                    &["modules", "root_paths"],
                    message,
                    "name a folder in the project",
                ));
            }
        }
    }
    (modules, problems)
}

fn child_folders(folder: &Path) -> std::io::Result<Vec<String>> {
    let entries = std::fs::read_dir(folder)?.flatten().filter(|entry| entry.path().is_dir());
    let mut names: Vec<String> =
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    Ok(names)
}
