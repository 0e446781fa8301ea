//! Known pitfalls: universal ones, and those of each domain.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::Serialize;
use serde_json::Value;

use super::frontmatter::{MAX_DESCRIPTION_BYTES, MAX_NAME_BYTES, one_line};
use super::layout::Layout;
use super::search::{self, Document};
use crate::document::{self, Kind, Node, yaml};
use crate::error::Diagnostic;
use crate::platform::clock::Moment;
use crate::platform::stamp::FileStamps;
use crate::util::text;

const UNIVERSAL_FILE: &str = ".claude/pitfalls-catalog.yaml";
const DOMAINS_FOLDER: &str = ".claude/skills/domains";
const DOMAIN_FILE: &str = "pitfalls.yaml";

#[derive(Debug, Serialize)]
pub struct Pitfall {
    pub id: String,
    pub rule: String,
    #[serde(rename = "whenToUse")]
    pub when_to_use: String,
    pub agents: Vec<String>,
    pub scope: &'static str,
    pub domain: String,
}

/// The pitfall files of a project. They are small, so they are read each time.
pub struct PitfallFiles {
    layout: Rc<Layout>,
}

/// The pitfalls that apply in one domain.
pub struct Pitfalls {
    pub all: Vec<Pitfall>,
    pub problems: Vec<Diagnostic>,
    /// The names of all the project's domains.
    pub domains: Vec<String>,
}

impl PitfallFiles {
    pub(super) fn new(layout: Rc<Layout>) -> Self {
        Self { layout }
    }

    pub fn domains(&self) -> Vec<String> {
        let folders = self
            .layout
            .root()
            .map(|root| domain_folders(root, &mut FileStamps::new(Moment::default())));
        folders.into_iter().flatten().map(|(domain, _)| domain).collect()
    }

    /// The universal pitfalls, then those of `domain` if the project has such a domain.
    pub fn read(&self, domain: Option<&str>) -> (Vec<Pitfall>, Vec<Diagnostic>) {
        let (mut pitfalls, mut problems) = (Vec::new(), Vec::new());
        let Some(root) = self.layout.root() else { return (pitfalls, problems) };
        let domain = domain.filter(|domain| self.domains().iter().any(|known| known == domain));
        let domain_file =
            domain.map(|domain| (root.join(DOMAINS_FOLDER).join(domain).join(DOMAIN_FILE), domain));
        for (file, domain) in [(root.join(UNIVERSAL_FILE), "")].into_iter().chain(domain_file) {
            let file =
                if file.is_symlink() || file.exists() { file } else { file.with_extension("yml") };
            match self.layout.boundary.read_document(&file) {
                Ok(text) => pitfalls.extend(parse(&file, &text, domain, &mut problems)),
                Err(error) => problems.extend(error.into_problem(&file)),
            }
        }
        (pitfalls, problems)
    }
}

impl Pitfall {
    /// Whether it lists `agent`. `QAArchitect` stands for `Principal QA Architect` too.
    pub fn concerns(&self, agent: &str) -> bool {
        let words: Vec<&str> = agent.split([' ', '-', '_']).collect();
        let is_it = |listed: &str| {
            (0..words.len()).any(|skipped| text::name_key(&words[skipped..].concat()) == listed)
        };
        self.agents
            .iter()
            .map(|listed| text::name_key(listed))
            .any(|listed| listed == "all" || (!listed.is_empty() && is_it(&listed)))
    }
}

/// The `pitfalls` that fit `query`, best first.
pub fn search<'a>(pitfalls: &'a [Pitfall], query: &str) -> Vec<&'a Pitfall> {
    let mut index = search::Builder::default();
    for pitfall in pitfalls {
        let description = &[pitfall.when_to_use.as_str(), &pitfall.rule];
        index.add(&Document {
            names: &[&pitfall.id],
            description,
            body: &pitfall.agents.join(" "),
        });
    }
    let mut ranked = index.finish().rank(query);
    if let Some(exact) =
        pitfalls.iter().position(|pitfall| pitfall.id.eq_ignore_ascii_case(query.trim()))
    {
        search::promote(&mut ranked, exact);
    }
    ranked.into_iter().map(|position| &pitfalls[position]).collect()
}

/// The name and folder of each domain, in order of name.
pub(super) fn domain_folders(root: &Path, stamps: &mut FileStamps) -> Vec<(String, PathBuf)> {
    let parent = root.join(DOMAINS_FOLDER);
    stamps.record(&parent);
    let entries = parent.read_dir().into_iter().flatten().flatten();
    let named =
        entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())));
    let mut domains: Vec<_> =
        named.filter(|(name, folder)| !name.starts_with('.') && folder.is_dir()).collect();
    domains.sort();
    domains
}

fn parse(file: &Path, text: &str, domain: &str, problems: &mut Vec<Diagnostic>) -> Vec<Pitfall> {
    let Ok(root) = yaml::parse(document::without_bom(text))
        .map_err(|error| problems.push(error.in_file(file)))
    else {
        return Vec::new();
    };
    let list = field(&root, "pitfalls").unwrap_or(&root);
    let Kind::List(entries) = &list.kind else {
        let problem = Diagnostic::new(
            file,
            "has no list of pitfalls",
            "write them as a list under `pitfalls:`",
        )
        .at(list.line);
        problems.extend(Some(problem).filter(|_| !list.is_null()));
        return Vec::new();
    };
    let mut pitfall = |entry: &Node| {
        let value = |key| field(entry, key).map(Node::to_value).unwrap_or_default();
        let line = |key, limit| one_line(&prose(&value(key)), limit);
        let rule = line("rule", MAX_DESCRIPTION_BYTES);
        if rule.is_empty() {
            problems.push(
                Diagnostic::new(file, "this pitfall is left out", "give it a `rule`")
                    .at(entry.line),
            );
            return None;
        }
        Some(Pitfall {
            id: line("id", MAX_NAME_BYTES),
            rule,
            when_to_use: line("whentouse", MAX_DESCRIPTION_BYTES),
            agents: document::names(&value("agents"))
                .iter()
                .take(256)
                .map(|agent| one_line(agent, MAX_NAME_BYTES))
                .collect(),
            scope: if domain.is_empty() { "universal" } else { "domain" },
            domain: domain.to_owned(),
        })
    };
    entries.iter().filter_map(&mut pitfall).collect()
}

/// A field however its key is spelled: `whenToUse`, `when_to_use`, `When to use`.
fn field<'a>(map: &'a Node, key: &str) -> Option<&'a Node> {
    map.entries().iter().find(|entry| text::name_key(&entry.key) == key).map(|entry| &entry.node)
}

fn prose(value: &Value) -> String {
    document::scalar_text(value).unwrap_or_else(|| document::names(value).join("; "))
}
