//! Showing on a terminal how far a scan of the log has come.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use crate::audit::files;

/// A log smaller than this is read so quickly that no progress is shown.
const MIN_BYTES_FOR_PROGRESS: u64 = 8 << 20;

/// Runs `scan`, handing it a function to call with each number of bytes that it has read.
pub fn with_progress<T>(folder: &Path, scan: impl FnOnce(&mut dyn FnMut(u64)) -> T) -> T {
    let paths = files::list(folder).unwrap_or_default();
    let total: u64 = paths.iter().filter_map(|path| Some(path.metadata().ok()?.len())).sum();
    let mut terminal = io::stderr();
    if total < MIN_BYTES_FOR_PROGRESS || !terminal.is_terminal() {
        return scan(&mut |_| {});
    }
    let (mut read, mut shown) = (0, None);
    let result = scan(&mut |bytes| {
        read += bytes;
        let percent = (read * 100 / total).min(100);
        if shown.replace(percent) != Some(percent) {
            let _ = write!(terminal, "\rReading {} MiB of log: {percent}%", total >> 20);
        }
    });
    let _ = write!(terminal, "\r\x1b[K");
    result
}
