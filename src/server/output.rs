//! Bytes on their way to standard output.

use std::io;

use crate::platform::stdio::OutputStream;

/// Past this, no more requests are read until all of it is written.
const FULL_BYTES: usize = 256 << 10;
/// Smaller replies are gathered while more requests are ready.
const WRITE_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct OutputBuffer {
    /// Whole lines. Append to it, and leave what it holds alone.
    pub bytes: Vec<u8>,
    written: usize,
}

impl OutputBuffer {
    /// Whether the reader has fallen behind, so that whatever can wait should.
    pub fn is_full(&self) -> bool {
        self.bytes.len() >= FULL_BYTES
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub(super) fn is_worth_a_write(&self) -> bool {
        self.written == 0 && self.bytes.len() >= WRITE_BYTES
    }

    /// Writes as much as `stream` takes without waiting.
    pub(super) fn flush(&mut self, stream: &mut OutputStream) -> io::Result<()> {
        while self.written < self.bytes.len() {
            match stream.write_now(&self.bytes[self.written..])? {
                0 => return Ok(()),
                count => self.written += count,
            }
        }
        self.written = 0;
        self.bytes.clear();
        self.bytes.shrink_to(2 * FULL_BYTES);
        Ok(())
    }
}
