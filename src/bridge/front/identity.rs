//! Who sent a request: the proof in its headers, held to the keys as they are on disk now.

use hyper::HeaderMap;

use super::refusal::Refusal;
use crate::bridge::header;
use crate::bridge::signature::{KERNEL, NONCE, SIGNATURE, Seal, TIMESTAMP};
use crate::gates::MAX_SKEW_MS;
use crate::gates::key::Key;
use crate::gates::token::{Signer, Token};
use crate::platform::clock::Moment;
use crate::settings::{Policy, Project};

/// How far the timestamp of a signed request may be from our clock.
pub const WINDOW_MS: i64 = 300_000;
const AUTHORIZATION: &str = "authorization";
const TOKEN_TIMESTAMP: &str = "mcp-timestamp-ms";

/// One secret that every kernel signs with, and the client that they all act as.
pub struct SharedSecret {
    pub key: Key,
    pub client_id: String,
}

/// What a request offers as proof. It can't be printed, on purpose.
pub enum Proof<'a> {
    Signed(Signed<'a>),
    Bearer(Token),
}

pub struct Signed<'a> {
    pub kernel: &'a str,
    /// As it was written, since that is what was signed.
    timestamp: &'a str,
    timestamp_ms: i64,
    nonce: &'a str,
    signature: &'a str,
}

/// A client that has proved itself.
pub struct Caller {
    /// Makes the tokens that tell the child so.
    pub signer: Signer,
    /// Signs the replies to a signed request.
    pub seal: Option<Seal>,
}

impl<'a> Proof<'a> {
    /// Part of a proof counts as a malformed one, so that it never passes for an unsigned request.
    pub fn find(headers: &'a HeaderMap) -> Result<Option<Self>, Refusal> {
        let has_any = |names: &[&str]| names.iter().any(|name| headers.contains_key(*name));
        let proof = if has_any(&[KERNEL, TIMESTAMP, NONCE, SIGNATURE]) {
            Signed::parse(headers).map(Self::Signed)
        } else if has_any(&[AUTHORIZATION, TOKEN_TIMESTAMP]) {
            bearer_token(headers).map(Self::Bearer)
        } else {
            return Ok(None);
        };
        proof.map(Some).ok_or_else(|| Refusal::unauthorized("auth_token_malformed"))
    }

    /// The id of the registered client that it claims to come from.
    pub fn client<'policy>(
        &self,
        shared: Option<&SharedSecret>,
        policy: &'policy Policy,
    ) -> Result<&'policy str, Refusal> {
        let claimed = match self {
            Self::Signed(signed) => shared.map_or(signed.kernel, |shared| &shared.client_id),
            Self::Bearer(token) => token.client_id(),
        };
        let registered = policy.clients.get_key_value(claimed).map(|(id, _)| id.as_str());
        registered.ok_or_else(|| Refusal::unauthorized("auth_client_unknown"))
    }

    /// Checks everything but that it is used only once.
    pub fn verify(
        &self,
        body: &[u8],
        client_id: &str,
        shared: Option<&SharedSecret>,
        project: &Project,
        now: Moment,
    ) -> Result<Caller, Refusal> {
        let key = project.key_path(client_id).and_then(|path| Key::load(&path).ok());
        let key = key.ok_or_else(|| Refusal::unauthorized("auth_key_unusable"))?;
        let (is_genuine, window_ms, seal) = match self {
            Self::Signed(Signed { timestamp, nonce, signature, .. }) => {
                let key = shared.map_or(&key, |shared| &shared.key).clone();
                let seal = Seal { key, nonce: (*nonce).to_owned() };
                (seal.request(timestamp, body).matches(signature.as_bytes()), WINDOW_MS, Some(seal))
            }
            Self::Bearer(token) => (token.is_signed_with(&key), MAX_SKEW_MS, None),
        };
        if !is_genuine {
            return Err(Refusal::unauthorized("auth_hmac_invalid"));
        }
        if key.is_expired(now) {
            return Err(Refusal::unauthorized("auth_key_expired"));
        }
        if self.timestamp_ms().abs_diff(now.unix_ms) > window_ms.unsigned_abs() {
            return Err(Refusal::unauthorized("timestamp_skew"));
        }
        Ok(Caller { signer: Signer::new(client_id, key), seal })
    }

    pub fn timestamp_ms(&self) -> i64 {
        match self {
            Self::Signed(signed) => signed.timestamp_ms,
            Self::Bearer(token) => token.timestamp_ms(),
        }
    }

    /// What may be used only once: a request's nonce, or the whole of a token.
    pub fn nonce(&self) -> Vec<u8> {
        match self {
            Self::Signed(signed) => signed.nonce.into(),
            Self::Bearer(token) => token.fingerprint().to_be_bytes().into(),
        }
    }
}

impl<'a> Signed<'a> {
    fn parse(headers: &'a HeaderMap) -> Option<Self> {
        // A colon in the nonce would let bytes move between it and the body under one signature.
        let is_nonce = |nonce: &&str| (8..=128).contains(&nonce.len()) && !nonce.contains(':');
        let timestamp = header(headers, TIMESTAMP)?;
        Some(Self {
            kernel: header(headers, KERNEL)?,
            timestamp,
            timestamp_ms: timestamp.parse().ok()?,
            nonce: header(headers, NONCE).filter(is_nonce)?,
            signature: header(headers, SIGNATURE)?,
        })
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<Token> {
    let (scheme, token) = header(headers, AUTHORIZATION)?.split_once(' ')?;
    let timestamp_ms = header(headers, TOKEN_TIMESTAMP)?.parse().ok()?;
    Token::parse(token, timestamp_ms).filter(|_| scheme.eq_ignore_ascii_case("bearer"))
}
