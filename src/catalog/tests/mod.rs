//! Tests of how the catalog stays fresh, with a clock that the test controls.

mod agents;
mod fixture;
mod layouts;
mod random_edits;
mod work;
