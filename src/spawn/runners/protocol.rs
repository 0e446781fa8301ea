//! The interface between a run and the protocol that its agent speaks.

use std::path::Path;

use super::acp::Acp;
use super::claude::ClaudeJson;
use super::codex::CodexJsonl;
use super::gemini::GeminiJson;
use super::options::{Resume, RunOptions};
use super::prices::PriceList;
use super::usage::{Totals, Usage};
use crate::hosts::transcript::{ModelUse, Tokens, estimate_tokens};
use crate::settings::policy::OutputFormat;
use crate::util::money::Money;
use crate::util::{redact, text};

const MAX_DENIED_TOOLS: usize = 32;
const MAX_WARNINGS: usize = 16;
const MAX_WARNING_BYTES: usize = 500;
const MAX_DECISIONS: usize = 1_000;
const MAX_NAME_BYTES: usize = 100;
const MAX_PROGRESS_BYTES: usize = 120;
const MAX_ID_BYTES: usize = 1_024;

/// The error of a run that its program calls a success, although it gave no answer.
pub(super) const UNANSWERED: &str =
    "it ended without an answer, as it does when one of its own hooks stops it";

/// One run's talk with its agent. A protocol does no I/O: it is given the agent's output, and
/// leaves whatever it has to send or to report in the [`Conversation`].
pub trait Protocol {
    /// Called once, when the agent has started. Most agents take the prompt as their whole input.
    fn start(&mut self, prompt: String, conversation: &mut Conversation) {
        conversation.send(prompt.as_bytes());
        conversation.close_input();
    }

    /// Takes the next piece of the agent's standard output. A piece may end anywhere.
    fn receive(&mut self, output: &[u8], conversation: &mut Conversation);

    /// Asks the agent to stop, and returns whether the protocol has a way to. An agent that was
    /// asked gets a moment to obey before its processes are ended.
    fn cancel(&mut self, _conversation: &mut Conversation) -> bool {
        false
    }

    /// Called once, when the agent has ended. Returns `None` if it gave no result in this protocol.
    fn finish(&mut self, exited_cleanly: bool, conversation: &mut Conversation) -> Option<Report>;
}

/// What a protocol has to send to its agent, and what it has learned so far.
#[derive(Default)]
#[allow(clippy::struct_excessive_bools)] // They are separate facts, and not the states of one thing.
pub struct Conversation {
    pub(super) unsent_input: Vec<u8>,
    pub(super) is_input_closed: bool,
    pub usage: Usage,
    /// The agent's own id for the conversation, if a later run can resume it.
    pub id: Option<String>,
    /// What the agent has said last. It is the output if the run ends without a report.
    pub partial_answer: Option<String>,
    /// Whether there is any sign that a model was called. Without one, a quick failure is free.
    pub has_called_model: bool,
    /// Whether `usage` gets each model call as it ends, so that it is right at any moment.
    pub is_followed: bool,
    /// Whether the agent has last been speaking and not using a tool, so that it may be done.
    pub is_speaking: bool,
    /// Whether the agent has given its result, so that stopping it would save nothing.
    pub is_finished: bool,
    /// What the agent is doing now, in a few words for the caller.
    pub(super) progress: Option<String>,
    pub(super) denied_tools: Vec<String>,
    /// Those that the audit log doesn't have yet.
    pub(super) decisions: Vec<PermissionDecision>,
    pub(super) warnings: Vec<String>,
    pub(super) has_ended: bool,
    decision_count: usize,
    /// What the conversation had used before this run.
    earlier: Totals,
    totals: Totals,
    has_new_total: bool,
    /// Whether `usage` may include an earlier run that was cut off.
    pub(super) includes_cut_off_run: bool,
}

/// The answer to an agent that asked whether it may use a tool.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PermissionDecision {
    pub tool: String,
    /// What the agent wanted to do with it, in its own words.
    pub detail: String,
    pub is_allowed: bool,
}

/// The result that an agent gave.
#[derive(Debug, Default, PartialEq)]
pub struct Report {
    /// `None` where the output is the answer as it stands.
    pub answer: Option<String>,
    pub error: Option<String>,
    /// Whether a prompt or a call caused the error, such as reaching the cap, and not the runner.
    pub is_runner_healthy: bool,
    /// Whether the agent is known not to have got the prompt, so that the run costs nothing.
    pub is_free: bool,
}

impl Report {
    /// The report of a run that was blocked or given up, which is no fault of its runner.
    pub(super) fn stopped(cause: &str, is_free: bool) -> Self {
        Self { answer: None, error: Some(cause.to_owned()), is_runner_healthy: true, is_free }
    }
}

impl Conversation {
    pub fn new(options: &RunOptions) -> Self {
        let earlier = options.resume.as_ref().map(|resume| resume.totals).unwrap_or_default();
        Self { earlier, totals: earlier, ..Self::default() }
    }

    /// Queues `bytes` for the agent's standard input.
    pub fn send(&mut self, bytes: &[u8]) {
        self.unsent_input.extend_from_slice(bytes);
    }

    /// Closes the agent's standard input, once it has read all that was sent.
    pub fn close_input(&mut self) {
        self.is_input_closed = true;
    }

    /// Says that the protocol has its result. The agent is ended if it doesn't exit in a moment,
    /// and the run is judged by its report, whatever the exit status.
    pub fn end(&mut self) {
        self.is_finished = true;
        self.has_ended = true;
        self.close_input();
    }

    /// Adds a warning to the spawn's result.
    pub fn warn(&mut self, warning: &str) {
        let warning = short_line(warning, MAX_WARNING_BYTES);
        if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Tells the caller what the agent is doing. The text may be the agent's own.
    pub fn set_progress(&mut self, activity: &str) {
        self.progress = Some(short_line(activity, MAX_PROGRESS_BYTES));
    }

    /// Notes that the agent wanted `tool` and didn't get it.
    pub fn deny(&mut self, tool: &str) {
        let tool = short_line(tool, MAX_NAME_BYTES);
        if self.denied_tools.len() < MAX_DENIED_TOOLS && !self.denied_tools.contains(&tool) {
            self.denied_tools.push(tool);
        }
    }

    /// Notes the answer to a request for permission. Returns false once the agent has asked too
    /// often for more to be recorded; such a request must be refused.
    pub fn decide(&mut self, tool: &str, detail: &str, is_allowed: bool) -> bool {
        let has_room = self.decision_count < MAX_DECISIONS;
        if has_room {
            self.decision_count += 1;
            let tool = short_line(tool, MAX_NAME_BYTES);
            let detail = short_line(detail, MAX_PROGRESS_BYTES);
            self.decisions.push(PermissionDecision { tool, detail, is_allowed });
        }
        if !has_room || !is_allowed {
            self.deny(tool);
        }
        has_room
    }

    /// Takes the cost of the whole conversation, of which this run pays only what it added. A total
    /// below the earlier one shows that the agent counted from zero again.
    pub fn set_total_usd(&mut self, usd: f64) {
        let Some(total) = Money::from_usd(usd) else { return };
        let earlier = if total < self.earlier.amount { Money::ZERO } else { self.earlier.amount };
        self.usage.usd = Some(total.saturating_sub(earlier).usd());
        // A run that fails before it has loaded the conversation reports zero.
        if total > Money::ZERO {
            self.totals.amount = total;
            self.note_new_total();
        }
    }

    /// As [`Self::set_total_usd`], for tokens. `model` is empty if the agent doesn't name it.
    pub fn set_total_tokens(&mut self, model: &str, total: Tokens) {
        let added = total.since(self.earlier.tokens).unwrap_or(total);
        self.usage.set_sums(vec![ModelUse::new(model, added)]);
        self.totals.tokens = total;
        self.note_new_total();
    }

    /// Takes an earlier run that was cut off out of the usage, given this run's `own` tokens.
    pub(super) fn leave_out_cut_off_run(&mut self, own: Tokens) {
        let both = self.usage.tokens();
        if !std::mem::take(&mut self.includes_cut_off_run) {
            return;
        }
        // Only the ratios of these prices matter, and models differ little in those.
        let weight = |tokens: Tokens| PriceList::default().of_sum("", tokens).usd();
        if weight(own) < weight(both) {
            self.usage.usd = self.usage.usd.map(|usd| usd * weight(own) / weight(both));
            self.usage.set_tokens(own);
        }
    }

    fn note_new_total(&mut self) {
        self.has_new_total = true;
        self.includes_cut_off_run = self.earlier.is_behind;
    }

    pub(super) fn resume(&self) -> Option<Resume> {
        let id = self.id.as_ref()?;
        if id.is_empty() || id.len() > MAX_ID_BYTES {
            return None;
        }
        let is_behind = !self.has_new_total && (self.has_called_model || self.earlier.is_behind);
        Some(Resume { conversation_id: id.clone(), totals: Totals { is_behind, ..self.totals } })
    }

    /// As [`Self::resume`], for the case that nothing more of this run is ever recorded.
    pub(super) fn resume_if_cut_off(&self) -> Option<Resume> {
        // Its cost so far is recorded with this, so the next run mustn't pay for that again.
        if self.is_followed && self.has_new_total {
            return self.resume();
        }
        Some(Resume { totals: Totals { is_behind: true, ..self.earlier }, ..self.resume()? })
    }
}

/// Whether the id of a conversation is safe as a part of a path.
pub(super) fn is_plain_id(id: &str) -> bool {
    !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// The start of an agent's text, on one line and without secrets.
fn short_line(words: &str, max_bytes: usize) -> String {
    // Looking for secrets in megabytes would hold up the server. This is more than any has.
    let start = text::prefix(words, 4_096);
    text::clip(&text::collapse_white_space(&redact::text(start)), max_bytes).to_string()
}

/// The protocol for a run with resolved `options`, whose agent works in `folder`. `mode` is the
/// session mode of an ACP agent.
pub fn protocol_for(
    format: OutputFormat,
    options: &RunOptions,
    mode: Option<&str>,
    folder: &Path,
) -> Box<dyn Protocol> {
    match format {
        OutputFormat::Acp => Box::new(Acp::new(options, mode, folder)),
        OutputFormat::Text => Box::new(PlainText::default()),
        OutputFormat::ClaudeJson => Box::new(ClaudeJson::new(options.limits.tools.as_deref())),
        OutputFormat::CodexJsonl => Box::new(CodexJsonl::default()),
        OutputFormat::GeminiJson => Box::new(GeminiJson::default()),
    }
}

/// `output: text`: whatever the agent prints is its answer, and tokens are estimated from bytes.
#[derive(Default)]
struct PlainText {
    prompt_bytes: usize,
    output_bytes: usize,
}

impl Protocol for PlainText {
    fn start(&mut self, prompt: String, conversation: &mut Conversation) {
        self.prompt_bytes = prompt.len();
        conversation.send(prompt.as_bytes());
        conversation.close_input();
    }

    fn receive(&mut self, output: &[u8], conversation: &mut Conversation) {
        conversation.has_called_model = true;
        self.output_bytes += output.len();
    }

    fn finish(&mut self, exited_cleanly: bool, conversation: &mut Conversation) -> Option<Report> {
        if !exited_cleanly {
            return None;
        }
        conversation.usage.set_tokens(Tokens {
            input: estimate_tokens(self.prompt_bytes),
            output: estimate_tokens(self.output_bytes),
            ..Tokens::default()
        });
        Some(Report::default())
    }
}
