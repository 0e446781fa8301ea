//! `OpenCode`. It reads several files, and an entry has the program and its arguments in one list.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::entry::{self, InstalledEntry, RunnerVariable, SERVER_NAME};
use super::switches::{Reader, Switches};
use super::{CommandWords, Host};
use crate::error::Diagnostic;
use crate::platform::env;
use crate::settings::edit::EditTransaction;
use crate::settings::{Switch, SwitchState, file, overlay};

/// `OpenCode` adds this to a file that lacks it, which would show as a change in Git.
const SCHEMA: &str = "https://opencode.ai/config.json";

const NEW_FILE: &str = "opencode.json";
const FILES: [&str; 4] =
    ["opencode.jsonc", NEW_FILE, ".opencode/opencode.jsonc", ".opencode/opencode.json"];

/// Where version 1 keeps the servers. Version 2 reads them there too.
const SECTION: &[&str] = &["mcp"];
const VERSION_2_SECTION: &[&str] = &["mcp", "servers"];

pub(super) static HOST: Host = Host {
    name: "opencode",
    title: "OpenCode",
    client_name: Some("opencode"),
    markers: &[NEW_FILE, "opencode.jsonc", ".opencode/"],
    next_step: "start OpenCode here; it needs no approval",
    file: NEW_FILE,
    section: SECTION,
    entry_with: |arguments| {
        let command = [&[SERVER_NAME.to_owned()], arguments].concat();
        json!({"type": "local", "command": command})
    },
    add_entry,
    find_entry,
    skill_folders: &[".opencode/skills", ".opencode/skill", ".agents/skills", ".claude/skills"],
    home_skill_folders: &[".config/opencode/skills"],
    agent_folders: &[".opencode/agents", ".opencode/agent"],
    switches: Some(switches),
    command_words: CommandWords::FilledInLater,
    ..Host::PLAIN
};

fn add_entry(
    host: &Host,
    edit: &mut EditTransaction<'_>,
    _: &[RunnerVariable],
) -> Result<(), Diagnostic> {
    let root = edit.project().require_root()?;
    let (path, section) = place_of_entry(root)?;
    let mut config = edit.open(&path)?;
    if config.keys(&[]).is_empty() {
        config.set(&["$schema"], &SCHEMA.into())?;
    }
    entry::add_missing(&mut config, &[section, &[SERVER_NAME]].concat(), &host.entry(root))?;
    edit.save(&config)
}

fn find_entry(_: &Host, root: &Path) -> Result<Option<InstalledEntry>, Diagnostic> {
    let (path, section) = place_of_entry(root)?;
    let found = entry::find_in_json(path, section)?;
    Ok(found.map(|found| InstalledEntry { entry: in_common_form(&found.entry), ..found }))
}

/// `entry` with the keys that the other IDEs use.
fn in_common_form(entry: &Value) -> Value {
    let words = entry["command"].as_array().map(Vec::as_slice).unwrap_or_default();
    json!({
        "command": words.first(),
        "args": words.get(1..),
        "env": entry["environment"],
        "enabled": entry["enabled"],
        "disabled": entry["disabled"],
    })
}

/// The file and section that have the entry, or else those of the first file that exists.
fn place_of_entry(root: &Path) -> Result<(PathBuf, &'static [&'static str]), Diagnostic> {
    let mut first = None;
    for name in FILES {
        let path = root.join(name);
        let Some(text) = file::read_verbatim(&path)? else { continue };
        let config = file::parse(&path, &text)?.to_value();
        let servers = &config["mcp"];
        if servers.get(SERVER_NAME).is_some() {
            return Ok((path, SECTION));
        }
        if servers["servers"].get(SERVER_NAME).is_some() {
            return Ok((path, VERSION_2_SECTION));
        }
        // With a `type`, it is a server that happens to be called `servers`.
        let is_version_2 =
            servers["servers"].is_object() && !servers["servers"]["type"].is_string();
        first.get_or_insert((path, if is_version_2 { VERSION_2_SECTION } else { SECTION }));
    }
    Ok(first.unwrap_or((root.join(NEW_FILE), SECTION)))
}

/// `permission.skill`, where the last pattern that fits counts, and the older `tools.skill`.
fn switches(reader: &mut Reader<'_>) -> Switches {
    const NAMES: [&str; 2] = ["opencode.json", "opencode.jsonc"];
    const ACTIONS: &str = "`allow`, `ask` or `deny`";
    let mut paths = Vec::new();
    if let Some(home) = &reader.project.home {
        let moved = reader.environment.path(env::CONFIG_HOME);
        let folder = moved.unwrap_or_else(|| home.path.join(".config")).join("opencode");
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
        overlay(&mut permission, written);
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
