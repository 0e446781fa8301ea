//! An exported event, and the names that the log itself doesn't store.

use serde_json::{Map, Value};

/// The members of an event, in their order.
pub type Fields = Map<String, Value>;

/// Where an export is made.
pub struct Origin {
    pub project: Option<String>,
    pub user: String,
    pub hostname: Option<String>,
}

/// The event as it is stored, and after its members the names that are known.
pub fn jsonl(mut event: Fields, origin: &Origin, client: Option<&str>) -> Value {
    let names = [
        ("project", origin.project.as_deref()),
        ("user", Some(origin.user.as_str())),
        ("hostname", origin.hostname.as_deref()),
        ("client", client),
    ];
    for (field, name) in names {
        if let Some(name) = name {
            event.insert(field.to_owned(), name.into());
        }
    }
    event.into()
}
