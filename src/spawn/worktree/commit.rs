//! Putting all that an agent did in its worktree on the spawn's branch.

use std::collections::BTreeSet;
use std::io;

use super::git::{self, Git};
use super::worktree::Worktree;
use super::{filters, history, stage};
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
    let mut kept = stage::stage_all(worktree, &start, warnings).await?;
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
