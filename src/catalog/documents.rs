//! Going through a folder in which each document stands by itself, as agents and commands do.

use super::tree::{FolderId, Format, Tree};
use crate::error::Diagnostic;

/// What each readable document in a folder says, with its serial. All else goes to `diagnostics`.
pub fn readable_documents<'tree, F: Format>(
    tree: &'tree Tree<F>,
    folder: FolderId,
    diagnostics: &mut Vec<Diagnostic>,
) -> Vec<(&'tree F::Parsed, u64)> {
    let listing = &tree.folders[folder].listing;
    diagnostics.extend(listing.warnings());
    let mut readable = Vec::new();
    for document in &listing.documents {
        match &document.parsed {
            Ok(parsed) => readable.push((&**parsed, document.serial)),
            Err(error) => {
                let file = tree.folders.location(folder).path.join(&*document.name);
                diagnostics.extend(error.warning(&file));
            }
        }
    }
    readable
}
