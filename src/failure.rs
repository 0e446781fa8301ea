//! Why a call failed, in words that are the same in every dialect.

use std::fmt::Display;
use std::time::Duration;

use serde_json::{Value, json};

use crate::audit::redact;
use crate::text;

#[derive(Clone, Debug)]
pub struct Failure {
    pub class: Class,
    /// A stable code, such as `acl_missing_handler`.
    pub kind: &'static str,
    pub message: Box<str>,
    /// The cause, and what to change.
    pub hint: Box<str>,
    pub retry: Retry,
    /// A hook's own words, which the caller gets in place of `kind` as the reason.
    verdict: Option<Box<str>>,
    /// What the audit log says, where the caller mustn't learn as much.
    pub cause: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Invalid,
    NotFound,
    Refused,
    TooFast,
    Internal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    Never,
    AfterChange,
    AfterWait(Option<Duration>),
}

impl Failure {
    pub fn invalid(field: &str, reason: impl Display) -> Self {
        let field = quote(field);
        let message = format!("Invalid params: {field}: {reason}");
        let hint = format!("Correct `{field}` and call again ({reason}).");
        Self::new(Class::Invalid, "invalid_params", message, &hint)
    }

    pub fn not_found(kind: &'static str, name: &str, hint: impl Into<String>) -> Self {
        Self::new(
            Class::NotFound,
            kind,
            format!("Resource not found: {}", quote(name)),
            &hint.into(),
        )
    }

    pub fn refused(kind: &'static str, hint: impl Into<String>) -> Self {
        Self::new(Class::Refused, kind, "Permission denied".into(), &hint.into())
    }

    /// A refusal by the project's governance, whose `reason` reaches the caller byte for byte.
    pub fn blocked(reason: String) -> Self {
        let hint = "The project's governance blocked this spawn. Change it as the reason says.";
        Self { verdict: Some(reason.into()), ..Self::refused("governance_block", hint) }
    }

    pub fn too_fast(wait: Duration, hint: impl Into<String>) -> Self {
        let message =
            format!("Rate limit exceeded; retry after {}s", ceil_ms(wait).div_ceil(1_000));
        Self::new(Class::TooFast, "rate_limit", message, &hint.into())
            .retry(Retry::AfterWait(Some(wait)))
    }

    pub fn internal(kind: &'static str, hint: impl Into<String>) -> Self {
        Self::new(Class::Internal, kind, "Internal error".into(), &hint.into())
    }

    fn new(class: Class, kind: &'static str, message: String, hint: &str) -> Self {
        let (message, hint) = (message.into(), redact::text(hint).into());
        Self { class, kind, message, hint, retry: Retry::AfterChange, verdict: None, cause: kind }
    }

    pub fn retry(self, retry: Retry) -> Self {
        Self { retry, ..self }
    }

    pub fn caused_by(self, cause: &'static str) -> Self {
        Self { cause, ..self }
    }

    pub fn reason(&self) -> &str {
        self.verdict.as_deref().unwrap_or(self.kind)
    }

    /// The fields that a program reads.
    pub fn data(&self) -> Value {
        let mut data = json!({
            "reason": self.reason(),
            "kind": self.kind,
            "hint": self.hint,
            "retry": self.retry.name(),
        });
        if let Retry::AfterWait(Some(wait)) = self.retry {
            data["retry_after_ms"] = ceil_ms(wait).into();
        }
        data
    }

    /// The same for a model or a person.
    pub fn describe(&self) -> String {
        let Self { message, hint, retry, .. } = self;
        format!("{message}\nreason: {}\nhint: {hint}\nretry: {}", self.reason(), retry.name())
    }
}

impl Retry {
    fn name(self) -> &'static str {
        match self {
            Self::Never => "never",
            Self::AfterChange => "after_change",
            Self::AfterWait(_) => "after_wait",
        }
    }
}

/// A caller's text, made fit to repeat in a message: short, on one line and without secrets.
pub fn quote(value: &str) -> String {
    text::escape_controls(&text::clip(&redact::text(value), 80)).into_owned()
}

fn ceil_ms(wait: Duration) -> u64 {
    u64::try_from(wait.as_micros().div_ceil(1_000)).unwrap_or(u64::MAX).max(1)
}
