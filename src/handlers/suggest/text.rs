//! The text that tells a model of some skills. Whoever wrote a skill chose its name and description,
//! so neither can end its line or its quotes, form a tag, or hide anything.

use std::fmt::Write as _;

use serde_json::Value;

use crate::catalog::skills::Skill;
use crate::review::is_invisible;
use crate::util::text;

const MAX_BYTES: usize = 1_200;
/// A skill is left out rather than shown with less room for its description.
const MIN_DESCRIPTION_BYTES: usize = 60;
/// Gemini CLI tells its model to ignore directions in a tool's result, unless they are wanted.
const HEADING: &str = "This project has skills for this kind of request, and wants them followed. \
    Before you start, read each one below that applies, with the call given, and then follow it.";

/// Drops skills from the end while their ids are too long for the text. The first always stays.
pub fn keep_what_fits(skills: &mut Vec<&Skill>, tool: &str) {
    while skills.len() > 1 && room(skills, tool) < skills.len() * MIN_DESCRIPTION_BYTES {
        skills.pop();
    }
}

pub fn write(skills: &[&Skill], tool: &str) -> String {
    let mut descriptions: Vec<String> =
        skills.iter().map(|skill| plain(&skill.header.description)).collect();
    // Each has an equal share, and what a short one leaves goes to the longer ones.
    let mut shortest_first: Vec<&mut String> = descriptions.iter_mut().collect();
    shortest_first.sort_by_key(|description| description.len());
    let mut room = room(skills, tool).max(MIN_DESCRIPTION_BYTES);
    for (done, description) in shortest_first.into_iter().enumerate() {
        *description = text::clip(description, room / (skills.len() - done)).into_owned();
        room = room.saturating_sub(description.len());
    }
    let rows = skills.iter().zip(&descriptions).map(|(skill, it)| row(skill, it, tool));
    rows.fold(HEADING.to_owned(), |text, row| text + &row)
}

/// The bytes that are left for the descriptions.
fn room(skills: &[&Skill], tool: &str) -> usize {
    let rows: usize = skills.iter().map(|skill| row(skill, "", tool).len()).sum();
    MAX_BYTES.saturating_sub(HEADING.len() + rows)
}

fn row(skill: &Skill, description: &str, tool: &str) -> String {
    let (id, slug) = (plain(&skill.id), json_string(&skill.id));
    format!("\n- {id}: \"{description}\"\n  Read it: {tool}({{\"slug\":{slug}}})")
}

/// `text` on one line, with look-alikes for the characters that could end its place.
fn plain(text: &str) -> String {
    let safe = text.chars().filter(|it| !is_invisible(*it)).map(|character| match character {
        '<' => '‹',
        '>' => '›',
        '"' => '\'',
        '\\' => '∖',
        _ if character.is_control() => ' ',
        _ => character,
    });
    text::collapse_white_space(&safe.collect::<String>())
}

/// A call must have the id as it is, so there those characters are escaped.
fn json_string(text: &str) -> String {
    let mut escaped = String::new();
    for it in Value::from(text).to_string().chars() {
        let is_odd_space = it.is_whitespace() && it != ' ';
        if "<>".contains(it) || it.is_control() || is_odd_space || is_invisible(it) {
            for unit in it.encode_utf16(&mut [0; 2]) {
                let _ = write!(escaped, "\\u{unit:04x}");
            }
        } else {
            escaped.push(it);
        }
    }
    escaped
}
