//! Mending JSON in which a string was cut in the middle of a character.

use std::borrow::Cow;

const ESCAPE_BYTES: usize = r"\ud83d".len();

/// `json` with U+FFFD in place of each escaped surrogate that lacks its other half.
///
/// JavaScript writes such escapes when it has cut a string inside an emoji. JSON's grammar allows
/// them, but a Rust string can't hold one, so `serde_json` would refuse the whole text.
pub fn replace_lone_surrogates(json: &str) -> Cow<'_, str> {
    let mut mended = Cow::Borrowed(json);
    let mut next = 0;
    for start in memchr::memchr_iter(b'\\', json.as_bytes()) {
        if start < next {
            continue;
        }
        let end = start + ESCAPE_BYTES;
        next = match escaped_unit(json, start) {
            Some(0xD800..0xDC00) if matches!(escaped_unit(json, end), Some(0xDC00..0xE000)) => {
                end + ESCAPE_BYTES
            }
            Some(0xD800..0xE000) => {
                mended.to_mut().replace_range(start..end, r"\ufffd");
                end
            }
            // The escaped character may be a backslash, which starts no escape.
            _ => start + 2,
        };
    }
    mended
}

/// The UTF-16 code unit of the `\u` escape at `start`, if one is there.
fn escaped_unit(json: &str, start: usize) -> Option<u16> {
    let digits = json.get(start..start + ESCAPE_BYTES)?.strip_prefix(r"\u")?;
    u16::from_str_radix(digits, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replaces_only_the_halves_that_stand_alone() {
        for (json, expected) in [
            (r#""cut \ud83d""#, "cut \u{fffd}"),
            (r#""\uDE00 cut""#, "\u{fffd} cut"),
            (r#""\ud83d\ud83d\ude00\ude00""#, "\u{fffd}😀\u{fffd}"),
            (r#""\ud83d\n\u00e9é""#, "\u{fffd}\néé"),
            (r#""\\ud83d""#, r"\ud83d"),
            (r#""\\\ud83d""#, "\\\u{fffd}"),
        ] {
            let text: String = serde_json::from_str(&replace_lone_surrogates(json)).unwrap();
            assert_eq!(text, expected);
        }
    }
}
