//! Files that earlier releases stored still load. Never change a fixture: add one for a new format.

use std::path::Path;

use serde_json::{Value, json};
use skillgate::platform::clock::Moment;
use skillgate::settings::policy::Budget;
use skillgate::settings::{Project, Settings};
use skillgate::spawn::budget::Ledger;
use skillgate::spawn::governance::CommandsToApprove;

use crate::support::Sandbox;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
const HEAD: &str = "bf6d0ca1596f0d314b7ddac9b2ed5c1dea139313cfaf89ad0a3bdc3f039c658b";

fn with_version_1_files() -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.write(
        ".agent-project-settings.yml",
        std::fs::read(format!("{FIXTURES}/settings-v1.yml")).unwrap(),
    );
    sandbox.write(".claude/plans/launch.md", "");
    let state = format!("{FIXTURES}/state-v1");
    for entry in walkdir::WalkDir::new(&state).into_iter().map(Result::unwrap) {
        if entry.file_type().is_file() {
            let copy = sandbox.state().join(entry.path().strip_prefix(&state).unwrap());
            sandbox.write(copy, std::fs::read(entry.path()).unwrap());
        }
    }
    sandbox
}

#[test]
fn settings_load_without_a_warning_unless_they_are_newer() {
    let sandbox = with_version_1_files();
    let output = sandbox.run_line("settings get skillgate.spawn.budget.per_plan_usd");
    assert_eq!([output.stdout, output.stderr], ["0.501\n", ""]);
    sandbox.configure(&json!({"skillgate": {"version": 2}}));
    assert_eq!(sandbox.serve().outcome("list_skills", &json!({})), "settings_invalid");
}

#[test]
fn an_old_audit_log_is_verified_read_and_appended_to() {
    let sandbox = with_version_1_files();
    let page = sandbox.serve().result("get_audit_log", &json!({}));
    let numbers: Vec<_> = page["events"]
        .as_array()
        .unwrap()
        .iter()
        .rev()
        .map(|event| event["seq"].as_u64().unwrap())
        .collect();
    assert!(numbers.len() > 17, "{numbers:?}");
    assert_eq!(numbers, (1..).take(numbers.len()).collect::<Vec<u64>>());
    sandbox
        .run_line(&format!("audit verify --head {HEAD}"))
        .assert_exit(0, "a crash tore this line");
}

#[test]
fn an_export_goes_on_from_an_old_checkpoint() {
    let sandbox = with_version_1_files();
    sandbox.write(
        "checkpoint",
        std::fs::read(format!("{FIXTURES}/export-checkpoint-v1.json")).unwrap(),
    );
    let events = sandbox.run_line("audit export --checkpoint checkpoint").json_lines();
    assert_eq!([&events[0]["seq"], &events[1]["seq"]], [14, 15]);
}

#[test]
fn an_old_ledger_and_old_spawns_still_apply() {
    let sandbox = with_version_1_files();
    // Only the times are moved, so that nothing in it has expired.
    let ledger =
        sandbox.read("../state/budget.json").replace("\"expires_ms\":", "\"expires_ms\":9");
    sandbox.write("../state/budget.json", ledger);
    sandbox.run_line("approve --yes").success();
    let mut server = sandbox.serve();
    let spent = json!({"description": "d", "prompt": "p", "session_id": "s"});
    assert_eq!(server.outcome("spawn_agent", &spent), "budget_hard_stop_per_plan_5min");
    let repeat = json!({"description": "d", "prompt": "echo kept", "idempotency_key": "k"});
    let result = server.result("spawn_agent", &repeat);
    let found = ["spawn_id", "output", "cost_usd"].map(|key| result[key].clone());
    assert_eq!(Value::from(found), json!(["b53ff8a9dcf93d16", "kept\n", 0.000_039]));
}

#[test]
fn ledgers_of_both_versions_give_the_total_of_their_month() {
    let that_evening = Moment { unix_ms: 1_798_242_000_000, ..Moment::default() };
    for (folder, usd) in [("state-v1", 0.500_039), ("state-v2", 0.001_524)] {
        let ledger = Ledger::read(&Path::new(FIXTURES).join(folder), that_evening).unwrap();
        let month = ledger.ceilings(&Budget::default(), that_evening).pop().unwrap();
        assert_eq!(json!(month.usage.spent.usd()), usd);
    }
}

#[test]
fn approvals_of_both_formats_are_still_valid() {
    // An approval is bound to its root, so this one can't be tried in a scratch folder.
    let project = Project {
        root: Some("/skillgate-fixture".into()),
        state_dir: Path::new(FIXTURES).join("state-v1"),
        worktree: None,
        config: Some(Path::new(FIXTURES).join("settings-v1.yml")),
        home: None,
        client: None,
        skills: Vec::new(),
    };
    let settings = Settings::load(&project, Moment::now());
    let commands = CommandsToApprove::gather(&project, &settings).unwrap();
    assert!(commands.is_approved(&project.state_dir));
    assert!(commands.is_approved(&Path::new(FIXTURES).join("state-v2")));
}

#[test]
fn an_old_spawn_says_why_it_cannot_be_resumed() {
    let sandbox = with_version_1_files();
    sandbox.run_line("approve --yes").success();
    let follow_up = json!({"description": "d", "prompt": "p", "resume": "b53ff8a9dcf93d16"});
    let error = sandbox.serve().error("spawn_agent", &follow_up);
    crate::support::assert_contains(&error["data"]["hint"].to_string(), "an older version");
}
