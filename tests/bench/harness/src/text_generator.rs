//! Generated Markdown, the same on every run.
//!
//! Word frequencies fall off as in real text, so a search index gets both common and rare
//! words. Quotes, backslashes, line ends and non-ASCII marks give a JSON writer its usual work.

use std::ops::Range;

use fastrand::Rng;

const SYLLABLES: [&str; 16] = [
    "ba", "cor", "di", "fen", "gu", "hal", "jo", "kim", "lu", "mar", "no", "pel", "qua", "rit",
    "so", "vex",
];
/// The vocabulary has two to the power of this many words.
const VOCABULARY_BITS: u32 = 16;

pub struct TextGenerator {
    random: Rng,
}

/// The description of a skill about `topic`.
pub fn description(topic: &str) -> String {
    format!("Use for {topic}.")
}

impl TextGenerator {
    pub fn new(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed) }
    }

    /// A `SKILL.md` that ends with the block that takes it past `bytes`.
    pub fn skill(&mut self, name: &str, bytes: usize) -> String {
        let topic = self.words(15..35);
        self.described_skill(name, &description(&topic), bytes)
    }

    /// As `skill`, with a given description.
    pub fn described_skill(&mut self, name: &str, description: &str, bytes: usize) -> String {
        let mut text = format!("---\nname: {name}\ndescription: {description}\n---\n");
        while text.len() < bytes {
            text.push('\n');
            text.push_str(&self.block());
        }
        text
    }

    pub fn query(&mut self) -> String {
        self.words(3..7)
    }

    fn block(&mut self) -> String {
        match self.random.u8(0..8) {
            0 => format!("## {}\n", self.words(2..5)),
            1 => format!(
                "```sh\n{} \\\n  --{} \"{}\"\n```\n",
                self.words(2..5),
                self.word(),
                self.words(1..4)
            ),
            2 | 3 => format!(
                "- **{}** — {}\n- `{}`: {}\n",
                self.word(),
                self.words(4..12),
                self.word(),
                self.words(4..12)
            ),
            _ => format!("{},\n{}.\n", self.words(10..16), self.words(4..16)),
        }
    }

    fn words(&mut self, count: Range<usize>) -> String {
        (0..self.random.usize(count)).map(|_| self.word()).collect::<Vec<_>>().join(" ")
    }

    /// Each doubling of the rank is equally likely, which is close to Zipf's law.
    fn word(&mut self) -> String {
        let lowest = 1_usize << self.random.u32(0..VOCABULARY_BITS);
        let mut rank = self.random.usize(lowest..2 * lowest);
        let mut word = String::new();
        while rank > 0 {
            word.push_str(SYLLABLES[rank % SYLLABLES.len()]);
            rank /= SYLLABLES.len();
        }
        word
    }
}
