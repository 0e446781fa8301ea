//! The answer of a request that has to wait for more time slices.

/// The catalog has work to do before it can answer. Ask again after `Catalog::work`.
#[derive(Debug)]
pub struct NotReady;
