//! Arguments as models and hosts really send them.

use serde_json::{Value, json};

use crate::support::{Output, Sandbox, assert_contains};

#[test]
fn filters_ignore_case() {
    let sandbox = Sandbox::new();
    sandbox.skill(".claude/skills/domains/payments/skills/refunds", "Refunds money");
    let pitfalls = "- {id: P1, rule: Round once, agents: [clerk]}\n";
    sandbox.write(".claude/skills/domains/payments/pitfalls.yaml", pitfalls);
    sandbox.write(".claude/agents/clerk.md", "---\nname: clerk\nskills: [refunds]\n---\n");
    let mut server = sandbox.serve();
    for (handler, arguments, count) in [
        ("list_pitfalls", json!({"domain": "PAYMENTS", "agent": "CLERK"}), "total"),
        ("list_skills", json!({"domain": "Payments", "tier": "DOMAIN"}), "total"),
        ("list_agents", json!({"skill": "Refunds"}), "total"),
        (
            "get_audit_log",
            json!({"action_filter": "MCP_Handler_Invoked", "source": "Skillgate", "limit": 1}),
            "total_returned",
        ),
    ] {
        let result = server.result(handler, &arguments);
        assert_eq!(result[count], 1, "{handler}");
        assert_eq!(result["warnings"], json!([]), "{handler}");
    }
    assert_eq!(
        server.outcome("get_skill", &json!({"slug": "refunds", "domain": "PAYMENTS"})),
        "ok"
    );
}

#[test]
fn half_an_emoji_is_read_as_a_replacement_character() {
    let sandbox = Sandbox::new();
    let line =
        r#"{"jsonrpc":"2.0","id":1,"method":"list_agents","params":{"personas":["cut \ud83d"]}}"#;
    let signed = Output::of(&mut sandbox.command(&["sign", "--client", "tester"]), line).success();
    assert_contains(&signed, "authorization");
    let mut server = sandbox.serve();
    for line in [line, signed.trim_end()] {
        server.write(format!("{line}\n"));
        assert_eq!(server.read()["result"]["cast"], json!(["cut \u{fffd}"]));
    }
}

#[test]
fn an_unknown_argument_is_answered_with_the_known_ones() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    let mut hint =
        |handler: &str, arguments: Value| server.error(handler, &arguments)["data"]["hint"].take();
    assert_eq!(
        hint("get_spawn", json!({"spawnId": "1"})),
        "There is no argument `spawnId`. Did you mean `spawn_id`? The known ones are `spawn_id`, `offset`."
    );
    assert_eq!(
        hint("server.capabilities", json!({"x": 1})),
        "There is no argument `x`. This call takes none."
    );
}
