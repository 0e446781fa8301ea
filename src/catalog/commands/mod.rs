//! Commands: Markdown files that a user runs by name, as in `.claude/commands`.

mod collection;
mod command;

pub(super) use self::collection::CommandFile;
pub use self::command::{Command, Commands};
