//! Cutting input into lines, in memory that a long line can't grow, and the lines on their way out.

use std::io;

use crate::document::BOM;
use crate::platform::stdio::OutputStream;

const READ_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    /// Not blank, and without its line end or a BOM.
    Line(&'a [u8]),
    /// A line over the limit, of which nothing was kept.
    TooLong,
}

#[derive(Default)]
pub struct Framer {
    buffer: Vec<u8>,
    /// The bytes not yet handed out are `start..end`. There is no line end in `start..searched`.
    start: usize,
    searched: usize,
    end: usize,
    is_discarding: bool,
}

impl Framer {
    /// Lets `read` add bytes. Call it once [`Self::next_frame`] has nothing more.
    pub fn fill(&mut self, read: impl FnOnce(&mut [u8]) -> io::Result<usize>) -> io::Result<usize> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.searched, self.end) = (self.searched - self.start, self.end - self.start);
            self.start = 0;
        }
        if self.buffer.len() < self.end + READ_BYTES {
            self.buffer.resize(self.end + READ_BYTES, 0);
        }
        let count = read(&mut self.buffer[self.end..])?;
        self.end += count;
        Ok(count)
    }

    /// The stream has ended, and with it any last line.
    pub fn finish(&mut self) {
        self.buffer.truncate(self.end);
        self.buffer.push(b'\n');
        self.end += 1;
    }

    pub fn next_frame(&mut self, limit: usize) -> Option<Frame<'_>> {
        loop {
            let Some(length) = memchr::memchr(b'\n', &self.buffer[self.searched..self.end]) else {
                self.searched = self.end;
                // One more byte than the limit may be the CR of a line that just fits.
                self.is_discarding |= self.end - self.start > limit + 1;
                if self.is_discarding {
                    self.start = self.end;
                }
                return None;
            };
            let line = &self.buffer[self.start..self.searched + length];
            self.searched += length + 1;
            self.start = self.searched;
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            if std::mem::take(&mut self.is_discarding) || line.len() > limit {
                return Some(Frame::TooLong);
            }
            let line = line.strip_prefix(BOM.as_bytes()).unwrap_or(line).trim_ascii();
            if !line.is_empty() {
                return Some(Frame::Line(line));
            }
        }
    }
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(stream: &str, expected: &[&str]) {
        for chunk_size in [1, 2, 3, 100] {
            let (mut framer, mut frames) = (Framer::default(), Vec::new());
            for chunk in stream.as_bytes().chunks(chunk_size).map(Some).chain([None]) {
                match chunk {
                    Some(mut chunk) => {
                        framer.fill(|buffer| io::Read::read(&mut chunk, buffer)).map(drop).unwrap();
                    }
                    None => framer.finish(),
                }
                while let Some(frame) = framer.next_frame(4) {
                    frames.push(match frame {
                        Frame::Line(line) => String::from_utf8_lossy(line).into_owned(),
                        Frame::TooLong => "too long".to_owned(),
                    });
                }
            }
            assert_eq!(frames, expected, "in chunks of {chunk_size}");
        }
    }

    #[test]
    fn cuts_lines_however_they_arrive() {
        check("\u{feff}a\r\n\n \t\r\nb", &["a", "b"]);
        check("abcd\r\nabcde\nf\n", &["abcd", "too long", "f"]);
        check("a\nlong and never ended", &["a", "too long"]);
        check("", &[]);
    }
}
