//! What a read handler works with. It can't reach the spawner, the audit log's writer or the
//! catalog beyond its caller's view.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use super::reply_cache::ReplyCache;
use crate::catalog::CatalogView;
use crate::catalog::skills::Skill;
use crate::error::{CallError, Diagnostic};
use crate::gates::{Admitted, Audience, MethodSpec, Trust};
use crate::hosts::Host;
use crate::platform::clock::Clock;
use crate::platform::env::Environment;
use crate::platform::path::PathExt;
use crate::project::Project;
use crate::settings::Settings;

pub struct ReadContext<'a> {
    pub project: &'a Project,
    pub settings: &'a Settings,
    pub environment: &'a Environment,
    pub server: &'a ServerInfo,
    pub catalog: CatalogView<'a>,
    pub(super) skill_replies: &'a RefCell<ReplyCache>,
    pub clock: Clock,
}

/// The facts about this server that don't depend on the project.
pub struct ServerInfo {
    pub trust: Trust,
    /// The MCP revisions that it speaks, newest first.
    pub protocol_versions: Vec<&'static str>,
    pub tools: Vec<ToolInfo>,
}

pub struct ToolInfo {
    pub spec: &'static MethodSpec,
    pub is_idempotent: bool,
}

pub type ReadResult<T> = Result<T, CallError>;

impl ReadContext<'_> {
    /// Whether the server runs with `--remote`, for callers who can't reach this machine's disk.
    pub fn is_remote(&self) -> bool {
        self.server.trust == Trust::Nobody
    }

    /// The most bytes of text that one result may have.
    pub fn page_bytes(&self, call: &Admitted) -> usize {
        page_bytes(self.settings, call)
    }

    /// A skill's folder on disk. It is empty for remote callers, who can't reach this disk.
    pub fn skill_directory(&self, skill: &Skill) -> String {
        if self.is_remote() {
            return String::new();
        }
        skill.folder().text().into_owned()
    }

    /// What a remote caller is told in place of a path outside the project: its last two names.
    /// It is `None` for a path that the caller may see.
    pub fn shortened_path(&self, path: &Path) -> Option<PathBuf> {
        let relative = self.project.relative(path);
        let is_in_project = relative.is_relative() && !relative.starts_with("..");
        if !self.is_remote() || is_in_project {
            return None;
        }
        let folder = path.parent().and_then(Path::file_name).unwrap_or_default();
        Some(Path::new("…").join(folder).join(path.file_name().unwrap_or_default()))
    }

    /// `diagnostic` as the caller may read it. The message about a file outside the project may
    /// quote the operator's paths, so a remote caller doesn't get it.
    pub fn describe(&self, diagnostic: &Diagnostic) -> String {
        let Some(path) = self.shortened_path(&diagnostic.path) else {
            return self.project.with_relative_path(diagnostic).to_string();
        };
        Diagnostic::new(&path, "has a fault", "`skillgate doctor` on the server names it")
            .to_string()
    }
}

pub fn page_bytes(settings: &Settings, call: &Admitted) -> usize {
    let limit = settings.policy.skillgate.limits.tool_result_bytes;
    match call.audience() {
        Audience::Model => {
            let host = Host::calling_itself(call.host_name());
            host.map_or(limit, |host| limit.min(host.max_result_bytes))
        }
        Audience::Program | Audience::Person => usize::MAX,
    }
}
