//! A runner's program: finding it, estimating its cost, and building its command.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::options::RunOptions;
use super::presets::{self, Grant, Preset};
use super::prices::PriceList;
use super::{gemini, opencode, variables};
use crate::document;
use crate::error::{CallError, ErrorKind};
use crate::hosts::transcript::{Tokens, estimate_tokens};
use crate::platform::env::{self, Environment};
use crate::platform::program::{default_path, locate};
use crate::settings::overlay;
use crate::settings::policy::{self, OutputFormat, Spawn};
use crate::spawn::context::SpawnContext;
use crate::util::money::Money;
use crate::util::text::quote;

const CAP_PLACEHOLDER: &str = "{max_usd}";

pub struct Runner {
    pub name: String,
    pub settings: policy::Runner,
    /// What it is really given, once [`Self::apply`] has checked it.
    pub options: RunOptions,
    /// What tells the agent's server of skills who the caller is.
    pub handover: Option<String>,
    program: PathBuf,
}

impl Runner {
    /// The runner called `wanted`, or else the project's default, if it can be started.
    pub fn find(
        wanted: Option<&str>,
        spawn: &Spawn,
        root: &Path,
        environment: &Environment,
    ) -> Result<Self, CallError> {
        let mut runner = Self::for_estimate(wanted, spawn);
        let known = spawn.runners.keys().cloned().collect::<Vec<_>>().join(", ");
        let name = quote(&runner.name);
        let hint = match runner.settings.command.first() {
            Some(program) => match locate(program, root, environment) {
                Some(program) => {
                    runner.program = program;
                    return Ok(runner);
                }
                None => format!(
                    "The runner `{name}` needs `{program}`, which isn't an executable on PATH or in the project."
                ),
            },
            None if name.is_empty() => format!(
                "No runner is set. Set `skillgate.spawn.runner` to one of {known}, then run `skillgate approve`."
            ),
            None => format!(
                "There is no runner `{name}` with a `command` in `skillgate.spawn.runners`, which has {known}."
            ),
        };
        Err(CallError::new(ErrorKind::RunnerNotConfigured, hint))
    }

    /// A runner that is good only for an estimate, whether or not it is set or installed.
    pub fn for_estimate(wanted: Option<&str>, spawn: &Spawn) -> Self {
        let name = wanted.unwrap_or(&spawn.runner).to_owned();
        let settings = spawn.runners.get(&name).cloned().unwrap_or_default();
        Self {
            name,
            settings,
            options: RunOptions::default(),
            handover: None,
            program: PathBuf::new(),
        }
    }

    /// Whether the program stops itself at its cap. It knows its prices better than we do.
    pub(super) fn enforces_cap(&self) -> bool {
        self.settings.output == OutputFormat::ClaudeJson
            && self.settings.command.iter().any(|argument| argument.contains(CAP_PLACEHOLDER))
    }

    pub fn prices(&self) -> PriceList {
        PriceList::new(&self.settings, self.options.model.as_deref())
    }

    pub fn estimate(&self, prompt: &str) -> Money {
        let policy::Runner { max_output_tokens, output, .. } = &self.settings;
        let earlier =
            self.options.resume.as_ref().map(|resume| resume.totals.tokens).unwrap_or_default();
        let tokens = Tokens {
            input: estimate_tokens(prompt.len()),
            // A follow-up sends the conversation so far again.
            cached_input: earlier
                .input
                .saturating_add(earlier.cache_writes)
                .saturating_add(earlier.output),
            output: *max_output_tokens,
            ..Tokens::default()
        };
        let estimate = self.prices().of_sum("", tokens);
        // A runner that reports dollars costs money, whatever prices it is given.
        if *output == OutputFormat::ClaudeJson {
            return estimate.max(Money::from_micros(1));
        }
        estimate
    }

    /// The command for a run that may cost `cap`. It gets no variable that the settings don't name.
    pub(super) fn command(
        &mut self,
        cap: Money,
        folder: &Path,
        context: &SpawnContext,
    ) -> io::Result<Command> {
        let (state_dir, environment) = (&context.project.state_dir, &context.environment);
        let own = self.settings.command.iter().skip(1);
        let mut arguments: Vec<String> =
            own.map(|argument| argument.replace(CAP_PLACEHOLDER, &cap.decimal())).collect();
        // A last `-` stands for the prompt, which follows the options.
        let end = arguments.len() - usize::from(arguments.last().is_some_and(|last| last == "-"));
        let policy_file = match self.access_mode().and_then(|mode| mode.policy_file.as_ref()) {
            Some(text) => presets::save_policy(state_dir, "toml", text)?,
            None => String::new(),
        };
        arguments.splice(end..end, self.option_arguments(&policy_file));
        let preset = self.preset();
        let mut command = match preset {
            Some(preset) => {
                let RunOptions { access, limits, commands, has_skills, .. } = self.options.clone();
                let grant = Grant {
                    preset,
                    access,
                    limits,
                    commands,
                    has_skills,
                    state_dir: state_dir.into(),
                };
                grant.starter(&self.program)?
            }
            None => Command::new(&self.program),
        };
        command.args(arguments);
        command.current_dir(folder).env_clear();
        command.env(env::PATH.name(), default_path()).env(env::HOME.name(), folder);
        let mut provider = Vec::new();
        let is_opencode = self.resembled_preset() == Some(Preset::OpenCode);
        if is_opencode || variables::names_opencode_provider(&self.settings) {
            let users = opencode::Config::read(folder, environment)?;
            provider = users.variables(self.options.model.as_deref());
            // The other programs find the user's model by themselves.
            self.options.usual_model = users.model.filter(|_| is_opencode);
        }
        let names = variables::for_run(&self.settings, &provider, folder, environment)?;
        environment.pass_to(&mut command, names.iter().map(String::as_str));
        for (name, value) in self.access_mode().iter().flat_map(|mode| &mode.set_env) {
            let users = environment.for_child(name).filter(|_| names.contains(name));
            command.env(name, laid_over(users, value));
        }
        match self.settings.output {
            // `@path` in the prompt would attach that file.
            OutputFormat::ClaudeJson => _ = command.env("CLAUDE_CODE_DISABLE_FILE_MENTIONS", "1"),
            OutputFormat::GeminiJson if !policy_file.is_empty() => {
                let is_passed = names.iter().any(|name| name == gemini::MOUNTS);
                let users = environment.for_child(gemini::MOUNTS).filter(|_| is_passed);
                let users = users.unwrap_or_default().to_string_lossy();
                command.env(gemini::MOUNTS, gemini::mounts_with(&policy_file, &users));
            }
            _ => {}
        }
        if let (Some(_), Some(handover)) = (preset, &self.handover) {
            command.env(env::SPAWN_CALLER.name(), handover);
        }
        command.env(env::PROJECT_DIR.name(), folder).env(env::SPAWN_DEPTH.name(), "1");
        Ok(command)
    }
}

/// The value of a variable that a runner sets. If that and the user's own are JSON objects, as a
/// program's settings are, the user's keys stay unless the runner has them too.
fn laid_over(users: Option<&OsStr>, runners: &str) -> String {
    let object = |text: &str| {
        let value = document::json::parse(text).ok()?.to_value();
        if value.is_object() { Some(value) } else { None }
    };
    match (users.and_then(OsStr::to_str).and_then(object), object(runners)) {
        (Some(mut merged), Some(upper)) => {
            overlay(&mut merged, &upper);
            merged.to_string()
        }
        _ => runners.to_owned(),
    }
}

/// What starts a command in one of the programs. Gemini CLI also hands the prompt to its sandbox
/// as an argument, where `-` would start an option.
const COMMAND_SIGNS: [char; 4] = ['/', '$', '!', '-'];
const AT_SIGN_NOTE: &str =
    "(A backslash was added before each at sign above. Read and write them without it.)";

/// `prompt` in a form that the program passes on to its model, and does nothing else with,
/// as it would with a line that its user typed. Claude Code's mentions of files are switched off with
/// a variable, in [`Runner::command`].
pub fn as_plain_text(mut prompt: String, program: OutputFormat) -> String {
    if program == OutputFormat::Text {
        return prompt;
    }
    if prompt.trim_start_matches(is_invisible).starts_with(COMMAND_SIGNS) {
        prompt.insert_str(0, "Task:\n");
    }
    // Gemini CLI replaces `@word` with any file whose name has that word, and has no switch for it.
    if program == OutputFormat::GeminiJson && prompt.contains('@') {
        return format!("{}\n\n{AT_SIGN_NOTE}", prompt.replace('@', "\\@"));
    }
    prompt
}

/// Whether a program may trim `character`. JavaScript counts a byte order mark as white space.
fn is_invisible(character: char) -> bool {
    character.is_whitespace() || character == '\u{feff}'
}
