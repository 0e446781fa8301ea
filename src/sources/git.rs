//! Fetching one commit with the user's own `git`, and reading its objects.
//!
//! The commit goes into a new bare repository and is never checked out. So no hook, filter,
//! attribute or line-ending setting has a part in the bytes that are read.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use super::url::{SCHEMES, Url};
use super::{digest, names};
use crate::platform::env::{self, Environment};
use crate::platform::process::NOWHERE;
use crate::util::text;

const MAX_DOWNLOAD_BYTES: u64 = 1 << 30;
const MAX_LISTING_BYTES: u64 = 64 << 20;
const MAX_MESSAGE_BYTES: u64 = 1 << 20;
const FETCHED_REF: &str = "refs/skillgate/fetched";
const ALL_REFS: [&str; 2] = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
/// These would point Git at the user's repository, as they do when a hook runs skillgate.
const REPOSITORY_VARIABLES: [&str; 11] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DEFAULT_HASH",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];
/// How Git says that a server won't send a commit by its id, or without its history.
const NEEDS_HISTORY: [&str; 3] = ["not our ref", "unadvertised object", "does not support shallow"];

/// Is told each of Git's lines of progress. Without one, Git is asked for none.
pub type Progress<'a> = Option<&'a dyn Fn(&str)>;

/// A bare repository for one fetch.
pub struct Repository {
    folder: PathBuf,
    protocols: String,
}

impl Repository {
    /// Fetches `reference`, or else the default branch, into the empty folder `scratch`. Returns
    /// the repository and the commit's id.
    pub fn fetch(
        url: &Url,
        reference: Option<&str>,
        scratch: &Path,
        environment: &Environment,
        progress: Progress<'_>,
    ) -> io::Result<(Self, String)> {
        let wanted = reference.unwrap_or("HEAD");
        names::check_ref(wanted).map_err(|why| io::Error::other(format!("the ref {why}")))?;
        let is_hex = wanted.len() >= 4 && digest::is_hex(&wanted.to_ascii_lowercase());
        let refspec = format!("+{wanted}:{FETCHED_REF}");
        let shallow = ["--depth=1"];

        let mut repository = Self::create(scratch, is_hex && wanted.len() == 64, environment)?;
        let mut fetched = repository.download(url, &shallow, &[&refspec], progress);
        if has_failed_with(&fetched, &["mismatched algorithms"]) {
            repository = Self::create(scratch, true, environment)?;
            fetched = repository.download(url, &shallow, &[&refspec], progress);
        }
        let mut name = FETCHED_REF;
        let is_no_branch = is_hex && has_failed_with(&fetched, &["couldn't find remote ref"]);
        if is_no_branch || has_failed_with(&fetched, &NEEDS_HISTORY) {
            if is_hex {
                name = wanted;
                fetched = repository.download(url, &[], &ALL_REFS, progress);
            } else {
                fetched = repository.download(url, &[], &[&refspec], progress);
            }
        }
        fetched?;
        let peeled = format!("{name}^{{commit}}");
        let found = run(repository.command().args(["rev-parse", "--verify", "--quiet", &peeled]));
        let commit = found.map_err(|_| io::Error::other(format!("it has no commit {wanted}")))?;
        Ok((repository, commit))
    }

    fn create(scratch: &Path, is_sha256: bool, environment: &Environment) -> io::Result<Self> {
        // The user may allow fewer transports than we do.
        let mut protocols = SCHEMES.to_vec();
        if let Some(allowed) = environment.for_child(env::GIT_ALLOW_PROTOCOL.name()) {
            protocols.retain(|ours| allowed.to_string_lossy().split(':').any(|it| it == *ours));
        }
        let folder = scratch.join(if is_sha256 { "sha256.git" } else { "sha1.git" });
        std::fs::create_dir_all(&folder)?;
        let repository = Self { folder, protocols: protocols.join(":") };
        let mut init = repository.command();
        init.args(["init", "--quiet", "--bare", "--template="]);
        run(init.env("GIT_DEFAULT_HASH", if is_sha256 { "sha256" } else { "sha1" }))?;
        Ok(repository)
    }

    fn command(&self) -> Command {
        let mut git = Command::new("git");
        for variable in REPOSITORY_VARIABLES {
            git.env_remove(variable);
        }
        git.env(env::GIT_ALLOW_PROTOCOL.name(), &self.protocols).env("LC_ALL", "C");
        git.env("GIT_NO_REPLACE_OBJECTS", "1").env("GIT_NO_LAZY_FETCH", "1");
        git.current_dir(&self.folder).arg("--git-dir").arg(&self.folder);
        let no_hooks = format!("core.hooksPath={NOWHERE}");
        for setting in [&no_hooks, "gc.auto=0", "maintenance.auto=false", "fetch.unpackLimit=1"] {
            git.args(["-c", setting]);
        }
        git.stdin(Stdio::null());
        git
    }

    fn download(
        &self,
        url: &Url,
        options: &[&str],
        refspecs: &[&str],
        progress: Progress<'_>,
    ) -> io::Result<()> {
        let mut git = self.command();
        if url.has_credentials() {
            // Git would hand them to the user's credential helper to keep.
            git.args(["-c", "credential.helper="]);
        }
        git.args(["fetch", "--no-tags", "--no-recurse-submodules", "--update-shallow"]);
        git.args(options).arg(if progress.is_some() { "--progress" } else { "--no-progress" });
        git.arg("--").arg(url.with_credentials()).args(refspecs);
        // A pipe could be held open by an SSH connection that outlives Git.
        let messages = self.folder.join("messages");
        git.stdout(Stdio::null()).stderr(File::create(&messages)?);
        let mut child = Running::start(&mut git)?;
        let mut pause = Duration::from_millis(2);
        loop {
            let status = child.0.try_wait()?;
            if size_of(&self.folder) > MAX_DOWNLOAD_BYTES {
                return Err(io::Error::other("the download is larger than the limit of 1 GiB"));
            }
            match (status, progress) {
                (Some(status), _) if status.success() => return Ok(()),
                (Some(_), _) => return Err(failure(&url.redact(&finished_lines(&messages)?))),
                (None, Some(show)) => {
                    let lines = finished_lines(&messages)?;
                    let last = lines.trim_end().rsplit(['\r', '\n']).next().unwrap_or_default();
                    show(&url.redact(last));
                }
                (None, None) => {}
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(100));
        }
    }

    /// What `git ls-tree` says of every file, link and submodule of `commit`.
    pub fn list(&self, commit: &str) -> io::Result<Vec<u8>> {
        let mut git = self.command();
        git.args(["ls-tree", "-r", "-z", "--long", commit]);
        let mut child = Running::start(git.stdout(Stdio::piped()).stderr(Stdio::null()))?;
        let mut listing = Vec::new();
        child.output()?.take(MAX_LISTING_BYTES + 1).read_to_end(&mut listing)?;
        if listing.len() as u64 > MAX_LISTING_BYTES {
            return Err(io::Error::other("its list of files is larger than the limit of 64 MiB"));
        }
        if !child.0.wait()?.success() {
            return Err(io::Error::other("Git can't list its files"));
        }
        Ok(listing)
    }

    pub fn blobs(&self) -> io::Result<Blobs> {
        let mut git = self.command();
        git.args(["cat-file", "--batch"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = Running::start(git.stderr(Stdio::null()))?;
        Ok(Blobs { output: BufReader::new(child.output()?), child })
    }
}

/// One Git process that gives the bytes of any number of files.
pub struct Blobs {
    child: Running,
    output: BufReader<ChildStdout>,
}

impl Blobs {
    /// The bytes of the blob `id`, which the listing gave with its `size`.
    pub fn read(&mut self, id: &str, size: u64) -> io::Result<Vec<u8>> {
        let unreadable = || io::Error::other(format!("Git can't read the object {id}"));
        let input = self.child.0.stdin.as_mut().ok_or_else(unreadable)?;
        input.write_all(format!("{id}\n").as_bytes()).map_err(|_| unreadable())?;
        let mut heading = String::new();
        self.output.read_line(&mut heading)?;
        if heading != format!("{id} blob {size}\n") {
            return Err(unreadable());
        }
        let mut bytes = Vec::new();
        (&mut self.output).take(size + 1).read_to_end(&mut bytes)?;
        if bytes.pop() != Some(b'\n') || bytes.len() as u64 != size {
            return Err(unreadable());
        }
        Ok(bytes)
    }
}

/// A child that is ended when it is dropped. It stays in our process group, so that it can ask for
/// a password at the terminal.
struct Running(Child);

impl Running {
    fn start(git: &mut Command) -> io::Result<Self> {
        git.spawn().map(Self).map_err(|error| not_started(&error))
    }

    fn output(&mut self) -> io::Result<ChildStdout> {
        self.0.stdout.take().ok_or_else(|| io::Error::other("Git's output is not piped"))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Runs a command that uses no network, and returns its output.
fn run(git: &mut Command) -> io::Result<String> {
    let output = git.output().map_err(|error| not_started(&error))?;
    if !output.status.success() {
        return Err(failure(&String::from_utf8_lossy(&output.stderr)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn not_started(error: &io::Error) -> io::Error {
    io::Error::other(format!("`git` can't be started ({error}); install Git"))
}

/// An error with the last lines that Git wrote, other than those of progress.
fn failure(messages: &str) -> io::Error {
    let lines = messages.lines().filter(|line| !line.is_empty() && !line.contains('\r'));
    let mut last: Vec<_> = lines.rev().take(12).map(|line| text::clip(line, 400)).collect();
    last.reverse();
    io::Error::other(format!("Git failed:\n  {}", last.join("\n  ")))
}

fn has_failed_with(result: &io::Result<()>, phrases: &[&str]) -> bool {
    let Err(error) = result else { return false };
    phrases.iter().any(|phrase| error.to_string().contains(phrase))
}

/// The start of a file, up to its last line break. Half a line could hold half a password.
fn finished_lines(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_MESSAGE_BYTES).read_to_end(&mut bytes)?;
    bytes.truncate(memchr::memrchr2(b'\r', b'\n', &bytes).map_or(0, |index| index + 1));
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn size_of(folder: &Path) -> u64 {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    entries.filter_map(|entry| entry.metadata().ok()).map(|metadata| metadata.len()).sum()
}
