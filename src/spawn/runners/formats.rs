//! The protocol for each value of a runner's `output` setting.

use super::claude_json::ClaudeJson;
use super::codex_jsonl::CodexJsonl;
use super::gemini_json::GeminiJson;
use super::protocol::Protocol;
use super::text::PlainText;
use crate::settings::policy::OutputFormat;

pub fn protocol_for(format: OutputFormat) -> Box<dyn Protocol> {
    match format {
        OutputFormat::Text => Box::new(PlainText::default()),
        OutputFormat::ClaudeJson => Box::new(ClaudeJson::default()),
        OutputFormat::CodexJsonl => Box::new(CodexJsonl::default()),
        OutputFormat::GeminiJson => Box::new(GeminiJson::default()),
    }
}
