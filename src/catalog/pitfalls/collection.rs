//! Gathering the files of pitfalls into a snapshot, and choosing those of one domain.

use std::path::{Path, PathBuf};

use super::pitfall::{self, Pitfall};
use crate::catalog::discovery::{self, Layout};
use crate::catalog::tree::{Format, Root, Source, Tree};
use crate::error::Diagnostic;
use crate::util::text;

/// The pitfalls that apply in one domain.
#[derive(Default)]
pub struct Pitfalls {
    pub all: Vec<Pitfall>,
    pub diagnostics: Vec<Diagnostic>,
    /// The names of all the project's domains.
    pub domains: Vec<String>,
}

/// What one file says.
#[derive(Default)]
pub struct PitfallFile {
    pitfalls: Vec<Pitfall>,
    diagnostics: Vec<Diagnostic>,
}

/// The universal file, whose domain is empty, and then the file of each domain.
pub struct PitfallFiles {
    by_domain: Vec<(String, PathBuf, PitfallFile)>,
}

impl PitfallFiles {
    pub fn new(tree: &Tree<PitfallFile>) -> Self {
        let mut by_domain = Vec::new();
        tree.walk(|root, path, folder| {
            let mut file = PitfallFile::default();
            for parsed in folder.readable_documents(path, &mut file.diagnostics) {
                file.pitfalls.extend_from_slice(&parsed.pitfalls);
                file.diagnostics.extend_from_slice(&parsed.diagnostics);
            }
            by_domain.push((root.origin.clone(), root.path.clone(), file));
        });
        Self { by_domain }
    }

    /// The universal pitfalls, then those of `wanted` if the project has such a domain.
    /// `is_shown` says whether a domain that has no pitfalls is named all the same, and
    /// `is_hidden` whether a file counts as absent.
    pub fn for_domain(
        &self,
        wanted: Option<&str>,
        is_shown: impl Fn(&str) -> bool,
        is_hidden: impl Fn(&Path) -> bool,
    ) -> Pitfalls {
        let mut pitfalls = Pitfalls::default();
        let absent = PitfallFile::default();
        for (domain, path, file) in &self.by_domain {
            let file = if is_hidden(path) { &absent } else { file };
            if domain.is_empty()
                || wanted.is_some_and(|wanted| text::is_same_folded(wanted, domain))
            {
                pitfalls.all.extend_from_slice(&file.pitfalls);
                pitfalls.diagnostics.extend_from_slice(&file.diagnostics);
            }
            let has_content = !file.pitfalls.is_empty() || !file.diagnostics.is_empty();
            if !domain.is_empty() && (has_content || is_shown(domain)) {
                pitfalls.domains.push(domain.clone());
            }
        }
        pitfalls
    }
}

impl Format for PitfallFile {
    /// The domain.
    type Origin = String;

    fn roots(layout: &Layout) -> Vec<Root<String>> {
        discovery::pitfalls::roots(layout)
    }

    /// Each root is a file, so no folder is searched.
    fn is_document(_: &str) -> bool {
        false
    }

    fn parse(source: Source<'_, String>) -> Self {
        let (pitfalls, diagnostics) = pitfall::parse(source.file, source.text, &source.root.origin);
        Self { pitfalls, diagnostics }
    }

    fn diagnostics(&mut self) -> &mut Vec<Diagnostic> {
        &mut self.diagnostics
    }
}
