//! Turns output into snapshot text: placeholders for what varies, and JSON laid out for reading.

use std::path::Path;
use std::sync::LazyLock;

use regress::Regex;
use serde_json::{Value, json};
use skillgate::platform::path::PathExt;

use crate::support::{Sandbox, binary};

const LINE_WIDTH: usize = 140;

/// How the audit log names the client `tester`.
const CLIENT_DIGEST: &str = "bc7c1b5f33d9e22a";

/// Fields whose value differs from run to run.
const VARYING_NUMBERS: &str =
    "duration_ms|retry_after_ms|timestamp_ms|skillgate/timestamp_ms|progress";

/// Each pattern with its replacement, in the order in which they are applied.
static PLACEHOLDERS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let number_in_text = format!(r#"\b({VARYING_NUMBERS})("?(?:=|: ?))\d+"#);
    [
        (r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+Z|\d{8}T\d{6}Z", "[time]"),
        (r"\bv1\.([0-9a-f]{16})\.[0-9a-f]+\.[0-9a-f]{32}\b", "v1.$1.[nonce].[mac]"),
        (r"(?<!sha256:)\b[0-9a-f]{64}\b", "[hmac]"),
        // The ids that the tests choose start with zeros.
        (r"\b(?!0{14})[0-9a-f]{16}\b", "[id]"),
        // YAML and `audit tail` quote only those ids that start with a digit.
        (r#"(?<==)"\[id\]"|"\[id\]"(?=:\n)"#, "[id]"),
        (r#"(?<=^|")[0-9a-f]+-[0-9a-f]+(?=$|")"#, "[cursor]"),
        (&number_in_text, "$1$2[number]"),
        (r"(running for |retry after )\d+", "$1[number]"),
        // Windows has its own words and numbers for these errors.
        (r"(?<=: )[\w .]+\(os error 2\)", "No such file or directory (os error 2)"),
        (r"(?<=: )[\w .]+\(os error 183\)", "File exists (os error 17)"),
        // The width of this column follows the length of the scratch path.
        (r"\nPATH +DECISION", "\nPATH  DECISION"),
    ]
    .into_iter()
    .map(|(pattern, placeholder)| (Regex::new(pattern).unwrap(), placeholder))
    .collect()
});

/// `text` with a placeholder for each scratch path, time, random id and version.
pub fn with_placeholders(sandbox: &Sandbox, text: &str) -> String {
    let scratch = sandbox.root().parent().unwrap().to_owned();
    // Only a program's entry in an IDE's settings has paths in the system's own form.
    let in_json = |path: &Path| json!(path).to_string();
    let mut text = text
        .replace(&in_json(&binary()), r#""[binary]""#)
        .replace(&in_json(&sandbox.root()), r#""[scratch]/project""#)
        .replace(&*scratch.text(), "[scratch]")
        .replace(CLIENT_DIGEST, "[tester]")
        .replace(env!("CARGO_PKG_VERSION"), "[version]");
    for (pattern, placeholder) in PLACEHOLDERS.iter() {
        text = pattern.replace_all(&text, placeholder);
    }
    text
}

/// `value` with its keys in their order, on one line where that fits.
pub fn json(sandbox: &Sandbox, value: &Value) -> String {
    let mut value = value.clone();
    insert_placeholders(sandbox, &mut value);
    lay_out(&value, 4)
}

fn insert_placeholders(sandbox: &Sandbox, value: &mut Value) {
    match value {
        Value::String(text) => *text = with_placeholders(sandbox, text),
        Value::Array(items) => items.iter_mut().for_each(|item| insert_placeholders(sandbox, item)),
        Value::Object(members) => {
            for (key, member) in members {
                if member.is_number() && VARYING_NUMBERS.split('|').any(|name| name == key) {
                    *member = "[number]".into();
                }
                insert_placeholders(sandbox, member);
            }
        }
        _ => {}
    }
}

fn lay_out(value: &Value, indent: usize) -> String {
    let compact = value.to_string();
    if indent + compact.len() <= LINE_WIDTH {
        return compact;
    }
    let (open, parts, close): (_, Vec<_>, _) = match value {
        Value::Array(items) => {
            ('[', items.iter().map(|item| lay_out(item, indent + 2)).collect(), ']')
        }
        Value::Object(members) => {
            let member = |(key, member)| format!("\"{key}\": {}", lay_out(member, indent + 2));
            ('{', members.iter().map(member).collect(), '}')
        }
        _ => return compact,
    };
    let margin = " ".repeat(indent);
    format!("{open}\n{margin}  {}\n{margin}{close}", parts.join(&format!(",\n{margin}  ")))
}

/// Compares `text` with `expected/<name>.snap`.
#[track_caller]
pub fn assert_snapshot(name: &str, text: &str) {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path("expected");
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name, text));
}
