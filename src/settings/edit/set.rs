//! Setting one key in one layer.

use serde_json::Value;

use super::{Edit, flat};
use crate::document::{self, yaml};
use crate::error::Diagnostic;
use crate::settings::layers::USER_KEYS;
use crate::settings::{Layer, Settings, split};

/// Gives `path` this value in the file of `layer`, and returns warnings about its effect.
pub fn set(
    edit: &mut Edit<'_>,
    layer: Layer,
    path: &[&str],
    value: &Value,
) -> Result<Vec<Diagnostic>, Diagnostic> {
    flat::check_absent(edit.project())?;
    let mut draft = edit.open(&edit.file_of(layer))?;
    let before = edit.settings_with_faults();
    let key = path.join(".");
    if layer == Layer::User && !is_user_key(path) {
        let fix = format!("it takes only {}", USER_KEYS.join(", "));
        return Err(Diagnostic::new(
            draft.path(),
            format!("`{key}` can't be set for the user"),
            fix,
        ));
    }
    if let Some(lock) = lock_against(&before, layer, path) {
        let message =
            format!("`{lock}` is locked, so the {} layer can't set `{key}`", layer.name());
        return Err(before.problem(&["locked_keys"], message, "change it with --layer team"));
    }
    draft.set(path, value)?;
    edit.save(&draft)?;

    let after = edit.settings()?;
    let is_new =
        |warning: &&Diagnostic| before.warnings.iter().all(|old| old.message != warning.message);
    let mut warnings: Vec<Diagnostic> = after.warnings.iter().filter(is_new).cloned().collect();
    if !value.is_object() && after.origin(path).is_some_and(|(source, _)| source.layer > layer) {
        let message = format!("`{key}` is also set here, and this value wins");
        warnings.push(after.problem(path, message, "remove it to use the new one"));
    }
    Ok(warnings)
}

/// What a person means by `text`: a JSON number, boolean, null or string, a list or map in
/// brackets, or else the text itself. Reading all of it as YAML would cut `a #1` and split `a: b`.
pub fn parse_value(text: &str) -> Value {
    let as_json = serde_json::from_str::<Value>(text).ok();
    let as_yaml = yaml::parse(text).ok().map(|node| node.to_value());
    let is_in_brackets = text.starts_with(['[', '{']) && text.ends_with([']', '}']);
    // YAML would read a placeholder such as `{ModuleName}` as a map with an empty value.
    let is_complete =
        |value: &Value| document::leaves(value).iter().all(|(_, leaf)| !leaf.is_null());
    as_yaml
        .filter(|value| as_json.as_ref() == Some(value) || (is_in_brackets && is_complete(value)))
        .unwrap_or_else(|| text.into())
}

pub(super) fn is_user_key(path: &[&str]) -> bool {
    USER_KEYS.iter().any(|key| path.starts_with(&split(key)))
}

/// The lock, at `path` or above or below it, that `layer` would go against by setting it.
pub(super) fn lock_against<'a>(
    settings: &'a Settings,
    layer: Layer,
    path: &[&str],
) -> Option<&'a String> {
    let overlaps = |lock: &&String| split(lock).iter().zip(path).all(|(left, right)| left == right);
    settings.locks.iter().find(overlaps).filter(|_| layer.is_bound_by_locks())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_stays_text() {
        for text in [
            "",
            "on",
            "007",
            "0x1f",
            "a: b",
            "Sam #1",
            "- a",
            "*",
            "[WIP] fix [x]",
            "{ModuleName}",
            "12345678901234567890",
            "it's",
            "two\nlines",
        ] {
            assert_eq!(parse_value(text), json!(text));
        }
    }

    #[test]
    fn reads_json_and_brackets() {
        for (text, expected) in [
            ("true", json!(true)),
            ("0.50", json!(0.5)),
            ("\"1.10\"", json!("1.10")),
            ("[a, 2]", json!(["a", 2])),
            ("{rpm: 5}", json!({"rpm": 5})),
        ] {
            assert_eq!(parse_value(text), expected);
        }
    }
}
