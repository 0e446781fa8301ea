//! Reading what a person typed.

/// Of a longer prompt, so many bytes count from its start and from its end. People ask before or
/// after what they paste.
const HEAD_BYTES: usize = 6000;
const TAIL_BYTES: usize = 2000;
/// So many lines count of each run of lines that aren't prose. The first often names the error.
const PASTED_LINES: usize = 3;

/// Whether `prompt` is a slash command, such as `/review 12`. A path such as `/etc/hosts` is none.
pub fn is_command(prompt: &str) -> bool {
    let name = prompt
        .trim_start_matches('\u{feff}')
        .split_whitespace()
        .next()
        .and_then(|word| word.strip_prefix('/'));
    name.is_some_and(|name| !name.contains('/'))
}

/// `prompt` without most of what was pasted into it, which would drown the request.
pub fn cut(prompt: &str) -> String {
    let (mut kept, mut run) = (String::new(), 0);
    for line in prompt.split_inclusive('\n').filter(|line| !line.trim().is_empty()) {
        run = if is_prose(line) { 0 } else { run + 1 };
        if run <= PASTED_LINES {
            kept.push_str(line);
        }
    }
    if kept.len() > HEAD_BYTES + TAIL_BYTES {
        let boundary = |at: usize| (0..=at).rfind(|at| kept.is_char_boundary(*at)).unwrap_or(0);
        let middle = boundary(HEAD_BYTES)..boundary(kept.len() - TAIL_BYTES);
        kept.replace_range(middle, "\n");
    }
    kept
}

/// Lines of logs, traces and code have a time near their start, or are mostly not words.
fn is_prose(line: &str) -> bool {
    let is_time = |token: &str| {
        let is_digit = u8::is_ascii_digit;
        token
            .as_bytes()
            .windows(4)
            .any(|it| it[2] == b':' && [it[0], it[1], it[3]].iter().all(is_digit))
    };
    let is_word = |token: &&str| {
        let word = token.trim_matches(|it: char| ".,:;!?*`'\"()".contains(it));
        word.chars().all(|it| it.is_alphabetic() || !it.is_ascii() || "-'".contains(it))
    };
    let tokens: Vec<&str> = line.split_whitespace().collect();
    let words = tokens.iter().copied().filter(is_word).count();
    2 * words > tokens.len() && !tokens.iter().take(3).any(|token| is_time(token))
}
