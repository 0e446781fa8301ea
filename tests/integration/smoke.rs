//! The process itself: starting, stopping, and streams that misbehave.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;
use skillgate::platform::path::PathExt;

use crate::support::{
    Output, STOP_REQUEST, Sandbox, Server, ask_to_stop, column, eventually, request, stoppable,
};

#[test]
fn the_readme_example_prints_real_results() {
    // Cargo runs tests in the package's root.
    let example = Path::new("config/example").resolve().unwrap();
    let requests = std::fs::read(example.join("requests.jsonl")).unwrap();
    let replies = Output::of(
        &mut Sandbox::empty().command(&["--root", &example.text(), "--client", "demo"]),
        requests,
    )
    .json_lines();
    assert_eq!(column(&replies[0]["result"]["skills"], "slug"), ["page-speed"]);
    assert!(replies[1]["result"]["content"].as_str().unwrap().contains("# Page speed"));
    assert_eq!(column(&replies[2]["result"]["pitfalls"], "id"), ["PAY-001"]);
    assert_eq!(replies[3]["error"]["data"]["reason"], "acl_missing_handler");
}

#[test]
fn every_request_is_answered_before_the_server_exits() {
    let sandbox = Sandbox::new();
    let input: String =
        (0..2_000).map(|id| request(id, "get_skill", &json!({"slug": "mail"}))).collect();
    let output = Output::of(&mut sandbox.command(&["--client", "tester"]), input.trim_end());
    let ids: Vec<_> = output
        .json_lines()
        .iter()
        .filter(|reply| reply["result"]["slug"] == "mail")
        .map(|reply| reply["id"].as_u64().unwrap())
        .collect();
    assert_eq!((output.code, ids), (0, (0..2_000).collect()));
    assert_eq!(sandbox.last_event()["reason"], "end_of_input");
}

/// Checks that after `stop` the server exits with code 0, and records `name` as the reason.
#[track_caller]
fn check_clean_stop(stop: impl FnOnce(&Server), name: &str) {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve_stoppably();
    server.initialize("2025-11-25");
    stop(&server);
    assert_eq!(server.wait(), (Some(0), Vec::new()));
    let last = sandbox.last_event();
    assert_eq!([&last["action"], &last["reason"]], ["mcp_server_stopped", name]);
}

#[test]
fn a_request_to_stop_ends_the_server_cleanly() {
    check_clean_stop(Server::ask_to_stop, STOP_REQUEST);
}

#[test]
#[cfg(unix)] // Only Unix has these signals.
fn so_do_an_interrupt_and_a_hang_up() {
    check_clean_stop(|server| server.signal(rustix::process::Signal::INT), "SIGINT");
    check_clean_stop(|server| server.signal(rustix::process::Signal::HUP), "SIGHUP");
}

#[test]
fn a_line_of_100_mb_is_discarded_as_it_arrives() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    server.result("ping", &json!({}));
    let before = server.peak_memory();
    let megabyte = vec![b'x'; 1_000_000];
    (0..100).for_each(|_| server.write(&megabyte));
    server.write("\n");
    assert_eq!(server.read()["error"]["code"], -32600);
    assert_eq!(server.result("list_skills", &json!({}))["total"], 1);
    assert!(server.peak_memory() <= before.map(|before| before + 8));
}

#[test]
fn a_closed_stdout_ends_an_idle_server() {
    let sandbox = Sandbox::new();
    let mut child = sandbox.command(&[]).spawn().unwrap();
    drop(child.stdout.take());
    assert_eq!(eventually("it exits", || child.try_wait().unwrap()).code(), Some(0));
    assert_eq!(sandbox.last_event()["reason"], "output_closed");
}

#[test]
fn a_full_stdout_pauses_requests_but_not_signals() {
    let sandbox = Sandbox::new();
    sandbox.write("skills/large/SKILL.md", "line\n".repeat(20_000));
    let mut child = stoppable(&mut sandbox.command(&["--client", "tester"])).spawn().unwrap();
    let input: String =
        (0..300).map(|id| request(id, "get_skill", &json!({"slug": "large"}))).collect();
    child.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    let mut stdout = BufReader::new(child.stdout.take().unwrap());
    stdout.fill_buf().unwrap();
    ask_to_stop(&child);

    let mut rest = String::new();
    stdout.read_to_string(&mut rest).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(0));
    assert!(rest.ends_with("}\n"), "the last reply is cut off");
    assert!(rest.lines().count() < 10, "{} replies", rest.lines().count());
    assert_eq!(sandbox.events_of("mcp_handler_invoked").len(), rest.lines().count());
}

#[test]
fn a_full_stderr_does_not_block_the_server() {
    let sandbox = Sandbox::new();
    let typos: serde_json::Map<_, _> =
        (0..1_000).map(|number| (format!("typo_{number}"), json!(1))).collect();
    sandbox.configure(&json!({"skillgate": typos}));
    let mut child = sandbox.command(&["--client", "tester"]).spawn().unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(request(1, "list_skills", &json!({})).as_bytes())
        .unwrap();
    assert_eq!(eventually("it exits", || child.try_wait().unwrap()).code(), Some(0));
    assert!(std::io::read_to_string(child.stdout.unwrap()).unwrap().contains("Sorts mail"));
}

#[test]
fn a_disabled_server_exits_without_reading_requests() {
    let sandbox = Sandbox::new();
    let check = |command: &mut Command, message: &str| {
        let output = Output::of(command, request(1, "ping", &json!({})));
        output.assert_exit(0, message);
        assert_eq!(output.stdout, "");
    };
    sandbox.configure(&json!({"mcp_server_enabled": false}));
    check(&mut sandbox.command(&[]), "mcp_server_enabled");
    assert!(!sandbox.state().exists());
    check(sandbox.command(&[]).env("CEO_SOTA_DISABLE", "1"), "CEO_SOTA_DISABLE");
    assert_eq!(column(&sandbox.events().into(), "action"), ["mcp_server_disabled_by_kill_switch"]);
}

#[test]
fn either_name_of_the_kill_switch_wins_over_the_other() {
    let names = ["SKILLGATE_DISABLE", "CEO_SOTA_DISABLE"];
    for (on, off) in [(names[0], names[1]), (names[1], names[0])] {
        let sandbox = Sandbox::new();
        let mut command = sandbox.command(&[]);
        let output = Output::of(command.env(on, "1").env(off, "0"), "");
        output.assert_exit(0, &format!("the kill switch {on}=1 is set"));
        assert_eq!(sandbox.last_event()["action"], "mcp_server_disabled_by_kill_switch");
    }
}

#[test]
fn an_unreadable_config_or_root_exits_with_2() {
    let sandbox = Sandbox::new();
    sandbox.write("broken.yml", "a: 1\nb: [\n");
    sandbox.run_line("--config none.yml").assert_exit(2, "none.yml: no such file");
    sandbox.run_line("serve --config broken.yml").assert_exit(2, "broken.yml:");
    sandbox.run_line("--client typo").assert_exit(0, "is not that of exactly one client");
    sandbox.run_line("--root none").assert_exit(2, "can't be the root");
}

#[test]
#[cfg_attr(windows, ignore = "only Unix has numbered descriptors")]
fn inherited_descriptors_are_closed() {
    let sandbox = Sandbox::new();
    let (mut reader, writer) = std::io::pipe().unwrap();
    let mut command = Command::new("sh");
    command
        .args(["-c", "exec \"$0\" 7>&2 2>/dev/null", env!("CARGO_BIN_EXE_skillgate")])
        .env_clear();
    command.env("HOME", sandbox.home()).current_dir(sandbox.root());
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(writer).spawn().unwrap();
    drop(command);
    assert_eq!(reader.read(&mut [0]).unwrap(), 0);
    assert_eq!(child.try_wait().unwrap(), None);
    drop(child.stdin.take());
    assert!(child.wait().unwrap().success());
}

#[test]
fn state_goes_to_a_private_folder_of_the_project() {
    let sandbox = Sandbox::new();
    Server::start(sandbox.command(&[]).env_remove("SKILLGATE_STATE_DIR"))
        .result("ping", &json!({}));
    let folder = sandbox
        .home()
        .join(".local/state/skillgate")
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    assert!(folder.file_name().unwrap().to_str().unwrap().starts_with("project-"));
    assert_eq!(sandbox.mode(folder.join("audit-log.jsonl")), 0o600);
    assert_eq!(sandbox.mode(folder.join("audit.key")), 0o600);
    if cfg!(unix) {
        assert_eq!(sandbox.mode(folder), 0o700);
    }
}
