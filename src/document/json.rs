//! JSON as editors write it: with comments and trailing commas.

use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast};
use serde_json::Value;

use super::{Census, Entry, Kind, Node, SyntaxError, check_unique};

pub const OPTIONS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// Parses one value. `text` must not start with a BOM.
pub fn parse(text: &str) -> Result<Node, SyntaxError> {
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &OPTIONS).map_err(
        |error| SyntaxError::new(error.line_display(), format!("not valid JSON: {}", error.kind())),
    )?;
    let lines = Lines(memchr::memchr_iter(b'\n', text.as_bytes()).collect());
    parsed.value.map_or(Ok(Node::empty()), |value| node(value, &lines, &mut Census::default(), 0))
}

/// The offset of each line break.
struct Lines(Vec<usize>);

impl Lines {
    fn at(&self, offset: usize) -> usize {
        1 + self.0.partition_point(|line_break| *line_break < offset)
    }
}

fn node(
    value: ast::Value<'_>,
    lines: &Lines,
    census: &mut Census,
    depth: usize,
) -> Result<Node, SyntaxError> {
    let span = value.start()..value.end();
    let line = lines.at(span.start);
    census.count(depth, line)?;
    let kind = match value {
        ast::Value::StringLit(text) => Kind::Scalar(text.value.into()),
        ast::Value::BooleanLit(boolean) => Kind::Scalar(boolean.value.into()),
        ast::Value::NullKeyword(_) => Kind::Scalar(Value::Null),
        ast::Value::NumberLit(number) => {
            let number = number
                .value
                .parse()
                .map_err(|_| SyntaxError::new(line, "a number is out of range"))?;
            Kind::Scalar(Value::Number(number))
        }
        ast::Value::Array(array) => {
            let items = array.elements.into_iter().map(|item| node(item, lines, census, depth + 1));
            Kind::List(items.collect::<Result<_, _>>()?)
        }
        ast::Value::Object(object) => {
            let entries = object.properties.into_iter().map(|property| {
                Ok(Entry {
                    line: lines.at(property.start()),
                    key_span: property.name.start()..property.name.end(),
                    key: property.name.into_string(),
                    node: node(property.value, lines, census, depth + 1)?,
                })
            });
            let entries = entries.collect::<Result<Vec<_>, _>>()?;
            check_unique(&entries)?;
            Kind::Map(entries)
        }
    };
    Ok(Node { kind, line, span })
}
