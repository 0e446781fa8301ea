//! Fetching a source, with progress on a terminal.

use std::io::{self, IsTerminal, Write};

use crate::cli::context::Context;
use crate::cli::error::Error;
use crate::sources::LockedSource;
use crate::sources::folder::Files;
use crate::sources::git::Progress;
use crate::sources::store;
use crate::sources::tree::Tree;
use crate::sources::url::Url;
use crate::util::text;

pub fn tree(url: &Url, reference: Option<&str>, context: &Context) -> io::Result<Tree> {
    let show = |line: &str| {
        // Until Git has a line to show, it may be asking for a password.
        if !line.is_empty() {
            let line = text::escape_controls(line);
            let _ = write!(io::stderr(), "\r\x1b[K{}", text::clip(&line, 78));
        }
    };
    let progress: Progress<'_> = if io::stderr().is_terminal() { Some(&show) } else { None };
    if progress.is_some() {
        let _ = writeln!(io::stderr(), "Fetching {url}");
    }
    let fetched = Tree::fetch(url, reference, &context.environment, progress);
    if progress.is_some() {
        let _ = write!(io::stderr(), "\r\x1b[K");
    }
    fetched
}

/// The files of `locked`, from its commit at `url`.
pub fn pinned_files(url: &Url, locked: &LockedSource, context: &Context) -> io::Result<Files> {
    store::read_commit(&mut tree(url, Some(&locked.commit), context)?, locked)
}

pub fn failure(name: &str, url: &Url, error: &io::Error) -> Error {
    Error::failed(format_args!("the source `{name}` can't be taken from {url}: {error}"))
}
