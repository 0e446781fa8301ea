//! Recognizing the folders that package managers and compilers fill.

use std::path::Path;

const NAMES: [&str; 7] = [
    "node_modules",
    "bower_components",
    "jspm_packages",
    "site-packages",
    "dist-packages",
    "__pypackages__",
    "__pycache__",
];

const SUFFIXES: [&str; 2] = [".egg-info", ".dist-info"];

/// Whether `folder` holds installed dependencies or a build cache, and so nothing of the project's.
/// Hidden folders, such as `.venv`, are left to the caller's rule for hidden names.
pub fn is_dependency_folder(folder: &Path) -> bool {
    let Some(name) = folder.file_name().and_then(|name| name.to_str()) else { return false };
    if NAMES.contains(&name) || SUFFIXES.iter().any(|suffix| name.ends_with(suffix)) {
        return true;
    }
    // People give these names to their own folders too, so a file that the tool writes decides.
    let markers: &[&str] = match name {
        "target" => &["CACHEDIR.TAG"],
        "vendor" => &["autoload.php", "modules.txt"],
        "build" => &["CMakeCache.txt"],
        _ if name.contains("env") => &["pyvenv.cfg"],
        _ => &[],
    };
    markers.iter().any(|marker| folder.join(marker).is_file())
}
