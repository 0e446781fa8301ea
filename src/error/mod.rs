//! The two ways in which something is reported as wrong: a call that failed, and a fault in a file.

mod call;
mod diagnostic;
mod kind;

pub use call::CallError;
pub use diagnostic::Diagnostic;
pub use kind::{ErrorClass, ErrorKind, Retry};
