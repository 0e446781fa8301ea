//! Each handler against each class of error, and each argument against each kind of bad value.

use serde_json::{Value, json};
use skillgate::handlers::registry;

use crate::support::{
    CLIENT_ID, Sandbox, Server, assert_lacks, assert_starts_with, check_schema, stateless,
};

fn valid_arguments(handler: &str) -> Value {
    match handler {
        "get_skill" => json!({"slug": "mail"}),
        "spawn_agent" => json!({"description": "d", "prompt": "p", "dry_run": true}),
        "get_spawn" | "cancel_spawn" => json!({"spawn_id": "0123456789abcdef"}),
        _ => json!({}),
    }
}

/// Calls each handler directly and as a tool, with `extra` fields, and checks the failure.
#[track_caller]
fn check_each_handler(server: &mut Server, extra: &Value, code: i32, message: &str, kind: &str) {
    for (handler, _) in registry::tools() {
        let mut params = valid_arguments(handler.name);
        params.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        let error = server.error(handler.name, &params);
        assert_eq!(error["code"], code, "{}: {error}", handler.name);
        assert_starts_with(error["message"].as_str().unwrap(), message);
        assert_eq!([&error["data"]["reason"], &error["data"]["kind"]], [kind, kind]);
        assert!(error["data"]["hint"].as_str().unwrap().len() > 10, "{error}");
        assert!(error["data"]["retry"].is_string(), "{error}");

        let token = params.as_object_mut().unwrap().remove("authorization");
        let mut call = stateless(json!({"name": handler.tool_name(), "arguments": params}));
        if let Some(token) = token {
            call["_meta"]["skillgate/authorization"] = token;
        }
        let result = server.result("tools/call", &call);
        assert_eq!(
            (&result["isError"], &result["_meta"]["skillgate/error"]["kind"]),
            (&json!(true), &json!(kind))
        );
    }
}

#[test]
fn each_handler_reports_each_class_of_error() {
    let sandbox = Sandbox::new();
    let (mut server, none) = (sandbox.serve(), json!({}));
    check_each_handler(
        &mut server,
        &json!({"extra": 1}),
        -32602,
        "Invalid params: extra: ",
        "invalid_params",
    );
    check_each_handler(
        &mut server,
        &json!({"authorization": "v1"}),
        -32001,
        "Permission denied",
        "auth_hmac_invalid",
    );

    sandbox.configure(&json!({"mcp_client_registry": {CLIENT_ID: {"handlers": []}}}));
    check_each_handler(&mut server, &none, -32001, "Permission denied", "acl_missing_handler");

    sandbox.configure(&json!({"mcp_server_enabled": "maybe"}));
    check_each_handler(&mut server, &none, -32001, "Permission denied", "settings_invalid");

    let slow = json!({"rpm": 1, "burst": 1});
    sandbox.configure(&json!({"mcp_rate_limits": {CLIENT_ID: {"readonly": slow, "audit_read": slow, "spawn": slow}}}));
    for (handler, _) in registry::tools() {
        server.call(handler.name, &none);
    }
    check_each_handler(
        &mut server,
        &none,
        -32002,
        "Rate limit exceeded; retry after ",
        "rate_limit",
    );

    let schema = include_str!("../../schemas/audit-event.schema.json");
    check_schema(
        &json!({"items": serde_json::from_str::<Value>(schema).unwrap()}).to_string(),
        &sandbox.events().into(),
    );
    std::fs::remove_dir_all(sandbox.state()).unwrap();
    sandbox.write("../state", "a file where the folder should be");
    check_each_handler(&mut sandbox.serve(), &none, -32603, "Internal error", "audit_unavailable");
}

#[test]
fn an_unknown_skill_file_or_spawn_is_not_found() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    for (handler, arguments, reason) in [
        ("get_skill", json!({"slug": "none"}), "skill_not_found"),
        ("get_skill", json!({"slug": "mail", "tier": "core"}), "skill_not_found"),
        ("get_skill", json!({"slug": "mail", "file": "none.md"}), "skill_not_found"),
        ("get_spawn", json!({"spawn_id": "0123456789abcdef"}), "spawn_not_found"),
    ] {
        let error = server.error(handler, &arguments);
        assert_eq!((&error["code"], &error["data"]["reason"]), (&json!(-32000), &json!(reason)));
    }
}

/// Values that no argument with this schema may have.
fn invalid_values(schema: &Value) -> Vec<Value> {
    let mut values = vec![Value::Null, json!({}), json!(1.5), json!([7]), json!(""), json!("a\0b")];
    match schema["type"].as_str().unwrap() {
        "integer" => {
            let (minimum, maximum) =
                (schema["minimum"].as_i64().unwrap(), schema["maximum"].as_i64().unwrap());
            values.extend([
                json!(minimum - 1),
                json!(maximum + 1),
                json!(u64::MAX),
                json!(1e300),
                json!("5"),
                json!(true),
            ]);
        }
        "string" => {
            let longest = usize::try_from(schema["maxLength"].as_u64().unwrap_or(20)).unwrap();
            values.extend([json!(7), json!(true), json!("z".repeat(longest + 1))]);
        }
        "array" => values.extend([json!("a"), json!([""]), json!(["a\0"]), json!(vec!["a"; 65])]),
        _ => values.extend([json!(1), json!("true")]),
    }
    values
}

#[test]
fn every_argument_rejects_invalid_values_and_handles_hostile_text() {
    let sandbox = Sandbox::new();
    sandbox.write("../secret/SKILL.md", "the secret text");
    sandbox.run(&["approve", "--yes"]).success();
    let marker = sandbox.path("marker");
    let shell = format!("$(touch {0}); `touch {0}` | touch {0} #", marker.display());
    let hostile = [
        "../../../secret",
        "../../../../secret/SKILL.md",
        "..\\..\\secret",
        "%2e%2e%2fsecret",
        "/etc/passwd",
        "．．／secret",
        "e\u{301}\u{202e}\u{200b}\u{1f600}",
        "\"}]\n{\"jsonrpc\":\"2.0\"}",
        " ",
        &shell,
    ];
    let mut server = sandbox.serve();
    for (handler, _) in registry::tools() {
        let schema: Value = serde_json::from_str(handler.schema.source).unwrap();
        for (name, schema) in schema["properties"].as_object().unwrap() {
            let mut call = |value: Value| {
                let mut arguments = valid_arguments(handler.name);
                arguments[name] = value;
                server.call(handler.name, &arguments)
            };
            // Any text is a person's prompt.
            let takes_any_text = (handler.name, name.as_str()) == ("list_skills", "prompt");
            for value in invalid_values(schema) {
                if takes_any_text && value.is_string() {
                    assert_eq!(call(value)["result"]["skills"], json!([]));
                    continue;
                }
                let error = call(value.clone())["error"].take();
                let case = format!("{}.{name} = {value:.80}: {error}", handler.name);
                assert_eq!(error["code"], -32602, "{case}");
                let message = error["message"].as_str().unwrap();
                assert!(message.starts_with(&format!("Invalid params: {name}")), "{case}");
                assert!(error.to_string().len() < 500, "the value is repeated: {error}");
            }
            for text in hostile {
                let reply =
                    call(if schema["type"] == "array" { json!([text]) } else { json!(text) });
                assert_ne!(reply["error"]["code"], -32603, "{reply}");
                assert_lacks(&reply.to_string(), "the secret text");
                assert_lacks(&reply.to_string(), "root:");
            }
        }
    }
    assert!(!marker.exists());
    sandbox.run(&["audit", "verify"]).success();
}
