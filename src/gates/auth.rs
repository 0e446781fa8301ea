//! The first gate: who is calling.

use std::collections::HashMap;
use std::rc::Rc;

use super::acl::Permissions;
use super::key::{Key, ROTATION_DUE_DAYS};
use super::rate_limit;
use super::replay::{NonceRejected, UsedNonces};
use super::token::{Credentials, Token};
use crate::audit;
use crate::error::{CallError, ErrorKind};
use crate::platform::clock::Moment;
use crate::platform::stamp::FileStamps;
use crate::project::{NO_ROOT_HINT, Project};
use crate::settings::Policy;
use crate::settings::policy::Client;

pub const MAX_SKEW_MS: i64 = 60_000;
/// One text for every cause, so that a caller can't probe for clients or keys.
const HINT: &str = "The caller isn't identified. Start the server with --client naming a registered \
    client (`skillgate init` makes one), or send a fresh token made with that client's key \
    (`skillgate sign`). The audit log has the cause.";

/// Whether a request with no token is trusted to come from whoever started this process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    /// Requests with no token belong to the client named at launch.
    Launcher,
    /// They come from a spawned agent, which reads skills as the client that spawned it.
    SpawnedAgent,
    /// Requests come from elsewhere, and each needs a token.
    Nobody,
}

/// Who a caller has shown itself to be. What it may do is looked up in the settings each time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Identity {
    Unproven,
    /// Whichever client was named at launch, if one was.
    Launch,
    /// A client that sent a valid token, and when the key that signed it was written.
    Token {
        client_id: String,
        key_modified_ms: i64,
    },
}

/// Why a caller isn't identified. Only the audit log tells these apart.
#[derive(Clone, Copy)]
pub enum AuthFailure {
    TokenMissing,
    TokenMalformed,
    TokenRequired,
    ClientUnknown,
    KeyUnusable,
    KeyExpired,
    WrongSignature,
    Replayed,
}

impl AuthFailure {
    fn name(self) -> &'static str {
        match self {
            Self::TokenMissing => "auth_token_missing",
            Self::TokenMalformed => "auth_token_malformed",
            Self::TokenRequired => "auth_token_required",
            Self::ClientUnknown => "auth_client_unknown",
            Self::KeyUnusable => "auth_key_unusable",
            Self::KeyExpired => "auth_key_expired",
            Self::WrongSignature => "auth_hmac_invalid",
            Self::Replayed => "auth_replay",
        }
    }
}

pub struct Auth {
    project: Rc<Project>,
    trust: Trust,
    /// Only registered clients get an entry, so callers can't grow it.
    clients: HashMap<String, ClientState>,
    rotation_notice: Option<u64>,
}

#[derive(Default)]
struct ClientState {
    key: Option<(Key, FileStamps)>,
    used_tokens: UsedNonces,
    was_told_to_rotate: bool,
}

impl Auth {
    pub fn new(project: Rc<Project>, trust: Trust) -> Self {
        Self { project, trust, clients: HashMap::new(), rotation_notice: None }
    }

    pub fn identify(
        &mut self,
        credentials: &Credentials,
        policy: &Policy,
        now: Moment,
    ) -> Result<Identity, CallError> {
        match credentials {
            Credentials::None if self.trust == Trust::Nobody => Ok(Identity::Unproven),
            Credentials::None => Ok(Identity::Launch),
            Credentials::Malformed => Err(self.refusal(AuthFailure::TokenMalformed)),
            Credentials::Token(token) => self.verify(token, policy, now),
        }
    }

    /// Whether the key that proved `identity` has since been revoked or replaced, or has expired.
    pub fn is_key_revoked(&mut self, identity: &Identity, policy: &Policy, now: Moment) -> bool {
        let Identity::Token { client_id, key_modified_ms } = identity else { return false };
        if !policy.clients.contains_key(client_id) {
            return true;
        }
        let Some(state) = self.clients.get_mut(client_id) else { return true };
        match state.key(&self.project, client_id, now) {
            Some(key) => key.modified_ms() != *key_modified_ms || key.is_expired(now),
            None => true,
        }
    }

    /// The registered client that `identity` stands for, or `None` if it claims to be nobody.
    pub fn client<'policy>(
        &self,
        identity: &Identity,
        policy: &'policy Policy,
    ) -> Result<Option<(&'policy str, &'policy Client)>, AuthFailure> {
        let launched = self.project.client.as_ref().or(policy.skillgate.client.as_ref());
        let found = match (identity, launched) {
            (Identity::Unproven, _) | (Identity::Launch, None) => return Ok(None),
            // The caller has shown its token, if it needs one, to the server that spawned the agent.
            (Identity::Launch, Some(digest)) if self.trust == Trust::SpawnedAgent => {
                let mut clients = policy.clients.iter().map(|(id, client)| (id.as_str(), client));
                let found = clients.find(|(id, _)| audit::client_digest(id) == *digest);
                return found.map(Some).ok_or(AuthFailure::ClientUnknown);
            }
            (Identity::Launch, Some(name)) => policy.find_client(name),
            (Identity::Token { client_id, .. }, _) => {
                policy.clients.get_key_value(client_id).map(|(id, client)| (id.as_str(), client))
            }
        };
        let (id, client) = found.ok_or(AuthFailure::ClientUnknown)?;
        if *identity == Identity::Launch && client.require_token {
            return Err(AuthFailure::TokenRequired);
        }
        Ok(Some((id, client)))
    }

    pub fn permissions(&self, client: &Client) -> Permissions {
        let permissions = Permissions::of(client);
        if self.trust == Trust::SpawnedAgent { permissions.for_skills() } else { permissions }
    }

    /// The age in days of the key just used, the first time that it is found to be old.
    pub fn take_rotation_notice(&mut self) -> Option<u64> {
        self.rotation_notice.take()
    }

    pub fn refusal(&self, failure: AuthFailure) -> CallError {
        let hint = if self.project.root.is_some() { HINT } else { NO_ROOT_HINT };
        CallError::new(ErrorKind::NotIdentified, hint).caused_by(failure.name())
    }

    fn verify(
        &mut self,
        token: &Token,
        policy: &Policy,
        now: Moment,
    ) -> Result<Identity, CallError> {
        let id = token.client_id();
        if !policy.clients.contains_key(id) {
            return Err(self.refusal(AuthFailure::ClientUnknown));
        }
        let state = self.clients.entry(id.to_owned()).or_default();
        let Some(key) = state.key(&self.project, id, now) else {
            return Err(self.refusal(AuthFailure::KeyUnusable));
        };
        if !token.is_signed_with(key) {
            return Err(self.refusal(AuthFailure::WrongSignature));
        }
        if key.is_expired(now) {
            return Err(self.refusal(AuthFailure::KeyExpired));
        }
        let (age_days, key_modified_ms) = (key.age_days(now), key.modified_ms());
        if token.timestamp_ms().abs_diff(now.unix_ms) > MAX_SKEW_MS.unsigned_abs() {
            let hint =
                "`timestamp_ms` is over 60 s from the server's clock. Sign just before sending.";
            return Err(CallError::new(ErrorKind::TimestampSkew, hint));
        }
        state.used_tokens.forget_before(now.unix_ms - MAX_SKEW_MS);
        let capacity = rate_limit::most_calls_in_two_minutes(id, policy);
        match state.used_tokens.spend(token.fingerprint(), token.timestamp_ms(), capacity) {
            Ok(()) => {}
            Err(NonceRejected::Replayed) => return Err(self.refusal(AuthFailure::Replayed)),
            Err(NonceRejected::Full { oldest_ms }) => {
                let wait_ms = (oldest_ms + MAX_SKEW_MS - now.unix_ms).unsigned_abs();
                let hint = "This client sent more tokens than its rate limits allow. Slow down.";
                return Err(CallError::too_fast(std::time::Duration::from_millis(wait_ms), hint));
            }
        }
        if age_days >= ROTATION_DUE_DAYS && !state.was_told_to_rotate {
            state.was_told_to_rotate = true;
            self.rotation_notice = Some(age_days);
        }
        Ok(Identity::Token { client_id: id.to_owned(), key_modified_ms })
    }
}

impl ClientState {
    /// The key as it is on disk now. Reading it for each call would make a call a fifth slower.
    fn key(&mut self, project: &Project, id: &str, now: Moment) -> Option<&Key> {
        if self.key.as_ref().is_none_or(|(_, stamps)| stamps.have_changed()) {
            let path = project.key_path(id)?;
            let mut stamps = FileStamps::new(now);
            stamps.record(&path);
            let loaded = Key::load(&path).inspect_err(|diagnostic| tracing::warn!("{diagnostic}"));
            self.key = loaded.ok().map(|key| (key, stamps));
        }
        self.key.as_ref().map(|(key, _)| key)
    }
}
