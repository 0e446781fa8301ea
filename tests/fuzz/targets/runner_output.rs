//! What runners and hooks print: a report has an outcome and a sane cost, and a failed hook never
//! passes.

#![no_main]

use skillgate::settings::policy::{OutputFormat, Prices};
use skillgate::spawn::output;
use skillgate::spawn::verdict::Verdict;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for format in [OutputFormat::ClaudeJson, OutputFormat::CodexJsonl, OutputFormat::GeminiJson] {
        let Some(report) = output::parse(format, bytes) else { continue };
        assert!(report.answer.is_some() || report.error.is_some());
        let cost = report.cost(&Prices::default()).unwrap_or_default();
        assert!((0.0..2e9).contains(&cost.amount.usd()) && cost.input_tokens < 1 << 53);
    }
    for code in [Some(1), Some(2), None] {
        assert!(!matches!(Verdict::read(bytes, "", code), Some(Verdict::Pass(_))));
    }
});
