//! The commits that an agent has made itself, and which of them can't stay on its branch.

use std::collections::BTreeSet;
use std::io;

use super::git::{self, Git};
use super::worktree::Worktree;
use super::{filters, links};

/// How far back the moves of the worktree's `HEAD` are searched for the agent's commits.
const MAX_REFLOG_ENTRIES: &str = "--max-count=1000";

/// The reason in the reflog for a start from the user's `HEAD`, after they have deleted the branch.
pub const NEW_START: &str = "skillgate: start again";

/// One move of the worktree's `HEAD`: where to, and why.
pub type Move = (String, String);

/// The agent's own commits that must not be merged or pushed, and the files that make them so.
#[derive(Default)]
pub struct BadCommits {
    pub commits: BTreeSet<String>,
    pub files: BTreeSet<String>,
}

impl BadCommits {
    pub async fn are_in(&self, git: &Git, history: &str) -> io::Result<bool> {
        for commit in &self.commits {
            if git.contains(history, commit).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The last move first, and none from before a [`NEW_START`].
pub async fn moves_of_head(git: &Git) -> io::Result<Vec<Move>> {
    if git.resolve("HEAD").await?.is_none() {
        return Ok(Vec::new());
    }
    let arguments = ["log", "--walk-reflogs", MAX_REFLOG_ENTRIES, "--format=%H %gs", "HEAD", "--"];
    let reflog = git.run(&arguments).await?;
    let reflog = String::from_utf8_lossy(&reflog);
    let moves = reflog.lines().filter_map(|line| line.split_once(' '));
    let moves = moves.take_while(|(_, reason)| *reason != NEW_START);
    Ok(moves.map(|(commit, reason)| (commit.to_owned(), reason.to_owned())).collect())
}

/// The commits that the agent had just made each time that it checked out something else.
pub fn commits_left_by_switching(moves: &[Move]) -> Vec<String> {
    let is_switch = |reason: &str| reason.starts_with("checkout:");
    let mut commits = Vec::new();
    for ((_, reason), (commit, earlier_reason)) in moves.iter().zip(moves.iter().skip(1)) {
        if is_switch(reason) && !is_switch(earlier_reason) {
            commits.push(commit.clone());
        }
    }
    commits
}

pub async fn find_bad_commits(
    worktree: &Worktree,
    start: &str,
    moves: &[Move],
) -> io::Result<BadCommits> {
    let made = moves.iter().filter(|(commit, reason)| commit != start && makes_commit(reason));
    let made: BTreeSet<&str> = made.map(|(commit, _)| commit.as_str()).collect();
    if made.is_empty() {
        return Ok(BadCommits::default());
    }
    let input = format!("^{start}\n{}\n", made.iter().copied().collect::<Vec<_>>().join("\n"));
    let new = worktree.git.run_with_input(&["rev-list", "--stdin"], input.into_bytes()).await?;
    let new = String::from_utf8_lossy(&new);
    let commits: Vec<&str> = new.lines().filter(|commit| made.contains(commit)).collect();

    let files = worktree.files_of(&commits).await?;
    let mut bad_files = filters::wrongly_committed(worktree, start, &files).await?;
    let names = files.iter().map(|file| (&file.name, file.is_link));
    let harmful = links::harmful(worktree, start, names).await?;
    bad_files.extend(files.iter().filter(|file| harmful.contains(&file.name)));
    Ok(BadCommits {
        commits: bad_files.iter().map(|file| file.commit.clone()).collect(),
        files: bad_files.iter().map(|file| git::file_name(&file.name)).collect(),
    })
}

/// Whether the move of `HEAD` with this reason made a commit. Others lead to one that was there
/// before, such as the user's.
fn makes_commit(reason: &str) -> bool {
    let (command, detail) = reason.split_once(": ").unwrap_or((reason, ""));
    !matches!(command, "checkout" | "reset")
        && !["(start)", "(finish)", "(abort)"].iter().any(|step| command.ends_with(step))
        && (command.starts_with("commit") || !detail.eq_ignore_ascii_case("fast-forward"))
}

/// Moves `HEAD` back to before the bad commits and leaves the files as they are, so that the rest of
/// their changes is committed anew. Returns the messages of the commits that were undone.
pub async fn undo_bad_commits(git: &Git, start: &str, bad: &BadCommits) -> io::Result<String> {
    let Some(head) = git.resolve("HEAD").await? else { return Ok(String::new()) };
    let mut good = head.clone();
    while bad.are_in(git, &good).await? {
        good = git.resolve(&format!("{good}^")).await?.unwrap_or_else(|| start.to_owned());
    }
    if good == head {
        return Ok(String::new());
    }
    let range = format!("{good}..{head}");
    let messages = git.run(&["log", "--reverse", "--first-parent", "--format=%B", &range]).await?;
    git.run(&["update-ref", "--no-deref", "HEAD", &good]).await?;
    Ok(format!("\n{}\n", String::from_utf8_lossy(&messages).trim_end()))
}

pub async fn bad_commits_warning(git: &Git, bad: &BadCommits) -> io::Result<String> {
    let mut arguments = vec!["for-each-ref", "--format=%(refname:short)"];
    for commit in &bad.commits {
        arguments.extend(["--contains", commit]);
    }
    let others = git.text(&[&arguments[..], &["refs/heads", "refs/tags"]].concat()).await?;
    let warning = format!(
        "the agent's own commits of these files are left off the branch, since they missed a Git filter or would harm your checkout: {}. The worktree's `git reflog` has them",
        git::some_of(&bad.files)
    );
    if others.is_empty() {
        return Ok(warning);
    }
    Ok(format!(
        "{warning}, and so do these, which you shouldn't push: {}",
        git::some_of(others.lines())
    ))
}
