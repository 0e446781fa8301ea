//! Printing for a person. Text from files and callers passes through here, so control characters
//! are spelled out, and colour is added only afterwards.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use serde::Serialize;

use crate::platform::env::{self, Environment};
use crate::platform::stdio;
use crate::util::text;

pub struct Console {
    may_colour: bool,
}

#[derive(Clone, Copy)]
pub enum Colour {
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

impl Console {
    pub fn new(environment: &Environment) -> Self {
        Self { may_colour: environment.get(env::NO_COLOR).is_none() }
    }

    /// Prints to standard output, and ends the line.
    #[allow(clippy::unused_self)] // Commands print only through the console that they are handed.
    pub fn say(&self, message: impl Display) -> io::Result<()> {
        writeln!(io::stdout(), "{}", text::escape_controls_keeping_lines(&message.to_string()))
    }

    /// Prints `label: message` to standard output.
    pub fn label(&self, colour: Colour, label: &str, message: impl Display) -> io::Result<()> {
        self.write_labelled(io::stdout(), colour, label, &message)
    }

    /// Prints `value` to standard output as indented JSON.
    pub fn json(&self, value: &impl Serialize) -> io::Result<()> {
        self.say(text::escape_json_controls(&serde_json::to_string_pretty(value)?))
    }

    /// Prints `value` to standard output as one line of JSON.
    pub fn json_line(&self, value: &impl Serialize) -> io::Result<()> {
        self.say(text::escape_json_controls(&serde_json::to_string(value)?))
    }

    /// Prints `question` and returns the line typed, trimmed, or `None` if the input has ended.
    pub fn ask(&self, question: impl Display) -> io::Result<Option<String>> {
        self.say(question)?;
        let Some(line) = io::stdin().lines().next() else { return Ok(None) };
        Ok(Some(line?.trim().to_owned()))
    }

    /// Asks a question that needs a yes. `refusal`, such as "not approved", starts the error for
    /// any other answer, and for input that is no terminal.
    pub fn confirm(&self, question: &str, refusal: &str) -> io::Result<()> {
        if !io::stdin().is_terminal() {
            let message = format!("{refusal}: there is no terminal to ask on, so pass --yes");
            return Err(io::Error::other(message));
        }
        let answer = self.ask(format_args!("{question} [y/N]"))?.unwrap_or_default();
        match answer.to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => Err(io::Error::other(refusal)),
        }
    }

    pub fn warn(&self, message: impl Display) {
        let _ = self.write_labelled(io::stderr(), Colour::Yellow, "warning", &message);
    }

    pub fn error(&self, message: impl Display) {
        let _ = self.write_labelled(io::stderr(), Colour::Red, "error", &message);
    }

    fn write_labelled(
        &self,
        mut stream: impl Write + IsTerminal,
        colour: Colour,
        label: &str,
        message: &dyn Display,
    ) -> io::Result<()> {
        let message = message.to_string();
        let message = text::escape_controls_keeping_lines(&message);
        if self.may_colour && stream.is_terminal() && stdio::enable_colours() {
            writeln!(stream, "\x1b[1;{}m{label}:\x1b[0m {message}", colour as u8)
        } else {
            writeln!(stream, "{label}: {message}")
        }
    }
}

/// `rows` under `headings`. A line break in a cell is spelled out, so it can't forge a row.
pub fn table<const COLUMNS: usize>(
    headings: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> String {
    let mut all_rows = vec![headings.map(str::to_owned)];
    for row in rows {
        all_rows.push(row.map(|cell| text::escape_controls(&cell).into_owned()));
    }
    let mut widths = [0; COLUMNS];
    for row in &all_rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    let lines = all_rows.iter().map(|row| {
        let cells: Vec<_> =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned()
    });
    lines.collect::<Vec<_>>().join("\n")
}
