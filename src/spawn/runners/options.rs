//! What one run asks of its runner beyond the prompt: checking that against what the runner can do,
//! and turning it into arguments.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::commands::Commands;
use super::presets::Preset;
use super::prices::PriceList;
use super::program::Runner;
use super::usage::Totals;
use crate::catalog::agents::{Limits, tools};
use crate::error::{CallError, ErrorKind};
use crate::settings::policy::{self, AccessMode, OutputFormat};
use crate::spawn::request::Access;
use crate::util::text::{self, quote};

const MAX_WORD_BYTES: usize = 200;

#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    /// `None` for a runner that has no `access` in its settings, and runs as it was approved.
    pub access: Option<Access>,
    /// The model that the caller chose.
    pub model: Option<String>,
    pub subagent_model: Option<String>,
    /// The model that the user has chosen in the agent's own program, if that has to be told of it.
    pub usual_model: Option<String>,
    /// What the file of its subagent keeps it from.
    pub limits: Limits,
    pub commands: Commands,
    /// Whether it may search and read skills.
    pub has_skills: bool,
    pub resume: Option<Resume>,
}

/// What a later run needs to continue a conversation. It is stored in the spawn's record.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resume {
    /// The agent's own id for the conversation.
    pub conversation_id: String,
    pub totals: Totals,
}

/// Whether `word`, a model's name or a conversation's id, is safe as a program's argument.
pub(super) fn is_plain_word(word: &str) -> bool {
    word.len() <= MAX_WORD_BYTES
        && word.starts_with(|first: char| first.is_ascii_alphanumeric())
        && word.chars().all(|each| each.is_ascii_alphanumeric() || "-_.:/@[]~+".contains(each))
}

impl Runner {
    /// Takes the options of a run, or refuses them. It keeps what it will really be given, and returns
    /// warnings about the rest.
    pub fn apply(
        &mut self,
        options: RunOptions,
        allowed_commands: &[String],
    ) -> Result<Vec<String>, CallError> {
        self.options = options;
        if let Some(hint) = self.refusal() {
            return Err(CallError::new(ErrorKind::RunnerNotConfigured, hint));
        }
        let model_warning = self.resolve_subagent_model();
        let mut warnings = Vec::from_iter(self.resolve_access()?);
        self.options.commands =
            Commands::new(self.options.access, allowed_commands, &self.options.limits);
        self.options.has_skills = self.options.limits.allows_any(tools::SKILLS);
        warnings.extend(self.resolve_tools());
        let name = &self.name;
        if self.options.limits.max_turns.is_some() && self.preset() != Some(Preset::Claude) {
            warnings.push(format!(
            "the runner `{name}` can't limit the subagent's turns, so only its cap and timeout do"
        ));
        }
        warnings.extend(model_warning);
        Ok(warnings)
    }

    /// The arguments for resolved `options`. Those for resuming are last, as they may be a subcommand.
    pub(super) fn option_arguments(&self, policy_file: &str) -> Vec<String> {
        let mode = self.access_mode();
        let mut arguments = Vec::new();
        let mut add = |templates: &[String], placeholder: &str, value: &str| {
            arguments.extend(templates.iter().map(|template| template.replace(placeholder, value)));
        };
        if let Some(mode) = mode {
            add(&mode.args, "{policy_file}", policy_file);
        }
        let Limits { tools, disallowed_tools, .. } = &self.options.limits;
        if let Some(tools) = tools.as_ref().or(mode.and_then(|mode| mode.tools.as_ref())) {
            add(&self.settings.tools_args, "{tools}", &tools.join(","));
        }
        if !disallowed_tools.is_empty() {
            add(&self.settings.disallowed_tools_args, "{tools}", &disallowed_tools.join(","));
        }
        if let Some(model) = &self.options.model {
            add(&self.settings.model_args, "{model}", model);
        }
        if let Some(resume) = &self.options.resume
            && self.settings.output != OutputFormat::Acp
        {
            add(&self.settings.resume_args, "{conversation}", &resume.conversation_id);
        }
        arguments
    }

    pub(super) fn access_mode(&self) -> Option<&AccessMode> {
        self.mode_for(self.options.access?)
    }

    fn mode_for(&self, access: Access) -> Option<&AccessMode> {
        match access {
            Access::ReadOnly => self.settings.access.read_only.as_ref(),
            Access::Edit => self.settings.access.edit.as_ref(),
        }
    }

    /// Why the runner can't do what the caller asked for.
    fn refusal(&self) -> Option<String> {
        let name = quote(&self.name);
        let key = format!("skillgate.spawn.runners.{name}");
        if let Some(access) = self.options.access
            && !self.honours(access)
        {
            let access = access.name();
            return Some(format!(
                "The runner `{name}` can't be held to `access: {access}`. Use another runner, or set `{key}.access.{access}`."
            ));
        }
        if let Some(model) = &self.options.model {
            if !is_plain_word(model) {
                return Some(format!(
                    "`{}` can't be the name of a model, which is one word that starts with a letter or digit.",
                    quote(model)
                ));
            }
            if !self.settings.models.is_empty() && !self.settings.models.contains_key(model) {
                let known = self.settings.models.keys().cloned().collect::<Vec<_>>().join(", ");
                return Some(format!(
                    "There is no model `{}` in `{key}.models`, which has {known}.",
                    quote(model)
                ));
            }
            if !self.can_choose_model() {
                return Some(format!(
                    "The runner `{name}` can't be given a model. Set `{key}.model_args`."
                ));
            }
        }
        let resume = self.options.resume.as_ref()?;
        if self.settings.output == OutputFormat::Acp {
            return None;
        }
        if self.settings.resume_args.is_empty() {
            return Some(format!(
                "The runner `{name}` can't resume a conversation. Set `{key}.resume_args`."
            ));
        }
        if !is_plain_word(&resume.conversation_id) {
            return Some(format!(
                "The runner `{name}` gave that conversation an id that can't be an argument."
            ));
        }
        None
    }

    fn honours(&self, access: Access) -> bool {
        match self.mode_for(access) {
            // A list of tools limits nothing unless the program is told of it.
            Some(mode) => mode.tools.is_none() || !self.settings.tools_args.is_empty(),
            // An ACP agent is refused what it asks for, but nothing makes it ask.
            None => self.settings.output == OutputFormat::Acp && access == Access::Edit,
        }
    }

    fn can_choose_model(&self) -> bool {
        !self.settings.model_args.is_empty() || self.settings.output == OutputFormat::Acp
    }

    /// The caller's model comes before the subagent's.
    fn resolve_subagent_model(&mut self) -> Option<String> {
        let (name, model) = (&self.name, self.options.subagent_model.take()?);
        if self.options.model.is_some() {
            return None;
        }
        let policy::Runner { models, subagent_models, .. } = &self.settings;
        let is_listed = models.contains_key(&model)
            || subagent_models.iter().any(|listed| text::wildcard_match(listed, &model));
        if is_listed && is_plain_word(&model) && self.can_choose_model() {
            self.options.model = Some(model);
            return None;
        }
        Some(format!(
            "the runner `{name}` can't apply the subagent's model `{}`, so it uses its default model",
            quote(&model)
        ))
    }

    /// Makes the run read-only if nothing else holds it to its subagent's limits, and warns of that.
    fn resolve_access(&mut self) -> Result<Option<String>, CallError> {
        let (name, limits) = (&self.name, &self.options.limits);
        let takes_lists = (limits.tools.is_none() || !self.settings.tools_args.is_empty())
            && (limits.disallowed_tools.is_empty()
                || !self.settings.disallowed_tools_args.is_empty());
        if !takes_lists && !self.preset().is_some_and(|preset| preset.can_hold(limits)) {
            let reason = format!("the runner `{name}` can't apply its tools");
            self.options.limits.read_only_because.get_or_insert(reason);
        }
        let Some(reason) = &self.options.limits.read_only_because else { return Ok(None) };
        if !self.honours(Access::ReadOnly) {
            let hint = format!(
                "The subagent may only read, as {reason}, and the runner `{name}` can't be held to that. Use another runner, or set `skillgate.spawn.runners.{name}.access.read_only`."
            );
            return Err(CallError::new(ErrorKind::RunnerNotConfigured, hint));
        }
        let was_to_edit = self.options.access.replace(Access::ReadOnly) == Some(Access::Edit);
        Ok(was_to_edit.then(|| format!("the subagent runs with `access: read_only`, as {reason}")))
    }

    /// Leaves of a subagent's tools the whole ones that its access allows, and warns of other rules.
    fn resolve_tools(&mut self) -> Option<String> {
        let mut listed = self.options.limits.tools.take()?;
        let mut rules: Vec<String> = listed.extract_if(.., |tool| tool.contains('(')).collect();
        // A built-in runner gets the shell, and is then held to the commands.
        if self.preset().is_some() && !self.options.commands.allowed.is_empty() {
            rules.retain(|rule| !self.options.commands.has_part_of(rule));
            if !listed.iter().any(|tool| tool == tools::SHELL) {
                listed.push(tools::SHELL.to_owned());
            }
        }
        if let Some(allowed) = self.access_mode().and_then(|it| it.tools.as_ref()) {
            listed.retain(|tool| allowed.contains(tool));
        }
        self.options.limits.tools = Some(listed);
        if rules.is_empty() {
            return None;
        }
        Some(format!(
            "the agent doesn't get `{}`: it can be given only whole tools, and the commands that its access allows",
            quote(&rules.join(", "))
        ))
    }
}

/// All that the settings can add to a run's command and environment, besides `command` and `env`,
/// for the person who approves them. Text is shown as JSON, which has no control characters.
pub fn describe_options(runner: &policy::Runner) -> Vec<String> {
    let mut lines = Vec::new();
    if !runner.extra_env.is_empty() {
        lines.push(format!("also given {}", json!(runner.extra_env)));
    }
    for (name, mode) in [("read_only", &runner.access.read_only), ("edit", &runner.access.edit)] {
        if let Some(mode) = mode {
            lines.push(format!("for {name}: {}", describe_mode(mode)));
        }
    }
    let templates = [
        &runner.tools_args,
        &runner.disallowed_tools_args,
        &runner.model_args,
        &runner.resume_args,
    ];
    let templates: Vec<&String> = templates.into_iter().flatten().collect();
    if !templates.is_empty() {
        lines.push(format!("for tools, model and resume: {}", json!(templates)));
    }
    for name in runner.models.keys() {
        let rates = PriceList::new(runner, None).rates(name);
        lines.push(format!("model {}, at {rates}", json!(name)));
    }
    lines
}

fn describe_mode(mode: &AccessMode) -> String {
    let mut parts = vec![json!(mode.args).to_string()];
    if !mode.set_env.is_empty() {
        parts.push(format!("setting {}", json!(mode.set_env)));
    }
    if let Some(tools) = &mode.tools {
        parts.push(format!("the tools {}", json!(tools)));
    }
    if let Some(name) = &mode.mode {
        parts.push(format!("the mode {}", json!(name)));
    }
    if let Some(text) = &mode.policy_file {
        parts.push(format!("the policy {}", json!(text)));
    }
    parts.join(", ")
}
