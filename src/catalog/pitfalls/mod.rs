//! Known pitfalls: universal ones, and those of each domain.

mod collection;
mod pitfall;

pub use self::collection::Pitfalls;
pub(super) use self::collection::{PitfallCollection, PitfallFiles};
pub(super) use self::pitfall::parse;
pub use self::pitfall::{Pitfall, search};
