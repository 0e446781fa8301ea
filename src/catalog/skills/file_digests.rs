//! The digests of files that were read before, so that an unchanged file is hashed once, and a
//! large one in several time slices.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::catalog::boundary::Boundary;
use crate::catalog::not_ready::NotReady;
use crate::platform::clock::{Clock, Moment, TimeSlice};
use crate::platform::stamp::Stamp;
use crate::sources::digest;
use crate::sources::folder::MAX_SKILL_BYTES;

/// About 1.5 MiB. A full cache starts again empty.
const MAX_ENTRIES: usize = 8_192;
const CHUNK_BYTES: u64 = 128 << 10;

/// It never vouches for bytes that are served. Those are hashed each time that they are read.
#[derive(Default)]
pub struct FileDigests {
    finished: RefCell<HashMap<Stamp, String>>,
    unfinished: RefCell<HashMap<Stamp, PartialHash>>,
    /// The files that were left when the last slice ended. Listing them again would take longer
    /// than hashing some.
    queue: RefCell<Vec<(PathBuf, Stamp)>>,
}

/// The hash of the start of a file.
#[derive(Default)]
struct PartialHash {
    hasher: Sha256,
    bytes: u64,
}

impl FileDigests {
    pub fn get(&self, stamp: Stamp) -> Option<String> {
        self.finished.borrow().get(&stamp).cloned()
    }

    /// `stamp` must have been taken before the file was read.
    pub fn insert(&self, stamp: Stamp, digest: &str, now: Moment) {
        if stamp.is_settled(now) {
            insert_within_limit(&mut self.finished.borrow_mut(), stamp, digest.to_owned());
        }
    }

    /// Makes `files` the ones that [`Self::hash_queued`] works on.
    pub fn set_queue(&self, files: Vec<(PathBuf, Stamp)>) {
        self.queue.replace(files);
    }

    /// Hashes the queued files for one slice, and is [`NotReady`] if that wasn't enough.
    pub fn hash_queued(
        &self,
        boundary: &Boundary,
        now: Moment,
        clock: Clock,
    ) -> Result<(), NotReady> {
        let mut queue = self.queue.borrow_mut();
        if queue.is_empty() {
            return Ok(());
        }
        let slice = TimeSlice::start(clock);
        while let Some((path, stamp)) = queue.last() {
            self.hash_in_slices(boundary, path, *stamp, now, &slice)?;
            queue.pop();
        }
        Ok(())
    }

    /// Goes on hashing the file that has `stamp`, until its digest is known or `slice` is over.
    ///
    /// A file that can't be read or has only just changed is passed over. Whoever then wants its
    /// digest reads it, and reports what is wrong.
    fn hash_in_slices(
        &self,
        boundary: &Boundary,
        path: &Path,
        stamp: Stamp,
        now: Moment,
        slice: &TimeSlice,
    ) -> Result<(), NotReady> {
        if self.finished.borrow().contains_key(&stamp)
            || !stamp.is_settled(now)
            || stamp.size > MAX_SKILL_BYTES
        {
            return Ok(());
        }
        let opened = boundary.resolve(path).and_then(|resolved| boundary.open_file(&resolved));
        let Ok(opened) = opened else { return Ok(()) };
        if opened.stamp != stamp {
            return Ok(());
        }
        let mut partial = self.unfinished.borrow_mut().remove(&stamp).unwrap_or_default();
        while partial.bytes < stamp.size {
            if partial.add_chunk(&opened.file, stamp.size).is_err() {
                return Ok(());
            }
            if partial.bytes < stamp.size && slice.is_over() {
                insert_within_limit(&mut self.unfinished.borrow_mut(), stamp, partial);
                return Err(NotReady);
            }
        }
        self.insert(stamp, &digest::finish(partial.hasher), now);
        if slice.is_over() { Err(NotReady) } else { Ok(()) }
    }
}

impl PartialHash {
    /// Adds the next chunk of `file`, which has `size` bytes.
    fn add_chunk(&mut self, mut file: &File, size: u64) -> io::Result<()> {
        let length = CHUNK_BYTES.min(size - self.bytes);
        let mut chunk = vec![0; usize::try_from(length).map_err(io::Error::other)?];
        file.seek(SeekFrom::Start(self.bytes))?;
        file.read_exact(&mut chunk)?;
        self.hasher.update(&chunk);
        self.bytes += length;
        Ok(())
    }
}

fn insert_within_limit<T>(map: &mut HashMap<Stamp, T>, stamp: Stamp, value: T) {
    if map.len() >= MAX_ENTRIES {
        map.clear();
    }
    map.insert(stamp, value);
}
