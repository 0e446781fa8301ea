//! Tests of reading the catalog, and of keeping it current.

mod agents;
mod changes;
mod fixture;
mod random_edits;
mod worker;
