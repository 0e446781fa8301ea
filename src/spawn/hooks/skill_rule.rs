//! The built-in rule: a spawn that names a role or a persona must carry its skill in the prompt.

use std::ops::Range;

use crate::catalog::agents::{Agent, Agents, Tier};
use crate::error::CallError;
use crate::spawn::request::SpawnRequest;
use crate::util::text;

pub const SKILL_HEADING: &str = "## SKILL CONTENT";
pub const PROFILE_HEADING: &str = "## AGENT PROFILE";
/// A line of the prompt that starts with one of these gives the agent a role.
const ROLE_MARKERS: [&str; 3] = ["PERSONA:", "## PERSONA", PROFILE_HEADING];
const MIN_SKILL_BYTES: usize = 256;

/// A follow-up may name its agent without the skill, if its conversation `has_had_skill`.
pub fn check(
    request: &SpawnRequest,
    agents: &Agents,
    has_had_skill: bool,
) -> Result<(), CallError> {
    let agent = request.agent_name.as_deref().and_then(|name| agents.find(name));
    // A subagent's file is its whole definition.
    if agent.is_some_and(|agent| agent.tier == Tier::Subagent) {
        return Ok(());
    }
    let agent = match agent {
        _ if has_had_skill => None,
        Some(agent) => Some(agent),
        None => described_agent(&request.description, agents),
    };
    let name = match agent {
        Some(agent) => Some(agent.name.as_str()),
        None => ROLE_MARKERS.into_iter().find(|marker| has_marker(&request.prompt, marker)),
    };
    let Some(name) = name else { return Ok(()) };
    if has_skill(&request.prompt) {
        return Ok(());
    }
    Err(CallError::blocked(format!(
        "GOVERNANCE: this spawn names an agent (`{name}`) but doesn't carry its skill. Put a `{SKILL_HEADING}` \
         heading on a line of its own in the prompt, with the skill's text (at least {MIN_SKILL_BYTES} bytes) \
         below it. spawn_agent's `inject_context` does that for an agent that has a skill."
    )))
}

/// The role or persona that `description` names.
fn described_agent<'a>(description: &str, agents: &'a Agents) -> Option<&'a Agent> {
    let all_words = folded_words(description);
    let names = words_written_as_names(description);
    let is_named = |agent: &&Agent| match folded_words(&agent.name).as_slice() {
        [] => false,
        // A name such as `reviewer` is also an ordinary word.
        [word] => names.contains(word),
        name => all_words.windows(name.len()).any(|phrase| phrase == name),
    };
    agents.agents.iter().filter(|agent| agent.tier != Tier::Subagent).find(is_named)
}

/// The label that `description` starts with, as in `Reviewer: check it`, and each word after its
/// first that has a capital, as in `Ask Sofia`. All are folded.
fn words_written_as_names(description: &str) -> Vec<String> {
    let is_capitalized = |word: &&str| word.starts_with(char::is_uppercase);
    let mut names: Vec<String> =
        words(description).skip(1).filter(is_capitalized).map(text::fold).collect();
    let label = description.split([':', ',', ']', '—', '–']).next().unwrap_or_default();
    let label = label.split(" - ").next().unwrap_or_default();
    if let [word] = folded_words(label).as_slice() {
        names.push(word.clone());
    }
    names
}

/// The words of `text`, whatever their case and accents.
fn folded_words(text: &str) -> Vec<String> {
    words(&text::fold(text)).map(str::to_owned).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// Whether a line starts with `marker` as a whole word: `## PERSONAL` is no `## PERSONA`.
fn has_marker(prompt: &str, marker: &str) -> bool {
    prompt.lines().any(|line| match line.trim_start().strip_prefix(marker) {
        Some(rest) => marker.ends_with(':') || !rest.starts_with(char::is_alphanumeric),
        None => false,
    })
}

fn has_skill(prompt: &str) -> bool {
    let headings = Outline::of(prompt).headings;
    for (index, heading) in headings.iter().enumerate() {
        if prompt[heading.clone()].trim() != SKILL_HEADING {
            continue;
        }
        let end = headings.get(index + 1).map_or(prompt.len(), |next| next.start);
        let content = prompt[heading.end..end].bytes().filter(|byte| !byte.is_ascii_whitespace());
        if content.count() >= MIN_SKILL_BYTES {
            return true;
        }
    }
    false
}

/// The sections of a prompt as hooks see them: line by line, not as a Markdown parser would.
pub struct Outline {
    /// The lines that are level-two headings, outside code fences and HTML comments.
    pub headings: Vec<Range<usize>>,
    /// What would close the fence or comment that the text leaves open.
    pub missing_end: Option<String>,
}

impl Outline {
    pub fn of(text: &str) -> Self {
        let mut headings = Vec::new();
        let mut open_fence: Option<&str> = None;
        let mut is_in_comment = false;
        let mut start = 0;
        for line in text.split_inclusive('\n') {
            let (marks, rest) = split_fence_marks(line.trim());
            if let Some(fence) = open_fence {
                if marks.starts_with(fence) && rest.is_empty() {
                    open_fence = None;
                }
            } else if !is_in_comment && marks.len() >= 3 && !rest.contains('`') {
                open_fence = Some(marks);
            } else {
                if !is_in_comment && (line.starts_with("## ") || line.starts_with("##\t")) {
                    headings.push(start..start + line.len());
                }
                match (line.rfind("<!--"), line.rfind("-->")) {
                    (Some(opened), Some(closed)) => is_in_comment = opened > closed,
                    (Some(_), None) => is_in_comment = true,
                    (None, Some(_)) => is_in_comment = false,
                    (None, None) => {}
                }
            }
            start += line.len();
        }
        let missing_end = match open_fence {
            Some(fence) => Some(fence.to_owned()),
            None if is_in_comment => Some("-->".to_owned()),
            None => None,
        };
        Self { headings, missing_end }
    }
}

/// Splits `line` after the backticks or the tildes that it starts with.
fn split_fence_marks(line: &str) -> (&str, &str) {
    let rest = match line.chars().next() {
        Some(mark @ ('`' | '~')) => line.trim_start_matches(mark),
        _ => line,
    };
    line.split_at(line.len() - rest.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_real_section_counts() {
        for (prompt, expected) in [
            ("## SKILL CONTENT\r\nTEXT", true),
            ("## SKILL CONTENT\n```\n## Inside\n```\nTEXT", true),
            ("<!-- a -->\n## SKILL CONTENT\n### Part\nTEXT", true),
            ("## SKILL CONTENT\nshort\n## Task\nTEXT", false),
            ("See ## SKILL CONTENT\nTEXT", false),
            ("```\n## SKILL CONTENT\n```\nTEXT", false),
            ("````\n```\n## SKILL CONTENT\nTEXT", false),
            ("~~~md\n## SKILL CONTENT\nTEXT\n~~~", false),
            ("x <!--\n## SKILL CONTENT\n-->\nTEXT", false),
        ] {
            assert_eq!(has_skill(&prompt.replace("TEXT", &"x ".repeat(256))), expected, "{prompt}");
        }
        assert!(!has_skill(&format!("## SKILL CONTENT\n{}", "x ".repeat(255))));
    }
}
