//! The three dialects, and what real hosts are known to send and to need.

use serde_json::{Value, json};

use crate::support::{Sandbox, Server, assert_contains, column, stateless};

#[test]
fn a_handshake_negotiates_a_known_revision() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    let discovered = server.result("server/discover", &stateless(json!({})));
    assert_eq!(discovered["supportedVersions"][0], "2026-07-28");
    for known in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        assert_eq!(server.initialize(known)["protocolVersion"], known);
    }
    for other in ["1999-01-01", "2026-07-28"] {
        let result = server.initialize(other);
        assert_eq!(result["protocolVersion"], "2025-11-25");
        assert!((100..2_048).contains(&result["instructions"].as_str().unwrap().len()));
    }
}

#[test]
fn stateless_requests_state_their_revision_and_capabilities() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    let version = |version| json!({"_meta": {"io.modelcontextprotocol/protocolVersion": version}});
    let error = server.error("tools/list", &version("2031-01-01"));
    assert_eq!(
        (&error["code"], &error["data"]["requested"]),
        (&json!(-32022), &json!("2031-01-01"))
    );
    assert_eq!(error["data"]["supported"][0], "2026-07-28");
    assert_eq!(server.error("tools/list", &version("2026-07-28"))["code"], -32602);

    for list in [
        "server/discover",
        "tools/list",
        "resources/list",
        "resources/templates/list",
        "prompts/list",
        "skills/list",
    ] {
        let result = server.result(list, &stateless(json!({})));
        assert_eq!(
            [&result["resultType"], &result["ttlMs"], &result["cacheScope"]],
            [&json!("complete"), &json!(0), &json!("private")]
        );
        assert_eq!(result.get("nextCursor"), None);
    }
    for slug in ["mail", "none"] {
        let call = stateless(json!({"name": "get_skill", "arguments": {"slug": slug}}));
        assert_eq!(server.result("tools/call", &call)["resultType"], "complete");
    }
    assert_eq!(server.result("tools/list", &json!({})).get("resultType"), None);
}

#[test]
fn tool_schemas_use_only_keywords_that_every_host_accepts() {
    fn check_flat(schema: &Value) {
        for key in ["$schema", "$ref", "oneOf", "anyOf", "allOf"] {
            assert_eq!(schema.get(key), None, "{schema}");
        }
        assert_eq!(schema["type"].as_str().unwrap() == "array", schema.get("items").is_some());
        let properties = schema["properties"].as_object().into_iter().flat_map(|map| map.values());
        properties.chain(schema.get("items")).for_each(check_flat);
    }
    let tools = Sandbox::new().serve().result("tools/list", &json!({}))["tools"].take();
    let expected = "list_skills get_skill list_agents list_pitfalls get_audit_log server_capabilities spawn_agent get_spawn cancel_spawn";
    assert_eq!(column(&tools, "name").join(" "), expected);
    for tool in tools.as_array().unwrap() {
        for schema in [&tool["inputSchema"], &tool["outputSchema"]] {
            check_flat(schema);
            assert_eq!(schema["additionalProperties"], false);
        }
        assert_eq!(tool["idempotent"], tool["name"] != "spawn_agent");
        let has_effect = tool["name"] == "spawn_agent" || tool["name"] == "cancel_spawn";
        assert_eq!(tool["annotations"]["readOnlyHint"], !has_effect);
    }
}

#[test]
fn tool_calls_are_repaired_and_direct_calls_are_not() {
    let sandbox = Sandbox::new();
    sandbox.skill("skills/post", "Sends post");
    let mut server = sandbox.serve();
    for (arguments, rows) in [
        (json!({"limit": "1"}), 1),
        (json!({"limit": null, "query": "", "tier": ""}), 2),
        (json!({"query": 404}), 0),
        (json!({"wait_for_previous": true}), 2),
    ] {
        let result = server.tool("list_skills", &arguments);
        assert_eq!(result["structuredContent"]["skills"].as_array().unwrap().len(), rows);
        assert_eq!(server.outcome("list_skills", &arguments), "invalid_params");
    }
    assert_eq!(server.result("tools/call", &json!({"name": "list_skills"}))["isError"], false);
    assert_eq!(
        server.tool("list_agents", &json!({"personas": "a, b"}))["structuredContent"]["cast"],
        json!(["a", "b"])
    );
    let spawn = json!({"description": "d", "prompt": "p", "dry_run": "true"});
    assert_eq!(
        server.tool("spawn_agent", &spawn)["_meta"]["skillgate/error"]["kind"],
        "not_approved"
    );
    let text = server.tool("list_skills", &json!({"limt": 1}))["content"][0]["text"].take();
    assert!(
        text.as_str().unwrap().starts_with("Invalid params: limt: is not a known argument"),
        "{text}"
    );
}

#[test]
fn a_tool_failure_is_a_result_that_a_model_can_read() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    let direct = server.error("get_skill", &json!({"slug": "mial"}));
    assert_eq!(direct["message"], "Resource not found: mial");
    let result = server.tool("get_skill", &json!({"slug": "mial"}));
    assert_eq!((&result["isError"], result.get("structuredContent")), (&json!(true), None));
    assert_eq!(result["_meta"]["skillgate/error"], direct["data"]);
    let expected = "Resource not found: mial\nreason: skill_not_found\nhint: Did you mean mail? Find skills with list_skills.\nretry: after_change";
    assert_eq!(result["content"][0]["text"], expected);

    assert_eq!(server.error("tools/call", &json!({"name": "get_skills"}))["code"], -32602);
    assert_eq!(server.tool("get_skill", &json!({}))["isError"], true);
    server.initialize("2025-06-18");
    assert_eq!(server.error("tools/call", &json!({"name": "get_skill"}))["code"], -32602);
}

#[test]
fn server_capabilities_has_two_spellings() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    let direct = server.result("server.capabilities", &json!({}));
    assert_eq!(
        direct["feature_flags"],
        json!({"audit_enabled": true, "spawn_agent_enabled": true})
    );
    assert_eq!(direct["handlers"].as_array().unwrap().len(), 7);
    assert_eq!(server.result("server_capabilities", &json!({})), direct);
    assert_eq!(server.tool("server.capabilities", &json!({}))["structuredContent"], direct);
}

#[test]
fn a_server_started_outside_any_project_asks_for_the_root() {
    let sandbox = Sandbox::new();
    sandbox.skill("../home/.claude/skills/private", "Must not be served");
    for folder in [sandbox.home(), "/".into()] {
        let mut server =
            Server::start(sandbox.command(&["--client", "tester"]).current_dir(&folder));
        assert!(
            server.initialize("2025-11-25")["instructions"].as_str().unwrap().contains("--root")
        );
        assert!(
            server.error("list_skills", &json!({}))["data"]["hint"]
                .as_str()
                .unwrap()
                .contains("--root")
        );

        let arguments =
            ["--client", "tester", "--config", "../project/.agent-project-settings.yml"];
        let mut server = Server::start(sandbox.command(&arguments).current_dir(sandbox.home()));
        let listed = server.result("list_skills", &json!({}));
        assert_eq!(listed["total"], 0);
        assert_contains(listed["warnings"][0].as_str().unwrap(), "--root");
    }
}

#[test]
fn the_root_is_found_by_flag_config_variable_or_marker() {
    let sandbox = Sandbox::new();
    let config = sandbox.write("../operator.yml", "skillgate: {root: project, client: tester}\n");
    let (root, inner) = (sandbox.root(), sandbox.path(".claude/skills"));
    let mut commands = [
        sandbox.command(&["serve", "--root", root.to_str().unwrap(), "--client", "tester"]),
        sandbox.command(&["--config", config.to_str().unwrap(), "serve"]),
        sandbox.command(&[]),
        sandbox.command(&[]),
    ];
    commands[2].env("CLAUDE_PROJECT_DIR", &root).env("SKILLGATE_CLIENT", "tester");
    commands[3].env("SKILLGATE_CLIENT", "tester");
    for (command, folder) in commands.iter_mut().zip(["/".into(), "/".into(), "/".into(), inner]) {
        assert_eq!(
            Server::start(command.current_dir(folder)).result("list_skills", &json!({}))["total"],
            1
        );
    }
}
