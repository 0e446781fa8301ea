//! Gives the scripts in this folder what the product's search sees, so that they need no copy of it.
//!
//! Each line of the input is one `Request` in JSON, and gets one line of JSON back.

use std::io::{self, Write};

use serde::Deserialize;
use serde_json::json;
use skillgate::search::{self, Document, Query, Terms};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    /// The names of the signals.
    Names,
    /// The stems of a text.
    Stems(String),
    /// Adds a skill, and gives its number.
    Skill { slug: String, name: String, description: String, body: String },
    /// The numbers and signals of those among some skills that have the best BM25, and of the right
    /// ones.
    Measure { prompt: String, among: Vec<usize>, best: usize, right: Vec<usize> },
}

fn main() -> io::Result<()> {
    let (mut skills, mut output) = (Vec::new(), io::stdout().lock());
    for line in io::stdin().lines() {
        let reply = match serde_json::from_str(&line?)? {
            Request::Names => json!(search::SIGNALS),
            Request::Stems(text) => json!(search::stems(&text)),
            Request::Skill { slug, name, description, body } => {
                let (names, description) = (&[&*slug, &name], &[&*description]);
                skills.push(Terms::of(&Document { names, description, body: &body }));
                json!(skills.len() - 1)
            }
            Request::Measure { prompt, among, best, right } => {
                let catalog: Vec<&Terms> = among.iter().map(|number| &skills[*number]).collect();
                let mut all = search::measure(&catalog, &Query::new(&search::prompt::cut(&prompt)));
                all.sort_by(|a, b| b.signals[0].total_cmp(&a.signals[0]));
                let rows = all.iter().map(|it| (among[it.position], it.signals)).enumerate();
                let rows =
                    rows.filter(|(rank, (number, _))| *rank < best || right.contains(number));
                rows.map(|(_, row)| json!(row)).collect()
            }
        };
        writeln!(output, "{reply}")?;
    }
    Ok(())
}
