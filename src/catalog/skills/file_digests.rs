//! The digests of files that were read before, so that an unchanged file is hashed once.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::platform::clock::Moment;
use crate::platform::stamp::Stamp;

/// About 1.5 MiB. A full cache starts again empty.
const MAX_ENTRIES: usize = 8_192;

/// It never vouches for bytes that are served. Those are hashed each time that they are read.
#[derive(Default)]
pub struct FileDigests(RefCell<HashMap<Stamp, String>>);

impl FileDigests {
    pub fn get(&self, stamp: Stamp) -> Option<String> {
        self.0.borrow().get(&stamp).cloned()
    }

    /// `stamp` must have been taken before the file was read.
    pub fn insert(&self, stamp: Stamp, digest: &str, now: Moment) {
        if !stamp.is_settled(now) {
            return;
        }
        let mut digests = self.0.borrow_mut();
        if digests.len() >= MAX_ENTRIES {
            digests.clear();
        }
        digests.insert(stamp, digest.to_owned());
    }
}
