//! The native spawns that the ledger remembers, so that each is charged once for each token.
//!
//! A host names a call when it starts a subagent, and the subagent when that ends. It then reports
//! all that the subagent has ever used, which is more each time that it is continued.

use serde::{Deserialize, Serialize};

use crate::util::digest;
use crate::util::money::Money;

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
