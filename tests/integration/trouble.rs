//! Ordinary trouble on disk: Git replaces the settings, or the project moves.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use skillgate::platform::path::PathExt;
use skillgate::settings::layers::TEAM_FILE;

use crate::support::{
    CLIENT_ID, Output, Sandbox, Server, assert_contains, assert_lacks, eventually, fresh_token,
};

/// A `git checkout` that has removed the team file, and hasn't yet written the new one.
pub struct PausedCheckout<'a> {
    sandbox: &'a Sandbox,
    git: std::process::Child,
}

impl<'a> PausedCheckout<'a> {
    pub fn start(sandbox: &'a Sandbox, branch: &str) -> Self {
        // Git runs the filter between the two steps. It also ends once the sandbox is gone.
        let filter = "filter.pause.smudge=touch ../paused; \
            while [ -e ../paused ]; do sleep 0.02; done; cat";
        let mut git = Command::new("git");
        git.args(["-c", filter, "checkout", "-q", branch]).current_dir(sandbox.root());
        let usual = sandbox.command(&[]);
        git.env_clear().envs(usual.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let checkout = Self { sandbox, git: git.spawn().unwrap() };
        eventually("Git pauses", || sandbox.path("../paused").metadata().ok());
        assert!(!sandbox.path(TEAM_FILE).exists());
        checkout
    }

    pub fn finish(mut self) {
        fs::remove_file(self.sandbox.path("../paused")).unwrap();
        assert!(self.git.wait().unwrap().success());
    }
}

/// The usual project in Git. The branch `same` adds a comment to the team file, and `revoked`
/// registers another client in place of `tester`.
pub fn repository_with_branches() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(".gitattributes", format!("{TEAM_FILE} filter=pause\n"));
    let team = sandbox.read(TEAM_FILE);
    sandbox.write("../same", format!("{team}\n# A comment\n"));
    sandbox.write(
        "../revoked",
        team.replace(CLIENT_ID, "00000000000000ff").replace("tester", "other"),
    );
    let script = format!(
        "commit() {{ git add -A; git -c user.name=u -c user.email=u@localhost commit -qm c; }}
        git init -q -b main; commit
        for branch in same revoked; do
            git checkout -q -b $branch main; cp ../$branch {TEAM_FILE}; commit
        done
        git checkout -q main"
    );
    sandbox.shell(&script).success();
    sandbox
}

fn running_server(sandbox: &Sandbox) -> Server {
    let mut server = sandbox.serve();
    server.result("list_skills", &json!({}));
    server
}

/// Checks that the calls sent so far are held, and that the server is alive meanwhile.
#[track_caller]
fn check_ping_passes(server: &mut Server) {
    assert_eq!(server.result("ping", &json!({})), json!({}));
}

#[test]
fn a_call_during_a_checkout_is_served_after_it() {
    let sandbox = repository_with_branches();
    let mut server = running_server(&sandbox);
    let checkout = PausedCheckout::start(&sandbox, "same");
    server.send("list_skills", &json!({}));
    server.send("list_skills", &fresh_token());
    check_ping_passes(&mut server);
    checkout.finish();
    assert_eq!(server.reply()["result"]["total"], 1);
    assert_eq!(server.reply()["result"]["total"], 1);
    assert_eq!(sandbox.events_of("mcp_handler_denied"), [] as [Value; 0]);
}

#[test]
fn a_client_that_a_checkout_revokes_is_refused_on_its_next_call() {
    let sandbox = repository_with_branches();
    let mut server = running_server(&sandbox);
    let checkout = PausedCheckout::start(&sandbox, "revoked");
    server.send("list_skills", &json!({}));
    check_ping_passes(&mut server);
    checkout.finish();
    assert_eq!(server.reply()["error"]["data"]["kind"], "auth_hmac_invalid");
}

#[test]
fn a_half_written_file_neither_refuses_nor_admits() {
    let sandbox = Sandbox::empty();
    let start = format!(
        "mcp_client_registry:\n  {CLIENT_ID}:\n    name: tester\n    handlers: [list_skills]\n"
    );
    sandbox.write(TEAM_FILE, &start);
    let mut server = running_server(&sandbox);
    let lock = sandbox.write(".git/index.lock", "");
    fs::remove_file(sandbox.path(TEAM_FILE)).unwrap();
    server.send("list_skills", &json!({}));
    // Empty, without a client, broken, and then valid but without its last line.
    for length in [0, "mcp_client_registry:\n".len(), start.len() - 5, start.len()] {
        sandbox.write(TEAM_FILE, &start[..length]);
        check_ping_passes(&mut server);
    }
    sandbox.write(TEAM_FILE, format!("{start}    require_token: true\n"));
    fs::remove_file(lock).unwrap();
    assert_eq!(server.reply()["error"]["data"]["kind"], "auth_hmac_invalid");
    assert_eq!(sandbox.last_event()["reason"], "auth_token_required");
}

#[test]
fn a_file_that_stays_gone_or_empty_revokes_its_clients() {
    let sandbox = Sandbox::new();
    let team = sandbox.read(TEAM_FILE);
    let mut server = running_server(&sandbox);
    sandbox.write(TEAM_FILE, "");
    assert_eq!(server.outcome("list_skills", &json!({})), "auth_hmac_invalid");
    sandbox.write(TEAM_FILE, team);
    assert_eq!(server.outcome("list_skills", &json!({})), "ok");
    fs::remove_file(sandbox.path(TEAM_FILE)).unwrap();
    assert_eq!(server.outcome("list_skills", &json!({})), "auth_hmac_invalid");
}

#[track_caller]
fn check_move_is_named(sandbox: &Sandbox, server: &mut Server) {
    let error = server.error("list_skills", &json!({}));
    let hint = error["data"]["hint"].as_str().unwrap();
    assert_eq!(error["data"]["kind"], "settings_invalid");
    assert_contains(hint, &format!("{}: the project's folder was moved", sandbox.root().text()));
    assert_lacks(hint, "init");
}

#[test]
#[cfg_attr(windows, ignore = "Windows moves no folder that a program works in")]
fn a_moved_project_is_named_as_the_cause_until_it_is_back() {
    let sandbox = Sandbox::new();
    let mut server = running_server(&sandbox);
    let moved = sandbox.home().join("moved");
    fs::rename(sandbox.root(), &moved).unwrap();
    check_move_is_named(&sandbox, &mut server);

    // An IDE that still has the old path open saves its own files there.
    sandbox.write(".idea/workspace.xml", "");
    check_move_is_named(&sandbox, &mut server);

    fs::remove_dir_all(sandbox.root()).unwrap();
    fs::rename(&moved, sandbox.root()).unwrap();
    assert_eq!(server.result("list_skills", &json!({}))["total"], 1);
}

#[test]
#[cfg_attr(windows, ignore = "Windows moves no folder that a program works in")]
fn a_state_folder_in_a_moved_project_is_not_made_again_in_the_old_place() {
    let sandbox = Sandbox::new();
    let mut server =
        Server::start(&mut sandbox.command(&["--client", "tester", "--state-dir", ".state"]));
    server.result("list_skills", &json!({}));
    let moved = sandbox.home().join("moved");
    fs::rename(sandbox.root(), &moved).unwrap();
    let refusal = server.call("list_skills", &json!({}));
    assert_contains(&refusal["error"].to_string(), "the project's folder was moved or deleted");
    assert!(!sandbox.root().exists());

    fs::rename(&moved, sandbox.root()).unwrap();
    assert_eq!(server.result("list_skills", &json!({}))["total"], 1);
    sandbox.run_line("--state-dir .state audit verify").success();
}

#[test]
fn a_log_that_cannot_be_written_is_named_once_on_standard_error() {
    let sandbox = Sandbox::new();
    sandbox.write("../state", "a file where the folder should be");
    let call = r#"{"jsonrpc":"2.0","id":1,"method":"list_skills"}"#;
    let output =
        Output::of(&mut sandbox.command(&["--client", "tester"]), format!("{call}\n").repeat(5));
    assert_eq!(output.stdout.matches(r#""reason":"audit_unavailable""#).count(), 5);
    assert_eq!(output.stderr.matches("can't be written").count(), 1, "{output:#?}");
}

#[test]
#[cfg_attr(windows, ignore = "Windows moves no folder that a program works in")]
fn a_moved_project_without_settings_of_its_own_is_not_served_as_empty() {
    let sandbox = Sandbox::new();
    let (config, moved) = (sandbox.home().join("config.yml"), sandbox.home().join("moved"));
    fs::rename(sandbox.path(TEAM_FILE), &config).unwrap();
    let mut command = sandbox.command(&["--client", "tester", "--config"]);
    let mut server = Server::start(command.arg(config));
    server.result("list_skills", &json!({}));
    fs::rename(sandbox.root(), &moved).unwrap();
    check_move_is_named(&sandbox, &mut server);
    fs::rename(&moved, sandbox.root()).unwrap();
    assert_eq!(server.result("list_skills", &json!({}))["total"], 1);
}
