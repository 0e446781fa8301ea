//! Tokens: `v1.<client id>.<nonce>.<mac>`, with the time they were made beside them.

use serde_json::Value;
use subtle::ConstantTimeEq;

use super::key::Key;
use crate::platform::clock::Moment;
use crate::platform::random::Random;
use crate::settings::policy::is_client_id;

const MAC_BYTES: usize = 16;

/// What a request offers as proof of who sent it. It can't be printed, on purpose.
pub enum Credentials {
    None,
    Malformed,
    Token(Token),
}

pub struct Token {
    client_id: String,
    nonce: String,
    timestamp_ms: i64,
    mac: [u8; MAC_BYTES],
}

impl Credentials {
    /// Half a token counts as a malformed one, so that it never falls back to another identity.
    pub fn new(authorization: Option<&Value>, timestamp_ms: Option<&Value>) -> Self {
        let token = || Token::parse(authorization?.as_str()?, timestamp_ms?.as_i64()?);
        match (authorization, timestamp_ms) {
            (None, None) => Self::None,
            _ => token().map_or(Self::Malformed, Self::Token),
        }
    }

    pub fn claimed_client(&self) -> Option<&str> {
        match self {
            Self::Token(token) => Some(&token.client_id),
            Self::None | Self::Malformed => None,
        }
    }
}

impl Token {
    pub fn parse(text: &str, timestamp_ms: i64) -> Option<Self> {
        let (client_id, rest) = text.strip_prefix("v1.")?.split_once('.')?;
        let (nonce, digits) = rest.split_once('.')?;
        let mut mac = [0; MAC_BYTES];
        hex::decode_to_slice(digits, &mut mac).ok()?;
        let is_nonce =
            matches!(nonce.len(), 16 | 32) && nonce.bytes().all(|digit| digit.is_ascii_hexdigit());
        if !is_client_id(client_id) || !is_nonce {
            return None;
        }
        Some(Self { client_id: client_id.to_owned(), nonce: nonce.to_owned(), timestamp_ms, mac })
    }

    pub fn client_id(&self) -> &str {
        &self.client_id
    }

    pub fn timestamp_ms(&self) -> i64 {
        self.timestamp_ms
    }

    pub fn is_signed_with(&self, key: &Key) -> bool {
        mac(key, &self.client_id, &self.nonce, self.timestamp_ms)[..MAC_BYTES]
            .ct_eq(&self.mac)
            .into()
    }

    /// Enough of a verified token to know it again.
    pub fn fingerprint(&self) -> u64 {
        self.mac[..8].iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
    }
}

/// Makes the tokens of one client.
pub struct Signer {
    client_id: String,
    key: Key,
}

/// A token on its way into a request.
pub struct Signed {
    pub authorization: String,
    pub timestamp_ms: i64,
}

impl Signer {
    pub fn new(client_id: &str, key: Key) -> Self {
        Self { client_id: client_id.to_owned(), key }
    }

    pub fn client_id(&self) -> &str {
        &self.client_id
    }

    pub fn key(&self) -> &Key {
        &self.key
    }

    pub fn sign(&self, random: Random, now: Moment) -> Signed {
        let (Self { client_id, key }, nonce) = (self, random(16));
        let mac = hex::encode(&mac(key, client_id, &nonce, now.unix_ms)[..MAC_BYTES]);
        Signed { authorization: format!("v1.{client_id}.{nonce}.{mac}"), timestamp_ms: now.unix_ms }
    }
}

fn mac(key: &Key, client_id: &str, nonce: &str, timestamp_ms: i64) -> [u8; 32] {
    key.mac(&[client_id.as_bytes(), nonce.as_bytes(), timestamp_ms.to_string().as_bytes()])
}
