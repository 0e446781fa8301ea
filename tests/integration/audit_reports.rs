//! `audit tail` and `audit stats`.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use serde_json::{Value, json};
use skillgate::audit::{Attribution, Event, Log, client_digest};
use skillgate::platform::clock::Moment;
use skillgate::platform::random;

use crate::support::{CLIENT_ID, Sandbox, assert_contains};

/// Records `events` in a log that rotates after every few events.
fn record(sandbox: &Sandbox, events: impl IntoIterator<Item = Event>) {
    let mut log = Log::new(&sandbox.state(), None, "cli", random::hex);
    log.retention.rotate_bytes = 4_096;
    for event in events {
        log.record(&event, Moment::now()).unwrap();
    }
}

/// A call of `get_skill` by `tester`.
fn skill_read(skill: &str) -> Attribution {
    Attribution {
        handler: "get_skill",
        client: Some(client_digest(CLIENT_ID).into()),
        subjects: vec![("skill", skill.to_owned())],
        ..Attribution::default()
    }
}

#[test]
fn tail_prints_the_newest_events_oldest_first() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run_line("audit tail").success(), "");
    record(&sandbox, (0..50).map(|number| skill_read(&format!("s{number}\nforged")).allowed()));
    let events = sandbox.run_line("audit tail -n 40 --json").json_lines();
    let numbers: Vec<u64> = events.iter().map(|event| event["seq"].as_u64().unwrap()).collect();
    assert_eq!(numbers, (numbers[0]..numbers[0] + 40).collect::<Vec<_>>());
    let line = sandbox.run_line("audit tail -n 1").success();
    assert!(line.ends_with("client=tester skill=\"s49\\nforged\" outcome=allowed\n"), "{line}");
}

#[test]
fn follow_misses_nothing_across_rotations() {
    let sandbox = Sandbox::new();
    record(&sandbox, [skill_read("0").allowed()]);
    let mut child = sandbox.command(&["audit", "tail", "--follow", "--json"]).spawn().unwrap();
    let mut skills = BufReader::new(child.stdout.take().unwrap()).lines().filter_map(|line| {
        serde_json::from_str::<Value>(&line.unwrap()).unwrap()["skill"].as_str()?.parse().ok()
    });
    let mut seen: Vec<u32> = skills.next().into_iter().collect();
    record(&sandbox, (1..40).map(|number| skill_read(&number.to_string()).allowed()));
    seen.extend(skills.take_while(|number| *number != 39));
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(seen, (0..39).collect::<Vec<_>>());
}

#[test]
fn stats_sum_calls_skills_and_spend() {
    let sandbox = Sandbox::new();
    sandbox.skill("skills/unread", "Is never read");
    let spent = |usd: f64| {
        Event::new("live_adapter_call_completed").with("plan_id", "P-1").with("cost_usd", usd)
    };
    record(
        &sandbox,
        [
            skill_read("mail").allowed(),
            skill_read("mail").allowed(),
            skill_read("gone").allowed().with("reason", "skill_not_found"),
            skill_read("unread").denied("rate_limit").with("count", 7),
            Attribution::default().denied("auth_hmac_invalid"),
            spent(0.1),
            spent(0.2),
        ],
    );
    let expected = json!({
        "events": 7,
        "clients": [
            {"client": "(unidentified)", "allowed": 0, "denied": 1, "searches": 0, "reasons": {"auth_hmac_invalid": 1}},
            {"client": "tester", "allowed": 3, "denied": 7, "searches": 0, "reasons": {"rate_limit": 7}},
        ],
        "skills": [{"skill": "mail", "reads": 2, "clients": {"tester": 2}, "digests": []}],
        "suggestions": [],
        "never_used": ["unread"],
        "plans": [{"plan_id": "P-1", "spawns": 2, "cost_usd": 0.3}],
    });
    assert_eq!(sandbox.json("audit stats --json"), expected);
    assert!(sandbox.run_line("audit stats").success().ends_with("P-1   2       $0.30\n"));
    assert_eq!(sandbox.json("audit stats --json --since 2999-01-01")["events"], 0);
}

#[test]
fn stats_tell_who_read_which_digest_of_a_skill() {
    let sandbox = Sandbox::new();
    sandbox.run_line("client add other").success();
    let read = |client: &str| {
        sandbox.json(&format!("call get_skill slug=mail --json --client {client}"))["digest"].take()
    };
    let old = read("tester");
    sandbox.skill(".claude/skills/mail", "Sorts mail faster");
    let new = read("tester");
    read("other");
    let last_read = sandbox.last_event()["ts"].take();
    record(&sandbox, [Event::new("native_skill_used").with("host", "codex").with("skill", "mail")]);

    let skill = sandbox.json("audit stats --json")["skills"][0].take();
    assert_eq!(skill["clients"], json!({"codex (hook)": 1, "other": 1, "tester": 2}));
    let clients = json!({"other": 1, "tester": 1});
    let newest = json!({"digest": new, "reads": 2, "last_read": last_read, "clients": clients});
    assert_eq!(skill["digests"][0], newest);
    assert_eq!(skill["digests"][1]["digest"], old);
    let row = format!("mail   {}  2      ", &new.as_str().unwrap()[..19]);
    assert_contains(&sandbox.run_line("audit stats").success(), &row);
}

#[test]
fn stats_go_back_by_an_age() {
    let sandbox = Sandbox::new();
    let mut log = Log::new(&sandbox.state(), None, "cli", random::hex);
    let long_ago = Moment { unix_ms: Moment::now().unix_ms - 10 * 86_400_000, ..Moment::now() };
    for hours in [0, 4 * 24, 10 * 24 - 2] {
        let time = long_ago + Duration::from_secs(hours * 3_600);
        log.record(&skill_read("mail").allowed(), time).unwrap();
    }
    for (age, events) in [("30m", 0), ("3h", 1), ("7d", 2), ("2w", 3), ("4000000000w", 3)] {
        assert_eq!(sandbox.json(&format!("audit stats --json --since {age}"))["events"], events);
    }
    sandbox.run_line("audit stats --since 7").assert_exit(2, "write it as 30m");
}

#[test]
fn stats_count_a_call_whose_text_needs_escapes() {
    let sandbox = Sandbox::new();
    let host = json!({"io.modelcontextprotocol/clientInfo": {"name": "a \"b\""}});
    sandbox.serve().error("get_spawn", &json!({"spawn_id": "\"", "_meta": host}));
    assert_eq!(sandbox.json("audit stats --json")["clients"][0]["client"], "tester");
}
