//! Making a worktree ready for an agent: a new one, or the one of the spawn that it resumes.

use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::git::{self, Git, Worktree};
use super::{StepContext, commit, filters, history, leftovers};
use crate::error::{CallError, ErrorKind};
use crate::platform::path::PathExt;
use crate::spawn::store::WorktreeRecord;

/// Worktrees are inside the project, because agents' programs trust a folder by its place.
const FOLDER: [&str; 2] = [".skillgate", "worktrees"];

/// The spawn that a worktree is wanted for.
pub struct WorktreeRequest {
    pub id: String,
    pub spawn_id: String,
    pub root: PathBuf,
    pub commit_message: String,
}

/// Where an agent works.
#[derive(Default)]
pub struct Workplace {
    /// The project's folder, in the worktree if the agent has one.
    pub folder: PathBuf,
    /// For the agent's environment.
    pub variables: Vec<(&'static str, String)>,
    pub warnings: Vec<String>,
}

/// Refuses a project that can't have a worktree, as far as that shows without running Git.
pub fn check_repository(root: &Path) -> Result<(), CallError> {
    if root.ancestors().any(|folder| folder.join(".git").exists()) {
        return Ok(());
    }
    Err(refusal(&io::Error::other("the project isn't in a Git repository; leave out `isolation`")))
}

pub fn refusal(cause: &io::Error) -> CallError {
    CallError::new(ErrorKind::WorktreeUnavailable, format!("No worktree can be made: {cause}"))
}

/// The caller must hold the worktree's lock, and close the worktree even if this fails. It
/// `is_unfinished` if the work of the last spawn in it is still to be committed.
pub async fn open(
    request: Rc<WorktreeRequest>,
    is_unfinished: bool,
    context: StepContext,
) -> io::Result<Workplace> {
    let context = context.with_lock(|store| store.try_lock_for_git(&request.id)).await?;
    let checkout = Git::in_checkout(&request.root, &context).await?;
    let Some(head) = checkout.resolve("HEAD").await? else {
        return Err(io::Error::other("the repository has no commit yet; make one first"));
    };
    let mut record = match context.worktrees.load(&request.id)? {
        Some(record) => record,
        None => new_record(&request, &checkout).await?,
    };
    if is_unfinished {
        leftovers::remove_own_locks(&record, &context).await;
    }
    let mut warnings = Vec::new();
    let tip = checkout.resolve(&record.branch_ref()).await?;
    record.spawn_id.clone_from(&request.spawn_id);
    record.message.clone_from(&request.commit_message);

    let kept_git_folder = record.git_folder.clone().filter(|_| record.path.exists());
    let is_new = kept_git_folder.is_none();
    // A branch without commits is there only for as long as its worktree is kept.
    let is_still_empty = !is_new && record.is_branch_new && tip.as_ref() == Some(&record.base);
    record.is_branch_new = tip.is_none() || is_still_empty;
    let has_new_start = is_new || !is_unfinished;
    if has_new_start {
        if let Some(tip) = &tip {
            record.base = base_of_resumed_branch(&checkout, tip, &record.base, &head).await?;
        } else {
            record.base = head;
            warnings.extend(uncommitted_changes_warning(&checkout).await?);
        }
    }
    let worktree = if let Some(git_folder) = kept_git_folder {
        // A switch that stopped halfway would mix with the work that is here.
        let context = StepContext { is_cancelled: Rc::default(), ..context.clone() };
        let worktree = Worktree::open(&record, &git_folder, &context).await?;
        filters::trust_index(&worktree).await?;
        if tip.is_none() && has_new_start {
            start_again(&worktree, &mut warnings).await?;
        } else {
            return_to_branch(&worktree, tip.as_deref()).await?;
        }
        worktree
    } else {
        let added = add(&mut record, &context).await;
        added.map_err(|error| leftovers::name_shared_lock(error, &record.repository))?
    };
    if has_new_start {
        worktree.mark_start().await?;
    }
    let used_filters = filters::hide_stored_files(&worktree).await?;
    if is_new && !used_filters.is_empty() {
        warnings.push(format!(
            "Git's filters aren't run, so the agent saw the files of these as they are stored: {}",
            git::some_of(&used_filters)
        ));
    }

    let folder: PathBuf = record.path.join(&record.subfolder).components().collect();
    if !folder.is_dir() {
        let name = &record.subfolder;
        return Err(io::Error::other(format!("the project's folder `{name}` isn't committed")));
    }
    context.worktrees.save(&record)?;
    let mut settings = filters::settings_for_agent(&worktree.git, used_filters);
    // Maintenance runs on after a commit, and leaves its lock if it is ended with the agent.
    settings.push("'maintenance.auto'='false'".to_owned());
    // This is how Git passes `-c` on. `GIT_CONFIG_KEY_0` may look like a secret to an agent's
    // program, and Git stops working if that is dropped.
    let variables = vec![("GIT_CONFIG_PARAMETERS", settings.join(" "))];
    Ok(Workplace { folder, variables, warnings })
}

async fn new_record(request: &WorktreeRequest, checkout: &Git) -> io::Result<WorktreeRecord> {
    let mut path = request.root.clone();
    for name in FOLDER {
        path.push(name);
        if path.is_symlink() {
            return Err(io::Error::other(format!("{} is a link; remove it", path.text())));
        }
    }
    let subfolder = checkout.text(&["rev-parse", "--show-prefix"]).await?;
    let repository = checkout.text(&["rev-parse", "--git-common-dir"]).await?;
    let repository = request.root.join(repository).resolve()?;
    Ok(WorktreeRecord::new(&request.id, path.join(&request.id), subfolder, repository))
}

/// The user may have merged or rebased the branch since, and what they have is no longer a change.
async fn base_of_resumed_branch(
    checkout: &Git,
    tip: &str,
    old_base: &str,
    head: &str,
) -> io::Result<String> {
    let mut arguments = vec!["merge-base", tip, head];
    if checkout.resolve(&format!("{old_base}^{{commit}}")).await?.is_some() {
        arguments.push(old_base);
    }
    Ok(checkout.ask(&arguments).await?.unwrap_or_else(|| head.to_owned()))
}

/// Moves a kept worktree whose branch the user has deleted to a new one, at the record's base.
async fn start_again(worktree: &Worktree, warnings: &mut Vec<String>) -> io::Result<()> {
    let (git, record) = (worktree.with_list_lock().await?, &worktree.record);
    // skillgate's own last move has no reason, so one that has is the user's.
    if let Some((last, reason)) = history::moves_of_head(&git).await?.first()
        && !reason.is_empty()
        && !git.contains(&record.base, last).await?
    {
        let keeper = commit::other_branch_with(&git, last, record).await?;
        warnings.push(format!(
            "the agent started from HEAD, without the worktree's commits on the branch `{keeper}`"
        ));
    }
    let branch = record.branch();
    let arguments =
        ["switch", "--quiet", "--no-overwrite-ignore", "--create", &branch, &record.base];
    git.run(&arguments).await.map_err(|error| {
        io::Error::other(format!(
            "the kept worktree {} can't go to your HEAD; move away its files that `git status --ignored` lists there. {error}",
            record.path.text()
        ))
    })?;
    git.run(&["symbolic-ref", "-m", history::NEW_START, "HEAD", &record.branch_ref()]).await?;
    Ok(())
}

/// Most worktrees that are kept have no branch checked out, so that the user can check it out.
async fn return_to_branch(worktree: &Worktree, tip: Option<&str>) -> io::Result<()> {
    if worktree.git.current_branch().await?.is_some() {
        return Ok(());
    }
    let (git, branch) = (worktree.with_list_lock().await?, &worktree.record.branch());
    if let Some(tip) = tip {
        if git.contains(tip, "HEAD").await? {
            git.run(&["switch", "--quiet", "--no-overwrite-ignore", branch]).await?;
        }
    } else {
        git.run(&["switch", "--quiet", "--create", branch]).await?;
    }
    Ok(())
}

/// Checks the record's branch out at its path.
async fn add(record: &mut WorktreeRecord, context: &StepContext) -> io::Result<Worktree> {
    let repository = Git::in_repository(&record.repository, context).await?;
    if record.path.exists() && context.worktrees.load(&record.id)?.is_none() {
        let path = record.path.text();
        return Err(io::Error::other(format!("{path} is in the way; move it")));
    }
    record.git_folder = None;
    context.worktrees.save(record)?;

    let locked = repository.with_list_lock(record).await?;
    // Git still lists a worktree whose folder the user deleted, and would refuse its path.
    leftovers::discard(&locked, record).await?;
    hide_folder_of(&record.path)?;
    let (path, branch) = (record.path.to_string_lossy(), record.branch());
    // The files follow once it is known which filters are configured for this worktree.
    let mut arguments = vec!["worktree", "add", "--quiet", "--no-checkout"];
    if record.is_branch_new {
        arguments.extend(["-b", &branch, &path, &record.base]);
    } else {
        arguments.extend([&*path, &branch]);
    }
    locked.run(&arguments).await?;
    drop(locked);

    let link = record.path.join(".git");
    let git_folder =
        repository.text(&["rev-parse", "--resolve-git-dir", &link.to_string_lossy()]).await?;
    let worktree = Worktree::open(record, Path::new(&git_folder), context).await?;
    worktree.git.run(&["reset", "--quiet", "--hard"]).await?;
    filters::backdate_stored_files(&worktree).await?;
    record.git_folder = Some(git_folder.into());
    Ok(worktree)
}

/// Creates the folder that `worktree` is to be in, and keeps it out of the user's `git status`.
fn hide_folder_of(worktree: &Path) -> io::Result<()> {
    let folder = worktree.parent().unwrap_or(worktree);
    let rules = folder.join(".gitignore");
    if rules.symlink_metadata().is_ok() {
        return Ok(());
    }
    std::fs::create_dir_all(folder)
        .and_then(|()| std::fs::write(rules, "*\n"))
        .map_err(|error| io::Error::other(format!("{} can't be written: {error}", folder.text())))
}

async fn uncommitted_changes_warning(checkout: &Git) -> io::Result<Option<String>> {
    let status =
        checkout.status(&["--untracked-files=normal", "--ignore-submodules=dirty"]).await?;
    let names: Vec<&[u8]> = git::entries(&status).filter_map(|entry| entry.get(3..)).collect();
    if names.is_empty() {
        return Ok(None);
    }
    Ok(Some(format!(
        "the agent started from HEAD, so it didn't see the uncommitted changes in your checkout: {}",
        git::some_of(&names)
    )))
}
