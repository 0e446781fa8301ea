//! From a document's signals to its score: the log of the odds that it is what was asked for.
//!
//! The score is a weighted sum of the signals and of a few curves over other such sums, by which
//! the same match can count for more in a short prompt than in a long one. `tests/search/fit.py`
//! makes the weights.

use std::sync::LazyLock;

use serde::Deserialize;

use super::signals::SIGNALS;

type Signals = [f32; SIGNALS.len()];

static WEIGHTS: LazyLock<Weights> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../config/search/weights.json"))
        .expect("the weights are part of the binary, and any search tests them")
});

#[derive(Deserialize)]
struct Weights {
    straight: Sum,
    /// Each with its height.
    curves: Vec<(f32, Sum)>,
}

#[derive(Deserialize)]
struct Sum {
    constant: f32,
    factors: Signals,
}

pub fn score(signals: &Signals) -> f32 {
    let curves = WEIGHTS.curves.iter().map(|(height, sum)| height * sum.of(signals).tanh());
    WEIGHTS.straight.of(signals) + curves.sum::<f32>()
}

impl Sum {
    fn of(&self, signals: &Signals) -> f32 {
        self.constant + self.factors.iter().zip(signals).map(|(a, b)| a * b).sum::<f32>()
    }
}
