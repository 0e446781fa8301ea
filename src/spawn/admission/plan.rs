//! Finding the plan whose budget a spawn draws on.

use std::path::Path;

use crate::error::{CallError, ErrorKind};
use crate::util::text::{self, quote};

const FOLDER: &str = ".claude/plans";

/// Both fields are empty for an unplanned spawn.
#[derive(Default)]
pub struct Plan {
    /// As the caller wrote it.
    pub id: String,
    /// The name that is charged, which is the same for every id that leads to the plan.
    pub full_name: String,
}

impl Plan {
    /// Names are compared, never joined to a path, so an id can't lead out of the folder.
    pub fn find(id: &str, root: &Path) -> Result<Self, CallError> {
        let mut stems = Vec::new();
        let mut has_folder = false;
        for entry in root.join(FOLDER).read_dir().into_iter().flatten().flatten() {
            let name = entry.file_name().into_string().unwrap_or_default();
            if name == id && entry.path().is_dir() {
                has_folder = true;
            }
            if let Some(stem) = name.strip_suffix(".md")
                && (name == id || starts_with_id(stem, id))
                && entry.path().is_file()
            {
                stems.push(stem.to_owned());
            }
        }
        stems.sort();
        let hint = match stems.as_slice() {
            // A folder beside a plan's file holds that plan's documents, and is no second plan.
            [stem] => return Ok(Self { id: id.to_owned(), full_name: stem.clone() }),
            [] if has_folder => return Ok(Self { id: id.to_owned(), full_name: id.to_owned() }),
            [] => format!(
                "{FOLDER} has no `{0}.md`, `{0}-*.md` or `{0}/`. Name a plan there, or none.",
                quote(id)
            ),
            several => format!(
                "That id fits several plans: {}. Name one by its file, with `.md`.",
                text::clip(&several.join(", "), 500)
            ),
        };
        Err(CallError::new(ErrorKind::PlanUnknown, hint))
    }
}

/// Whether `stem` is `<id>` or `<id>-*`.
fn starts_with_id(stem: &str, id: &str) -> bool {
    stem.strip_prefix(id).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
}
