//! `skillgate settings show` and `get`.

use clap::Args;
use serde::Serialize;
use serde_json::Value;

use crate::cli::context::Context;
use crate::cli::error::{Error, Outcome};
use crate::document::{self, yaml};
use crate::platform::path::PathExt;
use crate::project::Project;
use crate::settings::{self, Layer, Settings};
use crate::util::{redact, text};

pub const SHOW_EXAMPLES: &str = "\
Examples:
  skillgate settings show --explain    Find out which file gives a value
  skillgate settings show --json";

pub const GET_EXAMPLES: &str = "\
Example:
  skillgate settings get skillgate.spawn.budget.per_plan_usd";

#[derive(Args)]
pub struct SettingsShowArgs {
    /// Add each value's layer, file and line, and any lock on it
    #[arg(long)]
    explain: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct SettingsGetArgs {
    /// A dotted path, such as modules.enabled
    key: String,
}

/// One value and where it comes from.
#[derive(Serialize)]
struct ExplainedValue<'a> {
    key: String,
    value: &'a Value,
    layer: &'static str,
    /// `None` for a default, like `line`.
    file: Option<String>,
    line: Option<usize>,
    locked_by: Option<&'a str>,
}

pub fn show(arguments: &SettingsShowArgs, context: &Context) -> Outcome {
    let project = context.locate()?;
    let settings = context.settings(&project)?;
    let mut values = settings.values.clone();
    redact::value(&mut values);
    let lines: Vec<String> = match (arguments.explain, arguments.json) {
        (false, true) => return Ok(context.console.json(&values)?),
        (true, true) => return Ok(context.console.json(&explain(&values, &settings, &project))?),
        (true, false) => {
            explain(&values, &settings, &project).iter().map(ExplainedValue::to_line).collect()
        }
        (false, false) => {
            let sections = values.as_object().into_iter().flatten();
            sections.flat_map(|(key, value)| yaml::block(key, value, 2)).collect()
        }
    };
    Ok(context.console.say(lines.join("\n"))?)
}

pub fn get(SettingsGetArgs { key }: &SettingsGetArgs, context: &Context) -> Outcome {
    let settings = context.settings(&context.locate()?)?;
    if let Some(value) = settings.get(key) {
        let mut value = value.clone();
        // Other tools' keys stay exact, since their scripts read them with this command.
        if settings::split_key(key)[0] == "skillgate" {
            redact::urls(&mut value);
        }
        return Ok(context.console.json_line(&value)?);
    }
    let leaves = document::leaves(&settings.values);
    let keys: Vec<String> = leaves.iter().map(|(path, _)| path.join(".")).collect();
    let nearest = text::nearest(key, keys.iter().map(String::as_str));
    let hint = nearest.first().map(|key| format!("; the nearest is `{key}`")).unwrap_or_default();
    Err(Error::failed(format_args!("no layer sets `{key}`{hint}")))
}

fn explain<'a>(
    values: &'a Value,
    settings: &'a Settings,
    project: &Project,
) -> Vec<ExplainedValue<'a>> {
    let mut explained = Vec::new();
    for (path, value) in document::leaves(values) {
        let (layer, file, line) = match settings.origin(&path) {
            Some((source, line)) if source.layer != Layer::Defaults => {
                (source.layer, Some(project.relative(&source.path).text().into_owned()), Some(line))
            }
            _ => (Layer::Defaults, None, None),
        };
        let key = path.join(".");
        let locked_by = settings.lock_covering(&key);
        explained.push(ExplainedValue { key, value, layer: layer.name(), file, line, locked_by });
    }
    explained
}

impl ExplainedValue<'_> {
    fn to_line(&self) -> String {
        let mut notes = vec![self.layer.to_owned()];
        if let (Some(file), Some(line)) = (&self.file, self.line) {
            notes.push(format!("{file}:{line}"));
        }
        if let Some(lock) = self.locked_by {
            notes.push(format!("locked by {lock}"));
        }
        let line = format!("{}: {}  # {}", self.key, yaml::inline(self.value), notes.join(", "));
        text::escape_controls(&line).into_owned()
    }
}
