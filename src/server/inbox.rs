//! The messages that were read and wait for their turn.
//!
//! Requests are served in the order that they came. While one waits for the settings, the catalog
//! or the audit log, the later ones wait here.

use std::collections::VecDeque;

use super::error::Error;

/// Past either limit, no more input is read until some of it is served.
const MAX_ENTRIES: usize = 1_024;
const MAX_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Inbox {
    entries: VecDeque<Entry>,
    bytes: usize,
}

pub enum Entry {
    Message(String),
    /// A `ping`, which may be answered out of turn.
    Ping(String),
    Batch(Vec<String>),
    /// A line that isn't a message or a batch.
    Unreadable(Error),
    EndOfInput,
}

/// Whether a message came in a batch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BatchPosition {
    Alone,
    InBatch,
    /// In a batch whose replies so far are over the size limit.
    InFullBatch,
}

impl Inbox {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.entries.len() >= MAX_ENTRIES || self.bytes >= MAX_BYTES
    }

    pub fn push(&mut self, entry: Entry) {
        self.bytes += entry.size();
        self.entries.push_back(entry);
    }

    pub fn pop(&mut self) -> Option<Entry> {
        self.remove(0)
    }

    /// The text of each single message that waits.
    pub fn messages(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().filter_map(|entry| match entry {
            Entry::Message(text) => Some(text.as_str()),
            _ => None,
        })
    }

    /// Takes the first ping out of the queue.
    pub fn take_ping(&mut self) -> Option<Entry> {
        self.remove(self.entries.iter().position(|entry| matches!(entry, Entry::Ping(_)))?)
    }

    fn remove(&mut self, index: usize) -> Option<Entry> {
        let entry = self.entries.remove(index)?;
        self.bytes -= entry.size();
        Some(entry)
    }
}

impl Entry {
    fn size(&self) -> usize {
        match self {
            Self::Message(text) | Self::Ping(text) => text.len(),
            Self::Batch(messages) => messages.iter().map(String::len).sum(),
            Self::Unreadable(_) | Self::EndOfInput => 0,
        }
    }
}

/// A batch that is being served. Its replies leave together, as one line.
pub struct OpenBatch {
    pub remaining: VecDeque<String>,
    replies: Vec<Vec<u8>>,
}

impl OpenBatch {
    /// Once the replies of a batch take this much, its remaining requests are refused.
    const MAX_REPLY_BYTES: usize = 8 << 20;

    pub fn new(messages: Vec<String>) -> Self {
        Self { remaining: messages.into(), replies: Vec::new() }
    }

    pub fn position_of_next(&self) -> BatchPosition {
        if self.replies.iter().map(Vec::len).sum::<usize>() > Self::MAX_REPLY_BYTES {
            BatchPosition::InFullBatch
        } else {
            BatchPosition::InBatch
        }
    }

    pub fn add_reply(&mut self, reply: Vec<u8>) {
        self.replies.push(reply);
    }

    /// Writes the replies as a line. A batch of notifications has none.
    pub fn finish(self, out: &mut Vec<u8>) {
        for (index, reply) in self.replies.iter().enumerate() {
            out.push(if index == 0 { b'[' } else { b',' });
            out.extend_from_slice(reply);
        }
        if !self.replies.is_empty() {
            out.extend_from_slice(b"]\n");
        }
    }
}
