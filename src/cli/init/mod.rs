//! `skillgate init`.

mod folders;
mod hooks;
mod limits;
mod probe;

use std::path::Path;

use clap::Args;
use serde_json::json;

use super::approve;
use super::changes::DryRunArgs;
use super::console::{Colour, Console};
use super::context::Context;
use super::doctor::{self, ides, spawning};
use super::error::{Error, Outcome};
use super::ide::{CLIENT_NAME, Ide, SERVER_NAME, bans, installation};
use super::unserved::Served;
use crate::catalog::skills::Skill;
use crate::error::Diagnostic;
use crate::platform::clock::Moment;
use crate::platform::{env, random};
use crate::project::Project;
use crate::settings::edit::clients::{self, READ_ONLY_PERMISSIONS};
use crate::settings::edit::set::set;
use crate::settings::edit::{EditTransaction, gitignore, sync};
use crate::settings::policy::REGISTRY;
use crate::settings::{Layer, Permission, Settings};
use crate::sources::Pins;
use crate::util::text;

pub const EXAMPLES: &str = "\
Examples:
  skillgate init                                  For the IDEs that this project shows signs of
  skillgate init --ide cursor --ide codex --dry-run
  skillgate init --ide claude --allow-spawn claude --hooks";

#[derive(Args)]
pub struct InitArgs {
    /// An IDE to set up; may be repeated [default: those detected, or else claude]
    #[arg(long = "ide", value_name = "NAME", value_delimiter = ',')]
    ides: Vec<Ide>,
    /// Also let the IDE spawn agents with this runner, once you have approved it
    #[arg(long, value_name = "RUNNER")]
    allow_spawn: Option<String>,
    /// Also install `skillgate hook`, so that the IDE's own subagents and skills are counted
    #[arg(long)]
    hooks: bool,
    /// With --allow-spawn, approve without being asked
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    write_mode: DryRunArgs,
}

pub fn run(arguments: &InitArgs, context: &Context) -> Outcome {
    let project = context.project()?;
    let root = project.require_root()?;
    let mut ides = arguments.ides.clone();
    if ides.is_empty() {
        ides = Ide::detect(root);
    }
    if ides.is_empty() {
        ides.push(Ide::Claude);
    }
    // Gemini CLI has no option for adding a server, so as a runner it gets its skills from its entry.
    if arguments.allow_spawn.as_deref() == Some("gemini") && !ides.contains(&Ide::Gemini) {
        ides.push(Ide::Gemini);
    }
    let served = write_files(arguments, &ides, &project, context)?;
    if ides.contains(&Ide::ClaudeDesktop) {
        print_desktop_entry(&project, context)?;
    }
    if arguments.write_mode.dry_run {
        return Ok(());
    }
    let settings = context.settings(&project)?;
    check_entries(&ides, &project, &settings, context)?;
    if arguments.hooks {
        for warning in ides.iter().flat_map(|ide| doctor::hooks::switched_off(*ide, root)) {
            context.console.warn(project.with_relative_path(&warning));
        }
    }
    if arguments.allow_spawn.is_some() {
        let consent = approve::ApproveArgs { yes: arguments.yes };
        approve::review(&consent, &project, &settings, &context.console)?;
        if let Some(diagnostic) =
            spawning::runner_start_error(root, &settings, &context.environment)
        {
            context.console.warn(project.with_relative_path(&diagnostic));
        }
    }
    let mut counts = probe::probe(ides[0], root, &project)?;
    counts.extend(slash_command_counts(&served));
    let pins = Pins::find(&project, &settings);
    for diagnostic in &pins.diagnostics {
        context.console.warn(project.with_relative_path(diagnostic));
    }
    let needs_sync = pins.sources.iter().any(|source| source.folder.is_none());
    print_ending(&counts, needs_sync, &ides, &context.console)?;
    if arguments.hooks {
        hooks::print_next_steps(&ides, &project, &settings, &context.console)?;
    }
    Ok(())
}

/// What the model's lists don't count, since only a person can start it.
fn slash_command_counts(served: &Served) -> Vec<(usize, &'static str)> {
    let is_for_users_only =
        |skill: &&Skill| skill.header.user_invocable && !skill.header.model_invocable;
    let skills = served.skills.all().iter().filter(is_for_users_only).count();
    let counts = [(served.commands.all.len(), "command"), (skills, "slash-only skill")];
    counts.into_iter().filter(|(count, _)| *count > 0).collect()
}

/// Says what the server offers, and what is left for a person to do.
fn print_ending(
    counts: &[(usize, &str)],
    needs_sync: bool,
    ides: &[Ide],
    console: &Console,
) -> Outcome {
    if counts.iter().all(|(count, _)| *count == 0) {
        console.label(Colour::Yellow, "empty", "the server starts, but has nothing to offer")?;
        if !needs_sync {
            console.label(
                Colour::Cyan,
                "next",
                "write a skill in .claude/skills/<name>/SKILL.md",
            )?;
        }
    } else {
        let counts: Vec<_> = counts.iter().map(|(count, noun)| text::count(*count, noun)).collect();
        let summary = counts.join(", ");
        console.label(Colour::Green, "ready", format_args!("the server offers {summary}"))?;
    }
    if needs_sync {
        console.label(Colour::Cyan, "next", "run `skillgate source sync` for the pinned skills")?;
    }
    for ide in ides {
        console.label(Colour::Cyan, "next", ide.next_step())?;
    }
    Ok(())
}

/// Writes all that `init` writes, and returns what is served then.
fn write_files(
    arguments: &InitArgs,
    ides: &[Ide],
    project: &Project,
    context: &Context,
) -> Result<Served, Error> {
    let mut edit = EditTransaction::begin(project, Moment::now())?;
    if !edit.layer_file(Layer::Team).exists() {
        sync::sync(&mut edit, Layer::Team, &sync::built_in_template(Layer::Team)?)?;
    }
    let id = register_ide_client(&mut edit)?;
    let mut warnings = match &arguments.allow_spawn {
        Some(runner) => allow_spawn(&mut edit, &id, runner)?,
        None => Vec::new(),
    };
    for ide in ides {
        ide.install(&mut edit, &context.environment)?;
        bans::allow(*ide, &mut edit)?;
    }
    if arguments.hooks {
        hooks::install(ides, &mut edit, &context.console)?;
    }
    gitignore::update(&mut edit)?;
    let mut folders = folders::add(&mut edit)?;
    warnings.append(&mut folders.warnings);
    arguments.write_mode.finish(&edit, &warnings, context)?;
    folders.print(arguments.write_mode.dry_run, &context.console)?;
    Ok(folders.served)
}

/// The id of the IDE's client, which is registered if it is new.
fn register_ide_client(edit: &mut EditTransaction<'_>) -> Result<String, Diagnostic> {
    let settings = edit.settings()?;
    if let Some((id, _)) =
        settings.policy.clients.iter().find(|(_, client)| client.name == CLIENT_NAME)
    {
        return Ok(id.clone());
    }
    let id = random::hex(8);
    let handlers = READ_ONLY_PERMISSIONS.map(Permission::name);
    let client = json!({"name": CLIENT_NAME, "handlers": handlers, "require_token": false});
    clients::register(edit, &id, &client, &clients::limits(None, None))?;
    Ok(id)
}

fn allow_spawn(
    edit: &mut EditTransaction<'_>,
    id: &str,
    runner: &str,
) -> Result<Vec<Diagnostic>, Error> {
    let policy = edit.settings()?.policy;
    let runners = &policy.skillgate.spawn.runners;
    if !runners.contains_key(runner) {
        let known = runners.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        return Err(Error::usage(format_args!("there is no runner `{runner}`; there are {known}")));
    }
    let mut warnings = set(edit, Layer::Team, &["skillgate", "spawn", "runner"], &runner.into())?;
    let client = &policy.clients[id];
    if !client.lists(Permission::SpawnAgent) {
        let mut handlers = client.handlers.clone();
        handlers.push(Permission::SpawnAgent.name().to_owned());
        warnings.extend(set(edit, Layer::Team, &[REGISTRY, id, "handlers"], &handlers.into())?);
    }
    warnings.extend(limits::add(edit, id)?);
    Ok(warnings)
}

/// Checks each IDE's entry. One that was there before is kept as it was, so it may not work.
fn check_entries(
    ides: &[Ide],
    project: &Project,
    settings: &Settings,
    context: &Context,
) -> Outcome {
    let root = project.require_root()?;
    for ide in ides {
        let Some(installed) = ide.installed(root)? else { continue };
        let mut warnings = ides::entry_warnings(*ide, &installed, root, &context.environment);
        warnings.extend(installation::check_entry(&installed, &context.environment));
        for warning in warnings {
            context.console.warn(project.with_relative_path(&warning));
        }
        if let Some(command) = installed.entry["command"].as_str()
            && !Path::new(command).ends_with(SERVER_NAME)
        {
            let message = format!("the entry runs `{command}`, which is not tried here");
            context.console.warn(project.with_relative_path(
                &installed.diagnostic(&message, "see that it starts skillgate"),
            ));
        }
        if let Some(error) = ides::entry_error(&installed, settings, context) {
            return Err(project.with_relative_path(&error).into());
        }
        if let Some(ban) = bans::find(*ide, project, &context.environment).first() {
            return Err(project.with_relative_path(ban).into());
        }
    }
    Ok(())
}

/// Prints the entry for Claude Desktop, which has no project file. The command is an absolute path,
/// since it starts its servers without the shell's `PATH` and other variables.
fn print_desktop_entry(project: &Project, context: &Context) -> Outcome {
    let mut entry = Ide::ClaudeDesktop.entry(project.require_root()?);
    if let Some(config) = &project.config {
        entry["env"] = json!({env::CONFIG.name(): config.to_string_lossy()});
    }
    let mut program = std::env::current_exe()?;
    match installation::lasting_path(&program, &context.environment) {
        Some(lasting) => program = lasting,
        None => context.console.warn(format_args!(
            "{}; {}, and run this again",
            installation::NOT_INSTALLED,
            installation::HOW_TO_INSTALL
        )),
    }
    entry["command"] = program.to_string_lossy().into();
    context.console.say("Add this to Claude Desktop's claude_desktop_config.json:")?;
    Ok(context.console.json(&json!({"mcpServers": {SERVER_NAME: entry}}))?)
}
