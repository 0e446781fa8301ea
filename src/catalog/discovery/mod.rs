//! Where skills, agents and pitfalls are looked for, and what a skill is called for lying there.

pub mod agents;
pub mod commands;
mod domains;
mod draft;
mod finder;
mod globs;
mod layout;
mod marketplaces;
pub mod pitfalls;
mod plugins;
mod primary;
pub mod skill_ids;
mod sources;
mod sparse;
mod wanted;

pub use self::finder::FoundLayout;
pub use self::layout::{Layout, Owner, Place, Plugin, Precedence, UnsyncedSource};
