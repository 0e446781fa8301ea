//! Recognizing a repeated call, so that it joins the first spawn and doesn't pay twice.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::charges::Charges;
use crate::error::CallError;
use crate::platform::clock::Moment;
use crate::spawn::digest::digest;
use crate::spawn::request::{Caller, SpawnRequest};

const LIFETIME: Duration = Duration::from_secs(300);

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

/// The digests that a repeat of one call would have in common with it.
pub struct RetryKeys {
    keys: Vec<String>,
    arguments: String,
}

impl RetryKeys {
    /// `process` is any text that is particular to this server process.
    pub fn new(request: &SpawnRequest, caller: &Caller, process: &str) -> Self {
        let client = &caller.attribution.client;
        let arguments = digest(request);
        let mut keys = Vec::new();
        if request.dry_run {
            return Self { keys, arguments };
        }
        if let Some(key) = &request.idempotency_key {
            keys.push(digest(&(client, key)));
        }
        // A request id means something only on one pipe, and may come again with other arguments.
        if let Some(request_id) = &caller.retry_id {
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
            expires_ms: (now + LIFETIME).unix_ms,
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
