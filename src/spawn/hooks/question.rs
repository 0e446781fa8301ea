//! The question that a rule in `permissions.ask` puts to a person before an agent starts.

use std::time::Duration;

use crate::error::CallError;
use crate::settings::claude::PermissionRule;
use crate::spawn::context::SpawnContext;

const TIME_TO_ANSWER: Duration = Duration::from_secs(600);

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
    pub fn new(rule: &PermissionRule, spawn: &str, context: &SpawnContext<'_>) -> Self {
        let rule = rule.describe();
        Self {
            text: format!("Start this agent? {rule} has skillgate ask you.\n\n{spawn}"),
            answer: None,
            rule,
            expires_at: (context.now() + TIME_TO_ANSWER).monotonic,
        }
    }

    /// Returns false while the answer is still to come. Any but yes refuses the spawn.
    pub fn is_agreed(&self, context: &SpawnContext<'_>) -> Result<bool, CallError> {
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
