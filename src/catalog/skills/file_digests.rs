//! The digests of files that were read before, so that an unchanged file is hashed once.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::platform::clock::Moment;
use crate::platform::stamp::Stamp;

/// About 6 MiB. A full cache starts again empty.
const MAX_DIGESTS: usize = 32_768;

/// It never vouches for bytes that are served. Those are hashed each time that they are read.
#[derive(Default)]
pub struct FileDigests(Mutex<HashMap<Stamp, String>>);

impl FileDigests {
    pub fn get(&self, stamp: Stamp) -> Option<String> {
        self.lock().get(&stamp).cloned()
    }

    /// `stamp` must have been taken before the file was read.
    pub fn insert(&self, stamp: Stamp, digest: &str, now: Moment) {
        let mut digests = self.lock();
        if digests.len() >= MAX_DIGESTS {
            digests.clear();
        }
        if stamp.is_settled(now) {
            digests.insert(stamp, digest.to_owned());
        }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Stamp, String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
