//! The rules that need no hook: permission rules, and that a named agent comes with its skill.

use std::ops::Range;

use super::Request;
use crate::catalog::agents::Roster;
use crate::error::CallError;
use crate::settings::claude::TOOL_NAMES;
use crate::util::text;

pub const SKILL_HEADING: &str = "## SKILL CONTENT";
pub const PROFILE_HEADING: &str = "## AGENT PROFILE";
const MIN_SKILL_BYTES: usize = 256;

/// The built-in rule.
pub fn check(request: &Request, roster: &Roster) -> Result<(), CallError> {
    let Some(name) = naming(request, roster).filter(|_| !has_skill(&request.prompt)) else {
        return Ok(());
    };
    Err(CallError::blocked(format!(
        "GOVERNANCE: this spawn names an agent (`{name}`) but doesn't carry its skill. Put a `{SKILL_HEADING}` \
         heading on a line of its own in the prompt, with the skill's text (at least {MIN_SKILL_BYTES} bytes) \
         below it. spawn_agent's `inject_context` does that for an agent that has a skill."
    )))
}

pub fn check_denials(request: &Request, denials: &[String]) -> Result<(), CallError> {
    denials.iter().find(|rule| fits(rule, request)).map_or(Ok(()), |rule| {
        Err(CallError::blocked(format!(
            "The rule `{rule}` in the project's `permissions.deny` forbids this spawn."
        )))
    })
}

/// Whether a permission rule covers the spawn: `Agent`, `Agent(name)` or `Agent(field:value)`.
pub fn fits(rule: &str, request: &Request) -> bool {
    let rule = rule.trim();
    let (tool, pattern) =
        rule.strip_suffix(')').and_then(|rule| rule.split_once('(')).unwrap_or((rule, "*"));
    let (value, pattern) = match pattern.split_once(':') {
        Some(("prompt", pattern)) => (request.prompt.as_str(), pattern),
        Some(("description", pattern)) => (request.description.as_str(), pattern),
        Some(("subagent_type", pattern)) => (subagent_type(request), pattern),
        _ => (subagent_type(request), pattern),
    };
    // Agents are found in any case and with any punctuation, so no spelling may escape a rule.
    let is_same_name = !pattern.contains('*') && text::name_key(pattern) == text::name_key(value);
    TOOL_NAMES.iter().any(|name| text::wildcard_match(tool, name))
        && (is_same_name || text::wildcard_match(&text::fold(pattern.trim()), &text::fold(value)))
}

pub fn subagent_type(request: &Request) -> &str {
    request.agent_name.as_deref().unwrap_or("general-purpose")
}

/// The agent or the marker that makes a spawn a named one.
fn naming<'a>(request: &Request, roster: &'a Roster) -> Option<&'a str> {
    let words = |text: &str| {
        let folded = text::fold(text);
        let words = folded.split(|character: char| !character.is_alphanumeric());
        format!(" {} ", words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" "))
    };
    let description = words(&request.description);
    let is_in_description = |name: &&str| words(name) != "  " && description.contains(&words(name));
    let is_in_prompt = |marker: &&str| {
        let mut rests =
            request.prompt.lines().filter_map(|line| line.trim_start().strip_prefix(marker));
        rests.any(|rest| marker.ends_with(':') || !rest.starts_with(char::is_alphanumeric))
    };
    (request.agent_name.as_ref().and_then(|name| Some(roster.find(name)?.name.as_str())))
        .or_else(|| roster.agents.iter().map(|agent| agent.name.as_str()).find(is_in_description))
        .or_else(|| ["PERSONA:", "## PERSONA", PROFILE_HEADING].into_iter().find(is_in_prompt))
}

fn has_skill(prompt: &str) -> bool {
    let headings: Vec<Range<usize>> = Outline::of(prompt).headings;
    let ends = headings.iter().skip(1).map(|next| next.start).chain([prompt.len()]);
    headings.iter().zip(ends).any(|(heading, end)| {
        let content = prompt[heading.end..end].bytes().filter(|byte| !byte.is_ascii_whitespace());
        prompt[heading.clone()].trim() == SKILL_HEADING && content.count() >= MIN_SKILL_BYTES
    })
}

/// The structure of a text as hooks see it: line by line, not as a Markdown parser would.
pub struct Outline {
    /// The lines that are level-two headings, outside code fences and HTML comments.
    pub headings: Vec<Range<usize>>,
    /// What would close the fence or comment that the text leaves open.
    pub missing_end: Option<String>,
}

impl Outline {
    pub fn of(text: &str) -> Self {
        let mut headings = Vec::new();
        let (mut fence, mut is_in_comment, mut start) = (None::<&str>, false, 0);
        for line in text.split_inclusive('\n') {
            let trimmed = line.trim();
            let mark = trimmed.chars().next().filter(|mark| "`~".contains(*mark));
            let rest = mark.map_or(trimmed, |mark| trimmed.trim_start_matches(mark));
            let run = &trimmed[..trimmed.len() - rest.len()];
            if let Some(opening) = fence {
                fence = fence.filter(|_| !(run.starts_with(opening) && rest.is_empty()));
            } else if !is_in_comment && run.len() >= 3 && !rest.contains('`') {
                fence = Some(run);
            } else {
                if !is_in_comment && ["## ", "##\t"].iter().any(|mark| line.starts_with(mark)) {
                    headings.push(start..start + line.len());
                }
                let (opened, closed) = (line.rfind("<!--"), line.rfind("-->"));
                is_in_comment = if opened == closed { is_in_comment } else { opened > closed };
            }
            start += line.len();
        }
        Self { headings, missing_end: fence.or(is_in_comment.then_some("-->")).map(str::to_owned) }
    }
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

    #[test]
    fn permission_rules_select_spawns() {
        let request = Request {
            agent_name: Some("Code Reviewer".into()),
            prompt: "push it".into(),
            ..Request::default()
        };
        for (rule, expected) in [
            ("Agent", true),
            ("Task(*)", true),
            ("*", true),
            ("Agent(code-reviewer)", true),
            ("Agent(code*)", true),
            ("Agent(prompt:push *)", true),
            ("Agent(planner)", false),
            ("Agent(model:*)", false),
            ("Bash(*)", false),
        ] {
            assert_eq!(fits(rule, &request), expected, "{rule}");
        }
    }
}
