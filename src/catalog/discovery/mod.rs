//! Where skills, agents and pitfalls are looked for, and what a skill is called for lying there.

pub mod agents;
mod domains;
mod layout;
mod layout_cache;
pub mod pitfalls;
pub mod skill_ids;

pub use self::layout::Layout;
pub use self::layout_cache::{FoundLayout, LayoutCache};
