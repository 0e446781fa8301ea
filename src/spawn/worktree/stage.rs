//! Putting the agent's changes in the worktree's index, but for those that no commit may hold.

use std::collections::BTreeSet;
use std::io;

use super::worktree::{Name, Worktree};
use super::{filters, git, links};

/// Stages everything but ignored files, other repositories, and what `filters` and `links` hold back.
/// Returns the submodules that have files in them, which no commit can hold.
///
/// Each file is named to Git. With `git add --all` and a list of exceptions, a list that the death
/// of this process had cut short would let the rest through.
pub async fn stage_all(
    worktree: &Worktree,
    start: &str,
    warnings: &mut Vec<String>,
) -> io::Result<BTreeSet<String>> {
    let git = &worktree.git;
    let options = ["--no-renames", "--untracked-files=all", "--ignore-submodules=all"];
    let status = git.run(&[&["status", "--porcelain", "-z"], &options[..]].concat()).await?;
    let (mut written, mut deleted) = (Vec::<Name>::new(), Vec::<Name>::new());
    for entry in git::entries(&status) {
        match entry {
            // The first is a staged deletion. Git lists a repository as a folder.
            [b'D', b' ', ..] | [.., b'/'] => {}
            [staged, b'D', b' ', name @ ..] if *staged != b'U' => deleted.push(name.to_vec()),
            [_, _, b' ', name @ ..] if !is_folder(worktree, name) => written.push(name.to_vec()),
            _ => {}
        }
    }
    let mut submodules = BTreeSet::new();
    let index = git.run(&["ls-files", "-z", "--stage", "-t"]).await?;
    for (fields, name) in git::entries(&index).map(git::split_entry) {
        let (path, [tag, "160000", ..]) = (worktree.path_of(name), &fields[..]) else { continue };
        if path.read_dir().is_ok_and(|mut files| files.next().is_some()) {
            submodules.insert(git::file_name(name));
        } else if !path.is_dir() && *tag != "S" && str::from_utf8(name).is_ok() {
            if path.symlink_metadata().is_ok() { &mut written } else { &mut deleted }
                .push(name.to_vec());
        }
    }

    let filtered = filters::sort_changes(worktree, start, &written, &deleted).await?;
    if !filtered.held_back.is_empty() {
        warnings.push(format!(
            "skillgate runs no Git filter, so any uncommitted changes to these files are left for you to commit in the worktree: {}",
            git::some_of(&filtered.held_back)
        ));
    }
    let files = written.iter().map(|name| (name, worktree.path_of(name).is_symlink()));
    let harmful = links::harmful(worktree, start, files).await?;
    if !harmful.is_empty() {
        warnings.push(format!(
            "these aren't committed, since they lead into your checkout or a merge could replace a folder there: {}",
            git::some_of(&harmful)
        ));
    }

    // The agent may have staged these itself, with or without their filter.
    let unstaged = filtered.stored.iter().chain(&filtered.held_back).chain(&harmful);
    let input = git::to_entries(unstaged.map(|name| [b":(literal)", &name[..]].concat()));
    if !input.is_empty() {
        let arguments = ["reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul"];
        git.run_with_input(&arguments, input).await?;
    }
    let is_staged = |name: &&Name| {
        let mut folders = name.iter().enumerate().filter(|(_, byte)| **byte == b'/');
        !filtered.held_back.contains(*name)
            && !harmful.contains(*name)
            && !folders.any(|(end, _)| harmful.contains(&name[..end]))
    };
    git.update_index(&["--force-remove"], deleted.iter().filter(is_staged)).await?;
    git.update_index(&["--add", "--remove", "--replace"], written.iter().filter(is_staged)).await?;
    Ok(submodules)
}

fn is_folder(worktree: &Worktree, name: &[u8]) -> bool {
    worktree.path_of(name).symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}
