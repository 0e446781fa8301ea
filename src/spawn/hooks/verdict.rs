//! What a hook's output means.

use serde::Deserialize;
use serde_json::Value;

use crate::document;
use crate::error::CallError;
use crate::spawn::request::SpawnRequest;

const NO_REASON: &str = "A PreToolUse hook blocked this spawn and gave no reason.";
const BLOCKING_EXIT_CODE: i32 = 2;

#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// With the hook's `updatedInput`, which may be null.
    Pass(Value),
    /// With the hook's reason.
    Block(BlockKind, String),
}

/// Strongest first. There is nobody to ask here and no later turn, so all three block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BlockKind {
    Deny,
    Defer,
    Ask,
}

/// The members of a hook's JSON that matter. Whatever else it prints is skipped, not stored.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HookJson {
    r#continue: Value,
    stop_reason: Value,
    decision: Value,
    reason: Value,
    hook_specific_output: Value,
}

impl Verdict {
    /// `None` if the hook failed to decide.
    pub fn read(stdout: &[u8], stderr: &str, exit_code: Option<i32>) -> Option<Self> {
        let json = HookJson::parse(stdout);
        let is_blocking_exit = exit_code == Some(BLOCKING_EXIT_CODE);
        let fallback_reason =
            if is_blocking_exit && !stderr.trim().is_empty() { stderr } else { NO_REASON };
        if let Some((kind, reason)) = json.as_ref().and_then(HookJson::strongest_block) {
            let reason = match reason.as_str() {
                None | Some("") => fallback_reason,
                Some(reason) => reason,
            };
            return Some(Self::Block(kind, reason.to_owned()));
        }
        match exit_code {
            Some(BLOCKING_EXIT_CODE) => {
                Some(Self::Block(BlockKind::Deny, fallback_reason.to_owned()))
            }
            Some(0) => json?.pass(),
            _ => None,
        }
    }
}

impl HookJson {
    /// `None` for broken JSON. Output that is no JSON object at all says nothing, like `{}`.
    fn parse(stdout: &[u8]) -> Option<Self> {
        let stdout = String::from_utf8_lossy(stdout);
        let stdout = document::without_bom(&stdout).trim();
        if stdout.starts_with('{') && stdout.ends_with('}') {
            serde_json::from_str(stdout).ok()
        } else {
            Some(Self::default())
        }
    }

    /// The strongest of the ways in which it blocks, with the reason given for that one.
    fn strongest_block(&self) -> Option<(BlockKind, &Value)> {
        let specific = &self.hook_specific_output;
        let specific_reason = &specific["permissionDecisionReason"];
        match specific["permissionDecision"].as_str() {
            Some("deny") => Some((BlockKind::Deny, specific_reason)),
            _ if self.decision == "block" || self.decision == "deny" => {
                Some((BlockKind::Deny, &self.reason))
            }
            _ if self.r#continue == false => Some((BlockKind::Deny, &self.stop_reason)),
            Some("defer") => Some((BlockKind::Defer, specific_reason)),
            Some("ask") => Some((BlockKind::Ask, specific_reason)),
            _ => None,
        }
    }

    /// `None` if its decision is unknown, or its `updatedInput` can't be applied.
    fn pass(&self) -> Option<Verdict> {
        let decision = &self.hook_specific_output["permissionDecision"];
        if !decision.is_null() && decision != "allow" {
            return None;
        }
        let input = &self.hook_specific_output["updatedInput"];
        if !SpawnRequest::can_apply_tool_input(input) {
            return None;
        }
        Some(Verdict::Pass(input.clone()))
    }
}

/// Applies each hook's changes in order, and fails with the strongest block. Ties go to the first.
pub fn apply_all(verdicts: Vec<Verdict>, request: &mut SpawnRequest) -> Result<(), CallError> {
    let mut blocks = Vec::new();
    for verdict in verdicts {
        match verdict {
            Verdict::Block(kind, reason) => blocks.push((kind, reason)),
            Verdict::Pass(input) => request.apply_tool_input(&input),
        }
    }
    match blocks.into_iter().min_by_key(|(kind, _)| *kind) {
        Some((_, reason)) => Err(CallError::blocked(reason)),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_form_of_verdict() {
        let block = |kind, reason: &str| Some(Verdict::Block(kind, reason.to_owned()));
        let ask =
            r#"{"hookSpecificOutput":{"permissionDecision":"ask","permissionDecisionReason":"a"}}"#;
        for (stdout, code, expected) in [
            ("", 0, Some(Verdict::Pass(Value::Null))),
            ("checked, fine", 0, Some(Verdict::Pass(Value::Null))),
            (r#"{"decision":"approve"}"#, 0, Some(Verdict::Pass(Value::Null))),
            (ask, 0, block(BlockKind::Ask, "a")),
            (ask, 1, block(BlockKind::Ask, "a")),
            (r#"{"decision":"block","reason":" b\n"}"#, 0, block(BlockKind::Deny, " b\n")),
            (r#"{"decision":"block"}"#, 0, block(BlockKind::Deny, NO_REASON)),
            (r#"{"decision":"block"}"#, 2, block(BlockKind::Deny, "said\n")),
            (r#"{"continue":false,"stopReason":"c"}"#, 0, block(BlockKind::Deny, "c")),
            (
                r#"{"hookSpecificOutput":{"permissionDecision":"allow"}}"#,
                2,
                block(BlockKind::Deny, "said\n"),
            ),
            (r#"{"decision":"block","reason":"a "quote""}"#, 0, None),
            (r#"{"hookSpecificOutput":{"permissionDecision":"Deny"}}"#, 0, None),
            (r#"{"hookSpecificOutput":{"updatedInput":{"prompt":5}}}"#, 0, None),
            ("{}", 1, None),
        ] {
            assert_eq!(
                Verdict::read(stdout.as_bytes(), "said\n", Some(code)),
                expected,
                "{stdout}"
            );
        }
    }
}
