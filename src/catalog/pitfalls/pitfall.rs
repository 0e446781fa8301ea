//! One pitfall: reading it from YAML, and telling whom and what it concerns.

use std::path::Path;

use serde::Serialize;
use serde_json::Value;

use crate::catalog::frontmatter::{MAX_DESCRIPTION_BYTES, MAX_NAME_BYTES, one_line};
use crate::document::{self, Kind, Node, yaml};
use crate::error::Diagnostic;
use crate::util::text;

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
