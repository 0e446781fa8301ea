//! `skillgate link`.

use serde_json::{Value, json};
use skillgate::settings::layers::{LOCAL_FILE, TEAM_FILE};

use crate::support::{Output, Sandbox};

const WORKSPACE: &str =
    r#"{"folders": [{"path": "../api"}, {"path": "../web app"}, {"path": "../docs"}]}"#;

/// A project beside three repositories and a plain folder.
fn project(file: &str, text: &str) -> Sandbox {
    Sandbox::with(&[
        (file, text),
        ("../api/.git/HEAD", ""),
        ("../web app/.git", "gitdir: elsewhere"),
        ("../docs/.git/HEAD", ""),
        ("../plain/file", ""),
        ("inner/.git/HEAD", ""),
    ])
}

/// `field` of each sibling, by the name of its folder.
fn listed(sandbox: &Sandbox, field: &str) -> Value {
    let name =
        |sibling: &Value| sibling["path"].as_str().unwrap().rsplit('/').next().unwrap().to_owned();
    let siblings = sandbox.json("link list --json");
    siblings
        .as_array()
        .unwrap()
        .iter()
        .map(|sibling| (name(sibling), sibling[field].clone()))
        .collect()
}

#[test]
fn finds_the_repositories_that_an_ide_attached() {
    for (file, text) in [
        (
            "all.code-workspace",
            "\u{feff}{\r\n// Ours\r\n\"folders\": [{\"path\": \".\"}, /* theirs */ {\"path\": \"../api\"}, // x\r\n\
             {\"path\": \"../plain\"}, {\"path\": \"inner\"}, {\"path\": \"../gone\"}, {\"path\": \"..\\\\web app\",},],}",
        ),
        (
            ".idea/vcs.xml",
            r#"<project><mapping directory=""/><mapping directory="$PROJECT_DIR$/../api"/>
               <mapping directory="$PROJECT_DIR$/../web app"/></project>"#,
        ),
        (
            ".idea/modules.xml",
            r#"<project><module fileurl="file://$PROJECT_DIR$/../api/.idea/api.iml"/>
               <module fileurl="file://$PROJECT_DIR$/../web%20app/web.iml"/></project>"#,
        ),
    ] {
        assert_eq!(listed(&project(file, text), "source"), json!({"api": file, "web app": file}));
    }
}

#[test]
fn a_broken_workspace_is_a_warning_with_its_line() {
    project("a.code-workspace", "{\n\"folders\" []}")
        .run_line("link list")
        .assert_exit(0, "workspace:2:");
}

#[test]
fn asks_once_about_each_sibling() {
    for (answers, code, [api, web, docs]) in [
        ("i\nwhat\nD\ninclude\n", 0, ["included", "declined", "included"]),
        ("d\na\n", 0, ["declined", "included", "included"]),
        ("n\n", 0, ["declined", "declined", "declined"]),
        ("i\n", 1, ["included", "undecided", "undecided"]),
    ] {
        let sandbox = project("a.code-workspace", WORKSPACE);
        assert_eq!(Output::of(&mut sandbox.command(&["link"]), answers).code, code);
        assert_eq!(listed(&sandbox, "decision"), json!({"api": api, "web app": web, "docs": docs}));
        assert!(!sandbox.run_line("link").stdout.contains("/api"));
    }
}

#[test]
fn decisions_are_read_only_from_the_local_layer() {
    let sandbox = project(TEAM_FILE, "linked_projects: [{path: ../docs, include: true}]");
    sandbox.write(LOCAL_FILE, "linked_projects:\n  # Why\n  - path: ../api\n    include: true\n");
    let before = sandbox.read(LOCAL_FILE);
    sandbox.run(&["link", "decline", "../web app"]).success();
    assert!(sandbox.read(LOCAL_FILE).starts_with(&before));
    assert_eq!(listed(&sandbox, "decision"), json!({"api": "included", "web app": "declined"}));
    sandbox.run_line("link decline ../api").success();
    assert_eq!(listed(&sandbox, "decision"), json!({"api": "declined", "web app": "declined"}));
    sandbox.run_line("link include ../plain").assert_exit(1, "is no Git repository outside");
}

#[test]
fn a_large_sibling_is_marked_and_kept() {
    let sandbox = project("a.code-workspace", WORKSPACE);
    sandbox.write(TEAM_FILE, "linked_projects_max_files: 1");
    for file in ["../api/a", "../api/src/b", "../docs/a"] {
        sandbox.write(file, "");
    }
    assert_eq!(listed(&sandbox, "large"), json!({"api": true, "web app": false, "docs": false}));
}
