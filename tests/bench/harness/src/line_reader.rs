//! Reads lines without copying them, so that the client adds little to the times.

use std::io::Read;
use std::ops::Range;
use std::process::ChildStdout;

use anyhow::{Result, ensure};

use crate::watchdog;

/// The free space for each read: as much as the largest pipe holds.
const READ_BYTES: usize = 1 << 20;

/// Lines stay in the buffer until `discard`, so they can be checked after the clock has stopped.
pub struct LineReader {
    source: ChildStdout,
    buffer: Vec<u8>,
    consumed: usize,
    filled: usize,
}

impl LineReader {
    pub fn new(source: ChildStdout, buffer: Vec<u8>) -> Self {
        Self { source, buffer, consumed: 0, filled: 0 }
    }

    /// Allocates the buffer. This is separate from `new`, which runs while a start is being timed.
    pub fn buffer() -> Vec<u8> {
        // Not zeros, which the kernel would supply page by page during the first reads.
        vec![b' '; 2 * READ_BYTES]
    }

    /// Waits for the next line, and returns its range for `get`.
    pub fn read(&mut self) -> Result<Range<usize>> {
        let start = self.consumed;
        let mut searched = start;
        loop {
            if let Some(offset) = memchr::memchr(b'\n', &self.buffer[searched..self.filled]) {
                self.consumed = searched + offset + 1;
                return Ok(start..self.consumed);
            }
            searched = self.filled;
            self.fill()?;
        }
    }

    pub fn get(&self, place: Range<usize>) -> &[u8] {
        &self.buffer[place]
    }

    /// Forgets the lines read so far.
    pub fn discard(&mut self) {
        self.buffer.copy_within(self.consumed..self.filled, 0);
        self.filled -= self.consumed;
        self.consumed = 0;
    }

    fn fill(&mut self) -> Result<()> {
        if self.buffer.len() - self.filled < READ_BYTES {
            self.buffer.resize(2 * self.buffer.len(), b' ');
        }
        let count = self.source.read(&mut self.buffer[self.filled..])?;
        ensure!(count > 0, "the server closed its output");
        self.filled += count;
        watchdog::record_reply();
        Ok(())
    }
}
