//! The roster: roles from team tables, subagent files and personas.

mod definition;
pub mod tables;

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::{Serialize, Serializer};

use super::ReadError;
use super::boundary::is_markdown;
use super::frontmatter::Page;
use super::layout::Layout;
use super::pitfalls::domain_folders;
use super::search::{self, Document, Index};
use super::walk::{self, Item, Place, Visitor};
use crate::error::Diagnostic;
use crate::platform::clock::Moment;
use crate::platform::stamp::FileStamps;
use crate::util::text;

const TEAM_FILES: [(&str, Tier); 2] =
    [(".claude/team.md", Tier::Backend), (".claude/frontend-team.md", Tier::Frontend)];
const DOMAIN_TEAM_FILES: [&str; 2] = ["team-personas.md", "frontend-team-personas.md"];
const DEFINITION_FOLDERS: [(&str, Tier); 7] = [
    (".claude/agents", Tier::Subagent),
    (".github/agents", Tier::Subagent),
    (".cursor/agents", Tier::Subagent),
    (".gemini/agents", Tier::Subagent),
    (".augment/personas", Tier::Persona),
    (".agent-src/personas", Tier::Persona),
    ("agents/personas", Tier::Persona),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    Backend,
    Frontend,
    Staff,
    Domain,
    Subagent,
    Persona,
}

#[derive(Debug, Serialize)]
pub struct Agent {
    pub tier: Tier,
    pub domain: String,
    pub name: String,
    pub description: String,
    /// The primary skill, then the others, each once.
    #[serde(flatten, serialize_with = "primary_and_secondary")]
    pub skills: Vec<String>,
    /// Its file, relative to the root.
    pub source: PathBuf,
    #[serde(skip)]
    pub line: usize,
}

pub struct Roster {
    layout: Rc<Layout>,
    pub agents: Vec<Agent>,
    pub problems: Vec<Diagnostic>,
    pub stamps: FileStamps,
    index: OnceCell<Index>,
}

impl Roster {
    pub(super) fn read(layout: Rc<Layout>, now: Moment) -> Self {
        let root = layout.root().map(Path::to_owned);
        let mut roster = Self {
            layout,
            agents: Vec::new(),
            problems: Vec::new(),
            stamps: FileStamps::new(now),
            index: OnceCell::new(),
        };
        let Some(root) = root else { return roster };
        for (file, tier) in TEAM_FILES {
            roster.add_tables(&root.join(file), tier, "");
        }
        for (domain, folder) in domain_folders(&root, &mut roster.stamps) {
            for file in DOMAIN_TEAM_FILES {
                roster.add_tables(&folder.join(file), Tier::Domain, &domain);
            }
        }
        for (folder, tier) in DEFINITION_FOLDERS {
            roster.add_definitions(&root.join(folder), tier);
        }
        roster
    }

    pub(super) fn is_stale(&self, layout: &Layout) -> bool {
        self.layout.boundary != layout.boundary || self.stamps.have_changed()
    }

    /// The agent called `name`, in any case and with any punctuation.
    pub fn find(&self, name: &str) -> Option<&Agent> {
        let key = text::name_key(name);
        let exact = self.agents.iter().find(|agent| agent.name == name);
        exact.or_else(|| {
            self.agents.iter().find(|agent| !key.is_empty() && text::name_key(&agent.name) == key)
        })
    }

    pub fn of_tier(&self, tier: Tier) -> impl Iterator<Item = &Agent> {
        self.agents.iter().filter(move |agent| agent.tier == tier)
    }

    /// What the file of a subagent or persona tells it to do. A role has no such text.
    pub fn instructions(&self, agent: &Agent) -> Result<String, ReadError> {
        let Some(root) =
            self.layout.root().filter(|_| matches!(agent.tier, Tier::Subagent | Tier::Persona))
        else {
            return Ok(String::new());
        };
        let text = self.layout.boundary.read_document(&root.join(&agent.source))?;
        Ok(Page::parse(&agent.source, &text).body.to_owned())
    }

    /// The agents that fit `query`, best first.
    pub(super) fn search(&self, query: &str) -> Vec<usize> {
        let index = self.index.get_or_init(|| {
            let mut index = search::Builder::default();
            for agent in &self.agents {
                let (skills, body) =
                    (agent.skills.join(", "), self.instructions(agent).unwrap_or_default());
                index.add(&Document {
                    names: &[&agent.name, &agent.domain],
                    description: &[&agent.description, &skills],
                    body: &body,
                });
            }
            index.finish()
        });
        let mut ranked = index.rank(query);
        if let Some(exact) =
            self.agents.iter().position(|agent| agent.name.eq_ignore_ascii_case(query.trim()))
        {
            search::promote(&mut ranked, exact);
        }
        ranked
    }

    fn add_tables(&mut self, file: &Path, tier: Tier, domain: &str) {
        let Some(text) = self.read_file(file) else { return };
        let (roles, problems) = tables::roles(file, &text);
        self.problems.extend(problems);
        let source = self.relative(file);
        self.agents.extend(roles.into_iter().map(|role| Agent {
            tier: if tier == Tier::Backend && role.has_authority { Tier::Staff } else { tier },
            domain: domain.to_owned(),
            name: role.name,
            description: role.description,
            skills: role.skills,
            source: source.clone(),
            line: role.line,
        }));
    }

    fn add_definitions(&mut self, folder: &Path, tier: Tier) {
        self.stamps.record_optional(folder);
        let layout = Rc::clone(&self.layout);
        match layout.boundary.resolve(folder) {
            Ok(resolved) => walk::walk(
                &Place { path: folder.to_owned(), resolved },
                &layout.boundary,
                &mut Definitions { roster: self, tier },
            ),
            Err(error) => self.problems.extend(error.into_problem(folder)),
        }
    }

    fn read_file(&mut self, file: &Path) -> Option<String> {
        self.stamps.record(file);
        self.layout
            .boundary
            .read_document(file)
            .map_err(|error| self.problems.extend(error.into_problem(file)))
            .ok()
    }

    fn relative(&self, file: &Path) -> PathBuf {
        self.layout.root().and_then(|root| file.strip_prefix(root).ok()).unwrap_or(file).to_owned()
    }
}

/// Collects the subagents or personas in one tree.
struct Definitions<'a> {
    roster: &'a mut Roster,
    tier: Tier,
}

impl Visitor for Definitions<'_> {
    fn entering(&mut self, folder: &Place) {
        self.roster.stamps.record(&folder.path);
    }

    fn visit(&mut self, folder: &Place, items: &[Item]) {
        let files = items
            .iter()
            .filter(|item| item.resolved.is_some())
            .map(|item| folder.path.join(&item.name));
        for file in files.filter(|file| is_markdown(file)) {
            let Some(text) = self.roster.read_file(&file) else { continue };
            let page = Page::parse(&file, &text);
            let agent = definition::agent(&page, self.tier, self.roster.relative(&file));
            if agent.is_some() || page.fields.is_empty() {
                self.roster.problems.extend(page.problems);
            }
            // Tools that each want their own folder get copies of one file.
            let is_new = |agent: &Agent| {
                !self
                    .roster
                    .of_tier(self.tier)
                    .any(|known| known.name == agent.name && known.description == agent.description)
            };
            if let Some(agent) = agent.filter(is_new) {
                self.roster.agents.push(agent);
            }
        }
    }

    fn refused(&mut self, path: &Path, error: ReadError) {
        self.roster.stamps.record(path);
        self.roster.problems.extend(error.into_problem(path));
    }
}

fn primary_and_secondary<S: Serializer>(
    skills: &[String],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let (primary, secondary) =
        skills.split_first().map_or(("", skills), |(primary, rest)| (primary, rest));
    let secondary = secondary.join(", ");
    serializer.collect_map([
        ("skill_primary", primary),
        ("skill_secondary", &text::clip(&secondary, 4_096)),
    ])
}

/// Appends the `names` that `skills` doesn't have yet.
fn add_skills(skills: &mut Vec<String>, names: impl IntoIterator<Item = String>) {
    const MAX_SKILLS: usize = 64;
    for name in names {
        if !skills.contains(&name) && skills.len() < MAX_SKILLS && (1..=256).contains(&name.len()) {
            skills.push(name);
        }
    }
}
