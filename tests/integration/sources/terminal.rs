//! `source add` and `update` at a terminal: the question, the pager and the progress of a fetch.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use super::{SCRIPT, add, commit, sandbox};
use crate::support::{Sandbox, assert_contains, assert_lacks, assert_starts_with};

const QUESTION: &str = "Pin this? [y/N, or r to read the full text]";
const ADD: [&str; 3] = ["source", "add", "../company"];

/// A command that runs in a pseudo-terminal of its own.
struct Terminal {
    child: Child,
    keyboard: File,
    output: Receiver<u8>,
}

impl Terminal {
    fn start(mut command: Command) -> Self {
        let (keyboard, device) = open_pair();
        command.stdin(device.try_clone().unwrap()).stdout(device.try_clone().unwrap());
        command.stderr(device).env("NO_COLOR", "1");
        // SAFETY: these calls are safe after a `fork`, and take no pointers.
        unsafe {
            command.pre_exec(|| {
                // A test that runs in the background may have inherited that Ctrl-C is ignored.
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                libc::setsid();
                // The type of the request differs between systems.
                #[allow(clippy::useless_conversion)]
                libc::ioctl(0, libc::TIOCSCTTY.into(), 0);
                Ok(())
            });
        }
        let (mut screen, (sender, output)) = (keyboard.try_clone().unwrap(), mpsc::channel());
        let child = command.spawn().unwrap();
        std::thread::spawn(move || {
            let mut byte = [0];
            while screen.read_exact(&mut byte).is_ok() && sender.send(byte[0]).is_ok() {}
        });
        Self { child, keyboard, output }
    }

    fn with_pager(sandbox: &Sandbox, arguments: &[&str], pager: &str) -> Self {
        let mut command = sandbox.command(arguments);
        command.env("PAGER", pager);
        Self::start(command)
    }

    /// What is printed from now until `end`, or without one until the command ends.
    #[track_caller]
    fn read(&mut self, end: Option<&str>) -> String {
        let mut bytes = Vec::new();
        while end.is_none_or(|end| !bytes.ends_with(end.as_bytes())) {
            match self.output.recv_timeout(Duration::from_secs(60)) {
                Ok(byte) => bytes.push(byte),
                Err(RecvTimeoutError::Disconnected) if end.is_none() => break,
                Err(error) => {
                    panic!("no {end:?} ({error}) after: {}", String::from_utf8_lossy(&bytes))
                }
            }
        }
        String::from_utf8_lossy(&bytes).replace("\r\n", "\n")
    }

    /// Waits for `prompt`, types `keys`, and returns what was printed before.
    #[track_caller]
    fn answer(&mut self, prompt: &str, keys: &str) -> String {
        let printed = self.read(Some(prompt));
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        printed
    }

    /// The rest of the output, after checking the exit code.
    #[track_caller]
    fn finish(mut self, code: Option<i32>) -> String {
        let printed = self.read(None);
        assert_eq!(self.child.wait().unwrap().code(), code, "{printed}");
        printed
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The test's end of a new terminal, and the command's. Unlike those of `openpty`, they can't leak
/// to the children of other tests.
fn open_pair() -> (File, File) {
    static NAMING: Mutex<()> = Mutex::new(());
    let open = |path: &str| {
        File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(path).unwrap()
    };
    let ours = open("/dev/ptmx");
    let _naming = NAMING.lock().unwrap();
    // SAFETY: the descriptor is open, and the lock guards the buffer that has the name.
    let name = unsafe {
        assert_eq!((libc::grantpt(ours.as_raw_fd()), libc::unlockpt(ours.as_raw_fd())), (0, 0));
        CStr::from_ptr(libc::ptsname(ours.as_raw_fd()))
    };
    (ours, open(name.to_str().unwrap()))
}

#[test]
fn add_offers_the_escaped_text_in_the_pager_and_asks_again() {
    let sandbox = sandbox();
    let secret = format!("ghp_{}", "Zx81Qm4Lr7Tb2Vn9Kc5Hd3Jf6Pw0Ys8GaE1u");
    sandbox.write("../company/skills/pdf/notes.md", format!("Wipe\x1b[2J\r\u{e0068}\n{secret}\n"));
    commit(&sandbox, "../company");
    let mut terminal = Terminal::with_pager(&sandbox, &ADD, "tee '../paged text' >/dev/null");
    let shown = terminal.answer(QUESTION, "r\n");
    assert_contains(&shown, "[content/secret]");
    assert_lacks(&shown, "echo filled");
    assert_lacks(&terminal.answer(QUESTION, "y\n"), "echo filled");
    assert_contains(&terminal.finish(Some(0)), "wrote: skillgate.lock");

    let paged = sandbox.read("../paged text");
    assert_starts_with(&paged, "company: /");
    for part in ["  script scripts/fill.sh\n", "[content/secret]", "+echo filled\n", "+Wipe"] {
        assert_contains(&paged, part);
    }
    for hidden in [&secret, "\x1b", "\r", "\u{e0068}"] {
        assert_lacks(&paged, hidden);
    }
}

#[test]
fn no_way_of_leaving_the_pager_is_a_yes() {
    let sandbox = sandbox();
    // This is more than a pipe holds.
    sandbox.write("../company/skills/pdf/long.txt", "A line of text.\n".repeat(10_000));
    commit(&sandbox, "../company");
    // The first line is a key for the pager, which leaves the second unread.
    let reads_one_line = "echo paging; read key </dev/tty";
    // skillgate ignores Ctrl-C from before it writes the first line.
    let stops_at_interrupt =
        r#"sh -c 'trap "exit 0" INT; read first; echo paging; read key </dev/tty'"#;
    for (pager, keys, warning) in [
        (reads_one_line, "q\ny\n", None),
        (stops_at_interrupt, "\x03", None),
        ("echo paging; exit 3", "", Some("ended with exit status: 3, and may not have shown")),
    ] {
        let mut terminal = Terminal::with_pager(&sandbox, &ADD, pager);
        terminal.answer(QUESTION, "r\n");
        terminal.answer("paging", keys);
        let shown = terminal.answer(QUESTION, "\n");
        assert_contains(&shown, warning.unwrap_or(QUESTION));
        assert_eq!(shown.contains("warning"), warning.is_some(), "{shown}");
        assert_contains(&terminal.finish(Some(1)), "error: not pinned");
    }
    // After the pager, Ctrl-C ends the command again.
    let mut terminal = Terminal::with_pager(&sandbox, &ADD, "true");
    terminal.answer(QUESTION, "r\n");
    terminal.answer(QUESTION, "\x03");
    terminal.finish(None);
    assert!(!sandbox.path("skillgate.lock").exists());
}

/// A command whose `PATH` starts with a folder in which `name` is this script.
fn with_program(sandbox: &Sandbox, arguments: &[&str], name: &str, script: &str) -> Command {
    sandbox.write_with_mode(&format!("../bin/{name}"), &format!("#!/bin/sh\n{script}\n"), 0o755);
    let path = format!("{}:{}", sandbox.path("../bin").display(), std::env::var("PATH").unwrap());
    let mut command = sandbox.command(arguments);
    command.env("PATH", path);
    command
}

#[test]
fn update_pages_its_diffs_or_else_prints_them() {
    let sandbox = sandbox();
    add(&sandbox);
    sandbox.write("../company/skills/pdf/scripts/fill.sh", SCRIPT.replace("filled", "signed"));
    commit(&sandbox, "../company");
    let diff = "-echo filled\n+echo signed\n";

    let less = "{ echo \"$LESS\"; cat; } >../paged";
    let mut terminal = Terminal::start(with_program(&sandbox, &["source", "update"], "less", less));
    let shown = terminal.answer(QUESTION, "n\n");
    assert_contains(&shown, "changed: skill company/pdf\n  modified script scripts/fill.sh\n");
    assert_lacks(&shown, diff);
    terminal.finish(Some(1));
    assert_starts_with(&sandbox.read("../paged"), "FX\n--- company/skills/pdf/scripts/fill.sh\n");
    assert_contains(&sandbox.read("../paged"), diff);

    for (flags, warns) in [("--dry-run", true), ("--dry-run --diff", false), ("--yes", false)] {
        let line = format!("source update {flags}");
        let arguments: Vec<_> = line.split(' ').collect();
        let shown = Terminal::with_pager(&sandbox, &arguments, "no-such-pager -x").finish(Some(0));
        assert_contains(&shown, diff);
        assert_eq!(shown.contains("the pager `no-such-pager -x` can't be started"), warns);
    }
}

#[test]
fn a_slow_fetch_shows_gits_progress_only_on_a_terminal() {
    let sandbox = sandbox();
    let slow_git = r#"case "$*" in *" --progress "*)
            printf 'Receiving objects: 42%% \033[2J\r' >&2; read key </dev/tty;;
        esac
        PATH=${PATH#*:} exec git "$@""#;
    let arguments = ["source", "add", "../company", "--dry-run"];
    let mut terminal = Terminal::start(with_program(&sandbox, &arguments, "git", slow_git));
    let shown = terminal.answer("\r\x1b[KReceiving objects: 42% \\u{1b}[2J", "\n");
    assert_starts_with(&shown, "Fetching /");
    assert_contains(&terminal.finish(Some(0)), "\r\x1b[Kcompany: /");
    assert_eq!(sandbox.run(&arguments).stderr, "");
}
