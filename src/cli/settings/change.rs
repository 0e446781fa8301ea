//! `skillgate settings set`, `sync` and `migrate`.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use crate::cli::changes::DryRunArgs;
use crate::cli::context::Context;
use crate::cli::error::{Error, Outcome};
use crate::error::Diagnostic;
use crate::platform::clock::Moment;
use crate::project::Project;
use crate::settings::edit::{self, EditTransaction, EditableFile};
use crate::settings::{self, Layer, file};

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
pub struct SettingsSetArgs {
    /// A dotted path, such as modules.enabled
    key: String,
    /// A number, true, false, a list or map in brackets, a string in double quotes, or plain text
    #[arg(allow_negative_numbers = true)]
    value: String,
    /// The layer whose file to change
    #[arg(long)]
    layer: WritableLayer,
    #[command(flatten)]
    write_mode: DryRunArgs,
}

#[derive(Args)]
pub struct SettingsSyncArgs {
    /// The layer whose file to change
    #[arg(long)]
    layer: WritableLayer,
    /// A settings file with the wanted keys [default: the built-in one for the layer]
    #[arg(long, value_name = "FILE")]
    template: Option<PathBuf>,
    #[command(flatten)]
    write_mode: DryRunArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum WritableLayer {
    User,
    Team,
    Developer,
    Local,
}

pub fn set(arguments: &SettingsSetArgs, context: &Context) -> Outcome {
    let path = settings::split_key(&arguments.key);
    if path.iter().any(|key| key.is_empty() || key.trim() != *key) {
        return Err(Error::usage("KEY must be names joined by dots, such as modules.enabled"));
    }
    let (layer, project) = arguments.layer.locate(context)?;
    let mut edit = EditTransaction::begin_for(layer, &project, Moment::now())?;
    let value = edit::parse_value(&arguments.value);
    edit::secrets::keep_out_of_git(&mut edit, layer, &path, &value)?;
    let warnings = edit::set::set(&mut edit, layer, &path, &value)?;
    arguments.write_mode.finish(&edit, &warnings, context)
}

pub fn sync(arguments: &SettingsSyncArgs, context: &Context) -> Outcome {
    let (layer, project) = arguments.layer.locate(context)?;
    let template = match &arguments.template {
        Some(path) => read_template(path)?,
        None => edit::sync::built_in_template(layer)?,
    };
    let mut edit = EditTransaction::begin_for(layer, &project, Moment::now())?;
    let warnings = edit::sync::sync(&mut edit, layer, &template)?;
    arguments.write_mode.finish(&edit, &warnings, context)
}

pub fn migrate(write_mode: &DryRunArgs, context: &Context) -> Outcome {
    let project = context.project()?;
    let mut edit = EditTransaction::begin(&project, Moment::now())?;
    let warnings = edit::migrate::migrate(&mut edit)?;
    write_mode.finish(&edit, &warnings, context)
}

fn read_template(path: &Path) -> Result<EditableFile, Diagnostic> {
    let Some(text) = file::read(path)? else {
        return Err(Diagnostic::new(path, "no such file", "check the path given to --template"));
    };
    EditableFile::parse(path, &text)
}

impl WritableLayer {
    /// The layer, and the project's paths. Only the user layer needs no root.
    fn locate(self, context: &Context) -> Result<(Layer, Project), Error> {
        Ok(match self {
            Self::User => (Layer::User, context.locate()?),
            Self::Team => (Layer::Team, context.project()?),
            Self::Developer => (Layer::Developer, context.project()?),
            Self::Local => (Layer::Local, context.project()?),
        })
    }
}
