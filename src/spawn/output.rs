//! Reading an answer and its cost from what a runner printed.

use std::collections::BTreeMap;
use std::io::{BufRead, Read};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::record::{Cost, CostSource};
use super::runner::tokens_in;
use crate::settings::policy::{OutputFormat, Prices};
use crate::util::money::Money;

/// The largest JSON document, or line of JSONL, that is read.
const MAX_JSON_BYTES: u64 = 4 << 20;
/// JSON readers hold larger whole numbers inexactly.
const MAX_TOKENS: u64 = (1 << 53) - 1;

#[derive(Debug, Default, PartialEq)]
pub struct Report {
    /// `None` where the output is the answer as it stands.
    pub answer: Option<String>,
    pub error: Option<String>,
    /// Whether the error is that the agent reached its cap.
    pub is_budget_stop: bool,
    usd: Option<f64>,
    /// Input and output.
    tokens: Option<(u64, u64)>,
}

/// `None` if the output isn't in `format`.
pub fn parse(format: OutputFormat, output: impl BufRead) -> Option<Report> {
    match format {
        OutputFormat::Text => None,
        OutputFormat::ClaudeJson => claude(&read_json(output)?),
        OutputFormat::CodexJsonl => codex(output),
        OutputFormat::GeminiJson => gemini(&read_json(output)?),
    }
}

impl Report {
    pub fn of_text(prompt_bytes: usize, output_bytes: u64) -> Self {
        Self {
            tokens: Some((tokens_in(prompt_bytes as u64), tokens_in(output_bytes))),
            ..Self::default()
        }
    }

    /// The reported cost, or else that of the reported tokens.
    pub fn cost(&self, prices: &Prices) -> Option<Cost> {
        let (input_tokens, output_tokens) = self.tokens.unwrap_or_default();
        let reported =
            self.usd.and_then(Money::from_usd).map(|amount| (amount, CostSource::Reported));
        let priced =
            self.tokens.map(|_| (prices.of(input_tokens, output_tokens), CostSource::Tokens));
        let (amount, source) = reported.or(priced)?;
        Some(Cost { amount, source, input_tokens, output_tokens })
    }

    fn count(&mut self, input: &[u64], output: &[u64]) {
        let add = |total, more: &[u64]| {
            more.iter().copied().fold(total, u64::saturating_add).min(MAX_TOKENS)
        };
        let (input_so_far, output_so_far) = self.tokens.unwrap_or_default();
        self.tokens = Some((add(input_so_far, input), add(output_so_far, output)));
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    message: String,
}

fn claude(json: &[u8]) -> Option<Report> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Outcome {
        result: Option<String>,
        is_error: bool,
        subtype: String,
        errors: Vec<String>,
        total_cost_usd: Option<f64>,
        #[serde(rename = "modelUsage")]
        models: BTreeMap<String, Usage>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    #[allow(clippy::struct_field_names)] // The names are Claude's.
    struct Usage {
        input_tokens: u64,
        cache_read_input_tokens: u64,
        cache_creation_input_tokens: u64,
        output_tokens: u64,
    }

    // With `verbose` in the user's settings it prints every message, and the result last.
    let outcome: Outcome =
        if json.starts_with(b"[") { first::<Vec<_>>(json)?.pop()? } else { first(json)? };
    let is_budget_stop = outcome.subtype == "error_max_budget_usd";
    let mut report = Report { is_budget_stop, usd: outcome.total_cost_usd, ..Report::default() };
    for usage in outcome.models.values() {
        let input =
            [usage.input_tokens, usage.cache_read_input_tokens, usage.cache_creation_input_tokens];
        report.count(&input, &[usage.output_tokens]);
    }
    if outcome.is_error || outcome.subtype.starts_with("error") {
        let subtype =
            Some(outcome.subtype).filter(|subtype| !["", "success"].contains(&subtype.as_str()));
        let parts: Vec<String> =
            subtype.into_iter().chain(outcome.errors).chain(outcome.result).collect();
        report.error = Some(parts.join(": "));
    } else {
        report.answer = Some(outcome.result?);
    }
    Some(report)
}

fn codex(mut output: impl BufRead) -> Option<Report> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Event {
        r#type: String,
        item: Item,
        usage: Option<Usage>,
        error: Message,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Item {
        r#type: String,
        text: String,
    }
    #[derive(Deserialize)]
    struct Usage {
        input_tokens: u64,
        output_tokens: u64,
    }

    let (mut report, mut line) = (Report::default(), Vec::new());
    // A longer line comes in pieces, none of which is an event.
    while output.by_ref().take(MAX_JSON_BYTES).read_until(b'\n', &mut line).ok()? > 0 {
        let event: Event = serde_json::from_slice(&line).unwrap_or_default();
        line.clear();
        match (event.r#type.as_str(), event.usage) {
            ("item.completed", _) if event.item.r#type == "agent_message" => {
                report.answer = Some(event.item.text);
            }
            ("turn.completed", Some(usage)) => {
                report.count(&[usage.input_tokens], &[usage.output_tokens]);
                report.answer.get_or_insert_default();
            }
            ("turn.failed", _) => report.error = Some(event.error.message),
            _ => {}
        }
    }
    (report.answer.is_some() || report.error.is_some()).then_some(report)
}

fn gemini(json: &[u8]) -> Option<Report> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Outcome {
        response: Option<String>,
        error: Option<Message>,
        stats: Stats,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Stats {
        models: BTreeMap<String, Model>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Model {
        tokens: Tokens,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Tokens {
        prompt: u64,
        tool: u64,
        candidates: u64,
        thoughts: u64,
    }

    let Outcome { response, error, stats } = first(json)?;
    let mut report =
        Report { answer: response, error: error.map(|error| error.message), ..Report::default() };
    for Model { tokens } in stats.models.values() {
        report.count(&[tokens.prompt, tokens.tool], &[tokens.candidates, tokens.thoughts]);
    }
    (report.answer.is_some() || report.error.is_some()).then_some(report)
}

/// The output from its first line that starts a document. Agents print notices before it.
fn read_json(output: impl BufRead) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    output.take(MAX_JSON_BYTES).read_to_end(&mut bytes).ok()?;
    let is_notice =
        |line: &&[u8]| !matches!(line.trim_ascii(), [b'{', ..] | [b'[', b'{', ..] | [b'[']);
    let start: usize =
        bytes.split_inclusive(|byte| *byte == b'\n').take_while(is_notice).map(<[u8]>::len).sum();
    bytes.drain(..start);
    Some(bytes)
}

fn first<T: DeserializeOwned>(json: &[u8]) -> Option<T> {
    serde_json::Deserializer::from_slice(json).into_iter().next()?.ok()
}
