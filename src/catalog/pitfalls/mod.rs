//! Known pitfalls: universal ones, and those of each domain.

mod collection;
mod pitfall;

pub use self::collection::Pitfalls;
pub(super) use self::collection::{PitfallFile, PitfallFiles};
pub use self::pitfall::Pitfall;
pub(super) use self::pitfall::parse;
