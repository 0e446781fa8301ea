//! Reads lines without copying them, so that the client is never the slow side.

use std::io::Read;
use std::ops::Range;
use std::process::ChildStdout;

use anyhow::{Result, ensure};

use crate::watchdog;

/// The room offered to each read: as much as the largest pipe holds.
const READ_BYTES: usize = 1 << 20;

/// Lines stay in the buffer until `discard`, so they can be checked after the clock has stopped.
pub struct Lines {
    source: ChildStdout,
    buffer: Vec<u8>,
    consumed: usize,
    filled: usize,
}

impl Lines {
    pub fn new(source: ChildStdout, buffer: Vec<u8>) -> Self {
        Self { source, buffer, consumed: 0, filled: 0 }
    }

    /// Made apart from `new`, which runs while a start is being timed.
    pub fn buffer() -> Vec<u8> {
        // Not zeros, which the kernel would supply page by page during the first reads.
        vec![b' '; 2 * READ_BYTES]
    }

    /// Waits for the next line, and gives its place for `get`.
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
        watchdog::feed();
        Ok(())
    }
}
