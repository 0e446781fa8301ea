//! Slash commands: which there are, what they are called, and how their text is filled in.

use serde_json::{Value, json};
use skillgate::platform::path::PathExt;

use crate::support::{
    Sandbox, Server, assert_contains, assert_lacks, column, fresh_token, stateless,
};

fn names(server: &mut Server) -> Vec<String> {
    let prompts = server.result("prompts/list", &json!({}))["prompts"].take();
    column(&prompts, "name").into_iter().map(str::to_owned).collect()
}

fn text_of(server: &mut Server, params: &Value) -> String {
    let result = server.result("prompts/get", params);
    result["messages"][0]["content"]["text"].as_str().unwrap().to_owned()
}

fn text(server: &mut Server, name: &str, task: &str) -> String {
    text_of(server, &json!({"name": name, "arguments": {"task": task}}))
}

/// A server after a handshake with the host that calls itself `host`.
fn serve_to(sandbox: &Sandbox, host: &str) -> Server {
    let mut server = sandbox.serve();
    let client = json!({"name": host, "version": "1"});
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
    server.result("initialize", &hello);
    server
}

fn from_claude_code(params: Value) -> Value {
    let mut params = stateless(params);
    params["_meta"]["io.modelcontextprotocol/clientInfo"] = json!({"name": "claude-code"});
    params
}

fn agent(name: &str, description: &str) -> String {
    format!("---\nname: {name}\ndescription: {description}\n---\n{description}.\n")
}

/// Makes `plugins/<name>` a plugin, for each of `names`.
pub fn write_marketplace(sandbox: &Sandbox, names: &[&str]) {
    let entry = |name: &&str| json!({"name": name, "source": format!("./plugins/{name}")});
    let plugins: Vec<Value> = names.iter().map(entry).collect();
    let marketplace = json!({"name": "shop", "owner": {"name": "Shop"}, "plugins": plugins});
    sandbox.write(".claude-plugin/marketplace.json", marketplace.to_string());
}

#[test]
fn commands_are_prompts() {
    let sandbox = Sandbox::new();
    let triage = "---\ndescription: Sorts tickets\nargument-hint: [ticket]\n---\nTriage it.\n";
    sandbox.write(".claude/commands/triage.md", triage);
    sandbox.write(".claude/commands/git/sync_all.md", "Pull, then push.\n");
    sandbox.write(".claude/commands/レビュー.md", "Review.\n");
    sandbox.write(".claude/commands/mail.md", "Post it.\n");
    sandbox.write(".claude/commands/README.md", "About these commands.\n");
    let mut server = sandbox.serve();

    assert_eq!(names(&mut server), ["mail", "command-mail", "triage", "レビュー", "git-sync_all"]);
    assert_eq!(
        server.result("prompts/list", &json!({}))["prompts"][2],
        json!({"name": "triage", "description": "Sorts tickets", "arguments": [
            {"name": "task", "description": "[ticket]", "required": false},
        ]})
    );
    assert_eq!(text(&mut server, "triage", ""), "Triage it.\n");
}

#[test]
fn a_new_command_is_announced_and_an_edit_shows_at_once() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    server.initialize("2025-11-25");
    assert_eq!(names(&mut server), ["mail"]);

    sandbox.write(".claude/commands/ship.md", "Ship it.\n");
    assert_eq!(server.read()["method"], "notifications/prompts/list_changed");
    sandbox.write(".claude/commands/ship.md", "Ship it.\n\nToday.\n");
    assert_eq!(text(&mut server, "ship", ""), "Ship it.\n\nToday.\n");
    std::fs::remove_file(sandbox.path(".claude/commands/ship.md")).unwrap();
    assert_eq!(server.read()["method"], "notifications/prompts/list_changed");
    assert_eq!(names(&mut server), ["mail"]);
}

#[test]
fn commands_need_the_permissions_of_skills() {
    let sandbox = Sandbox::new();
    sandbox.write(".claude/commands/ship.md", "Ship it.\n");
    let mut server = sandbox.serve();
    let registry = json!({crate::support::CLIENT_ID: {"handlers": ["list_agents"]}});
    sandbox.configure(&json!({"mcp_client_registry": registry}));

    assert_eq!(names(&mut server), [""; 0]);
    assert_eq!(server.outcome("prompts/get", &json!({"name": "ship"})), "acl_missing_handler");
}

#[test]
fn a_command_that_cannot_be_served_is_named_by_doctor() {
    let sandbox = Sandbox::new();
    sandbox.write(".claude/commands/empty.md", "---\ndescription: Nothing\n---\n");
    sandbox.write(".claude/commands/image.md", b"\x89PNG\0");
    let outside = sandbox.write("../outside.md", "Private.\n");
    crate::support::symlink(outside, sandbox.path(".claude/commands/link.md")).unwrap();

    assert_eq!(names(&mut sandbox.serve()), ["mail"]);
    let report = sandbox.run(&["doctor"]).stdout;
    for file in ["empty.md", "image.md", "link.md"] {
        assert_contains(&report, &format!(".claude/commands/{file}"));
    }
}

#[test]
fn only_what_a_user_may_invoke_is_a_prompt_or_a_completion() {
    let sandbox = Sandbox::new();
    let with = |field: &str| format!("---\ndescription: d\n{field}\n---\nText.\n");
    sandbox.write("skills/lore/SKILL.md", with("user-invocable: false"));
    sandbox.write("skills/deploy/SKILL.md", with("disable-model-invocation: true"));
    sandbox.write(".claude/commands/inner.md", with("user-invocable: false"));
    sandbox.write(".github/agents/quiet.agent.md", with("user-invocable: false"));
    let mut server = sandbox.serve();

    assert_eq!(names(&mut server), ["deploy", "mail"]);
    assert_eq!(server.outcome("prompts/get", &json!({"name": "lore"})), "skill_not_found");
    assert_contains(&text(&mut server, "deploy", ""), "Text.");
    let params = json!({
        "ref": {"type": "ref/resource", "uri": "skill://{+skill}/{+file}"},
        "argument": {"name": "skill", "value": ""},
    });
    let completion = server.result("completion/complete", &params)["completion"].take();
    assert_eq!(completion["values"], json!(["deploy", "mail"]));
}

#[test]
fn names_keep_their_meaning_when_more_is_found() {
    let sandbox = Sandbox::new();
    sandbox.skill(".claude/skills/lore", "Lore skill");
    sandbox.skill(".claude/skills/core/review", "Core review");
    sandbox.skill(".claude/skills/frontend/review", "Frontend review");
    sandbox.write(".claude/agents/lore.md", agent("lore", "Lore agent"));
    sandbox.write(".claude/agents/scout.md", agent("scout", "First scout"));
    sandbox.write(".github/agents/scout.md", agent("scout", "Second scout"));
    // What version 0.1.0 lists for the project so far.
    let mut released = vec![
        ("core-review", "Core review"),
        ("frontend-review", "Frontend review"),
        ("lore", "Lore skill"),
        ("mail", "Sorts mail"),
        ("agent-lore", "Lore agent"),
        ("scout", "First scout"),
        ("agent-scout", "Second scout"),
    ];

    write_marketplace(&sandbox, &["agent"]);
    for (name, _) in &released {
        sandbox.skill(&format!(".windsurf/skills/{name}"), "New");
        sandbox.skill(&format!("plugins/agent/skills/{name}"), "Newer");
        sandbox.write(format!(".claude/commands/{name}.md"), "New.\n");
        sandbox.write(format!("plugins/agent/commands/{name}.md"), "New.\n");
        sandbox.write(format!("plugins/agent/agents/{name}.md"), agent(name, "New"));
    }
    sandbox.write(".claude/agents/a.md", format!("<!-- made -->\n{}", agent("scout", "New")));
    for file in ["lore", "frontend/review"] {
        let hidden = "---\ndescription: Hidden\nuser-invocable: false\n---\nText.\n";
        sandbox.write(format!(".claude/skills/{file}/SKILL.md"), hidden);
    }
    let mut server = sandbox.serve();

    released.retain(|(name, _)| !["lore", "frontend-review"].contains(name));
    for (name, description) in &released {
        let prompt = server.result("prompts/get", &json!({"name": name}));
        assert_eq!(prompt["description"], *description, "{name}");
    }
    assert_eq!(server.outcome("prompts/get", &json!({"name": "lore"})), "skill_not_found");
    let distinct: std::collections::HashSet<_> = names(&mut server).into_iter().collect();
    assert_eq!(distinct.len(), released.len() + 7 * 5 + 1);
}

#[test]
fn a_name_that_plugins_share_gets_the_plugin_in_front() {
    let sandbox = Sandbox::new();
    write_marketplace(&sandbox, &["api", "web"]);
    for plugin in ["api", "web"] {
        sandbox.write(format!("plugins/{plugin}/commands/ship.md"), "Run ${CLAUDE_PLUGIN_ROOT}/go");
        sandbox.write(format!("plugins/{plugin}/agents/tester.md"), agent("tester", "Tests"));
    }
    sandbox.write("plugins/web/commands/lint.md", "Lint.\n");
    let mut server = sandbox.serve();

    assert_eq!(
        names(&mut server),
        ["mail", "api-ship", "lint", "web-ship", "api-tester", "web-tester"]
    );
    let script = sandbox.path("plugins/web/go");
    assert_eq!(text(&mut server, "web-ship", ""), format!("Run {}", script.text()));
}

#[test]
fn placeholders_are_filled_in_once() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    for (body, task, expected) in [
        ("Close $ARGUMENTS, $ARGUMENTS.", "T-42  \"now\"", "Close T-42  \"now\", T-42  \"now\"."),
        ("Close $ARGUMENTS.", "", "Close ."),
        (
            "$ARGUMENTS|$0",
            "$1 $ARGUMENTS ${CLAUDE_SKILL_DIR}",
            "$1 $ARGUMENTS ${CLAUDE_SKILL_DIR}|$1",
        ),
        ("$1 <- $ARGUMENTS[0]; $2 $ARGUMENTS[2]", "'a b' c", "c <- a b; $2 $ARGUMENTS[2]"),
        ("$0|$1|$2", r"don't #12 C:\it's", r"don't|#12|C:\it's"),
        ("$from to $from-ref. $fromage", "a", "a to . $fromage"),
        ("$from-ref $from", "a b", "b a"),
        (r"\$0 \$ARGUMENTS \$from \$x \\$0", "a", r"$0 $ARGUMENTS $from \$x \\a"),
        ("$0.50 or $0,99 or $0.", "a", "$0.50 or $0,99 or a."),
        ("$ARGUMENTS_FILE $HOME ${CLAUDE_EFFORT}", "", "$ARGUMENTS_FILE $HOME ${CLAUDE_EFFORT}"),
        ("Fix $0.", "a but not b", "Fix a.\n\n## Task\n\na but not b"),
        ("Fix it.", "a", "Fix it.\n\n## Task\n\na"),
    ] {
        let command = format!("---\narguments: [from, from-ref]\n---\n{body}");
        sandbox.write(".claude/commands/try.md", command);
        assert_eq!(text(&mut server, "try", task), expected, "{body}");
    }
}

#[test]
fn a_skill_keeps_its_dollar_numbers_unless_it_declares_arguments() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    let body = r#"cut: awk '{print $2}', sh -c "echo \$1", $0 down, for $ARGUMENTS"#;
    let filled = r#"cut: awk '{print c}', sh -c "echo $1", a down, for a b c"#;
    for (field, expected) in [
        ("", &*body.replace("$ARGUMENTS", "a b c")),
        ("argument-hint: [file]", filled),
        ("arguments: [file]", filled),
    ] {
        let skill = format!("---\ndescription: d\n{field}\n---\n{body}");
        sandbox.write(".claude/skills/mail/SKILL.md", skill);
        assert_contains(&text(&mut server, "mail", "a b c"), expected);
    }
    sandbox.write(".claude/skills/mail/SKILL.md", "Postage is $1 a letter.");
    let prompt = text(&mut server, "mail", "a b");
    assert_contains(&prompt, "Postage is $1 a letter.");
    assert_contains(&prompt, "## Task\n\na b");
}

#[test]
fn a_subagent_keeps_its_dollar_numbers() {
    let sandbox = Sandbox::new();
    sandbox.write(".claude/agents/sum.md", agent("sum", "Use awk $0"));
    assert_eq!(text(&mut sandbox.serve(), "sum", "a"), "Use awk $0.\n\n\n## Task\n\na");
}

#[test]
fn a_prompt_names_the_skills_folder_except_to_remote_callers() {
    let sandbox = Sandbox::new();
    let head = "---\nname: go\ndescription: Takes $ARGUMENTS\n---\n";
    let body = "${CLAUDE_SKILL_DIR}/go.sh ${CLAUDE_PROJECT_DIR} ${CLAUDE_SESSION_ID} $ARGUMENTS";
    sandbox.write("skills/go/SKILL.md", format!("{head}{body}"));
    let (root, folder) = (sandbox.root(), sandbox.path("skills/go"));
    let (root, folder) = (&*root.text(), &*folder.text());

    let mut command = sandbox.command(&["serve", "--client", "tester"]);
    let mut server = Server::start(command.env("CLAUDE_CODE_SESSION_ID", "s-1"));
    assert_eq!(
        text(&mut server, "go", "now"),
        format!(
            "{head}{folder}/go.sh {root} s-1 now\n\n\
             This skill's folder, where its relative paths start: {folder}"
        )
    );

    let mut remote = Server::start(&mut sandbox.command(&["serve", "--remote"]));
    let mut params = fresh_token();
    params["name"] = "go".into();
    assert_lacks(&text_of(&mut remote, &params), root);
}

#[test]
fn inline_shell_commands_are_not_run_and_the_model_is_told() {
    let sandbox = Sandbox::new();
    let marker = sandbox.path("ran");
    sandbox.write(".claude/commands/look.md", format!("State: !`touch {}`", marker.display()));
    assert_contains(&text(&mut sandbox.serve(), "look", ""), "have not been run");
    assert!(!marker.exists());
}

#[test]
fn a_prompt_that_would_be_huge_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write(".claude/commands/echo.md", "$ARGUMENTS ".repeat(50_000));
    let params = json!({"name": "echo", "arguments": {"task": "x".repeat(100_000)}});
    assert_contains(&sandbox.serve().error("prompts/get", &params).to_string(), "4 MiB");
}

#[test]
fn claude_code_gets_an_argument_for_each_word() {
    let sandbox = Sandbox::new();
    sandbox.write(".claude/commands/close.md", "Close $ARGUMENTS ($1).");
    let mut server = sandbox.serve();
    let list = server.result("prompts/list", &from_claude_code(json!({})));
    let declared = column(&list["prompts"][0]["arguments"], "name");
    let mut run = |words: &[&str]| {
        let arguments: Value = declared.iter().copied().zip(words.iter().copied()).collect();
        text_of(&mut server, &from_claude_code(json!({"name": "close", "arguments": arguments})))
    };

    let with_quotes = run(&["T-42", "as done", "now"]);
    assert_contains(&with_quotes, "Close T-42 \"as done\" now (as done).");
    assert_contains(&with_quotes, "message has them as typed");
    let numbers: Vec<String> = (1..=40).map(|number| number.to_string()).collect();
    let words: Vec<&str> = numbers.iter().map(String::as_str).collect();
    assert_eq!(run(&words[..31]), format!("Close {} (2).", words[..31].join(" ")));
    assert_contains(&run(&words), "message has them as typed");
}

#[test]
fn gemini_cli_is_told_that_the_task_is_required_but_may_omit_it() {
    let sandbox = Sandbox::new();
    let mut server = serve_to(&sandbox, "gemini-cli-mcp-client");
    let list = server.result("prompts/list", &json!({}));
    assert_eq!(list["prompts"][0]["arguments"][0]["required"], true);
    assert_eq!(server.outcome("prompts/get", &json!({"name": "mail"})), "ok");
}

#[test]
fn opencode_is_recognized_behind_the_bridge() {
    let sandbox = Sandbox::new();
    sandbox.write(".claude/commands/look.md", "See !`date` for $ARGUMENTS.");
    let mut remote = Server::start(&mut sandbox.command(&["serve", "--remote"]));
    let mut params = fresh_token();
    params["name"] = "look".into();
    params["arguments"] = json!({"task": "$1"});
    assert_contains(&text_of(&mut remote, &params), "See ! `date` for $ARGUMENTS.");
}

#[test]
fn opencode_gets_a_template_that_it_cannot_damage() {
    let sandbox = Sandbox::new();
    let mut server = serve_to(&sandbox, "opencode");
    for (body, expected) in [
        ("Close $ARGUMENTS.", "Close $ARGUMENTS."),
        ("Nothing to fill.", "Nothing to fill."),
        ("From $0 to $1.", "From $1 to $2.$99999\n\n## Task\n\n$ARGUMENTS"),
        ("Say `hi!` or `ho!$ARGUMENTS` `x`", "Say `hi! ` or `ho! $ARGUMENTS` `x`"),
    ] {
        sandbox.write(".claude/commands/try.md", body);
        assert_eq!(text(&mut server, "try", "$1"), expected);
    }

    sandbox.write("skills/sum/SKILL.md", "Run `echo $2` on $ARGUMENTS for $5.00.");
    let mut server = serve_to(&sandbox, "opencode");
    let template = text(&mut server, "sum", "$1");
    assert_contains(&template, "Run `echo ${2}` on $ARGUMENTS for ${5}.00.");
    assert_contains(&template, "without the braces");
    assert_contains(&text(&mut server, "sum", "a"), "Run `echo $2` on a for $5.00.");
}
