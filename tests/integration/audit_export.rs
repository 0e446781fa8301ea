//! `audit export`: every event once, and a word about each that it can't vouch for.

use std::fs::{self, File};
use std::process::Command;

use serde_json::{Value, json};
use skillgate::audit::{Event, Log, Retention};
use skillgate::platform::clock::Moment;
use skillgate::platform::env::USER;
use skillgate::platform::random;

use crate::support::{
    Output, Sandbox, Server, ask_to_stop, assert_contains, eventually, stoppable,
};

const LOG: &str = "../state/audit-log.jsonl";
const RESUME: &str = "audit export --checkpoint checkpoint";

/// A writer that starts a new file after every 20 events or so.
fn log(sandbox: &Sandbox, keep_files: Option<usize>) -> Log {
    let mut log = Log::new(&sandbox.state(), None, "cli", random::hex);
    log.retention = Retention { rotate_bytes: 4_096, keep_files };
    log
}

fn record(log: &mut Log, count: usize) {
    for _ in 0..count {
        log.record(&Event::new("native_skill_used").with("skill", "mail"), Moment::now()).unwrap();
    }
}

fn with_events(count: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    record(&mut log(&sandbox, None), count);
    sandbox
}

/// The number of each event, and the reason of each gap.
fn outline(records: &[Value]) -> Value {
    records.iter().map(|record| record.get("seq").unwrap_or(&record["reason"]).clone()).collect()
}

fn resume(sandbox: &Sandbox) -> Value {
    let output = sandbox.run_line(RESUME);
    assert_eq!(output.code, 0, "{output:#?}");
    outline(&output.json_lines())
}

fn newest_seq(sandbox: &Sandbox) -> u64 {
    sandbox.last_event()["seq"].as_u64().unwrap()
}

fn follow(sandbox: &Sandbox) -> Server {
    Server::start(&mut sandbox.command(&["audit", "export", "--checkpoint", "checkpoint", "-f"]))
}

fn read_outline(export: &mut Server, count: usize) -> Value {
    outline(&(0..count).map(|_| export.read()).collect::<Vec<_>>())
}

fn edit_log(sandbox: &Sandbox, edit: impl FnOnce(&mut Vec<String>)) {
    let mut lines = sandbox.read(LOG).split_inclusive('\n').map(str::to_owned).collect();
    edit(&mut lines);
    sandbox.write(LOG, lines.concat());
}

#[test]
fn an_event_is_exported_as_it_is_stored_with_names_added() {
    let sandbox = Sandbox::new();
    sandbox.run_line("call get_skill slug=mail").success();
    let output = Output::of(sandbox.command(&["audit", "export"]).env(USER.name(), "dev"), "");
    let hostname = Command::new("hostname").output().unwrap().stdout;
    let mut expected = sandbox.last_event();
    expected["project"] = "project".into();
    expected["user"] = "dev".into();
    // Wine's `hostname` prints it in capitals.
    let exported = output.json_lines()[0]["hostname"].take();
    assert_eq!(
        exported.as_str().unwrap().as_bytes().to_ascii_lowercase(),
        hostname.trim_ascii().to_ascii_lowercase()
    );
    expected["hostname"] = exported;
    expected["client"] = "tester".into();
    assert_eq!(output.json_lines(), [expected]);
}

#[test]
fn each_run_goes_on_after_the_last_across_rotations() {
    let sandbox = Sandbox::new();
    sandbox.run_line(RESUME).assert_exit(0, "there is no log in");
    let mut exported = Vec::new();
    for count in [1, 0, 7, 19, 1, 1, 1, 1, 1, 90, 0, 3] {
        record(&mut log(&sandbox, None), count);
        exported.extend(resume(&sandbox).as_array().unwrap().clone());
    }
    assert_eq!(exported, (1..=newest_seq(&sandbox)).collect::<Vec<_>>());
}

#[test]
fn following_has_each_event_once_through_rotations_and_restarts() {
    let sandbox = Sandbox::new();
    let start = || {
        let file = File::options().create(true).append(true).open(sandbox.path("out")).unwrap();
        let mut command = sandbox.command(&["audit", "export", "--checkpoint", "checkpoint", "-f"]);
        stoppable(&mut command).stdout(file).spawn().unwrap()
    };
    for _ in 0..3 {
        let mut export = start();
        std::thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| record(&mut log(&sandbox, None), 150));
            }
        });
        let last = format!("\"seq\":{},", newest_seq(&sandbox));
        eventually("the export catches up", || sandbox.read("out").find(&last));
        ask_to_stop(&export);
        assert_eq!(export.wait().unwrap().code(), Some(0));
    }
    let records: Vec<Value> =
        sandbox.read("out").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(outline(&records), (1..=newest_seq(&sandbox)).collect::<Value>());
}

#[test]
fn following_reads_a_deleted_file_to_its_end() {
    let sandbox = with_events(1);
    let mut export = follow(&sandbox);
    export.read();
    record(&mut log(&sandbox, Some(0)), 30);
    assert!(sandbox.events()[0]["kept_from"].is_u64());
    assert_eq!(read_outline(&mut export, 31), (2..=32).collect::<Value>());
}

#[test]
fn following_goes_on_after_copytruncate_and_in_a_new_state_folder() {
    let sandbox = with_events(2);
    let mut export = follow(&sandbox);
    assert_eq!(read_outline(&mut export, 2), json!([1, 2]));
    sandbox.write(format!("{LOG}.1"), sandbox.read(LOG));
    sandbox.write(LOG, "");
    record(&mut log(&sandbox, None), 3);
    assert_eq!(read_outline(&mut export, 4), json!([3, 4, 5, 6]));

    fs::remove_dir_all(sandbox.state()).unwrap();
    record(&mut log(&sandbox, None), 2);
    // It may come upon the folder while only the key is gone.
    let mut reasons = std::iter::repeat_with(|| export.read()["reason"].clone());
    assert_eq!(reasons.find(|reason| reason != "key_unusable").unwrap(), "log_replaced");
    assert_eq!(read_outline(&mut export, 2), json!([1, 2]));
}

#[test]
fn events_that_were_deleted_before_their_export_are_named() {
    let sandbox = with_events(5);
    resume(&sandbox);
    record(&mut log(&sandbox, Some(1)), 100);
    let output = sandbox.run_line(RESUME);
    let records = output.json_lines();
    let last_missing = records[1]["seq"].as_u64().unwrap() - 1;
    let gap = ["action", "reason", "first_missing", "last_missing"].map(|key| &records[0][key]);
    assert_eq!(json!(gap), json!(["audit_export_gap", "events_missing", 6, last_missing]));
    output.assert_exit(0, &format!("events 6 to {last_missing} are missing"));
    assert_eq!(
        outline(&records[1..]),
        (last_missing + 1..=newest_seq(&sandbox)).collect::<Value>()
    );
    assert_eq!(resume(&sandbox), json!([]));
}

#[test]
fn a_file_that_is_deleted_after_its_export_is_no_gap() {
    let sandbox = Sandbox::new();
    let mut log = log(&sandbox, Some(0));
    for _ in 0..25 {
        record(&mut log, 1);
        assert_eq!(sandbox.run_line(RESUME).stderr, "");
    }
    assert!(sandbox.events()[0]["kept_from"].is_u64());
}

#[test]
fn a_replaced_log_is_exported_from_its_start() {
    for (count, expected) in [
        (0, json!(["log_replaced"])),
        (2, json!(["log_replaced", 1, 2])),
        (4, json!(["log_replaced", 1, 2, 3, 4])),
    ] {
        let sandbox = with_events(3);
        resume(&sandbox);
        fs::remove_dir_all(sandbox.state()).unwrap();
        record(&mut log(&sandbox, None), count);
        assert_eq!(resume(&sandbox), expected);
    }
}

#[test]
fn a_torn_last_line_is_reported_and_not_passed() {
    let sandbox = with_events(2);
    edit_log(&sandbox, |lines| lines.push("{\"v\":1,\"seq\":3,\"ts".to_owned()));
    let output = sandbox.run_line(RESUME);
    output.assert_exit(0, "audit-log.jsonl:3: the last line is incomplete");
    assert_eq!(outline(&output.json_lines()), json!([1, 2]));
    record(&mut log(&sandbox, None), 1);
    assert_eq!(resume(&sandbox), json!(["line_torn", 3, 4]));
}

#[test]
fn a_line_that_is_written_in_parts_is_exported_whole() {
    let sandbox = with_events(3);
    let whole = sandbox.read(LOG);
    let append_up_to = |length: usize| {
        let mut file = File::options().append(true).open(sandbox.path(LOG)).unwrap();
        let rest = &whole[sandbox.read(LOG).len()..length];
        std::io::Write::write_all(&mut file, rest.as_bytes()).unwrap();
    };
    let second_line_break = whole.trim_end().rfind('\n').unwrap();
    sandbox.write(LOG, &whole[..second_line_break - 30]);
    let mut export = follow(&sandbox);
    assert_eq!(export.read()["seq"], 1);
    append_up_to(second_line_break);
    assert_eq!(export.read()["seq"], 2);
    append_up_to(whole.len());
    assert_eq!(export.read()["seq"], 3);
}

#[test]
fn damaged_edited_and_removed_lines_are_each_reported() {
    let sandbox = with_events(8);
    edit_log(&sandbox, |lines| {
        lines[1] = "\0\0\0\n".to_owned();
        lines[3] = lines[3].replace("mail", "mall");
        lines.remove(5);
        lines.push("junk\n".to_owned());
    });
    let output = sandbox.run_line(RESUME);
    assert_eq!(
        outline(&output.json_lines()),
        json!([
            1,
            "line_damaged",
            "events_missing",
            3,
            "event_altered",
            4,
            5,
            "events_missing",
            7,
            8,
            "line_damaged"
        ])
    );
    for warning in [":2: 1 line with no event", ":4: event 4 is exported", ":8: 1 line with no"] {
        output.assert_exit(0, warning);
    }
}

#[test]
fn a_log_without_its_key_is_exported_with_a_warning() {
    let sandbox = with_events(2);
    fs::remove_file(sandbox.state().join("audit.key")).unwrap();
    assert_eq!(resume(&sandbox), json!(["key_unusable", 1, 2]));
}

#[test]
#[cfg_attr(windows, ignore = "it needs `ulimit`")]
fn output_that_fails_leaves_the_checkpoint_and_loses_nothing() {
    let sandbox = with_events(10);
    let output = sandbox.shell(&format!("ulimit -f 1; skillgate {RESUME} >> out"));
    output.assert_exit(1, "the output can't be written");
    assert!(!sandbox.path("checkpoint").exists());
    if cfg!(target_os = "linux") {
        sandbox.shell(&format!("skillgate {RESUME} >> out")).assert_exit(0, "an incomplete line");
        let out = sandbox.read("out");
        let last_ten = out.lines().rev().take(10).map(|line| serde_json::from_str(line).unwrap());
        assert_eq!(outline(&last_ten.collect::<Vec<_>>()), (1..=10).rev().collect::<Value>());
    }
}

#[test]
fn a_reader_that_goes_away_fails_an_export_with_a_checkpoint() {
    let sandbox = with_events(1);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = sandbox.command(&["audit", "export", "--checkpoint", "checkpoint", "-f"]);
    Output::of(command.stdout(writer), "").assert_exit(1, "the reader of the output has gone");
}

#[test]
fn a_checkpoint_has_one_user_and_overwrites_no_other_file() {
    let sandbox = with_events(1);
    for (text, message) in [("# Notes\n", "is no checkpoint"), ("{\"v\":2}", "newer format 2")] {
        sandbox.write("checkpoint", text);
        sandbox.run_line(RESUME).assert_exit(1, message);
        assert_eq!(sandbox.read("checkpoint"), text);
    }
    let output = sandbox.run_line("audit export --checkpoint absent/checkpoint");
    output.assert_exit(1, "absent/checkpoint: can't be written");
    assert_eq!(output.stdout, "");

    sandbox.write("checkpoint", "");
    let mut export = follow(&sandbox);
    export.read();
    sandbox.run_line(RESUME).assert_exit(1, "another export is using this checkpoint");
}

#[test]
fn otlp_has_the_attributes_of_mcp() {
    let sandbox = Sandbox::new();
    sandbox.configure(&json!({"project": {"name": "shop"}}));
    let mut server = sandbox.serve();
    server.initialize("2025-11-25");
    let (trace, span) = ("a".repeat(32), "b".repeat(16));
    let meta = json!({"traceparent": format!("00-{trace}-{span}-01")});
    server.call("tools/call", &json!({"name": "get_skill", "arguments": {}, "_meta": meta}));
    let line = sandbox.run_line("audit export --format otlp").json_lines().pop().unwrap();
    let record = &line["resourceLogs"][0]["scopeLogs"][0]["logRecords"][0];
    assert_eq!(json!([record["traceId"], record["spanId"]]), json!([trace, span]));
    assert_eq!(record["severityText"], "WARN");
    for (key, value) in [
        ("mcp.method.name", "tools/call"),
        ("gen_ai.tool.name", "get_skill"),
        ("error.type", "invalid_params"),
        ("network.transport", "pipe"),
        ("skillgate.client", "tester"),
        ("skillgate.host", "test"),
        ("skillgate.project", "shop"),
    ] {
        let attribute = json!({"key": key, "value": {"stringValue": value}});
        assert_contains(&line.to_string(), &attribute.to_string());
    }
}
