//! Fetching a source, with progress on a terminal.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use crate::cli::context::Context;
use crate::cli::error::Error;
use crate::sources::LockedSource;
use crate::sources::address::Place;
use crate::sources::folder::Files;
use crate::sources::git::{PARTIAL_CLONE, Progress, Remote};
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
    let remote =
        Remote { url, project: &root(context), environment: &context.environment, progress };
    let fetched = Tree::fetch(&remote, reference);
    if progress.is_some() {
        let _ = write!(io::stderr(), "\r\x1b[K");
    }
    fetched
}

/// The ref and the path that the `parts` of a page's address stand for.
pub fn place(url: &Url, parts: &[String], context: &Context) -> io::Result<Place> {
    Place::find(
        parts,
        &Remote { url, project: &root(context), environment: &context.environment, progress: None },
    )
}

/// The files of `locked`, from its commit at `url`. If that is gone, as after a forced push, they
/// come from the ref that it follows or from the default branch, and must be the same there.
pub fn pinned_files(url: &Url, locked: &LockedSource, context: &Context) -> io::Result<Files> {
    let mut references = vec![locked.reference.as_deref(), None];
    references.retain(|it| it.is_none_or(|name| !locked.commit.starts_with(name)));
    references.dedup();
    let mut fetched = tree(url, Some(&locked.commit), context);
    for reference in references {
        if fetched.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
            fetched = tree(url, reference, context);
        }
    }
    let mut tree = fetched?;
    let files = match store::read_commit(&mut tree, locked) {
        Err(_) if tree.is_partial => Err(io::Error::other(PARTIAL_CLONE)),
        read => read,
    }?;
    if tree.commit != locked.commit {
        context.console.warn(format_args!(
            "{url} has lost the pinned commit, so the same files come from a later one; `skillgate \
             source update` pins that"
        ));
    }
    Ok(files)
}

fn root(context: &Context) -> PathBuf {
    let found = context.locate().ok().and_then(|project| project.root);
    found.unwrap_or_else(|| context.environment.working_directory().to_owned())
}

pub fn failure(name: &str, url: &Url, error: &io::Error) -> Error {
    Error::failed(format_args!("the source `{name}` can't be taken from {url}: {error}"))
}
