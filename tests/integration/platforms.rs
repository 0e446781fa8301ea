//! What each system does in its own way: paths, files that are shared, watching and children.

use serde_json::{Value, json};
use skillgate::platform::path::PathExt;

use crate::spawn::{WAITS, check_no_process_is_left, wait_for_runs};
use crate::support::{
    CLIENT_ID, Sandbox, Server, assert_contains, assert_lacks, column, eventually, script,
};

const SKILL: &str = ".claude/skills/mail";

/// An approved project whose runner is a script that starts the stand-in, as npm's programs are.
fn project_with_agent(steps: &str, arguments: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    script(&sandbox, "agent", &sandbox.program("bin/agent", steps));
    let runner = json!({"command": ([&["./agent"], arguments].concat())});
    sandbox
        .configure(&json!({"skillgate": {"spawn": {"runner": "own", "runners": {"own": runner}}}}));
    sandbox.run_line("approve --yes").success();
    sandbox
}

fn task(prompt: &str) -> Value {
    json!({"description": "A test", "prompt": prompt})
}

fn slugs(server: &mut Server) -> Vec<String> {
    let listed = server.result("list_skills", &json!({}));
    column(&listed["skills"], "slug").into_iter().map(str::to_owned).collect()
}

#[test]
fn init_writes_nothing_of_this_system_and_its_entry_serves() {
    let sandbox = Sandbox::empty();
    let text = sandbox.skill("skills/mail", "Sorts mail");
    sandbox.run_line("init --ide claude").success();
    let entry: Value = serde_json::from_str(&sandbox.read(".mcp.json")).unwrap();
    let expected = json!({"command": "skillgate", "args": ["--client", "ide"]});
    assert_eq!(entry["mcpServers"]["skillgate"], expected);
    for file in [".mcp.json", ".agent-project-settings.yml", ".gitignore"] {
        assert_lacks(&sandbox.read(file), "\r");
        assert_lacks(&sandbox.read(file), "\\");
    }
    sandbox.run_line("doctor").success();
    let mut server = Server::start(&mut sandbox.command(&["--client", "ide"]));
    assert_eq!(server.result("get_skill", &json!({"slug": "mail"}))["content"], text);
}

#[test]
fn paths_in_results_have_slashes() {
    let sandbox = Sandbox::new();
    sandbox.write(format!("{SKILL}/notes/deep/plain.md"), "plain");
    let skill = sandbox.serve().result("get_skill", &json!({"slug": "mail"}));
    assert_eq!(column(&skill["files"], "path"), ["notes/deep/plain.md"]);
    assert_lacks(&skill.to_string(), "\\\\");
}

#[test]
fn no_spelling_of_a_path_leaves_a_skill() {
    let sandbox = Sandbox::new();
    let outside = sandbox.write("README.md", "secret");
    sandbox.write(format!("{SKILL}/plain.md"), "plain");
    sandbox.write(format!("{SKILL}/.hidden/env.md"), "secret");
    let key = sandbox.path(format!("state/mcp_client_secrets/{CLIENT_ID}.key"));
    std::fs::hard_link(key, sandbox.path(format!("{SKILL}/key.txt"))).unwrap();
    let whole = outside.display().to_string();
    // On Windows these are, in turn, the path without its drive and with nothing after the drive.
    let (drive, from_top) = whole.split_at(2);
    let mut server = sandbox.serve();
    for file in [
        r"..\..\..\README.md",
        r".. \.. \.. \README.md",
        r"plain.md\..\..\..\..\README.md",
        r".hidden\env.md",
        "HIDDEN~1/env.md",
        "key.txt",
        "KEY.TXT",
        &whole,
        &outside.text(),
        &format!(r"\\?\{whole}"),
        &format!(r"\\.\{whole}"),
        from_top,
        &format!("{drive}README.md"),
        "plain.md:stream",
        "plain.md::$DATA",
        "plain.md.",
        "plain.md ",
        "NUL",
        "con.md",
        "COM1",
        "CONIN$",
    ] {
        let outcome = server.outcome("get_skill", &json!({"slug": "mail", "file": file}));
        assert!(
            ["path_escape", "skill_not_found"].contains(&outcome.as_str()),
            "{file}: {outcome}"
        );
    }
    let plain = server.result("get_skill", &json!({"slug": "mail", "file": "plain.md"}));
    assert_eq!(plain["content"], "plain");
}

#[test]
fn a_file_with_a_very_long_path_is_served() {
    let sandbox = Sandbox::new();
    let file = format!("{0}/{0}/{0}/plain.md", "long".repeat(25));
    sandbox.write(format!("{SKILL}/{file}"), "plain");
    let result = sandbox.serve().result("get_skill", &json!({"slug": "mail", "file": file}));
    assert_eq!(result["content"], "plain");
}

#[test]
fn a_new_key_and_the_log_are_private() {
    let sandbox = Sandbox::new();
    sandbox.run_line("client rotate tester").success();
    sandbox.run_line("call list_skills --client tester").success();
    assert_eq!(sandbox.mode(format!("state/mcp_client_secrets/{CLIENT_ID}.key")), 0o600);
    assert_eq!(sandbox.mode(sandbox.state().join("audit.key")), 0o600);
    assert_eq!(sandbox.mode(sandbox.state().join("audit-log.jsonl")), 0o600);
}

#[test]
fn skills_are_followed_as_they_come_move_and_go() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    let mut wait_for = |expected: &[&str]| {
        eventually(
            "the list is new",
            || if slugs(&mut server) == expected { Some(()) } else { None },
        );
    };
    wait_for(&["mail"]);
    sandbox.skill(".claude/skills/post/parcels", "Sends parcels");
    wait_for(&["mail", "parcels"]);
    // Windows would refuse these if the server kept a folder in them open.
    std::fs::rename(sandbox.path(".claude/skills/post"), sandbox.path("post")).unwrap();
    wait_for(&["mail"]);
    std::fs::rename(sandbox.path(".claude"), sandbox.path("away")).unwrap();
    wait_for(&[]);
}

#[test]
fn two_servers_keep_one_chain_through_rotations() {
    let sandbox = Sandbox::new();
    sandbox.configure(&json!({"skillgate": {"audit": {"rotate_bytes": 4_096}}}));
    let mut servers = [sandbox.serve(), sandbox.serve()];
    for _ in 0..40 {
        for server in &mut servers {
            server.send("list_skills", &json!({}));
        }
    }
    for server in &mut servers {
        server.close_input();
        let (_, replies) = server.wait();
        assert_eq!(replies.iter().filter(|reply| reply.contains(r#""result""#)).count(), 40);
    }
    // Each server also records its start and its end, and each new file starts with an event.
    let names = sandbox.state().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let files = names.filter(|name| name.to_string_lossy().ends_with(".jsonl")).count();
    assert!(files > 2, "{files}");
    assert_contains(&sandbox.run_line("audit verify").success(), &format!("{} events", 83 + files));
}

#[test]
fn an_agent_behind_a_script_gets_its_arguments_and_all_of_its_prompt() {
    let sandbox = project_with_agent(
        "echo $# $1 > first; shift; echo $* > second; cat",
        &["a b", "x&echo>injected"],
    );
    let prompt = "0123456789".repeat(10_000);
    let result = sandbox.serve().result("spawn_agent", &task(&prompt));
    assert_eq!(result["state"], "completed", "{result}");
    let output = std::fs::read_to_string(result["artifacts"][0].as_str().unwrap()).unwrap();
    assert!(output.contains(&prompt), "only {} bytes came back", output.len());
    assert_eq!(sandbox.read("first"), "2 a b\n");
    assert_eq!(sandbox.read("second"), "x&echo>injected\n");
}

#[test]
fn no_child_behind_a_script_outlives_a_server_that_is_killed() {
    let sandbox = project_with_agent(WAITS, &[]);
    let mut server = sandbox.serve();
    server.send("spawn_agent", &task("Wait"));
    wait_for_runs(&sandbox, 1);
    server.kill();
    check_no_process_is_left(&sandbox);
}
