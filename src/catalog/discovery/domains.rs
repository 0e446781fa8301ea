//! The domains of a project, each of which may have its own roles and pitfalls.

use std::path::{Path, PathBuf};

const DOMAINS_FOLDER: &str = ".claude/skills/domains";

/// The name and folder of each domain, in order of name.
pub fn find(project_root: &Path) -> Vec<(String, PathBuf)> {
    let mut domains = Vec::new();
    for entry in project_root.join(DOMAINS_FOLDER).read_dir().into_iter().flatten().flatten() {
        if let Ok(name) = entry.file_name().into_string()
            && !name.starts_with('.')
            && entry.path().is_dir()
        {
            domains.push((name, entry.path()));
        }
    }
    domains.sort();
    domains
}
