//! Completing the arguments of the resource template.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::skill_uri;
use crate::gates::Admitted;
use crate::handlers::context::{ReadContext, ReadResult};
use crate::util::text;

const MAX_VALUES: usize = 100;

#[derive(Deserialize)]
pub struct CompleteParams {
    #[serde(rename = "ref")]
    reference: Reference,
    argument: TypedArgument,
    #[serde(default)]
    context: OtherArguments,
}

#[derive(Deserialize)]
struct Reference {
    uri: Option<String>,
}

/// The argument to complete, and what the user has typed of it.
#[derive(Deserialize)]
struct TypedArgument {
    name: String,
    value: String,
}

#[derive(Default, Deserialize)]
struct OtherArguments {
    #[serde(default)]
    arguments: BTreeMap<String, String>,
}

#[allow(clippy::unnecessary_wraps)] // Every read handler has this signature.
pub fn complete(
    context: &ReadContext<'_>,
    _: &mut Admitted,
    params: &CompleteParams,
) -> ReadResult<Value> {
    let typed = text::fold(&params.argument.value);
    let mut values = candidates(context, params);
    values.retain(|value| text::fold(value).contains(&typed));
    values.sort_by_cached_key(|value| !text::fold(value).starts_with(&typed));
    let total = values.len();
    values.truncate(MAX_VALUES);
    Ok(json!({"completion": {"values": values, "total": total, "hasMore": total > MAX_VALUES}}))
}

fn candidates(context: &ReadContext<'_>, params: &CompleteParams) -> Vec<String> {
    if params.reference.uri.as_deref() != Some(skill_uri::TEMPLATE) {
        return Vec::new();
    }
    let skills = context.catalog.skills();
    if params.argument.name == "skill" {
        // Completions are for a person who is typing.
        let offered = skills.all().iter().filter(|skill| skill.header.user_invocable);
        return offered.map(|skill| skill.address.clone()).collect();
    }
    if params.argument.name == "file"
        && let Some(address) = params.context.arguments.get("skill")
        && let Some(skill) = skills.at_address(address)
        && let Ok(contents) = skills.open(skill, (context.clock)())
    {
        return skill_uri::file_paths(&contents).map(str::to_owned).collect();
    }
    Vec::new()
}
