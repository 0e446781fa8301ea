//! Running `git` so that it starts no other program, asks nothing and uses no network.
//!
//! Approval doesn't cover the hooks and filters that Git's configuration names, and an agent can
//! change the scripts behind them, so all of them are switched off.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{StepContext, TIMEOUT, leftovers};
use crate::git::{self, Purpose};
use crate::platform::path::PathExt;
use crate::platform::process::{self, NOWHERE};
use crate::spawn::child::{ChildEnd, ChildLimits, ChildProcess};
use crate::spawn::store::{WorktreeRecord, WorktreeStore};
use crate::util::redact;
use crate::util::text::{self, quote};

const MAX_OUTPUT_BYTES: u64 = 256 << 20;
const MAX_MESSAGE_BYTES: usize = 700;
/// How long a `git` may go on after a cancel, or the death of this process. SIGTERM comes second,
/// since it leaves a lock if it arrives just as Git takes one.
const TIME_TO_FINISH: Duration = Duration::from_secs(2);
const EMPTY_VARIABLE: &str = "SKILLGATE_EMPTY";
const FIXED_SETTINGS: [&str; 9] = [
    // Other spawns take the same locks, and Git waits only 100 ms for one.
    "core.filesRefLockTimeout=1000",
    "reftable.lockTimeout=1000",
    // The reflog tells which commits an agent has made.
    "core.logAllRefUpdates=true",
    "core.splitIndex=false",
    "core.ignoreStat=false",
    "core.safecrlf=false",
    "log.showSignature=false",
    "maintenance.auto=false",
    "submodule.recurse=false",
];
const DEFAULT_IDENTITY: [(&str, &str); 2] =
    [("user.name", "skillgate"), ("user.email", "skillgate@localhost")];

/// Git, in one repository or worktree.
#[derive(Clone)]
pub struct Git {
    pub context: StepContext,
    folder: PathBuf,
    /// The options that say which repository is meant, unless Git is to find it from `folder`.
    location: Vec<String>,
    /// The options that override this repository's configuration.
    overrides: Vec<String>,
    /// The index that is used in place of the worktree's own.
    index: Option<PathBuf>,
    /// The keys of the filters' configuration, such as `filter.lfs.clean`. All are switched off.
    pub filter_keys: BTreeSet<String>,
    pub may_be_sparse: bool,
}

impl Git {
    /// In the user's checkout that `folder` is in.
    pub async fn in_checkout(folder: &Path, context: &StepContext) -> io::Result<Self> {
        Self::open(folder, Vec::new(), context).await
    }

    /// In the repository whose Git folder is `repository`, for commands that need no checkout.
    pub async fn in_repository(repository: &Path, context: &StepContext) -> io::Result<Self> {
        Self::open(repository, vec![git_folder_option(repository)], context).await
    }

    /// The same overrides, for a command that acts on this worktree from outside.
    pub fn moved_to(&self, repository: &Path) -> Self {
        let location = vec![git_folder_option(repository)];
        Self { folder: repository.to_owned(), location, ..self.clone() }
    }

    /// The same repository, with `folder` in place of the worktree's files.
    pub fn with_files(&self, folder: &Path) -> Self {
        let mut git = Self { folder: folder.to_owned(), ..self.clone() };
        git.location.push(format!("--work-tree={}", folder.text()));
        git
    }

    pub fn with_index(&self, index: PathBuf) -> Self {
        Self { index: Some(index), ..self.clone() }
    }

    /// Waits until nobody else is adding or removing a worktree, and keeps them from it for as long
    /// as the result lives. A command that reads the list of worktrees fails on a half-made one.
    pub async fn with_list_lock(&self, record: &WorktreeRecord) -> io::Result<Self> {
        let context = self.context.with_lock(WorktreeStore::try_lock_list).await?;
        leftovers::remove_torn_entries(&record.repository, &context.worktrees)?;
        Ok(Self { context, ..self.clone() })
    }

    async fn open(folder: &Path, location: Vec<String>, context: &StepContext) -> io::Result<Self> {
        let mut git = Self {
            context: context.clone(),
            folder: folder.to_owned(),
            location,
            overrides: Vec::new(),
            index: None,
            filter_keys: BTreeSet::new(),
            may_be_sparse: false,
        };
        let listing = git.text(&["config", "--list", "--name-only", "-z"]).await?;
        git.override_configuration(&listing.split_terminator('\0').collect());
        Ok(git)
    }

    fn override_configuration(&mut self, keys: &BTreeSet<&str>) {
        let mut emptied = BTreeSet::new();
        for key in keys {
            let Some((section, rest)) = key.split_once('.') else { continue };
            let Some((name, _)) = rest.rsplit_once('.') else { continue };
            if section == "filter" {
                self.filter_keys.insert((*key).to_owned());
                let parts = ["clean", "smudge", "process", "required"];
                emptied.extend(parts.map(|part| format!("filter.{name}.{part}")));
            } else if section == "hook" {
                emptied.insert(format!("hook.{name}.enabled"));
            }
        }
        // Unlike `-c`, this option allows a `=` in the key.
        for key in emptied {
            self.overrides.push(format!("--config-env={key}={EMPTY_VARIABLE}"));
        }
        for (key, value) in DEFAULT_IDENTITY {
            if !keys.contains(key) {
                self.overrides.extend(["-c".to_owned(), format!("{key}={value}")]);
            }
        }
        self.may_be_sparse = keys.contains("core.sparsecheckout");
    }

    /// The output of a command that must succeed.
    pub async fn run(&self, arguments: &[&str]) -> io::Result<Vec<u8>> {
        self.run_with_input(arguments, Vec::new()).await
    }

    /// As [`Self::run`], as text without the last line break.
    pub async fn text(&self, arguments: &[&str]) -> io::Result<String> {
        to_text(self.run(arguments).await?)
    }

    /// As [`Self::text`], for a command that says "no" with exit code 1.
    pub async fn ask(&self, arguments: &[&str]) -> io::Result<Option<String>> {
        self.ask_with_input(arguments, Vec::new()).await?.map(to_text).transpose()
    }

    pub async fn ask_with_input(
        &self,
        arguments: &[&str],
        input: Vec<u8>,
    ) -> io::Result<Option<Vec<u8>>> {
        let (end, output, child) = self.run_to_end(arguments, input).await?;
        match end {
            ChildEnd::Exited(status) if status.success() => Ok(Some(output)),
            ChildEnd::Exited(status) if status.code() == Some(1) => Ok(None),
            _ => Err(failure(arguments[0], &end, &child)),
        }
    }

    pub async fn run_with_input(&self, arguments: &[&str], input: Vec<u8>) -> io::Result<Vec<u8>> {
        let (end, output, child) = self.run_to_end(arguments, input).await?;
        match end {
            ChildEnd::Exited(status) if status.success() => Ok(output),
            _ => Err(failure(arguments[0], &end, &child)),
        }
    }

    /// The entries of `git status`, each with two letters and a space before its name.
    pub async fn status(&self, options: &[&str]) -> io::Result<Vec<u8>> {
        self.run(&[&["status", "--porcelain", "-z", "--no-renames"], options].concat()).await
    }

    /// Runs `git update-index` with `options` on each of `names`.
    pub async fn update_index(
        &self,
        options: &[&str],
        names: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> io::Result<()> {
        let input = to_entries(names);
        if !input.is_empty() {
            let arguments = [&["update-index"], options, &["-z", "--stdin"]].concat();
            self.run_with_input(&arguments, input).await?;
        }
        Ok(())
    }

    /// The id of the object that `name` stands for, if there is one.
    pub async fn resolve(&self, name: &str) -> io::Result<Option<String>> {
        self.ask(&["rev-parse", "--quiet", "--verify", name]).await
    }

    /// Whether the history of the commit `later` has `commit`.
    pub async fn contains(&self, later: &str, commit: &str) -> io::Result<bool> {
        if later == commit {
            return Ok(true);
        }
        Ok(self.ask(&["merge-base", "--is-ancestor", commit, later]).await?.is_some())
    }

    /// The branch that is checked out, unless `HEAD` is detached.
    pub async fn current_branch(&self) -> io::Result<Option<String>> {
        self.ask(&["symbolic-ref", "--quiet", "--short", "HEAD"]).await
    }

    async fn run_to_end(
        &self,
        arguments: &[&str],
        input: Vec<u8>,
    ) -> io::Result<(ChildEnd, Vec<u8>, ChildProcess)> {
        self.context.check_not_cancelled()?;
        let StepContext { server, locks, is_cancelled, .. } = &self.context;
        let mut command = git::command(Purpose::Worktree, &self.folder, &server.environment)?;
        command.env(EMPTY_VARIABLE, "");
        if let Some(index) = &self.index {
            command.env("GIT_INDEX_FILE", &*index.text());
        }
        command.arg("-c").arg(format!("core.hooksPath={NOWHERE}"));
        for setting in FIXED_SETTINGS {
            command.args(["-c", setting]);
        }
        command.args(&self.overrides).args(&self.location).args(arguments);

        let limits = ChildLimits {
            timeout: TIMEOUT,
            max_output_bytes: MAX_OUTPUT_BYTES,
            time_to_finish: TIME_TO_FINISH,
        };
        let locks: Vec<&File> = locks.iter().map(AsRef::as_ref).collect();
        let started =
            ChildProcess::start(&mut command, limits, &locks, &server.poller, server.clock);
        let mut child = started.map_err(|error| {
            let folder = self.folder.text();
            io::Error::other(format!("`git` can't be started in {folder}: {error}"))
        })?;
        let (end, output) = child.run_to_end(input, || is_cancelled.get(), TIME_TO_FINISH).await;
        Ok((end, output, child))
    }
}

/// The entries of an output that was asked for with `-z`.
pub fn entries(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|entry| !entry.is_empty())
}

/// The input for a command that reads `names` with `-z`.
pub fn to_entries(names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    names.into_iter().flat_map(|name| [name.as_ref(), b"\0"].concat()).collect()
}

/// The fields and the name in an entry of `git ls-tree -z` or `git ls-files -z --stage`.
pub fn split_entry(entry: &[u8]) -> (Vec<&str>, &[u8]) {
    let mut parts = entry.splitn(2, |byte| *byte == b'\t');
    let fields = str::from_utf8(parts.next().unwrap_or_default()).unwrap_or_default();
    (fields.split(' ').collect(), parts.next().unwrap_or_default())
}

/// A file's name as text. One that isn't UTF-8 is quoted and has `\x` escapes, so that it can't be
/// taken for another.
pub fn file_name(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(name) => name.to_owned(),
        Err(_) => format!("\"{}\"", bytes.escape_ascii()),
    }
}

/// The first few of `names`, for a warning.
pub fn some_of(names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    const SHOWN: usize = 5;
    let names: Vec<_> = names.into_iter().collect();
    let shown = names.iter().take(SHOWN).map(|name| quote(&file_name(name.as_ref())));
    let shown = shown.collect::<Vec<_>>().join(", ");
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        rest => format!("{shown} and {rest} more"),
    }
}

fn git_folder_option(git_folder: &Path) -> String {
    format!("--git-dir={}", git_folder.text())
}

fn to_text(output: Vec<u8>) -> io::Result<String> {
    let text = String::from_utf8(output)
        .map_err(|_| io::Error::other("Git printed a path or a name that isn't UTF-8"))?;
    Ok(text.strip_suffix('\n').unwrap_or(&text).to_owned())
}

fn failure(command: &str, end: &ChildEnd, child: &ChildProcess) -> io::Error {
    let cause = match end {
        ChildEnd::Exited(status) => process::describe(*status),
        ChildEnd::TimedOut => format!("took over {} s", TIMEOUT.as_secs()),
        ChildEnd::Cancelled => "was cancelled".to_owned(),
        _ => format!("printed over {} MiB", MAX_OUTPUT_BYTES >> 20),
    };
    // Git names the cause first, such as the path of a lock, and then gives advice at length.
    let stderr = redact::text(&child.stderr()).into_owned();
    let is_cause = |line: &&str| line.starts_with("fatal: ") || line.starts_with("error: ");
    let message = match stderr.lines().find(is_cause) {
        Some(line) => Some(text::clip(line, MAX_MESSAGE_BYTES).into_owned()),
        None => child.stderr_tail(),
    };
    io::Error::other(match message {
        Some(message) => format!("`git {command}` {cause}: {message}"),
        None => format!("`git {command}` {cause}"),
    })
}

/// The commit at which the last agent started. Git keeps such a ref with its one worktree.
const START: &str = "refs/worktree/skillgate-start";

/// A file's path from the top of the worktree, as Git has it.
pub type Name = Vec<u8>;

pub struct Worktree {
    pub git: Git,
    pub record: WorktreeRecord,
    /// The worktree's own Git folder.
    pub git_folder: PathBuf,
}

/// A file that a commit adds or changes.
pub struct CommittedFile {
    pub commit: String,
    pub name: Name,
    pub is_link: bool,
    pub blob: String,
}

impl Worktree {
    pub async fn open(
        record: &WorktreeRecord,
        git_folder: &Path,
        context: &StepContext,
    ) -> io::Result<Self> {
        // Its `.git` file isn't trusted: were that deleted, Git would find the user's checkout above it.
        let work_tree = format!("--work-tree={}", record.path.text());
        let git = Git::open(&record.path, vec![git_folder_option(git_folder), work_tree], context)
            .await?;
        Ok(Self { git, record: record.clone(), git_folder: git_folder.to_owned() })
    }

    /// For a command that reads or changes the list of worktrees.
    pub async fn with_list_lock(&self) -> io::Result<Git> {
        self.git.with_list_lock(&self.record).await
    }

    pub fn path_of(&self, name: &[u8]) -> PathBuf {
        self.record.path.join(file_name(name))
    }

    /// Notes that what is committed so far isn't the next agent's.
    pub async fn mark_start(&self) -> io::Result<()> {
        self.git.run(&["update-ref", START, "HEAD"]).await.map(drop)
    }

    /// The commit at which the last agent started.
    pub async fn start(&self) -> io::Result<String> {
        Ok(self.git.resolve(START).await?.unwrap_or_else(|| self.record.base.clone()))
    }

    /// The files that `commits` add or change. For a merge, those that no parent has.
    pub async fn files_of(&self, commits: &[&str]) -> io::Result<Vec<CommittedFile>> {
        if commits.is_empty() {
            return Ok(Vec::new());
        }
        let arguments =
            ["diff-tree", "--stdin", "--raw", "-r", "-z", "-c", "--root", "--no-renames"];
        let input = commits.join("\n") + "\n";
        let output = self.git.run_with_input(&arguments, input.into_bytes()).await?;
        let (mut entries, mut commit, mut files) = (entries(&output), String::new(), Vec::new());
        while let Some(entry) = entries.next() {
            let line = String::from_utf8_lossy(entry);
            // A file has a colon for each parent, then the modes and then the blobs, the new ones last.
            let parents = line.bytes().take_while(|byte| *byte == b':').count();
            if parents == 0 {
                line.trim().clone_into(&mut commit);
                continue;
            }
            let fields: Vec<&str> = line[parents..].split(' ').collect();
            let name = entries.next().unwrap_or_default().to_vec();
            if let (Some(&mode), Some(&blob)) = (fields.get(parents), fields.get(2 * parents + 1))
                && !matches!(mode, "000000" | "160000")
            {
                let (commit, is_link) = (commit.clone(), mode == "120000");
                files.push(CommittedFile { commit, name, is_link, blob: blob.to_owned() });
            }
        }
        Ok(files)
    }
}
