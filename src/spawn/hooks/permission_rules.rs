//! Claude Code's permission rules, as `permissions.deny`, `permissions.ask` and a hook's `if` use them.

use std::time::Duration;

use crate::error::CallError;
use crate::settings::claude::{PermissionRule, agent_rule_pattern};
use crate::spawn::context::SpawnContext;
use crate::spawn::request::{OPTION_KEYS, SpawnRequest};
use crate::util::text;

/// Blocks a spawn that a deny rule matches. Otherwise returns the first `ask` rule that does.
pub fn check(
    request: &SpawnRequest,
    rules: &[PermissionRule],
) -> Result<Option<PermissionRule>, CallError> {
    let mut matching = rules.iter().filter(|rule| matches(&rule.text, request));
    match matching.clone().find(|rule| rule.is_denial) {
        Some(rule) => Err(CallError::blocked(format!("{} forbids this spawn.", rule.describe()))),
        None => Ok(matching.next().cloned()),
    }
}

/// Whether a rule covers the spawn. A rule is `Agent`, `Agent(name)` or `Agent(field:value)`.
pub fn matches(rule: &str, request: &SpawnRequest) -> bool {
    let Some(pattern) = agent_rule_pattern(rule) else { return false };
    let (value, pattern) = match pattern.split_once(':') {
        Some(("prompt", pattern)) => (request.prompt.as_str(), pattern),
        Some(("description", pattern)) => (request.description.as_str(), pattern),
        Some(("subagent_type", pattern)) => (request.subagent_type(), pattern),
        Some((key, pattern)) if OPTION_KEYS.contains(&key) => match request.option(key) {
            Some(value) => (value, pattern),
            None => return false,
        },
        _ => (request.subagent_type(), pattern),
    };
    // Agents are found in any case and with any punctuation, so no spelling may escape a rule.
    let is_same_name = !pattern.contains('*') && text::name_key(pattern) == text::name_key(value);
    is_same_name || text::wildcard_match(&text::fold(pattern.trim()), &text::fold(value))
}

const TIME_TO_ANSWER: Duration = Duration::from_secs(600);

/// What a rule in `permissions.ask` puts to a person before an agent starts.
pub struct Question {
    /// What the person reads.
    pub text: String,
    pub answer: Option<Answer>,
    /// The rule and its place, as the subject of a sentence.
    rule: String,
    /// A monotonic time.
    expires_at: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    Yes,
    No,
    NobodyToAsk,
}

impl Question {
    /// `spawn` describes what would be started.
    pub fn new(rule: &PermissionRule, spawn: &str, context: &SpawnContext) -> Self {
        let rule = rule.describe();
        Self {
            text: format!("Start this agent? {rule} has skillgate ask you.\n\n{spawn}"),
            answer: None,
            rule,
            expires_at: (context.now() + TIME_TO_ANSWER).monotonic,
        }
    }

    /// Returns false while the answer is still to come. Any but yes refuses the spawn.
    pub fn is_agreed(&self, context: &SpawnContext) -> Result<bool, CallError> {
        let outcome = match self.answer {
            Some(Answer::Yes) => return Ok(true),
            Some(Answer::No) => "they didn't. Don't try again unless they ask for it",
            Some(Answer::NobodyToAsk) => "this client has no way to ask one",
            None if context.now().monotonic >= self.expires_at => "no answer came in 10 minutes",
            None => {
                context.poller.wake_at(self.expires_at);
                return Ok(false);
            }
        };
        Err(CallError::blocked(format!("{}, and {outcome}.", self.requirement())))
    }

    pub fn requirement(&self) -> String {
        format!("{} needs a person to agree to this spawn", self.rule)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn permission_rules_select_spawns() {
        let request = SpawnRequest {
            agent_name: Some("Code Reviewer".into()),
            prompt: "push it".into(),
            ..SpawnRequest::default()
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
            assert_eq!(matches(rule, &request), expected, "{rule}");
        }
    }
}
