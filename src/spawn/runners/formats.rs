//! The protocol for each value of a runner's `output` setting.

use std::path::Path;

use super::claude_json::ClaudeJson;
use super::codex_jsonl::CodexJsonl;
use super::gemini_json::GeminiJson;
use super::options::RunOptions;
use super::protocol::Protocol;
use super::text::PlainText;
use crate::settings::policy::OutputFormat;

/// The protocol for a run with resolved `options`, whose agent works in `folder`.
pub fn protocol_for(
    format: OutputFormat,
    options: &RunOptions,
    _folder: &Path,
) -> Box<dyn Protocol> {
    match format {
        OutputFormat::Text | OutputFormat::Acp => Box::new(PlainText::default()),
        OutputFormat::ClaudeJson => Box::new(ClaudeJson::new(options.subagent.tools.as_deref())),
        OutputFormat::CodexJsonl => Box::new(CodexJsonl::default()),
        OutputFormat::GeminiJson => Box::new(GeminiJson::default()),
    }
}
