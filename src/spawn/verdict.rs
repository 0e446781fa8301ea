//! What a hook's output means.

use serde::Deserialize;
use serde_json::Value;

use super::Request;
use crate::document;
use crate::error::CallError;

const NO_REASON: &str = "A PreToolUse hook blocked this spawn and gave no reason.";

#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// With the hook's `updatedInput`, which may be null.
    Pass(Value),
    Block(Rank, String),
}

/// Strongest first. There is nobody to ask here and no later turn, so all three block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Deny,
    Defer,
    Ask,
}

/// The members that matter. Whatever else a hook prints is skipped, not stored.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Printed {
    r#continue: Value,
    stop_reason: Value,
    decision: Value,
    reason: Value,
    hook_specific_output: Value,
}

impl Verdict {
    /// `None` if the hook failed to decide.
    pub fn read(stdout: &[u8], stderr: &str, exit_code: Option<i32>) -> Option<Self> {
        let stdout = String::from_utf8_lossy(stdout);
        let stdout = document::without_bom(&stdout).trim();
        let is_json = stdout.starts_with('{') && stdout.ends_with('}');
        let printed =
            if is_json { serde_json::from_str(stdout).ok() } else { Some(Printed::default()) };
        let is_blocking_exit = exit_code == Some(2);
        let stderr = Some(stderr).filter(|stderr| is_blocking_exit && !stderr.trim().is_empty());
        let block = |rank, reason: Option<&str>| {
            Self::Block(rank, reason.or(stderr).unwrap_or(NO_REASON).to_owned())
        };
        match printed.as_ref().and_then(Printed::objection) {
            Some((rank, reason)) => {
                Some(block(rank, reason.as_str().filter(|reason| !reason.is_empty())))
            }
            None if is_blocking_exit => Some(block(Rank::Deny, None)),
            None if exit_code == Some(0) => printed?.consent().map(Self::Pass),
            None => None,
        }
    }
}

impl Printed {
    /// Its `updatedInput`, unless it tried to say something that has no meaning.
    fn consent(&self) -> Option<Value> {
        let specific = &self.hook_specific_output;
        let (decision, input) = (&specific["permissionDecision"], &specific["updatedInput"]);
        let has_text = |key| input[key].is_null() || input[key].is_string();
        ((decision.is_null() || decision == "allow")
            && ["prompt", "description"].into_iter().all(has_text))
        .then(|| input.clone())
    }

    fn objection(&self) -> Option<(Rank, &Value)> {
        let specific = &self.hook_specific_output;
        let decision = match specific["permissionDecision"].as_str() {
            Some("deny") => Some(Rank::Deny),
            Some("defer") => Some(Rank::Defer),
            Some("ask") => Some(Rank::Ask),
            _ => None,
        };
        let objections = [
            decision.map(|rank| (rank, &specific["permissionDecisionReason"])),
            (self.decision == "block" || self.decision == "deny")
                .then_some((Rank::Deny, &self.reason)),
            (self.r#continue == false).then_some((Rank::Deny, &self.stop_reason)),
        ];
        objections.into_iter().flatten().min_by_key(|(rank, _)| *rank)
    }
}

/// The strongest block, ties going to the first; or else each hook's changes, applied in order.
pub fn combine(verdicts: Vec<Verdict>, request: &mut Request) -> Result<(), CallError> {
    let mut blocks = Vec::new();
    for verdict in verdicts {
        match verdict {
            Verdict::Block(rank, reason) => blocks.push((rank, reason)),
            Verdict::Pass(input) => request.update(&input),
        }
    }
    blocks
        .into_iter()
        .min_by_key(|(rank, _)| *rank)
        .map_or(Ok(()), |(_, reason)| Err(CallError::blocked(reason)))
}

impl Request {
    /// Takes over the fields that a `tool_input` of the agent tool has.
    pub fn update(&mut self, tool_input: &Value) {
        let text = |key: &str| tool_input[key].as_str().map(str::to_owned);
        if let Some(prompt) = text("prompt") {
            self.prompt = prompt;
        }
        if let Some(description) = text("description") {
            self.description = description;
        }
        self.agent_name = text("subagent_type").or(self.agent_name.take());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_form_of_verdict() {
        let block = |rank, reason: &str| Some(Verdict::Block(rank, reason.to_owned()));
        let ask =
            r#"{"hookSpecificOutput":{"permissionDecision":"ask","permissionDecisionReason":"a"}}"#;
        for (stdout, code, expected) in [
            ("", 0, Some(Verdict::Pass(Value::Null))),
            ("checked, fine", 0, Some(Verdict::Pass(Value::Null))),
            (r#"{"decision":"approve"}"#, 0, Some(Verdict::Pass(Value::Null))),
            (ask, 0, block(Rank::Ask, "a")),
            (ask, 1, block(Rank::Ask, "a")),
            (r#"{"decision":"block","reason":" b\n"}"#, 0, block(Rank::Deny, " b\n")),
            (r#"{"decision":"block"}"#, 0, block(Rank::Deny, NO_REASON)),
            (r#"{"decision":"block"}"#, 2, block(Rank::Deny, "said\n")),
            (r#"{"continue":false,"stopReason":"c"}"#, 0, block(Rank::Deny, "c")),
            (
                r#"{"hookSpecificOutput":{"permissionDecision":"allow"}}"#,
                2,
                block(Rank::Deny, "said\n"),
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
