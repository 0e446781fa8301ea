//! Where authors keep the prompts that should and shouldn't bring a skill.

use std::path::Path;

use super::Skills;
use super::skill::{ENTRY_FILE, Skill};
use crate::catalog::boundary::{MAX_DOCUMENT_BYTES, ReadError};

pub const QUERIES_FILE: &str = "evals/eval_queries.json";
/// By their paths from the skill's folder.
pub const TEST_FILES: [&str; 3] = ["eval_queries.json", QUERIES_FILE, "evals/evals.json"];

impl Skills {
    /// The bytes of one of the [`TEST_FILES`] of `skill`. A pinned one is verified.
    pub fn read_test_file(&self, skill: &Skill, name: &str) -> Result<Vec<u8>, ReadError> {
        let (boundary, path) = (&self.layout.boundary, skill.folder().join(name));
        boundary.read_file(&boundary.resolve(&path)?, &path, MAX_DOCUMENT_BYTES)
    }
}

/// Whether `place` is a test file of the skill in `own_folder`, or of any other.
pub(super) fn is_test_file(place: &Path, own_folder: &Path) -> bool {
    let folder_before = |name: &str| {
        name.rsplit('/').try_fold(place, |rest, part| {
            // Some file systems ignore case.
            rest.parent()
                .filter(|_| rest.file_name().is_some_and(|it| it.eq_ignore_ascii_case(part)))
        })
    };
    let mut folders = TEST_FILES.into_iter().filter_map(folder_before);
    // A pinned skill may have a copy of another's test file, without that one's `SKILL.md`.
    let is_inside = |folder: &Path| folder != own_folder && folder.starts_with(own_folder);
    folders.any(|folder| !is_inside(folder) || folder.join(ENTRY_FILE).is_file())
}
