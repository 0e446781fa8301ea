//! How steps are written. A `;` or a line break ends a step, and a space ends a word. Text between
//! two `'` or two `"` is taken as it is. Outside them, `$NAME` is a variable.

/// The words of each step, with their quotes.
pub fn split(text: &str) -> Vec<Vec<&str>> {
    let (mut steps, mut words) = (Vec::new(), Vec::new());
    let (mut start, mut quote) = (0, None);
    for (at, character) in text.char_indices().chain([(text.len(), ';')]) {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (None, '\'' | '"') => quote = Some(character),
            (None, ' ' | ';' | '\n') => {
                if start < at {
                    words.push(&text[start..at]);
                }
                start = at + 1;
                if character != ' ' && !words.is_empty() {
                    steps.push(std::mem::take(&mut words));
                }
            }
            _ => {}
        }
    }
    assert_eq!(quote, None, "a quote isn't closed");
    steps
}

/// `word` without its quotes, and with the value of each variable.
pub fn expand(mut word: &str, variable: impl Fn(&str) -> String) -> String {
    let mut text = String::new();
    while let Some(at) = word.find(['\'', '"', '$']) {
        text += &word[..at];
        let (mark, rest) = word[at..].split_at(1);
        if mark == "$" {
            let is_in_name = |character: char| character.is_ascii_uppercase() || character == '_';
            let length = rest.find(|it| !is_in_name(it)).unwrap_or(rest.len()).max(1);
            text += &variable(&rest[..length]);
            word = &rest[length..];
        } else {
            let (quoted, after) = rest.split_once(mark).unwrap_or((rest, ""));
            text += quoted;
            word = after;
        }
    }
    text + word
}
