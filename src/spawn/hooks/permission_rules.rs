//! Claude Code's permission rules, as `permissions.deny`, `permissions.ask` and a hook's `if` use them.

use crate::error::CallError;
use crate::settings::claude::{PermissionRule, agent_rule_pattern};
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
