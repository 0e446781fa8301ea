//! Deciding whether a spawn may run, from the call's arguments to the reservation of its money.

mod agent;
mod inject;
mod options;
mod plan;
mod reservation;
mod resume;
mod spec;
mod steps;

pub use self::reservation::Decision;
pub use self::spec::{Accepted, SpawnSpec};
pub use self::steps::Admission;
