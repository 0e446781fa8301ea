//! A diagnostic with its rule and severity.

use serde::Serialize;

use super::display::for_display;
use super::rule::Rule;
use crate::error::Diagnostic;

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub rule: Rule,
    pub severity: Severity,
    #[serde(flatten)]
    pub diagnostic: Diagnostic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Something that is probably meant to be as it is.
    Note,
    /// A fault with which the server can still serve.
    Warning,
    /// A fault that stops something from working.
    Error,
}

impl Finding {
    /// A diagnostic may quote a file, so its words are made safe to show here, for every format.
    pub fn new(rule: Rule, severity: Severity, diagnostic: Diagnostic) -> Self {
        let (message, fix) = (for_display(&diagnostic.message), for_display(&diagnostic.fix));
        Self { rule, severity, diagnostic: Diagnostic { message, fix, ..diagnostic } }
    }
}
