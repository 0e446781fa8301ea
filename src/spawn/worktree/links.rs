//! Finding the links and files that would do harm to the user's checkout if they were merged.
//!
//! A worktree lacks ignored folders, so agents link to the user's. The rule `node_modules/` doesn't
//! match such a link, and a merge replaces an ignored folder, with all in it, without asking.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use super::git;
use super::worktree::{Name, Worktree};
use crate::platform::path::PathExt;

/// The harmful ones among `files`. Each comes with whether it is a link.
pub async fn harmful<'a>(
    worktree: &Worktree,
    start: &str,
    files: impl Iterator<Item = (&'a Name, bool)>,
) -> io::Result<BTreeSet<Name>> {
    let record = &worktree.record;
    // The worktree is at `.skillgate/worktrees/<id>` in the project's folder.
    let depth = 3 + Path::new(&record.subfolder).components().count();
    let resolved = record.path.resolve()?;
    let checkout = resolved.ancestors().nth(depth).unwrap_or(&resolved);

    let (mut harmful, mut maybe_ignored) = (BTreeSet::new(), Vec::new());
    for (name, is_link) in files {
        let text = git::file_name(name);
        let users = checkout.join(&text).symlink_metadata().map(|metadata| metadata.file_type());
        let replaces_folder = users.as_ref().is_ok_and(std::fs::FileType::is_dir);
        let replaces_link = users.is_ok_and(|kind| kind.is_symlink());
        if !is_link && !replaces_folder {
            continue;
        }
        let target = worktree.path_of(name).resolve();
        let leads_to_checkout =
            target.is_ok_and(|it| it.starts_with(checkout) && !it.starts_with(&resolved));
        let replaces_tracked = (replaces_folder || replaces_link)
            && worktree.git.resolve(&format!("{start}:{text}")).await?.is_some();
        if leads_to_checkout || (replaces_folder && !replaces_tracked) {
            harmful.insert(name.clone());
        } else if !(replaces_link && replaces_tracked) {
            maybe_ignored.push(name);
        }
    }
    harmful.extend(ignored_as_folders(worktree, &maybe_ignored).await?);
    Ok(harmful)
}

/// Those of `names` whose files would be ignored if they were folders.
async fn ignored_as_folders(worktree: &Worktree, names: &[&Name]) -> io::Result<Vec<Name>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    // Git says nothing of a path that leads through a link, so it is asked in a copy of the rules.
    let copy = worktree.git_folder.join("skillgate-rules");
    let _ = std::fs::remove_dir_all(&copy);
    for name in names {
        for folder in Path::new(&git::file_name(name)).ancestors().skip(1) {
            std::fs::create_dir_all(copy.join(folder))?;
            let rules = folder.join(".gitignore");
            if worktree.record.path.join(&rules).symlink_metadata().is_ok_and(|it| it.is_file()) {
                std::fs::write(
                    copy.join(&rules),
                    std::fs::read(worktree.record.path.join(&rules))?,
                )?;
            }
        }
    }
    let file_in = |name: &[u8]| [b"./", name, b"/skillgate-probe"].concat();
    let input = git::to_entries(names.iter().map(|name| file_in(name)));
    let git = worktree.git.with_files(&copy);
    let output =
        git.ask_with_input(&["check-ignore", "--no-index", "--stdin", "-z"], input).await?;
    let output = output.unwrap_or_default();
    let ignored: BTreeSet<&[u8]> = git::entries(&output).collect();
    Ok(names.iter().copied().filter(|name| ignored.contains(&file_in(name)[..])).cloned().collect())
}
