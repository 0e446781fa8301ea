//! Registering clients and taking them out again.

use serde_json::Value;

use super::{Comments, Edit};
use crate::error::Diagnostic;
use crate::settings::Layer;

pub const REGISTRY: &str = "mcp_client_registry";
const RATE_LIMITS: &str = "mcp_rate_limits";

/// What a new client may call unless it is given a list: it can read the catalog and nothing else.
pub const READ_ONLY_HANDLERS: [&str; 5] =
    ["list_skills", "get_skill", "list_agents", "list_pitfalls", "server.capabilities"];

pub const SPAWN_HANDLER: &str = "spawn_agent";

/// Adds a client to the team file, with its own `limits` if it has any.
pub fn register(
    edit: &mut Edit<'_>,
    id: &str,
    client: &Value,
    limits: Option<&Value>,
) -> Result<(), Diagnostic> {
    let mut team = edit.open(&edit.file_of(Layer::Team))?;
    team.set(&[REGISTRY, id], client)?;
    if let Some(limits) = limits {
        team.set(&[RATE_LIMITS, id], limits)?;
    }
    edit.save(&team)?;
    edit.settings().map(drop)
}

/// Takes a client out of every file of the project, since any one of them could keep it alive.
pub fn revoke(edit: &mut Edit<'_>, id: &str) -> Result<(), Diagnostic> {
    let settings = edit.settings()?;
    for source in &settings.sources {
        if !(Layer::Team..=Layer::Local).contains(&source.layer) {
            continue;
        }
        let paths = [[REGISTRY, id], [RATE_LIMITS, id]];
        if paths.iter().any(|path| source.document.entry_at(path).is_some()) {
            let mut draft = edit.open(&source.path)?;
            paths.iter().try_for_each(|path| draft.prune(path, Comments::Stay))?;
            edit.save(&draft)?;
        }
    }
    let after = edit.settings()?;
    if after.policy.clients.contains_key(id) {
        let message = "the operator's file registers this client";
        return Err(after.problem(&[REGISTRY, id], message, "remove it there first"));
    }
    Ok(())
}
