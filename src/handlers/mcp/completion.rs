//! Completing the arguments of the resource template.

use serde_json::json;

use super::files;
use crate::error::CallError;
use crate::gates::Admitted;
use crate::handlers::{Answer, Context};
use crate::util::text;

const MAX_VALUES: usize = 100;

#[allow(clippy::unnecessary_wraps)] // The table gives every view one signature.
pub fn complete(context: &mut Context, call: &mut Admitted) -> Result<Answer, CallError> {
    let params = call.arguments();
    let skills = context.catalog.wait_for(|view| view.skills());
    let argument =
        params["argument"]["name"].as_str().filter(|_| params["ref"]["uri"] == files::TEMPLATE);
    let skill =
        params["context"]["arguments"]["skill"].as_str().and_then(|name| skills.at_address(name));
    let contents = skill.and_then(|skill| skills.open(skill, call.now()).ok());
    let mut values: Vec<&str> = match argument {
        Some("skill") => skills.all().iter().map(|skill| skill.address.as_str()).collect(),
        Some("file") => contents.iter().flat_map(files::paths).collect(),
        _ => Vec::new(),
    };

    let typed = text::fold(params["argument"]["value"].as_str().unwrap_or_default());
    values.retain(|value| text::fold(value).contains(&typed));
    values.sort_by_cached_key(|value| !text::fold(value).starts_with(&typed));
    let total = values.len();
    values.truncate(MAX_VALUES);
    Ok(Answer::View(
        json!({"completion": {"values": values, "total": total, "hasMore": total > MAX_VALUES}}),
    ))
}
