//! Visiting a tree of folders in a fixed order, following only the links that are safe to follow.

use std::path::{Path, PathBuf};

use super::boundary::{Boundary, ReadError};
use crate::error::Diagnostic;

const MAX_DEPTH: usize = 32;
const MAX_ENTRIES: usize = 500_000;

/// A file or folder, by the path that leads to it and by where that ends up.
#[derive(Clone)]
pub struct Place {
    pub path: PathBuf,
    pub resolved: PathBuf,
}

/// Something in a folder that is not itself a folder to walk.
pub struct Item {
    pub name: String,
    /// Where it leads. `None` if it is never served: see [`Visitor::refused`].
    pub resolved: Option<PathBuf>,
    pub is_link: bool,
}

pub trait Visitor {
    /// Called before `folder` is read.
    fn entering(&mut self, folder: &Place);

    /// Called with what `folder` holds besides folders and hidden names, before its subfolders.
    fn visit(&mut self, folder: &Place, items: &[Item]);

    /// Called for each link, whatever it leads to.
    fn link(&mut self, _path: &Path) {}

    /// Called for whatever can't or mustn't be followed.
    fn refused(&mut self, path: &Path, error: ReadError);

    /// Whether a link may lead to `resolved`, which the boundary admits.
    fn may_follow(&self, _resolved: &Path) -> bool {
        true
    }
}

pub fn walk(top: &Place, boundary: &Boundary, visitor: &mut dyn Visitor) {
    Walk { boundary, visitor, ancestors: Vec::new(), entries_left: MAX_ENTRIES }.folder(top);
}

struct Walk<'a> {
    boundary: &'a Boundary,
    visitor: &'a mut dyn Visitor,
    ancestors: Vec<PathBuf>,
    entries_left: usize,
}

impl Walk<'_> {
    fn folder(&mut self, folder: &Place) {
        if self.ancestors.len() > MAX_DEPTH {
            return self.fault(
                &folder.path,
                &format!("lies more than {MAX_DEPTH} folders deep"),
                "move it up",
            );
        }
        self.visitor.entering(folder);
        let mut entries: Vec<_> = match folder.resolved.read_dir() {
            Ok(entries) => entries
                .flatten()
                .take(self.entries_left)
                .map(|entry| (entry.file_name(), entry.file_type()))
                .collect(),
            Err(error) => {
                return self
                    .visitor
                    .refused(&folder.path, ReadError::from_io(&folder.path, &error));
            }
        };
        self.entries_left -= entries.len();
        if self.entries_left == 0 {
            let message = format!("the search stops here, after {MAX_ENTRIES} entries");
            return self.fault(&folder.path, &message, "move what isn't catalog elsewhere");
        }
        entries.sort_by(|left, right| left.0.cmp(&right.0));

        self.ancestors.push(folder.resolved.clone());
        let (mut items, mut subfolders) = (Vec::new(), Vec::new());
        for (name, kind) in entries {
            let Ok(kind) = kind else { continue };
            if name.as_encoded_bytes().starts_with(b".") {
                continue;
            }
            let path = folder.path.join(&name);
            let Some(name) =
                name.into_string().ok().filter(|name| !name.contains(char::is_control))
            else {
                self.fault(&path, "has a name that isn't plain UTF-8 text", "rename it");
                continue;
            };
            let resolved = if kind.is_symlink() {
                self.follow(&path)
            } else {
                Some(folder.resolved.join(&name))
                    .filter(|resolved| !self.boundary.is_secret(resolved))
            };
            match resolved {
                Some(resolved) if kind.is_dir() || (kind.is_symlink() && resolved.is_dir()) => {
                    subfolders.push(Place { path, resolved });
                }
                resolved => items.push(Item { name, resolved, is_link: kind.is_symlink() }),
            }
        }
        self.visitor.visit(folder, &items);
        for subfolder in subfolders {
            if self.entries_left > 0 {
                self.folder(&subfolder);
            }
        }
        self.ancestors.pop();
    }

    fn follow(&mut self, link: &Path) -> Option<PathBuf> {
        self.visitor.link(link);
        let is_root = |resolved: &Path| self.boundary.root() == Some(resolved);
        match self.boundary.resolve(link) {
            Ok(resolved) if is_root(&resolved) || !self.visitor.may_follow(&resolved) => {
                self.visitor.refused(link, ReadError::Escape);
            }
            Ok(resolved)
                if self.ancestors.iter().any(|ancestor| ancestor.starts_with(&resolved)) =>
            {
                self.fault(link, "is a link that loops", "remove the link");
            }
            Ok(resolved) => return Some(resolved),
            Err(error) => self.visitor.refused(link, error),
        }
        None
    }

    fn fault(&mut self, path: &Path, message: &str, fix: &str) {
        self.visitor.refused(path, ReadError::Unusable(Diagnostic::new(path, message, fix)));
    }
}
