//! Running `git`. Every command line starts at [`command`], and its caller waits in its own way.

use std::io::{self, Read};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use crate::platform::env::Environment;
use crate::platform::program;

const MAX_OUTPUT_BYTES: u64 = 64 << 20;
const TIMEOUT: Duration = Duration::from_secs(10);

/// These would point Git at another repository, as they do when a hook runs skillgate, or change
/// what a path means.
const REMOVED_VARIABLES: [&str; 16] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DEFAULT_HASH",
    "GIT_DIR",
    "GIT_GLOB_PATHSPECS",
    "GIT_GRAFT_FILE",
    "GIT_ICASE_PATHSPECS",
    "GIT_INDEX_FILE",
    "GIT_LITERAL_PATHSPECS",
    "GIT_NAMESPACE",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];
/// What Git needs to find its own programs and the user's configuration.
const NEEDED_VARIABLES: [&str; 6] = [
    "PATH",
    "HOME",
    "XDG_CONFIG_HOME",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
];

/// What a `git` is run for, which decides what it may use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// To ask about the user's checkout. It has the user's variables, and no network.
    Question,
    /// To fetch a source. It has the user's variables and the network, and may ask for a password.
    Source,
    /// To work on an agent's worktree. It has only the variables that Git needs, and no network.
    Worktree,
}

/// `git`, to be started in `folder`.
pub fn command(purpose: Purpose, folder: &Path, environment: &Environment) -> io::Result<Command> {
    let program = program::locate("git", Path::new(""), environment);
    let program = program.ok_or_else(|| io::Error::other("`git` isn't on PATH; install Git"))?;
    let mut git = Command::new(program);
    git.current_dir(folder).stdin(Stdio::null());
    if purpose == Purpose::Worktree {
        environment.pass_to(git.env_clear(), NEEDED_VARIABLES);
    }
    for name in REMOVED_VARIABLES {
        git.env_remove(name);
    }
    // Git's messages are matched, and a partial clone would fetch what it lacks.
    git.env("LC_ALL", "C").env("GIT_NO_LAZY_FETCH", "1");
    if purpose == Purpose::Source {
        git.env("GIT_NO_REPLACE_OBJECTS", "1");
    } else {
        // The first keeps a Git before 2.45 from fetching as well.
        git.env("GIT_ALLOW_PROTOCOL", "none").env("GIT_TERMINAL_PROMPT", "0");
        // `git status` must not rewrite the user's index.
        git.env("GIT_OPTIONAL_LOCKS", "0");
    }
    // A repository's configuration can name a program for this.
    git.args(["-c", "core.fsmonitor=false"]);
    Ok(git)
}

/// The entries that `git ls-files` prints in `folder`.
pub fn list_files(folder: &Path, arguments: &[&str]) -> io::Result<Vec<String>> {
    Ok(entries(&output(folder, &[&["ls-files", "-z"], arguments].concat())?))
}

/// Splits what a command printed under `-z`.
pub(super) fn entries(output: &[u8]) -> Vec<String> {
    String::from_utf8_lossy(output).split_terminator('\0').map(str::to_owned).collect()
}

/// What Git prints for `arguments` in `folder`, with the user's own configuration.
pub(super) fn output(folder: &Path, arguments: &[&str]) -> io::Result<Vec<u8>> {
    let mut git = command(Purpose::Question, folder, &Environment::capture())?;
    let mut child = git.args(arguments).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;

    let mut stdout = child.stdout.take().expect("it is piped").take(MAX_OUTPUT_BYTES + 1);
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        let _ = sender.send(stdout.read_to_end(&mut bytes).map(|_| bytes));
    });
    let failure = |what: &str| io::Error::other(format!("`git {}` {what}", arguments[0]));
    let printed = match receiver.recv_timeout(TIMEOUT) {
        Ok(Ok(bytes)) if bytes.len() as u64 > MAX_OUTPUT_BYTES => Err(failure("printed too much")),
        Ok(read) => read,
        Err(_) => Err(failure("took too long")),
    };
    if printed.is_err() {
        let _ = child.kill();
    }
    let status = child.wait()?;
    let printed = printed?;
    if status.success() { Ok(printed) } else { Err(failure("failed")) }
}
