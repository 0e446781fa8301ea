//! Paging of tool results. Text and structured content agree, and the pages add up to the whole.

use serde_json::{Value, json};

use crate::support::{Sandbox, Server, column};

/// Makes the call that each page names as the next, and returns each page's text and result.
fn read_all_pages(server: &mut Server, tool: &str, mut arguments: Value) -> Vec<(String, Value)> {
    let mut pages = Vec::new();
    loop {
        let mut result = server.tool(tool, &arguments);
        let text = result["content"][0]["text"].as_str().unwrap().to_owned();
        assert!(text.len() <= 48_000, "{} bytes", text.len());
        let next = text
            .rsplit_once(&format!("call {tool} with "))
            .map(|(_, next)| serde_json::from_str(next).unwrap());
        pages.push((text, result["structuredContent"].take()));
        let Some(next) = next else { return pages };
        arguments = next;
    }
}

#[test]
fn a_short_skill_is_exactly_its_markdown() {
    let sandbox = Sandbox::new();
    let text = sandbox.skill("skills/post", "Says \"hi\" \\ 你好");
    let result = sandbox.serve().tool("get_skill", &json!({"slug": "post"}));
    assert_eq!(
        [&result["content"][0]["text"], &result["structuredContent"]["content"]],
        [&text, &text]
    );
}

#[test]
fn a_long_file_is_paged_in_a_tool_call_and_whole_in_a_direct_call() {
    let sandbox = Sandbox::new();
    let (lines, unbroken) = ("Ünïcödé line\r\n".repeat(6_000), "😀".repeat(30_000));
    sandbox.write("skills/long/SKILL.md", &lines);
    sandbox.write("skills/long/one-line.txt", &unbroken);
    let mut server = sandbox.serve();
    for (file, whole) in [("SKILL.md", lines), ("one-line.txt", unbroken)] {
        let arguments = json!({"slug": "long", "file": file});
        let pages = read_all_pages(&mut server, "get_skill", arguments.clone());
        let contents: Vec<&str> =
            pages.iter().map(|(_, page)| page["content"].as_str().unwrap()).collect();
        assert_eq!(pages.len(), 3);
        assert!(contents.concat() == whole, "the pages of {file} don't add up to it");
        assert!(pages.iter().zip(contents).all(|((text, _), content)| text.starts_with(content)));
        assert_eq!(pages[0].0.contains("one-line.txt (120000 bytes)"), file == "SKILL.md");
        assert!(server.result("get_skill", &arguments)["content"] == whole);
    }
    for offset in [1, 999_999] {
        assert_eq!(
            server.outcome("get_skill", &json!({"slug": "long", "offset": offset})),
            "invalid_params"
        );
    }
}

#[test]
fn a_long_list_ends_at_the_limit_or_at_the_page_size() {
    let sandbox = Sandbox::new();
    for number in 0..120 {
        sandbox.skill(&format!("skills/s{number:03}"), &"Long words. ".repeat(80));
    }
    let mut server = sandbox.serve();
    let all = server.result("list_skills", &json!({}));
    assert_eq!((&all["total"], &all["next_cursor"]), (&json!(121), &json!("")));
    for (arguments, count) in [(json!({}), 3), (json!({"limit": 30}), 5)] {
        let pages = read_all_pages(&mut server, "list_skills", arguments);
        let ids: Vec<&str> =
            pages.iter().flat_map(|(_, page)| column(&page["skills"], "id")).collect();
        assert_eq!((pages.len(), ids), (count, column(&all["skills"], "id")));
        for (text, page) in &pages {
            assert!(page.to_string().len() <= 48_000);
            assert!(
                column(&page["skills"], "id").iter().all(|id| text.contains(&format!("- {id} ")))
            );
        }
    }
    assert_eq!(server.outcome("list_skills", &json!({"cursor": "page two"})), "invalid_params");
    assert_eq!(server.result("list_skills", &json!({"cursor": "999"}))["skills"], json!([]));
}
