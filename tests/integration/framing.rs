//! Line framing and JSON-RPC envelopes. A bad line gets one error, and the next line is served.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use serde_json::{Value, json};

use crate::support::{Output, Sandbox, Server, request};

const PING: &str = r#"{"jsonrpc":"2.0","id":"next","method":"ping"}"#;

/// The replies to `line`. A request is sent after it, to tell when they are complete. That is no
/// ping, which may overtake a call that waits for the catalog.
fn replies(server: &mut Server, line: impl AsRef<[u8]>) -> Vec<Value> {
    let next = PING.replace("ping", "none");
    server.write([line.as_ref(), b"\n", next.as_bytes(), b"\n"].concat());
    std::iter::repeat_with(|| server.read()).take_while(|reply| reply["id"] != "next").collect()
}

#[test]
fn each_bad_line_gets_the_right_error_code() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    let nested = |depth| {
        format!(
            r#"{{"jsonrpc":"2.0","id":1,"method":"none","params":{}{}}}"#,
            "[".repeat(depth),
            "]".repeat(depth)
        )
    };
    let wide = format!(
        r#"{{"jsonrpc":"2.0","id":1,"method":"ping","params":[{}0]}}"#,
        "0,".repeat(10_000)
    );
    let cases: [(&[u8], Value, i32); 19] = [
        (b"{\"jsonrpc\":", Value::Null, -32700),
        (b"{\"a\":\"\xff\"}", Value::Null, -32700),
        (b"{} {}", Value::Null, -32700),
        (b"\0", Value::Null, -32700),
        (b"7", Value::Null, -32600),
        (b"{}", Value::Null, -32600),
        (b"[]", Value::Null, -32600),
        (br#"{"id":1,"method":"ping"}"#, json!(1), -32600),
        (br#"{"jsonrpc":"2.0","id":1,"method":7}"#, json!(1), -32600),
        (br#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#, Value::Null, -32600),
        (br#"{"jsonrpc":"2.0","id":{},"method":"ping"}"#, Value::Null, -32600),
        (br#"{"jsonrpc":"2.0","id":1,"id":2,"method":"ping"}"#, Value::Null, -32600),
        (
            br#"{"jsonrpc":"2.0","id":1,"method":"ping","m\u0065thod":"get_skill"}"#,
            json!(1),
            -32600,
        ),
        (br#"{"jsonrpc":"2.0","id":1,"method":"list_skill"}"#, json!(1), -32601),
        (br#"{"jsonrpc":"2.0","id":1,"method":"list_skills","params":[]}"#, json!(1), -32602),
        (
            br#"{"jsonrpc":"2.0","id":1,"method":"get_skill","params":{"slug":"\ud800"}}"#,
            json!(1),
            -32000,
        ),
        (&nested(63).into_bytes(), json!(1), -32601),
        (&nested(64).into_bytes(), json!(1), -32600),
        (wide.as_bytes(), json!(1), -32600),
    ];
    for (line, id, code) in cases {
        let replies = replies(&mut server, line);
        let found: Vec<_> =
            replies.iter().map(|reply| (reply.get("id"), &reply["error"]["code"])).collect();
        assert_eq!(found, [(Some(&id), &json!(code))], "{}", String::from_utf8_lossy(line));
    }
}

#[test]
fn blank_lines_notifications_and_responses_are_ignored() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    for line in [
        "",
        " \r",
        r#"{"jsonrpc":"2.0","method":"list_skills"}"#,
        r#"{"jsonrpc":"2.0","method":"unknown","params":7}"#,
        r#"{"jsonrpc":"2.0","id":1,"result":{}}"#,
        r#"[{"jsonrpc":"2.0","method":"list_skills"}]"#,
    ] {
        assert_eq!(replies(&mut server, line), [Value::Null; 0], "{line}");
    }
    assert_eq!(sandbox.last_event()["action"], "mcp_server_started");
}

#[test]
fn ids_are_echoed_as_written_with_any_line_ending() {
    let ids = ["1.0", "-0", "1e2", "123456789012345678901234567890", r#""\u00e9""#, r#""""#];
    let lines =
        ids.map(|id| format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"ping","params":null}}"#));
    let input = format!("\u{feff}{}", lines.join("\r\n\r\n"));
    let expected = ids.map(|id| format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":{{}}}}\n"));
    assert_eq!(Output::of(&mut Sandbox::new().command(&[]), input).success(), expected.concat());
}

#[test]
fn the_line_limit_is_a_setting() {
    let sandbox = Sandbox::new();
    sandbox.configure(&json!({"skillgate": {"limits": {"line_bytes": 1024}}}));
    let mut server = sandbox.serve();
    let padded = |length: usize| format!("{:length$}", request(1, "ping", &json!({})).trim());
    assert_eq!(replies(&mut server, padded(1_024))[0]["result"], json!({}));
    assert_eq!(replies(&mut server, padded(1_025))[0]["error"]["code"], -32600);
}

#[test]
fn batches_work_unless_the_revision_has_none() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    let batch = json!([
        {"jsonrpc": "2.0", "id": 1, "method": "list_skills"},
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        {"jsonrpc": "2.0", "id": 2, "method": "spawn_agent", "params": {"description": "d", "prompt": "p"}},
        {"jsonrpc": "2.0", "id": 3, "method": "tools/call", "params": {"name": "spawn_agent"}},
        7,
    ]);
    let check = |server: &mut Server| {
        let replies = replies(server, batch.to_string()).remove(0);
        assert_eq!(replies[0]["result"]["total"], 1);
        assert_eq!(
            [1, 2, 3].map(|index| replies[index]["error"]["code"].as_i64()),
            [Some(-32600); 3]
        );
        assert_eq!(replies.as_array().unwrap().len(), 4);
    };
    check(&mut server);
    server.initialize("2025-03-26");
    check(&mut server);
    let pings = |count| format!("[{}]", vec![PING; count].join(","));
    assert_eq!(replies(&mut server, pings(64))[0].as_array().unwrap().len(), 64);
    assert_eq!(replies(&mut server, pings(65))[0]["error"]["code"], -32600);

    for (revision, id) in [("2025-06-18", Some(&Value::Null)), ("2025-11-25", None)] {
        server.initialize(revision);
        let reply = replies(&mut server, pings(1)).remove(0);
        assert_eq!((reply.get("id"), &reply["error"]["code"]), (id, &json!(-32600)));
    }
}

#[test]
fn any_stream_yields_valid_envelopes_and_one_reply_per_request() {
    let methods = [
        "ping",
        "initialize",
        "tools/call",
        "tools/list",
        "get_skill",
        "list_skills",
        "spawn_agent",
        "resources/read",
        "prompts/get",
        "x",
    ];
    let keys = [
        "name",
        "arguments",
        "slug",
        "uri",
        "cursor",
        "_meta",
        "authorization",
        "query",
        "limit",
        "protocolVersion",
    ];
    let leaf = prop_oneof![
        any::<i64>().prop_map(Value::from),
        ".{0,12}".prop_map(Value::from),
        prop::sample::select(vec![
            Value::Null,
            json!("mail"),
            json!("get_skill"),
            json!("skill://mail/SKILL.md")
        ]),
    ];
    let params = leaf.prop_recursive(3, 12, 4, move |inner| {
        prop::collection::vec((prop::sample::select(keys.to_vec()), inner), 0..4)
            .prop_map(Value::from_iter)
    });
    let noise = prop::collection::vec(any::<u8>(), 0..40);
    let step =
        (prop::sample::select(methods.to_vec()), params, noise, any::<prop::sample::Index>());

    let sandbox = Sandbox::new();
    let config = Config { cases: 12, failure_persistence: None, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let property = |steps: Vec<(&str, Value, Vec<u8>, prop::sample::Index)>| {
        let mut input = Vec::new();
        for (id, (method, params, noise, cut)) in (0..).zip(&steps) {
            let line = request(id, method, params).into_bytes();
            let truncated = &line[..cut.index(line.len() - 1)];
            input.extend([&line, truncated, b"\n", noise, b"\n"].concat());
        }
        let output = Output::of(&mut sandbox.command(&["--client", "tester"]), input);
        let replies = output.json_lines();
        for reply in replies
            .iter()
            .flat_map(|reply| reply.as_array().map_or(std::slice::from_ref(reply), Vec::as_slice))
        {
            prop_assert_eq!(&reply["jsonrpc"], "2.0");
            prop_assert_ne!(reply.get("result").is_some(), reply["error"]["code"].is_i64());
            prop_assert_ne!(&reply["error"]["code"], &json!(-32603));
        }
        let mut answered: Vec<u64> = replies.iter().filter_map(|it| it["id"].as_u64()).collect();
        // Only a ping may overtake a call that waits for the catalog.
        let is_ping = |id: &&u64| steps[usize::try_from(**id).unwrap()].0 == "ping";
        prop_assert!(answered.iter().filter(|id| !is_ping(id)).is_sorted());
        answered.sort_unstable();
        prop_assert_eq!((output.code, answered), (0, (0..steps.len() as u64).collect()));
        Ok(())
    };
    runner.run(&prop::collection::vec(step, 40), property).unwrap();
}
