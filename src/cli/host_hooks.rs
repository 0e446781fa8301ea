//! Where each IDE keeps its hooks, and the events for which it should run `skillgate hook`.

use std::path::Path;

use serde_json::{Value, json};

use super::ide::{Ide, SERVER_NAME};
use crate::document;
use crate::error::Diagnostic;
use crate::settings::edit::EditTransaction;
use crate::spawn::governance::OWN_HOOK;

/// An event, and the matchers of its tools that matter. An event that has no tools has none.
type Subscription = (&'static str, &'static [&'static str]);

pub struct HookFile {
    pub path: &'static str,

    events: &'static [Subscription],
    /// Whether the handlers of an event are in groups that share a matcher, as in Claude Code.
    has_groups: bool,
}

/// A handler that runs `skillgate hook`, perhaps by a path or with options.
pub struct OwnHandler {
    pub program: String,
    event: String,
    matcher: String,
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
        Some(Self { path, events, has_groups: ide != Ide::Cursor })
    }

    /// Adds a handler for each event and tool that lacks one. All else in the file stays.
    pub fn install(&self, edit: &mut EditTransaction<'_>) -> Result<(), Diagnostic> {
        let mut file = edit.open(&edit.path(self.path))?;
        // Cursor's format, which is the one without groups, needs a version.
        if !self.has_groups && file.get(&["version"]).is_none() {
            file.set(&["version"], &1.into())?;
        }
        for (event, tools) in self.missing(&self.own_handlers(file.value())) {
            let mut entry = json!({});
            if !tools.is_empty() {
                entry["matcher"] = tools.join("|").into();
            }
            if self.has_groups {
                entry["hooks"] = json!([{"type": "command", "command": OWN_HOOK}]);
            } else {
                entry["command"] = OWN_HOOK.into();
            }
            file.append(&["hooks", event], &entry)?;
        }
        edit.save(&file)
    }

    pub fn own_handlers(&self, file: &Value) -> Vec<OwnHandler> {
        let mut own = Vec::new();
        for (event, entries) in file["hooks"].as_object().into_iter().flatten() {
            for entry in entries.as_array().into_iter().flatten() {
                let handlers = match entry["hooks"].as_array() {
                    Some(handlers) if self.has_groups => handlers.as_slice(),
                    _ => std::slice::from_ref(entry),
                };
                let matcher = entry["matcher"].as_str().unwrap_or_default();
                // In the background it could refuse nothing.
                let in_time =
                    handlers.iter().filter(|it| event != "PreToolUse" || it["async"] != true);
                own.extend(in_time.filter_map(own_program).map(|program| OwnHandler {
                    program,
                    event: event.clone(),
                    matcher: matcher.to_owned(),
                }));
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
    let command = handler["command"].as_str()?.replace(['"', '\''], "");
    let mut words = command.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
    words.extend(document::names(&handler["args"]));
    let start = words
        .iter()
        .position(|word| Path::new(word.trim_end_matches(".exe")).ends_with(SERVER_NAME))?;
    if words[start..].iter().any(|word| word == "hook") { Some(words.remove(start)) } else { None }
}
