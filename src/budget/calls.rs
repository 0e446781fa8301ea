//! What the ledger remembers of earlier calls: enough to recognize a repeated one, which joins the
//! first spawn and doesn't pay twice, and the plan that each session named last, which pays for its
//! spawns that name none.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::charges::Charges;
use crate::audit::Attribution;
use crate::error::CallError;
use crate::platform::clock::Moment;
use crate::util::digest;

const RETRY_LIFETIME: Duration = Duration::from_secs(300);
const SESSION_LIFETIME: Duration = Duration::from_secs(86_400);
const MAX_SESSIONS: usize = 1_000;

/// The recent spawns that a retry may join.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Retries(Vec<RetryEntry>);

/// `key` and `arguments` are digests, so the ledger holds no prompt and no caller's text.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct RetryEntry {
    key: String,
    arguments: String,
    spawn_id: String,
    expires_ms: i64,
}

/// The digests that a repeat of one call would have in common with it. By default it has none.
#[derive(Default)]
pub struct RetryKeys {
    keys: Vec<String>,
    arguments: String,
}

impl RetryKeys {
    /// `request_id` is given in dialects where a retry repeats it. `process` is any text that is
    /// particular to this server process.
    pub fn new(
        arguments: &impl Serialize,
        client: Option<&str>,
        idempotency_key: Option<&str>,
        request_id: Option<&str>,
        process: &str,
    ) -> Self {
        let arguments = digest(arguments);
        let mut keys = Vec::from_iter(idempotency_key.map(|key| digest(&(client, key))));
        // A request id means something only on one pipe, and may come again with other arguments.
        if let Some(request_id) = request_id {
            keys.push(digest(&(client, process, request_id, &arguments)));
        }
        Self { keys, arguments }
    }

    pub fn is_same_call(&self, other: &Self) -> bool {
        self.arguments == other.arguments && self.keys.iter().any(|key| other.keys.contains(key))
    }
}

impl Retries {
    /// The id of the spawn that this very call has made before.
    pub fn earlier_spawn(&self, call: &RetryKeys) -> Result<Option<String>, CallError> {
        match self.0.iter().find(|entry| call.keys.contains(&entry.key)) {
            None => Ok(None),
            Some(entry) if entry.arguments == call.arguments => Ok(Some(entry.spawn_id.clone())),
            Some(_) => Err(CallError::invalid("idempotency_key", "was used with other arguments")),
        }
    }

    pub fn remember(&mut self, call: &RetryKeys, spawn_id: &str, now: Moment) {
        self.0.extend(call.keys.iter().map(|key| RetryEntry {
            key: key.clone(),
            arguments: call.arguments.clone(),
            spawn_id: spawn_id.to_owned(),
            expires_ms: (now + RETRY_LIFETIME).unix_ms,
        }));
    }

    /// Lets a retry make a new spawn in place of one whose agent never started.
    pub fn forget(&mut self, spawn_id: &str) {
        self.0.retain(|entry| entry.spawn_id != spawn_id);
    }

    /// Takes over the entries of `other` whose keys are new here.
    pub(super) fn absorb(&mut self, other: Self) {
        for entry in other.0 {
            if !self.0.iter().any(|known| known.key == entry.key) {
                self.0.push(entry);
            }
        }
    }

    /// A spawn can be joined for as long as it runs, however old its entry is.
    pub(super) fn remove_expired(&mut self, charges: &Charges, now: Moment) {
        self.0
            .retain(|entry| now.unix_ms < entry.expires_ms || charges.is_running(&entry.spawn_id));
    }
}

/// The newest first.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SessionPlans(Vec<SessionPlan>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SessionPlan {
    /// A digest of the client and its `session_id`.
    key: String,
    plan_id: String,
    expires_ms: i64,
}

impl SessionPlan {
    /// `None` if the caller gave no `session_id`.
    pub fn new(caller: &Attribution, plan_id: &str, now: Moment) -> Option<Self> {
        let expires_ms = (now + SESSION_LIFETIME).unix_ms;
        Some(Self { key: session_key(caller)?, plan_id: plan_id.to_owned(), expires_ms })
    }
}

impl SessionPlans {
    pub fn plan_id(&self, caller: &Attribution) -> Option<&str> {
        let key = session_key(caller)?;
        let session = self.0.iter().find(|session| session.key == key)?;
        Some(&session.plan_id)
    }

    pub fn remember(&mut self, latest: SessionPlan) {
        self.0.retain(|session| session.key != latest.key);
        self.0.insert(0, latest);
        self.0.truncate(MAX_SESSIONS);
    }

    /// Takes over the sessions of `other` that are new here.
    pub(super) fn absorb(&mut self, other: Self) {
        for session in other.0 {
            if !self.0.iter().any(|known| known.key == session.key) {
                self.0.push(session);
            }
        }
        self.0.truncate(MAX_SESSIONS);
    }

    pub(super) fn remove_expired(&mut self, now: Moment) {
        self.0.retain(|session| now.unix_ms < session.expires_ms);
    }
}

fn session_key(caller: &Attribution) -> Option<String> {
    let session_id = caller.session_id.as_ref()?;
    Some(digest(&(&caller.client, session_id)))
}
