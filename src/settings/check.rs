//! Checking the settings: each file against the schema, and then the merged result.

use jsonschema::error::ValidationErrorKind;
use serde_json::Value;

use super::layers::Source;
use super::merged::Settings;
use super::permission::Permission;
use super::policy::{Client, RATE_LIMITS, REGISTRY, is_client_id};
use super::skill_rules::parse_glob;
use crate::document::violation::{self, Violation};
use crate::error::Diagnostic;
use crate::util::text::{self, quote};

#[jsonschema::validator(path = "schemas/settings.schema.json", methods = { validate = false, evaluate = false })]
struct Schema;

const SCHEMA: &str = include_str!("../../schemas/settings.schema.json");
const TOP_LEVEL_KEYS: [&str; 5] =
    [REGISTRY, RATE_LIMITS, "mcp_server_enabled", "skillgate", "locked_keys"];

/// Checks one file, and tells whether its values are valid and may be merged.
pub fn check_file(
    source: &Source,
    errors: &mut Vec<Diagnostic>,
    warnings: &mut Vec<Diagnostic>,
) -> bool {
    let Value::Object(values) = &source.values else { return true };
    for key in values.keys() {
        warnings.extend(check_top_level_key(source, key));
    }
    if Schema::is_valid(&source.values) {
        return true;
    }
    let mut is_valid = true;
    let schema: Value = serde_json::from_str(SCHEMA).unwrap_or_default();
    for error in Schema::iter_errors(&source.values) {
        if let ValidationErrorKind::AdditionalProperties { unexpected } = error.kind() {
            let section = violation::steps(error.instance_path().as_str());
            let known = known_keys(&schema, &section);
            let unknown = unexpected.iter().map(|key| unknown_key(source, &section, key, &known));
            // With a misspelt `deny`, the client would see what it mustn't.
            if matches!(&section[..], [registry, _, key] if registry == REGISTRY && key == "skills")
            {
                errors.extend(unknown);
                is_valid = false;
            } else {
                warnings.extend(unknown);
            }
        } else {
            let Violation { path, reason } = Violation::from(&error);
            let message = format!("`{}` {reason}", path.join("."));
            errors.push(source.diagnostic_at(&path, message, "correct the value"));
            is_valid = false;
        }
    }
    is_valid
}

/// Warns of a top-level key that looks like one of ours. Any other belongs to another tool.
fn check_top_level_key(source: &Source, key: &str) -> Option<Diagnostic> {
    if TOP_LEVEL_KEYS.contains(&key) {
        return None;
    }
    if key.starts_with("skillgate.") {
        let message = format!("`{}` is one key here, and is ignored", quote(key));
        let fix = "write each part as a section of the one before";
        return Some(source.diagnostic_at(&[key], message, fix));
    }
    let lower_case = key.to_lowercase();
    let is_misspelt =
        TOP_LEVEL_KEYS.iter().any(|known| strsim::damerau_levenshtein(&lower_case, known) <= 2);
    if key.starts_with("mcp_") || is_misspelt {
        return Some(unknown_key(source, &[], key, &TOP_LEVEL_KEYS));
    }
    None
}

/// The errors that show only once the layers are merged.
pub fn merged_errors(settings: &Settings) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
    for glob in &settings.policy.skillgate.skills.exclude {
        if let Err(message) = parse_glob(glob) {
            let path = ["skillgate", "skills", "exclude"];
            errors.push(settings.diagnostic_at(&path, message, "correct the glob"));
        }
    }
    for (id, client) in &settings.policy.clients {
        for (key, globs) in client.skills.lists() {
            for (position, glob) in globs.iter().enumerate() {
                let Some(fault) = glob.fault() else { continue };
                // Every caller is told of this error, so it doesn't repeat a hidden skill's name.
                let message = format!("glob {} of `skills.{key}`: {fault}", position + 1);
                let path = [REGISTRY, id, "skills", key];
                errors.push(settings.diagnostic_at(&path, message, "correct the glob"));
            }
        }
    }
    errors
}

/// The warnings that show only once the layers are merged.
pub fn merged_warnings(settings: &Settings) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    let policy = &settings.policy;
    for (id, client) in &policy.clients {
        check_client(settings, id, client, &mut warnings);
    }
    for id in policy.rate_limits.keys() {
        if !policy.clients.contains_key(id) {
            let message = format!("no client has the id `{}`", quote(id));
            let fix = "use an id from `mcp_client_registry`";
            warnings.push(settings.diagnostic_at(&["mcp_rate_limits", id], message, fix));
        }
    }
    for lock in &settings.locks {
        warnings.extend(check_lock(lock, settings));
    }
    let spawn = &policy.skillgate.spawn;
    if !spawn.runner.is_empty() && !spawn.runners.contains_key(&spawn.runner) {
        let message = format!("there is no runner `{}`", quote(&spawn.runner));
        let known: Vec<&str> = spawn.runners.keys().map(String::as_str).collect();
        let fix = suggestion(&spawn.runner, &known);
        warnings.push(settings.diagnostic_at(&["skillgate", "spawn", "runner"], message, fix));
    }
    warnings
}

fn check_client(settings: &Settings, id: &str, client: &Client, warnings: &mut Vec<Diagnostic>) {
    if !is_client_id(id) {
        let message = format!("the client id `{}` can't sign requests", quote(id));
        let fix = "use 16 lower-case hex digits";
        warnings.push(settings.diagnostic_at(&[REGISTRY, id], message, fix));
    }
    if client.has_wildcard() {
        warnings.push(wildcard_diagnostic(settings, id));
        return;
    }
    for name in client.unknown_handlers() {
        let message = format!("there is no handler `{}`", quote(name));
        let fix = suggestion(name, &Permission::ALL.map(Permission::name));
        warnings.push(settings.diagnostic_at(&[REGISTRY, id, "handlers"], message, fix));
    }
}

pub fn wildcard_diagnostic(settings: &Settings, id: &str) -> Diagnostic {
    let message = "a wildcard in `handlers` refuses everything";
    settings.diagnostic_at(&[REGISTRY, id, "handlers"], message, "list each handler by name")
}

/// Warns of a lock on a key that the `skillgate` section can't have, since it protects nothing.
fn check_lock(lock: &str, settings: &Settings) -> Option<Diagnostic> {
    if !lock.starts_with("skillgate.") || settings.get(lock).is_some() {
        return None;
    }
    let path: Vec<String> = lock.split('.').map(str::to_owned).collect();
    let schema: Value = serde_json::from_str(SCHEMA).ok()?;
    for depth in 1..path.len() {
        let key = path[depth].as_str();
        let known = known_keys(&schema, &path[..depth]);
        if !known.is_empty() && !known.contains(&key) {
            let message = format!("the lock `{}` holds nothing", quote(lock));
            return Some(settings.diagnostic_at(
                &["locked_keys"],
                message,
                suggestion(key, &known),
            ));
        }
    }
    None
}

/// The keys that the schema names in `section`.
fn known_keys<'schema>(mut schema: &'schema Value, section: &[String]) -> Vec<&'schema str> {
    for key in section {
        let inner = schema["properties"].get(key).or(schema.get("items"));
        schema = inner.unwrap_or(&schema["additionalProperties"]);
    }
    match schema["properties"].as_object() {
        Some(properties) => properties.keys().map(String::as_str).collect(),
        None => Vec::new(),
    }
}

fn unknown_key(source: &Source, section: &[String], key: &str, known: &[&str]) -> Diagnostic {
    let mut path = section.to_vec();
    path.push(key.to_owned());
    let message = format!("unknown key `{}`", quote(&path.join(".")));
    source.diagnostic_at(&path, message, suggestion(key, known))
}

fn suggestion(wanted: &str, known: &[&str]) -> String {
    match text::nearest(wanted, known.iter().copied()).first() {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("the known ones are {}", known.join(", ")),
    }
}
