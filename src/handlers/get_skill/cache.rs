//! Finished replies, so that a repeated `get_skill` reads, parses and escapes nothing.

use std::collections::HashMap;
use std::rc::{Rc, Weak};

use crate::catalog::skills::Skills;
use crate::gates::{Admitted, Audience};
use crate::handlers::Reply;
use crate::handlers::reply::to_json;
use crate::platform::stamp::FileStamps;

const MAX_BYTES: usize = 4 << 20;
/// About what an entry takes besides its text.
const ENTRY_BYTES: usize = 1_024;

#[derive(Default)]
pub struct Cache {
    entries: HashMap<Key, Entry>,
    bytes: usize,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Key(String, Audience);

pub(super) struct Entry {
    pub reply: Rc<Reply>,
    pub skill_id: String,
    /// The set of skills in which the name meant this one.
    skills: Weak<Skills>,
    stamps: FileStamps,
}

impl Key {
    pub fn of(call: &Admitted) -> Self {
        Self(to_json(call.arguments()), call.audience())
    }
}

impl Entry {
    pub fn new(
        reply: Rc<Reply>,
        skill_id: String,
        skills: &Rc<Skills>,
        stamps: FileStamps,
    ) -> Self {
        Self { reply, skill_id, skills: Rc::downgrade(skills), stamps }
    }
}

impl Cache {
    pub fn clear(&mut self) {
        self.entries.clear();
        self.bytes = 0;
    }

    pub(super) fn get(&self, key: &Key, skills: &Rc<Skills>) -> Option<&Entry> {
        let entry = self.entries.get(key)?;
        (entry.skills.as_ptr() == Rc::as_ptr(skills) && !entry.stamps.have_changed())
            .then_some(entry)
    }

    /// A full cache starts again empty. A session uses a few skills, and any is quick to read.
    pub(super) fn keep(&mut self, key: Key, entry: Entry) {
        let size =
            |entry: &Entry| ENTRY_BYTES + entry.reply.structured.len() + entry.reply.text.len();
        self.bytes -= self.entries.remove(&key).as_ref().map_or(0, size);
        if size(&entry) > MAX_BYTES {
            return;
        }
        if self.bytes + size(&entry) > MAX_BYTES {
            self.clear();
        }
        self.bytes += size(&entry);
        self.entries.insert(key, entry);
    }
}
