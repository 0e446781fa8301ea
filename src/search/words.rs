//! Cutting text into words.

use crate::util::text;

/// Words in lower case and without accents. Scripts that don't put spaces between words give
/// each character and each pair of neighbours.
pub fn each_word(text: &str, mut found: impl FnMut(&str)) {
    // Diagrams are drawn with these, and folding them is slow.
    let is_drawing = |piece: &str| piece.chars().all(|it| matches!(it, '\u{2500}'..='\u{25ff}'));
    for piece in pieces(text).filter(|piece| !is_drawing(piece)) {
        if !piece.is_ascii() {
            each_word_beyond_ascii(&text::fold(piece), &mut found);
        } else if piece.bytes().any(|byte| byte.is_ascii_uppercase()) {
            found(&piece.to_ascii_lowercase());
        } else {
            found(piece);
        }
    }
}

/// The runs of ASCII letters, digits and characters beyond ASCII. Most are one word.
fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = &rest[rest.as_bytes().iter().position(|byte| is_in_piece(*byte))?..];
        let end = rest.as_bytes().iter().position(|byte| !is_in_piece(*byte));
        let piece;
        (piece, rest) = rest.split_at(end.unwrap_or(rest.len()));
        Some(piece)
    })
}

pub fn is_in_piece(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() | !byte.is_ascii()
}

fn each_word_beyond_ascii(folded: &str, mut found: impl FnMut(&str)) {
    for run in folded.split(|character: char| !character.is_alphanumeric()) {
        run.split(is_unspaced).filter(|word| !word.is_empty()).for_each(&mut found);
        let mut pair_start = None;
        for (start, character) in run.char_indices() {
            if !is_unspaced(character) {
                pair_start = None;
                continue;
            }
            let end = start + character.len_utf8();
            found(&run[start..end]);
            if let Some(pair_start) = pair_start {
                found(&run[pair_start..end]);
            }
            pair_start = Some(start);
        }
    }
}

/// Thai, kana, Han and Hangul.
fn is_unspaced(character: char) -> bool {
    matches!(character, '\u{e00}'..='\u{e7f}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}
