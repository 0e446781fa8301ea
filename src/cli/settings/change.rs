//! `skillgate settings set`, `sync` and `migrate`.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use crate::cli::changes::Writing;
use crate::cli::{Context, Error, Outcome};
use crate::error::Diagnostic;
use crate::platform::clock::Moment;
use crate::settings::edit::{self, Draft, Edit};
use crate::settings::{self, Layer, Project, layers};

pub const SET_EXAMPLES: &str = "\
Examples:
  skillgate settings set skillgate.spawn.budget.per_plan_usd 5 --layer team
  skillgate settings set personas.ignore '[qa, stakeholder]' --layer developer
  skillgate settings set project.version '\"1.10\"' --layer team --dry-run";

pub const SYNC_EXAMPLES: &str = "\
Examples:
  skillgate settings sync --layer team
  skillgate settings sync --layer developer --template settings.template.yml --dry-run";

pub const MIGRATE_EXAMPLES: &str = "\
Example:
  skillgate settings migrate --dry-run";

#[derive(Args)]
pub struct Set {
    /// A dotted path, such as modules.enabled
    key: String,
    /// A number, true, false, a list or map in brackets, a string in double quotes, or plain text
    #[arg(allow_negative_numbers = true)]
    value: String,
    /// The layer whose file to change
    #[arg(long)]
    layer: WritableLayer,
    #[command(flatten)]
    writing: Writing,
}

#[derive(Args)]
pub struct Sync {
    /// The layer whose file to change
    #[arg(long)]
    layer: WritableLayer,
    /// A settings file with the wanted keys [default: the built-in one for the layer]
    #[arg(long, value_name = "FILE")]
    template: Option<PathBuf>,
    #[command(flatten)]
    writing: Writing,
}

#[derive(Clone, Copy, ValueEnum)]
enum WritableLayer {
    User,
    Team,
    Developer,
    Local,
}

pub fn set(arguments: &Set, context: &Context) -> Outcome {
    let path = settings::split(&arguments.key);
    if path.iter().any(|key| key.is_empty() || key.trim() != *key) {
        return Err(Error::usage("KEY must be names joined by dots, such as modules.enabled"));
    }
    let (layer, project) = arguments.layer.locate(context)?;
    let mut edit = Edit::begin_for(layer, &project, Moment::now())?;
    let value = edit::set::parse_value(&arguments.value);
    let warnings = edit::set::set(&mut edit, layer, &path, &value)?;
    arguments.writing.finish(&edit, &warnings, context)
}

pub fn sync(arguments: &Sync, context: &Context) -> Outcome {
    let (layer, project) = arguments.layer.locate(context)?;
    let template = match &arguments.template {
        Some(path) => read_template(path)?,
        None => edit::sync::built_in_template(layer)?,
    };
    let mut edit = Edit::begin_for(layer, &project, Moment::now())?;
    let warnings = edit::sync::sync(&mut edit, layer, &template)?;
    arguments.writing.finish(&edit, &warnings, context)
}

pub fn migrate(writing: &Writing, context: &Context) -> Outcome {
    let project = context.project()?;
    let mut edit = Edit::begin(&project, Moment::now())?;
    let warnings = edit::migrate::migrate(&mut edit)?;
    writing.finish(&edit, &warnings, context)
}

fn read_template(path: &Path) -> Result<Draft, Diagnostic> {
    let missing = || Diagnostic::new(path, "no such file", "check the path given to --template");
    Draft::parse(path, &layers::read(path)?.ok_or_else(missing)?)
}

impl WritableLayer {
    /// The layer and the places of this run. Only the user layer does without a project.
    fn locate(self, context: &Context) -> Result<(Layer, Project), Error> {
        Ok(match self {
            Self::User => (Layer::User, context.locate()?),
            Self::Team => (Layer::Team, context.project()?),
            Self::Developer => (Layer::Developer, context.project()?),
            Self::Local => (Layer::Local, context.project()?),
        })
    }
}
