//! What Git ignores in a skill stays where it is.

use serde_json::json;

use super::{MAIL, commit, files, read, repository};
use crate::support::{Sandbox, assert_contains, assert_lacks};

fn write_all(sandbox: &Sandbox, folder: &str, names: &[&str]) {
    for name in names {
        sandbox.write(format!("{folder}/{name}"), "text");
    }
}

#[test]
fn no_method_lists_or_serves_what_any_kind_of_rule_ignores() {
    let sandbox = repository();
    sandbox.write(".gitignore", "\u{feff}token.json\r\n*.log\r\ncache/\r\n{{app}}.key\r\n");
    sandbox.write(format!("{MAIL}/data/.gitignore"), "/session.txt\n!kept.log\n");
    sandbox.write(".git/info/exclude", "mine.md\n");
    sandbox.write("../home/.config/git/ignore", "*.pem\n");
    write_all(&sandbox, MAIL, &["data/kept.log", "session.txt"]);
    commit(&sandbox);
    let secrets = [
        "token.json",
        "a.log",
        "cache/b.md",
        "{{app}}.key",
        "data/session.txt",
        "mine.md",
        "c.pem",
    ];
    write_all(&sandbox, MAIL, &secrets);
    write_all(&sandbox, MAIL, &["new.md"]);

    let mut server = sandbox.serve();
    assert_eq!(files(&mut server, "mail"), "data/.gitignore data/kept.log new.md session.txt");
    for file in secrets {
        assert_eq!(read(&mut server, "mail", file), "path_escape", "{file}");
    }
    for (method, params) in [
        ("get_skill", json!({"slug": "mail"})),
        ("get_skill", json!({"slug": "mail", "file": "token.jso"})),
        ("prompts/get", json!({"name": "mail"})),
        ("skills/list", json!({})),
        ("resources/directory/read", json!({"uri": "skill://mail"})),
    ] {
        let reply = server.call(method, &params).to_string();
        assert_contains(&reply, "new.md");
        assert_lacks(&reply, "token.json");
    }
    assert_contains(
        &sandbox.run_line("doctor --verbose").stdout,
        "token.json: isn't served, since Git ignores",
    );
}

#[test]
fn the_users_configuration_says_where_the_global_rules_are_and_whether_case_counts() {
    let sandbox = repository();
    sandbox.write("../home/my rules", "token.json\n");
    sandbox.write("../home/work", "[core]\nexcludesFile = ~/my rules\n");
    write_all(&sandbox, MAIL, &["Token.JSON", "plain.md"]);
    sandbox.shell("git config core.ignoreCase true").success();
    let mut server = sandbox.serve();
    assert_eq!(files(&mut server, "mail"), "Token.JSON plain.md");
    sandbox.shell("git config --global include.path work").success();
    assert_eq!(files(&mut server, "mail"), "plain.md");
}

#[test]
fn a_new_rule_and_a_forced_add_count_at_once() {
    let sandbox = repository();
    commit(&sandbox);
    write_all(&sandbox, MAIL, &["dist/app.js", "dist/token.json"]);
    let mut server = sandbox.serve();
    assert_eq!(read(&mut server, "mail", "dist/app.js"), "ok");
    sandbox.write(".gitignore", "dist\n");
    assert_eq!(read(&mut server, "mail", "dist/app.js"), "path_escape");
    sandbox.shell(&format!("git add -f {MAIL}/dist/app.js")).success();
    assert_eq!(read(&mut server, "mail", "dist/app.js"), "ok");
    assert_eq!(files(&mut server, "mail"), "dist/app.js");
}

#[test]
fn a_skill_that_is_ignored_as_a_whole_keeps_its_files_until_it_is_committed() {
    let sandbox = repository();
    sandbox.write(".gitignore", ".claude/\n");
    commit(&sandbox);
    write_all(&sandbox, MAIL, &["notes/a.md", "token.json"]);
    let mut server = sandbox.serve();
    assert_eq!(files(&mut server, "mail"), "notes/a.md token.json");
    assert_eq!(read(&mut server, "mail", "notes/a.md"), "ok");
    sandbox.shell(&format!("git add -f {MAIL}/SKILL.md {MAIL}/notes")).success();
    assert_eq!(files(&mut server, "mail"), "notes/a.md");
}

#[test]
fn a_skill_that_is_a_repository_of_its_own_follows_its_own_rules() {
    let sandbox = repository();
    sandbox.write(".gitignore", ".claude/\n*.md\n");
    sandbox.write(format!("{MAIL}/.gitignore"), "token.json\n");
    write_all(&sandbox, MAIL, &["a.md", "token.json"]);
    sandbox.shell(&format!("cd {MAIL} && git init -q . && git add -A")).success();
    assert_eq!(files(&mut sandbox.serve(), "mail"), ".gitignore a.md");
}

#[test]
fn what_a_rule_matches_is_withheld_with_a_warning_if_git_cannot_say_what_it_tracks() {
    let sandbox = repository();
    sandbox.write(".gitignore", "token.json\n");
    write_all(&sandbox, MAIL, &["a.md", "token.json"]);
    commit(&sandbox);
    sandbox.write(".git/index", "damaged");
    let mut server = sandbox.serve();
    assert_eq!(files(&mut server, "mail"), "a.md");
    let warnings = server.result("get_skill", &json!({"slug": "mail"}))["warnings"].to_string();
    assert_contains(&warnings, "`git ls-files` failed");
}

#[test]
fn a_hard_link_is_served_only_once_it_is_tracked() {
    let sandbox = repository();
    sandbox.write(".gitignore", ".env\n");
    let secret = sandbox.write(".env", "secret");
    commit(&sandbox);
    std::fs::hard_link(secret, sandbox.path(MAIL).join("env.txt")).unwrap();
    let mut server = sandbox.serve();
    assert_eq!(files(&mut server, "mail"), "");
    assert_eq!(read(&mut server, "mail", "env.txt"), "path_escape");
    assert_contains(&sandbox.run_line("doctor").stdout, "a hard link that Git doesn't track");
    commit(&sandbox);
    assert_eq!(files(&mut server, "mail"), "env.txt");
}

#[test]
fn committed_dotfiles_are_served_unless_they_are_named_like_secrets() {
    let sandbox = repository();
    let served = [".env.example", "templates/.github/ci.yml", "templates/.gitignore"];
    let secrets = [".env", ".env.production", "templates/.npmrc", ".aws/config"];
    let untracked = [".notes", "templates/.github/draft.yml"];
    write_all(&sandbox, MAIL, &served);
    write_all(&sandbox, MAIL, &secrets);
    commit(&sandbox);
    write_all(&sandbox, MAIL, &untracked);
    let mut server = sandbox.serve();
    assert_eq!(files(&mut server, "mail"), served.join(" "));
    for file in served {
        assert_eq!(read(&mut server, "mail", file), "ok", "{file}");
    }
    for file in secrets.into_iter().chain(untracked) {
        assert_eq!(read(&mut server, "mail", file), "path_escape", "{file}");
    }
}
