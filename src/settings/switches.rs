//! The skills and plugins that a person has switched off in the settings of their host.
//!
//! A host's files are merged as that host merges them, and count only for its own calls.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};

use serde_json::Value;
use toml_edit::{Item, TableLike};

use super::skill_rules::{SkillGlob, SkillRules, Switch, SwitchState, SwitchTarget};
use super::{claude, file, merge};
use crate::document::{self, Node, toml};
use crate::error::Diagnostic;
use crate::git::sparse::Sparse;
use crate::platform::clock::Moment;
use crate::platform::env::{self, Environment};
use crate::platform::path::PathExt;
use crate::platform::stamp::FileStamps;
use crate::project::Project;
use crate::util::text::quote;

const FIX: &str = "correct it, since it says which skills are switched off";

/// The name that each host gives in its `clientInfo`, and how its switches are read.
const HOSTS: [(&str, ReadSwitches); 4] = [
    ("claude-code", claude_code),
    ("codex-mcp-client", codex),
    ("gemini-cli-mcp-client", gemini_cli),
    ("opencode", opencode),
];

type Switches = Result<Vec<Switch>, Diagnostic>;
type ReadSwitches = fn(&mut Reader<'_>) -> Switches;

/// Reads a host's files when it first calls, and again whenever one of them has changed.
pub struct HostSwitches {
    project: Project,
    environment: Environment,
    by_host: RefCell<BTreeMap<String, Loaded>>,
}

struct Loaded {
    stamps: FileStamps,
    switches: Switches,
    /// The rules of each client that has called, and those with the switches added.
    rules: Vec<(Weak<SkillRules>, Rc<SkillRules>)>,
}

/// What one host's files are found and read with.
struct Reader<'a> {
    project: &'a Project,
    environment: &'a Environment,
    stamps: FileStamps,
}

struct JsonFile {
    path: PathBuf,
    document: Node,
    values: Value,
}

impl HostSwitches {
    /// If `project` has no home folder, only the files in the project count.
    pub fn new(project: Project, environment: Environment) -> Self {
        Self { project, environment, by_host: RefCell::default() }
    }

    pub fn host_names() -> [&'static str; 4] {
        HOSTS.map(|(name, _)| name)
    }

    /// A client's `rules` for a call from the host that gives `host_name` in its `clientInfo`.
    pub fn add_to(
        &self,
        rules: &Rc<SkillRules>,
        host_name: Option<&str>,
        now: Moment,
    ) -> Result<Rc<SkillRules>, Diagnostic> {
        let host_name = host_name.unwrap_or_default();
        let Some((_, read)) = HOSTS.iter().find(|(name, _)| *name == host_name) else {
            return Ok(Rc::clone(rules));
        };
        let mut by_host = self.by_host.borrow_mut();
        if by_host.get(host_name).is_some_and(|loaded| loaded.stamps.have_changed()) {
            by_host.remove(host_name);
        }
        let loaded = by_host.entry(host_name.to_owned()).or_insert_with(|| {
            let Self { project, environment, .. } = self;
            let mut reader = Reader { project, environment, stamps: FileStamps::new(now) };
            // A pull changes a file that isn't checked out only in the index.
            if let Some(sparse) = project.root.as_deref().and_then(Sparse::containing) {
                reader.stamps.record(&sparse.index_file());
            }
            let switches = read(&mut reader);
            Loaded { stamps: reader.stamps, switches, rules: Vec::new() }
        });
        let switches = loaded.switches.as_ref().map_err(Clone::clone)?;
        if switches.is_empty() {
            return Ok(Rc::clone(rules));
        }
        if let Some((_, added)) = loaded.rules.iter().find(|it| it.0.as_ptr() == Rc::as_ptr(rules))
        {
            return Ok(Rc::clone(added));
        }
        let added = Rc::new(rules.with_switches(switches));
        loaded.rules.retain(|(client, _)| client.strong_count() > 0);
        loaded.rules.push((Rc::downgrade(rules), Rc::clone(&added)));
        Ok(added)
    }
}

/// `skillOverrides` and `enabledPlugins`, where a later file overrides each entry, and the `Skill`
/// rules in `permissions.deny` of any file.
fn claude_code(reader: &mut Reader<'_>) -> Switches {
    let mut paths = Vec::from_iter(claude::user_file(reader.project));
    paths.extend(claude::project_files(reader.project));
    if reader.project.home.is_some() {
        paths.extend(claude::managed_files());
    }
    let files = reader.json_files(paths)?;
    // Claude Code writes `hr:payroll` for `hr/payroll`.
    let named = |name: &str, wildcards, state| {
        Switch::named(&name.trim().trim_start_matches('/').replace(':', "/"), wildcards, state)
    };
    let (mut skills, mut plugins) = (BTreeMap::new(), BTreeMap::new());
    let mut switches = Vec::new();
    for file in &files {
        for (name, value) in file.entries(&["skillOverrides"])? {
            let state = match value.as_str() {
                Some("on" | "name-only") => SwitchState::On,
                Some("user-invocable-only") => SwitchState::ForUser,
                Some("off") => SwitchState::Off,
                _ => {
                    let expected = "`on`, `name-only`, `user-invocable-only` or `off`";
                    return Err(file.must_be(&["skillOverrides", name], expected));
                }
            };
            skills.insert(name, state);
        }
        for (key, value) in file.entries(&["enabledPlugins"])? {
            // A list holds the versions that may be used.
            let is_off = !value.is_array() && file.flag(&["enabledPlugins", key])? == Some(false);
            plugins.insert(key, is_off);
        }
        for rule in file.texts(&["permissions", "deny"])? {
            let Some(pattern) = skill_rule_pattern(rule) else { continue };
            // `hr:*` is all of the plugin `hr`, and also the skill `hr` with any arguments.
            for pattern in pattern.strip_suffix(":*").into_iter().chain([pattern]) {
                switches.push(named(pattern, "*", SwitchState::ForUser));
            }
        }
    }
    skills.retain(|_, state| *state != SwitchState::On);
    switches.extend(skills.into_iter().map(|(name, state)| named(name, "", state)));
    plugins.retain(|_, is_off| *is_off);
    switches.extend(plugins.into_keys().map(Switch::plugin_off));
    Ok(switches)
}

/// The names that a permission rule for the `Skill` tool is about. `None` for another tool's rule.
fn skill_rule_pattern(rule: &str) -> Option<&str> {
    let brackets = rule.trim().strip_prefix("Skill")?;
    if brackets.is_empty() {
        return Some("*");
    }
    let inner = brackets.strip_prefix('(')?.strip_suffix(')')?;
    // What follows a space stands for the skill's arguments.
    Some(inner.split_whitespace().next().unwrap_or("*"))
}

/// `[[skills.config]]`, where a later entry overrides an earlier one, and `[plugins]`.
fn codex(reader: &mut Reader<'_>) -> Switches {
    let home = reader.project.home.as_ref();
    let user = home.map(|it| it.codex_home.clone().unwrap_or_else(|| it.path.join(".codex")));
    let mut switches = Vec::new();
    for folder in user.into_iter().chain(reader.in_project(".codex")) {
        let path = folder.join("config.toml");
        let Some(text) = reader.text(&path)? else { continue };
        let text = document::without_bom(&text);
        let config = toml::parse(&path, text)?;
        let fault = |item: &Item, message| {
            Diagnostic::new(&path, message, FIX).at(toml::line(text, item.span()))
        };
        if let Some(list) = config.get("skills").and_then(|skills| skills.get("config")) {
            if !list.is_array_of_tables() && !list.is_array() {
                return Err(fault(list, "`skills.config` must be a list of tables"));
            }
            for entry in (0..usize::MAX).map_while(|position| list.get(position)) {
                let home = home.map(|home| home.path.as_path());
                let switch = entry.as_table_like().and_then(|it| codex_skill(it, &folder, home));
                let message = "an entry of `skills.config` needs `enabled`, and `path` or `name`";
                switches.push(switch.ok_or_else(|| fault(entry, message))?);
            }
        }
        let plugins = config.get("plugins").and_then(Item::as_table_like);
        for (key, plugin) in plugins.into_iter().flat_map(TableLike::iter) {
            let Some(flag) = plugin.get("enabled") else { continue };
            let is_on = flag.as_bool().ok_or_else(|| fault(flag, "`enabled` must be a boolean"))?;
            let target = SwitchTarget::Plugin(key.to_owned());
            switches.push(Switch { target, state: SwitchState::on_if(is_on) });
        }
    }
    Ok(switches)
}

/// One entry of `skills.config` in the file in `folder`.
fn codex_skill(entry: &dyn TableLike, folder: &Path, home: Option<&Path>) -> Option<Switch> {
    let state = SwitchState::on_if(entry.get("enabled")?.as_bool()?);
    let Some(written) = entry.get("path") else {
        return Some(Switch::named(&entry.get("name")?.as_str()?.replace(':', "/"), "", state));
    };
    let written = Path::new(written.as_str()?);
    let mut path = match (written.strip_prefix("~"), home) {
        (Ok(below), Some(home)) => home.join(below),
        _ => folder.join(written),
    };
    if path.file_name().is_some_and(|name| name.eq_ignore_ascii_case("SKILL.md")) {
        path.pop();
    }
    Some(Switch { target: SwitchTarget::Folder(path.resolve().unwrap_or(path)), state })
}

/// `skills.disabled` of any file, and `skills.enabled` of the last that has it.
fn gemini_cli(reader: &mut Reader<'_>) -> Switches {
    let folders = reader.user_folder(env::GEMINI_CLI_HOME, "").into_iter();
    let folders = folders.chain(reader.project.root.clone());
    let files = reader.json_files(folders.map(|folder| folder.join(".gemini/settings.json")))?;
    let mut switches = Vec::new();
    let mut are_enabled = true;
    for file in &files {
        for name in file.texts(&["skills", "disabled"])? {
            switches.push(Switch::named(name, "", SwitchState::Off));
        }
        are_enabled = file.flag(&["skills", "enabled"])?.unwrap_or(are_enabled);
    }
    if !are_enabled {
        switches.push(Switch::named("*", "*", SwitchState::Off));
    }
    Ok(switches)
}

/// `permission.skill`, where the last pattern that fits counts, and the older `tools.skill`.
fn opencode(reader: &mut Reader<'_>) -> Switches {
    const NAMES: [&str; 2] = ["opencode.json", "opencode.jsonc"];
    const ACTIONS: &str = "`allow`, `ask` or `deny`";
    let mut paths = Vec::new();
    if let Some(folder) = reader.user_folder(env::CONFIG_HOME, ".config") {
        let folder = folder.join("opencode");
        paths.push(folder.join("config.json"));
        paths.extend(NAMES.map(|name| folder.join(name)));
        paths.extend(reader.environment.path(env::OPENCODE_CONFIG));
    }
    for folder in reader.project.root.clone().into_iter().chain(reader.in_project(".opencode")) {
        paths.extend(NAMES.map(|name| folder.join(name)));
    }
    let is_action = |value: &Value| matches!(value.as_str(), Some("allow" | "ask" | "deny"));
    let (mut permission, mut has_tool) = (Value::Null, true);
    for file in reader.json_files(paths)? {
        has_tool = file.flag(&["tools", "skill"])?.unwrap_or(has_tool);
        let written = &file.values["permission"]["skill"];
        if let Value::Object(patterns) = written {
            if let Some((pattern, _)) = patterns.iter().find(|(_, action)| !is_action(action)) {
                return Err(file.must_be(&["permission", "skill", pattern], ACTIONS));
            }
        } else if !written.is_null() && !is_action(written) {
            return Err(file.must_be(&["permission", "skill"], ACTIONS));
        }
        merge::overlay(&mut permission, written);
    }
    let mut switches = Vec::new();
    if permission == "deny" || (permission.is_null() && !has_tool) {
        switches.push(Switch::named("*", "*", SwitchState::ForUser));
    }
    for (pattern, action) in permission.as_object().into_iter().flatten() {
        let state = if action == "deny" { SwitchState::ForUser } else { SwitchState::On };
        switches.push(Switch::named(pattern, "*?", state));
    }
    Ok(switches)
}

impl Reader<'_> {
    fn in_project(&self, name: &str) -> Option<PathBuf> {
        Some(self.project.root.as_ref()?.join(name))
    }

    /// The folder that `variable` names, or else `usual` in the home folder.
    fn user_folder(&self, variable: env::Variable, usual: &str) -> Option<PathBuf> {
        let home = self.project.home.as_ref()?;
        Some(self.environment.path(variable).unwrap_or_else(|| home.path.join(usual)))
    }

    /// `None` if the file is absent or can hold no switch, so that its faults are only the host's.
    fn text(&mut self, path: &Path) -> Result<Option<String>, Diagnostic> {
        self.stamps.record_optional(path);
        let may_hold_switch = |text: &String| {
            let text = text.to_ascii_lowercase().replace("skillgate", "");
            text.contains("skill") || text.contains("plugins")
        };
        Ok(file::read(path)?.filter(may_hold_switch))
    }

    /// Those of `paths` that exist.
    fn json_files(
        &mut self,
        paths: impl IntoIterator<Item = PathBuf>,
    ) -> Result<Vec<JsonFile>, Diagnostic> {
        let mut files = Vec::new();
        for path in paths {
            if let Some(text) = self.text(&path)? {
                let document = file::parse(&path, &text)?;
                files.push(JsonFile { values: document.to_value(), path, document });
            }
        }
        Ok(files)
    }
}

impl JsonFile {
    fn get(&self, path: &[&str]) -> &Value {
        path.iter().fold(&self.values, |value, key| &value[key])
    }

    fn entries(&self, path: &[&str]) -> Result<Vec<(&str, &Value)>, Diagnostic> {
        match self.get(path) {
            Value::Null => Ok(Vec::new()),
            Value::Object(map) => Ok(map.iter().map(|(key, value)| (&**key, value)).collect()),
            _ => Err(self.must_be(path, "a map")),
        }
    }

    fn texts(&self, path: &[&str]) -> Result<Vec<&str>, Diagnostic> {
        let texts = match self.get(path) {
            Value::Null => Some(Vec::new()),
            Value::Array(items) => items.iter().map(Value::as_str).collect(),
            _ => None,
        };
        texts.ok_or_else(|| self.must_be(path, "a list of strings"))
    }

    fn flag(&self, path: &[&str]) -> Result<Option<bool>, Diagnostic> {
        match self.get(path) {
            Value::Null => Ok(None),
            Value::Bool(flag) => Ok(Some(*flag)),
            _ => Err(self.must_be(path, "a boolean")),
        }
    }

    fn must_be(&self, path: &[&str], expected: &str) -> Diagnostic {
        let message = format!("`{}` must be {expected}", quote(&path.join(".")));
        Diagnostic::new(&self.path, message, FIX).at(self.document.line_of(path))
    }
}

impl Switch {
    fn named(pattern: &str, wildcards: &str, state: SwitchState) -> Self {
        Self { target: SwitchTarget::Name(SkillGlob::of_host(pattern, wildcards)), state }
    }

    fn plugin_off(key: &str) -> Self {
        Self { target: SwitchTarget::Plugin(key.to_owned()), state: SwitchState::Off }
    }
}

impl SwitchState {
    fn on_if(is_on: bool) -> Self {
        if is_on { Self::On } else { Self::Off }
    }
}
