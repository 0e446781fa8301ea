//! The proof that a call has passed every gate.

use serde_json::Value;

use super::acl::Permissions;
use super::{Identity, Terms};
use crate::audit::Attribution;
use crate::document;
use crate::platform::clock::Moment;

/// Who reads the result, which decides how lenient the arguments and how long a page may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Audience {
    /// Strict arguments, whole results and no text.
    Program,
    /// Repaired arguments, and pages that fit a model's context.
    Model,
    /// Repaired arguments and whole results.
    Person,
}

/// Handlers take this, and only the gates hand one out.
pub struct Admitted {
    pub(super) arguments: Value,
    pub(super) audience: Audience,
    pub(super) attribution: Attribution,
    pub(super) caller: Option<(Identity, Permissions)>,
    pub(super) retry_id: Option<String>,
    now: Moment,
}

impl Admitted {
    pub(super) fn pending(
        terms: &Terms,
        audience: Audience,
        arguments: Value,
        now: Moment,
    ) -> Self {
        let handler = terms.permissions[0];
        let subject = |(argument, field): &(&str, &'static str)| {
            Some((*field, arguments.get(argument)?.as_str()?.to_owned()))
        };
        let attribution = Attribution {
            handler,
            method: Some(terms.name).filter(|name| *name != handler),
            subjects: terms.subjects.iter().filter_map(subject).collect(),
            ..Attribution::default()
        };
        Self { arguments, audience, attribution, caller: None, retry_id: None, now }
    }

    /// The arguments, which fit the operation's schema.
    pub fn arguments(&self) -> &Value {
        &self.arguments
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.arguments.get(name)?.as_str()
    }

    pub fn number(&self, name: &str) -> Option<usize> {
        document::whole_number(self.arguments.get(name)?)?.try_into().ok()
    }

    pub fn flag(&self, name: &str) -> bool {
        self.arguments[name] == true
    }

    pub fn audience(&self) -> Audience {
        self.audience
    }

    pub fn now(&self) -> Moment {
        self.now
    }

    pub fn identity(&self) -> Identity {
        self.caller.as_ref().map_or(Identity::Unproven, |(identity, _)| identity.clone())
    }

    /// `None` for a caller with no identity, who reaches only public operations.
    pub fn permissions(&self) -> Option<Permissions> {
        self.caller.as_ref().map(|(_, permissions)| *permissions)
    }

    pub fn may(&self, handler: &str) -> bool {
        self.permissions().is_some_and(|permissions| permissions.has(handler))
    }

    pub fn retry_id(&self) -> Option<&str> {
        self.retry_id.as_deref()
    }

    pub fn attribution(&self) -> &Attribution {
        &self.attribution
    }

    /// Names what the call turned out to be about, for its audit event.
    pub fn concerns(&mut self, field: &'static str, value: &str) {
        self.attribution.concerns(field, value);
    }
}
