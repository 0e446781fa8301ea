//! Tests of the real binary, each in a scratch project with a scratch home. A module per topic.

#![allow(clippy::unwrap_used)] // Clippy exempts test functions, but not their helpers.

mod support;
