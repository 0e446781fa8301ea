//! The second gate: what a client may call.

use super::Terms;
use crate::error::{CallError, ErrorKind};
use crate::settings::Permission;
use crate::settings::policy::Client;
use crate::util::text::quote;

/// A set of handlers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Permissions(u8);

impl Permissions {
    /// A wildcard gives nothing: it would also give whatever a later release adds.
    pub fn of(client: &Client) -> Self {
        if client.has_wildcard() {
            return Self::default();
        }
        Self(client.handlers.iter().fold(0, |set, name| {
            set | bit(Permission::parse(name).map_or(name.as_str(), |permission| permission.name()))
        }))
    }

    pub fn has(self, handler: &str) -> bool {
        self.0 & bit(handler) != 0
    }

    /// The entry that allows an operation, if there is one.
    pub fn grant(self, terms: &Terms) -> Option<&'static str> {
        terms.permissions.iter().copied().find(|handler| self.has(handler))
    }
}

pub(super) fn check(
    terms: &Terms,
    permissions: Permissions,
    client_id: &str,
) -> Result<&'static str, CallError> {
    permissions.grant(terms).ok_or_else(|| missing(terms.permissions[0], &quote(client_id)))
}

/// The refusal of a client whose ACL lacks `handler`.
pub fn missing(handler: &str, client_id: &str) -> CallError {
    let hint = format!(
        "This client may not call `{handler}`. List it by name in \
         `mcp_client_registry.{client_id}.handlers`, where any wildcard refuses everything."
    );
    CallError::new(ErrorKind::NotPermitted, hint)
}

fn bit(handler: &str) -> u8 {
    Permission::ALL
        .map(Permission::name)
        .iter()
        .position(|name| *name == handler)
        .map_or(0, |index| 1 << index)
}
