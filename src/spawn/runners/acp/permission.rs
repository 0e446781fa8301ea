//! What is known of an agent's tool calls, and which of them `access` allows.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::messages::{PermissionOption, ToolCallUpdate};
use crate::platform::path::PathExt;
use crate::spawn::request::Access;
use crate::spawn::runners::commands::Commands;
use crate::util::text;

/// Beyond this many unfinished calls, the oldest is forgotten.
const MAX_OPEN_CALLS: usize = 256;
const MAX_KEPT_BYTES: usize = 1_024;
/// A command with a longer input is refused.
const MAX_INPUT_BYTES: usize = 16 << 10;

/// The tool calls that haven't ended. A request for permission may name its call by id alone.
#[derive(Default)]
pub struct ToolCalls {
    folder: PathBuf,
    open: VecDeque<ToolCall>,
}

#[derive(Default)]
pub struct ToolCall {
    id: String,
    kind: String,
    pub title: String,
    /// How many different paths it last named, as far as two.
    path_count: usize,
    /// The line that it gives a shell, if that is all that it asks for.
    command: Option<String>,
    leaves_folder: bool,
    /// Whether it names the working folder itself, or Git's own files, which can run programs.
    names_protected_path: bool,
    /// The answer that it got, if the agent asked.
    pub is_allowed: Option<bool>,
}

/// The input of a shell tool. Any other field, such as variables, could change what the line does.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ShellInput {
    command: String,
    #[serde(alias = "cwd")]
    workdir: Option<String>,
    #[serde(rename = "description")]
    _description: Option<IgnoredAny>,
    #[serde(rename = "timeout")]
    _timeout: Option<IgnoredAny>,
}

impl ToolCalls {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), open: VecDeque::new() }
    }

    /// Removes a call and returns it with `update` applied. One that goes on must be put back.
    pub fn take(&mut self, update: &ToolCallUpdate) -> ToolCall {
        let id = text::prefix(&update.tool_call_id, MAX_KEPT_BYTES);
        let index = self.open.iter().position(|call| call.id == id);
        let mut call = match index.and_then(|index| self.open.remove(index)) {
            Some(call) => call,
            None => ToolCall { id: id.to_owned(), kind: "other".to_owned(), ..ToolCall::default() },
        };
        call.apply(update, &self.folder);
        call
    }

    pub fn put_back(&mut self, call: ToolCall) {
        if self.open.len() == MAX_OPEN_CALLS {
            self.open.pop_front();
        }
        self.open.push_back(call);
    }
}

impl ToolCall {
    /// The protocol has no names for tools, so this is its kind, unless that says nothing.
    pub fn tool(&self) -> String {
        if self.kind == "other" { self.describe() } else { self.kind.clone() }
    }

    /// Its kind and title, such as `execute: npm test`.
    pub fn describe(&self) -> String {
        if self.title.is_empty() {
            return self.kind.clone();
        }
        format!("{}: {}", self.kind, self.title)
    }

    pub fn changes_files(&self) -> bool {
        matches!(self.kind.as_str(), "edit" | "delete" | "move")
    }

    /// Nothing can tell what a tool of another kind will touch, so none is allowed.
    pub fn fits(&self, access: Option<Access>, commands: &Commands) -> bool {
        let Some(access) = access else { return false };
        if self.leaves_folder {
            return false;
        }
        let may_change = access == Access::Edit && !self.names_protected_path;
        match self.kind.as_str() {
            "read" | "search" => true,
            "edit" | "delete" => may_change && self.path_count >= 1,
            "move" => may_change && self.path_count >= 2,
            "execute" => self.command.as_ref().is_some_and(|line| commands.include(line)),
            _ => false,
        }
    }

    fn apply(&mut self, update: &ToolCallUpdate, folder: &Path) {
        if let Some(kind) = &update.kind {
            text::prefix(kind, MAX_KEPT_BYTES).clone_into(&mut self.kind);
        }
        if let Some(title) = &update.title {
            let title = without_folder(title, folder);
            text::prefix(title, MAX_KEPT_BYTES).clone_into(&mut self.title);
        }
        if let Some(input) = &update.raw_input {
            self.take_input(input.get(), folder);
        }

        let locations = update.locations.iter().flatten().map(|location| &location.path);
        let diffs = update.content.iter().flatten().filter_map(|content| content.path.as_ref());
        let paths: Vec<&String> = locations.chain(diffs).collect();
        if let Some(first) = paths.first() {
            self.path_count = if paths.iter().all(|path| path == first) { 1 } else { 2 };
        }
        // A later update can't take back a path that an earlier one named.
        for path in paths {
            match path_in_folder(path, folder) {
                Some(inner) => self.names_protected_path |= is_protected(inner),
                None => self.leaves_folder = true,
            }
        }
    }

    fn take_input(&mut self, json: &str, folder: &Path) {
        // OpenCode's request for permission has an empty input, after an update with the real one.
        if json == "{}" {
            return;
        }
        let input = serde_json::from_str::<ShellInput>(text::prefix(json, MAX_INPUT_BYTES)).ok();
        let is_inside = |path: &String| path_in_folder(path, folder).is_some();
        self.command = input.filter(|it| it.workdir.iter().all(is_inside)).map(|it| it.command);
    }
}

/// The id of the option that allows or refuses just this once. An "always" would outlast the run.
pub fn single_use_option(options: &[PermissionOption], allows: bool) -> Option<&str> {
    let kind = if allows { "allow_once" } else { "reject_once" };
    let option = options.iter().find(|option| option.kind == kind)?;
    Some(&option.option_id)
}

/// The result of a request for permission. Choosing no option refuses it too.
pub fn outcome(option_id: Option<&str>) -> Value {
    match option_id {
        Some(id) => json!({"outcome": {"outcome": "selected", "optionId": id}}),
        None => json!({"outcome": {"outcome": "cancelled"}}),
    }
}

/// The part of `path` below `folder`, judged by its text. A relative path starts in `folder`.
fn path_in_folder<'a>(path: &'a str, folder: &Path) -> Option<&'a Path> {
    // An agent may take these for the home folder, a variable or a URL.
    if path.starts_with(['~', '$']) || path.contains("://") {
        return None;
    }
    let path = Path::new(path);
    let inner = path.strip_prefix(folder).unwrap_or(path);
    if inner.stays_below() {
        return Some(inner);
    }
    None
}

fn is_protected(inner: &Path) -> bool {
    // The second is the short name that Windows gives the first.
    let is_git = |name: &OsStr| [".git", "git~1"].iter().any(|git| name.eq_ignore_ascii_case(git));
    inner.file_name().is_none() || inner.iter().any(is_git)
}

/// Shortens a title that is a path in `folder`, so that the file's name isn't what gets cut.
fn without_folder<'a>(title: &'a str, folder: &Path) -> &'a str {
    match Path::new(title).strip_prefix(folder).map(Path::to_str) {
        Ok(Some(inner)) if !inner.is_empty() => inner,
        _ => title,
    }
}
