//! Finishing with a worktree: committing, reporting what changed, and removing it unless it holds
//! something that the branch doesn't.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use serde_json::json;

use super::git::{self, Git, Worktree};
use super::{StepContext, commit, filters, leftovers};
use crate::platform::path::PathExt;
use crate::spawn::store::{SpawnRecord, UNCLEARED, UNCOMMITTED, WorktreeLock, WorktreeRecord};
use crate::util::text;

const MAX_LISTED_FILES: usize = 100;
/// As JSON. The list must fit one page of a result, beside the agent's answer.
const MAX_LISTED_BYTES: usize = 4 << 10;

/// What became of a worktree.
pub struct Closed {
    lock: WorktreeLock,
    /// Whether nothing is left to do. Otherwise a recovery tries again.
    is_finished: bool,
    branch: Option<String>,
    changed_files: Vec<String>,
    warnings: Vec<String>,
}

impl Closed {
    pub fn add_to(&self, record: &mut SpawnRecord) {
        record.branch.clone_from(&self.branch);
        record.changed_files.clone_from(&self.changed_files);
        record.warnings.retain(|old| {
            !old.starts_with(UNCOMMITTED)
                && !old.starts_with(UNCLEARED)
                && !self.warnings.contains(old)
        });
        // These come first, since a page that is short of room drops the last warnings.
        record.warnings.splice(..0, self.warnings.iter().cloned());
    }

    /// Lets go of the worktree. It stays marked as unfinished unless the spawn's record has all this.
    pub fn release(self, is_record_saved: bool) {
        if self.is_finished && is_record_saved {
            self.lock.finish();
        }
    }
}

/// No agent may be running in the worktree.
pub async fn close(mut record: WorktreeRecord, lock: WorktreeLock, context: StepContext) -> Closed {
    let (changed_files, warnings) = Default::default();
    let mut closed = Closed { lock, is_finished: false, branch: None, changed_files, warnings };
    match try_close(&mut record, &mut closed, &context).await {
        Ok(()) => closed.is_finished = true,
        Err(error) => {
            let error = leftovers::name_shared_lock(error, &record.repository);
            let warning = if record.git_folder.is_some() && record.path.exists() {
                format!("{}. The last try failed: {error}", record.uncommitted_warning())
            } else {
                closed.is_finished = !record.repository.exists();
                let id = &record.spawn_id;
                format!("{UNCLEARED}, and `skillgate spawns show {id}` tries again: {error}")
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
    let context = &context.with_lock(|store| store.try_lock_for_git(&record.id)).await?;
    leftovers::remove_own_locks(record, context).await;
    let repository = Git::in_repository(&record.repository, context).await?;
    if let Some(git_folder) = record.git_folder.clone().filter(|_| record.path.exists()) {
        let worktree = Worktree::open(record, &git_folder, context).await?;
        filters::trust_index(&worktree).await?;
        let mut kept = commit::commit_all(&worktree, &mut closed.warnings).await?;
        report_branch(&repository, record, closed).await?;
        kept.extend(files_outside_the_commit(&worktree).await?);
        if !kept.is_empty() {
            let reason = prepare_for_user(&worktree, kept).await?;
            return keep(&worktree, &reason, closed).await;
        }
        if let Some(reason) = remove(&worktree, record).await? {
            return keep(&worktree, &reason, closed).await;
        }
    } else {
        if let Some(git_folder) = &record.git_folder {
            let warning = "the worktree was deleted, with whatever the agent hadn't committed";
            closed.warnings.push(warning.to_owned());
            if git_folder.exists() {
                let git = Git::in_repository(git_folder, context).await?;
                commit::keep_last_commits(&git, record, &mut closed.warnings).await?;
            }
        }
        let locked = repository.with_list_lock(record).await?;
        leftovers::discard(&locked, record).await?;
        drop(locked);
        report_branch(&repository, record, closed).await?;
    }
    delete_empty_branch(&repository, record).await
}

/// Checks the branch out if any of the `kept` files has a filter: the user is to commit those in
/// the worktree, and that commit must outlast it. Returns why the worktree is kept.
async fn prepare_for_user(worktree: &Worktree, kept: BTreeSet<String>) -> io::Result<String> {
    let names: Vec<_> = kept.iter().map(|name| name.clone().into_bytes()).collect();
    let filtered = filters::filters_of(worktree, &worktree.start().await?, &names).await?;
    if !filtered.is_empty() {
        let branch = worktree.record.branch();
        // Git refuses if the user has the branch checked out. The warning holds either way.
        let arguments = ["switch", "--quiet", "--no-overwrite-ignore", &branch];
        let _ = worktree.with_list_lock().await?.run(&arguments).await;
    }
    // Only its filter can tell whether such a file differs from its last commit.
    let tracked = filters::in_index(&worktree.git).await?;
    let is_in_doubt = names.iter().any(|name| tracked.contains_key(name));
    let state = if is_in_doubt { "may have uncommitted changes" } else { "aren't committed" };
    Ok(format!("it has files that {state}: {}", git::some_of(&kept)))
}

/// Leaves the worktree to the user. Its branch stays too, even without a commit, for theirs.
async fn keep(worktree: &Worktree, reason: &str, closed: &mut Closed) -> io::Result<()> {
    filters::hide_stored_files(worktree).await?;
    let (path, branch) = (worktree.record.path.text(), worktree.record.branch());
    let warning = format!(
        "the worktree {path} is kept, since {reason}. Copy out what you need, or commit it there after `git switch {branch}`; `git worktree remove --force` then deletes the rest"
    );
    closed.warnings.insert(0, warning);
    closed.branch = Some(branch);
    Ok(())
}

/// Deletes a new branch that got no commit, unless the user has turned to it.
async fn delete_empty_branch(repository: &Git, record: &WorktreeRecord) -> io::Result<()> {
    let (branch_ref, base) = (record.branch_ref(), &record.base);
    if !record.is_branch_new || repository.resolve(&branch_ref).await?.as_ref() != Some(base) {
        return Ok(());
    }
    let locked = repository.with_list_lock(record).await?;
    // This changes nothing, but is refused for a branch that is checked out, rebased or bisected.
    // `git branch --delete` would be too, but it rewrites the user's configuration.
    match locked.run(&["branch", "--force", &record.branch(), base]).await {
        Ok(_) => locked.run(&["update-ref", "-d", &branch_ref, base]).await.map(drop),
        Err(error) if error.to_string().contains("force update") => Ok(()),
        Err(error) => Err(error),
    }
}

/// Fills in the branch and its files, unless it is new and got no commit.
async fn report_branch(git: &Git, record: &WorktreeRecord, closed: &mut Closed) -> io::Result<()> {
    let (branch, base) = (record.branch(), &record.base);
    let Some(tip) = git.resolve(&record.branch_ref()).await? else { return Ok(()) };
    if record.is_branch_new && tip == *base {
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
async fn files_outside_the_commit(worktree: &Worktree) -> io::Result<BTreeSet<String>> {
    let (git, top) = (&worktree.git, &worktree.record.path);
    let status = git
        .status(&["--untracked-files=all", "--ignored=matching", "--ignore-submodules=all"])
        .await?;
    let mut names = BTreeSet::new();
    for entry in git::entries(&status) {
        let name = git::file_name(entry.get(3..).unwrap_or_default());
        if !(entry.starts_with(b"!!") && is_cache(top, Path::new(&name))) {
            names.insert(name);
        }
    }
    // Git doesn't mention a repository in a folder that has committed files.
    let folders = git.run(&["ls-tree", "-r", "-d", "-z", "--name-only", "HEAD"]).await?;
    for folder in git::entries(&folders) {
        let name = format!("{}/.git", git::file_name(folder));
        if top.join(&name).exists() {
            names.insert(name);
        }
    }
    if top.join(".git").is_dir() {
        names.insert(".git".to_owned());
    }
    Ok(names)
}

/// Whether `name` has only what Python or one of its tools makes again. A `CACHEDIR.TAG` alone
/// doesn't show that: reports are often written to a build's folder.
fn is_cache(top: &Path, name: &Path) -> bool {
    let has_part = |wanted: &[&str]| {
        let mut folders = name.parent().into_iter().flatten();
        folders.position(|folder| wanted.iter().any(|wanted| folder == *wanted))
    };
    let path = top.join(name);
    if path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
        return path.read_dir().is_ok_and(|mut entries| {
            entries.all(|entry| entry.is_ok_and(|it| is_cache(top, &name.join(it.file_name()))))
        });
    }
    if let Some(position) = has_part(&[".pytest_cache", ".mypy_cache", ".ruff_cache"]) {
        let is_in_subfolder = name.iter().count() > position + 2;
        let own_files = [".gitignore", "CACHEDIR.TAG", "README.md", "missing_stubs"];
        return is_in_subfolder || own_files.iter().any(|own| name.ends_with(own));
    }
    name.ends_with("CACHEDIR.TAG")
        || (has_part(&["__pycache__"]).is_some() && name.extension().is_some_and(|it| it == "pyc"))
}

/// Removes a worktree that is all committed. Git checks that once more, and if it keeps the
/// worktree, this returns why.
async fn remove(worktree: &Worktree, record: &mut WorktreeRecord) -> io::Result<Option<String>> {
    // Git would refuse these too, but a recovery of the step below wouldn't ask it.
    for (name, reason) in [("modules", "it has had submodules"), ("locked", "it is locked")] {
        if worktree.git_folder.join(name).exists() {
            return Ok(Some(reason.to_owned()));
        }
    }
    let locked = worktree.with_list_lock().await?.moved_to(&record.repository);
    // If this process dies halfway, the files that are gone must not be taken for the agent's work.
    let git_folder = record.git_folder.take();
    locked.context.worktrees.save(record)?;
    if let Err(error) = locked.run(&["worktree", "remove", &record.path.to_string_lossy()]).await {
        record.git_folder = git_folder;
        locked.context.worktrees.save(record)?;
        return Ok(Some(error.to_string()));
    }
    leftovers::remove_empty_parents(&record.path);
    Ok(None)
}
