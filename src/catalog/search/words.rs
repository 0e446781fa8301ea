//! Cutting text into words.

use crate::util::text;

/// How many bytes are classified at a time: one for each bit of a `u64`.
const BLOCK_BYTES: usize = 64;

/// Words in lower case and without accents. Scripts that don't put spaces between words give
/// each character and each pair of neighbours.
pub fn each_word(text: &str, mut found: impl FnMut(&str)) {
    for &[start, end] in piece_edges(text).as_chunks().0 {
        each_word_of_piece(&text[start..end], &mut found);
    }
}

/// The offsets at which the pieces of `text` start and end, in turn. A piece is a run of ASCII
/// letters, digits and characters beyond ASCII, and is mostly one word.
///
/// All of the catalog passes through here. A loop over single bytes takes several times as long,
/// mostly because the processor can't guess where a word ends.
pub fn piece_edges(text: &str) -> Vec<usize> {
    let (blocks, rest) = text.as_bytes().as_chunks::<BLOCK_BYTES>();
    // The padding ends the last piece.
    let mut last_block = [b' '; BLOCK_BYTES];
    last_block[..rest.len()].copy_from_slice(rest);

    let mut offsets = Vec::with_capacity(text.len() / 3);
    let mut bit_before = 0;
    for (number, block) in blocks.iter().chain([&last_block]).enumerate() {
        let mut in_piece = 0;
        for bytes in block.as_chunks().0.iter().rev() {
            in_piece = in_piece << 8 | bits_of_piece_bytes(*bytes);
        }
        // A piece starts or ends wherever a bit differs from the one before it.
        let mut edges = in_piece ^ (in_piece << 1 | bit_before);
        bit_before = in_piece >> (BLOCK_BYTES - 1);
        while edges != 0 {
            offsets.push(number * BLOCK_BYTES + edges.trailing_zeros() as usize);
            edges &= edges - 1;
        }
    }
    offsets
}

/// A bit for each of eight bytes, the lowest for the first, that says whether it belongs to a
/// piece. The bytes are compared together, as one number.
fn bits_of_piece_bytes(bytes: [u8; 8]) -> u64 {
    let each = |byte: u8| u64::from_le_bytes([byte; 8]);
    // Adding `128 - limit` to a byte below 128 sets its top bit if it is at least `limit`.
    let within =
        |ascii: u64, first: u8, last: u8| (ascii + each(128 - first)) & !(ascii + each(127 - last));
    let bytes = u64::from_le_bytes(bytes);
    let ascii = bytes & each(0x7f);
    let top_bits = bytes | within(ascii, b'0', b'9') | within(ascii | each(0x20), b'a', b'z');
    // The product has the eight top bits side by side in its highest byte.
    (top_bits & each(0x80)).wrapping_mul(0x0002_0408_1020_4081) >> 56
}

pub fn each_word_of_piece(piece: &str, mut found: impl FnMut(&str)) {
    let folded = text::fold(piece);
    if piece.is_ascii() {
        found(&folded);
    } else {
        each_word_beyond_ascii(&folded, found);
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classifies_every_byte_whatever_its_neighbours() {
        let bit = |byte: u8| u64::from(byte.is_ascii_alphanumeric() || !byte.is_ascii());
        for (byte, other) in (0..=u8::MAX).flat_map(|byte| (0..=u8::MAX).map(move |it| (byte, it)))
        {
            let bytes = [byte, other, other, byte, other, byte, byte, other];
            let expected = bit(byte) * 0b0110_1001 + bit(other) * 0b1001_0110;
            assert_eq!(bits_of_piece_bytes(bytes), expected, "{byte} and {other}");
        }
    }

    #[test]
    fn finds_pieces_wherever_a_block_ends() {
        let long = "x".repeat(2 * BLOCK_BYTES);
        for padding in 0..=BLOCK_BYTES {
            let text = format!("{}{}Kiln, café_9 {long}", " ".repeat(padding), "a ".repeat(300));
            let pieces: Vec<_> =
                piece_edges(&text).chunks(2).map(|edges| &text[edges[0]..edges[1]]).collect();
            assert_eq!(pieces, [vec!["a"; 300], vec!["Kiln", "café", "9", &long]].concat());
        }
    }
}
