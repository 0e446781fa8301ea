//! Calling clients by their names. The log has only a digest of each id.

use std::collections::HashMap;

use crate::audit::client_digest;
use crate::settings::Settings;

pub struct Names(HashMap<String, String>);

impl Names {
    pub fn new(settings: &Settings) -> Self {
        let clients = settings.policy.clients.iter().filter(|(_, client)| !client.name.is_empty());
        Self(clients.map(|(id, client)| (client_digest(id), client.name.clone())).collect())
    }

    /// A client that is no longer registered keeps its digest.
    pub fn of<'a>(&'a self, digest: &'a str) -> &'a str {
        match self.0.get(digest) {
            Some(name) => name,
            None if digest.is_empty() => "(unidentified)",
            None => digest,
        }
    }
}
