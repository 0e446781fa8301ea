//! The fourth gate: arguments that fit their schema.

use serde_json::Value;

use crate::document;
use crate::document::violation::Violation;
use crate::error::CallError;
use crate::search;
use crate::util::text::{self, quote};

/// A file of `schemas/` and the validator that is compiled from it. See [`schema!`].
pub struct Schema {
    pub source: &'static str,
    pub violation: fn(&Value) -> Option<Violation>,
}

/// The [`Schema`] of a file, given by its path from the crate's root.
macro_rules! schema {
    ($path:tt) => {{
        #[jsonschema::validator(path = $path, methods = { iter_errors = false, evaluate = false })]
        struct Validator;
        $crate::gates::schema::Schema {
            source: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", $path)),
            violation: |value| Validator::validate(value).err().as_ref().map(Into::into),
        }
    }};
}
pub(crate) use schema;

/// With `may_repair`, arguments that don't fit get a second chance after [`repair`].
pub(super) fn check(
    schema: &Schema,
    arguments: &mut Value,
    may_repair: bool,
) -> Result<(), CallError> {
    trim_filters(arguments);
    let mut violation = (schema.violation)(arguments);
    if violation.is_some() {
        let rules: Value = serde_json::from_str(schema.source).unwrap_or_default();
        if may_repair {
            repair(&rules, arguments);
        }
        check_names(&rules, arguments)?;
        match_case_of_choices(&rules, arguments);
        violation = (schema.violation)(arguments);
    }
    if let Some(Violation { path, reason }) = violation.or_else(|| find_nul(arguments)) {
        let field = if path.is_empty() { "arguments".to_owned() } else { path.join(".") };
        return Err(CallError::invalid(&field, reason));
    }
    // JSON Schema takes `5.0` for an integer, and serde doesn't.
    for value in arguments.as_object_mut().into_iter().flat_map(|fields| fields.values_mut()) {
        if let Some(whole) = document::whole_number(value) {
            *value = whole.into();
        }
    }
    Ok(())
}

/// A person's prompt is never refused, however long or empty it is and whatever was pasted into it.
pub(super) fn cut_prompt(arguments: &mut Value) {
    if let Some(Value::String(prompt)) = arguments.get_mut("prompt") {
        // Without the line break, `repair` would take an empty prompt for none.
        *prompt = search::prompt::cut(prompt).replace('\0', " ") + "\n";
    }
}

/// A filter with a space at either end would find nothing, and not say why.
fn trim_filters(arguments: &mut Value) {
    for name in ["domain", "tier", "skill", "agent", "action_filter", "source"] {
        if let Some(Value::String(filter)) = arguments.get_mut(name) {
            *filter = filter.trim().to_owned();
        }
    }
}

/// Refuses an unknown argument. That comes before other faults, since a misspelled name often
/// leaves a required argument missing too.
fn check_names(schema: &Value, arguments: &Value) -> Result<(), CallError> {
    let (Some(properties), Some(arguments), Some(false)) = (
        schema["properties"].as_object(),
        arguments.as_object(),
        schema["additionalProperties"].as_bool(),
    ) else {
        return Ok(());
    };
    let Some(unknown) = arguments.keys().find(|name| !properties.contains_key(*name)) else {
        return Ok(());
    };
    let known: Vec<String> = properties.keys().map(|name| format!("`{name}`")).collect();
    let mut sentences = vec![format!("There is no argument `{}`.", quote(unknown))];
    if let Some(nearest) = text::nearest(unknown, properties.keys().map(String::as_str)).first() {
        sentences.push(format!("Did you mean `{nearest}`?"));
    }
    sentences.push(if known.is_empty() {
        "This call takes none.".to_owned()
    } else {
        format!("The known ones are {}.", known.join(", "))
    });
    let mut error = CallError::invalid(unknown, "is not a known argument");
    error.hint = sentences.join(" ").into();
    Err(error)
}

/// Reads `Core` as `core` where that is one of an argument's choices, as filters ignore case.
fn match_case_of_choices(schema: &Value, arguments: &mut Value) {
    for (name, value) in arguments.as_object_mut().into_iter().flatten() {
        let Value::String(written) = value else { continue };
        let choices = document::names(&schema["properties"][name]["enum"]);
        if let Some(choice) = choices.into_iter().find(|it| it.eq_ignore_ascii_case(written)) {
            *written = choice;
        }
    }
}

/// No text may hold a NUL, which paths and programs take for its end. A `pattern` on each string
/// could say so, but hosts differ on patterns, and the regex engine would cost a megabyte.
fn find_nul(value: &Value) -> Option<Violation> {
    match value {
        Value::String(text) if text.contains('\0') => {
            Some(Violation { path: Vec::new(), reason: "must not hold a NUL character".to_owned() })
        }
        Value::Array(items) => items.iter().find_map(find_nul),
        Value::Object(fields) => fields.iter().find_map(|(name, value)| {
            let mut violation = find_nul(value)?;
            violation.path.insert(0, name.clone());
            Some(violation)
        }),
        _ => None,
    }
}

/// Undoes what models and their hosts are known to do to arguments. Nothing here is a guess.
fn repair(schema: &Value, arguments: &mut Value) {
    let Value::Object(arguments) = arguments else { return };
    let required = document::names(&schema["required"]);
    arguments.retain(|name, value| {
        let Some(expected) = schema["properties"][name]["type"].as_str() else {
            // Gemini CLI adds this to every tool, for its own scheduling.
            return name != "wait_for_previous";
        };
        if value.is_null() || *value == "" {
            return required.contains(name);
        }
        if let Some(typed) = value.as_str().and_then(|text| read_as(expected, text)) {
            *value = typed;
        }
        if expected == "string" && value.is_number() {
            *value = value.to_string().into();
        }
        true
    });
}

fn read_as(expected: &str, text: &str) -> Option<Value> {
    match expected {
        "integer" => text.trim().parse::<i64>().ok().map(Value::from),
        "boolean" => text.trim().to_ascii_lowercase().parse::<bool>().ok().map(Value::from),
        "array" if text.starts_with('[') => {
            Some(document::names(&document::yaml::parse(text).ok()?.to_value()).into())
        }
        "array" => Some(document::names(&text.into()).into()),
        _ => None,
    }
}
