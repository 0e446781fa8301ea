//! URLs, refs and names that are refused, credentials, and `allowed_sources`.

use serde_json::json;
use skillgate::sources::url::Url;

use super::{TEAM_FILE, add, sandbox, status};
use crate::support::assert_lacks;

#[test]
fn a_url_that_could_be_an_option_a_command_or_another_place_is_refused() {
    for url in [
        "--upload-pack=touch x",
        "ext::sh -c x",
        "fd::3",
        "helper://example.test/a",
        "ssh://-oProxyCommand=x/a",
        "ssh://-x@example.test/a",
        "example.test:-x",
        "https://example.test/acme/../other",
        "https://example.test/acme/%2e%2e/other",
        "https://example.test/acme/%252e%252e/other",
        "https://other.test#@example.test/acme/a",
        "https://other.test\\@example.test/acme/a",
        "https://user:pass/word@example.test/a",
        "https://example.test/a?token=1",
        "user:password@example.test:a",
        "/srv/acme/../other",
        "https://example.test/a\nb",
    ] {
        assert!(Url::parse(url).is_err(), "{url}");
    }
}

#[test]
fn globs_match_the_scheme_the_host_and_the_path_apart() {
    for (glob, url, expected) in [
        ("https://github.com/acme/*", "acme/skills", true),
        ("acme/*", "git@github.com:acme/skills.git", true),
        ("example.test/acme/a", "https://EXAMPLE.test/acme/a.git/", true),
        ("git@example.test:acme/*", "ssh://git@example.test/acme/group/a", true),
        ("example.test:8443/*", "https://example.test:8443/a", true),
        ("/srv/*", "file:///srv/a", true),
        ("https://*", "https://example.test/a", true),
        ("example.test/acme/*", "http://example.test/acme/a", false),
        ("example.test/acme/*", "https://example.test/ACME/a", false),
        ("example.test/acme/*", "https://example.test/acme-other/a", false),
        ("https://example.test/*", "https://example.test@other.test/a", false),
        ("https://example.test/*", "https://example.test.other.test/a", false),
        ("https://*.example.test/*", "https://other.test/x.example.test/a", false),
    ] {
        assert_eq!(Url::parse(url).unwrap().matches(glob), expected, "{glob} on {url}");
    }
}

#[test]
fn the_team_file_is_checked_like_the_command_line() {
    let sandbox = sandbox();
    let url = Url::of_folder(&sandbox.root().with_file_name("company")).unwrap().to_string();
    for (name, source, message) in [
        ("../up", json!({"url": url}), "the name of the source"),
        ("a", json!({"url": "ext::touch ran"}), "the URL of the source"),
        ("a", json!({"url": url, "ref": "--upload-pack=touch ran"}), "the ref is not"),
        ("a", json!({"url": url, "ref": "main:refs/heads/x"}), "the ref is not"),
        ("a", json!({"url": url, "include": ["[a"]}), "is not a glob"),
    ] {
        sandbox.write(TEAM_FILE, json!({"skillgate": {"sources": {name: source}}}).to_string());
        sandbox.run_line("source update --yes").assert_exit(1, message);
    }
    assert!(!sandbox.path("skillgate.lock").exists());
}

#[test]
fn credentials_are_used_and_neither_stored_nor_printed() {
    let sandbox = sandbox();
    // Git rewrites the URL to the local source, and only if it has the credentials.
    let base = "https://user:hunter2-pass@127.0.0.1/";
    sandbox.shell(&format!("git config --global url.$PWD/../.insteadOf {base}")).success();
    let added = sandbox.run_line(&format!("source add {base}company --yes"));
    assert_eq!(added.code, 0, "{added:#?}");
    let failed =
        sandbox.run_line(&format!("source add {base}hunter2-pass --ref v1 --name b --yes"));
    let gits_words = failed.stderr.split_once("Git failed").unwrap().1;
    let stored = sandbox.shell("cat skillgate.lock .agent-project-settings.yml").success();
    for text in [&added.stdout, &added.stderr, gits_words, &stored] {
        assert_lacks(text, "hunter2");
    }
    sandbox
        .write(TEAM_FILE, format!("skillgate: {{sources: {{company: {{url: '{base}company'}}}}}}"));
    for command in ["sync", "update", "list", "list --json"] {
        assert_lacks(&format!("{:?}", sandbox.run_line(&format!("source {command}"))), "hunter2");
    }
    sandbox.run_line("source sync").assert_exit(1, "has credentials; remove them");
}

#[test]
fn the_settings_are_shown_without_the_credentials_in_a_url() {
    let sandbox = sandbox();
    for (url, shown) in [
        ("https://user:hunter2@example.test/a", "https://<REDACTED>@example.test/a"),
        ("https://hunter2@example.test/a", "https://<REDACTED>@example.test/a"),
        ("ssh://git@example.test/a", "ssh://git@example.test/a"),
        ("https://example.test:8443/@a", "https://example.test:8443/@a"),
    ] {
        sandbox
            .write(TEAM_FILE, json!({"skillgate": {"sources": {"a": {"url": url}}}}).to_string());
        assert_eq!(sandbox.json("settings show --json")["skillgate"]["sources"]["a"]["url"], shown);
    }
}

#[test]
fn a_fault_that_update_cannot_mend_is_not_left_to_it() {
    let sandbox = sandbox();
    for (name, url) in [("../up", "/srv/skills"), ("a", "../company")] {
        sandbox
            .write(TEAM_FILE, json!({"skillgate": {"sources": {name: {"url": url}}}}).to_string());
        sandbox.run_line("source sync").assert_exit(1, "; correct it");
    }
}

#[test]
fn allowed_sources_binds_add_update_and_sync_and_can_be_locked() {
    let sandbox = sandbox();
    add(&sandbox);
    let rules =
        "  allowed_sources: [example.test/acme/*]\nlocked_keys: [skillgate.allowed_sources]\n";
    sandbox.write(TEAM_FILE, sandbox.read(TEAM_FILE) + rules);
    sandbox.configure(&json!({"skillgate": {"allowed_sources": ["*"]}}));
    for command in ["add ../company --name b --yes", "update --yes", "sync"] {
        sandbox.run_line(&format!("source {command}")).assert_exit(1, "doesn't allow");
    }
    assert_eq!(status(&sandbox, "."), "not_allowed");
}

#[test]
fn nothing_is_written_through_a_link_in_the_project() {
    let sandbox = sandbox();
    sandbox.shell("mkdir ../outside; ln -s ../outside .skillgate").success();
    sandbox.run_line("source add ../company --yes").assert_exit(1, "is a link");
    assert_eq!(sandbox.path("../outside").read_dir().unwrap().count(), 0);
    assert!(!sandbox.path("skillgate.lock").exists());
}
