//! What the ledger remembers of earlier calls:
//!
//! - enough to recognize a repeated one, which joins the first spawn and doesn't pay twice;
//! - the plan that each session named last, which pays for its spawns that name none;
//! - the native spawns, so that each is charged once for each token. A host names a call when it
//!   starts a subagent, and the subagent when that ends. It then reports all that the subagent has
//!   ever used, which is more each time that it is continued.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::charges::Charges;
use crate::audit::Attribution;
use crate::error::CallError;
use crate::platform::clock::Moment;
use crate::util::digest;
use crate::util::money::Money;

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

const MAX_SPAWNS: usize = 1_000;

/// Oldest first. What a host calls things is stored only as digests.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct NativeSpawns(Vec<NativeSpawn>);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct NativeSpawn {
    pub spawn_id: String,
    session: String,
    call: Option<String>,
    link: Option<String>,
    /// The subagent, once it has ended for the first time.
    agent: Option<String>,
    #[serde(rename = "estimate_micro_usd")]
    pub estimate: Money,
    /// What its usage has been charged so far.
    #[serde(rename = "paid_micro_usd")]
    pub paid: Money,
}

/// A host's call of its agent tool. What the host doesn't say is empty.
pub struct NativeCall<'a> {
    pub session: &'a str,
    pub tool_use_id: &'a str,
    pub prompt: &'a str,
    /// What the call has in common with its subagent's transcript, if anything.
    pub link: Option<&'a str>,
}

impl NativeCall<'_> {
    /// `None` if it can't be told from another call.
    fn identity(&self) -> Option<String> {
        if self.session.is_empty() || self.tool_use_id.is_empty() {
            return None;
        }
        Some(key(&[self.session, self.tool_use_id, self.prompt]))
    }
}

impl NativeSpawns {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The spawn that this very call has made already.
    pub fn earlier_spawn(&self, call: &NativeCall<'_>) -> Option<&str> {
        let identity = call.identity()?;
        let spawn = self.0.iter().rfind(|spawn| spawn.call.as_ref() == Some(&identity))?;
        Some(&spawn.spawn_id)
    }

    pub fn remember(&mut self, call: &NativeCall<'_>, spawn_id: &str, estimate: Money) {
        self.push(NativeSpawn {
            spawn_id: spawn_id.to_owned(),
            session: key(&[call.session]),
            call: call.identity(),
            link: call.link.map(|link| key(&[link])),
            estimate,
            ..NativeSpawn::default()
        });
    }

    /// The spawn of a subagent that has ended. The first time, that is the session's newest spawn
    /// with this `link` and no subagent yet; with no link, any such spawn will do, since the sum
    /// comes out the same. A subagent that no hook admitted gets a new spawn with `new_id`.
    pub fn of_agent(
        &mut self,
        session: &str,
        agent: &str,
        link: Option<&str>,
        new_id: &str,
    ) -> &mut NativeSpawn {
        let agent = Some(key(&[session, agent]));
        let (session, link) = (key(&[session]), link.map(|link| key(&[link])));
        let is_its_call = |spawn: &NativeSpawn| {
            spawn.agent.is_none()
                && spawn.session == session
                && (link.is_none() || spawn.link.is_none() || spawn.link == link)
        };
        let known = self.0.iter().position(|spawn| spawn.agent == agent);
        let spawn = match known.or_else(|| self.0.iter().rposition(is_its_call)) {
            Some(index) => self.0.remove(index),
            None => NativeSpawn { spawn_id: new_id.to_owned(), session, ..NativeSpawn::default() },
        };
        self.push(NativeSpawn { agent, ..spawn })
    }

    fn push(&mut self, spawn: NativeSpawn) -> &mut NativeSpawn {
        self.0.drain(..self.0.len().saturating_sub(MAX_SPAWNS - 1));
        let index = self.0.len();
        self.0.push(spawn);
        &mut self.0[index]
    }
}

fn key(parts: &[&str]) -> String {
    digest(&parts)[..16].to_owned()
}
