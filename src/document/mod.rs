//! YAML and JSON with comments, read into one tree that knows where each value was written.

mod encoding;
pub mod ignore;
pub mod json;
mod node;
pub mod toml;
mod value;
pub mod violation;
pub mod yaml;

pub use encoding::{
    BOM, Decoded, decode, decode_lossy, line_break, verbatim, with_line_feeds, without_bom,
};
pub use json::replace_lone_surrogates;
pub use node::{Entry, Kind, MAX_DEPTH, Node, SyntaxError};
pub use value::{leaves, lookup, names, scalar_text, whole_number};
