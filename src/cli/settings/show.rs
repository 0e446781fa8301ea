//! `skillgate settings show` and `get`.

use std::path::Path;

use clap::Args;
use serde::Serialize;
use serde_json::Value;

use crate::cli::{Context, Error, Outcome};
use crate::document::{self, yaml};
use crate::settings::{Layer, Project, Settings};
use crate::util::redact;
use crate::util::text;

pub const SHOW_EXAMPLES: &str = "\
Examples:
  skillgate settings show --explain    Find out which file gives a value
  skillgate settings show --json";

pub const GET_EXAMPLES: &str = "\
Example:
  skillgate settings get skillgate.spawn.budget.per_plan_usd";

#[derive(Args)]
pub struct Show {
    /// Add each value's layer, file and line, and any lock on it
    #[arg(long)]
    explain: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct Get {
    /// A dotted path, such as modules.enabled
    key: String,
}

/// One value and where it comes from.
#[derive(Serialize)]
struct Explained<'a> {
    key: String,
    value: &'a Value,
    layer: &'static str,
    /// `None` for a default, like `line`.
    file: Option<&'a Path>,
    line: Option<usize>,
    locked_by: Option<&'a str>,
}

pub fn show(arguments: &Show, context: &Context) -> Outcome {
    let project = context.locate()?;
    let settings = context.settings(&project)?;
    let mut view = settings.view.clone();
    redact::value(&mut view);
    let lines: Vec<String> = match (arguments.explain, arguments.json) {
        (false, true) => return Ok(context.console.json(&view)?),
        (true, true) => return Ok(context.console.json(&explain(&view, &settings, &project))?),
        (true, false) => explain(&view, &settings, &project).iter().map(Explained::line).collect(),
        (false, false) => {
            let sections = view.as_object().into_iter().flatten();
            sections.flat_map(|(key, value)| yaml::block(key, value, 2)).collect()
        }
    };
    Ok(context.console.say(lines.join("\n"))?)
}

pub fn get(Get { key }: &Get, context: &Context) -> Outcome {
    let settings = context.settings(&context.locate()?)?;
    if let Some(value) = settings.get(key) {
        return Ok(context.console.json_line(value)?);
    }
    let leaves = document::leaves(&settings.view);
    let keys: Vec<String> = leaves.iter().map(|(path, _)| path.join(".")).collect();
    let nearest = text::nearest(key, keys.iter().map(String::as_str));
    let hint = nearest.first().map(|key| format!("; the nearest is `{key}`")).unwrap_or_default();
    Err(Error::failed(format_args!("no layer sets `{key}`{hint}")))
}

fn explain<'a>(view: &'a Value, settings: &'a Settings, project: &Project) -> Vec<Explained<'a>> {
    let explain = |(path, value): (Vec<&str>, &'a Value)| {
        let origin = settings.origin(&path).filter(|(source, _)| source.layer != Layer::Defaults);
        let key = path.join(".");
        Explained {
            value,
            layer: origin.map_or(Layer::Defaults, |(source, _)| source.layer).name(),
            file: origin.map(|(source, _)| project.relative(&source.path)),
            line: origin.map(|(_, line)| line),
            locked_by: settings.lock_over(&key),
            key,
        }
    };
    document::leaves(view).into_iter().map(explain).collect()
}

impl Explained<'_> {
    fn line(&self) -> String {
        let mut notes = vec![self.layer.to_owned()];
        notes.extend(
            self.file.zip(self.line).map(|(file, line)| format!("{}:{line}", file.display())),
        );
        notes.extend(self.locked_by.map(|lock| format!("locked by {lock}")));
        let line = format!("{}: {}  # {}", self.key, yaml::inline(self.value), notes.join(", "));
        text::escape_controls(&line).into_owned()
    }
}
