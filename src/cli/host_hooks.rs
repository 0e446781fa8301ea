//! Where each IDE keeps its hooks, and the events for which it should run `skillgate hook`.

use std::path::Path;

use serde_json::{Value, json};

use super::ide::{Ide, SERVER_NAME};
use crate::document;
use crate::error::Diagnostic;
use crate::hosts::hooks::{OWN_CHECK, OWN_HOOK};
use crate::settings::edit::EditTransaction;

/// An event, and the matchers of its tools that matter. An event that has no tools has none.
type Subscription = (&'static str, &'static [&'static str]);

pub struct HookFile {
    pub path: &'static str,
    ide: Ide,
    /// The first is the one at which a subagent is checked.
    events: &'static [Subscription],
    /// Whether the handlers of an event are in groups that share a matcher, as in Claude Code.
    has_groups: bool,
}

/// A handler that runs `skillgate hook`, perhaps by a path or with options.
pub struct OwnHandler {
    pub program: String,
    event: String,
    matcher: String,
    /// The keys and positions that lead to it in the file.
    keys: Vec<String>,
    definition: Value,
}

impl HookFile {
    /// `None` for an IDE whose hooks `skillgate hook` doesn't know.
    pub fn of(ide: Ide) -> Option<Self> {
        let (path, events): (_, &[Subscription]) = match ide {
            Ide::Claude => (
                ".claude/settings.json",
                &[
                    ("PreToolUse", &["Agent", "Task"]),
                    ("PostToolUse", &["Agent", "Task", "Skill"]),
                    ("PostToolUseFailure", &["Agent", "Task"]),
                    ("SubagentStop", &[]),
                    ("UserPromptExpansion", &[]),
                ],
            ),
            Ide::Codex => (
                ".codex/hooks.json",
                &[
                    // The tool's name may start with a namespace.
                    ("PreToolUse", &[".*spawn_agent"]),
                    ("PostToolUse", &["Bash"]),
                    ("SubagentStop", &[]),
                    ("UserPromptSubmit", &[]),
                ],
            ),
            Ide::Cursor => {
                (".cursor/hooks.json", &[("preToolUse", &["Task"]), ("postToolUse", &["Read"])])
            }
            Ide::Gemini => (
                ".gemini/settings.json",
                &[
                    ("BeforeTool", &["invoke_agent"]),
                    ("AfterTool", &["invoke_agent", "activate_skill"]),
                ],
            ),
            _ => return None,
        };
        Some(Self { path, ide, events, has_groups: ide != Ide::Cursor })
    }

    /// The fields of the handler for `event`. They decide what happens when the IDE can't start
    /// skillgate: a subagent must be refused, and nothing else may be.
    fn fields(&self, event: &str) -> Value {
        let is_check = event == self.events[0].0;
        match self.ide {
            Ide::Claude if is_check => json!({"command": OWN_CHECK}),
            // Windows PowerShell has no `||`, and would run nothing of such a line.
            Ide::Codex if is_check => json!({"command": OWN_CHECK, "commandWindows": OWN_HOOK}),
            Ide::Cursor if is_check => json!({"command": OWN_HOOK, "failClosed": true}),
            // Gemini CLI blocks on every exit code above 1, also once a tool has run.
            Ide::Gemini if !is_check => json!({"command": format!("{OWN_HOOK}; exit 0")}),
            _ => json!({"command": OWN_HOOK}),
        }
    }

    /// The fields that `handler` lacks, if it is the plain command for our tools alone. One for all
    /// tools would stop all work while skillgate is missing.
    pub fn lacking_fields(&self, handler: &OwnHandler) -> Vec<(String, Value)> {
        let is_check = handler.event == self.events[0].0;
        let is_plain = handler.definition["command"] == OWN_HOOK
            && handler.definition["shell"] != "powershell";
        if !is_plain || (is_check && handler.selects("Read")) {
            return Vec::new();
        }
        let Value::Object(fields) = self.fields(&handler.event) else { return Vec::new() };
        let is_lacking = |(key, value): &(String, Value)| match handler.definition.get(key) {
            Some(present) => key == "command" && present != value,
            None => true,
        };
        fields.into_iter().filter(is_lacking).collect()
    }

    /// Adds a handler for each event and tool that lacks one, and completes the plain ones. All else
    /// in the file stays.
    pub fn install(&self, edit: &mut EditTransaction<'_>) -> Result<(), Diagnostic> {
        let mut file = edit.open(&edit.path(self.path))?;
        // Cursor's format, which is the one without groups, needs a version.
        if !self.has_groups && file.get(&["version"]).is_none() {
            file.set(&["version"], &1.into())?;
        }
        let handlers = self.own_handlers(file.value());
        for handler in &handlers {
            for (key, value) in self.lacking_fields(handler) {
                let path: Vec<&str> = handler.keys.iter().chain([&key]).map(|it| &**it).collect();
                file.set_through_lists(&path, &value)?;
            }
        }
        for (event, tools) in self.missing(&handlers) {
            let mut entry = json!({});
            if !tools.is_empty() {
                entry["matcher"] = tools.join("|").into();
            }
            let mut handler = &mut entry;
            if self.has_groups {
                handler["hooks"] = json!([{"type": "command"}]);
                handler = &mut handler["hooks"][0];
            }
            for (key, value) in self.fields(event).as_object().into_iter().flatten() {
                handler[key] = value.clone();
            }
            file.append(&["hooks", event], &entry)?;
        }
        edit.save(&file)
    }

    pub fn own_handlers(&self, file: &Value) -> Vec<OwnHandler> {
        let mut own = Vec::new();
        for (event, entries) in file["hooks"].as_object().into_iter().flatten() {
            for (index, entry) in entries.as_array().into_iter().flatten().enumerate() {
                let group = entry["hooks"].as_array().filter(|_| self.has_groups);
                let handlers = group.map_or(std::slice::from_ref(entry), Vec::as_slice);
                for (position, handler) in handlers.iter().enumerate() {
                    // In the background it could refuse nothing.
                    let is_in_time = event != "PreToolUse" || handler["async"] != true;
                    let (true, Some(program)) = (is_in_time, own_program(handler)) else {
                        continue;
                    };
                    let mut keys = vec!["hooks".to_owned(), event.clone(), index.to_string()];
                    if group.is_some() {
                        keys.extend(["hooks".to_owned(), position.to_string()]);
                    }
                    own.push(OwnHandler {
                        program,
                        event: event.clone(),
                        matcher: entry["matcher"].as_str().unwrap_or_default().to_owned(),
                        keys,
                        definition: handler.clone(),
                    });
                }
            }
        }
        own
    }

    /// The events that `handlers` don't cover, each with the tools that it lacks.
    pub fn missing(&self, handlers: &[OwnHandler]) -> Vec<(&'static str, Vec<&'static str>)> {
        let mut missing = Vec::new();
        for &(event, tools) in self.events {
            let of_event: Vec<_> = handlers.iter().filter(|it| it.event == event).collect();
            let is_selected = |tool: &str| of_event.iter().any(|handler| handler.selects(tool));
            // `Task` is the older name of `Agent`, and a matcher of either selects both.
            let is_covered = |tool: &str| match tool {
                "Agent" | "Task" => is_selected("Agent") || is_selected("Task"),
                _ => is_selected(tool),
            };
            let lacking: Vec<_> = tools.iter().copied().filter(|tool| !is_covered(tool)).collect();
            if of_event.is_empty() || !lacking.is_empty() {
                missing.push((event, lacking));
            }
        }
        missing
    }
}

impl OwnHandler {
    fn selects(&self, tool: &str) -> bool {
        let matcher = self.matcher.as_str();
        if matches!(matcher, "" | "*") || matcher.split(['|', ',']).any(|it| it.trim() == tool) {
            return true;
        }
        let whole_name = regress::Regex::new(&format!("^(?:{matcher})$"));
        whole_name.is_ok_and(|expression| expression.find(tool).is_some())
    }
}

/// The word of a handler's command that names skillgate, if the command runs its `hook`.
fn own_program(handler: &Value) -> Option<String> {
    let command = handler["command"].as_str()?.replace(['"', '\''], "").replace([';', '|'], " ");
    let mut words = command.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
    words.extend(document::names(&handler["args"]));
    let start = words
        .iter()
        .position(|word| Path::new(word.trim_end_matches(".exe")).ends_with(SERVER_NAME))?;
    if words[start..].iter().any(|word| word == "hook") { Some(words.remove(start)) } else { None }
}
