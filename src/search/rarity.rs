//! How rare a word is in general, whatever the catalog.
//!
//! `commit` may be in only one skill of a catalog, but people type it all day and seldom want a
//! skill for it. `config/search/word-shares.txt` has the counts.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::counting::terms_in;
use super::terms::Term;

/// The list gives shares as so many in this number.
const WHOLE: f32 = 10_000.0;
/// A word below these shares is as rare as a word can be.
const RAREST_IN_PROMPTS: f32 = 5.0;
const RAREST_IN_SKILLS: f32 = 30.0;

/// For the words that nothing was counted for and that are known to say little.
pub const SMALL_TALK: Rarity = Rarity { in_prompts: 0.3, in_skills: 0.3 };

static RARITIES: LazyLock<HashMap<Term, Rarity>> = LazyLock::new(|| {
    let counted = include_str!("../../config/search/word-shares.txt").lines().filter_map(parse);
    let foreign = include_str!("../../config/search/other-languages.txt").lines();
    let foreign = foreign.filter(|line| !line.starts_with('#')).flat_map(terms_in);
    counted.chain(foreign.map(|term| (term, SMALL_TALK))).collect()
});

/// From 0 for a word that is everywhere, to 1.
#[derive(Clone, Copy)]
pub struct Rarity {
    pub in_prompts: f32,
    pub in_skills: f32,
}

pub fn of(term: Term) -> Rarity {
    RARITIES.get(&term).copied().unwrap_or(Rarity { in_prompts: 1.0, in_skills: 1.0 })
}

fn parse(line: &str) -> Option<(Term, Rarity)> {
    let mut fields = line.split(' ');
    let stem = fields.next().filter(|stem| !stem.starts_with('#'))?;
    let mut next = |rarest: f32| {
        let share = f32::from(fields.next()?.parse::<u16>().ok()?);
        Some(((WHOLE + rarest) / (share + rarest)).ln() / (WHOLE / rarest).ln_1p())
    };
    let rarity =
        Rarity { in_prompts: next(RAREST_IN_PROMPTS)?, in_skills: next(RAREST_IN_SKILLS)? };
    Some((Term::of(stem), rarity))
}
