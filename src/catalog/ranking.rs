//! Searching the catalog: which text of a skill, an agent or a pitfall counts, and for how much.
//!
//! A search ranks only what its caller's view holds, so a hidden skill has no effect on it.

use std::sync::Arc;

use super::agents::{Agent, Agents};
use super::frontmatter::Page;
use super::pitfalls::Pitfalls;
use super::skills::{Header, Skill, Skills};
use super::tree::map_in_parallel;
use crate::document;
use crate::search::{self, Document, Explanation, Hit, Postings, Query, Terms};

/// The fields of a frontmatter that count as the description does.
const TAG_FIELDS: [&str; 4] = ["tags", "keywords", "scope_tags", "when_to_use"];

/// The terms of a skill. It has no `page` if its file can't be trusted.
pub fn terms_of_skill(slug: &str, domain: &str, header: &Header, page: Option<&Page<'_>>) -> Terms {
    let fields = TAG_FIELDS.iter().filter_map(|key| page?.field(key));
    let tags = fields.flat_map(document::names).collect::<Vec<_>>().join(", ");
    Terms::of(&Document {
        names: &[slug, &header.name, domain],
        description: &[&header.description, &tags],
        body: page.map_or("", |page| page.body),
    })
}

pub fn terms_of_agent(agent: &Agent, instructions: &str) -> Terms {
    Terms::of(&Document {
        names: &[&agent.name, &agent.domain],
        description: &[&agent.description, &agent.skills.join(", ")],
        body: instructions,
    })
}

impl Skills {
    /// The positions in [`Self::all`] that fit `query`, best first.
    pub fn search(&self, query: &str) -> Vec<Hit> {
        rank(self.all().iter().map(|skill| &skill.header.terms), query, self.named_by(query.trim()))
    }

    /// The same for what a person typed, without the skills that are never suggested.
    /// [`search::count_suggested`] says how many of them it calls for.
    pub fn candidates_for(&self, prompt: &str) -> Vec<Hit> {
        if search::prompt::is_command(prompt) {
            return Vec::new();
        }
        let terms: Vec<&Terms> = self.all().iter().map(|skill| &skill.header.terms).collect();
        only_suggestible(self.all(), search::rank_for_prompt(&terms, prompt))
    }
}

/// What `judge` makes of [`Skills::candidates_for`] each of `prompts`, among `skills`. It also gets
/// the prompt's position. This is much quicker than asking for one prompt at a time.
pub fn judge_prompts<T: Send>(
    skills: &[Arc<Skill>],
    prompts: &[&str],
    judge: impl Fn(usize, &[Hit]) -> T + Sync,
) -> Vec<T> {
    if prompts.is_empty() {
        return Vec::new();
    }
    let queries = map_in_parallel(prompts, |_, prompt| {
        let prompt = search::prompt::cut(prompt);
        Query::new(if search::prompt::is_command(&prompt) { "" } else { &prompt })
    });
    let terms: Vec<&Terms> = skills.iter().map(|skill| &skill.header.terms).collect();
    let postings = Postings::new(&terms, &queries);
    map_in_parallel(&queries, |position, query| {
        judge(position, &only_suggestible(skills, search::rank_from_postings(&postings, query)))
    })
}

fn only_suggestible(skills: &[Arc<Skill>], mut hits: Vec<Hit>) -> Vec<Hit> {
    hits.retain(|hit| {
        let header = &skills[hit.position].header;
        header.model_invocable && !header.is_modified
    });
    hits
}

impl Skill {
    /// Whether every query finds the same in this skill as in `other`.
    pub fn has_terms_of(&self, other: &Self) -> bool {
        self.header.terms == other.header.terms
    }

    /// Where this skill has the words of `prompt`.
    pub fn explain(&self, prompt: &str) -> Explanation {
        search::explain(&self.header.terms, prompt)
    }
}

impl Agents {
    /// The positions in `agents` that fit `query`, best first.
    pub fn search(&self, query: &str) -> Vec<Hit> {
        let is_named = |position: &usize| {
            let Agent { name, id, .. } = &self.agents[*position];
            [name, id].iter().any(|own| own.eq_ignore_ascii_case(query.trim()))
        };
        let terms = self.agents.iter().map(|agent| {
            let read = || terms_of_agent(agent, &self.instructions(agent).unwrap_or_default());
            agent.terms.get_or_init(read)
        });
        rank(terms, query, (0..self.agents.len()).filter(is_named).collect())
    }
}

impl Pitfalls {
    /// The positions in `all` that fit `query`, best first.
    pub fn search(&self, query: &str) -> Vec<Hit> {
        let mut terms = Vec::new();
        for pitfall in &self.all {
            terms.push(Terms::of(&Document {
                names: &[&pitfall.id],
                description: &[&pitfall.when_to_use, &pitfall.rule],
                body: &pitfall.agents.join(" "),
            }));
        }
        let named = self.all.iter().position(|it| it.id.eq_ignore_ascii_case(query.trim()));
        rank(terms.iter(), query, Vec::from_iter(named))
    }
}

/// Ranks `documents`. Those whose exact name is the query are at the positions `named`, and come first.
fn rank<'a>(
    documents: impl Iterator<Item = &'a Terms>,
    query: &str,
    named: Vec<usize>,
) -> Vec<Hit> {
    let mut hits = search::rank(&documents.collect::<Vec<_>>(), query);
    for position in named.into_iter().rev() {
        search::promote(&mut hits, position);
    }
    hits
}
