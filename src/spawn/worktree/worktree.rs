//! A worktree that exists, and what the agent has changed in it.

use std::io;
use std::path::{Path, PathBuf};

use super::git::{self, Git};
use super::leftovers;
use super::steps::StepContext;
use crate::spawn::store::{WorktreeRecord, WorktreeStore};

/// The commit at which the last agent started. Git keeps such a ref with its one worktree.
const START: &str = "refs/worktree/skillgate-start";

/// A file's path from the top of the worktree, as Git has it.
pub type Name = Vec<u8>;

pub struct Worktree {
    pub git: Git,
    pub record: WorktreeRecord,
    /// The worktree's own Git folder.
    pub git_folder: PathBuf,
    store: WorktreeStore,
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
        Ok(Self {
            git: Git::in_worktree(&record.path, git_folder, context).await?,
            record: record.clone(),
            git_folder: git_folder.to_owned(),
            store: context.worktrees.clone(),
        })
    }

    /// For a command that reads or changes the list of worktrees.
    pub async fn with_list_lock(&self) -> io::Result<Git> {
        leftovers::lock_list(&self.git, &self.record, &self.store).await
    }

    pub fn path_of(&self, name: &[u8]) -> PathBuf {
        self.record.path.join(git::file_name(name))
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
        let (mut entries, mut commit, mut files) =
            (git::entries(&output), String::new(), Vec::new());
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
