//! What tokens cost. A model's prices in the settings come first, then its runner's there, and
//! then the list prices in `config/prices.json`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use crate::hosts::transcript::Tokens;
use crate::settings::policy::{self, Prices};
use crate::util::money::Money;

/// What a million tokens cost if nothing says otherwise.
const DEFAULT_RATES: Rates =
    Rates { input: 3.0, cached_input: None, cache_write: Some(3.75), output: 15.0 };

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../../config/prices.json")).expect("a test reads it")
});

/// The prices of one runner's models.
#[derive(Clone, Default)]
pub struct PriceList {
    runner: Prices,
    /// Those that the settings give prices of their own.
    models: BTreeMap<String, Prices>,
    /// The model that the run was told to use, or nothing.
    chosen: String,
}

/// Dollars for a million tokens.
#[derive(Clone, Copy, Deserialize)]
pub struct Rates {
    pub input: f64,
    /// `None` is a tenth of `input`.
    cached_input: Option<f64>,
    /// `None` where a write to the cache costs as much as other input.
    cache_write: Option<f64>,
    pub output: f64,
}

#[derive(Deserialize)]
struct Table {
    models: BTreeMap<String, ListedModel>,
}

#[derive(Deserialize)]
struct ListedModel {
    #[serde(flatten)]
    rates: Rates,
    /// The rates of a whole call whose input has more tokens than `long_above`.
    long: Option<Rates>,
    #[serde(default)]
    long_above: u64,
}

impl PriceList {
    pub fn new(runner: &policy::Runner, chosen: Option<&str>) -> Self {
        let priced = runner.models.iter().filter(|(_, model)| model.prices != Prices::default());
        Self {
            runner: runner.prices,
            models: priced.map(|(name, model)| (name.clone(), model.prices)).collect(),
            chosen: chosen.unwrap_or_default().to_owned(),
        }
    }

    /// The rates of a short call. An empty `model` stands for the chosen one, here and below.
    pub fn rates(&self, model: &str) -> Rates {
        self.rates_for(model, 0)
    }

    pub fn of_call(&self, model: &str, tokens: Tokens) -> Money {
        self.rates_for(model, tokens.all_input()).price(tokens)
    }

    /// The price of several calls, of which none is known to have been long.
    pub fn of_sum(&self, model: &str, tokens: Tokens) -> Money {
        self.rates(model).price(tokens)
    }

    /// Whether the table or the settings have prices for this very model.
    pub fn has(&self, model: &str) -> bool {
        self.listed(model).is_some() || self.own(model).is_some()
    }

    fn rates_for(&self, model: &str, input_tokens: u64) -> Rates {
        let listed = match self.listed(model) {
            Some(ListedModel { long: Some(long), long_above, .. })
                if input_tokens > *long_above =>
            {
                *long
            }
            Some(listed) => listed.rates,
            None => DEFAULT_RATES,
        };
        listed.with(self.runner).with(self.own(model).unwrap_or_default())
    }

    fn listed(&self, model: &str) -> Option<&'static ListedModel> {
        let model = if model.is_empty() { &self.chosen } else { model };
        TABLE.models.get(model).or_else(|| TABLE.models.get(&plain_name(model)))
    }

    fn own(&self, model: &str) -> Option<Prices> {
        if self.models.is_empty() {
            return None;
        }
        let named = |model: &str| {
            let plain = plain_name(model);
            let alike = || self.models.iter().find(|(name, _)| plain_name(name) == plain);
            self.models.get(model).or_else(|| Some(alike()?.1)).copied()
        };
        // A name such as `haiku` comes back from the program as the model that it stands for.
        let may_be_chosen = model.is_empty() || self.listed("").is_none();
        named(model).or_else(|| if may_be_chosen { named(&self.chosen) } else { None })
    }
}

impl Rates {
    /// These rates, with those that the settings state in their place.
    fn with(mut self, stated: Prices) -> Self {
        // The prices of the cache go with the price of input.
        if let Some(input) = stated.input.map(Money::usd) {
            self.input = input;
            self.cached_input = None;
            self.cache_write = self.cache_write.map(|_| input * 1.25);
        }
        self.cached_input = stated.cached_input.map(Money::usd).or(self.cached_input);
        self.output = stated.output.map_or(self.output, Money::usd);
        self
    }

    fn price(self, tokens: Tokens) -> Money {
        let parts = [
            (self.input, tokens.input),
            (self.cached_input.unwrap_or(self.input / 10.0), tokens.cached_input),
            (self.cache_write.unwrap_or(self.input), tokens.cache_writes),
            (self.input * 2.0, tokens.hour_cache_writes),
            (self.output, tokens.output),
        ];
        let prices = parts.map(|(usd, count)| dollars(usd).for_tokens(count));
        prices.into_iter().sum()
    }
}

impl std::fmt::Display for Rates {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} in and {} out", dollars(self.input), dollars(self.output))
    }
}

fn dollars(usd: f64) -> Money {
    Money::from_usd(usd).unwrap_or_default()
}

/// A model's name without what providers add to it: their own name, a date and a version.
fn plain_name(model: &str) -> String {
    static ADDED: LazyLock<Regex> = LazyLock::new(|| {
        let pattern =
            r"^([a-z-]+\.)+|[-@]20[0-9]{2}-?[0-9]{2}-?[0-9]{2}|-v[0-9](:[0-9])?|@default|\[1m\]";
        Regex::new(pattern).expect("a test uses it")
    });
    let name = model.to_lowercase();
    let name = name.rsplit('/').next().unwrap_or_default();
    let name = ADDED.replace_all(name, "");
    // Gateways write `claude-haiku-4.5`.
    if name.starts_with("claude-") { name.replace('.', "-") } else { name.into_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_is_found_under_each_providers_name_for_it() {
        for (name, plain) in [
            ("claude-haiku-4-5-20251001", "claude-haiku-4-5"),
            ("us.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4-5"),
            ("claude-haiku-4-5@20251001", "claude-haiku-4-5"),
            ("openrouter/anthropic/claude-haiku-4.5", "claude-haiku-4-5"),
            ("claude-opus-4-7[1m]", "claude-opus-4-7"),
            ("models/gemini-2.5-flash-lite", "gemini-2.5-flash-lite"),
            ("GPT-5.4-2026-03-05", "gpt-5.4"),
        ] {
            assert_eq!(plain_name(name), plain);
            assert!(PriceList::default().has(name), "{name}");
        }
        assert!(!PriceList::default().has("gemini-2.5-flash-unheard-of"));
    }

    #[test]
    fn only_one_call_with_a_long_input_has_the_higher_rates() {
        let (prices, tokens) = (PriceList::default(), Tokens::with_cached_part(400_000, 0, 0));
        assert_eq!(prices.of_call("gemini-2.5-pro", tokens).decimal(), "1.00");
        assert_eq!(prices.of_sum("gemini-2.5-pro", tokens).decimal(), "0.50");
    }
}
