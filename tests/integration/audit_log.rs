//! The audit log: its HMAC chain after crashes, tampering and I/O errors, and `get_audit_log`.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Output, Sandbox, Server, column, request};

const LOG: &str = "../state/audit-log.jsonl";

/// Makes `calls` calls in `sandbox`, each with its number as the session id.
fn with_calls(sandbox: Sandbox, calls: u64) -> Sandbox {
    let call =
        |id: u64| request(id, "get_skill", &json!({"slug": "mail", "session_id": id.to_string()}));
    Output::of(
        &mut sandbox.command(&["--client", "tester"]),
        (0..calls).map(call).collect::<String>(),
    )
    .success();
    sandbox
}

/// A sandbox whose log starts a new file every 4 KiB.
fn with_rotation(keep_files: &Value) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.configure(
        &json!({"skillgate": {"audit": {"rotate_bytes": 4096, "keep_files": keep_files}}}),
    );
    sandbox
}

/// Every event that `arguments` select, page by page.
fn read_all(server: &mut Server, mut arguments: Value) -> Vec<Value> {
    let mut events = Vec::new();
    loop {
        let page = server.result("get_audit_log", &arguments);
        assert_eq!(page["truncated"], page["next_cursor"] != "");
        events.extend(page["events"].as_array().unwrap().iter().cloned());
        if page["next_cursor"] == "" {
            return events;
        }
        arguments["cursor"] = page["next_cursor"].clone();
    }
}

#[test]
fn servers_killed_mid_stream_leave_one_chain_with_every_answered_call() {
    let sandbox = Sandbox::new();
    sandbox.configure(&json!({"skillgate": {"audit": {"rotate_bytes": 100_000}}}));
    let serve_and_kill = |server: usize| {
        let mut child = sandbox.command(&["--client", "tester"]).spawn().unwrap();
        let (mut stdin, stdout) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
        let call = move |id| {
            request(
                id,
                "get_skill",
                &json!({"slug": "mail", "session_id": format!("{server}-{id}")}),
            )
        };
        std::thread::spawn(move || (0..).try_for_each(|id| stdin.write_all(call(id).as_bytes())));
        let mut answered = Vec::new();
        for line in BufReader::new(stdout).lines() {
            let reply: Value = serde_json::from_str(&line.unwrap()).unwrap_or_default();
            answered.extend(reply.get("result").map(|_| format!("{server}-{}", reply["id"])));
            if answered.len() == 50 + 37 * server {
                child.kill().unwrap();
            }
        }
        child.wait().unwrap();
        answered
    };
    let answered: Vec<String> = std::thread::scope(|scope| {
        let servers: Vec<_> =
            (0..6).map(|server| scope.spawn(move || serve_and_kill(server))).collect();
        servers.into_iter().flat_map(|server| server.join().unwrap()).collect()
    });
    assert!(sandbox.run_line("audit verify").success().starts_with("intact"));
    let events = Value::from(read_all(&mut sandbox.serve(), json!({"limit": 1000})));
    let recorded: HashSet<&str> = column(&events, "session_id").into_iter().collect();
    assert!(answered.len() >= 855, "only {} calls were answered", answered.len());
    for call in &answered {
        assert!(recorded.contains(call.as_str()), "{call} was answered but not recorded");
    }
}

#[test]
fn verify_names_the_first_tampered_line() {
    type Tamper = fn(&mut Vec<String>);
    let sandbox = with_calls(Sandbox::new(), 5);
    let lines: Vec<String> = sandbox.read(LOG).split_inclusive('\n').map(str::to_owned).collect();
    let cases: [(Tamper, usize); 7] = [
        (|lines| lines[2] = lines[2].replace("allowed", "denied"), 3),
        (|lines| lines[2] = lines[2].replace(",\"ts\"", ", \"ts\""), 3),
        (|lines| lines[2] = "scribble\n".to_owned(), 3),
        (|lines| drop(lines.remove(3)), 4),
        (|lines| drop(lines.remove(0)), 1),
        (|lines| lines.swap(1, 2), 2),
        (|lines| lines.insert(4, lines[3].clone()), 5),
    ];
    for (tamper, line) in cases {
        let mut tampered = lines.clone();
        tamper(&mut tampered);
        sandbox.write(LOG, tampered.concat());
        sandbox.run_line("audit verify").assert_exit(1, &format!("audit-log.jsonl:{line}: "));
    }

    sandbox.write(LOG, lines.concat());
    let verified = sandbox.run_line("audit verify").success();
    let with_head = format!("audit verify --head {}", verified.split_whitespace().last().unwrap());
    sandbox.run_line(&with_head).success();
    sandbox.write(LOG, lines[..4].concat());
    sandbox.run_line("audit verify").success();
    sandbox.run_line(&with_head).assert_exit(1, "cut off");
    std::fs::remove_file(sandbox.path(LOG)).unwrap();
    sandbox.run_line("audit verify").assert_exit(1, "removed or emptied");
}

#[test]
fn a_half_written_line_is_reported_and_the_chain_continues() {
    let sandbox = with_calls(Sandbox::new(), 2);
    sandbox.write(LOG, sandbox.read(LOG) + r#"{"v":1,"seq":5,"ts":"20"#);
    sandbox.run_line("audit verify").assert_exit(0, "audit-log.jsonl:5: a crash tore this line");
    let page = sandbox.serve().result("get_audit_log", &json!({}));
    assert_eq!(
        column(&page["events"], "action")[..3],
        ["mcp_server_started", "audit_log_recovered", "mcp_server_stopped"]
    );
    assert_eq!(page["status"], "warning");
    sandbox.run_line("audit verify").assert_exit(0, "audit-log.jsonl:5: a crash tore this line");
}

#[test]
fn the_chain_continues_across_rotated_files_and_only_keep_files_deletes_them() {
    let files = |sandbox: &Sandbox| skillgate::audit::files::list(&sandbox.state()).unwrap();
    let kept = with_calls(with_rotation(&json!(2)), 100);
    assert_eq!(files(&kept).len(), 3);
    kept.run_line("audit verify").success();

    let whole = with_calls(with_rotation(&Value::Null), 100);
    let events = Value::from(read_all(
        &mut whole.serve(),
        json!({"action_filter": "mcp_handler_invoked", "limit": 30}),
    ));
    assert_eq!(
        column(&events, "session_id"),
        (0..100).rev().map(|id| id.to_string()).collect::<Vec<_>>()
    );
    whole.run_line("audit verify").success();
    std::fs::remove_file(&files(&whole)[0]).unwrap();
    whole.run_line("audit verify").assert_exit(1, "were removed");
}

#[test]
fn since_is_inclusive_and_must_be_a_time() {
    let sandbox = with_calls(Sandbox::new(), 20);
    let mut server = sandbox.serve();
    let since = sandbox.events()[10]["ts"].as_str().unwrap().to_owned();
    let found =
        read_all(&mut server, json!({"since": since, "action_filter": "mcp_handler_invoked"}));
    let is_wanted = |event: &&Value| {
        event["handler"] == "get_skill" && event["ts"].as_str().unwrap() >= since.as_str()
    };
    assert_eq!(found, sandbox.events().iter().rev().filter(is_wanted).cloned().collect::<Vec<_>>());
    assert_eq!(
        server.result("get_audit_log", &json!({"since": "2999-01-01"}))["total_returned"],
        0
    );
    for bad in [json!({"since": "yesterday"}), json!({"cursor": "f1-1"})] {
        assert_eq!(server.outcome("get_audit_log", &bad), "invalid_params");
    }
}

#[test]
fn another_tools_log_is_read_redacted_and_not_modified() {
    let sandbox = Sandbox::new();
    let text = "\u{feff}{\"action\":\"a\",\"api_key\":\"x\",\"input_tokens\":7}\r\nnoise\r\n{\"action\":\"b\"}";
    let path = sandbox.write("../framework.jsonl", text);
    let mut server =
        Server::start(sandbox.command(&["--client", "tester"]).env("CEO_AUDIT_LOG_PATH", &path));
    let events = server.result("get_audit_log", &json!({"source": "framework"}))["events"].take();
    assert_eq!(
        events,
        json!([{"action": "b"}, {"action": "a", "api_key": "<REDACTED>", "input_tokens": 7}])
    );
    assert_eq!(sandbox.read(path), text);
    assert_eq!(
        sandbox.serve().result("get_audit_log", &json!({"source": "framework"}))["status"],
        "warning"
    );
}

#[test]
fn a_removed_log_or_state_folder_is_recreated() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    let mut call = || assert_eq!(server.outcome("list_skills", &json!({})), "ok");
    call();
    std::fs::rename(sandbox.path(LOG), sandbox.path("../rotated-by-hand")).unwrap();
    call();
    assert_eq!(
        column(&sandbox.events().into(), "action"),
        ["audit_log_rotated", "mcp_handler_invoked"]
    );
    sandbox.run_line("audit verify").assert_exit(1, "were removed");

    std::fs::remove_dir_all(sandbox.state()).unwrap();
    call();
    assert_eq!(column(&sandbox.events().into(), "handler"), ["list_skills"]);
    sandbox.run_line("audit verify").success();
}

#[test]
fn calls_are_refused_without_hanging_while_another_process_holds_the_lock() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    assert_eq!(server.outcome("list_skills", &json!({})), "ok");
    let lock = File::open(sandbox.state().join("audit.lock")).unwrap();
    lock.lock().unwrap();
    assert_eq!(server.outcome("list_skills", &json!({})), "audit_unavailable");
    assert_eq!(server.outcome("ping", &json!({})), "ok");
    drop(lock);
    assert_eq!(server.outcome("list_skills", &json!({})), "ok");
}

#[test]
#[cfg_attr(windows, ignore = "it needs `ulimit`")]
fn a_full_disk_refuses_calls_and_leaves_no_partial_line() {
    let sandbox = Sandbox::new();
    let mut command = Command::new("sh");
    command.args([
        "-c",
        "ulimit -f 8; exec \"$0\" --client tester --state-dir ../state",
        env!("CARGO_BIN_EXE_skillgate"),
    ]);
    command.env_clear().env("HOME", sandbox.home()).current_dir(sandbox.root());
    let mut server = Server::start(
        command.stdin(std::process::Stdio::piped()).stdout(std::process::Stdio::piped()),
    );
    let served = (0..99).take_while(|_| server.outcome("list_skills", &json!({})) == "ok").count();
    assert_eq!(server.outcome("list_skills", &json!({})), "audit_unavailable");
    assert_ne!(served, 0);
    assert_eq!(served, sandbox.events_of("mcp_handler_invoked").len());
    assert_eq!(sandbox.run_line("audit verify").stderr, "");
}
