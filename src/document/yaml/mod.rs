//! Reading and writing YAML.

mod read;
mod write;

pub use read::{Parsed, parse, parse_with_portability};
pub use write::{block, inline, inline_text, is_ambiguous};
