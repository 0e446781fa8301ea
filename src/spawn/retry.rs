//! Knowing a call again, so that a retry joins the first spawn and doesn't pay twice.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::ledger::Ledger;
use super::{Caller, Request};
use crate::error::CallError;
use crate::platform::clock::Moment;

const MEMORY: Duration = Duration::from_secs(300);

/// All hashes, so the ledger holds no prompt and no caller's text.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Retry {
    key: String,
    arguments: String,
    pub spawn_id: String,
    pub expires_ms: i64,
}

/// What a repeat of one call would have in common with it.
pub struct Keys {
    keys: Vec<String>,
    arguments: String,
}

impl Keys {
    pub fn of(request: &Request, caller: &Caller, process: &str) -> Self {
        let (client, arguments) = (&caller.attribution.client, digest(request));
        let stated = request.idempotency_key.as_ref().map(|key| digest(&(client, key)));
        // A request id means something only on one pipe, and may come again with other arguments.
        let implied = caller.retry_id.as_ref().map(|id| digest(&(client, process, id, &arguments)));
        let keys = stated.into_iter().chain(implied).filter(|_| !request.dry_run).collect();
        Self { keys, arguments }
    }

    pub fn earlier_spawn(&self, ledger: &Ledger) -> Result<Option<String>, CallError> {
        match ledger.retries.iter().find(|retry| self.keys.contains(&retry.key)) {
            Some(retry) if retry.arguments != self.arguments => {
                Err(CallError::invalid("idempotency_key", "was used with other arguments"))
            }
            found => Ok(found.map(|retry| retry.spawn_id.clone())),
        }
    }

    pub fn remember(&self, spawn_id: &str, ledger: &mut Ledger, now: Moment) {
        ledger.retries.extend(self.keys.iter().map(|key| Retry {
            key: key.clone(),
            arguments: self.arguments.clone(),
            spawn_id: spawn_id.to_owned(),
            expires_ms: (now + MEMORY).unix_ms,
        }));
    }
}

pub fn digest(value: &impl Serialize) -> String {
    hex::encode(Sha256::digest(serde_json::to_vec(value).unwrap_or_default()))
}
