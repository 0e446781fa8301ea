//! The built-in rule: a spawn that names an agent must carry that agent's skill in its prompt.

use super::outline::Outline;
use crate::catalog::Precedence;
use crate::catalog::agents::{Agent, Agents};
use crate::error::CallError;
use crate::spawn::request::SpawnRequest;
use crate::util::text;

pub const SKILL_HEADING: &str = "## SKILL CONTENT";
pub const PROFILE_HEADING: &str = "## AGENT PROFILE";
/// A line of the prompt that starts with one of these gives the agent a role.
const ROLE_MARKERS: [&str; 3] = ["PERSONA:", "## PERSONA", PROFILE_HEADING];
const MIN_SKILL_BYTES: usize = 256;

pub fn check(request: &SpawnRequest, agents: &Agents) -> Result<(), CallError> {
    let Some(name) = named_agent(request, agents) else { return Ok(()) };
    if has_skill(&request.prompt) {
        return Ok(());
    }
    Err(CallError::blocked(format!(
        "GOVERNANCE: this spawn names an agent (`{name}`) but doesn't carry its skill. Put a `{SKILL_HEADING}` \
         heading on a line of its own in the prompt, with the skill's text (at least {MIN_SKILL_BYTES} bytes) \
         below it. spawn_agent's `inject_context` does that for an agent that has a skill."
    )))
}

/// The agent that the spawn names, or else the role marker in its prompt.
fn named_agent<'a>(request: &SpawnRequest, agents: &'a Agents) -> Option<&'a str> {
    if let Some(name) = &request.agent_name
        && let Some(agent) = agents.find(name)
        && needs_skill(agent)
    {
        return Some(&agent.name);
    }
    let description = words(&request.description);
    for agent in agents.agents.iter().filter(|agent| needs_skill(agent)) {
        let name = words(&agent.name);
        if !name.is_empty() && description.windows(name.len()).any(|phrase| phrase == name) {
            return Some(&agent.name);
        }
    }
    ROLE_MARKERS.into_iter().find(|marker| has_marker(&request.prompt, marker))
}

/// Plugins bring hundreds of agents with names such as `debugger`. Finding those must not start to
/// refuse spawns whose description happens to have such a word.
fn needs_skill(agent: &Agent) -> bool {
    agent.precedence == Precedence::Primary
}

/// The words of `text`, whatever their case and the punctuation between them.
fn words(text: &str) -> Vec<String> {
    let folded = text::fold(text);
    let words = folded.split(|character: char| !character.is_alphanumeric());
    words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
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
