//! A cancel, a stop or a kill at the worst moment leaves the user's repository as it should be.

#![cfg(unix)] // A script for `sh` can't take the place of git.exe, and Windows has no SIGTERM.

use serde_json::{Value, json};

use super::{check_no_worktree_is_left, committed, is_reftable, isolated, repository, sh, spawn};
use crate::spawn::{final_result, wait_until};
use crate::support::{Sandbox, Server, assert_contains};

#[derive(Clone, Copy, Debug)]
enum End {
    Cancel,
    Stop,
    Kill,
}

const ENDS: [End; 3] = [End::Cancel, End::Stop, End::Kill];

fn quick_repository() -> Sandbox {
    repository(json!({"reply_within_seconds": 0.05}))
}

/// A server whose `git` runs `script` for a command line that has `words`, and then the real one.
fn serve_with_git(sandbox: &Sandbox, words: &str, script: &str) -> Server {
    let git = sh(sandbox, "command -v git");
    let text = format!(
        "#!/bin/sh\ngit={git}\ncase \"$*\" in *'{words}'*)\n{script};; esac\nexec $git \"$@\"\n"
    );
    let folder = sandbox.write_with_mode("../home/bin/git", &text, 0o755).with_file_name("");
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    Server::start(sandbox.command(&["--client", "tester"]).env("PATH", path))
}

fn start(server: &mut Server, script: &str) -> Value {
    json!({"spawn_id": server.result("spawn_agent", &isolated(script))["spawn_id"]})
}

fn wait_for_pause(sandbox: &Sandbox) {
    wait_until("Git pauses", || sandbox.home().join("paused").exists());
}

/// Ends the spawn in that way, and returns its result as another server tells it.
fn end(sandbox: &Sandbox, server: &mut Server, spawn: &Value, end: End) -> Value {
    match end {
        End::Cancel => drop(server.result("cancel_spawn", spawn)),
        End::Stop => {
            server.ask_to_stop();
            server.wait();
        }
        End::Kill => server.kill(),
    }
    final_result(&mut sandbox.serve(), spawn)
}

fn locks(sandbox: &Sandbox) -> String {
    sh(sandbox, "find .git -name '*.lock'")
}

#[track_caller]
fn check_nothing_is_left(sandbox: &Sandbox) {
    assert_eq!(locks(sandbox), "");
    assert_eq!(sh(sandbox, "ls .git/worktrees 2> /dev/null || :"), "");
    assert_eq!(sh(sandbox, "git gc -q; git branch"), "* main");
    check_no_worktree_is_left(sandbox);
}

/// Leaves what `git worktree add` does if it is killed as it writes `commondir`.
const HALF_MADE: &str = r#"$git "$@"; for entry in worktrees/*; do
    : > $entry/commondir; echo initializing > $entry/locked; done
    touch $HOME/paused; sleep 60"#;

#[test]
fn a_half_made_worktree_is_removed_and_costs_nothing() {
    for how in ENDS {
        let sandbox = quick_repository();
        let mut server = serve_with_git(&sandbox, "worktree add", HALF_MADE);
        let spawn = start(&mut server, "true");
        wait_for_pause(&sandbox);
        assert_eq!(server.result("list_skills", &json!({}))["total"], 1);
        let result = end(&sandbox, &mut server, &spawn, how);
        assert_eq!((&result["branch"], &result["warnings"]), (&json!(""), &json!([])), "{how:?}");
        assert_eq!(result["cost_usd"], 0.0);
        check_nothing_is_left(&sandbox);
    }
}

#[test]
fn doctor_names_a_half_made_worktree_and_its_fix_removes_it() {
    let sandbox = quick_repository();
    let mut server = serve_with_git(&sandbox, "worktree add", HALF_MADE);
    let spawn = start(&mut server, "true");
    wait_for_pause(&sandbox);
    let is_named = || sandbox.run_line("doctor").stdout.contains("is a half-made worktree");
    assert!(!is_named(), "its server is still making it");
    server.kill();
    wait_until("doctor names it", is_named);
    let fix = format!("spawns show {}", spawn["spawn_id"].as_str().unwrap());
    assert_contains(&sandbox.run_line("doctor").stdout, &fix);
    sandbox.run_line(&fix).success();
    assert!(!is_named());
    check_nothing_is_left(&sandbox);
}

#[test]
fn a_server_that_is_already_running_gets_past_the_half_made_worktree_of_another() {
    let sandbox = quick_repository();
    let mut survivor = sandbox.serve();
    let first = start(&mut survivor, "true");
    final_result(&mut survivor, &first);
    let mut killed = serve_with_git(&sandbox, "worktree add", HALF_MADE);
    start(&mut killed, "true");
    wait_for_pause(&sandbox);
    killed.kill();
    let next = start(&mut survivor, "echo new > notes.txt");
    assert_eq!(committed(&sandbox, &final_result(&mut survivor, &next), "notes.txt"), "new");
}

#[test]
fn spawns_that_were_killed_before_their_agents_started_use_none_of_the_budget() {
    let sandbox = quick_repository();
    let mut server = serve_with_git(&sandbox, "reset", "touch $HOME/paused; sleep 60");
    for _ in 0..4 {
        start(&mut server, "true");
    }
    wait_for_pause(&sandbox);
    server.kill();
    let budget = sandbox.json("budget --json").to_string();
    assert_contains(&budget, r#""spent_usd":0.0"#);
    assert_eq!(
        budget.matches(r#""spent_usd":"#).count(),
        budget.matches(r#""spent_usd":0.0,"#).count()
    );
    sandbox.run_line("spawns list").success();
    check_nothing_is_left(&sandbox);
}

#[test]
fn a_running_git_gets_to_finish_before_anything_is_cleared_away() {
    let slow = r"trap 'touch $HOME/interrupted' TERM; touch $HOME/paused
        until [ -e $HOME/go ]; do sleep 0.01; done; sleep 0.1";
    for how in ENDS {
        let sandbox = quick_repository();
        let mut server = serve_with_git(&sandbox, "worktree add", slow);
        let spawn = start(&mut server, "true");
        wait_for_pause(&sandbox);
        sandbox.write("../home/go", "");
        end(&sandbox, &mut server, &spawn, how);
        assert!(!sandbox.home().join("interrupted").exists(), "{how:?}");
        check_nothing_is_left(&sandbox);
    }
}

#[test]
fn a_git_that_hangs_with_a_shared_lock_removes_it() {
    // A deletion that is prepared holds `packed-refs.lock`, or the reftable's lock.
    let hangs = r"for word; do branch=$base; base=$word; done
        touch $HOME/paused
        { printf 'start\ndelete %s\nprepare\n' $branch; sleep 60; } | $git update-ref --stdin";
    for how in [End::Stop, End::Kill] {
        let sandbox = quick_repository();
        let mut server = serve_with_git(&sandbox, "update-ref -d", hangs);
        let spawn = start(&mut server, "true");
        let lock = sandbox.path(shared_lock(&sandbox));
        wait_for_pause(&sandbox);
        wait_until("Git takes the lock", || lock.exists());
        assert_eq!(end(&sandbox, &mut server, &spawn, how)["warnings"], json!([]));
        check_nothing_is_left(&sandbox);
    }
}

fn shared_lock(sandbox: &Sandbox) -> &'static str {
    if is_reftable(sandbox) { ".git/reftable/tables.list.lock" } else { ".git/packed-refs.lock" }
}

/// Makes a commit wait with its locks taken, and first run `steps`.
fn pause_commits(sandbox: &Sandbox, steps: &str) {
    let paused = sandbox.home().join("paused");
    let hook = format!(
        "#!/bin/sh\n[ $1 = prepared ] && [ ! -e {0} ] || exit 0\n{steps}\ntouch {0}; sleep 60\n",
        paused.display()
    );
    sandbox.write_with_mode(".git/hooks/reference-transaction", &hook, 0o755);
}

#[test]
fn the_work_of_an_agent_that_is_inside_a_commit_reaches_its_branch() {
    // The second commit is killed outright, and leaves its locks.
    for steps in ["", "kill -9 $PPID"] {
        for how in ENDS {
            let sandbox = quick_repository();
            pause_commits(&sandbox, steps);
            let mut server = sandbox.serve();
            let spawn =
                start(&mut server, "echo new > notes.txt; git commit -qam Mine || sleep 60");
            wait_for_pause(&sandbox);
            let result = end(&sandbox, &mut server, &spawn, how);
            assert_eq!(result["warnings"], json!([]), "{steps}, {how:?}");
            assert_eq!(committed(&sandbox, &result, "notes.txt"), "new");
            assert_eq!(locks(&sandbox), "");
            check_no_worktree_is_left(&sandbox);
        }
    }
}

#[test]
fn the_agents_commits_start_no_maintenance_that_its_end_would_interrupt() {
    let script = "GIT_TRACE=$PWD/trace git commit -q --allow-empty -m Mine";
    let sandbox = repository(json!({}));
    let trace = committed(&sandbox, &spawn(&sandbox, script), "trace");
    assert_contains(&trace, "git commit");
    crate::support::assert_lacks(&trace, "maintenance");
}

#[test]
fn the_users_own_locks_and_worktrees_are_left_alone_and_a_lock_is_named() {
    let sandbox = repository(json!({}));
    sh(&sandbox, "git worktree add -q --detach ../side; rm -r ../side");
    let locks = [shared_lock(&sandbox), ".git/index.lock", ".git/worktrees/side/index.lock"];
    let result = spawn(&sandbox, &format!("cd ../../..; touch {}", locks.join(" ")));
    let path = sandbox.path(locks[0]);
    assert_contains(result["warnings"][0].as_str().unwrap(), path.to_str().unwrap());
    sh(&sandbox, &format!("rm {}; git worktree prune", locks.join(" ")));

    let show = format!("spawns show --json {}", result["spawn_id"].as_str().unwrap());
    assert_eq!(sandbox.json(&show)["warnings"], json!([]));
    check_nothing_is_left(&sandbox);
}

#[test]
#[cfg(target_os = "linux")] // It needs `prlimit`.
fn a_record_that_had_no_room_is_saved_once_there_is() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    let sandbox = quick_repository();
    // Only the server's own writes fail, as if the state folder had a disk of its own.
    let mut server = serve_with_git(&sandbox, " ", "ulimit -S -f unlimited");
    let script = "echo new > notes.txt; until [ -e ../../../../home/go ]; do sleep 0.01; done";
    let spawn = start(&mut server, script);
    let notes = sandbox.path(super::worktree(&spawn)).join("notes.txt");
    wait_until("the agent edits", || std::fs::read(&notes).is_ok_and(|text| text == b"new\n"));
    let limit_files = |current| {
        let limit = Rlimit { current, maximum: None };
        prlimit(Some(Pid::from_child(&server.child)), Resource::Fsize, limit).unwrap();
    };
    limit_files(Some(0));
    sandbox.write("../home/go", "");
    let id = spawn["spawn_id"].as_str().unwrap();
    let lock = std::fs::File::open(sandbox.state().join(format!("worktrees/{id}.lock"))).unwrap();
    wait_until("the server has done what it can", || lock.try_lock_shared().is_ok());
    drop(lock);
    assert!(notes.exists());

    limit_files(None);
    wait_until("the worktree is removed", || !sandbox.path(".skillgate").exists());
    let result = final_result(&mut sandbox.serve(), &spawn);
    assert_eq!(committed(&sandbox, &result, "notes.txt"), "new");
    crate::support::assert_lacks(&result.to_string(), "died");
    crate::support::assert_lacks(&result["warnings"].to_string(), "worktree");
}
