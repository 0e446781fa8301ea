//! Finding every skill on disk.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use glob::Pattern;

use super::{Contents, ENTRY_FILE, Header, Skill, Skills, identity};
use crate::catalog::ReadError;
use crate::catalog::layout::{Folder, Layout};
use crate::catalog::walk::{self, Item, Place, Visitor};
use crate::error::Diagnostic;
use crate::platform::clock::Moment;
use crate::platform::stamp::{FileStamps, Stamp};
use crate::platform::watch::Watcher;

/// The headers of one scan, so that the next parses only the files that changed.
pub type Headers = HashMap<(PathBuf, Stamp), Rc<Header>>;

impl Skills {
    pub(in crate::catalog) fn scan(
        layout: Rc<Layout>,
        previous: Option<&Self>,
        watcher: &mut Watcher,
        now: Moment,
    ) -> Self {
        let mut found = Found {
            skills: Vec::new(),
            withheld: Vec::new(),
            problems: layout.problems.clone(),
            headers: Headers::new(),
            links: FileStamps::new(now),
            version: DefaultHasher::new(),
        };
        let exclude: Vec<_> =
            layout.exclude.iter().filter_map(|glob| Pattern::new(glob).ok()).collect();
        for folder in &layout.folders {
            watcher.require_local(&folder.resolved);
            let previous = previous.map(|previous| &previous.headers);
            let mut scanner = Scanner {
                layout: &layout,
                folder,
                exclude: &exclude,
                previous,
                watcher,
                now,
                found: &mut found,
                skill: None,
            };
            walk::walk(
                &Place { path: folder.path.clone(), resolved: folder.resolved.clone() },
                &layout.boundary,
                &mut scanner,
            );
        }

        let mut all = name_uniquely(without_copies(found.skills, &layout, now));
        all.sort_by(|left, right| left.id.cmp(&right.id));
        let mut by_slug = HashMap::<String, Vec<usize>>::new();
        let mut listing = DefaultHasher::new();
        for (position, skill) in all.iter().enumerate() {
            by_slug.entry(skill.slug.clone()).or_default().push(position);
            found.problems.extend(skill.header.problems.iter().cloned());
            (&skill.id, &skill.header.name, &skill.header.description).hash(&mut listing);
        }
        let mut by_address: Vec<usize> = (0..all.len()).collect();
        by_address.sort_by_key(|position| &all[*position].address);
        let listing_version = listing.finish();
        let version = found.version.finish() ^ listing_version;
        let index = previous
            .filter(|previous| previous.version == version)
            .map(|previous| Rc::clone(&previous.index));
        let Found { withheld, problems, headers, links, .. } = found;
        Self {
            layout,
            all,
            by_slug,
            by_address,
            withheld,
            problems,
            version,
            listing_version,
            headers,
            links,
            index: index.unwrap_or_default(),
        }
    }
}

struct Found {
    /// Each with a label for its skills folder, which tells two skills with one id apart.
    skills: Vec<(Skill, String)>,
    withheld: Vec<(String, Option<Diagnostic>)>,
    problems: Vec<Diagnostic>,
    headers: Headers,
    links: FileStamps,
    version: DefaultHasher,
}

struct Scanner<'a> {
    layout: &'a Layout,
    folder: &'a Folder,
    exclude: &'a [Pattern],
    previous: Option<&'a Headers>,
    watcher: &'a mut Watcher,
    now: Moment,
    found: &'a mut Found,
    /// The folder of the outermost skill that the walk is in.
    skill: Option<PathBuf>,
}

impl Visitor for Scanner<'_> {
    fn entering(&mut self, folder: &Place) {
        self.watcher.add(&folder.resolved);
    }

    fn visit(&mut self, folder: &Place, items: &[Item]) {
        self.skill.take_if(|skill| !folder.path.starts_with(skill));
        let in_any_case = || items.iter().find(|item| item.name.eq_ignore_ascii_case(ENTRY_FILE));
        if let Some(entry) = items.iter().find(|item| item.name == ENTRY_FILE).or_else(in_any_case)
            && self.layout.root() != Some(&folder.resolved)
            && self.add(folder, entry)
        {
            self.skill.get_or_insert_with(|| folder.path.clone());
        }
        for item in items.iter().filter(|_| self.skill.is_some()) {
            (&item.name, item.resolved.as_deref().and_then(Stamp::of))
                .hash(&mut self.found.version);
        }
    }

    fn link(&mut self, path: &Path) {
        self.found.links.record(path);
    }

    fn refused(&mut self, path: &Path, error: ReadError) {
        let is_entry_file =
            path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(ENTRY_FILE));
        let folder = if is_entry_file { path.parent().unwrap_or(path) } else { path };
        let is_escape = matches!(error, ReadError::Escape);
        let Some(problem) = error.into_problem(path) else { return };
        let slug = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        self.found.withheld.push((slug, (!is_escape).then(|| problem.clone())));
        self.found.problems.push(problem);
    }
}

impl Scanner<'_> {
    /// Adds the skill in `folder`, and tells whether it is served.
    fn add(&mut self, folder: &Place, entry: &Item) -> bool {
        let Some(resolved) = &entry.resolved else { return false };
        let below = folder
            .path
            .strip_prefix(&self.folder.path)
            .ok()
            .filter(|below| below.iter().next().is_some());
        let below = below
            .or_else(|| folder.resolved.file_name().map(Path::new))
            .unwrap_or(Path::new("skill"));
        let parts: Vec<&str> = below.iter().filter_map(|part| part.to_str()).collect();
        let Some(slug) = parts.last().map(|slug| (*slug).to_owned()) else { return false };
        let (tier, domain, id) = identity::classify(&parts);
        let id = self.folder.module.as_ref().map_or(id.clone(), |module| format!("{module}/{id}"));
        let names = [id.as_ref(), slug.as_ref(), below];
        if self.exclude.iter().any(|glob| names.iter().any(|name| glob.matches_path(name))) {
            return false;
        }
        let file = folder.path.join(&entry.name);
        match self.header(&file, resolved, entry, &slug) {
            Ok(header) => {
                let skill = Skill { id, tier, domain, slug, header, file, address: String::new() };
                self.found.skills.push((skill, label(&self.folder.path)));
                true
            }
            Err(error) => {
                self.refused(&file, error);
                false
            }
        }
    }

    fn header(
        &mut self,
        file: &Path,
        resolved: &Path,
        entry: &Item,
        slug: &str,
    ) -> Result<Rc<Header>, ReadError> {
        let stamp = Stamp::of(resolved).ok_or(ReadError::Missing)?;
        let key = (file.to_owned(), stamp);
        let header = if let Some(known) = self.previous.and_then(|previous| previous.get(&key)) {
            Rc::clone(known)
        } else {
            let boundary = &self.layout.boundary;
            let text = if entry.is_link {
                boundary.read_document(file)
            } else {
                boundary.read_resolved_document(resolved, file)
            }?;
            Rc::new(Header::parse(file, &text, slug))
        };
        if stamp.is_settled(self.now) {
            self.found.headers.insert(key, Rc::clone(&header));
        }
        Ok(header)
    }
}

/// `agents` for `.agents/skills`, `shared` for `shared`.
fn label(folder: &Path) -> String {
    let named = folder.parent().filter(|parent| {
        folder.ends_with("skills")
            && parent.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    });
    identity::address_part(
        &named.unwrap_or(folder).file_name().unwrap_or_default().to_string_lossy(),
    )
}

/// Keeps the first of each set of skills with one slug, one domain and the same files.
fn without_copies(
    mut skills: Vec<(Skill, String)>,
    layout: &Layout,
    now: Moment,
) -> Vec<(Skill, String)> {
    let likeness = |skill: &Skill| (skill.slug.clone(), skill.domain.clone());
    let mut alike = HashMap::<_, usize>::new();
    for (skill, _) in &skills {
        *alike.entry(likeness(skill)).or_default() += 1;
    }
    let mut seen = HashSet::new();
    skills.retain(|(skill, _)| {
        let likeness = likeness(skill);
        let digest = || {
            Contents::read(&layout.boundary, &skill.file, now)
                .and_then(|contents| contents.digest())
        };
        alike[&likeness] == 1 || digest().map_or(true, |digest| seen.insert((likeness, digest)))
    });
    skills
}

fn name_uniquely(mut skills: Vec<(Skill, String)>) -> Vec<Skill> {
    // A skill that is spelled as an address has the first claim to it.
    skills.sort_by_cached_key(|(skill, _)| identity::address(&skill.id) != skill.id);
    let (mut ids, mut addresses) = (HashSet::new(), HashSet::new());
    let name = |(skill, label): (Skill, String)| {
        let id = identity::claim(&mut ids, &skill.id, &label);
        Skill {
            address: identity::claim(&mut addresses, &identity::address(&id), &label),
            id,
            ..skill
        }
    };
    skills.into_iter().map(name).collect()
}
