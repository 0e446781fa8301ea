//! Files in the syntax of `.gitignore`.

use std::path::Path;

use gix_ignore::Search;
use gix_ignore::glob::pattern::Case;
use gix_ignore::search::Ignore;

use super::encoding::without_bom;
use crate::platform::path::PathExt;

pub struct Patterns(Search);

impl Patterns {
    /// Like Git, this passes over a pattern that it can't read.
    pub fn parse(text: &str) -> Self {
        Self(Search::from_overrides(without_bom(text).lines(), Ignore::default()))
    }

    /// Whether `file`, relative to the patterns' folder, is ignored itself or through a folder.
    pub fn ignores(&self, file: &Path) -> bool {
        for path in file.ancestors() {
            if path.file_name().is_some() && self.verdict(path, path != file) == Some(true) {
                return true;
            }
        }
        false
    }

    /// Whether the last pattern that matches `path` itself ignores it. `None` if none matches.
    pub fn verdict(&self, path: &Path, is_folder: bool) -> Option<bool> {
        let path = path.with_slashes();
        let bytes = path.as_os_str().as_encoded_bytes();
        let found =
            self.0.pattern_matching_relative_path(bytes.into(), Some(is_folder), Case::Sensitive);
        found.map(|found| !found.pattern.is_negative())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_git() {
        for (text, expected) in [
            ("\u{feff}# Ours\r\n*.md \r\n", true),
            ("b/", true),
            ("/b/", false),
            ("a/**/c.md", true),
            ("*.md\n!c.md", false),
            ("a/\n!c.md", true),
            ("c.md/", false),
        ] {
            assert_eq!(Patterns::parse(text).ignores(Path::new("a/b/c.md")), expected, "{text}");
        }
    }
}
