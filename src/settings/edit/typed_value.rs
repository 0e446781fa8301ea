//! Reading a value that a person typed, on the command line or in a `key=value` file.

use serde_json::Value;

use crate::document::{self, yaml};

/// What a person means by `text`: a JSON number, boolean, null or string, a list or map in
/// brackets, or else the text itself. Reading all of it as YAML would cut `a #1` and split `a: b`.
pub fn parse_value(text: &str) -> Value {
    let Ok(node) = yaml::parse(text) else { return text.into() };
    let value = node.to_value();
    if serde_json::from_str::<Value>(text).is_ok_and(|as_json| as_json == value) {
        return value;
    }
    let is_in_brackets = text.starts_with(['[', '{']) && text.ends_with([']', '}']);
    // YAML would read a placeholder such as `{ModuleName}` as a map with an empty value.
    let has_empty_value = document::leaves(&value).iter().any(|(_, leaf)| leaf.is_null());
    if is_in_brackets && !has_empty_value { value } else { text.into() }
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
