//! Finding a client's name from the digest of its id, which is all that the audit log has.

use std::collections::HashMap;

use super::client_digest;
use crate::settings::Settings;

pub struct ClientNames(HashMap<String, String>);

impl ClientNames {
    pub fn new(settings: &Settings) -> Self {
        let clients = settings.policy.clients.iter().filter(|(_, client)| !client.name.is_empty());
        Self(clients.map(|(id, client)| (client_digest(id), client.name.clone())).collect())
    }

    /// The name of the client with this digest, if it is registered and has one.
    pub fn get(&self, digest: &str) -> Option<&str> {
        self.0.get(digest).map(String::as_str)
    }

    /// The name of the client with this digest. One that is no longer registered keeps its digest.
    pub fn name_of<'a>(&'a self, digest: &'a str) -> &'a str {
        match self.get(digest) {
            Some(name) => name,
            None if digest.is_empty() => "(unidentified)",
            None => digest,
        }
    }
}
