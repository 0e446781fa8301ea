//! Reading every event after a checkpoint, oldest first, and checking the chain on the way.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use super::checkpoint::{Checkpoint, Gap};
use super::formats::Fields;
use super::log_file::{Found, LogFile, Snapshot};
use crate::audit::chain::{ChainKey, INITIAL_HMAC, Line};
use crate::audit::files;
use crate::error::Diagnostic;

pub enum Item {
    /// With the checkpoint to save once the event is safely out.
    Event(Fields, Checkpoint),
    Gap(Gap),
}

pub struct Reader {
    folder: PathBuf,
    /// `None` while there is no log, or its key can't be read.
    key: Option<ChainKey>,
    /// The last event that was read.
    last: Option<Checkpoint>,
    /// The file that is being read, and those after it.
    file: Option<LogFile>,
    later_files: Snapshot,
    /// Writers have gone on to a newer file, which `later_files` doesn't have yet.
    is_file_final: bool,
    /// How many lines with no event were read just now.
    bad_lines: usize,
    ready: VecDeque<Item>,
}

impl Reader {
    /// A reader of the log in `folder`, from its start or from the event after `checkpoint`.
    pub fn open(folder: &Path, checkpoint: Option<Checkpoint>) -> Result<Self, Diagnostic> {
        let mut reader = Self {
            folder: folder.to_owned(),
            key: None,
            last: checkpoint,
            file: None,
            later_files: Snapshot::default(),
            is_file_final: false,
            bad_lines: 0,
            ready: VecDeque::new(),
        };
        reader.find_place()?;
        Ok(reader)
    }

    pub fn has_found_a_file(&self) -> bool {
        self.file.is_some()
    }

    /// The next item, or `None` at the end of the files that the reader knows of.
    pub fn next_item(&mut self) -> Result<Option<Item>, Diagnostic> {
        while self.ready.is_empty() {
            let Some(file) = &mut self.file else { break };
            if let Some(line) = file.next_line()? {
                self.take_line(&line);
            } else if !self.leave_file()? {
                break;
            }
        }
        Ok(self.ready.pop_front())
    }

    /// Looks for newer files. Call it when [`Self::next_item`] has returned `None`, before reading
    /// on.
    pub fn refresh(&mut self) -> Result<(), Diagnostic> {
        match &self.file {
            Some(file) if !file.was_overwritten() => {
                // Events may have been added just before the rotation, so it is read once more.
                self.is_file_final = file.has_successor(&self.folder);
                Ok(())
            }
            _ => self.find_place(),
        }
    }

    /// A warning if the log ends in a part of a line, which is not passed yet.
    pub fn partial_last_line(&self) -> Option<Diagnostic> {
        let file = self.file.as_ref()?;
        if !file.has_partial_line {
            return None;
        }
        let message = "the last line is incomplete: it is being written, or a crash tore it";
        let fix = "a later export starts there";
        Some(Diagnostic::new(&file.path, message, fix).at(file.line_number + 1))
    }

    /// Lists the files, and goes to the place after the last event that was read.
    fn find_place(&mut self) -> Result<(), Diagnostic> {
        self.is_file_final = false;
        self.file = None;
        self.later_files = Snapshot::take(&self.folder)?;
        if let Some(last) = self.last {
            match self.later_files.find(last)? {
                Found::In(file) => self.file = Some(*file),
                Found::Deleted => {}
                Found::Nowhere => {
                    self.ready.push_back(Item::Gap(Gap::replaced_log(&self.folder, last.seq)));
                    self.last = None;
                    self.later_files = Snapshot::take(&self.folder)?;
                }
            }
        }
        if self.file.is_none() {
            self.file = self.later_files.next_file()?;
        }
        if self.file.is_some() {
            self.load_key();
        }
        Ok(())
    }

    fn load_key(&mut self) {
        let path = self.folder.join(files::KEY);
        self.key = match ChainKey::load(&path) {
            Ok(key) => Some(key),
            Err(error) => {
                self.ready.push_back(Item::Gap(Gap::unusable_key(&path, &error)));
                None
            }
        };
    }

    /// At the end of a file: goes on to the next, and tells whether there is one.
    fn leave_file(&mut self) -> Result<bool, Diagnostic> {
        let Some(file) = &self.file else { return Ok(false) };
        let is_last = self.later_files.is_empty() && !self.is_file_final;
        // Only in the last file can a part of a line still become whole.
        let partial_lines = usize::from(file.has_partial_line && !is_last);
        let count = std::mem::take(&mut self.bad_lines) + partial_lines;
        if count > 0 {
            let first = file.line_number + partial_lines + 1 - count;
            self.ready.push_back(Item::Gap(Gap::damaged_lines(&file.path, count).at(first)));
        }
        if is_last {
            return Ok(false);
        }
        if self.is_file_final {
            self.find_place()?;
        } else {
            self.file = self.later_files.next_file()?;
        }
        Ok(true)
    }

    fn take_line(&mut self, bytes: &[u8]) {
        let Some(file) = &self.file else { return };
        let (Some(line), Ok(fields)) = (Line::parse(bytes), serde_json::from_slice(bytes)) else {
            self.bad_lines += 1;
            return;
        };
        let count = std::mem::take(&mut self.bad_lines);
        if count > 0 {
            // The writer that finds the remains of a crash says so in its first event.
            let gap = if line.fields.torn_lines == count {
                Gap::torn_lines(&file.path, count)
            } else {
                Gap::damaged_lines(&file.path, count)
            };
            self.ready.push_back(Item::Gap(gap.at(file.line_number - count)));
        }
        if let Some(gap) = self.check_chain(&line, &file.path) {
            self.ready.push_back(Item::Gap(gap.at(file.line_number)));
        }
        let checkpoint = Checkpoint { seq: line.fields.seq, hmac: line.hmac };
        self.last = Some(checkpoint);
        self.ready.push_back(Item::Event(fields, checkpoint));
    }

    /// What is wrong, unless `line` is the unchanged event that follows the last one.
    fn check_chain(&self, line: &Line<'_>, path: &Path) -> Option<Gap> {
        let seq = line.fields.seq;
        let last = self.last.unwrap_or(Checkpoint { seq: 0, hmac: INITIAL_HMAC });
        let expected = last.seq.saturating_add(1);
        let follows_last = match &self.key {
            Some(key) => key.hmac(&last.hmac, line.body) == line.hmac,
            None => seq == expected,
        };
        if follows_last {
            None
        } else if seq > expected {
            Some(Gap::missing_events(path, expected, seq - 1))
        } else {
            Some(Gap::altered_event(path, seq))
        }
    }
}
