//! What can be told of a catalog without test files, by taking each description, and small talk, as
//! a prompt.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::named;
use super::scaffold::UNWRITTEN;
use crate::catalog::judge_prompts;
use crate::catalog::skills::Skill;
use crate::error::Diagnostic;
use crate::review::{Finding, Rule, Severity};
use crate::search::{self, Hit};

const SMALL_TALK: &str = include_str!("../../config/search/small-talk.txt");
/// By how much a skill may trail another, for that one's own description, and still be its rival.
/// Two wordings of one task are 2 to 3 apart, and two tasks in one field about 6.
const RIVAL_LAG: f32 = 3.5;
/// Keeps many copies of one skill from giving a warning for each two of them.
const MAX_RIVALS: usize = 5;
const SHOWN_PROMPTS: usize = 3;

/// What a skill's description brings, by positions in the catalog.
struct DescriptionResult {
    suggested: Vec<usize>,
    /// The other skills that fit it about as well as its own, or better.
    rivals: Vec<usize>,
}

/// The [`DescriptionResult`] of some skills, and of their rivals.
pub struct DescriptionResults<'a> {
    skills: &'a [Arc<Skill>],
    subjects: Vec<usize>,
    by_position: BTreeMap<usize, DescriptionResult>,
}

/// The warnings about each of `skills` that `is_subject`.
pub fn run(skills: &[Arc<Skill>], is_subject: impl Fn(&Skill) -> bool) -> Vec<Finding> {
    let results = DescriptionResults::of(skills, &is_subject);
    let mut findings = results.faults_of_descriptions();
    for (first, second) in results.look_alikes() {
        // The warning goes where it can be mended.
        let is_swapped = second.precedence < first.precedence;
        findings.push(if is_swapped {
            look_alike(second, first)
        } else {
            look_alike(first, second)
        });
    }
    findings.extend(small_talk(skills, is_subject));
    findings
}

impl<'a> DescriptionResults<'a> {
    pub fn of(skills: &'a [Arc<Skill>], is_subject: impl Fn(&Skill) -> bool) -> Self {
        let is_wanted = |it: &usize| !skills[*it].header.is_modified && is_subject(&skills[*it]);
        let subjects: Vec<usize> = (0..skills.len()).filter(is_wanted).collect();
        let mut by_position = try_descriptions(skills, &subjects);
        let rivals = by_position.values().flat_map(|result| &result.rivals).copied();
        let rivals: BTreeSet<usize> = rivals.filter(|it| !by_position.contains_key(it)).collect();
        by_position.extend(try_descriptions(skills, &Vec::from_iter(rivals)));
        Self { skills, subjects, by_position }
    }

    /// Each two skills, at least one a subject, of which each is the other's rival.
    pub fn look_alikes(&self) -> Vec<(&'a Skill, &'a Skill)> {
        let mut pairs = BTreeSet::new();
        for &own in &self.subjects {
            for &rival in &self.by_position[&own].rivals {
                if self.by_position[&rival].rivals.contains(&own) {
                    pairs.insert((own.min(rival), own.max(rival)));
                }
            }
        }
        let skills = self.skills;
        pairs.into_iter().map(|(first, second)| (&*skills[first], &*skills[second])).collect()
    }

    fn faults_of_descriptions(&self) -> Vec<Finding> {
        let fault = |own: &usize| {
            let (skill, suggested) = (&self.skills[*own], &self.by_position[own].suggested);
            let message = if skill.header.description.starts_with(UNWRITTEN) {
                format!("the description of {} isn't written yet", named(skill))
            } else if suggested.contains(own) {
                return None;
            } else {
                let others: Vec<_> = suggested.iter().map(|it| named(&self.skills[*it])).collect();
                let others =
                    if others.is_empty() { "nothing".to_owned() } else { others.join(", ") };
                format!(
                    "{} isn't brought by its own description, which brings {others}",
                    named(skill)
                )
            };
            let fix =
                "say there what it does and when to use it, in words that are particular to it";
            Some(warning(Rule::OwnDescription, skill, message, fix))
        };
        self.subjects.iter().filter_map(fault).collect()
    }
}

fn try_descriptions(
    skills: &[Arc<Skill>],
    positions: &[usize],
) -> BTreeMap<usize, DescriptionResult> {
    let prompts: Vec<&str> = positions.iter().map(|it| &*skills[*it].header.description).collect();
    let results = judge_prompts(skills, &prompts, |number, hits| {
        let own = positions[number];
        let own_score =
            hits.iter().find(|hit| hit.position == own).map_or(f32::MIN, |hit| hit.score);
        let bar = search::SUGGESTED_SCORE.max(own_score - RIVAL_LAG);
        let close = hits.iter().take_while(|hit| hit.score >= bar).map(|hit| hit.position);
        let rivals = close.filter(|position| *position != own).take(MAX_RIVALS).collect();
        DescriptionResult { suggested: suggested(hits), rivals }
    });
    positions.iter().copied().zip(results).collect()
}

fn suggested(hits: &[Hit]) -> Vec<usize> {
    hits[..search::count_suggested(hits)].iter().map(|hit| hit.position).collect()
}

/// The warning at `skill` that it can't be told from `other`.
pub fn look_alike(skill: &Skill, other: &Skill) -> Finding {
    let (own, other) = (named(skill), named(other));
    let message =
        format!("{own} and {other} can't be told apart, as each fits the other's description");
    warning(Rule::LookAlike, skill, message, "say in the descriptions what differs, or exclude one")
}

fn small_talk(skills: &[Arc<Skill>], is_subject: impl Fn(&Skill) -> bool) -> Vec<Finding> {
    let prompts: Vec<&str> = SMALL_TALK.lines().filter(|line| !line.starts_with('#')).collect();
    let mut by_skill: BTreeMap<usize, Vec<String>> = BTreeMap::new();
    for (prompt, brought) in
        prompts.iter().zip(judge_prompts(skills, &prompts, |_, it| suggested(it)))
    {
        for position in brought.into_iter().filter(|it| is_subject(&skills[*it])) {
            by_skill.entry(position).or_default().push(format!("\"{prompt}\""));
        }
    }
    let finding = |(position, mut prompts): (usize, Vec<String>)| {
        if prompts.len() > SHOWN_PROMPTS {
            let more = prompts.split_off(SHOWN_PROMPTS).len();
            prompts.push(format!("and {more} more"));
        }
        let skill = &skills[position];
        let message = format!("small talk brings {}: {}", named(skill), prompts.join(", "));
        warning(Rule::SmallTalk, skill, message, "take those words out of its name and description")
    };
    by_skill.into_iter().map(finding).collect()
}

fn warning(rule: Rule, skill: &Skill, message: String, fix: &str) -> Finding {
    Finding::new(rule, Severity::Warning, Diagnostic::new(&skill.file, message, fix))
}
