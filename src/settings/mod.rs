//! One loader and one merged view of every settings file. Knows nothing of the server.

mod cache;
mod check;
pub mod claude;
pub mod edit;
pub mod layers;
pub mod linked;
mod merge;
pub mod modules;
mod permission;
pub mod personas;
pub mod policy;
mod project;

use std::path::{Path, PathBuf};

use serde_json::Value;

pub use cache::SettingsCache;
pub use check::wildcard_problem;
pub use layers::{Layer, Source};
pub use permission::Permission;
pub use policy::Policy;
pub use project::{NO_ROOT_HINT, Options, Project};

use crate::audit::Retention;
use crate::document;
use crate::error::Diagnostic;
use crate::platform::clock::Moment;
use crate::platform::stamp::FileStamps;

/// Every layer as it was at one moment.
pub struct Settings {
    /// The merged view, other tools' keys included.
    pub view: Value,
    /// Our own keys, typed. While `errors` has any, no gated call may rely on it.
    pub policy: Policy,
    /// Faults in files that carry policy.
    pub errors: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
    /// What was left out silently: a broken user file, and keys that it may not set.
    pub dropped: Vec<Diagnostic>,
    /// The files that exist, lowest layer first.
    pub sources: Vec<Source>,
    /// The dotted paths in the team file's `locked_keys`.
    pub locks: Vec<String>,
    pub stamps: FileStamps,
}

impl Settings {
    pub fn load(project: &Project, now: Moment) -> Self {
        Self::load_with(project, now, &[])
    }

    /// The settings as they would be if each of `drafts` had that text, or were gone for `None`.
    pub fn load_with(project: &Project, now: Moment, drafts: &[(PathBuf, Option<String>)]) -> Self {
        let mut settings = Self {
            view: Value::Null,
            policy: Policy::default(),
            errors: Vec::new(),
            warnings: Vec::new(),
            dropped: Vec::new(),
            sources: Vec::new(),
            locks: Vec::new(),
            stamps: FileStamps::new(now),
        };
        settings.add(Source::defaults(), project);
        for (layer, path) in layers::files(project) {
            // The second user file counts only if the first doesn't exist.
            if layer == Layer::User && (settings.sources.len() > 1 || !settings.dropped.is_empty())
            {
                continue;
            }
            let exists = settings.stamps.record_optional(&path).is_some();
            let read = match drafts.iter().find(|(drafted, _)| *drafted == path) {
                Some((_, draft)) => Ok(draft.clone()),
                None if exists || layer == Layer::Operator || is_hidden(&path) => {
                    layers::read(&path)
                }
                None => Ok(None),
            };
            match read
                .and_then(|text| text.map(|text| Source::parse(layer, &path, &text)).transpose())
            {
                Ok(Some(source)) => settings.add(source, project),
                Ok(None) if layer == Layer::Operator => {
                    settings.errors.push(Diagnostic::new(&path, "is gone", "put it back"));
                }
                Ok(None) => {}
                Err(problem) if layer == Layer::User => settings.dropped.push(problem),
                Err(problem) => settings.errors.push(problem),
            }
        }
        settings.finish();
        settings
    }

    pub fn get(&self, dotted: &str) -> Option<&Value> {
        document::lookup(&self.view, &split(dotted))
    }

    /// The names listed under a key that belongs to another tool, however they are written.
    pub fn names(&self, dotted: &str) -> Vec<String> {
        self.get(dotted).map(document::names).unwrap_or_default()
    }

    /// The file that gives the value at `path`, and the line there.
    pub fn origin(&self, path: &[&str]) -> Option<(&Source, usize)> {
        let having = |wanted: fn(&Value) -> bool| {
            self.sources
                .iter()
                .rev()
                .find(|source| document::lookup(&source.values, path).is_some_and(wanted))
        };
        let source = having(|value| !value.is_null()).or_else(|| having(|_| true))?;
        Some((source, source.document.line_of(path)))
    }

    /// A problem with the value at `path`, placed where that value is written.
    pub fn problem(
        &self,
        path: &[&str],
        message: impl std::fmt::Display,
        fix: impl Into<String>,
    ) -> Diagnostic {
        match self.origin(path) {
            Some((source, line)) => Diagnostic::new(&source.path, message, fix).at(line),
            None => Diagnostic::new(Path::new(layers::TEAM_FILE), message, fix),
        }
    }

    /// How much of the audit log to keep.
    pub fn audit_retention(&self) -> Retention {
        // A broken file may be the one that says to keep more.
        if !self.errors.is_empty() {
            return Retention::default();
        }
        let audit = &self.policy.skillgate.audit;
        Retention { rotate_bytes: audit.rotate_bytes, keep_files: audit.keep_files }
    }

    /// The lock that covers `dotted`, if one does.
    pub fn lock_over(&self, dotted: &str) -> Option<&str> {
        let path = split(dotted);
        self.locks.iter().map(String::as_str).find(|lock| path.starts_with(&split(lock)))
    }

    fn add(&mut self, mut source: Source, project: &Project) {
        merge::restrict(&mut source, self, project);
        if source.layer > Layer::User
            && !check::source(&source, &mut self.errors, &mut self.warnings)
        {
            return;
        }
        if source.is_team_file() {
            self.locks = source.values.get("locked_keys").map(document::names).unwrap_or_default();
        }
        merge::overlay(&mut self.view, &source.values);
        self.sources.push(source);
    }

    fn finish(&mut self) {
        match Policy::from_view(&self.view) {
            Ok(policy) => self.policy = policy,
            Err(error) => {
                self.errors.push(self.problem(&["skillgate"], error, "correct the value"));
            }
        }
        let (errors, warnings) = check::merged(self);
        self.errors.extend(errors);
        self.warnings.extend(warnings);
    }
}

/// Whether something is at `path` although `stat` failed: a dangling link, or a closed folder.
/// Taking that for an absent file would drop its policy.
fn is_hidden(path: &Path) -> bool {
    !path.symlink_metadata().is_err_and(|error| crate::platform::fs::is_absent(&error))
}

pub fn split(dotted: &str) -> Vec<&str> {
    dotted.split('.').collect()
}
