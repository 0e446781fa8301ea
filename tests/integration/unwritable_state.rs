//! A state folder or a log that can't be written.

#![cfg(unix)] // It needs modes, another user and `ulimit`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::{Output, Sandbox, assert_contains};

/// Runs `script` with the binary as `$0`, as a user whom permissions bind.
fn run_unprivileged(sandbox: &Sandbox, script: &str) -> Output {
    const NOBODY: u32 = 65_534;
    let mut binary = env!("CARGO_BIN_EXE_skillgate");
    let mut command = Command::new("/bin/sh");
    if rustix::process::geteuid().is_root() {
        // The build folder may be closed to other users.
        let hand_over = format!(
            "[ -e ../binary ] || ln '{binary}' ../binary || cp '{binary}' ../binary
            chmod 755 ..; chown -R {NOBODY} ../project ../home ../state"
        );
        sandbox.shell(&hand_over).success();
        binary = "../binary";
        command.uid(NOBODY).gid(NOBODY);
    }
    command.args(["-c", script, binary]).current_dir(sandbox.root()).env_clear();
    command.env("HOME", sandbox.home()).env("SKILLGATE_STATE_DIR", sandbox.state());
    Output::of(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()), "")
}

/// Checks that after the shell command `setup`, a call and `doctor` both fail and name the flag.
#[track_caller]
fn check_state_dir_is_named(sandbox: &Sandbox, setup: &str) {
    let call = run_unprivileged(sandbox, &format!("{setup}; exec \"$0\" call list_skills --json"));
    let error = &serde_json::from_str::<Value>(&call.stdout).unwrap()["error"]["data"];
    assert_eq!(error["kind"], "audit_unavailable");
    assert_contains(error["hint"].as_str().unwrap(), "--state-dir");

    let doctor = run_unprivileged(sandbox, &format!("{setup}; exec \"$0\" doctor"));
    assert_eq!(doctor.code, 1, "{doctor:#?}");
    assert_contains(&doctor.stdout, "or pass another --state-dir");
}

fn project_with_state_folder() -> Sandbox {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.state()).unwrap();
    sandbox
}

#[test]
fn a_read_only_state_folder_fails_calls_and_doctor() {
    let sandbox = project_with_state_folder();
    run_unprivileged(&sandbox, "\"$0\" doctor --strict").success();
    assert_eq!(fs::read_dir(sandbox.state()).unwrap().count(), 0);

    fs::set_permissions(sandbox.state(), fs::Permissions::from_mode(0o500)).unwrap();
    check_state_dir_is_named(&sandbox, "true");
    check_state_dir_is_named(&sandbox, "SKILLGATE_STATE_DIR=$SKILLGATE_STATE_DIR/not/made/yet");
}

#[test]
fn a_read_only_log_fails_calls_and_doctor() {
    let sandbox = project_with_state_folder();
    run_unprivileged(&sandbox, "\"$0\" call list_skills").success();
    check_state_dir_is_named(&sandbox, "chmod 400 ../state/audit-log.jsonl");
}

#[test]
fn a_full_disk_fails_calls_and_doctor() {
    // Files can be made but can't grow, as on a full disk.
    check_state_dir_is_named(&project_with_state_folder(), "ulimit -f 0");
}
