//! The plan that each session named last, which pays for its spawns that name none.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::audit::Attribution;
use crate::platform::clock::Moment;
use crate::spawn::digest::digest;

const LIFETIME: Duration = Duration::from_secs(86_400);
const MAX_SESSIONS: usize = 1_000;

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
        let expires_ms = (now + LIFETIME).unix_ms;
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
