//! Holding settings to their schema.

use jsonschema::error::ValidationErrorKind;
use serde_json::Value;

use super::permission::Permission;
use super::policy::is_client_id;
use super::{Settings, Source};
use crate::document::violation::{self, Violation};
use crate::error::Diagnostic;
use crate::util::text;
use crate::util::text::quote;

#[jsonschema::validator(path = "schemas/settings.schema.json", methods = { validate = false, evaluate = false })]
struct Schema;

const SCHEMA: &str = include_str!("../../schemas/settings.schema.json");
const TOP_LEVEL_KEYS: [&str; 5] =
    ["mcp_client_registry", "mcp_rate_limits", "mcp_server_enabled", "skillgate", "locked_keys"];

/// Checks one file, and tells whether its values are fit to merge.
pub fn source(
    source: &Source,
    errors: &mut Vec<Diagnostic>,
    warnings: &mut Vec<Diagnostic>,
) -> bool {
    let Value::Object(values) = &source.values else { return true };
    for key in values.keys().filter(|key| !TOP_LEVEL_KEYS.contains(&key.as_str())) {
        let is_near = |known: &&str| strsim::damerau_levenshtein(&key.to_lowercase(), known) <= 2;
        if key.starts_with("skillgate.") {
            let message = format!("`{}` is one key here, and is ignored", quote(key));
            warnings.push(source.problem(
                &[key],
                message,
                "write each part as a section of the one before",
            ));
        } else if key.starts_with("mcp_") || TOP_LEVEL_KEYS.iter().any(is_near) {
            warnings.push(unknown(source, &[], key, TOP_LEVEL_KEYS.into_iter()));
        }
    }
    if Schema::is_valid(&source.values) {
        return true;
    }
    let errors_before = errors.len();
    let schema: Value = serde_json::from_str(SCHEMA).unwrap_or_default();
    for error in Schema::iter_errors(&source.values) {
        if let ValidationErrorKind::AdditionalProperties { unexpected } = error.kind() {
            let section = violation::steps(error.instance_path().as_str());
            let known = known_keys(&schema, &section);
            warnings.extend(
                unexpected.iter().map(|key| unknown(source, &section, key, known.iter().copied())),
            );
        } else {
            let Violation { path, reason } = Violation::from(&error);
            errors.push(source.problem(
                &path,
                format!("`{}` {reason}", path.join(".")),
                "correct the value",
            ));
        }
    }
    errors.len() == errors_before
}

/// The errors and warnings that show only once the layers are merged.
pub fn merged(settings: &Settings) -> (Vec<Diagnostic>, Vec<Diagnostic>) {
    let (mut errors, mut warnings) = (Vec::new(), Vec::new());
    let policy = &settings.policy;
    for (id, client) in &policy.clients {
        if !is_client_id(id) {
            let message = format!("the client id `{}` can't sign requests", quote(id));
            warnings.push(settings.problem(
                &["mcp_client_registry", id],
                message,
                "use 16 lower-case hex digits",
            ));
        }
        let path = ["mcp_client_registry", id, "handlers"];
        if client.has_wildcard() {
            warnings.push(wildcard_problem(settings, id));
            continue;
        }
        for name in client.unknown_handlers() {
            let message = format!("there is no handler `{}`", quote(name));
            warnings.push(settings.problem(
                &path,
                message,
                suggestion(name, Permission::ALL.map(Permission::name).into_iter()),
            ));
        }
    }
    for id in policy.rate_limits.keys().filter(|id| !policy.clients.contains_key(*id)) {
        let message = format!("no client has the id `{}`", quote(id));
        warnings.push(settings.problem(
            &["mcp_rate_limits", id],
            message,
            "use an id from `mcp_client_registry`",
        ));
    }
    warnings.extend(settings.locks.iter().filter_map(|lock| mistyped_lock(lock, settings)));
    let spawn = &policy.skillgate.spawn;
    if !spawn.runner.is_empty() && !spawn.runners.contains_key(&spawn.runner) {
        let message = format!("there is no runner `{}`", quote(&spawn.runner));
        let fix = suggestion(&spawn.runner, spawn.runners.keys().map(String::as_str));
        warnings.push(settings.problem(&["skillgate", "spawn", "runner"], message, fix));
    }
    for glob in &policy.skillgate.skills.exclude {
        let unreadable = glob::Pattern::new(glob).err().map(|error| error.msg);
        // Taken for plain text, braces would hide nothing.
        if let Some(error) = unreadable.or(glob.contains('{').then_some("a glob has no `{a,b}`")) {
            errors.push(settings.problem(
                &["skillgate", "skills", "exclude"],
                error,
                "correct the glob",
            ));
        }
    }
    (errors, warnings)
}

pub fn wildcard_problem(settings: &Settings, id: &str) -> Diagnostic {
    let message = "a wildcard in `handlers` refuses everything";
    settings.problem(&["mcp_client_registry", id, "handlers"], message, "list each handler by name")
}

/// A lock on a key that our section can't have holds nothing.
fn mistyped_lock(lock: &str, settings: &Settings) -> Option<Diagnostic> {
    if !lock.starts_with("skillgate.") || settings.get(lock).is_some() {
        return None;
    }
    let path: Vec<String> = lock.split('.').map(str::to_owned).collect();
    let schema: Value = serde_json::from_str(SCHEMA).ok()?;
    (1..path.len()).find_map(|depth| {
        let known = known_keys(&schema, &path[..depth]);
        (!known.is_empty() && !known.contains(&path[depth].as_str())).then(|| {
            let message = format!("the lock `{}` holds nothing", quote(lock));
            settings.problem(&["locked_keys"], message, suggestion(&path[depth], known.into_iter()))
        })
    })
}

fn known_keys<'schema>(schema: &'schema Value, section: &[String]) -> Vec<&'schema str> {
    let schema = section.iter().fold(schema, |schema, key| {
        schema["properties"].get(key).unwrap_or(&schema["additionalProperties"])
    });
    schema["properties"]
        .as_object()
        .into_iter()
        .flat_map(|known| known.keys().map(String::as_str))
        .collect()
}

fn unknown<'k>(
    source: &Source,
    section: &[String],
    key: &str,
    known: impl Iterator<Item = &'k str> + Clone,
) -> Diagnostic {
    let path: Vec<&str> = section.iter().map(String::as_str).chain([key]).collect();
    source.problem(
        &path,
        format!("unknown key `{}`", quote(&path.join("."))),
        suggestion(key, known),
    )
}

fn suggestion<'k>(wanted: &str, known: impl Iterator<Item = &'k str> + Clone) -> String {
    match text::nearest(wanted, known.clone()).first() {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("the known ones are {}", known.collect::<Vec<_>>().join(", ")),
    }
}
