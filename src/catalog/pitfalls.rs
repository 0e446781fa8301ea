//! Known pitfalls: universal ones, and those of each domain.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use super::discovery::{self, Layout};
use super::frontmatter::{MAX_DESCRIPTION_BYTES, MAX_NAME_BYTES, one_line};
use super::tree::{Format, Root, Source, Tree};
use crate::document::{self, Kind, Node, yaml};
use crate::error::Diagnostic;
use crate::util::text;

pub(super) const UNIVERSAL_FILE: &str = ".claude/pitfalls-catalog.yaml";
const DOMAIN_FILE: &str = "pitfalls.yaml";
const MAX_AGENTS: usize = 256;

#[derive(Clone, Debug, Serialize)]
pub struct Pitfall {
    pub id: String,
    pub rule: String,
    #[serde(rename = "whenToUse")]
    pub when_to_use: String,
    pub agents: Vec<String>,
    pub scope: &'static str,
    pub domain: String,
}

impl Pitfall {
    /// Whether it lists `agent`. `QAArchitect` stands for `Principal QA Architect` too.
    pub fn concerns(&self, agent: &str) -> bool {
        let words: Vec<&str> = agent.split([' ', '-', '_']).collect();
        let names_agent = |listed: &str| {
            (0..words.len()).any(|skipped| text::name_key(&words[skipped..].concat()) == listed)
        };
        self.agents
            .iter()
            .map(|listed| text::name_key(listed))
            .any(|listed| listed == "all" || (!listed.is_empty() && names_agent(&listed)))
    }
}

/// The pitfalls in `text`, which are universal if `domain` is empty.
pub fn parse(file: &Path, text: &str, domain: &str) -> (Vec<Pitfall>, Vec<Diagnostic>) {
    let root = match yaml::parse(document::without_bom(text)) {
        Ok(root) => root,
        Err(error) => return (Vec::new(), vec![error.in_file(file)]),
    };
    let (mut pitfalls, mut diagnostics) = (Vec::new(), Vec::new());
    let list = field(&root, "pitfalls").unwrap_or(&root);
    if let Kind::List(entries) = &list.kind {
        for entry in entries {
            let pitfall = read_entry(entry, domain);
            if pitfall.rule.is_empty() {
                let diagnostic =
                    Diagnostic::new(file, "this pitfall is left out", "give it a `rule`");
                diagnostics.push(diagnostic.at(entry.line));
            } else {
                pitfalls.push(pitfall);
            }
        }
    } else if !list.is_null() {
        let fix = "write them as a list under `pitfalls:`";
        diagnostics.push(Diagnostic::new(file, "has no list of pitfalls", fix).at(list.line));
    }
    (pitfalls, diagnostics)
}

fn read_entry(entry: &Node, domain: &str) -> Pitfall {
    let value = |key| field(entry, key).map(Node::to_value).unwrap_or_default();
    let line = |key, limit| one_line(&prose(&value(key)), limit);
    let agents = document::names(&value("agents"));
    Pitfall {
        id: line("id", MAX_NAME_BYTES),
        rule: line("rule", MAX_DESCRIPTION_BYTES),
        when_to_use: line("whentouse", MAX_DESCRIPTION_BYTES),
        agents: agents.iter().take(MAX_AGENTS).map(|name| one_line(name, MAX_NAME_BYTES)).collect(),
        scope: if domain.is_empty() { "universal" } else { "domain" },
        domain: domain.to_owned(),
    }
}

/// A field however its key is spelled: `whenToUse`, `when_to_use`, `When to use`.
fn field<'a>(map: &'a Node, key: &str) -> Option<&'a Node> {
    map.entries().iter().find(|entry| text::name_key(&entry.key) == key).map(|entry| &entry.node)
}

fn prose(value: &Value) -> String {
    document::scalar_text(value).unwrap_or_else(|| document::names(value).join("; "))
}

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
    /// The domain, which is empty for the universal file.
    type Origin = String;

    /// The universal file, then the file of each domain.
    fn roots(layout: &Layout) -> Vec<Root<String>> {
        let Some(project_root) = layout.root() else { return Vec::new() };
        let mut files = vec![(String::new(), project_root.join(UNIVERSAL_FILE))];
        for (domain, folder) in discovery::domains(project_root) {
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

    /// Each root is a file, so no folder is searched.
    fn is_document(_: &str) -> bool {
        false
    }

    fn parse(source: Source<'_, String>) -> Self {
        let (pitfalls, diagnostics) = parse(source.file, source.text, &source.root.origin);
        Self { pitfalls, diagnostics }
    }

    fn diagnostics(&mut self) -> &mut Vec<Diagnostic> {
        &mut self.diagnostics
    }
}
