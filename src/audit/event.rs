//! The events of the audit log, and the fields that say whose call an event belongs to.

use std::rc::Rc;

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::error::{CallError, ErrorClass};
use crate::util::redact;
use crate::util::text;

const MAX_FIELD_BYTES: usize = 1_024;

/// An event before it has a place in the chain. Its text is redacted and bounded on the way in.
#[derive(Debug)]
pub struct Event {
    pub(super) action: &'static str,
    pub(super) session_id: Option<Rc<str>>,
    pub(super) fields: Vec<(&'static str, Value)>,
}

impl Event {
    pub fn new(action: &'static str) -> Self {
        Self { action, session_id: None, fields: Vec::with_capacity(8) }
    }

    /// Adds a field, or replaces the one of that name.
    pub fn with(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        let mut value = value.into();
        redact::value(&mut value);
        if let Some(long) = value.as_str()
            && long.len() > MAX_FIELD_BYTES
        {
            value = text::clip(long, MAX_FIELD_BYTES).into();
        }
        match self.fields.iter_mut().find(|(existing, _)| *existing == name) {
            Some((_, slot)) => *slot = value,
            None => self.fields.push((name, value)),
        }
        self
    }
}

/// Who made a call and what it concerns: the fields that all of its events share.
#[derive(Clone, Debug, Default)]
pub struct Attribution {
    pub handler: &'static str,
    /// The name that the caller used, where that isn't the handler's.
    pub method: Option<&'static str>,
    /// See [`client_digest`]. `None` for a caller with no identity.
    pub client: Option<Rc<str>>,
    pub session_id: Option<Rc<str>>,
    /// Fields that name what the call is about, such as `skill` or `spawn_id`.
    pub subjects: Vec<(&'static str, String)>,
}

impl Attribution {
    /// Adds a subject, or replaces the one of that name.
    pub fn set_subject(&mut self, field: &'static str, value: &str) {
        match self.subjects.iter_mut().find(|(known, _)| *known == field) {
            Some((_, known)) => value.clone_into(known),
            None => self.subjects.push((field, value.to_owned())),
        }
    }

    /// An event with this call's fields.
    pub fn event(&self, action: &'static str) -> Event {
        let mut event = Event { session_id: self.session_id.clone(), ..Event::new(action) };
        event.fields.push(("handler", self.handler.into()));
        if let Some(method) = self.method {
            event.fields.push(("method", method.into()));
        }
        event.fields.push(("client_id", self.client.as_deref().unwrap_or("").into()));
        for (name, value) in &self.subjects {
            event = event.with(name, value.as_str());
        }
        event
    }

    /// The event for a call that was served.
    pub fn allowed(&self) -> Event {
        self.outcome("mcp_handler_invoked", "allowed", "")
    }

    /// The event for a call that was refused.
    pub fn denied(&self, reason: &'static str) -> Event {
        self.outcome("mcp_handler_denied", "denied", reason)
    }

    /// The event for a call that ended in `error`. One that failed after the gates is still allowed.
    pub fn failed(&self, error: &CallError) -> Event {
        match error.class() {
            ErrorClass::Invalid => self.outcome("mcp_schema_rejected", "denied", error.cause),
            ErrorClass::Refused | ErrorClass::TooFast => self.denied(error.cause),
            ErrorClass::NotFound | ErrorClass::Internal => {
                self.outcome("mcp_handler_invoked", "allowed", error.cause)
            }
        }
    }

    fn outcome(&self, action: &'static str, outcome: &'static str, reason: &'static str) -> Event {
        let mut event = self.event(action);
        event.fields.extend([("outcome", outcome.into()), ("reason", reason.into())]);
        event
    }
}

/// How a client is named in the log: the first 16 hex digits of the SHA-256 of its id.
pub fn client_digest(client_id: &str) -> String {
    hex::encode(&Sha256::digest(client_id)[..8])
}
