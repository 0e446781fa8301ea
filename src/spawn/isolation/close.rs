//! Finishing with a worktree: committing, reporting what changed, and removing it unless it holds
//! something that the branch doesn't.

use std::io;
use std::path::Path;

use serde_json::json;

use super::commit;
use super::git::{self, Git};
use super::steps::StepContext;
use crate::platform::fs;
use crate::platform::path::PathExt;
use crate::spawn::store::{SpawnRecord, UNCOMMITTED, WorktreeRecord};
use crate::util::text;

const MAX_LISTED_FILES: usize = 100;
/// As JSON. The list must fit one page of a result, beside the agent's answer.
const MAX_LISTED_BYTES: usize = 4 << 10;

/// What became of a worktree.
#[derive(Default)]
pub struct Closed {
    /// Whether nothing is left to do. Otherwise a recovery tries again.
    pub is_finished: bool,
    branch: Option<String>,
    changed_files: Vec<String>,
    warnings: Vec<String>,
}

impl Closed {
    pub fn add_to(&self, record: &mut SpawnRecord) {
        record.branch.clone_from(&self.branch);
        record.changed_files.clone_from(&self.changed_files);
        record.warnings.retain(|old| !old.starts_with(UNCOMMITTED) && !self.warnings.contains(old));
        // These come first, since a page that is short of room drops the last warnings.
        record.warnings.splice(..0, self.warnings.iter().cloned());
    }
}

/// The caller must hold the worktree's lock, and no agent may be running in it.
pub async fn close(mut record: WorktreeRecord, context: StepContext) -> Closed {
    let mut closed = Closed::default();
    match try_close(&mut record, &mut closed, &context).await {
        Ok(()) => closed.is_finished = true,
        Err(error) => {
            let warning = if record.git_folder.is_some() && record.path.exists() {
                format!("{}. The last try failed: {error}", record.uncommitted_warning())
            } else {
                closed.is_finished = !record.path.exists();
                format!("the worktree of `{}` wasn't cleared away: {error}", record.branch())
            };
            closed.warnings.insert(0, warning);
        }
    }
    closed
}

async fn try_close(
    record: &mut WorktreeRecord,
    closed: &mut Closed,
    context: &StepContext,
) -> io::Result<()> {
    let path = record.path.clone();
    let Some(git_folder) = record.git_folder.clone().filter(|_| path.exists()) else {
        if record.git_folder.is_some() {
            let warning = "the worktree was deleted, with whatever the agent hadn't committed";
            closed.warnings.push(warning.to_owned());
        }
        let repository = Git::in_repository(&record.repository, context).await?;
        report_branch(&repository, record, closed).await?;
        let _list_lock = context.lock_worktree_list().await?;
        return discard(&repository, &path).await;
    };

    let git = Git::in_worktree(&path, &git_folder, context).await?;
    commit::clear_unfinished_commands(&git, &git_folder, &mut closed.warnings).await?;
    let mut uncommitted = commit::commit_all(&git, record, &mut closed.warnings).await?;
    uncommitted.extend(files_outside_the_commit(&git, &path).await?);
    report_branch(&git, record, closed).await?;

    let reason = if uncommitted.is_empty() {
        let Err(error) = remove(&git, record, context).await else { return Ok(()) };
        error.to_string()
    } else {
        let names = git::some_of(&uncommitted);
        format!("it has ignored files or other repositories, which aren't committed: {names}")
    };
    closed.warnings.insert(
        0,
        format!(
            "the worktree {} is kept until you run `git worktree remove --force` on it, since {reason}",
            path.text()
        ),
    );
    Ok(())
}

/// Fills in the branch and its files, or deletes a new branch that got no commit.
async fn report_branch(git: &Git, record: &WorktreeRecord, closed: &mut Closed) -> io::Result<()> {
    let (branch, base) = (record.branch(), &record.base);
    let Some(tip) = git.resolve(&record.branch_ref()).await? else { return Ok(()) };
    if record.is_branch_new && tip == *base {
        git.run(&["update-ref", "-d", &record.branch_ref(), base]).await?;
        return Ok(());
    }
    closed.branch = Some(branch.clone());
    let arguments = ["diff-tree", "-r", "-z", "--name-only", "--no-renames", base, &tip, "--"];
    let names = git.run(&arguments).await?;
    let mut bytes = 0;
    for name in git::entries(&names).take(MAX_LISTED_FILES).map(git::file_name) {
        bytes += json!(name).to_string().len() + 1;
        if bytes > MAX_LISTED_BYTES {
            break;
        }
        closed.changed_files.push(name);
    }
    let (listed, total) = (closed.changed_files.len(), git::entries(&names).count());
    if listed < total {
        closed.warnings.push(format!(
            "changed_files has {listed} of {}; `git diff --name-only --no-renames {base:.12} {branch}` lists all",
            text::count(total, "file")
        ));
    }
    Ok(())
}

/// What is in the worktree but not in its last commit, apart from caches.
async fn files_outside_the_commit(git: &Git, worktree: &Path) -> io::Result<Vec<String>> {
    let options =
        ["--no-renames", "--untracked-files=all", "--ignored=matching", "--ignore-submodules=all"];
    let status = git.run(&[&["status", "--porcelain", "-z"], &options[..]].concat()).await?;
    let mut names = Vec::new();
    for entry in git::entries(&status) {
        let name = name_in_status(entry);
        if !(entry.starts_with(b"!!") && is_in_cache(worktree, &name)) {
            names.push(name);
        }
    }
    Ok(names)
}

/// Whether `name` is in a folder that a tool can make again: Python's, or one with the tag that
/// Cargo, pytest, uv and others put in theirs.
fn is_in_cache(worktree: &Path, name: &str) -> bool {
    let mut folders = Path::new(name).ancestors().filter(|folder| folder.file_name().is_some());
    folders.any(|folder| {
        folder.ends_with("__pycache__") || worktree.join(folder).join("CACHEDIR.TAG").is_file()
    })
}

/// The name in an entry of `git status --porcelain -z --no-renames`.
pub fn name_in_status(entry: &[u8]) -> String {
    git::file_name(entry.get(3..).unwrap_or_default())
}

/// Removes a worktree that is all committed. Git checks that once more.
async fn remove(git: &Git, record: &mut WorktreeRecord, context: &StepContext) -> io::Result<()> {
    let _list_lock = context.lock_worktree_list().await?;
    // If this process dies halfway, the files that are gone must not be taken for the agent's work.
    let git_folder = record.git_folder.take();
    context.worktrees.save(record)?;
    let repository = git.moved_to(&record.repository);
    if let Err(error) =
        repository.run(&["worktree", "remove", &record.path.to_string_lossy()]).await
    {
        record.git_folder = git_folder;
        context.worktrees.save(record)?;
        return Err(error);
    }
    remove_empty_parents(&record.path);
    Ok(())
}

/// Removes whatever there is of a worktree that holds no work. Call it under the list's lock.
pub async fn discard(repository: &Git, path: &Path) -> io::Result<()> {
    // Twice, since a worktree is locked while Git makes it. This fails if Git doesn't know the path.
    let arguments = ["worktree", "remove", "--force", "--force", &path.to_string_lossy()];
    if repository.run(&arguments).await.is_err() {
        match std::fs::remove_dir_all(path) {
            Err(error) if !fs::is_absent(&error) => return Err(error),
            // Git refuses a folder that has lost its `.git`, but forgets one that is gone.
            Ok(()) => drop(repository.run(&arguments).await),
            Err(_) => {}
        }
    }
    remove_empty_parents(path);
    Ok(())
}

/// Removes `.skillgate/worktrees` with the last worktree, and `.skillgate` if that is all it had.
fn remove_empty_parents(worktree: &Path) {
    let Some(folder) = worktree.parent() else { return };
    let Ok(entries) = folder.read_dir() else { return };
    if entries.flatten().all(|entry| entry.file_name() == ".gitignore") {
        let _ = std::fs::remove_file(folder.join(".gitignore"));
        for empty in folder.ancestors().take(2) {
            let _ = std::fs::remove_dir(empty);
        }
    }
}
