//! Why a call failed, in words that are the same in every dialect.

use std::fmt::Display;
use std::time::Duration;

use serde_json::{Value, json};

use super::kind::{ErrorClass, ErrorKind, Retry};
use crate::util::redact;
use crate::util::text::quote;

#[derive(Clone, Debug)]
pub struct CallError {
    pub kind: ErrorKind,
    pub message: Box<str>,
    /// The cause, and what to change.
    pub hint: Box<str>,
    pub retry: Retry,
    /// A hook's own words, which the caller gets in place of `kind` as the reason.
    hook_reason: Option<Box<str>>,
    /// The reason in the audit log. It can be more exact than the caller may know.
    pub cause: &'static str,
    /// What differs from the lock, for the audit event of a call that doesn't name it itself.
    pub modified: Option<Box<str>>,
}

impl CallError {
    pub fn new(kind: ErrorKind, hint: impl AsRef<str>) -> Self {
        let message = match kind.class() {
            ErrorClass::Invalid => "Invalid params",
            ErrorClass::NotFound => "Resource not found",
            ErrorClass::Refused => "Permission denied",
            ErrorClass::TooFast => "Rate limit exceeded",
            ErrorClass::Internal => "Internal error",
        };
        Self {
            kind,
            message: message.into(),
            hint: redact::text(hint.as_ref()).into(),
            retry: kind.usual_retry(),
            hook_reason: None,
            modified: None,
            cause: kind.name(),
        }
    }

    pub fn invalid(field: &str, reason: impl Display) -> Self {
        let field = quote(field);
        let hint = format!("Correct `{field}` and call again ({reason}).");
        Self::new(ErrorKind::InvalidParams, hint).with_detail(format_args!(": {field}: {reason}"))
    }

    pub fn not_found(kind: ErrorKind, name: &str, hint: impl AsRef<str>) -> Self {
        Self::new(kind, hint).with_detail(format_args!(": {}", quote(name)))
    }

    /// A refusal by the project's governance, whose `reason` reaches the caller byte for byte.
    pub fn blocked(reason: String) -> Self {
        let hint = "The project's governance blocked this spawn. Change it as the reason says.";
        Self { hook_reason: Some(reason.into()), ..Self::new(ErrorKind::GovernanceBlock, hint) }
    }

    /// The refusal of a pinned file, given the warning that names it.
    pub fn skill_modified(warning: &str) -> Self {
        let hint = format!("{warning}. Tell the user, and don't read or run that file from disk.");
        Self::new(ErrorKind::SkillModified, hint)
    }

    pub fn from_panic() -> Self {
        let hint = "This is a fault in skillgate. Its standard error has the details.";
        Self::new(ErrorKind::Internal, hint).retry(Retry::Never)
    }

    pub fn too_fast(wait: Duration, hint: impl AsRef<str>) -> Self {
        let seconds = whole_milliseconds(wait).div_ceil(1_000);
        Self::new(ErrorKind::RateLimit, hint)
            .with_detail(format_args!("; retry after {seconds}s"))
            .retry(Retry::AfterWait(Some(wait)))
    }

    pub fn retry(self, retry: Retry) -> Self {
        Self { retry, ..self }
    }

    pub fn caused_by(self, cause: &'static str) -> Self {
        Self { cause, ..self }
    }

    pub fn class(&self) -> ErrorClass {
        self.kind.class()
    }

    pub fn reason(&self) -> &str {
        self.hook_reason.as_deref().unwrap_or(self.kind.name())
    }

    /// The fields that a program reads.
    pub fn data(&self) -> Value {
        let mut data = json!({
            "reason": self.reason(),
            "kind": self.kind.name(),
            "hint": self.hint,
            "retry": self.retry.name(),
        });
        if let Retry::AfterWait(Some(wait)) = self.retry {
            data["retry_after_ms"] = whole_milliseconds(wait).into();
        }
        data
    }

    /// The same fields as text, for a model or a person.
    pub fn describe(&self) -> String {
        let Self { message, hint, retry, .. } = self;
        format!("{message}\nreason: {}\nhint: {hint}\nretry: {}", self.reason(), retry.name())
    }

    fn with_detail(self, detail: impl Display) -> Self {
        Self { message: format!("{}{detail}", self.message).into(), ..self }
    }
}

/// Rounded up, and at least 1.
fn whole_milliseconds(wait: Duration) -> u64 {
    u64::try_from(wait.as_micros().div_ceil(1_000)).unwrap_or(u64::MAX).max(1)
}
