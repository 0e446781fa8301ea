//! Calls that wait for the catalog or the audit log, and the requests that come meanwhile.

use std::fs::File;

use serde_json::{Value, json};

use crate::support::{Sandbox, Server, request};

/// A project whose first search takes a while.
fn large_project() -> Sandbox {
    let sandbox = Sandbox::new();
    for number in 0..300 {
        let words: Vec<String> = (0..100).map(|word| format!("w{number}x{word}")).collect();
        sandbox.skill(&format!("skills/skill-{number}"), &words.join(" "));
    }
    sandbox
}

/// A server whose calls wait, because the returned file holds the audit log's lock.
fn server_with_locked_log(sandbox: &Sandbox) -> (Server, File) {
    let mut server = sandbox.serve();
    server.result("list_skills", &json!({}));
    let lock = File::open(sandbox.state().join("audit.lock")).unwrap();
    lock.lock().unwrap();
    (server, lock)
}

#[test]
fn reads_behind_a_long_search_are_answered_in_order() {
    let sandbox = large_project();
    let mut server = sandbox.serve();
    let search = server.send("list_skills", &json!({"query": "mail"}));
    let unknown = server.send("no_such_method", &json!({}));
    let read = server.send("get_skill", &json!({"slug": "mail"}));
    let log = server.send("get_audit_log", &json!({"limit": 2}));
    let replies: Vec<Value> = (0..4).map(|_| server.read()).collect();
    let ids: Vec<&Value> = replies.iter().map(|reply| &reply["id"]).collect();
    assert_eq!(ids, [search, unknown, read, log]);
    let events = &replies[3]["result"]["events"];
    assert_eq!([&events[0]["handler"], &events[1]["handler"]], ["get_skill", "list_skills"]);
}

#[test]
fn a_batch_with_a_long_search_is_answered_as_one_line() {
    let sandbox = large_project();
    let mut server = sandbox.serve();
    let search = request(1, "list_skills", &json!({"query": "mail"}));
    let read = request(2, "get_skill", &json!({"slug": "mail"}));
    server.write(format!("[{},{}]\n", search.trim(), read.trim()));
    server.close_input();
    let replies = server.read();
    assert_eq!(replies[0]["result"]["skills"][0]["id"], "mail");
    assert_eq!(replies[1]["result"]["id"], "mail");
    assert_eq!(server.wait(), (Some(0), Vec::new()));
}

#[test]
fn more_requests_than_the_inbox_holds_are_all_answered() {
    let sandbox = large_project();
    let mut server = sandbox.serve();
    server.send("list_skills", &json!({"query": "mail"}));
    for _ in 0..3_000 {
        server.send("no_such_method", &json!({}));
    }
    for id in 1..=3_001 {
        assert_eq!(server.read()["id"], id);
    }
}

#[test]
fn a_ping_is_answered_while_a_call_waits() {
    let sandbox = Sandbox::new();
    let (mut server, lock) = server_with_locked_log(&sandbox);
    let waiting = server.send("list_skills", &json!({}));
    let ping = server.send("ping", &json!({}));
    assert_eq!(server.read()["id"], ping);
    drop(lock);
    assert_eq!(server.read()["id"], waiting);
}

#[test]
fn a_waiting_call_that_is_cancelled_gets_no_reply_and_is_still_recorded() {
    let sandbox = Sandbox::new();
    let (mut server, lock) = server_with_locked_log(&sandbox);
    let cancelled = server.send("list_pitfalls", &json!({}));
    server.notify("notifications/cancelled", &json!({"requestId": cancelled}));
    server.result("ping", &json!({}));
    drop(lock);
    server.close_input();
    assert_eq!(server.wait(), (Some(0), Vec::new()));
    let calls = sandbox.events_of("mcp_handler_invoked");
    assert_eq!(calls.last().unwrap()["handler"], "list_pitfalls");
}

#[test]
fn a_spawn_that_is_cancelled_before_its_turn_starts_nothing() {
    let sandbox = crate::spawn::project("echo done", json!({}));
    let (mut server, lock) = server_with_locked_log(&sandbox);
    server.send("list_skills", &json!({}));
    let spawn = server.send("spawn_agent", &crate::spawn::task(json!({})));
    server.notify("notifications/cancelled", &json!({"requestId": spawn}));
    // The ping passes the others, and so shows that the server has read them.
    server.call("ping", &json!({}));
    drop(lock);
    server.close_input();
    assert_eq!(server.wait().1.len(), 1);
    assert!(!sandbox.state().join("spawns").exists());
}
