//! What an agent has used, and what that costs.

use serde::{Deserialize, Serialize};

use crate::settings::policy::Prices;
use crate::spawn::store::{Cost, CostSource};
use crate::util::money::Money;

/// JSON readers hold larger whole numbers inexactly.
const MAX_TOKENS: u64 = (1 << 53) - 1;

/// What an agent has used in this run, as far as it has said.
#[derive(Default)]
pub struct Usage {
    pub usd: Option<f64>,
    pub tokens: Option<Tokens>,
    /// Whether this is known to be less than the run's whole use. If the run ends so, it is
    /// charged at least its reservation.
    pub is_lower_bound: bool,
}

/// Counts of tokens. None is part of another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tokens {
    pub input: u64,
    /// Input that was read from the provider's cache.
    pub cached_input: u64,
    /// Input that was written to the cache, where that costs extra.
    pub cache_writes: u64,
    pub output: u64,
}

/// What a whole conversation has used, for agents that report that rather than one run's part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    #[serde(rename = "micro_usd")]
    pub amount: Money,
    pub tokens: Tokens,
    /// Whether a run was cut off since they were reported. It has been paid for, but the next
    /// total may include it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_behind: bool,
}

impl Usage {
    pub fn add_tokens(&mut self, tokens: Tokens) {
        self.tokens = Some(self.tokens.unwrap_or_default().plus(tokens));
    }

    /// The reported cost, or else that of the reported tokens.
    pub fn cost(&self, prices: &Prices) -> Option<Cost> {
        let (amount, source) = match (self.usd.and_then(Money::from_usd), self.tokens) {
            (Some(amount), _) => (amount, CostSource::Reported),
            (None, Some(tokens)) => (tokens.price(prices), CostSource::Tokens),
            (None, None) => return None,
        };
        let tokens = self.tokens.unwrap_or_default();
        let input_tokens = add(add(tokens.input, tokens.cached_input), tokens.cache_writes);
        Some(Cost { amount, source, input_tokens, output_tokens: add(tokens.output, 0) })
    }
}

impl Tokens {
    /// The counts of an agent whose `input` includes what was `cached`.
    pub fn with_cached_part(input: u64, cached: u64, output: u64) -> Self {
        let cached_input = cached.min(input);
        Self { input: input - cached_input, cached_input, cache_writes: 0, output }
    }

    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self {
            input: add(self.input, other.input),
            cached_input: add(self.cached_input, other.cached_input),
            cache_writes: add(self.cache_writes, other.cache_writes),
            output: add(self.output, other.output),
        }
    }

    /// What was added since `earlier`. `None` if a count fell, so that these can't include those.
    pub fn since(self, earlier: Self) -> Option<Self> {
        Some(Self {
            input: self.input.checked_sub(earlier.input)?,
            cached_input: self.cached_input.checked_sub(earlier.cached_input)?,
            cache_writes: self.cache_writes.checked_sub(earlier.cache_writes)?,
            output: self.output.checked_sub(earlier.output)?,
        })
    }

    pub fn price(self, prices: &Prices) -> Money {
        let cached = match prices.cached_input {
            Some(price) => price.for_tokens(self.cached_input),
            None => prices.input.for_tokens(self.cached_input.div_ceil(10)),
        };
        // Anthropic, which alone reports cache writes, charges a quarter more for them.
        let writes = add(self.cache_writes, self.cache_writes.div_ceil(4));
        prices.of(add(self.input, writes), self.output) + cached
    }
}

/// About how many tokens a text of `bytes` has.
pub fn estimate_tokens(bytes: usize) -> u64 {
    bytes.div_ceil(4) as u64
}

fn add(count: u64, more: u64) -> u64 {
    count.saturating_add(more).min(MAX_TOKENS)
}
