//! What the Git worktrees of one repository share, and what no other folder can borrow.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use skillgate::platform::path::PathExt;

use super::approvals::{first_format_approval, with_fixture_settings};
use super::calendar_caps::{amounts, wait_out_midnight};
use super::{task, wait_until};
use crate::support::{
    CLIENT_ID, KEY, Output, Sandbox, Server, fresh_token, hook_doing, request, runner_command,
};

const TEAM_FILE: &str = ".agent-project-settings.yml";
const STATE_V1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/state-v1");

/// Makes the project a real repository that has committed all but its keys, then runs `script`.
fn commit_and(sandbox: &Sandbox, script: &str) {
    sandbox.write("../home/.gitconfig", "[user]\nname = Tester\nemail = tester@example.com\n");
    sandbox.write(".gitignore", "/state\n");
    sandbox.shell(&format!("git init -q; git add .; git commit -qm First; {script}")).success();
}

/// A repository whose agent is `cat`, after `script` has run in it.
fn repository(script: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let spawn =
        json!({"runner": "local", "runners": {"local": {"command": runner_command("cat")}}});
    sandbox.configure(&json!({"skillgate": {"spawn": spawn}}));
    commit_and(&sandbox, script);
    sandbox
}

/// The binary, started in `folder` with its default state folder.
fn command_in(sandbox: &Sandbox, folder: &str, line: &str) -> Command {
    let mut command = sandbox.command(&line.split(' ').collect::<Vec<_>>());
    command.current_dir(sandbox.path(folder)).env_remove("SKILLGATE_STATE_DIR");
    command
}

fn run_in(sandbox: &Sandbox, folder: &str, line: &str) -> String {
    Output::of(&mut command_in(sandbox, folder, line), "").success()
}

fn serve_in(sandbox: &Sandbox, folder: &str) -> Server {
    Server::start(&mut command_in(sandbox, folder, "--client tester"))
}

fn spawn_in(sandbox: &Sandbox, folder: &str) -> String {
    serve_in(sandbox, folder).outcome("spawn_agent", &task(json!({})))
}

/// The outcome of a call with a token that is signed with [`KEY`].
fn sign_in(sandbox: &Sandbox, folder: &str) -> String {
    Server::start(&mut command_in(sandbox, folder, "serve"))
        .outcome("get_audit_log", &fresh_token())
}

/// The state folder that version 0.1.0 gives the project in `folder`.
fn own_state_dir(sandbox: &Sandbox, folder: &str) -> PathBuf {
    let root = sandbox.path(folder).resolve().unwrap();
    let hash = hex::encode(&Sha256::digest(root.to_str().unwrap())[..8]);
    let name = root.file_name().unwrap().to_str().unwrap();
    sandbox.home().join(format!(".local/state/skillgate/{name}-{hash}"))
}

fn state_dirs(sandbox: &Sandbox) -> Vec<PathBuf> {
    let entries = sandbox.home().join(".local/state/skillgate").read_dir().unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

fn count_events(state_dir: &Path, action: &str) -> usize {
    let log = std::fs::read_to_string(state_dir.join("audit-log.jsonl")).unwrap_or_default();
    log.matches(&format!("\"action\":\"{action}\"")).count()
}

#[test]
fn servers_that_race_in_four_worktrees_never_pass_a_ceiling() {
    wait_out_midnight();
    let script = "echo >> ../started; wait-for ../go; echo done";
    for (key, reason) in [
        ("per_plan_usd", "budget_hard_stop_per_plan_5min"),
        ("per_day_usd", "budget_hard_stop_per_day"),
        ("per_month_usd", "budget_hard_stop_per_month"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.configure(&json!({"skillgate": {"spawn": {
            "runner": "local", "runners": {"local": {"command": runner_command(script)}},
            "max_concurrent": 16, "budget": {key: 1.5},
        }}}));
        commit_and(&sandbox, "for name in a b c; do git worktree add -q ../$name; done");
        run_in(&sandbox, "../a", "approve --yes");
        let folders = [".", "../a", "../b", "../c"].repeat(2);
        let mut servers: Vec<_> = folders.iter().map(|folder| serve_in(&sandbox, folder)).collect();
        for server in &mut servers {
            let call = |id| request(id, "spawn_agent", &task(json!({})));
            server.write(call(1) + &call(2));
        }
        let state_dir = own_state_dir(&sandbox, ".");
        wait_until("all are decided", || count_events(&state_dir, "mcp_handler_denied") == 13);
        let report = serde_json::from_str(&run_in(&sandbox, "../c", "budget --json")).unwrap();
        assert_eq!(amounts(&report, "day")[1], 1.5);
        sandbox.write("../go", "");
        let replies: Vec<Value> =
            servers.iter_mut().flat_map(|server| [server.reply(), server.reply()]).collect();
        let refused = replies.iter().filter(|reply| reply["error"]["data"]["reason"] == reason);
        assert_eq!(refused.count(), 13);
        assert_eq!(sandbox.read("../started").lines().count(), 3);
    }
}

#[test]
fn every_layout_of_worktrees_has_one_state_folder() {
    let relative = "git worktree add -q ../w
        echo 'gitdir: ../project/.git/worktrees/w' > ../w/.git
        echo ../../../../w/.git > .git/worktrees/w/gitdir";
    let subfolder = format!(
        "mkdir app; git mv {TEAM_FILE} agents app; git commit -qm Move; git worktree add -q ../w"
    );
    let bare = "git clone -q --bare . ../bare.git; cd ../bare.git
        git worktree add -q ../v; git worktree add -q ../w";
    let submodule = "git init -q ../outer; cd ../outer
        git -c protocol.file.allow=always submodule -q add ../project inner
        git -C inner worktree add -q ../../w";
    for (script, first, second, owner) in [
        ("git worktree add -q ../w", ".", "../w", Some(".")),
        ("git worktree add -q .claude/worktrees/w", ".claude/worktrees/w", ".", Some(".")),
        (relative, ".", "../w", Some(".")),
        (&subfolder, "app", "../w/app", Some("app")),
        (bare, "../v", "../w", None),
        (submodule, "../outer/inner", "../w", Some("../outer/inner")),
    ] {
        let sandbox = repository(script);
        run_in(&sandbox, first, "approve --yes");
        assert_eq!(spawn_in(&sandbox, second), "ok", "{script}");
        assert_eq!(state_dirs(&sandbox).len(), 1, "{script}");
        if let Some(owner) = owner {
            assert_eq!(state_dirs(&sandbox), [own_state_dir(&sandbox, owner)]);
        }
    }
}

#[test]
fn a_folder_that_the_repository_does_not_list_borrows_nothing() {
    let own_entry = "mkdir entry; echo 'gitdir: entry' > .git; echo \"$PWD/.git\" > entry/gitdir
        echo ../../project/.git > entry/commondir";
    let own_repository = "mkdir -p repo/worktrees/w; echo 'gitdir: repo/worktrees/w' > .git
        echo \"$PWD/.git\" > repo/worktrees/w/gitdir; echo ../.. > repo/worktrees/w/commondir
        printf '[core]\\nworktree = ../../project\\n' > repo/config";
    for forgery in [
        "cp ../w/.git .git",
        "ln -s ../w/.git .git",
        "echo 'gitdir: ../project/.git' > .git",
        "ln -s ../project/.git .git",
        own_entry,
        own_repository,
    ] {
        let sandbox = repository(&format!(
            "git worktree add -q ../w; cp -R ../w ../copy; cd ../copy; rm .git; {forgery}"
        ));
        run_in(&sandbox, ".", "approve --yes");
        assert_eq!(spawn_in(&sandbox, "../copy"), "not_approved", "{forgery}");
        assert_eq!(sign_in(&sandbox, "../copy"), "auth_hmac_invalid", "{forgery}");
    }
}

#[test]
fn a_key_is_shared_and_so_are_its_rotation_and_its_end() {
    let sandbox = repository("git worktree add -q ../w");
    assert_eq!(sign_in(&sandbox, "../w"), "ok");
    run_in(&sandbox, "../w", "client rotate tester");
    assert_eq!(sign_in(&sandbox, "."), "auth_hmac_invalid");
    let key = format!("state/mcp_client_secrets/{CLIENT_ID}.key");
    sandbox.write_with_mode(&format!("../w/{key}"), KEY, 0o600);
    assert_eq!(sign_in(&sandbox, "../w"), "ok");
    run_in(&sandbox, "../w", "client revoke tester");
    assert!(!sandbox.path(&key).exists());
    assert!(!sandbox.path("../w").join(&key).exists());
}

#[test]
fn a_worktree_obeys_the_main_checkouts_local_claude_settings() {
    let sandbox = repository("git worktree add -q ../w");
    let hook = hook_doing("echo >> ../hooked; exit 2");
    let local = json!({"hooks": {"PreToolUse": [{"matcher": "Agent", "hooks": [hook]}]}});
    sandbox.write(".claude/settings.local.json", local.to_string());
    run_in(&sandbox, ".", "approve --yes");
    spawn_in(&sandbox, "../w");
    assert_eq!(sandbox.read("../hooked"), "\n");
    sandbox.write("../w/.claude/settings.local.json", local.to_string());
    spawn_in(&sandbox, "../w");
    assert_eq!(sandbox.read("../hooked"), "\n\n");
}

#[test]
fn a_deny_rule_that_one_worktree_adds_costs_no_other_its_approval() {
    let sandbox = repository("git worktree add -q ../w");
    run_in(&sandbox, ".", "approve --yes");
    sandbox.write("../w/.claude/settings.json", r#"{"permissions": {"deny": ["Agent(planner)"]}}"#);
    assert_eq!(spawn_in(&sandbox, "../w"), "ok");
    assert_eq!(spawn_in(&sandbox, "."), "ok");
}

#[test]
fn a_named_state_folder_is_the_only_one_used() {
    let sandbox = repository("git worktree add -q ../w");
    let spawn_with = |folder: &str| {
        let line = format!("--client tester --state-dir {folder}");
        Server::start(&mut command_in(&sandbox, "../w", &line))
            .outcome("spawn_agent", &task(json!({})))
    };
    run_in(&sandbox, ".", "approve --yes --state-dir ../common");
    assert_eq!(spawn_with("../common"), "ok");
    assert_eq!(spawn_with("../other"), "not_approved");
    assert!(!sandbox.home().join(".local").exists());
}

/// A repository whose worktree `../w` has a state folder from version 0.1.0.
fn with_earlier_state() -> (Sandbox, PathBuf) {
    let sandbox = with_fixture_settings();
    sandbox.write(".claude/plans/launch.md", "");
    commit_and(&sandbox, "git worktree add -q ../w");
    let earlier = own_state_dir(&sandbox, "../w");
    std::fs::create_dir_all(earlier.parent().unwrap()).unwrap();
    assert!(Command::new("cp").arg("-R").arg(STATE_V1).arg(&earlier).status().unwrap().success());
    let root = sandbox.path("../w").resolve().unwrap();
    sandbox.write(earlier.join("approval.json"), first_format_approval(&root));
    (sandbox, earlier)
}

#[test]
#[cfg_attr(windows, ignore = "version 0.1.0 didn't run on Windows")]
fn a_worktree_keeps_its_earlier_log_and_approval_and_pays_from_the_shared_ledger() {
    let (sandbox, earlier) = with_earlier_state();
    let before = count_events(&earlier, "live_adapter_call_completed");
    assert_eq!(spawn_in(&sandbox, "../w"), "ok");
    assert_eq!(count_events(&earlier, "live_adapter_call_completed"), before + 1);
    let oldest = serve_in(&sandbox, "../w").result("get_audit_log", &json!({}))["events"].take();
    assert_eq!(oldest.as_array().unwrap().last().unwrap()["seq"], 1);
    assert!(run_in(&sandbox, "../w", "audit tail").contains("spawn_agent"));
    assert!(own_state_dir(&sandbox, ".").join("budget.json").exists());
}

#[test]
#[cfg_attr(windows, ignore = "version 0.1.0 didn't run on Windows")]
fn a_worktrees_earlier_spawns_can_be_fetched() {
    let (sandbox, _) = with_earlier_state();
    let spawn = json!({"spawn_id": "b53ff8a9dcf93d16"});
    assert_eq!(serve_in(&sandbox, "../w").result("get_spawn", &spawn)["output"], "kept\n");
}

#[test]
#[cfg_attr(windows, ignore = "version 0.1.0 didn't run on Windows")]
fn a_worktrees_earlier_charges_count_once() {
    let (sandbox, earlier) = with_earlier_state();
    let ledger = sandbox.read(earlier.join("budget.json"));
    sandbox
        .write(earlier.join("budget.json"), ledger.replace("\"expires_ms\":", "\"expires_ms\":9"));
    for _ in 0..2 {
        assert_eq!(spawn_in(&sandbox, "../w"), "ok");
    }
    for folder in [".", "../w"] {
        let report: Value =
            serde_json::from_str(&run_in(&sandbox, folder, "budget --json")).unwrap();
        assert_eq!(report["ceilings"][1]["plan_id"], "launch");
        assert_eq!(report["ceilings"][1]["spent_usd"], 0.5);
    }
}

#[test]
#[cfg_attr(windows, ignore = "version 0.1.0 didn't run on Windows")]
fn the_main_checkouts_approval_from_version_0_1_0_holds_in_a_worktree() {
    let sandbox = with_fixture_settings();
    commit_and(&sandbox, "git worktree add -q ../w");
    let approval = own_state_dir(&sandbox, ".").join("approval.json");
    sandbox.write(approval, first_format_approval(&sandbox.root()));
    assert_eq!(spawn_in(&sandbox, "../w"), "ok");
}

#[test]
#[cfg_attr(windows, ignore = "version 0.1.0 didn't run on Windows")]
fn a_worktrees_earlier_approval_holds_in_no_other_checkout() {
    let (sandbox, earlier) = with_earlier_state();
    assert_eq!(spawn_in(&sandbox, "../w"), "ok");
    assert!(!earlier.join("approval.json").exists());
    assert_eq!(spawn_in(&sandbox, "."), "not_approved");
    run_in(&sandbox, ".", "approve --yes");
    assert_eq!([spawn_in(&sandbox, "."), spawn_in(&sandbox, "../w")], ["ok", "ok"]);
}

#[test]
#[cfg_attr(windows, ignore = "version 0.1.0 didn't run on Windows")]
fn a_migration_that_was_cut_off_is_finished_by_processes_that_race() {
    let (sandbox, earlier) = with_earlier_state();
    let (ledger, shared) = (earlier.join("budget.json"), own_state_dir(&sandbox, "."));
    let charges = sandbox.read(&ledger).replace("\"expires_ms\":", "\"expires_ms\":9");
    sandbox.write(&ledger, &charges);
    run_in(&sandbox, "../w", "budget");
    // As if both files had been copied but not renamed, and one output not moved.
    for name in ["budget.json", "approval.json"] {
        std::fs::rename(earlier.join(format!("{name}.migrated")), earlier.join(name)).unwrap();
    }
    let output = "spawns/b53ff8a9dcf93d16.txt";
    std::fs::create_dir(earlier.join("spawns")).unwrap();
    std::fs::rename(shared.join(output), earlier.join(output)).unwrap();

    let mut commands = [(); 4].map(|()| command_in(&sandbox, "../w", "budget --json"));
    std::thread::scope(|scope| {
        for command in &mut commands {
            scope.spawn(|| {
                let report: Value =
                    serde_json::from_str(&Output::of(command, "").success()).unwrap();
                assert_eq!(report["ceilings"][1]["spent_usd"], 0.5);
            });
        }
    });
    assert_eq!(sandbox.read(shared.join(output)), "kept\n");
    assert!(!ledger.exists() && !earlier.join("spawns").exists());
}

#[test]
#[cfg_attr(windows, ignore = "version 0.1.0 didn't run on Windows")]
fn doctor_migrates_nothing_and_a_damaged_earlier_ledger_is_not_passed_over() {
    let (sandbox, earlier) = with_earlier_state();
    let report = Output::of(&mut command_in(&sandbox, "../w", "doctor"), "");
    assert!(!format!("{}{}", report.stdout, report.stderr).contains("not approved"));
    assert!(["approval.json", "budget.json", "spawns"].iter().all(|it| earlier.join(it).exists()));
    sandbox.write(earlier.join("budget.json"), "{");
    Output::of(&mut command_in(&sandbox, "../w", "budget"), "").assert_exit(1, "move it away");
}
