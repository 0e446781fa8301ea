//! What a person has switched off in the settings of their host.

use serde_json::{Value, json};

use super::{ids, set_rules, with_plugin};
use crate::spawn::{project, task};
use crate::support::{
    Sandbox, Server, assert_contains, assert_lacks, column, eventually, fresh_token,
};

pub(super) const CLAUDE: &str = "claude-code";
pub(super) const CODEX: &str = "codex-mcp-client";
pub(super) const GEMINI: &str = "gemini-cli-mcp-client";
pub(super) const OPENCODE: &str = "opencode";
const CLAUDE_FILES: [&str; 3] =
    ["../home/.claude/settings.json", ".claude/settings.json", ".claude/settings.local.json"];

pub(super) fn introduce(mut server: Server, host: &str) -> Server {
    let client = json!({"name": host, "version": "1"});
    let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
    server.result("initialize", &params);
    server
}

/// Moves `mail` to where no host has a slash command of its own for it.
fn with_prompt_for_mail(sandbox: Sandbox) -> Sandbox {
    std::fs::rename(sandbox.path(".claude/skills"), sandbox.path("skills")).unwrap();
    sandbox
}

fn with_payroll() -> Sandbox {
    let sandbox = with_prompt_for_mail(Sandbox::new());
    sandbox.skill("skills/payroll", "Pays wages");
    sandbox.write("skills/payroll/rates.md", "Wages");
    sandbox
}

/// The skills that `host` can list, and its slash commands.
fn offered(sandbox: &Sandbox, host: &str) -> [String; 2] {
    let mut server = introduce(sandbox.serve(), host);
    let prompts = column(&server.result("prompts/list", &json!({}))["prompts"], "name").join(" ");
    [ids(&mut server), prompts]
}

fn assert_model_cannot_reach_payroll(server: &mut Server) {
    let reference = json!({"type": "ref/resource", "uri": "skill://{+skill}/{+file}"});
    let completion = json!({"ref": reference, "argument": {"name": "skill", "value": "pay"}});
    let tool = |name: &str, arguments: Value| json!({"name": name, "arguments": arguments});
    for (method, params) in [
        ("tools/call", tool("list_skills", json!({}))),
        ("tools/call", tool("list_skills", json!({"query": "wages"}))),
        ("tools/call", tool("get_skill", json!({"slug": "payrol"}))),
        ("resources/list", json!({})),
        ("skills/list", json!({})),
        ("completion/complete", completion),
    ] {
        assert_lacks(&server.result(method, &params).to_string(), "payroll");
    }
    for arguments in [json!({"slug": "payroll"}), json!({"slug": "payroll", "file": "rates.md"})] {
        assert_eq!(server.tool("get_skill", &arguments)["isError"], true, "{arguments}");
    }
    let uri = json!({"uri": "skill://payroll/SKILL.md"});
    assert_eq!(server.outcome("resources/read", &uri), "skill_not_found");
}

#[test]
fn a_skill_that_is_off_in_claude_code_is_not_offered_to_it() {
    for file in CLAUDE_FILES {
        let sandbox = with_payroll();
        sandbox.write(".claude/commands/ship.md", "Ship it.");
        let overrides = json!({"payroll": "off", "ship": "off", "mail": "name-only"});
        sandbox.write(file, json!({"skillOverrides": overrides}).to_string());
        assert_eq!(offered(&sandbox, CLAUDE), ["mail", "mail"], "{file}");
        let mut server = introduce(sandbox.serve(), CLAUDE);
        assert_model_cannot_reach_payroll(&mut server);
        assert_eq!(server.outcome("prompts/get", &json!({"name": "payroll"})), "skill_not_found");
        assert_contains(&sandbox.run_line("doctor").stdout, "`claude-code` switch off payroll");
        assert_eq!(offered(&sandbox, GEMINI), ["mail payroll", "mail payroll ship"], "{file}");
    }
}

#[test]
fn a_skill_that_the_model_may_not_use_keeps_its_slash_command() {
    let deny = |rule: &str| json!({"permissions": {"deny": ["Bash(rm *)", rule]}});
    let rules = ["Skill(payroll)", "Skill(payroll *)", "Skill(payroll:*)", "Skill(/pay*)"];
    let for_user = json!({"skillOverrides": {"payroll": "user-invocable-only"}});
    for (settings, file) in
        rules.map(deny).into_iter().chain([for_user]).zip(CLAUDE_FILES.repeat(2))
    {
        let sandbox = with_payroll();
        sandbox.write(file, settings.to_string());
        assert_eq!(offered(&sandbox, CLAUDE), ["mail", "mail payroll"], "{settings}");
        let mut server = introduce(sandbox.serve(), CLAUDE);
        assert_model_cannot_reach_payroll(&mut server);
        assert_eq!(server.outcome("prompts/get", &json!({"name": "payroll"})), "ok");
    }
    let sandbox = with_prompt_for_mail(with_plugin());
    for (rule, skills) in [("Skill", ""), ("Skill(hr:leave)", "mail"), ("Skills", "hr/leave mail")]
    {
        sandbox.write(CLAUDE_FILES[1], deny(rule).to_string());
        assert_eq!(offered(&sandbox, CLAUDE), [skills, "mail leave raise clerk"], "{rule}");
    }
}

#[test]
fn a_plugin_that_is_off_offers_nothing() {
    let sandbox = with_prompt_for_mail(with_plugin());
    let all = ["hr/leave mail", "mail leave raise clerk"];
    let enable = |file, plugins: Value| {
        sandbox.write(file, json!({"enabledPlugins": plugins}).to_string());
    };
    enable(CLAUDE_FILES[1], json!({"hr@elsewhere": false}));
    assert_eq!(offered(&sandbox, CLAUDE), all);
    enable(CLAUDE_FILES[1], json!({"hr@acme": false}));
    assert_eq!(offered(&sandbox, CLAUDE), ["mail", "mail"]);
    let agents = introduce(sandbox.serve(), CLAUDE).result("list_agents", &json!({}));
    assert_lacks(&agents.to_string(), "clerk");
    assert_eq!(offered(&sandbox, CODEX), all);
    // This is how Claude Code has one person turn a plugin on.
    enable(CLAUDE_FILES[2], json!({"hr@acme": true}));
    assert_eq!(offered(&sandbox, CLAUDE), all);

    sandbox.write("../home/.codex/config.toml", "[plugins.\"hr@acme\"]\nenabled = false\n");
    assert_eq!(offered(&sandbox, CODEX), ["mail", "mail"]);
}

#[test]
fn a_switch_binds_the_next_call_and_adds_to_the_clients_rules() {
    let sandbox = with_payroll();
    set_rules(&sandbox, &json!({"deny": ["mail"]}));
    let mut server = introduce(sandbox.serve(), CLAUDE);
    server.result("prompts/list", &json!({}));
    assert_eq!(ids(&mut server), "payroll");
    let settings = json!({"skillOverrides": {"payroll": "off", "mail": "on"}});
    std::fs::rename(sandbox.write("new", settings.to_string()), sandbox.path(CLAUDE_FILES[2]))
        .unwrap();
    let is_about_prompts =
        |message: &Value| message["method"] == "notifications/prompts/list_changed";
    eventually("the host is told", || Some(server.read()).filter(is_about_prompts));
    assert_eq!(ids(&mut server), "");
}

#[test]
fn an_agent_is_spawned_without_a_skill_that_is_off() {
    let sandbox = project("cat", json!({}));
    sandbox.skill("skills/payroll", "Pays wages");
    sandbox.write(".claude/agents/ops.md", "---\nname: ops\nskills: [payroll, mail]\n---\nHelp.\n");
    sandbox.write(CLAUDE_FILES[0], r#"{"permissions": {"deny": ["Skill(payroll)"]}}"#);
    let mut server = introduce(sandbox.serve(), CLAUDE);
    let result = server.result("spawn_agent", &task(json!({"agent_name": "ops"})));
    assert_contains(result["output"].as_str().unwrap(), "SKILL: mail");
    assert_lacks(result["output"].as_str().unwrap(), "Pays wages");
}

#[test]
fn the_other_hosts_switches_count_for_those_hosts() {
    let entry =
        |selector: &str, is_on| format!("[[skills.config]]\n{selector}\nenabled = {is_on}\n");
    let by_name = entry("name = 'payroll'", false);
    let by_path = entry("path = '~/../project/skills/payroll/SKILL.md'", false);
    let on_again = format!("{by_name}{}", entry("path = '../../project/skills/payroll'", true));
    let inline = "skills.config = [{name = 'payroll', enabled = false}]";
    let (codex, opencode) =
        ("../home/.codex/config.toml", "../home/.config/opencode/opencode.jsonc");
    let disabled = r#"{"skills": {"disabled": ["Payroll"]}}"#;
    let only_mail = r#"{"permission": {"skill": {"*": "deny", "ma?l": "ask"}},} // Mine"#;
    let all = "mail payroll";
    for (host, file, text, expected) in [
        (CODEX, codex, &*by_name, ["mail", "mail"]),
        (CODEX, codex, &by_path, ["mail", "mail"]),
        (CODEX, codex, &on_again, [all, all]),
        (CODEX, ".codex/config.toml", inline, ["mail", "mail"]),
        (GEMINI, "../home/.gemini/settings.json", disabled, ["mail", "mail"]),
        (GEMINI, ".gemini/settings.json", r#"{"skills": {"enabled": false}}"#, ["", ""]),
        (OPENCODE, opencode, only_mail, ["mail", all]),
        (
            OPENCODE,
            "opencode.json",
            r#"{"permission": {"skill": {"pay*": "deny"}}}"#,
            ["mail", all],
        ),
        (OPENCODE, ".opencode/opencode.json", r#"{"tools": {"skill": false}}"#, ["", all]),
    ] {
        let sandbox = with_payroll();
        sandbox.write(file, text);
        assert_eq!(offered(&sandbox, host), expected, "{text}");
        assert_eq!(offered(&sandbox, CLAUDE), [all, all], "{text}");
    }
}

#[test]
fn a_hosts_folder_may_be_moved_by_its_variable() {
    let off_in_opencode = r#"{"permission": {"skill": {"payroll": "deny"}}}"#;
    for (host, variable, file, text) in [
        (CLAUDE, "CLAUDE_CONFIG_DIR", "settings.json", r#"{"skillOverrides": {"payroll": "off"}}"#),
        (
            CODEX,
            "CODEX_HOME",
            "config.toml",
            "[[skills.config]]\nname = 'payroll'\nenabled = false",
        ),
        (
            GEMINI,
            "GEMINI_CLI_HOME",
            ".gemini/settings.json",
            r#"{"skills": {"disabled": ["payroll"]}}"#,
        ),
        (OPENCODE, "XDG_CONFIG_HOME", "opencode/opencode.json", off_in_opencode),
    ] {
        let sandbox = with_payroll();
        sandbox.write(format!("../moved/{file}"), text);
        let mut command = sandbox.command(&["--client", "tester"]);
        let server = Server::start(command.env(variable, sandbox.path("../moved")));
        assert_eq!(ids(&mut introduce(server, host)), "mail", "{host}");
    }
}

#[test]
fn only_the_projects_switches_count_for_a_remote_caller() {
    let sandbox = with_payroll();
    sandbox.write(CLAUDE_FILES[0], r#"{"skillOverrides": {"mail": "off"}}"#);
    sandbox.write(CLAUDE_FILES[1], r#"{"skillOverrides": {"payroll": "off"}}"#);
    let mut server = introduce(Server::start(&mut sandbox.command(&["serve", "--remote"])), CLAUDE);
    assert_eq!(column(&server.result("list_skills", &fresh_token())["skills"], "id"), ["mail"]);
}

#[test]
fn a_switch_that_cannot_be_read_refuses_its_host_alone() {
    for (host, file, text) in [
        (CLAUDE, CLAUDE_FILES[2], "{\n\"skillOverrides\": {\"payroll\": \"of\"}}"),
        (CLAUDE, CLAUDE_FILES[2], "{\n\"enabledPlugins\": {\"hr@acme\": \"false\"}}"),
        (CLAUDE, CLAUDE_FILES[0], "{\n\"permissions\": {\"deny\": \"Skill(payroll)\"}}"),
        (CLAUDE, CLAUDE_FILES[0], "{\n\"skillOverrides\" {}}"),
        (CODEX, ".codex/config.toml", "\n[[skills.config]]\nname = 'payroll'\nenable = false"),
        (GEMINI, ".gemini/settings.json", "{\n\"skills\": {\"disabled\": \"payroll\"}}"),
        (OPENCODE, "opencode.json", "{\n\"permission\": {\"skill\": {\"payroll\": \"no\"}}}"),
    ] {
        let sandbox = with_payroll();
        sandbox.write(file, text);
        let error = introduce(sandbox.serve(), host).error("list_skills", &json!({}));
        assert_eq!(error["data"]["kind"], "settings_invalid", "{text}");
        let name = file.rsplit('/').next().unwrap();
        assert_contains(error["data"]["hint"].as_str().unwrap(), &format!("{name}:2"));
        assert_eq!(ids(&mut sandbox.serve()), "mail payroll");
        assert_contains(&sandbox.run_line("doctor").stdout, &format!("`{host}` are refused"));
    }
    let sandbox = with_payroll();
    sandbox.write(CLAUDE_FILES[0], "{\"theme\": dark}");
    assert_eq!(offered(&sandbox, CLAUDE)[0], "mail payroll");
}
