//! Generated skills with the statistics of real ones, the same on every run.
//!
//! The work of indexing depends on how many words a text has, how often they repeat, and how the
//! vocabulary grows. `docs/benchmarks.md` compares these with a sample of public skills.

use fastrand::Rng;

const STOP_WORDS: [&str; 24] = [
    "the", "and", "to", "a", "for", "of", "in", "with", "is", "or", "if", "on", "from", "not",
    "that", "as", "this", "when", "it", "be", "are", "you", "by", "an",
];
const SYLLABLES: [&str; 32] = [
    "ba", "cor", "di", "fen", "gu", "hal", "jo", "kim", "lu", "mar", "no", "pel", "qu", "rit",
    "so", "vex", "an", "bro", "ce", "dat", "el", "fi", "gra", "in", "lo", "me", "op", "pro", "re",
    "st", "tu", "ver",
];
/// English endings, so that the stemmer has its usual work.
const ENDINGS: [&str; 8] = ["", "s", "ed", "ing", "t", "ts", "y", "ation"];
const SYMBOLS: [&str; 6] = ["—", "→", "✅", "├──", "│", "café"];
const STOP_WORD_SHARE: f64 = 0.18;
const SYMBOL_SHARE: f64 = 0.014;
const CAPITAL_SHARE: f64 = 0.24;
/// How often any other word is one that the skill has used already.
const REPEAT_SHARE: f64 = 0.58;
/// The ranks of new words follow the Zipf-Mandelbrot law with this offset and exponent.
const RANK_OFFSET: f64 = 600.0;
const RANK_EXPONENT: f64 = 1.9;

pub struct ProseGenerator {
    random: Rng,
    /// The words of the current skill, with repeats.
    used: Vec<String>,
}

impl ProseGenerator {
    pub fn new(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), used: Vec::new() }
    }

    /// A `SKILL.md` of 9.2 KB on average.
    pub fn skill(&mut self, name: &str) -> String {
        self.used.clear();
        let bytes = 1_500 + self.random.usize(..5_000) + self.random.usize(..10_300);
        let mut text = format!("---\nname: {name}\ndescription: {}.\n", self.words(20, 70));
        if self.random.u8(..10) == 0 {
            text += &["tags: [", &self.word(), ", ", &self.word(), "]\n"].concat();
        }
        text += "license: MIT\n---\n";
        while text.len() < bytes {
            text += &self.block();
        }
        text
    }

    fn block(&mut self) -> String {
        match self.random.u8(..10) {
            0 | 1 => format!("\n## {}\n\n", self.words(1, 5)),
            2 => {
                let lines: Vec<_> = (0..self.random.u8(2..12)).map(|_| self.code_line()).collect();
                format!("```python\n{}```\n", lines.concat())
            }
            3 => format!("| {} | `{}` |\n", self.words(1, 4), self.words(2, 6)),
            4..8 => format!("- **{}**: {}\n", self.word(), self.words(2, 9)),
            _ => format!("{}.\n\n", self.words(4, 22)),
        }
    }

    fn code_line(&mut self) -> String {
        format!("    {}_{} = {}(\"{}\")\n", self.word(), self.word(), self.word(), self.word())
    }

    fn words(&mut self, fewest: usize, most: usize) -> String {
        (0..self.random.usize(fewest..=most)).map(|_| self.word()).collect::<Vec<_>>().join(" ")
    }

    fn word(&mut self) -> String {
        let kind = self.random.f64();
        if kind < SYMBOL_SHARE {
            return SYMBOLS[self.random.usize(..SYMBOLS.len())].to_owned();
        }
        let mut word = if kind < SYMBOL_SHARE + STOP_WORD_SHARE {
            STOP_WORDS[self.random.usize(..STOP_WORDS.len())].to_owned()
        } else {
            self.content_word()
        };
        if self.random.f64() < CAPITAL_SHARE {
            word[..1].make_ascii_uppercase();
        }
        word
    }

    fn content_word(&mut self) -> String {
        let word = if !self.used.is_empty() && self.random.f64() < REPEAT_SHARE {
            self.used[self.random.usize(..self.used.len())].clone()
        } else {
            let chance = 1.0 - self.random.f64();
            spell(RANK_OFFSET * (chance.powf(1.0 / (1.0 - RANK_EXPONENT)) - 1.0))
        };
        self.used.push(word.clone());
        word
    }
}

/// The word with a rank. Rarer words are longer.
#[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)] // Ranks aren't negative.
fn spell(rank: f64) -> String {
    let rank = rank as usize;
    let (mut rest, mut word) = (rank / ENDINGS.len(), String::new());
    loop {
        word += SYLLABLES[rest % SYLLABLES.len()];
        rest /= SYLLABLES.len();
        if rest == 0 {
            return word + ENDINGS[rank % ENDINGS.len()];
        }
    }
}
