//! The parts of the benchmark, each of which runs alone.

pub mod audit;
pub mod first_search;
pub mod responsiveness;
pub mod scale;
pub mod soak;
pub mod speed;
