//! Checking that no line of the log was edited, removed, inserted or moved.

use std::path::{Path, PathBuf};

use super::chain::{ChainKey, FORMAT_VERSION, Head, HexHmac, INITIAL_HMAC, Line};
use super::files::{self, ForwardLines, LineEnd};
use crate::error::Diagnostic;
use crate::platform::fs::RegularFile;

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
    let key_path = folder.join(files::KEY);
    let mut summary = Summary { files: paths.len(), ..Summary::default() };
    let mut head_to_find = expected_head;
    if !paths.is_empty() {
        let key =
            ChainKey::load(&key_path).map_err(|error| Diagnostic::unreadable(&key_path, &error))?;
        let mut verifier =
            Verifier { key, head: None, first_event: None, kept_from: 1, unparsed: Vec::new() };
        for path in &paths {
            verifier.check_file(path, &mut summary, &mut |hmac, length| {
                head_to_find.take_if(|head| head.as_bytes().eq_ignore_ascii_case(hmac));
                progress(length);
            })?;
        }
        if let Some((seq, path)) = verifier.first_event
            && seq > verifier.kept_from
        {
            let message = format!("the events before number {seq} were removed");
            return Err(Diagnostic::new(&path, message, FIX).at(1));
        }
        summary.head = verifier.head.map(|head| String::from_utf8_lossy(&head.hmac).into_owned());
    }
    // The key is made for the first event.
    if summary.events == 0 && summary.torn.is_empty() && key_path.exists() {
        let message = "the log has a key but no events, so it was removed or emptied";
        return Err(Diagnostic::new(&folder.join(files::CURRENT), message, FIX));
    }
    if head_to_find.is_some() {
        let message = "no line has the given head, so the end of the log was cut off or replaced";
        return Err(Diagnostic::new(&folder.join(files::CURRENT), message, FIX));
    }
    Ok(summary)
}

/// What is known of the chain so far, carried from one file to the next.
struct Verifier {
    key: ChainKey,
    head: Option<Head>,
    /// The number of the first event, and its file.
    first_event: Option<(u64, PathBuf)>,
    /// The log may start this late, since its own events say that retention deleted the rest.
    kept_from: u64,
    /// The numbers of the lines since the last event that hold none.
    unparsed: Vec<usize>,
}

impl Verifier {
    /// `on_event` gets the HMAC and the length of each good line.
    fn check_file(
        &mut self,
        path: &Path,
        summary: &mut Summary,
        on_event: &mut dyn FnMut(&HexHmac, u64),
    ) -> Result<(), Diagnostic> {
        let unreadable = |error| Diagnostic::unreadable(path, &error);
        let fault = |line: usize, message: &str| Diagnostic::new(path, message, FIX).at(line);
        let torn = |line| Diagnostic::new(path, "a crash tore this line", "it is skipped").at(line);
        let mut lines = ForwardLines::new(RegularFile::open(path).map_err(unreadable)?.file);
        let mut number = 0;
        let mut last_end = LineEnd::LineBreak;
        while let Some((bytes, end)) = lines.next_line().map_err(unreadable)? {
            number += 1;
            last_end = end;
            let Some(line) = Line::parse(bytes) else {
                self.unparsed.push(number);
                continue;
            };
            let checked = self.check_line(&line);
            // Lines without an event are from a crash only if the next event owns up to them.
            if let Some(first) = self.unparsed.first()
                && (checked.is_err() || line.fields.torn_lines != self.unparsed.len())
            {
                return Err(fault(*first, "this line was edited or inserted"));
            }
            checked.map_err(|message| fault(number, &message))?;
            summary.torn.extend(self.unparsed.drain(..).map(torn));
            summary.events += 1;
            self.first_event.get_or_insert_with(|| (line.fields.seq, path.to_owned()));
            self.kept_from = self.kept_from.max(line.fields.kept_from.unwrap_or(0));
            self.head = Some(line.head());
            on_event(&line.hmac, bytes.len() as u64 + 1);
        }
        if let (Some(first), LineEnd::LineBreak) = (self.unparsed.first(), last_end) {
            return Err(fault(*first, "this line was edited or inserted"));
        }
        summary.torn.extend(self.unparsed.drain(..).map(torn));
        Ok(())
    }

    /// Checks that `line` follows the head. The error is the message for the user.
    fn check_line(&self, line: &Line<'_>) -> Result<(), String> {
        let version = line.fields.v;
        let seq = line.fields.seq;
        let claimed_previous =
            line.fields.previous_hmac.and_then(|hmac| HexHmac::try_from(hmac.as_bytes()).ok());
        let (previous, expected) = match (self.head, claimed_previous) {
            (Some(head), _) => (head.hmac, head.seq + 1),
            (None, Some(claimed)) => (claimed, seq),
            (None, None) => (INITIAL_HMAC, 1),
        };
        if version != FORMAT_VERSION {
            Err(format!("this line was edited, or is in the newer format {version}"))
        } else if seq != expected {
            Err(format!(
                "event {expected} belongs here, not {seq}: a line was removed, reordered or edited"
            ))
        } else if self.key.hmac(&previous, line.body) != line.hmac {
            Err("this line was edited: its HMAC doesn't match".to_owned())
        } else {
            Ok(())
        }
    }
}
