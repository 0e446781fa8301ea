//! The YAML block at the top of a skill, subagent or persona.

mod block;
mod flags;
mod page;
pub mod portable;
mod recover;

pub use self::block::split;
pub use self::flags::{read_flag, says};
pub use self::page::{MAX_DESCRIPTION_BYTES, MAX_NAME_BYTES, Page, one_line};
