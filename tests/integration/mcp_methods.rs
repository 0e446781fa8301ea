//! Skills as hosts load them natively: the Skills extension, resources, prompts and notifications.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{CLIENT_ID, Sandbox, Server, column, fresh_token, stateless};

fn read(server: &mut Server, uri: &str) -> Vec<u8> {
    let content = server.result("resources/read", &json!({"uri": uri}))["contents"][0].take();
    assert_eq!(content["uri"], uri);
    content["text"].as_str().map_or_else(
        || BASE64_STANDARD.decode(content["blob"].as_str().unwrap()).unwrap(),
        Into::into,
    )
}

fn allow(sandbox: &Sandbox, handlers: &[&str]) {
    sandbox.configure(&json!({"mcp_client_registry": {CLIENT_ID: {"handlers": handlers}}}));
}

/// Reads notifications until each of `methods` has come, and returns the last.
#[track_caller]
fn wait_for_notifications(server: &mut Server, methods: &[&str]) -> Value {
    let mut missing: Vec<String> =
        methods.iter().map(|method| format!("notifications/{method}")).collect();
    loop {
        let notification = server.read();
        missing.retain(|method| notification["method"] != *method);
        if missing.is_empty() {
            return notification;
        }
    }
}

#[test]
fn every_manifest_matches_what_is_served() {
    let sandbox = Sandbox::new();
    sandbox.write(".claude/skills/mail/art/a b#é.png", [0x89, 0, 0xff]);
    let broken = "---\nname: Post Room\ndescription: Two jobs: in and out\n---\nBody\r\n";
    sandbox.write("skills/Post_Room/SKILL.md", broken);
    sandbox.write(".claude/skills/mail/inner/SKILL.md", "No frontmatter.\n");
    let mut server = sandbox.serve();
    let skills = server.result("skills/list", &json!({}))["skills"].take();
    assert_eq!(
        column(&skills, "uri"),
        ["skill://post-room/SKILL.md", "skill://mail/SKILL.md", "skill://mail/inner/SKILL.md"]
    );
    assert_eq!(skills[1]["resources"].as_array().unwrap().len(), 3);
    for skill in skills.as_array().unwrap() {
        assert_eq!(server.result("skills/get", &json!({"uri": skill["uri"]}))["skill"], *skill);
        for resource in skill["resources"].as_array().unwrap() {
            let bytes = read(&mut server, resource["uri"].as_str().unwrap());
            let digest = format!("sha256:{}", hex::encode(Sha256::digest(&bytes)));
            assert_eq!(
                (&resource["digest"], &resource["size"]),
                (&json!(digest), &json!(bytes.len()))
            );
        }
    }
    assert_eq!(
        read(&mut server, "skill://mail/SKILL.md"),
        sandbox.read(".claude/skills/mail/SKILL.md").into_bytes()
    );
    assert_eq!(
        skills[0]["frontmatter"],
        json!({"name": "post-room", "description": "Two jobs: in and out"})
    );
    assert!(read(&mut server, "skill://post-room/SKILL.md").ends_with(b"\n---\nBody\r\n"));
    assert_eq!(server.result("get_skill", &json!({"slug": "Post_Room"}))["content"], broken);

    let folder =
        server.result("resources/directory/read", &json!({"uri": "skill://mail"}))["resources"]
            .take();
    assert_eq!(
        column(&folder, "mimeType"),
        ["text/markdown", "inode/directory", "inode/directory"]
    );
    let art =
        server.result("resources/directory/read", &json!({"uri": folder[1]["uri"]}))["resources"]
            .take();
    assert_eq!(read(&mut server, art[0]["uri"].as_str().unwrap()), [0x89, 0, 0xff]);
    assert_eq!(
        server.outcome("get_skill", &json!({"slug": "mail", "file": "art/a b#é.png"})),
        "invalid_params"
    );
}

#[test]
fn not_found_has_the_error_code_of_the_revision() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    for uri in [
        "skill://none/SKILL.md",
        "skill://mail/none.md",
        "skill://mail",
        "file:///etc/passwd",
        "skillgate://none",
    ] {
        assert_eq!(server.error("resources/read", &json!({"uri": uri}))["code"], -32002, "{uri}");
        let error = server.error("resources/read", &stateless(json!({"uri": uri})));
        assert_eq!((&error["code"], &error["data"]["uri"]), (&json!(-32602), &json!(uri)));
        assert_eq!(server.error("skills/get", &json!({"uri": uri}))["code"], -32602);
    }
    assert_eq!(
        server.error("resources/directory/read", &json!({"uri": "skill://mail/SKILL.md"}))["code"],
        -32602
    );
    assert_eq!(server.error("prompts/get", &json!({"name": "none"}))["code"], -32602);
    assert_eq!(server.error("prompts/list", &json!({"cursor": "next"}))["code"], -32602);
}

#[test]
fn a_large_catalog_comes_in_few_pages() {
    let sandbox = Sandbox::new();
    for number in 0..1_000 {
        sandbox.skill(&format!("skills/s{number}"), "One of many");
    }
    let mut server = sandbox.serve();
    for (method, key, rest) in [
        ("skills/list", "skills", 1),
        ("prompts/list", "prompts", 1),
        ("resources/list", "resources", 4),
    ] {
        let first = server.result(method, &json!({"cursor": null}));
        let second = server.result(method, &json!({"cursor": first["nextCursor"]}));
        assert_eq!(
            [&first, &second].map(|page| page[key].as_array().unwrap().len()),
            [1_000, rest]
        );
        assert_eq!(second.get("nextCursor"), None);
    }
}

#[test]
fn skills_and_subagents_are_prompts_with_unique_names() {
    let sandbox = Sandbox::new();
    sandbox.skill(".claude/skills/core/review", "Core");
    sandbox.skill(".claude/skills/frontend/review", "Frontend");
    sandbox.skill(".claude/skills/MAIL_", "Spelled oddly");
    sandbox.write(".claude/agents/mail.md", "---\nname: mail\ndescription: d\n---\nCarry it.\n");
    let mut server = sandbox.serve();
    let prompts = server.result("prompts/list", &json!({}))["prompts"].take();
    assert_eq!(
        column(&prompts, "name"),
        ["claude-mail", "core-review", "frontend-review", "mail", "agent-mail"]
    );
    let mut text =
        |params| server.result("prompts/get", &params)["messages"][0]["content"]["text"].take();
    let skill = text(json!({"name": "mail"}));
    assert!(skill.as_str().unwrap().starts_with(&sandbox.read(".claude/skills/mail/SKILL.md")));
    assert_eq!(
        text(json!({"name": "agent-mail", "arguments": {"task": "Go"}})),
        "Carry it.\n\n\n## Task\n\nGo"
    );
}

#[test]
fn arguments_of_the_resource_template_are_completed() {
    let sandbox = Sandbox::new();
    sandbox.skill("skills/airmail", "Flies");
    sandbox.write(".claude/skills/mail/notes.md", "");
    let mut server = sandbox.serve();
    let template = server.result("resources/templates/list", &json!({}))["resourceTemplates"][0]["uriTemplate"].take();
    for (name, value, expected) in [
        ("skill", "MAI", json!(["mail", "airmail"])),
        ("file", "n", json!(["notes.md"])),
        ("other", "", json!([])),
    ] {
        let params = json!({
            "ref": {"type": "ref/resource", "uri": template},
            "argument": {"name": name, "value": value},
            "context": {"arguments": {"skill": "mail"}},
        });
        assert_eq!(server.result("completion/complete", &params)["completion"]["values"], expected);
    }
}

#[test]
fn listing_and_reading_need_their_own_acl_entries() {
    let sandbox = Sandbox::new();
    sandbox.write(".claude/agents/scout.md", "---\nname: scout\n---\nLook.\n");
    let mut server = sandbox.serve();
    let skill = json!({"uri": "skill://mail/SKILL.md"});
    let calls = [
        ("skills/get", skill.clone()),
        ("resources/read", skill),
        ("prompts/get", json!({"name": "mail"})),
        ("prompts/get", json!({"name": "scout"})),
        ("resources/read", json!({"uri": "skillgate://settings"})),
    ];
    let sizes = |server: &mut Server| {
        [
            ("skills/list", "skills"),
            ("resources/list", "resources"),
            ("prompts/list", "prompts"),
            ("resources/templates/list", "resourceTemplates"),
        ]
        .map(|(method, key)| server.result(method, &json!({}))[key].as_array().unwrap().len())
    };
    for (handlers, lists, allowed) in [
        (&["list_skills"][..], [1, 1, 1, 1], [true, false, false, false, false]),
        (&["get_skill"], [0, 0, 0, 0], [false, true, true, false, false]),
        (&["get_skill", "list_agents"], [0, 0, 1, 0], [false, true, true, true, false]),
        (&["server.capabilities"], [0, 3, 0, 0], [false, false, false, false, true]),
    ] {
        allow(&sandbox, handlers);
        assert_eq!(sizes(&mut server), lists, "{handlers:?}");
        for ((method, params), is_allowed) in calls.iter().zip(allowed) {
            assert_eq!(
                server.outcome(method, params),
                if is_allowed { "ok" } else { "acl_missing_handler" }
            );
            let event = sandbox.last_event();
            assert_eq!(
                [&event["method"], &event["outcome"]],
                [*method, if is_allowed { "allowed" } else { "denied" }]
            );
        }
    }
    assert_eq!(sizes(&mut sandbox.serve_anonymously()), [0; 4]);
    assert_eq!(server.error("skills/list", &json!({"authorization": "bad"}))["code"], -31001);
}

#[test]
fn project_resources_hide_secrets_personal_settings_and_local_paths() {
    let sandbox = Sandbox::new();
    sandbox.write("../api/.git", "");
    sandbox.write("all.code-workspace", r#"{"folders": [{"path": "../api"},], /* ours */}"#);
    sandbox.configure(
        &json!({"project": {"name": "shop", "deploy_token": "t"}, "personal": {"editor": "vi"}}),
    );
    let mut server = sandbox.serve();
    let mut resource = |name: &str| {
        serde_json::from_slice::<Value>(&read(&mut server, &format!("skillgate://{name}"))).unwrap()
    };
    let settings = resource("settings");
    assert_eq!(
        (&settings["project"], settings.get("personal")),
        (&json!({"name": "shop", "deploy_token": "<REDACTED>"}), None)
    );
    assert_eq!(resource("modules"), json!({"modules": []}));
    assert_eq!(resource("linked-projects")["linked_projects"][0]["decision"], "undecided");

    let names_sibling = |mut server: Server| {
        server.initialize("2025-11-25")["instructions"].as_str().unwrap().contains("/api")
    };
    assert!(names_sibling(server));
    assert!(!names_sibling(sandbox.serve_anonymously()));
    let mut remote = Server::start(&mut sandbox.command(&["serve", "--remote"]));
    let mut params = crate::support::fresh_token();
    params["uri"] = "skillgate://linked-projects".into();
    assert_eq!(remote.outcome("resources/read", &params), "resource_not_found");
}

#[test]
fn a_client_with_a_handshake_is_notified_of_changes() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    server.initialize("2025-06-18");
    // Only a client that has got a list is sure to be told of its next change.
    server.result("prompts/list", &json!({}));
    server.result("resources/subscribe", &json!({"uri": "skill://mail/SKILL.md"}));
    sandbox.skill(".claude/skills/mail", "Sorts it better");
    let updated = wait_for_notifications(
        &mut server,
        &["prompts/list_changed", "resources/list_changed", "resources/updated"],
    );
    assert_eq!(updated["params"], json!({"uri": "skill://mail/SKILL.md"}));
    sandbox.skill("skills/post", "New");
    wait_for_notifications(&mut server, &["prompts/list_changed", "resources/list_changed"]);
    allow(&sandbox, &["list_pitfalls"]);
    wait_for_notifications(
        &mut server,
        &["tools/list_changed", "prompts/list_changed", "resources/list_changed"],
    );
}

#[test]
fn a_stream_gets_only_the_requested_notifications_until_it_is_cancelled() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    let mut listen = |filter: Value| {
        let id = server.send("subscriptions/listen", &stateless(json!({"notifications": filter})));
        assert_eq!(
            wait_for_notifications(&mut server, &["subscriptions/acknowledged"])["params"]["notifications"],
            filter
        );
        json!({"io.modelcontextprotocol/subscriptionId": id})
    };
    listen(json!({"resourcesListChanged": true}));
    let kept = listen(json!({"promptsListChanged": true}));
    server.notify("notifications/cancelled", &json!({"requestId": 1}));
    server.result("ping", &json!({}));
    std::fs::remove_dir_all(sandbox.path(".claude/skills/mail")).unwrap();
    assert_eq!(
        server.read(),
        json!({"jsonrpc": "2.0", "method": "notifications/prompts/list_changed", "params": {"_meta": kept}})
    );
    server.close_input();
    assert_eq!(server.read()["id"], 2);
    assert_eq!(server.wait(), (Some(0), Vec::new()));
}

#[test]
fn a_handshake_is_told_nothing_after_its_key_is_replaced() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    let mut params = fresh_token();
    params["protocolVersion"] = "2025-06-18".into();
    server.result("initialize", &params);
    let mut params = fresh_token();
    params["uri"] = "skill://mail/SKILL.md".into();
    server.result("resources/subscribe", &params);
    // This stream has the identity given at launch. It shows when the server has checked.
    let filter = json!({"notifications": {"promptsListChanged": true}});
    server.send("subscriptions/listen", &stateless(filter));
    wait_for_notifications(&mut server, &["subscriptions/acknowledged"]);

    sandbox.run_line("client rotate tester").success();
    sandbox.skill(".claude/skills/mail", "Sorts it better");
    let first = server.read();
    assert!(first["params"].get("_meta").is_some(), "the handshake was told: {first}");
}
