//! `spawn_agent`, with shell scripts standing in for hooks and for the vendors' agents.

mod admission;
mod budget;
mod governance;
mod lifetime;
mod runners;

use serde_json::{Value, json};

use crate::support::{Sandbox, eventually};

/// Runs until the file `go` exists, and first leaves its own process id and a grandchild's.
pub const WAITS: &str =
    "sleep 60 & echo $$ $! >> pids; until [ -e go ]; do sleep 0.02; done; echo done";

/// An approved project whose default runner is the shell script `script`.
pub fn project(script: &str, mut spawn: Value) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_with_mode("agent", &format!("#!/bin/sh\n{script}\n"), 0o755);
    spawn["runner"] = "local".into();
    spawn["runners"]["local"]["command"] = json!(["./agent", "{max_usd}"]);
    sandbox.configure(&json!({"skillgate": {"spawn": spawn}}));
    approve(&sandbox);
    sandbox
}

fn approve(sandbox: &Sandbox) {
    sandbox.run_line("approve --yes").success();
}

/// Makes `hooks` the project's hooks for `matcher`, and approves them.
fn set_hooks(sandbox: &Sandbox, matcher: &str, hooks: &[Value]) {
    let settings = json!({"hooks": {"PreToolUse": [{"matcher": matcher, "hooks": hooks}]}});
    sandbox.write(".claude/settings.json", format!("{settings:#}"));
    approve(sandbox);
}

fn shell(command: &str) -> Value {
    json!({"type": "command", "command": command})
}

/// The arguments of a plain spawn, with `more` laid over them.
pub fn task(more: Value) -> Value {
    let mut arguments =
        json!({"description": "Count the letters", "prompt": "How many are there?"});
    let Value::Object(more) = more else { panic!("not an object") };
    arguments.as_object_mut().unwrap().extend(more);
    arguments
}

fn pids(sandbox: &Sandbox) -> Vec<String> {
    let text = std::fs::read_to_string(sandbox.path("pids")).unwrap_or_default();
    text.split_whitespace().map(str::to_owned).collect()
}

/// Waits until `count` runs of [`WAITS`] have started.
pub fn wait_for_runs(sandbox: &Sandbox, count: usize) {
    eventually("the agents start", || (pids(sandbox).len() == 2 * count).then_some(()));
}

/// Checks that every process that left its id is gone, or waits only to be reaped by another.
#[track_caller]
pub fn check_no_process_is_left(sandbox: &Sandbox) {
    let pids = pids(sandbox);
    assert!(!pids.is_empty());
    eventually("every process ends", || {
        let listing = std::process::Command::new("ps")
            .args(["-o", "stat=", "-p", &pids.join(",")])
            .output()
            .unwrap();
        String::from_utf8(listing.stdout)
            .unwrap()
            .lines()
            .all(|state| state.trim().starts_with('Z'))
            .then_some(())
    });
}
