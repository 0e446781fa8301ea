//! `spawn_agent`, with shell scripts standing in for hooks and for the vendors' agents.

mod acp;
mod admission;
mod approvals;
mod budget;
mod calendar_caps;
mod control;
mod governance;
mod isolation;
mod lifetime;
mod locks;
mod native;
mod options;
mod resume;
mod runners;
mod shared_state;
mod slow_hooks;
mod subagents;

use serde_json::{Value, json};

use crate::support::{Sandbox, Server, eventually};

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

/// A hook that passes a spawn with `input` as its `updatedInput`.
fn hook_updating(input: &Value) -> Value {
    shell(&format!("echo '{}'", json!({"hookSpecificOutput": {"updatedInput": input}})))
}

/// The arguments of a plain spawn, with `more` laid over them.
pub fn task(more: Value) -> Value {
    let mut arguments =
        json!({"description": "Count the letters", "prompt": "How many are there?"});
    let Value::Object(more) = more else { panic!("not an object") };
    arguments.as_object_mut().unwrap().extend(more);
    arguments
}

/// The names in the output of `env`, without those that a shell adds.
fn variable_names(variables: &str) -> String {
    let names = variables.lines().filter_map(|line| Some(line.split_once('=')?.0));
    let mut names: Vec<_> =
        names.filter(|name| !["PWD", "OLDPWD", "SHLVL", "_"].contains(name)).collect();
    names.sort_unstable();
    names.join(" ")
}

/// The process ids that scripts have written to the file `pids`.
fn pids(sandbox: &Sandbox) -> Vec<String> {
    let text = std::fs::read_to_string(sandbox.path("pids")).unwrap_or_default();
    text.split_whitespace().map(str::to_owned).collect()
}

#[track_caller]
fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    eventually(what, || if condition() { Some(()) } else { None });
}

/// Waits until `count` runs of [`WAITS`] have started.
pub fn wait_for_runs(sandbox: &Sandbox, count: usize) {
    wait_until("the agents start", || pids(sandbox).len() == 2 * count);
}

/// The first result of `get_spawn` that isn't `running`.
fn final_result(server: &mut Server, spawn: &Value) -> Value {
    eventually("the spawn ends", || {
        let result = server.result("get_spawn", spawn);
        if result["state"] == "running" { None } else { Some(result) }
    })
}

/// Checks that every process that left its id is gone, or waits only to be reaped by another.
#[track_caller]
pub fn check_no_process_is_left(sandbox: &Sandbox) {
    let pids = pids(sandbox);
    assert!(!pids.is_empty());
    wait_until("every process ends", || {
        let listing = std::process::Command::new("ps")
            .args(["-o", "stat=", "-p", &pids.join(",")])
            .output()
            .unwrap();
        String::from_utf8(listing.stdout)
            .unwrap()
            .lines()
            .all(|state| state.trim().starts_with('Z'))
    });
}
