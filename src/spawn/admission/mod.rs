//! Deciding whether a spawn may run, from the call's arguments to the reservation of its money.

mod inject;
mod native;
mod plan;
mod reservation;
mod spec;
mod steps;

pub use self::native::check_native_spawn;
pub use self::reservation::Decision;
pub use self::spec::{Accepted, SpawnSpec};
pub use self::steps::Admission;
