//! Checking a run's options against what its runner can do, and turning them into arguments.

use super::options::{RunOptions, SubagentLimits, is_plain_word};
use crate::error::{CallError, ErrorKind};
use crate::settings::policy::{self, AccessMode, OutputFormat};
use crate::spawn::request::Access;
use crate::util::text::{self, quote};

/// What Claude Code, Gemini CLI, Copilot and OpenCode call the tools that change files.
const EDITING_TOOLS: [&str; 6] =
    ["edit", "write", "multiedit", "replace", "write_file", "editfiles"];
const SHELL_TOOLS: [&str; 5] = ["bash", "shell", "run_shell_command", "execute", "runcommands"];

/// Leaves in `options` what the runner will really be given, and returns warnings about the rest.
pub fn resolve(
    name: &str,
    settings: &policy::Runner,
    options: &mut RunOptions,
) -> Result<Vec<String>, CallError> {
    if settings.read_only_by_default {
        options.access.get_or_insert(Access::ReadOnly);
    }
    if let Some(hint) = refusal(&quote(name), settings, options) {
        return Err(CallError::new(ErrorKind::RunnerNotConfigured, hint));
    }
    let model_warning = resolve_subagent_model(name, settings, options);
    let sandbox_warning = resolve_subagent_sandbox(name, settings, options);
    let tools_warning = resolve_subagent_tools(name, settings, options);
    Ok([model_warning, sandbox_warning, tools_warning].into_iter().flatten().collect())
}

/// The arguments for resolved `options`. Those for resuming are last, as they may be a subcommand.
pub fn arguments(
    settings: &policy::Runner,
    options: &RunOptions,
    policy_file: &str,
) -> Vec<String> {
    let mode = access_mode(settings, options.access);
    let mut arguments = Vec::new();
    let mut add = |templates: &[String], placeholder: &str, value: &str| {
        arguments.extend(templates.iter().map(|template| template.replace(placeholder, value)));
    };
    if let Some(mode) = mode {
        add(&mode.args, "{policy_file}", policy_file);
    }
    let SubagentLimits { tools, disallowed_tools, .. } = &options.subagent;
    if let Some(tools) = tools.as_ref().or(mode.and_then(|mode| mode.tools.as_ref())) {
        add(&settings.tools_args, "{tools}", &tools.join(","));
    }
    if !disallowed_tools.is_empty() {
        add(&settings.disallowed_tools_args, "{tools}", &disallowed_tools.join(","));
    }
    if let Some(model) = &options.model {
        add(&settings.model_args, "{model}", model);
    }
    if let Some(resume) = &options.resume
        && settings.output != OutputFormat::Acp
    {
        add(&settings.resume_args, "{conversation}", &resume.conversation_id);
    }
    arguments
}

pub fn access_mode(settings: &policy::Runner, access: Option<Access>) -> Option<&AccessMode> {
    match access? {
        Access::ReadOnly => settings.access.read_only.as_ref(),
        Access::Edit => settings.access.edit.as_ref(),
    }
}

/// Why the runner can't do what the caller asked for.
fn refusal(name: &str, settings: &policy::Runner, options: &RunOptions) -> Option<String> {
    let key = format!("skillgate.spawn.runners.{name}");
    if let Some(access) = options.access
        && !honours(settings, access)
    {
        let access = access.name();
        return Some(format!(
            "The runner `{name}` can't be held to `access: {access}`. Use another runner, or set `{key}.access.{access}`."
        ));
    }
    if let Some(model) = &options.model {
        if !settings.models.contains_key(model) || !is_plain_word(model) {
            let known = settings.models.keys().cloned().collect::<Vec<_>>().join(", ");
            let known = if known.is_empty() { "none" } else { &known };
            return Some(format!(
                "There is no model `{}` in `{key}.models`, which has {known}.",
                quote(model)
            ));
        }
        if !can_choose_model(settings) {
            return Some(format!(
                "The runner `{name}` can't be given a model. Set `{key}.model_args`."
            ));
        }
    }
    let resume = options.resume.as_ref()?;
    if settings.output == OutputFormat::Acp {
        return None;
    }
    if settings.resume_args.is_empty() {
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

fn honours(settings: &policy::Runner, access: Access) -> bool {
    match access_mode(settings, Some(access)) {
        // A list of tools limits nothing unless the program is told of it.
        Some(mode) => mode.tools.is_none() || !settings.tools_args.is_empty(),
        None => settings.output == OutputFormat::Acp,
    }
}

fn can_choose_model(settings: &policy::Runner) -> bool {
    !settings.model_args.is_empty() || settings.output == OutputFormat::Acp
}

/// The caller's model comes before the subagent's.
fn resolve_subagent_model(
    name: &str,
    settings: &policy::Runner,
    options: &mut RunOptions,
) -> Option<String> {
    let model = options.subagent.model.take()?;
    if options.model.is_some() || model == "inherit" {
        return None;
    }
    let is_listed = settings.models.contains_key(&model)
        || settings.subagent_models.iter().any(|listed| text::wildcard_match(listed, &model));
    if is_listed && is_plain_word(&model) && can_choose_model(settings) {
        options.model = Some(model);
        return None;
    }
    Some(format!(
        "the runner `{name}` can't apply the subagent's model `{}`, so it uses its default model",
        quote(&model)
    ))
}

fn resolve_subagent_sandbox(
    name: &str,
    settings: &policy::Runner,
    options: &mut RunOptions,
) -> Option<String> {
    if !options.subagent.is_read_only {
        return None;
    }
    if !honours(settings, Access::ReadOnly) {
        return Some(format!(
            "the subagent is read-only, but the runner `{name}` has no `access.read_only`, so the agent is NOT held to that"
        ));
    }
    if options.access.replace(Access::ReadOnly) == Some(Access::Edit) {
        return Some("the subagent is read-only, so it runs with `access: read_only`".to_owned());
    }
    None
}

fn resolve_subagent_tools(
    name: &str,
    settings: &policy::Runner,
    options: &mut RunOptions,
) -> Option<String> {
    let limits = &options.subagent;
    let can_allow = limits.tools.is_none() || !settings.tools_args.is_empty();
    let can_disallow =
        limits.disallowed_tools.is_empty() || !settings.disallowed_tools_args.is_empty();
    let mut names = limits.tools.iter().flatten().chain(&limits.disallowed_tools);
    if can_allow && can_disallow && names.all(|tool| is_tool_name(tool)) {
        let warning = narrow_rules(options);
        let mode = access_mode(settings, options.access);
        if let Some(tools) = &mut options.subagent.tools
            && let Some(allowed) = mode.and_then(|mode| mode.tools.as_ref())
        {
            tools.retain(|tool| allowed.contains(tool));
        }
        return warning;
    }
    let may_change_anything = allows(limits, &EDITING_TOOLS) && allows(limits, &SHELL_TOOLS);
    options.subagent = SubagentLimits::default();
    let consequence = if may_change_anything {
        "they include editing and the shell, so its access stays as it is"
    } else if honours(settings, Access::ReadOnly) {
        options.access = Some(Access::ReadOnly);
        "it runs with `access: read_only`"
    } else {
        "it has no `access.read_only` either, so the agent is NOT limited to them"
    };
    Some(format!("the runner `{name}` can't apply the subagent's tools; {consequence}"))
}

/// Leaves out rules such as `Bash(git diff:*)`. A list of tools can only give all of `Bash`.
fn narrow_rules(options: &mut RunOptions) -> Option<String> {
    let tools = options.subagent.tools.as_mut()?;
    let rules: Vec<String> = tools.extract_if(.., |tool| tool.contains('(')).collect();
    if rules.is_empty() {
        return None;
    }
    Some(format!(
        "the agent doesn't get `{}`, since a runner can be given only whole tools",
        quote(&rules.join(", "))
    ))
}

/// Whether `tool` can't be taken for an option, or for several tools.
fn is_tool_name(tool: &str) -> bool {
    let name = tool.split('(').next().unwrap_or_default();
    // `default` is Claude Code's word for all tools.
    name != "default"
        && is_plain_word(name.trim_end_matches('*'))
        && !tool.contains(char::is_control)
}

/// Whether the subagent may freely use a tool of this kind.
fn allows(limits: &SubagentLimits, kind: &[&str]) -> bool {
    let is_of_kind = |tool: &str| kind.iter().any(|name| name.eq_ignore_ascii_case(tool));
    let is_listed = match &limits.tools {
        Some(tools) => tools.iter().any(|tool| tool == "*" || is_of_kind(tool)),
        None => true,
    };
    let mut disallowed = limits.disallowed_tools.iter().filter_map(|tool| tool.split('(').next());
    is_listed && !disallowed.any(is_of_kind)
}
