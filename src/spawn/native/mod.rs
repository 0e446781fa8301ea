//! What a host does by itself, as its hooks report it: *native* spawns, and uses of skills.
//!
//! All of this blocks on the catalog and on locks, so it is for `skillgate hook`, not the server.

mod admit;
mod input;
mod settle;
mod skill_use;
mod transcripts;

pub use self::admit::admit;
pub use self::input::{Host, HostEvent, Input};
pub use self::settle::settle;
pub use self::skill_use::record_skill_use;
