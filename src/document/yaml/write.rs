//! Writing values as YAML that every reader understands in the same way.

use std::fmt::Write;

use serde_json::Value;

/// The lines of `key: value`, with each level of maps indented by `step` more spaces.
pub fn block(key: &str, value: &Value, step: usize) -> Vec<String> {
    let key = inline_text(key);
    let below: Vec<String> = match value {
        Value::Object(map) => map.iter().flat_map(|(key, value)| block(key, value, step)).collect(),
        Value::Array(items) if items.iter().any(Value::is_object) => {
            items.iter().map(|item| format!("- {}", inline(item))).collect()
        }
        _ => Vec::new(),
    };
    if below.is_empty() {
        return vec![format!("{key}: {}", inline(value))];
    }
    let mut lines = vec![format!("{key}:")];
    for line in below {
        lines.push(" ".repeat(step) + &line);
    }
    lines
}

/// `value` on one line, spelled so that every YAML reader gets it back.
pub fn inline(value: &Value) -> String {
    match value {
        Value::String(text) => inline_text(text),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", "))
        }
        Value::Object(map) => {
            let pairs =
                map.iter().map(|(key, value)| format!("{}: {}", inline_text(key), inline(value)));
            format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
        }
        value => value.to_string(),
    }
}

/// `text` as a YAML string, in quotes only if it needs them.
pub fn inline_text(text: &str) -> String {
    // These are values in YAML 1.2 or 1.1, and other tools read the same files.
    const WORDS: [&str; 9] = ["null", "true", "false", "yes", "no", "on", "off", "y", "n"];
    let is_plain = text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && text
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || "_-./".contains(character))
        && !WORDS.iter().any(|word| text.eq_ignore_ascii_case(word));
    if is_plain {
        return text.to_owned();
    }
    let mut quoted = String::new();
    for character in Value::from(text).to_string().chars() {
        if is_ambiguous(character) {
            let _ = write!(quoted, "\\u{:04x}", u32::from(character));
        } else {
            quoted.push(character);
        }
    }
    quoted
}

/// Whether YAML readers refuse `character` or disagree on whether it ends a line.
pub fn is_ambiguous(character: char) -> bool {
    (character.is_control() && !"\t\n\r".contains(character))
        || "\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(character)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::document::yaml::read::parse;

    #[test]
    fn inline_values_read_back() {
        let value = json!({"a b": ["no", "1", "x: y", "\u{2028}\n", 2.5, null], "path": "a/b.md"});
        assert_eq!(parse(&inline(&value)).unwrap().to_value(), value);
    }
}
