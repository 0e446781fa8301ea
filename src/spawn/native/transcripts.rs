//! What a host's subagents have used, from the transcripts that the host keeps.
//!
//! No host gives a hook the total. Claude Code's `usage` is that of the subagent's last model call.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::input::{Host, Input};
use crate::document;
use crate::platform::fs::{self, RegularFile};
use crate::platform::path::PathExt;
use crate::spawn::runners::Tokens;

const MAX_TRANSCRIPT_BYTES: u64 = 256 << 20;
const MAX_META_BYTES: u64 = 64 << 10;
/// The most files that are looked at in a session's folder.
const MAX_FILES: usize = 10_000;
/// A call that failed sooner, and left no transcript, has called no model.
const FREE_FAILURE_MS: u64 = 1_000;

/// All that one subagent has used so far.
#[derive(Default)]
pub struct AgentUsage {
    pub agent: String,
    /// See [`Input::link`].
    pub link: Option<String>,
    pub model: String,
    pub tokens: Tokens,
    /// Whether it is known to have used more.
    pub is_lower_bound: bool,
}

/// The subagents that this event is about. One whose usage isn't reported is left out.
pub fn read(input: &Input) -> io::Result<Vec<AgentUsage>> {
    let stopped = input.json["agent_transcript_path"].as_str().map(Path::new);
    let usage = match (input.host, stopped) {
        (Host::Claude, Some(path)) => claude(path)?,
        (Host::Claude, None) => claude_call(input)?,
        (Host::Codex, Some(path)) => codex(path, input.text("agent_id"))?,
        (Host::Gemini, _) => return gemini_call(input),
        _ => None,
    };
    Ok(usage.into_iter().collect())
}

/// The subagent of a call that has returned or failed. One that is interrupted has no stop event.
fn claude_call(input: &Input) -> io::Result<Option<AgentUsage>> {
    let Some(link) = input.link() else { return Ok(None) };
    let folder = Path::new(input.text("transcript_path")).with_extension("").join("subagents");
    for path in transcripts_in(&folder)? {
        if claude_link(&path).as_deref() == Some(link) {
            return claude(&path);
        }
    }
    let call = AgentUsage { link: Some(link.to_owned()), ..AgentUsage::default() };
    let response = &input.json["tool_response"];
    if let (Some(id), true) = (response["agentId"].as_str(), response["usage"].is_object()) {
        return Ok(Some(AgentUsage {
            agent: format!("agent-{id}"),
            model: text(&response["resolvedModel"]),
            tokens: claude_tokens(&response["usage"]),
            is_lower_bound: response["totalToolUseCount"] != 0,
            ..call
        }));
    }
    let failed_at_once = input.json["hook_event_name"] == "PostToolUseFailure"
        && input.json["duration_ms"].as_u64().is_some_and(|ms| ms < FREE_FAILURE_MS);
    Ok(if failed_at_once { Some(AgentUsage { agent: link.to_owned(), ..call }) } else { None })
}

/// The call that started a subagent, which is named in a file beside its transcript.
fn claude_link(transcript: &Path) -> Option<String> {
    let bytes =
        fs::read_optional(&transcript.with_extension("meta.json"), MAX_META_BYTES).ok()??;
    Some(parse(&bytes)["toolUseId"].as_str()?.to_owned())
}

/// A fork's transcript starts with the parent's message that made it, before the fork has its task.
fn claude(path: &Path) -> io::Result<Option<AgentUsage>> {
    let (mut calls, mut has_task) = (ModelCalls::default(), false);
    for_each_line(path, |line| {
        let message = &line["message"];
        has_task |= line["type"] == "user";
        if has_task && line["type"] == "assistant" && message["usage"].is_object() {
            calls.add(message, claude_tokens(&message["usage"]));
        }
        true
    })?;
    Ok(calls.total(path, claude_link(path)))
}

fn claude_tokens(usage: &Value) -> Tokens {
    Tokens {
        input: count(&usage["input_tokens"]),
        cached_input: count(&usage["cache_read_input_tokens"]),
        cache_writes: count(&usage["cache_creation_input_tokens"]),
        output: count(&usage["output_tokens"]),
    }
}

/// A transcript may start with a copy of the parent's, so only this thread's lines count.
fn codex(path: &Path, thread: &str) -> io::Result<Option<AgentUsage>> {
    let (mut link, mut usage) = (None, None);
    for_each_line(path, |line| {
        let payload = &line["payload"];
        if line["type"] == "session_meta" && payload["id"] == thread {
            let task = payload["agent_path"].as_str().and_then(|path| path.rsplit('/').next());
            link = task.map(str::to_owned);
        }
        let total = &payload["thread_token_usage"];
        if payload["thread_id"] == thread && total.is_object() {
            usage = Some(AgentUsage {
                agent: thread.to_owned(),
                link: link.clone(),
                model: text(&payload["model"]),
                tokens: Tokens::with_cached_part(
                    count(&total["input_tokens"]),
                    count(&total["cached_input_tokens"]),
                    count(&total["output_tokens"]),
                ),
                is_lower_bound: false,
            });
        }
        true
    })?;
    Ok(usage)
}

/// Gemini CLI names neither the call nor the subagent, so these are the subagents of the session
/// whose first message has the call's prompt.
fn gemini_call(input: &Input) -> io::Result<Vec<AgentUsage>> {
    let Some(prompt) = input.link() else { return Ok(Vec::new()) };
    let folder = Path::new(input.text("transcript_path")).with_file_name(input.session());
    let mut usages = Vec::new();
    for path in transcripts_in(&folder)? {
        let (mut calls, mut has_prompt) = (ModelCalls::default(), false);
        for_each_line(&path, |line| {
            if line["type"] == "user" && !has_prompt {
                let mut parts = line["content"].as_array().into_iter().flatten();
                has_prompt = parts.any(|part| text(&part["text"]).contains(prompt.trim()));
                return has_prompt;
            }
            let tokens = &line["tokens"];
            if tokens.is_object() {
                let sum = |one, other| count(&tokens[one]).saturating_add(count(&tokens[other]));
                let (input, output) = (sum("input", "tool"), sum("output", "thoughts"));
                calls.add(line, Tokens::with_cached_part(input, count(&tokens["cached"]), output));
            }
            true
        })?;
        usages.extend(calls.total(&path, Some(prompt.to_owned())));
    }
    Ok(usages)
}

/// The model calls in a transcript. A message is written again as it grows, and its last line counts.
#[derive(Default)]
struct ModelCalls {
    by_id: HashMap<String, Tokens>,
    model: String,
}

impl ModelCalls {
    fn add(&mut self, message: &Value, tokens: Tokens) {
        // A host's own notices are messages too, with no tokens and no real model.
        if tokens != Tokens::default() {
            self.by_id.insert(text(&message["id"]), tokens);
            self.model = text(&message["model"]);
        }
    }

    fn total(self, transcript: &Path, link: Option<String>) -> Option<AgentUsage> {
        let tokens = self.by_id.into_values().reduce(Tokens::plus)?;
        let agent = transcript.file_stem()?.to_string_lossy().into_owned();
        Some(AgentUsage { agent, link, model: self.model, tokens, is_lower_bound: false })
    }
}

fn transcripts_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = match std::fs::read_dir(folder) {
        Ok(entries) => entries,
        Err(error) if fs::is_absent(&error) => return Ok(Vec::new()),
        Err(error) => return Err(with_path(folder, &error)),
    };
    let paths = entries.take(MAX_FILES).flatten().map(|entry| entry.path());
    Ok(paths.filter(|path| path.extension().is_some_and(|it| it == "jsonl")).collect())
}

/// Gives each line to `visit` until that returns false. A host may be set to keep no transcripts.
fn for_each_line(path: &Path, mut visit: impl FnMut(&Value) -> bool) -> io::Result<()> {
    let file = match RegularFile::open(path) {
        Ok(file) => file,
        Err(error) if fs::is_absent(&error) => return Ok(()),
        Err(error) => return Err(with_path(path, &error)),
    };
    if file.metadata.len() > MAX_TRANSCRIPT_BYTES {
        return Err(with_path(path, &io::Error::other("larger than the limit of 256 MiB")));
    }
    for line in BufReader::new(file.file.take(MAX_TRANSCRIPT_BYTES)).split(b'\n') {
        if !visit(&parse(&line.map_err(|error| with_path(path, &error))?)) {
            break;
        }
    }
    Ok(())
}

/// Null for what isn't JSON, such as a line that the host is still writing.
fn parse(bytes: &[u8]) -> Value {
    let text = String::from_utf8_lossy(bytes);
    serde_json::from_str(&document::replace_lone_surrogates(&text)).unwrap_or_default()
}

fn with_path(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.text()))
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
