//! The interface between a run and the protocol that its agent speaks.

use crate::settings::policy::Prices;
use crate::spawn::store::{Cost, CostSource};
use crate::util::money::Money;

/// JSON readers hold larger whole numbers inexactly.
const MAX_TOKENS: u64 = (1 << 53) - 1;

/// One run's talk with its agent. A protocol does no I/O: it is given the agent's output, and
/// leaves whatever it has to send or to report in the [`Conversation`].
pub trait Protocol {
    /// Called once, when the agent has started. Most agents take the prompt as their whole input.
    fn start(&mut self, prompt: String, conversation: &mut Conversation) {
        conversation.send(prompt.as_bytes());
        conversation.close_input();
    }

    /// Takes the next piece of the agent's standard output. A piece may end anywhere.
    fn receive(&mut self, output: &[u8], conversation: &mut Conversation);

    /// Asks the agent to stop, and returns whether the protocol has a way to. An agent that was
    /// asked gets a moment to obey before its processes are ended.
    fn cancel(&mut self, _conversation: &mut Conversation) -> bool {
        false
    }

    /// Called once, when the agent has ended. Returns `None` if it gave no result in this protocol.
    fn finish(&mut self, exited_cleanly: bool, conversation: &mut Conversation) -> Option<Report>;
}

/// What a protocol has to send to its agent, and what it has learned so far.
#[derive(Default)]
pub struct Conversation {
    pub(super) unsent_input: Vec<u8>,
    pub(super) is_input_closed: bool,
    /// What the agent is doing now, in a few words for the caller.
    pub progress: Option<String>,
    pub usage: Usage,
}

/// The result that an agent gave.
#[derive(Debug, Default, PartialEq)]
pub struct Report {
    /// `None` where the output is the answer as it stands.
    pub answer: Option<String>,
    pub error: Option<String>,
    /// Whether the error is that the agent reached its cap.
    pub is_budget_stop: bool,
}

/// What an agent has used, as far as it has said.
#[derive(Default)]
pub struct Usage {
    pub usd: Option<f64>,
    tokens: Option<Tokens>,
}

#[derive(Clone, Copy, Default)]
struct Tokens {
    input: u64,
    output: u64,
}

impl Conversation {
    /// Queues `bytes` for the agent's standard input.
    pub fn send(&mut self, bytes: &[u8]) {
        self.unsent_input.extend_from_slice(bytes);
    }

    /// Closes the agent's standard input, once it has read all that was sent.
    pub fn close_input(&mut self) {
        self.is_input_closed = true;
    }
}

impl Usage {
    pub fn add_input_tokens(&mut self, count: u64) {
        let tokens = self.tokens.get_or_insert_default();
        tokens.input = tokens.input.saturating_add(count).min(MAX_TOKENS);
    }

    pub fn add_output_tokens(&mut self, count: u64) {
        let tokens = self.tokens.get_or_insert_default();
        tokens.output = tokens.output.saturating_add(count).min(MAX_TOKENS);
    }

    /// The reported cost, or else that of the reported tokens.
    pub fn cost(&self, prices: &Prices) -> Option<Cost> {
        let (amount, source) = match (self.usd.and_then(Money::from_usd), self.tokens) {
            (Some(amount), _) => (amount, CostSource::Reported),
            (None, Some(tokens)) => (prices.of(tokens.input, tokens.output), CostSource::Tokens),
            (None, None) => return None,
        };
        let tokens = self.tokens.unwrap_or_default();
        Some(Cost { amount, source, input_tokens: tokens.input, output_tokens: tokens.output })
    }
}

/// About how many tokens a text of `bytes` has.
pub fn estimate_tokens(bytes: usize) -> u64 {
    bytes.div_ceil(4) as u64
}
