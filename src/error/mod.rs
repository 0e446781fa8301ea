//! The two ways in which something is reported as wrong: a call that failed, and a fault in a file.

mod call;
mod diagnostic;

pub use call::{CallError, ErrorClass, ErrorKind, Retry};
pub use diagnostic::Diagnostic;

/// Why the work of a command has failed: a [`Diagnostic`], an I/O error or a sentence.
pub type Failure = Box<dyn std::error::Error>;
