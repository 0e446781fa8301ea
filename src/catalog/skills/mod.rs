//! The set of skills, and finding one in it.

mod contents;
mod identity;
mod scan;

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub use contents::{Contents, ENTRY_FILE, SupportingFile};
pub use identity::{Tier, address_part};
use serde::Serialize;

use super::ReadError;
use super::frontmatter::Page;
use super::layout::Layout;
use super::search::{self, Document, Index};
use crate::document;
use crate::error::Diagnostic;
use crate::platform::clock::Moment;
use crate::platform::stamp::FileStamps;
use crate::util::text;

/// What lists show of a skill. Its text stays on disk.
#[derive(Clone, Debug, Serialize)]
pub struct Skill {
    pub id: String,
    pub tier: Tier,
    pub domain: String,
    pub slug: String,
    #[serde(flatten)]
    pub header: Rc<Header>,
    /// Its `SKILL.md`, by the path that it was found at.
    #[serde(skip)]
    pub file: PathBuf,
    /// The id in the spelling that `skill://` URIs allow. It is unique too.
    #[serde(skip)]
    pub address: String,
}

/// What a skill's frontmatter says.
#[derive(Debug, Serialize)]
pub struct Header {
    pub name: String,
    pub description: String,
    #[serde(skip)]
    pub personas: Option<Vec<String>>,
    #[serde(skip)]
    pub problems: Vec<Diagnostic>,
}

/// Every skill at one moment, in order of id.
pub struct Skills {
    layout: Rc<Layout>,
    all: Vec<Skill>,
    by_slug: HashMap<String, Vec<usize>>,
    /// Positions in `all`, in order of address.
    by_address: Vec<usize>,
    /// The slugs of skills that aren't served, because they lead where they mustn't or can't be read.
    withheld: Vec<(String, Option<Diagnostic>)>,
    pub problems: Vec<Diagnostic>,
    /// Differs whenever any file of any skill does.
    pub version: u64,
    /// Differs whenever the ids, names or descriptions do.
    pub listing_version: u64,
    headers: scan::Headers,
    links: FileStamps,
    index: Rc<OnceCell<Index>>,
}

/// Narrows a list or a lookup.
#[derive(Clone, Copy, Default)]
pub struct Filter<'a> {
    pub tier: Option<&'a str>,
    pub domain: Option<&'a str>,
}

pub enum LookupError<'a> {
    Unknown,
    Ambiguous(Vec<&'a str>),
    Escape,
    Unusable(&'a Diagnostic),
}

impl Skills {
    pub fn all(&self) -> &[Skill] {
        &self.all
    }

    /// The skill with `name` as its id, or else the only one with it as its slug.
    pub fn find(&self, name: &str, filter: Filter<'_>) -> Result<&Skill, LookupError<'_>> {
        let slug = name.rsplit('/').next().unwrap_or(name);
        if let Some(skill) =
            self.with_slug(slug).find(|skill| skill.id == name && filter.admits(skill))
        {
            return Ok(skill);
        }
        let mut candidates: Vec<&Skill> =
            self.with_slug(name).filter(|skill| filter.admits(skill)).collect();
        if candidates.is_empty() && !name.is_ascii() {
            // macOS stores an accent apart from its letter, and keyboards don't.
            let folded = text::fold(name);
            let is_same = |skill: &&Skill| {
                [&skill.slug, &skill.id].iter().any(|own| text::fold(own) == folded)
            };
            candidates =
                self.all.iter().filter(is_same).filter(|skill| filter.admits(skill)).collect();
        }
        match (candidates.as_slice(), self.withheld.iter().find(|(withheld, _)| withheld == slug)) {
            ([skill], _) => Ok(skill),
            ([], Some((_, Some(problem)))) => Err(LookupError::Unusable(problem)),
            ([], Some((_, None))) => Err(LookupError::Escape),
            ([], None)
                if name.starts_with('/') || name.split(['/', '\\']).any(|part| part == "..") =>
            {
                Err(LookupError::Escape)
            }
            ([], None) => Err(LookupError::Unknown),
            (several, _) => {
                Err(LookupError::Ambiguous(several.iter().map(|skill| skill.id.as_str()).collect()))
            }
        }
    }

    /// The skill that an agent of `domain` means by `name`: the domain's own, if several fit.
    pub fn find_for_agent(&self, name: &str, domain: &str) -> Option<&Skill> {
        let own_domain = Filter { tier: None, domain: Some(domain) };
        let found = self.find(name, own_domain).or_else(|_| self.find(name, Filter::default()));
        // Team files also write a skill's path: `domains/<domain>/skills/<slug>`.
        let as_path = || {
            self.find(
                &name.strip_prefix("domains/")?.replacen("/skills/", "/", 1),
                Filter::default(),
            )
            .ok()
        };
        match found {
            Ok(skill) => Some(skill),
            Err(LookupError::Ambiguous(ids)) => self.find(ids[0], Filter::default()).ok(),
            Err(_) => as_path(),
        }
    }

    pub fn at_address(&self, address: &str) -> Option<&Skill> {
        let found =
            self.by_address.binary_search_by_key(&address, |position| &self.all[*position].address);
        Some(&self.all[self.by_address[found.ok()?]])
    }

    pub fn with_slug(&self, slug: &str) -> impl Iterator<Item = &Skill> {
        self.by_slug.get(slug).into_iter().flatten().map(|position| &self.all[*position])
    }

    /// Reads a skill as it is on disk now.
    pub fn open(&self, skill: &Skill, now: Moment) -> Result<Contents<'_>, ReadError> {
        Contents::read(&self.layout.boundary, &skill.file, now)
    }

    /// The text of a skill's `SKILL.md` as it is on disk now.
    pub fn text(&self, skill: &Skill) -> Result<String, ReadError> {
        self.layout.boundary.read_document(&skill.file)
    }

    /// The skills that fit `query`, best first. The first call reads every skill.
    pub(super) fn search(&self, query: &str) -> Vec<usize> {
        let index = self.index.get_or_init(|| self.build_index());
        let mut ranked = index.rank(query);
        let query = query.trim();
        let exact =
            self.by_slug.get(query.rsplit('/').next().unwrap_or(query)).into_iter().flatten();
        for position in
            exact.rev().filter(|position| !query.contains('/') || self.all[**position].id == query)
        {
            search::promote(&mut ranked, *position);
        }
        ranked
    }

    fn build_index(&self) -> Index {
        let mut index = search::Builder::default();
        for skill in &self.all {
            let text = self.text(skill).unwrap_or_default();
            let page = Page::parse(&skill.file, &text);
            let tags = ["tags", "keywords", "scope_tags", "when_to_use"]
                .iter()
                .filter_map(|key| page.field(key));
            let tags = tags.flat_map(document::names).collect::<Vec<_>>().join(", ");
            let Header { name, description, .. } = &*skill.header;
            index.add(&Document {
                names: &[&skill.slug, name, &skill.domain],
                description: &[description, &tags],
                body: page.body,
            });
        }
        index.finish()
    }

    pub(super) fn layout(&self) -> &Rc<Layout> {
        &self.layout
    }

    pub(super) fn has_layout(&self, layout: &Rc<Layout>) -> bool {
        Rc::ptr_eq(&self.layout, layout)
    }

    pub(super) fn has_changed_links(&self) -> bool {
        self.links.have_changed()
    }
}

impl Header {
    pub fn parse(file: &Path, text: &str, slug: &str) -> Self {
        let mut page = Page::parse(file, text);
        if !file.ends_with(ENTRY_FILE) {
            page.problems.push(Diagnostic::new(
                file,
                "most tools won't find this file",
                format!("name it {ENTRY_FILE}"),
            ));
        }
        Self {
            name: page.name("name").unwrap_or_else(|| slug.to_owned()),
            description: page.description(),
            personas: page.field("personas").map(document::names),
            problems: page.problems,
        }
    }
}

impl Filter<'_> {
    pub fn admits(&self, skill: &Skill) -> bool {
        self.tier.is_none_or(|tier| tier == skill.tier.name())
            && self.domain.is_none_or(|domain| domain == skill.domain)
    }
}
