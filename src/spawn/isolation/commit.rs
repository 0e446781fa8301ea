//! Putting all that an agent did in its worktree on the spawn's branch.

use std::io;
use std::path::Path;

use super::git::{self, Git};
use crate::spawn::store::WorktreeRecord;

/// How far back the moves of the worktree's `HEAD` are searched for commits that were left behind.
const MAX_REFLOG_ENTRIES: &str = "--max-count=1000";

/// Commits the worktree's files on top of whatever the agent has checked out, and moves the spawn's
/// branch there. No other branch is changed. Returns the submodules that have files in them, which
/// no commit can hold.
pub async fn commit_all(
    git: &Git,
    record: &WorktreeRecord,
    warnings: &mut Vec<String>,
) -> io::Result<Vec<String>> {
    let branch = record.branch();
    warnings.extend(conflict_warning(git).await?);
    let submodules = stage_all(git, &record.path).await?;
    let tree = git.text(&["write-tree"]).await?;
    let head = git.resolve("HEAD").await?;
    let head_tree = git.resolve("HEAD^{tree}").await?;
    let commit = match head {
        Some(head) if head_tree.as_ref() == Some(&tree) => head,
        parent => {
            warnings.extend(filter_warning(git, parent.as_deref()).await?);
            let mut arguments = vec!["commit-tree", "--no-gpg-sign", "-m", &record.message, &tree];
            if let Some(parent) = &parent {
                arguments.extend(["-p", parent]);
            }
            git.text(&arguments).await?
        }
    };
    let last_branch = git.current_branch().await?;
    let mut left_commits = commits_left_by_switching(git).await?;
    git.run(&["update-ref", "--no-deref", "HEAD", &commit]).await?;

    let old_tip = git.resolve(&record.branch_ref()).await?;
    let tip = match &old_tip {
        Some(old_tip) if git.contains(old_tip, &commit).await? => old_tip,
        _ => &commit,
    };
    left_commits.extend(old_tip.clone());
    for left in left_commits {
        if !git.contains(tip, &left).await? && !git.contains(&record.base, &left).await? {
            let keeper = keep_on_a_branch(git, &left, record).await?;
            let warning = format!("the agent also left commits on the branch `{keeper}`");
            if !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
    }
    if old_tip.as_ref() != Some(tip) {
        git.run(&["branch", "--force", &branch, tip]).await?;
        if let Some(other) = last_branch
            && other != branch
        {
            warnings
                .push(format!("the agent switched to `{other}`; `{branch}` goes on from there"));
        }
    }
    if has_stashed_changes(git, &branch).await? {
        warnings.push("the agent stashed changes, which `git stash list` shows".to_owned());
    }
    Ok(submodules)
}

/// All worktrees share one stash, whose entries name the branch that they were made on.
async fn has_stashed_changes(git: &Git, branch: &str) -> io::Result<bool> {
    let entries = git.run(&["stash", "list", "--format=%gs"]).await?;
    Ok(String::from_utf8_lossy(&entries).contains(&format!(" {branch}: ")))
}

/// Clears what an interrupted `git` of the agent has left in the worktree's own Git folder, where
/// it would keep the branch from being moved.
pub async fn clear_unfinished_commands(
    git: &Git,
    git_folder: &Path,
    warnings: &mut Vec<String>,
) -> io::Result<()> {
    for name in ["index.lock", "HEAD.lock"] {
        let _ = std::fs::remove_file(git_folder.join(name));
    }
    if git_folder.join("rebase-merge").exists() {
        git.run(&["rebase", "--quit"]).await?;
        warnings
            .push("the agent didn't finish a rebase, so the branch has a part of it".to_owned());
    }
    Ok(())
}

async fn conflict_warning(git: &Git) -> io::Result<Option<String>> {
    let unmerged = git.run(&["ls-files", "-z", "--unmerged"]).await?;
    let mut names: Vec<String> = git::entries(&unmerged).map(name_in_index).collect();
    names.dedup();
    if names.is_empty() {
        return Ok(None);
    }
    let names = git::some_of(&names);
    Ok(Some(format!("these files were committed with unresolved conflicts: {names}")))
}

/// The name in an entry of `git ls-files -z --stage`.
fn name_in_index(entry: &[u8]) -> String {
    git::file_name(entry.splitn(2, |byte| *byte == b'\t').nth(1).unwrap_or_default())
}

/// Stages everything but ignored files and other repositories. Returns the submodules with files.
async fn stage_all(git: &Git, worktree: &Path) -> io::Result<Vec<String>> {
    let index = git.run(&["ls-files", "-z", "--stage"]).await?;
    let mut submodules = Vec::new();
    for entry in git::entries(&index).filter(|entry| entry.starts_with(b"160000 ")) {
        let name = name_in_index(entry);
        if worktree.join(&name).read_dir().is_ok_and(|mut files| files.next().is_some()) {
            submodules.push(name);
        }
    }
    // Git lists a repository as a folder, and all else as files.
    let untracked = git.run(&["ls-files", "-z", "--others", "--exclude-standard"]).await?;
    let repositories = git::entries(&untracked).filter_map(|name| name.strip_suffix(b"/"));

    // Git would run in each of these, under that repository's own configuration.
    let mut paths = b".\0".to_vec();
    for name in repositories.chain(submodules.iter().map(String::as_bytes)) {
        paths.extend([b":(exclude,literal)", name, b"\0"].concat());
    }
    let mut arguments = vec!["add", "--all", "--pathspec-from-file=-", "--pathspec-file-nul"];
    if git.may_be_sparse {
        arguments.push("--sparse");
    }
    git.run_with_input(&arguments, paths).await?;
    Ok(submodules)
}

/// Names the staged files that a filter, such as one that encrypts, would have changed.
async fn filter_warning(git: &Git, parent: Option<&str>) -> io::Result<Option<String>> {
    if git.filters.is_empty() {
        return Ok(None);
    }
    let staged = match parent {
        Some(parent) => {
            let options = ["--cached", "--name-only", "--diff-filter=d", "-z", parent, "--"];
            git.run(&[&["diff-index"], &options[..]].concat()).await?
        }
        None => git.run(&["ls-files", "-z"]).await?,
    };
    let output = git.run_with_input(&["check-attr", "--stdin", "-z", "filter"], staged).await?;
    let fields: Vec<&[u8]> = output.split(|byte| *byte == 0).collect();
    let mut names = Vec::new();
    for name_attribute_value in fields.chunks_exact(3) {
        if git.filters.contains(&git::file_name(name_attribute_value[2])) {
            names.push(git::file_name(name_attribute_value[0]));
        }
    }
    if names.is_empty() {
        return Ok(None);
    }
    Ok(Some(format!(
        "these files were committed without their Git filter, so check them before you push: {}",
        git::some_of(&names)
    )))
}

/// The commits that the agent had just made each time that it checked out something else.
async fn commits_left_by_switching(git: &Git) -> io::Result<Vec<String>> {
    if git.resolve("HEAD").await?.is_none() {
        return Ok(Vec::new());
    }
    let arguments = ["log", "--walk-reflogs", MAX_REFLOG_ENTRIES, "--format=%H %gs", "HEAD", "--"];
    let reflog = git.run(&arguments).await?;
    let reflog = String::from_utf8_lossy(&reflog);
    let moves: Vec<(&str, &str)> = reflog.lines().filter_map(|line| line.split_once(' ')).collect();
    let is_switch = |reason: &str| reason.starts_with("checkout:");
    let mut commits = Vec::new();
    for ((_, reason), (commit, earlier_reason)) in moves.iter().zip(moves.iter().skip(1)) {
        if is_switch(reason) && !is_switch(earlier_reason) {
            commits.push((*commit).to_owned());
        }
    }
    Ok(commits)
}

/// A branch other than the spawn's that has `commit`. If there is none, it makes one.
async fn keep_on_a_branch(git: &Git, commit: &str, record: &WorktreeRecord) -> io::Result<String> {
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
