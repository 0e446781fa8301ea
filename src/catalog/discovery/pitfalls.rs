//! Which files hold pitfalls.

use super::domains;
use super::layout::Layout;
use crate::catalog::tree::Root;

pub const UNIVERSAL_FILE: &str = ".claude/pitfalls-catalog.yaml";
const DOMAIN_FILE: &str = "pitfalls.yaml";

/// The universal file, then the file of each domain. The origin is the domain, or empty.
pub fn roots(layout: &Layout) -> Vec<Root<String>> {
    let Some(project_root) = layout.root() else { return Vec::new() };
    let mut files = vec![(String::new(), project_root.join(UNIVERSAL_FILE))];
    for (domain, folder) in domains::find(project_root) {
        files.push((domain, folder.join(DOMAIN_FILE)));
    }
    let mut roots = Vec::new();
    for (domain, mut file) in files {
        if file.symlink_metadata().is_err() {
            file.set_extension("yml");
        }
        roots.push(Root::file(file, domain, &layout.boundary));
    }
    roots
}
