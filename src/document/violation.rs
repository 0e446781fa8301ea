//! Describing a JSON Schema violation in plain words that never repeat the offending value.

use jsonschema::ValidationError;
use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use serde_json::Value;

use super::value::names;

/// Where a value breaks its schema, and how.
pub struct Violation {
    /// The keys that lead to the value.
    pub path: Vec<String>,
    pub reason: String,
}

impl From<&ValidationError<'_>> for Violation {
    fn from(error: &ValidationError<'_>) -> Self {
        let mut path = steps(error.instance_path().as_str());
        let reason = match error.kind() {
            Kind::AdditionalProperties { unexpected } => {
                path.extend(unexpected.first().cloned());
                "is not a known argument".to_owned()
            }
            Kind::Required { property } => {
                path.extend(property.as_str().map(str::to_owned));
                "is required".to_owned()
            }
            Kind::Type { kind: TypeKind::Single(expected) } => {
                let expected = expected.to_string();
                let article = if expected.starts_with(['a', 'i', 'o']) { "an" } else { "a" };
                format!("must be {article} {expected}, not {}", type_name(error.instance()))
            }
            Kind::Enum { options } => {
                format!("must be one of {}", names(options).join(", "))
            }
            Kind::Minimum { limit } => format!("must be at least {limit}"),
            Kind::ExclusiveMinimum { limit } => format!("must be more than {limit}"),
            Kind::Maximum { limit } => format!("must be at most {limit}"),
            Kind::MinLength { .. } | Kind::MinItems { .. } => "must not be empty".to_owned(),
            Kind::MaxLength { limit } => format!("must have at most {limit} characters"),
            Kind::MaxItems { limit } => format!("must have at most {limit} items"),
            kind => format!("breaks the schema's `{}` rule", kind.keyword()),
        };
        Self { path, reason }
    }
}

/// The keys of a JSON Pointer.
pub fn steps(pointer: &str) -> Vec<String> {
    pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect()
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(number) if number.is_f64() => "a fraction",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "an array",
        Value::Object(_) => "an object",
    }
}
