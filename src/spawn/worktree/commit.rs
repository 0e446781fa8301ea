//! Putting all that an agent did in its worktree on the spawn's branch.

use std::collections::BTreeSet;
use std::io;

use super::git::{self, Git, Name, Worktree};
use super::{filters, history};
use crate::spawn::store::WorktreeRecord;

const STASHED: &str = "the agent stashed changes, which `git stash list` shows";

/// Commits the worktree's files on top of whatever the agent has checked out, and moves the spawn's
/// branch there. No other branch is changed. Returns what only the worktree has, although
/// `git status` doesn't show it.
pub async fn commit_all(
    worktree: &Worktree,
    warnings: &mut Vec<String>,
) -> io::Result<BTreeSet<String>> {
    let Worktree { git, record, .. } = worktree;
    let (branch, start) = (record.branch(), worktree.start().await?);
    let moves = history::moves_of_head(git).await?;
    let bad = history::find_bad_commits(worktree, &start, &moves).await?;
    end_unfinished_commands(worktree, warnings).await?;
    warnings.extend(conflict_warning(git).await?);
    let last_branch = git.current_branch().await?;
    let mut left_commits = history::commits_left_by_switching(&moves);

    filters::reveal_files(worktree, &start).await?;
    let undone_messages = history::undo_bad_commits(git, &start, &bad).await?;
    let mut kept = stage_all(worktree, &start, warnings).await?;
    let commit = commit_index(git, &format!("{}\n{undone_messages}", record.message)).await?;

    let old_tip = git.resolve(&record.branch_ref()).await?;
    let tip = match &old_tip {
        Some(old) if git.contains(old, &commit).await? && !bad.are_in(git, old).await? => old,
        _ => &commit,
    };
    left_commits.extend(old_tip.clone());
    for left in left_commits {
        if !bad.are_in(git, &left).await? {
            keep_if_left_behind(git, &left, tip, record, warnings).await?;
        }
    }
    if old_tip.as_ref() != Some(tip) {
        worktree.with_list_lock().await?.run(&["branch", "--force", &branch, tip]).await?;
        if let Some(other) = last_branch
            && other != branch
        {
            warnings
                .push(format!("the agent switched to `{other}`; `{branch}` goes on from there"));
        }
    }
    if !bad.commits.is_empty() {
        warnings.insert(0, history::bad_commits_warning(git, &bad).await?);
        kept.extend(bad.files);
    }
    if has_stashed_changes(git, &branch).await? && !warnings.iter().any(|it| it == STASHED) {
        warnings.push(STASHED.to_owned());
    }
    Ok(kept)
}

/// For a worktree of which only the Git folder is left: puts the commits that only that has on branches.
pub async fn keep_last_commits(
    git: &Git,
    record: &WorktreeRecord,
    warnings: &mut Vec<String>,
) -> io::Result<()> {
    let tip = git.resolve(&record.branch_ref()).await?.unwrap_or_else(|| record.base.clone());
    let mut commits = history::commits_left_by_switching(&history::moves_of_head(git).await?);
    commits.extend(git.resolve("HEAD").await?);
    for commit in commits {
        keep_if_left_behind(git, &commit, &tip, record, warnings).await?;
    }
    Ok(())
}

/// Commits the index, unless `HEAD` has the same files, and leaves `HEAD` detached at the result.
async fn commit_index(git: &Git, message: &str) -> io::Result<String> {
    let tree = git.text(&["write-tree"]).await?;
    let head_tree = git.resolve("HEAD^{tree}").await?;
    let commit = match git.resolve("HEAD").await? {
        Some(head) if head_tree.as_ref() == Some(&tree) => head,
        parent => {
            let mut arguments = vec!["commit-tree", "--no-gpg-sign", &tree];
            if let Some(parent) = &parent {
                arguments.extend(["-p", parent]);
            }
            let id = git.run_with_input(&arguments, message.into()).await?;
            String::from_utf8_lossy(&id).trim().to_owned()
        }
    };
    git.run(&["update-ref", "--no-deref", "HEAD", &commit]).await?;
    Ok(commit)
}

/// All worktrees share one stash, whose entries name the branch that they were made on.
async fn has_stashed_changes(git: &Git, branch: &str) -> io::Result<bool> {
    let entries = git.run(&["stash", "list", "--format=%gs"]).await?;
    Ok(String::from_utf8_lossy(&entries).contains(&format!(" {branch}: ")))
}

/// Ends a rebase, a merge or a bisection that the agent is in. Git doesn't move a branch that is
/// being rebased or bisected, and changes that were put aside would go with the worktree.
async fn end_unfinished_commands(
    worktree: &Worktree,
    warnings: &mut Vec<String>,
) -> io::Result<()> {
    let Worktree { git, git_folder, .. } = worktree;
    let has = |name: &str| git_folder.join(name).exists();
    let has_merge_autostash = git.resolve("MERGE_AUTOSTASH").await?.is_some();
    if has("rebase-merge/autostash") || has("rebase-apply/autostash") || has_merge_autostash {
        warnings.push(STASHED.to_owned());
    }
    if has("rebase-merge") || has("rebase-apply") {
        git.run(&[if has("rebase-apply/applying") { "am" } else { "rebase" }, "--quit"]).await?;
        warnings
            .push("the agent didn't finish a rebase, so the branch has a part of it".to_owned());
    }
    if has_merge_autostash {
        git.run(&["merge", "--quit"]).await?;
    }
    if has("BISECT_START") {
        end_bisection(worktree, warnings).await?;
    }
    Ok(())
}

/// Takes the agent's changes back to where the bisection began, if they fit there.
async fn end_bisection(worktree: &Worktree, warnings: &mut Vec<String>) -> io::Result<()> {
    let Worktree { git, git_folder, .. } = worktree;
    let origin = std::fs::read_to_string(git_folder.join("BISECT_START"))?;
    let origin = git.resolve(&format!("{}^{{commit}}", origin.trim())).await?;
    let is_back = match &origin {
        Some(origin) if git.contains(origin, "HEAD").await? => {
            let arguments = ["switch", "--quiet", "--no-overwrite-ignore", "--detach", origin];
            git.run(&arguments).await.is_ok()
        }
        _ => false,
    };
    if !is_back {
        let warning = "the agent didn't finish a bisection, so the branch goes on from the commit that it was testing";
        warnings.push(warning.to_owned());
    }
    // `git bisect reset` would check something out, and fails on files with conflicts.
    let _ = std::fs::remove_file(git_folder.join("BISECT_LOG"));
    std::fs::remove_file(git_folder.join("BISECT_START"))
}

async fn conflict_warning(git: &Git) -> io::Result<Option<String>> {
    let unmerged = git.run(&["ls-files", "-z", "--unmerged"]).await?;
    let names: BTreeSet<_> = git::entries(&unmerged).map(|it| git::split_entry(it).1).collect();
    if names.is_empty() {
        return Ok(None);
    }
    let names = git::some_of(&names);
    Ok(Some(format!("these files were committed with unresolved conflicts: {names}")))
}

/// Unless the spawn's branch at `tip` has `commit`, names another that does.
async fn keep_if_left_behind(
    git: &Git,
    commit: &str,
    tip: &str,
    record: &WorktreeRecord,
    warnings: &mut Vec<String>,
) -> io::Result<()> {
    if git.contains(tip, commit).await? || git.contains(&record.base, commit).await? {
        return Ok(());
    }
    let keeper = other_branch_with(git, commit, record).await?;
    let warning = format!("the agent also left commits on the branch `{keeper}`");
    if !warnings.contains(&warning) {
        warnings.push(warning);
    }
    Ok(())
}

/// A branch besides the spawn's that has `commit`. It makes one if need be.
pub async fn other_branch_with(
    git: &Git,
    commit: &str,
    record: &WorktreeRecord,
) -> io::Result<String> {
    let own_branch = record.branch();
    let arguments =
        ["for-each-ref", "--format=%(refname:short)", "--contains", commit, "refs/heads"];
    let branches = git.text(&arguments).await?;
    if let Some(other) = branches.lines().find(|branch| *branch != own_branch) {
        return Ok(other.to_owned());
    }
    let new_branch = format!("{own_branch}-{commit:.8}");
    git.run(&["branch", &new_branch, commit]).await?;
    Ok(new_branch)
}

/// Stages everything but ignored files, other repositories, and what `filters` and `links` hold back.
/// Returns the submodules that have files in them, which no commit can hold.
///
/// Each file is named to Git. With `git add --all` and a list of exceptions, a list that the death
/// of this process had cut short would let the rest through.
async fn stage_all(
    worktree: &Worktree,
    start: &str,
    warnings: &mut Vec<String>,
) -> io::Result<BTreeSet<String>> {
    let git = &worktree.git;
    let status = git.status(&["--untracked-files=all", "--ignore-submodules=all"]).await?;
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
    let harmful = history::harmful_files(worktree, start, files).await?;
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
