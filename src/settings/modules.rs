//! Listing the modules of a project: the folders under `modules.root_paths`.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use super::load::Settings;
use crate::error::Diagnostic;
use crate::project::Project;

#[derive(Debug, Serialize)]
pub struct Module {
    pub name: String,
    /// Relative to the root, like `agent_folder`.
    #[serde(serialize_with = "crate::platform::path::serialize")]
    pub path: PathBuf,
    pub namespace: String,
    #[serde(serialize_with = "crate::platform::path::serialize")]
    pub agent_folder: PathBuf,
}

/// Each module in order of its root path and name, and what is wrong with their settings.
pub fn list(project: &Project, settings: &Settings) -> (Vec<Module>, Vec<Diagnostic>) {
    let (mut modules, mut diagnostics) = (Vec::new(), Vec::new());
    match settings.get("modules.enabled") {
        Some(Value::Bool(true)) => {}
        Some(Value::Bool(false)) | None => return (modules, diagnostics),
        Some(_) => {
            let message = "`modules.enabled` is not a boolean, so modules are off";
            return (
                modules,
                vec![settings.diagnostic_at(
                    &["modules", "enabled"],
                    message,
                    "write true or false",
                )],
            );
        }
    }
    let text = |key| settings.get(key).and_then(Value::as_str).unwrap_or_default();
    let skipped = settings.names("modules.skip_dirs");
    for root_path in settings.names("modules.root_paths") {
        let (folder, names) = match read_module_root(project, &root_path) {
            Ok(found) => found,
            Err(cause) => {
                let message = format!("the module root `{root_path}` {cause}");
                let fix = "name a folder in the project";
                diagnostics.push(settings.diagnostic_at(&["modules", "root_paths"], message, fix));
                continue;
            }
        };
        for name in names {
            if skipped.contains(&name) {
                continue;
            }
            let path = project.relative(&folder).join(&name);
            let namespace = text("modules.namespace_template").replace("{ModuleName}", &name);
            let agent_folder = path.join(text("modules.agent_folder"));
            modules.push(Module { name, path, namespace, agent_folder });
        }
    }
    (modules, diagnostics)
}

/// The folder that `root_path` leads to, and the sorted names of the folders in it.
fn read_module_root(project: &Project, root_path: &str) -> Result<(PathBuf, Vec<String>), String> {
    let Some(folder) = project.resolve_inside_root(Path::new(root_path)) else {
        return Err("is outside the project".to_owned());
    };
    let entries = std::fs::read_dir(&folder).map_err(|error| format!("can't be read: {error}"))?;
    let mut names = Vec::new();
    for entry in entries.flatten() {
        if entry.path().is_dir()
            && let Ok(name) = entry.file_name().into_string()
        {
            names.push(name);
        }
    }
    names.sort();
    Ok((folder, names))
}
