//! The skills that a host loads by itself: its slash commands, the hook that refuses the hidden
//! ones, and `init --exclusive`. The hook's inputs have the shapes that the real hosts send.

use serde_json::{Value, json};
use skillgate::settings::layers::{LOCAL_FILE, TEAM_FILE};

use super::hosts::{CLAUDE, CODEX, GEMINI, OPENCODE, introduce};
use super::ids;
use crate::support::{
    Output, Sandbox, Server, assert_contains, assert_lacks, check_schema, column, eventually,
    fresh_token, symlink,
};

const VSCODE: &str = "Visual Studio Code";
const IDES: &str = "claude,codex,gemini,opencode,cursor,vscode";
const HOOK: &str = "skillgate hook skills; exit 0";

fn serve(sandbox: &Sandbox, host: &str) -> Server {
    introduce(Server::start(&mut sandbox.command(&["--client", "ide"])), host)
}

fn prompts(server: &mut Server) -> String {
    column(&server.result("prompts/list", &json!({}))["prompts"], "name").join(" ")
}

/// A project after a plain `init`, with `mail` and `payroll` in a folder of every host.
fn project() -> Sandbox {
    let sandbox = Sandbox::empty();
    for folder in [".claude/skills", ".agents/skills"] {
        sandbox.skill(&format!("{folder}/mail"), "Sorts mail");
        sandbox.skill(&format!("{folder}/payroll"), "Pays wages");
    }
    sandbox.run_line(&format!("init --ide {IDES}")).success();
    sandbox
}

fn exclude(sandbox: &Sandbox, glob: &str) {
    sandbox.configure(&json!({"skillgate": {"skills": {"exclude": [glob]}}}));
}

fn set_rules_of_ide(sandbox: &Sandbox, rules: &Value) {
    let team = sandbox.read(TEAM_FILE);
    let id = regex::Regex::new(r"\b[0-9a-f]{16}\b").unwrap().find(&team).unwrap().as_str();
    sandbox.configure(&json!({"mcp_client_registry": {id: {"skills": rules}}}));
}

fn skill_tool(name: &str) -> Value {
    json!({"hook_event_name": "PreToolUse", "tool_name": "Skill", "tool_input": {"skill": name}})
}

fn typed(name: &str, source: &str) -> Value {
    json!({
        "hook_event_name": "UserPromptExpansion", "expansion_type": "slash_command",
        "command_name": name, "command_source": source,
    })
}

fn activation(name: &str) -> Value {
    json!({"hook_event_name": "BeforeTool", "tool_name": "activate_skill", "tool_input": {"name": name}})
}

fn codex_shell(command: &str) -> Value {
    json!({"turn_id": "t", "hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": command}})
}

fn codex_prompt(prompt: &str) -> Value {
    json!({"turn_id": "t", "hook_event_name": "UserPromptSubmit", "prompt": prompt})
}

/// Each way to load the skill `name`: the host, its input, and a field and value of its refusal.
fn attempts(sandbox: &Sandbox, name: &str) -> Vec<(&'static str, Value, &'static str, Value)> {
    let folder = sandbox.path(".agents").join("skills").join(name);
    let (file, command) = (folder.join("SKILL.md"), format!("/{name} now"));
    let by_tool =
        |host, input| (host, input, "/hookSpecificOutput/permissionDecision", json!("deny"));
    let blocked = |host, input| (host, input, "/decision", json!("block"));
    let stopped = |host, input| (host, input, "/continue", json!(false));
    vec![
        by_tool("claude", skill_tool(name)),
        blocked("claude", typed(name, "projectSettings")),
        ("gemini", activation(name), "/decision", json!("deny")),
        by_tool(
            "codex",
            codex_shell(&format!("pwd && sed -n '1,200p' \".agents/skills/{name}/SKILL.md\"")),
        ),
        blocked("codex", codex_prompt(&format!("With $HOME, use ${name}."))),
        blocked("opencode", json!({"hook_event_name": "skill.load", "folder": folder})),
        (
            "cursor",
            json!({"hook_event_name": "beforeReadFile", "file_path": file}),
            "/permission",
            json!("deny"),
        ),
        stopped("cursor", json!({"hook_event_name": "beforeSubmitPrompt", "prompt": command})),
        by_tool(
            "vscode",
            json!({"timestamp": "", "hookEventName": "PreToolUse", "tool_name": "read_file", "tool_input": {"filePath": file}}),
        ),
        stopped(
            "vscode",
            json!({"timestamp": "", "hookEventName": "UserPromptSubmit", "prompt": command}),
        ),
    ]
}

fn answer(sandbox: &Sandbox, input: &Value) -> String {
    Output::of(&mut sandbox.command(&["hook", "skills"]), input.to_string()).success()
}

fn is_refused(sandbox: &Sandbox, input: &Value) -> bool {
    answer(sandbox, input).contains("skillgate refuses")
}

#[track_caller]
fn assert_every_host_refuses_payroll(sandbox: &Sandbox, cause: &str, reason: &str) {
    for (host, input, field, value) in attempts(sandbox, "payroll") {
        let before = sandbox.events().len();
        let answer = answer(sandbox, &input);
        assert_contains(&answer, cause);
        assert_eq!(serde_json::from_str::<Value>(&answer).unwrap().pointer(field), Some(&value));
        let [event] = &sandbox.events()[before..] else { panic!("not one event for {input}") };
        check_schema(include_str!("../../../schemas/audit-event.schema.json"), event);
        let fields = ["action", "host", "skill", "reason"].map(|field| event[field].clone());
        assert_eq!(fields, ["native_skill_refused", host, "payroll", reason]);
    }
}

#[track_caller]
fn assert_no_host_refuses(sandbox: &Sandbox, name: &str) {
    for (_, input, ..) in attempts(sandbox, name) {
        assert!(!is_refused(sandbox, &input), "{input}");
    }
}

#[test]
fn every_host_is_refused_a_skill_that_is_excluded_or_hidden_from_its_client() {
    let sandbox = project();
    assert_no_host_refuses(&sandbox, "payroll");
    exclude(&sandbox, "pay*");
    assert_every_host_refuses_payroll(&sandbox, "skillgate.skills.exclude", "skill_excluded");
    assert_no_host_refuses(&sandbox, "mail");
    for rules in [json!({"deny": ["payroll"]}), json!({"allow": ["mail"]})] {
        set_rules_of_ide(&sandbox, &rules);
        assert_every_host_refuses_payroll(&sandbox, "the IDE's client", "skill_not_shown");
        assert_no_host_refuses(&sandbox, "mail");
    }
    assert_contains(&sandbox.run_line("audit stats").success(), "skill_excluded");
}

#[test]
fn broken_settings_refuse_the_projects_skills_and_nothing_else() {
    let sandbox = project();
    sandbox.write(LOCAL_FILE, "skillgate: [");
    assert_every_host_refuses_payroll(&sandbox, ".agent-settings.local.yml", "settings_invalid");
    assert_no_host_refuses(&sandbox, "built-in");
    // Nor does an input that can't be read block a prompt, which exit code 2 would.
    let output = Output::of(&mut sandbox.command(&["hook", "skills"]), "{");
    output.assert_exit(1, "must be a hook's JSON");
    assert_eq!(output.stdout, "");
}

#[test]
fn a_skill_stays_refused_when_the_log_cannot_be_written() {
    let sandbox = project();
    exclude(&sandbox, "payroll");
    let mut command = sandbox.command(&["hook", "skills"]);
    command.env("SKILLGATE_STATE_DIR", sandbox.write("../file", "").join("state"));
    let answer = Output::of(&mut command, skill_tool("payroll").to_string()).success();
    assert_contains(&answer, "skillgate refuses the skill `payroll`");
}

#[test]
fn the_rules_are_those_of_the_client_in_the_hosts_entry() {
    let sandbox = project();
    sandbox.run_line("client add support --deny-skill payroll").success();
    let name_client = |name: &str| {
        let entry = json!({"command": "skillgate", "args": ["--client", name]});
        sandbox.write(".mcp.json", json!({"mcpServers": {"skillgate": entry}}).to_string());
    };
    name_client("support");
    assert!(is_refused(&sandbox, &skill_tool("payroll")));
    assert!(!is_refused(&sandbox, &activation("payroll")));
    name_client("gone");
    assert_contains(&answer(&sandbox, &skill_tool("mail")), "`gone` is not the name");
}

#[test]
fn skills_that_are_not_the_projects_are_left_alone() {
    let sandbox = project();
    sandbox.skill("skills/review", "Reviews code");
    exclude(&sandbox, "*");
    // Claude Code has a `review` built in, and loads nothing from `skills`.
    for input in [skill_tool("review"), skill_tool("hr:payroll"), typed("payroll", "plugin")] {
        assert!(!is_refused(&sandbox, &input), "{input}");
    }
    sandbox.skill("../home/.claude/skills/payroll", "Mine");
    sandbox.skill("../home/.agents/skills/payroll", "Mine");
    let personal = sandbox.home().join(".agents/skills/payroll");
    for input in [
        skill_tool("payroll"),
        typed("payroll", "userSettings"),
        json!({"hook_event_name": "skill.load", "folder": personal}),
        json!({"hook_event_name": "skill.load", "folder": "."}),
        codex_shell(&format!("cat '{}/SKILL.md'", personal.display())),
    ] {
        assert!(!is_refused(&sandbox, &input), "{input}");
    }
    // Gemini CLI prefers the project's.
    assert!(is_refused(&sandbox, &activation("payroll")));
    assert!(is_refused(&sandbox, &typed("payroll", "projectSettings")));
}

#[test]
fn codex_may_still_commit_a_hidden_skill_and_speak_of_it() {
    let sandbox = project();
    exclude(&sandbox, "payroll");
    for input in [
        codex_shell("git add .agents/skills/payroll/SKILL.md"),
        codex_shell("cat draft.md > .agents/skills/payroll/SKILL.md"),
        codex_prompt("Is payroll in $PAYROLL?"),
    ] {
        assert!(!is_refused(&sandbox, &input), "{input}");
    }
}

#[test]
fn a_hidden_skill_is_refused_under_its_other_names_and_in_subfolders() {
    let sandbox = project();
    let text = "---\nname: wages\ndescription: Pays\n---\nPay.\n";
    sandbox.write(".claude/skills/payroll/SKILL.md", text);
    sandbox.write(".agents/skills/payroll/SKILL.md", text);
    sandbox.skill("web/.claude/skills/payday", "Names the day");
    exclude(&sandbox, "pay*");
    for input in [skill_tool("wages"), skill_tool("/payroll"), activation("wages")] {
        assert!(is_refused(&sandbox, &input), "{input}");
    }
    let mut in_web = skill_tool("payday");
    in_web["cwd"] = json!(sandbox.path("web"));
    assert!(is_refused(&sandbox, &in_web));
    // This adds the folder to the catalog.
    sandbox
        .run_line("settings set skillgate.skills.paths [web/.claude/skills] --layer team")
        .success();
    assert!(is_refused(&sandbox, &skill_tool("payday")));
}

#[test]
fn links_in_a_hosts_folder_count_as_the_skills_that_they_lead_to() {
    let sandbox = Sandbox::empty();
    sandbox.skill("skills/mail", "Sorts mail");
    sandbox.skill("skills/payroll", "Pays wages");
    for folder in [".agents", ".claude/skills", "../home/.claude/skills"] {
        std::fs::create_dir_all(sandbox.path(folder)).unwrap();
    }
    symlink("../skills", sandbox.path(".agents/skills")).unwrap();
    symlink("../../skills/payroll", sandbox.path(".claude/skills/payroll")).unwrap();
    sandbox.run_line(&format!("init --ide {IDES}")).success();
    assert_eq!(prompts(&mut serve(&sandbox, CLAUDE)), "mail");
    assert_eq!(prompts(&mut serve(&sandbox, GEMINI)), "");

    symlink(sandbox.path("skills/payroll"), sandbox.path("../home/.claude/skills/payroll"))
        .unwrap();
    exclude(&sandbox, "payroll");
    assert_every_host_refuses_payroll(&sandbox, "skillgate.skills.exclude", "skill_excluded");
    assert_no_host_refuses(&sandbox, "mail");
    assert!(is_refused(&sandbox, &codex_shell("cat skills/payroll/SKILL.md")));
}

#[test]
fn with_both_hooks_a_refusal_is_logged_once_and_is_no_use() {
    let sandbox = project();
    sandbox.run_line("init --ide claude --hooks").success();
    set_rules_of_ide(&sandbox, &json!({"deny": ["payroll"]}));
    let input = typed("payroll", "projectSettings");
    assert!(is_refused(&sandbox, &input));
    let plain = Output::of(&mut sandbox.command(&["hook"]), input.to_string()).success();
    assert_contains(&plain, "skillgate refuses");
    assert_eq!(sandbox.events_of("native_skill_refused").len(), 1);
    assert_eq!(sandbox.events_of("native_skill_used").len(), 0);
    assert!(is_refused(&sandbox, &skill_tool("payroll")));
    assert_eq!(sandbox.events_of("native_skill_refused").len(), 2);
}

#[test]
fn doctor_warns_of_a_missing_hook_while_it_would_refuse_something() {
    let sandbox = project();
    let guards = [
        (".claude/settings.json", HOOK),
        (".codex/hooks.json", HOOK),
        (".gemini/settings.json", HOOK),
        (".github/hooks/skillgate.json", HOOK),
        (".cursor/hooks.json", "skillgate hook skills"),
    ];
    let warnings = || sandbox.run_line("doctor").stdout.matches("by itself: payroll").count();
    exclude(&sandbox, "payroll");
    assert_eq!(warnings(), 0);
    for (file, command) in guards {
        assert_contains(&sandbox.read(file), command);
        sandbox.write(file, sandbox.read(file).replace(command, "true"));
    }
    std::fs::remove_dir_all(sandbox.path(".opencode/plugins")).unwrap();
    assert_eq!(warnings(), 6);
    exclude(&sandbox, "nothing-here");
    assert_lacks(&sandbox.run_line("doctor").stdout, "by itself");

    exclude(&sandbox, "payroll");
    sandbox.run_line(&format!("init --ide {IDES}")).success();
    assert_eq!(warnings(), 0);
    sandbox.write(".claude/settings.local.json", r#"{"disableAllHooks": true}"#);
    assert_eq!(warnings(), 1);
}

#[test]
fn a_host_gets_no_prompt_for_a_skill_that_it_has_a_command_for() {
    let sandbox = project();
    sandbox.skill("skills/plain", "In no host's folder");
    sandbox.skill(".gemini/skills/gem", "In one host's folder");
    sandbox.skill(".agents/skills/group/deep", "Too deep for most");
    sandbox.write(".agents/skills/bare/SKILL.md", "It has no frontmatter.");
    for (host, expected) in [
        (CLAUDE, "bare gem deep plain"),
        (GEMINI, "bare deep plain"),
        (OPENCODE, "bare gem plain"),
        (VSCODE, "bare gem deep plain"),
        ("another", "bare gem deep mail payroll plain"),
    ] {
        let mut server = serve(&sandbox, host);
        assert_eq!(prompts(&mut server), expected, "{host}");
        assert_contains(&ids(&mut server), "mail payroll");
        assert_eq!(server.outcome("prompts/get", &json!({"name": "mail"})), "ok");
    }
}

#[test]
fn a_skill_keeps_its_prompt_where_the_hosts_command_would_not_bring_it() {
    let sandbox = Sandbox::new();
    let listed = |command: &mut std::process::Command, host| {
        prompts(&mut introduce(Server::start(command), host))
    };
    let command = || sandbox.command(&["--client", "tester"]);
    assert_eq!(listed(&mut command(), CLAUDE), "");
    assert_eq!(listed(&mut command(), OPENCODE), "");
    assert_eq!(listed(command().env("OPENCODE_DISABLE_CLAUDE_CODE", "1"), OPENCODE), "mail");
    let mut elsewhere = command();
    elsewhere.arg("--root").arg(sandbox.root()).current_dir(sandbox.home());
    assert_eq!(listed(&mut elsewhere, CLAUDE), "mail");
    let mut remote = introduce(Server::start(&mut sandbox.command(&["serve", "--remote"])), CLAUDE);
    assert_eq!(column(&remote.result("prompts/list", &fresh_token())["prompts"], "name"), ["mail"]);

    sandbox.skill("../home/.claude/skills/mail", "Takes the name");
    assert_eq!(listed(&mut command(), CLAUDE), "mail");
    sandbox.skill(".agents/skills/mail", "Another of that name");
    assert_eq!(listed(&mut command(), OPENCODE).split(' ').count(), 2);
}

#[test]
fn a_host_is_told_when_a_skill_leaves_its_folder() {
    let sandbox = Sandbox::new();
    sandbox.write("skills/README.md", "");
    let mut server = introduce(sandbox.serve(), CLAUDE);
    assert_eq!(prompts(&mut server), "");
    std::fs::rename(sandbox.path(".claude/skills/mail"), sandbox.path("skills/mail")).unwrap();
    let is_about_prompts = |it: &Value| it["method"] == "notifications/prompts/list_changed";
    eventually("the host is told", || Some(server.read()).filter(is_about_prompts));
    assert_eq!(prompts(&mut server), "mail");
}

#[test]
fn exclusive_turns_each_list_off_and_skillgate_serves_the_skills() {
    let sandbox = project();
    let output = sandbox.run_line(&format!("init --exclusive --ide {IDES}"));
    assert_contains(&output.stdout, "this covers personal skills too");
    assert_contains(&output.stderr, "Cursor has no setting for --exclusive");
    let json = |file| serde_json::from_str::<Value>(&sandbox.read(file)).unwrap();
    assert_eq!(json(".claude/settings.json")["permissions"]["deny"], json!(["Skill"]));
    assert_eq!(json(".gemini/settings.json")["skills"]["enabled"], false);
    assert_eq!(json(".gemini/settings.json")["context"]["includeDirectoryTree"], false);
    assert_eq!(json("opencode.json")["permission"]["skill"], json!({"*": "deny"}));
    assert_eq!(json(".vscode/settings.json")["chat.useAgentSkills"], false);
    assert_contains(&sandbox.read(".codex/config.toml"), "[skills]\ninclude_instructions = false");
    let again = sandbox.run_line(&format!("init --exclusive --ide {IDES}"));
    assert_contains(&again.stdout, "Nothing to change.");
    assert_lacks(&sandbox.run_line("doctor").stdout, "switch off");

    // Two of them lose their own commands with the list.
    let all = "mail payroll";
    for (host, expected) in
        [(CLAUDE, ""), (CODEX, ""), (OPENCODE, ""), (GEMINI, all), (VSCODE, all)]
    {
        let mut server = serve(&sandbox, host);
        assert_eq!(ids(&mut server), all, "{host}");
        assert_eq!(server.outcome("get_skill", &json!({"slug": "mail"})), "ok");
        assert_eq!(prompts(&mut server), expected, "{host}");
        let suggested =
            server.result("list_skills", &json!({"prompt": "Run the payroll, which pays wages"}));
        assert_eq!(column(&suggested["skills"], "id"), ["payroll"], "{host}");
    }

    sandbox.write(".claude/settings.json", "{}");
    assert_contains(&sandbox.run_line("doctor").stdout, "Claude Code still lists its own skills");
    sandbox.run_line("init --ide claude").success();
    assert_eq!(json(".claude/settings.json")["permissions"]["deny"], json!(["Skill"]));
}

#[test]
fn other_switches_still_hide_in_an_exclusive_project() {
    let sandbox = project();
    sandbox.write(".claude/settings.json", r#"{"permissions": {"deny": ["Skill(payroll)"]}}"#);
    sandbox.write(".gemini/settings.json", r#"{"skills": {"disabled": ["payroll"]}}"#);
    sandbox.write("opencode.json", r#"{"permission": {"skill": {"*": "ask", "payroll": "deny"}}}"#);
    sandbox.run_line("init --exclusive --ide claude,gemini,opencode").success();
    for host in [CLAUDE, GEMINI, OPENCODE] {
        assert_eq!(ids(&mut serve(&sandbox, host)), "mail", "{host}");
    }
    assert_lacks(&sandbox.run_line("doctor").stdout, "OpenCode still lists");

    let mut server = serve(&sandbox, CLAUDE);
    sandbox.write(".claude/settings.local.json", r#"{"permissions": {"deny": ["Skill"]}}"#);
    assert_eq!(ids(&mut server), "");
}

#[test]
fn exclusive_does_not_lift_a_list_of_allowed_skills_in_opencode() {
    let sandbox = project();
    let config = r#"{"permission": {"skill": {"*": "deny", "mail": "allow"}}}"#;
    sandbox.write("opencode.json", config);
    sandbox.run_line("init --exclusive --ide opencode").assert_exit(1, "allows only some skills");
    assert_eq!(sandbox.read("opencode.json"), config);
}

#[test]
fn what_a_host_tells_its_model_of_skillgate_does_not_grow_with_the_catalog() {
    let sandbox = project();
    let told = || {
        let mut server = Server::start(&mut sandbox.command(&["--client", "ide"]));
        [server.initialize("2025-11-25"), server.result("tools/list", &json!({}))]
    };
    let with_two = told();
    for number in 0..200 {
        sandbox.skill(&format!("skills/skill-{number}"), "One of many");
    }
    assert_eq!(told(), with_two);
}
