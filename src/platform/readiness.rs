//! What one wait of the event loop asks for, and what it finds.

use super::os::stdio::OutputStream;

/// Which of the standard streams one wait includes.
pub struct StreamInterest<'a> {
    pub wants_input: bool,
    /// Standard output, if its being closed matters.
    pub output: Option<&'a OutputStream>,
    pub wants_room_in_output: bool,
}

/// Why a wait ended.
pub struct Readiness {
    pub has_input: bool,
    pub is_output_closed: bool,
    /// A pipe is ready, a signal came or the deadline passed. The deadline is then forgotten.
    pub has_work: bool,
}
