//! The files of a log that servers keep writing and rotating while it is read.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};

use super::checkpoint::Checkpoint;
use crate::audit::chain::Line;
use crate::audit::files::{self, ForwardLines, LineEnd};
use crate::error::Diagnostic;
use crate::platform::fs::{self, RegularFile};
use crate::platform::stamp::{self, FileId};

/// Enough of a file's end to hold the HMAC of its last line.
const TAIL_BYTES: u64 = 80;

/// One open file. It stays readable when it is renamed or deleted.
pub struct LogFile {
    pub path: PathBuf,
    identity: FileId,
    lines: ForwardLines,
    /// Of the last line read, counted from 1.
    pub line_number: usize,
    /// The last line was a whole event that lacked only its line break.
    awaits_line_break: bool,
    /// Where reading last came to the end, and the bytes just before there.
    tail: (u64, Vec<u8>),
    /// The file ends in a part of a line, which is read again once it is whole.
    pub has_partial_line: bool,
}

/// The files that a log had at one moment, oldest first.
#[derive(Default)]
pub struct Snapshot {
    rotated: VecDeque<PathBuf>,
    current: Option<LogFile>,
}

/// Where a snapshot has the event of a checkpoint.
pub enum Found {
    /// In this file, which is read up to it.
    In(Box<LogFile>),
    /// In a file that was deleted. The snapshot goes on with the files after that one.
    Deleted,
    /// Nowhere, though it should.
    Nowhere,
}

impl LogFile {
    /// `None` if the file is gone. The numbers of the next event then show what is missing.
    fn open(path: &Path) -> Result<Option<Self>, Diagnostic> {
        let RegularFile { file, stamp, .. } = match RegularFile::open(path) {
            Ok(opened) => opened,
            Err(error) if fs::is_absent(&error) => return Ok(None),
            Err(error) => return Err(Diagnostic::unreadable(path, &error)),
        };
        Ok(Some(Self {
            path: path.to_owned(),
            identity: stamp.identity,
            lines: ForwardLines::new(file),
            line_number: 0,
            awaits_line_break: false,
            tail: (0, Vec::new()),
            has_partial_line: false,
        }))
    }

    /// The next whole line. After `None`, there may be more once the file has grown.
    pub fn next_line(&mut self) -> Result<Option<Vec<u8>>, Diagnostic> {
        self.read_line().map_err(|error| Diagnostic::unreadable(&self.path, &error))
    }

    /// Whether the bytes that were read last are gone, as after `logrotate`'s `copytruncate`.
    pub fn was_overwritten(&self) -> bool {
        let (end, bytes) = &self.tail;
        !self.bytes_before(*end).is_ok_and(|now| now == *bytes)
    }

    /// Whether writers have gone on to another file in `folder`, so that this one won't grow.
    pub fn has_successor(&self, folder: &Path) -> bool {
        let current = stamp::identity_and_size(&folder.join(files::CURRENT));
        current.is_some_and(|(identity, size)| identity != self.identity && size > 0)
    }

    fn read_line(&mut self) -> io::Result<Option<Vec<u8>>> {
        self.has_partial_line = false;
        while let Some((line, end)) = self.lines.next_line()? {
            if end == LineEnd::EndOfFile && Line::parse(line).is_none() {
                self.lines.unread_partial_line()?;
                self.has_partial_line = true;
                break;
            }
            let is_late_line_break = self.awaits_line_break && line.is_empty();
            self.awaits_line_break = end == LineEnd::EndOfFile;
            if !is_late_line_break {
                self.line_number += 1;
                return Ok(Some(line.to_vec()));
            }
        }
        let end = self.lines.position()?;
        if end != self.tail.0 {
            // If the file was cut just now, no bytes are noted, and it counts as overwritten.
            self.tail = (end, self.bytes_before(end).unwrap_or_default());
        }
        Ok(None)
    }

    fn bytes_before(&self, end: u64) -> io::Result<Vec<u8>> {
        let length = end.min(TAIL_BYTES);
        let mut bytes = vec![0; usize::try_from(length).map_err(io::Error::other)?];
        fs::read_exact_at(self.lines.file(), &mut bytes, end - length)?;
        Ok(bytes)
    }

    /// The next event, as a checkpoint.
    fn next_event(&mut self) -> Result<Option<Checkpoint>, Diagnostic> {
        while let Some(line) = self.next_line()? {
            if let Some(line) = Line::parse(&line) {
                return Ok(Some(Checkpoint { seq: line.fields.seq, hmac: line.hmac }));
            }
        }
        Ok(None)
    }

    /// The number of the first event. Reading then starts again from the first line.
    fn first_seq(&mut self) -> Result<Option<u64>, Diagnostic> {
        let first = self.next_event()?;
        self.lines.rewind().map_err(|error| Diagnostic::unreadable(&self.path, &error))?;
        self.line_number = 0;
        self.awaits_line_break = false;
        Ok(first.map(|event| event.seq))
    }
}

impl Snapshot {
    /// Takes no lock, since an export that is suspended must not hold up the servers.
    pub fn take(folder: &Path) -> Result<Self, Diagnostic> {
        let current_path = folder.join(files::CURRENT);
        loop {
            // With the current file open first, each older one already has its final name.
            let mut current = LogFile::open(&current_path)?;
            let mut rotated =
                files::list(folder).map_err(|error| Diagnostic::unreadable(folder, &error))?;
            rotated.retain(|path| *path != current_path);
            let on_disk = stamp::identity_and_size(&current_path).map(|(identity, _)| identity);
            if on_disk != current.as_ref().map(|file| file.identity) {
                // It was rotated meanwhile. It and the files after it may be in the list, or not.
                let Some(file) = &mut current else { continue };
                let Some(start) = file.first_seq()? else { continue };
                rotated.retain(|path| files::first_seq(path).is_none_or(|seq| seq < start));
            }
            return Ok(Self { rotated: rotated.into(), current });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rotated.is_empty() && self.current.is_none()
    }

    /// Takes out the oldest file that is still there.
    pub fn next_file(&mut self) -> Result<Option<LogFile>, Diagnostic> {
        while let Some(path) = self.rotated.pop_front() {
            if let Some(file) = LogFile::open(&path)? {
                return Ok(Some(file));
            }
        }
        Ok(self.current.take())
    }

    /// Looks for the event of `checkpoint`, and takes out the files up to the one that should
    /// have it.
    pub fn find(&mut self, checkpoint: Checkpoint) -> Result<Found, Diagnostic> {
        let mut has_later_events = false;
        let mut starts_in_time = |file: &mut LogFile| -> Result<bool, Diagnostic> {
            let Some(first) = file.first_seq()? else { return Ok(false) };
            has_later_events |= first > checkpoint.seq;
            Ok(first <= checkpoint.seq)
        };
        let mut holder = None;
        if let Some(current) = &mut self.current
            && starts_in_time(current)?
        {
            holder = self.current.take();
            self.rotated.clear();
        }
        for index in (0..self.rotated.len()).rev() {
            if let Some(mut file) = LogFile::open(&self.rotated[index])?
                && starts_in_time(&mut file)?
            {
                holder = Some(file);
                self.rotated.drain(..=index);
                break;
            }
        }
        let mut ends_before = true;
        if let Some(mut file) = holder {
            while let Some(event) = file.next_event()? {
                if event == checkpoint {
                    return Ok(Found::In(Box::new(file)));
                }
                ends_before &= event.seq < checkpoint.seq;
            }
        }
        Ok(if ends_before && has_later_events { Found::Deleted } else { Found::Nowhere })
    }
}
