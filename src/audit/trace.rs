//! The `traceparent` of W3C Trace Context, with which a caller ties a call to its own trace.

use std::rc::Rc;

pub const TRACE_ID_DIGITS: usize = 32;
pub const SPAN_ID_DIGITS: usize = 16;
const LENGTH: usize = 55;

/// A valid `<version>-<trace id>-<span id>-<flags>`.
#[derive(Clone, Debug)]
pub struct TraceParent(Rc<str>);

impl TraceParent {
    /// `None` for any other text. The standard says to ignore that, and not to refuse the call.
    pub fn parse(text: &str) -> Option<Self> {
        let (known, rest) = text.split_at_checked(LENGTH)?;
        let [version, trace_id, span_id, flags] = known.split('-').collect::<Vec<_>>()[..] else {
            return None;
        };
        // A later version may add fields.
        let ends_well = rest.is_empty() || (version != "00" && rest.starts_with('-'));
        let is_valid = ends_well
            && is_hex(version, 2)
            && version != "ff"
            && is_id(trace_id, TRACE_ID_DIGITS)
            && is_id(span_id, SPAN_ID_DIGITS)
            && is_hex(flags, 2);
        if is_valid { Some(Self(known.into())) } else { None }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn trace_id(&self) -> &str {
        &self.0[3..35]
    }

    /// The caller's span, in which it made the call.
    pub fn span_id(&self) -> &str {
        &self.0[36..52]
    }
}

/// Whether `text` is a trace id or a span id of that many digits. One of zeros alone is not.
pub fn is_id(text: &str, digits: usize) -> bool {
    is_hex(text, digits) && text.bytes().any(|digit| digit != b'0')
}

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
}
