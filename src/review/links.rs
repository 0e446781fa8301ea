//! Finding Markdown links to files that aren't there.

use std::path::{Component, Path, PathBuf};

use percent_encoding::percent_decode_str;
use pulldown_cmark::{Event, LinkType, Parser, Tag};

use super::display::for_display;
use super::matches::Match;
use crate::util::text;

/// A link may start at the folder of `path` or at the root, since a model tries both.
pub fn dead(path: &Path, text: &str, exists: impl Fn(&Path) -> bool) -> Vec<Match> {
    let folder = path.parent().unwrap_or(Path::new(""));
    let mut matches = Vec::new();
    for (event, range) in Parser::new(text).into_offset_iter() {
        let Event::Start(
            Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. },
        ) = event
        else {
            continue;
        };
        let Some(target) = relative_file(&dest_url) else { continue };
        let is_there = |start: &Path| exists(&join(start, Path::new(&target)));
        if link_type != LinkType::Email && !is_there(folder) && !is_there(Path::new("")) {
            let shown = text::quote(&for_display(&target));
            let message = format!("links to `{shown}`, which doesn't exist");
            matches.push(Match::new(range.start, message));
        }
    }
    matches
}

/// The file that a link names, unless it is a URL, an absolute path or a template's blank.
fn relative_file(destination: &str) -> Option<String> {
    let file = destination.split(['#', '?']).next()?;
    let is_elsewhere = file.contains(':') || file.starts_with(['/', '~']);
    let is_blank = file.contains(['{', '$', '<', '[', '*'])
        || file.contains("...")
        || !file.contains(['.', '/']);
    if is_elsewhere || is_blank {
        return None;
    }
    Some(percent_decode_str(file).decode_utf8_lossy().into_owned())
}

/// `relative` below `folder`, with `.` and `..` resolved without looking at the disk.
fn join(folder: &Path, relative: &Path) -> PathBuf {
    let mut joined = folder.to_owned();
    for part in relative.components() {
        match part {
            Component::ParentDir if joined.file_name().is_some() => {
                joined.pop();
            }
            Component::ParentDir | Component::Normal(_) => joined.push(part),
            _ => {}
        }
    }
    joined
}
