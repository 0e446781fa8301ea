//! What each layer may say, and laying one over another.

use std::path::Path;

use serde_json::{Map, Value};

use super::layers::{CLAUDE_FILE, TEAM_FILE, USER_KEYS};
use super::{Layer, Project, Settings, Source, split};
use crate::document::lookup;

const OPERATOR_KEYS: [&str; 3] = ["root", "state_dir", "client"];

/// Lays `upper` over `lower`: maps merge, an empty value changes nothing, anything else replaces.
pub fn overlay(lower: &mut Value, upper: &Value) {
    match (lower, upper) {
        (_, Value::Null) => {}
        (Value::Object(lower), Value::Object(upper)) => {
            for (key, value) in upper {
                overlay(lower.entry(key).or_insert(Value::Null), value);
            }
        }
        (lower, upper) => *lower = upper.clone(),
    }
}

/// Takes out of `source` what its layer may not set, given the layers below it in `settings`.
pub fn restrict(source: &mut Source, settings: &mut Settings, project: &Project) {
    match source.layer {
        Layer::Defaults => return,
        Layer::User => return keep_user_keys(source, settings),
        _ => {}
    }
    let is_claude_file = source.layer == Layer::Team && source.path.ends_with(CLAUDE_FILE);
    let Value::Object(values) = &mut source.values else { return };
    values.retain(|key, value| {
        let is_ours = key.starts_with("mcp_") || key == "skillgate";
        if is_ours || key == "locked_keys" {
            drop_empty_values(value);
            return !value.is_null() && (is_ours || !is_claude_file);
        }
        !is_claude_file
    });
    if !source.is_team_file() && remove(&mut source.values, &["locked_keys"]).is_some() {
        let message = "`locked_keys` is ignored here".to_owned();
        settings.warnings.push(source.problem(
            &["locked_keys"],
            message,
            format!("move it to {TEAM_FILE}"),
        ));
    }
    if source.layer.is_bound_by_locks() {
        apply_locks(source, settings);
    }
    if source.layer != Layer::Operator {
        keep_within_project(source, settings, project);
    }
}

fn keep_user_keys(source: &mut Source, settings: &mut Settings) {
    let mut kept = Value::Object(Map::new());
    for path in USER_KEYS.map(split) {
        let Some(value) = remove(&mut source.values, &path) else { continue };
        *path.iter().fold(&mut kept, |map, key| &mut map[key]) = value;
    }
    let rest = std::mem::replace(&mut source.values, kept);
    for (key, value) in rest.as_object().into_iter().flatten() {
        let paths: Vec<Vec<&str>> = match value.as_object() {
            Some(section) => section.keys().map(|inner| vec![key.as_str(), inner]).collect(),
            None => vec![vec![key]],
        };
        settings.dropped.extend(paths.iter().map(|path| {
            let message = format!("`{}` doesn't count in the user layer", path.join("."));
            source.problem(path, message, "set it in a project's settings")
        }));
    }
}

fn apply_locks(source: &mut Source, settings: &mut Settings) {
    for lock in &settings.locks {
        let locked = split(lock);
        // The locked value itself, or a parent that would be replaced and take it along.
        let overriding = (1..=locked.len()).map(|depth| &locked[..depth]).find(|path| {
            lookup(&source.values, path).is_some_and(|value| {
                path.len() == locked.len() || !(value.is_object() || value.is_null())
            })
        });
        let Some(path) = overriding else { continue };
        let held = lookup(&settings.view, path).cloned().unwrap_or_default();
        let mut wanted = held.clone();
        overlay(&mut wanted, &remove(&mut source.values, path).unwrap_or_default());
        if wanted != held {
            let message =
                format!("`{}` is ignored, since {TEAM_FILE} locks `{lock}`", path.join("."));
            settings.warnings.push(source.problem(path, message, "remove it here"));
        }
    }
}

/// A cloned project must not be able to point the server at anything outside itself.
fn keep_within_project(source: &mut Source, settings: &mut Settings, project: &Project) {
    const FIX: &str = "it counts only in the file given to --config";
    for key in OPERATOR_KEYS {
        if remove(&mut source.values, &["skillgate", key]).is_some() {
            settings.warnings.push(source.problem(
                &["skillgate", key],
                format!("`skillgate.{key}` is ignored"),
                FIX,
            ));
        }
    }
    let Some(Value::Array(folders)) = source.values.pointer_mut("/skillgate/skills/paths") else {
        return;
    };
    let is_outside = |folder: &Value| {
        folder.as_str().is_some_and(|folder| project.inside(Path::new(folder)).is_none())
    };
    let outside: Vec<Value> = folders.extract_if(.., |folder| is_outside(folder)).collect();
    settings.warnings.extend(outside.iter().map(|folder| {
        let message =
            format!("the skills folder {folder} is outside the project, so it is ignored");
        source.problem(&["skillgate", "skills", "paths"], message, FIX)
    }));
}

fn drop_empty_values(value: &mut Value) {
    if let Value::Object(map) = value {
        map.retain(|_, value| !value.is_null());
        map.values_mut().for_each(drop_empty_values);
    }
}

fn remove(value: &mut Value, path: &[&str]) -> Option<Value> {
    let (last, parents) = path.split_last()?;
    parents
        .iter()
        .try_fold(value, |value, key| value.get_mut(key))?
        .as_object_mut()?
        .shift_remove(*last)
}
