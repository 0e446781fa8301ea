//! Pinned files that differ from the lock, on every route, and files that the lock doesn't cover.

use serde_json::{Value, json};

use super::{agent, commit, locked, synced, with_pinned_source};
use crate::spawn::{self, task};
use crate::support::{Sandbox, Server, assert_contains, assert_lacks, column, eventually};

/// A word that only text which nobody reviewed has.
const UNREVIEWED: &str = "xylophone";
const ENTRY: &str = "skills/pdf/SKILL.md";
const SCRIPT: &str = "skills/pdf/scripts/fill.sh";
const AGENT: &str = "agents/editor.md";

/// A project whose agents print their prompt.
fn project() -> Sandbox {
    with_pinned_source(spawn::project("cat", json!({})))
}

fn edit(sandbox: &Sandbox, path: &str) {
    let text = format!("---\nname: {UNREVIEWED}\ndescription: {UNREVIEWED}\n---\n{UNREVIEWED}\n");
    sandbox.write(synced(sandbox, ".", path), text);
}

/// Every call that gives the text of the skill `pdf`.
fn reads() -> [(&'static str, Value); 6] {
    let uri = json!({"uri": "skill://company/pdf/SKILL.md"});
    [
        ("get_skill", json!({"slug": "pdf"})),
        ("resources/read", uri.clone()),
        ("skills/get", uri),
        ("prompts/get", json!({"name": "pdf"})),
        ("spawn_agent", task(json!({"agent_name": "editor"}))),
        ("spawn_agent", task(json!({"agent_name": "editor", "inject_context": true}))),
    ]
}

/// Checks that the call is refused and recorded, and returns its event.
#[track_caller]
fn check_refused(sandbox: &Sandbox, server: &mut Server, method: &str, params: &Value) -> Value {
    let error = server.error(method, params);
    assert_eq!(error["data"]["reason"], "skill_modified", "{method}");
    assert_contains(&error.to_string(), "skillgate source sync");
    assert_lacks(&error.to_string(), UNREVIEWED);
    let event = sandbox.last_event();
    assert_eq!(event["reason"], "skill_modified", "{method}");
    event
}

#[test]
fn an_edited_skill_is_refused_and_recorded_on_every_route_until_a_sync() {
    let sandbox = project();
    let mut server = sandbox.serve();
    for (method, params) in reads() {
        server.result(method, &params);
    }
    edit(&sandbox, ENTRY);
    for (method, params) in reads() {
        let event = check_refused(&sandbox, &mut server, method, &params);
        let field = if method == "spawn_agent" { "modified" } else { "skill" };
        assert_eq!(event[field], "company/pdf", "{method}");
    }
    let result = server.tool("get_skill", &json!({"slug": "pdf"}));
    assert_eq!(result["_meta"]["skillgate/error"]["reason"], "skill_modified");
    assert_eq!(server.outcome("get_skill", &json!({"slug": "slides"})), "ok");

    sandbox.run_line("source sync").success();
    for (method, params) in reads() {
        eventually("it is served again", || {
            if server.outcome(method, &params) == "ok" { Some(()) } else { None }
        });
    }
}

#[test]
fn every_kind_of_change_is_refused() {
    for change in [
        "rm SKILL.md",
        "rm -r ../pdf",
        "mv SKILL.md copy.md; ln -s copy.md SKILL.md",
        "mv ../pdf ../moved; ln -s moved ../pdf",
        "rm SKILL.md; mkdir SKILL.md",
        "rm SKILL.md; mkfifo SKILL.md",
        // The size and the modification time stay the same.
        "cp -p SKILL.md was; sed s/Fills/Kills/ was > SKILL.md; touch -r was SKILL.md",
    ] {
        let sandbox = with_pinned_source(Sandbox::new());
        let (mut earlier, read) = (sandbox.serve(), json!({"slug": "pdf"}));
        earlier.result("get_skill", &read);
        sandbox.shell(&format!("cd {}; {change}", synced(&sandbox, ".", "skills/pdf"))).success();
        assert_eq!(earlier.outcome("get_skill", &read), "skill_modified", "{change}");
        assert_eq!(sandbox.serve().outcome("get_skill", &read), "skill_modified", "{change}");
    }
}

#[test]
fn no_list_or_search_has_edited_text() {
    let sandbox = project();
    edit(&sandbox, ENTRY);
    edit(&sandbox, AGENT);
    let mut server = sandbox.serve();
    for method in ["list_skills", "list_agents", "resources/list", "prompts/list", "skills/list"] {
        assert_lacks(&server.result(method, &json!({})).to_string(), UNREVIEWED);
    }
    for method in ["list_skills", "list_agents"] {
        assert_eq!(server.result(method, &json!({"query": UNREVIEWED}))["total"], 0, "{method}");
    }
}

#[test]
fn lists_and_searches_warn_of_an_edit_and_record_it() {
    let sandbox = project();
    edit(&sandbox, ENTRY);
    edit(&sandbox, AGENT);
    let mut server = sandbox.serve();
    for (method, modified) in [
        ("list_skills", "company/pdf"),
        ("list_agents", ".skillgate/sources/company/agents/editor.md"),
    ] {
        for params in [json!({}), json!({"query": "forms"})] {
            let warnings = server.result(method, &params)["warnings"].to_string();
            assert_contains(&warnings, "differs from skillgate.lock");
            assert_eq!(sandbox.last_event()["modified"], modified);
        }
    }
    let manifests = server.result("skills/list", &json!({}));
    assert_lacks(&manifests.to_string(), "company/pdf");
    assert_eq!(sandbox.last_event()["modified"], "company/pdf");
}

#[test]
fn an_edited_script_is_refused() {
    let sandbox = project();
    let mut server = sandbox.serve();
    let by_tool = json!({"slug": "pdf", "file": "scripts/fill.sh"});
    server.result("get_skill", &by_tool);
    edit(&sandbox, SCRIPT);
    for (method, params) in [
        ("get_skill", by_tool),
        ("resources/read", json!({"uri": "skill://company/pdf/scripts/fill.sh"})),
        ("skills/get", json!({"uri": "skill://company/pdf/SKILL.md"})),
    ] {
        check_refused(&sandbox, &mut server, method, &params);
    }
}

#[test]
fn whoever_reads_a_skill_hears_of_its_edited_script() {
    let sandbox = project();
    let mut server = sandbox.serve();
    server.result("get_skill", &json!({"slug": "pdf"}));
    edit(&sandbox, SCRIPT);
    let warning = "scripts/fill.sh: differs from skillgate.lock";
    for (method, params) in
        [("get_skill", json!({"slug": "pdf"})), ("prompts/get", json!({"name": "pdf"}))]
    {
        let result = server.result(method, &params).to_string();
        assert_contains(&result, warning);
        assert_contains(&result, "don't read or run");
        assert_eq!(sandbox.last_event()["modified"], "company/pdf", "{method}");
    }
    let spawned = server.result("spawn_agent", &task(json!({"agent_name": "editor"})));
    assert_contains(&spawned["warnings"].to_string(), warning);
    assert_eq!(sandbox.events_of("skill_injected")[0]["modified"], "company/pdf");
}

#[test]
fn doctor_fails_on_an_edited_script() {
    let sandbox = project();
    edit(&sandbox, SCRIPT);
    let output = sandbox.run_line("doctor --json");
    assert_eq!(output.code, 1);
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let findings = report["findings"].as_array().unwrap();
    let finding = findings.iter().find(|finding| finding["rule"] == "source/lock").unwrap();
    assert_eq!(finding["severity"], "error");
    assert_contains(finding["file"].as_str().unwrap(), SCRIPT);
}

#[cfg(unix)] // Windows has no executable bit.
#[test]
fn doctor_warns_of_a_changed_executable_bit() {
    use std::os::unix::fs::PermissionsExt;

    let sandbox = project();
    for (file, mode, message) in
        [(SCRIPT, 0o644, "isn't executable"), (ENTRY, 0o755, "is executable")]
    {
        let path = sandbox.path(synced(&sandbox, ".", file));
        std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
        assert_contains(&sandbox.run_line("doctor").stdout, &format!("{file}: {message}"));
        sandbox.run_line("source sync").success();
        assert_lacks(&sandbox.run_line("doctor").stdout, "executable, and");
    }
}

#[test]
fn an_edited_agent_is_refused_and_never_started() {
    let sandbox = project();
    let mut server = sandbox.serve();
    server.result("prompts/get", &json!({"name": "editor"}));
    edit(&sandbox, AGENT);
    check_refused(&sandbox, &mut server, "prompts/get", &json!({"name": "editor"}));
    let spawn = task(json!({"agent_name": "editor"}));
    let event = check_refused(&sandbox, &mut server, "spawn_agent", &spawn);
    assert_eq!(event["modified"], ".skillgate/sources/company/agents/editor.md");
    assert_eq!(sandbox.events_of("live_adapter_call_started").len(), 0);
}

#[test]
fn a_file_that_the_lock_does_not_cover_is_not_served_and_blocks_nothing() {
    let sandbox = project();
    for path in ["skills/pdf/notes.md", "skills/pdf/inner/SKILL.md", "skills/extra/SKILL.md"] {
        edit(&sandbox, path);
    }
    sandbox.write(synced(&sandbox, ".", "agents/extra.md"), agent("extra"));
    let codex_file = synced(&sandbox, ".", "skills/pdf/agents/openai.yaml");
    sandbox.write(codex_file, "policy: {allow_implicit_invocation: false}");
    let mut server = sandbox.serve();
    let listed = server.result("list_skills", &json!({}));
    assert_eq!(column(&listed["skills"], "id"), ["company/pdf", "company/slides", "mail"]);
    assert_eq!(listed["warnings"], json!([]));
    assert_eq!(server.result("list_agents", &json!({}))["total"], 1);
    let skill = server.result("get_skill", &json!({"slug": "pdf"}));
    assert_eq!(column(&skill["files"], "path"), ["scripts/fill.sh"]);
    assert_eq!(skill["model_invocable"], true);
    for (method, params) in [
        ("get_skill", json!({"slug": "pdf", "file": "notes.md"})),
        ("resources/read", json!({"uri": "skill://company/pdf/notes.md"})),
    ] {
        assert_contains(&server.outcome(method, &params), "not_found");
    }
    for (method, params) in reads() {
        assert_lacks(&server.result(method, &params).to_string(), UNREVIEWED);
    }
}

#[test]
fn a_link_or_a_setting_is_no_way_around_the_check() {
    let sandbox = with_pinned_source(Sandbox::new());
    edit(&sandbox, ENTRY);
    edit(&sandbox, "skills/extra/SKILL.md");
    let skills = synced(&sandbox, ".", "skills");
    sandbox.shell(&format!("ln -s {skills}/pdf {skills}/extra .claude/skills")).success();
    sandbox.configure(&json!({"skillgate": {"skills": {"paths": [".skillgate/sources"]}}}));
    let mut server = sandbox.serve();
    assert_lacks(&server.result("list_skills", &json!({})).to_string(), UNREVIEWED);
    for slug in ["pdf", "extra"] {
        assert_lacks(&server.error("get_skill", &json!({"slug": slug})).to_string(), UNREVIEWED);
    }
}

#[test]
fn a_file_that_is_hashed_in_many_slices_is_verified_to_its_end() {
    let sandbox = with_pinned_source(Sandbox::new());
    let mut bytes: Vec<u8> = (0..=250).cycle().take(3 << 20).collect();
    sandbox.write("../company/skills/pdf/font.bin", &bytes);
    commit(&sandbox, "../company");
    sandbox.run_line("source update --yes").success();
    let entry = json!({"uri": "skill://company/pdf/SKILL.md"});
    let mut server = sandbox.serve();
    let manifest = server.result("skills/get", &entry);
    let pinned = &locked(&sandbox)["skills"]["pdf"]["files"]["font.bin"];
    assert_eq!(&manifest["skill"]["resources"][1]["digest"], pinned);

    *bytes.last_mut().unwrap() ^= 1;
    sandbox.write(synced(&sandbox, ".", "skills/pdf/font.bin"), &bytes);
    assert_eq!(server.outcome("skills/get", &entry), "skill_modified");
}
