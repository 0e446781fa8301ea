//! What runners and hooks print: a report has an outcome and a sane cost, however the output is
//! cut into pieces, and a failed hook never passes.

#![no_main]

use skillgate::settings::policy::OutputFormat;
use skillgate::spawn::hooks::Verdict;
use skillgate::spawn::runners::{
    Conversation, PriceList, Report, Resume, RunOptions, Tokens, Totals, protocol_for,
};
use skillgate::util::money::Money;

/// The report and the usage of an agent that prints `output` in pieces of `piece_bytes`.
fn converse(
    format: OutputFormat,
    output: &[u8],
    piece_bytes: usize,
) -> (Option<Report>, Conversation) {
    let earlier = Totals {
        amount: Money::from_micros(100),
        tokens: Tokens::with_cached_part(5, 2, 1),
        is_behind: true,
    };
    let resume = Some(Resume { conversation_id: "a1".to_owned(), totals: earlier });
    let options = RunOptions { resume, ..RunOptions::default() };
    let (mut protocol, mut conversation) =
        (protocol_for(format, &options, None, ".".as_ref()), Conversation::new(&options));
    protocol.start(String::new(), &mut conversation);
    for piece in output.chunks(piece_bytes) {
        protocol.receive(piece, &mut conversation);
    }
    (protocol.finish(true, &mut conversation), conversation)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for format in [OutputFormat::ClaudeJson, OutputFormat::CodexJsonl, OutputFormat::GeminiJson] {
        let (report, whole) = converse(format, bytes, usize::MAX);
        let (report_from_pieces, in_pieces) = converse(format, bytes, 7);
        let cost = whole.usage.cost(&PriceList::default());
        assert_eq!(report, report_from_pieces);
        assert_eq!(cost, in_pieces.usage.cost(&PriceList::default()));
        assert_eq!(whole.id, in_pieces.id);
        assert_eq!(whole.partial_answer, in_pieces.partial_answer);
        assert_eq!(whole.has_called_model, in_pieces.has_called_model);
        if let Some(report) = report {
            assert!(report.answer.is_some() || report.error.is_some());
        }
        if let Some(cost) = cost {
            assert!((0.0..2e9).contains(&cost.amount.usd()));
            assert!(cost.input_tokens < 1 << 53);
            assert!(cost.output_tokens < 1 << 53);
        }
    }
    for code in [Some(1), Some(2), None] {
        assert!(!matches!(Verdict::read(bytes, "", code), Some(Verdict::Pass(_))));
    }
});
