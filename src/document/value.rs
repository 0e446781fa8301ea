//! Reading a parsed JSON value the way people write it.

use serde_json::Value;

/// The value at `path` below `value`.
pub fn lookup<'v>(mut value: &'v Value, path: &[impl AsRef<str>]) -> Option<&'v Value> {
    for key in path {
        value = value.get(key.as_ref())?;
    }
    Some(value)
}

/// Every value below the map `value` that has no keys of its own, with the path to it.
pub fn leaves(value: &Value) -> Vec<(Vec<&str>, &Value)> {
    let mut found = Vec::new();
    let Value::Object(map) = value else { return found };
    for (key, value) in map {
        let below = leaves(value);
        if below.is_empty() {
            found.push((vec![key.as_str()], value));
        }
        for (mut path, leaf) in below {
            path.insert(0, key);
            found.push((path, leaf));
        }
    }
    found
}

/// A list of names as people write one: a list, or one string with commas.
pub fn names(value: &Value) -> Vec<String> {
    if let Value::Array(items) = value {
        return items.iter().filter_map(scalar_text).collect();
    }
    let Some(text) = scalar_text(value) else { return Vec::new() };
    text.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

/// A string, number or boolean, as text.
pub fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// A number that is whole and not negative, whether it is written `5` or `5.0`.
#[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)] // The `if` rules both out.
pub fn whole_number(value: &Value) -> Option<u64> {
    if let Some(number) = value.as_u64() {
        return Some(number);
    }
    let number = value.as_f64()?;
    if number.fract() == 0.0 && (0.0..9e15).contains(&number) { Some(number as u64) } else { None }
}
