//! The tools that have nothing to list in this project, to which no model should be sent.

use crate::catalog::Presence;
use crate::gates::acl::Permissions;
use crate::project::Project;
use crate::settings::{Permission, Settings};

/// Each such tool, named by its permission. A caller with no identity learns nothing of the project.
pub fn empty_tools(
    project: &Project,
    settings: &Settings,
    permissions: Option<Permissions>,
) -> Vec<Permission> {
    let mut empty = Vec::new();
    let Some(permissions) = permissions else { return empty };
    let Presence { has_agents, has_pitfalls } = Presence::find(project, settings);
    for (tool, has_any) in
        [(Permission::ListAgents, has_agents), (Permission::ListPitfalls, has_pitfalls)]
    {
        if !has_any && permissions.has(tool) {
            empty.push(tool);
        }
    }
    empty
}
