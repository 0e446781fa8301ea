//! A process that doesn't go away when it is killed must not hang the server.
//!
//! The test attaches to one of its own agent's processes as a debugger would. The process then
//! can't be reaped until the test lets go, which to the server looks like one that won't die.

#![cfg(target_os = "linux")] // It needs `ptrace`.
#![allow(unsafe_code)]

use std::path::Path;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use serde_json::json;

use crate::spawn::{pids, project, task};
use crate::support::{Sandbox, eventually};

/// A process that the test is attached to, until this is dropped.
struct Traced(Pid);

impl Traced {
    fn attach(pid: Pid) -> Self {
        // SAFETY: `PTRACE_SEIZE` reads and writes none of our memory.
        let result = unsafe {
            libc::ptrace(libc::PTRACE_SEIZE, pid.as_raw_nonzero().get(), 0_usize, 0_usize)
        };
        assert_eq!(result, 0, "can't attach: {}", std::io::Error::last_os_error());
        Self(pid)
    }
}

impl Drop for Traced {
    fn drop(&mut self) {
        let _ = kill_process(self.0, Signal::KILL);
        // Once its debugger has seen it end, it goes back to its parent to be reaped.
        while waitpid(Some(self.0), WaitOptions::empty()).is_ok() {}
    }
}

/// The process id that the agent wrote first.
fn written_pid(sandbox: &Sandbox) -> Pid {
    eventually("the process starts", || Pid::from_raw(pids(sandbox).first()?.parse().ok()?))
}

fn wait_until_reaped(pid: Pid) {
    let entry = format!("/proc/{}", pid.as_raw_nonzero());
    eventually("the server reaps it", || if Path::new(&entry).exists() { None } else { Some(()) });
}

#[test]
fn a_cancelled_agent_that_stays_is_left_behind_and_reaped_later() {
    let sandbox = project("note-pid; sleep 60", json!({}));
    let mut server = sandbox.serve();
    let id = server.send("spawn_agent", &task(json!({})));
    let pid = written_pid(&sandbox);
    let traced = Traced::attach(pid);

    server.notify("notifications/cancelled", &json!({"requestId": id}));
    let run = eventually("the run ends", || sandbox.events_of("live_adapter_call_completed").pop());
    assert_eq!(run["state"], "cancelled");
    assert_eq!(server.result("ping", &json!({})), json!({}));

    drop(traced);
    wait_until_reaped(pid);
}

#[test]
fn a_descendant_that_stays_does_not_hold_up_the_result() {
    for first_step in ["true", "leave-group"] {
        let script = format!("start-child {first_step}; wait-for go; echo done");
        let sandbox = project(&script, json!({}));
        let mut server = sandbox.serve();
        server.send("spawn_agent", &task(json!({})));
        let pid = written_pid(&sandbox);
        let traced = Traced::attach(pid);

        sandbox.write("go", "");
        assert_eq!(server.reply()["result"]["state"], "completed", "{first_step}");

        drop(traced);
        wait_until_reaped(pid);
    }
}
