//! The README's example does what it shows.

use std::path::Path;

use crate::support::{Output, Sandbox};

const README: &str = include_str!("../../README.md");

/// Runs `skillgate` in the example project, with the state and the home folder of `sandbox`.
fn run_in_example(sandbox: &Sandbox, arguments: &[&str]) -> Output {
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("config/example");
    Output::of(sandbox.command(arguments).current_dir(example), "")
}

/// `line` without the time that an audit event starts with.
fn without_time(line: &str) -> &str {
    match line.split_once(' ') {
        Some((first, rest)) if first.parse::<jiff::Timestamp>().is_ok() => rest,
        _ => line,
    }
}

#[test]
fn the_exchange_is_what_the_program_prints() {
    let sandbox = Sandbox::empty();
    let exchange = README.split_once("```console").unwrap().1.split_once("```").unwrap().0;
    let steps: Vec<&str> = exchange.split("$ skillgate ").skip(1).collect();
    assert_eq!(steps.len(), 2);
    for step in steps {
        let mut lines = step.lines();
        // Only a command's last argument has quotes, as in `query='some words'`.
        let command = lines.next().unwrap();
        let (start, quoted) = command.split_once('\'').unwrap_or((command, ""));
        let mut words: Vec<&str> = start.split(' ').collect();
        let last = format!("{}{}", words.pop().unwrap(), quoted.trim_end_matches('\''));
        words.push(&last);
        let printed = run_in_example(&sandbox, &words).success();
        let printed: Vec<&str> = printed.lines().map(without_time).collect();
        assert_eq!(printed, lines.map(without_time).collect::<Vec<_>>());
    }
}
