//! The commits that an agent has made itself, and which of them and of its files can't be on its branch.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use super::filters;
use super::git::{self, Git, Name, Worktree};
use crate::platform::path::PathExt;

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
    let harmful = harmful_files(worktree, start, names).await?;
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

/// Those of `files` that would harm the user's checkout if they were merged. Each comes with whether
/// it is a link.
///
/// A worktree lacks ignored folders, so agents link to the user's. The rule `node_modules/` doesn't
/// match such a link, and a merge replaces an ignored folder, with all in it, without asking.
pub async fn harmful_files<'a>(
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
