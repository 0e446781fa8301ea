//! Checking a whole chain.

use std::path::{Path, PathBuf};

use super::chain::{ChainKey, FORMAT_VERSION, GENESIS, Head, Line, Seal};
use super::files::{self, Ending, Forward};
use crate::error::Diagnostic;
use crate::platform::fs::Regular;

const FIX: &str = "keep a copy of the state folder and find out who changed it";

/// What an intact chain holds.
#[derive(Default)]
pub struct Summary {
    pub events: u64,
    pub files: usize,
    /// The newest HMAC, or `None` for an empty log.
    pub head: Option<String>,
    /// Lines that a crash left incomplete.
    pub torn: Vec<Diagnostic>,
}

/// Walks the chain in `folder` and returns its first fault.
///
/// `expected_head` is an HMAC kept elsewhere, which some line must have. `progress` gets the
/// length of each line read.
pub fn verify(
    folder: &Path,
    expected_head: Option<&str>,
    progress: &mut dyn FnMut(u64),
) -> Result<Summary, Diagnostic> {
    let paths = files::list(folder).map_err(|error| Diagnostic::unreadable(folder, &error))?;
    let mut summary = Summary { files: paths.len(), ..Summary::default() };
    let mut lacks_head = expected_head.is_some();
    if !paths.is_empty() {
        let key_path = folder.join(files::KEY);
        let key =
            ChainKey::load(&key_path).map_err(|error| Diagnostic::unreadable(&key_path, &error))?;
        let mut walk = Walk { key, head: None, start: None, kept_from: 1, unreadable: Vec::new() };
        for path in &paths {
            walk.file(path, &mut summary, &mut |seal, length| {
                lacks_head &=
                    !expected_head.is_some_and(|head| head.as_bytes().eq_ignore_ascii_case(seal));
                progress(length);
            })?;
        }
        if let Some((seq, path)) = walk.start.filter(|(seq, _)| *seq > walk.kept_from) {
            let message = format!("the events before number {seq} were removed");
            return Err(Diagnostic::new(&path, message, FIX).at(1));
        }
        summary.head = walk.head.map(|head| String::from_utf8_lossy(&head.seal).into_owned());
    }
    // The key is made for the first event.
    if summary.events == 0 && summary.torn.is_empty() && folder.join(files::KEY).exists() {
        let message = "the log has a key but no events, so it was removed or emptied";
        return Err(Diagnostic::new(&folder.join(files::CURRENT), message, FIX));
    }
    if lacks_head {
        let message = "no line has the given head, so the end of the log was cut off or replaced";
        return Err(Diagnostic::new(&folder.join(files::CURRENT), message, FIX));
    }
    Ok(summary)
}

struct Walk {
    key: ChainKey,
    head: Option<Head>,
    /// The number of the first event, and its file.
    start: Option<(u64, PathBuf)>,
    /// The log may start this late, by the word of its own retention events.
    kept_from: u64,
    /// The numbers of the lines since the last event that hold none.
    unreadable: Vec<usize>,
}

impl Walk {
    fn file(
        &mut self,
        path: &Path,
        summary: &mut Summary,
        seen: &mut dyn FnMut(&Seal, u64),
    ) -> Result<(), Diagnostic> {
        let unreadable = |error| Diagnostic::unreadable(path, &error);
        let fault = |line: usize, message: &str| Diagnostic::new(path, message, FIX).at(line);
        let torn = |line| Diagnostic::new(path, "a crash tore this line", "it is skipped").at(line);
        let mut lines = Forward::new(Regular::open(path).map_err(unreadable)?.file);
        let (mut number, mut last_ending) = (0, Ending::Complete);
        while let Some((bytes, ending)) = lines.next_line().map_err(unreadable)? {
            (number, last_ending) = (number + 1, ending);
            let Some(line) = Line::parse(bytes) else {
                self.unreadable.push(number);
                continue;
            };
            let checked = self.check(&line);
            if let Some(first) = self.unreadable.first()
                && (checked.is_err() || line.links.torn_lines != self.unreadable.len())
            {
                return Err(fault(*first, "this line was edited or inserted"));
            }
            checked.map_err(|message| fault(number, &message))?;
            summary.torn.extend(self.unreadable.drain(..).map(torn));
            summary.events += 1;
            self.start.get_or_insert_with(|| (line.links.seq, path.to_owned()));
            self.kept_from = self.kept_from.max(line.links.kept_from.unwrap_or(0));
            self.head = Some(line.head());
            seen(&line.seal, bytes.len() as u64 + 1);
        }
        if let (Some(first), Ending::Complete) = (self.unreadable.first(), last_ending) {
            return Err(fault(*first, "this line was edited or inserted"));
        }
        summary.torn.extend(self.unreadable.drain(..).map(torn));
        Ok(())
    }

    fn check(&self, line: &Line<'_>) -> Result<(), String> {
        let (version, seq) = (line.links.v, line.links.seq);
        let claimed =
            line.links.previous_hmac.and_then(|seal| Seal::try_from(seal.as_bytes()).ok());
        let (previous, expected) = match (self.head, claimed) {
            (Some(head), _) => (head.seal, head.seq + 1),
            (None, Some(claimed)) => (claimed, seq),
            (None, None) => (GENESIS, 1),
        };
        if version != FORMAT_VERSION {
            Err(format!("this line was edited, or is in the newer format {version}"))
        } else if seq != expected {
            Err(format!(
                "event {expected} belongs here, not {seq}: a line was removed, reordered or edited"
            ))
        } else if self.key.seal(&previous, line.body) != line.seal {
            Err("this line was edited: its HMAC doesn't match".to_owned())
        } else {
            Ok(())
        }
    }
}
