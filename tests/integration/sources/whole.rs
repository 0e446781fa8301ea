//! A pinned skill has every file that it needs, or says which it lacks.

use std::path::Path;

use serde_json::{Value, json};

use super::{add, agent, commit, keys, locked, set_up_git, synced};
use crate::spawn::{self, task};
use crate::support::{CLIENT_ID, Sandbox, Server, assert_contains, assert_lacks, column};

const LFS_POINTER: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n";

/// A project with the client `tester` and a runner that prints its prompt, and an empty source.
pub(super) fn project() -> Sandbox {
    let sandbox = spawn::project("cat", json!({}));
    set_up_git(&sandbox);
    sandbox
}

pub(super) fn write_skill(sandbox: &Sandbox, folder: &str, body: &str) {
    let name = folder.rsplit('/').next().unwrap();
    let text = format!("---\nname: {name}\ndescription: Does {name}\n---\n{body}\n");
    sandbox.write(format!("../company/{folder}/SKILL.md"), text);
}

fn write_files(sandbox: &Sandbox, files: &[(&str, &str)]) {
    for (path, text) in files {
        sandbox.write(format!("../company/{path}"), text);
    }
}

/// Pins the source, and leaves the project as a teammate has it after a sync.
fn pin_and_sync_anew(sandbox: &Sandbox, options: &str) -> String {
    commit(sandbox, "../company");
    let shown = sandbox.run_line(&format!("source add ../company --yes{options}")).success();
    sandbox.shell("rm -r .skillgate ../home/.cache; skillgate source sync").success();
    shown
}

fn get(server: &mut Server, slug: &str) -> Value {
    server.result("get_skill", &json!({"slug": slug}))
}

fn read(server: &mut Server, slug: &str, file: &str) -> Value {
    server.result("get_skill", &json!({"slug": slug, "file": file}))["content"].clone()
}

fn prompt(server: &mut Server, name: &str) -> String {
    let result = server.result("prompts/get", &json!({"name": name}));
    result["messages"][0]["content"]["text"].as_str().unwrap().to_owned()
}

/// What stands between `start` and `end` in `text`.
fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    text.split_once(start).unwrap().1.split_once(end).unwrap().0
}

#[test]
fn what_a_skill_lacks_is_named_wherever_it_is_read() {
    let sandbox = project();
    write_skill(
        &sandbox,
        "skills/talks",
        "Start from the theme, and see [the logo](../../logo.png).",
    );
    write_skill(&sandbox, "skills/letters", "See [nothing](../../never-written.md).");
    let editor = agent("editor").replace("Edits\n", "Edits\nskills: [talks]\n");
    write_files(
        &sandbox,
        &[
            ("skills/talks/assets/theme.key", LFS_POINTER),
            ("skills/talks/node_modules/chart/index.js", ""),
            ("skills/talks/notes.md", "Notes"),
            ("skills/letters/__pycache__/a.pyc", ""),
            ("logo.png", LFS_POINTER),
            ("agents/editor.md", &editor),
        ],
    );
    let shown = pin_and_sync_anew(&sandbox, " --diff");
    assert_contains(&shown, "3 missing files): Does talks\n");
    assert_contains(&shown, "  lacks assets/theme.key\n");
    let missing = ["../../logo.png", "assets/theme.key", "node_modules"];
    assert_eq!(keys(&locked(&sandbox)["skills"]["talks"]["missing"]), missing);

    let mut server = sandbox.serve();
    let entry = json!({"uri": "skill://company/talks/SKILL.md"});
    for said in [
        get(&mut server, "talks")["warnings"].clone(),
        server.result("get_skill", &json!({"slug": "talks", "file": "notes.md"})),
        server.result("prompts/get", &json!({"name": "talks"})),
        server.result("resources/read", &entry)["contents"][0]["text"].clone(),
        server.result("resources/read", &json!({"uri": "skill://company/talks/notes.md"})),
        server.result("skills/get", &entry),
        server.result("spawn_agent", &task(json!({"agent_name": "editor"})))["warnings"].clone(),
        sandbox.run_line("doctor").stdout.into(),
    ] {
        for file in missing {
            assert_contains(&said.to_string(), file);
        }
    }
    let error = server.error("get_skill", &json!({"slug": "talks", "file": "assets/theme.key"}));
    assert_contains(&error.to_string(), "is kept in Git LFS");
    assert_eq!(get(&mut server, "letters")["warnings"], json!([]));
}

#[test]
fn files_that_a_skill_refers_to_are_reviewed_pinned_and_readable() {
    let sandbox = project();
    let body = "Go by [the list](../../guides/the%20list.md#top), and run `../../tools/lint.py`.";
    write_skill(&sandbox, "skills/audit", body);
    write_files(
        &sandbox,
        &[
            ("guides/the list.md", "Check [these](more/rules.md)."),
            ("guides/more/rules.md", "A rule"),
            ("guides/unrelated.md", "Other"),
            ("tools/lint.py", "import helper, json\n"),
            ("tools/helper.py", "x = 1\n"),
        ],
    );
    assert_contains(&pin_and_sync_anew(&sandbox, " --diff"), "\n+A rule\n");
    let mut server = sandbox.serve();
    let skill = get(&mut server, "audit");
    let files = [
        "../../guides/more/rules.md",
        "../../guides/the list.md",
        "../../tools/helper.py",
        "../../tools/lint.py",
    ];
    assert_eq!(column(&skill["files"], "path"), files);
    assert_eq!(skill["digest"], locked(&sandbox)["skills"]["audit"]["digest"]);
    for file in files {
        let on_disk = Path::new(skill["directory"].as_str().unwrap()).join(file);
        assert_eq!(read(&mut server, "audit", file), sandbox.read(on_disk));
    }
    for file in ["../../guides/unrelated.md", "../../../../../../../../skillgate.lock"] {
        let outcome = server.outcome("get_skill", &json!({"slug": "audit", "file": file}));
        assert_eq!(outcome, "path_escape");
    }
    assert_lacks(&sandbox.run_line("doctor").stdout, ".skillgate/sources");
    sandbox.write(synced(&sandbox, ".", "skills/audit/tools/lint.py"), "edited");
    let edited = json!({"slug": "audit", "file": "../../tools/lint.py"});
    assert_eq!(server.outcome("get_skill", &edited), "skill_modified");
}

#[test]
fn the_root_of_a_plugin_has_the_files_that_its_skills_and_agents_name() {
    let sandbox = project();
    let run = "Run ${CLAUDE_PLUGIN_ROOT}/bin/probe.sh first.";
    write_skill(&sandbox, "plugins/shop/skills/launch", run);
    let plugins = json!({"plugins": [{"name": "shop", "source": "./plugins/shop"}]});
    write_files(
        &sandbox,
        &[
            (".claude-plugin/marketplace.json", &plugins.to_string()),
            ("plugins/shop/agents/prober.md", &(agent("prober") + run)),
            ("plugins/base/bin/probe.sh", ". \"$(dirname \"$0\")/../lib/say.sh\"\n"),
            ("plugins/base/bin/other.sh", ""),
            ("plugins/base/lib/say.sh", "echo probed\n"),
        ],
    );
    sandbox.shell("ln -s ../base/bin ../company/plugins/shop/bin").success();
    pin_and_sync_anew(&sandbox, " --include shop");
    let mut server = sandbox.serve();
    let spawned = server.result("spawn_agent", &task(json!({"agent_name": "prober"}))).to_string();
    for text in [prompt(&mut server, "launch"), prompt(&mut server, "prober"), spawned] {
        let script = between(&text, "Run ", " first.");
        assert_eq!(sandbox.shell(&format!("sh '{script}'")).success(), "probed\n");
    }
    let actions = get(&mut server, "launch")["next_actions"].to_string();
    let root = between(&actions, "${CLAUDE_PLUGIN_ROOT} stands for ", "\"");
    let script = sandbox.read(format!("{root}/bin/probe.sh"));
    assert_eq!(read(&mut server, "launch", "${CLAUDE_PLUGIN_ROOT}/bin/probe.sh"), script);
    assert!(!Path::new(root).join("bin/other.sh").exists());
}

#[test]
fn a_copy_of_another_skills_file_is_no_skill_and_is_hidden_with_that_skill() {
    let sandbox = project();
    write_skill(&sandbox, "skills/hiring", "See [pay](../wages/SKILL.md).");
    write_skill(
        &sandbox,
        "skills/wages",
        "Use [the table](table.md), then [tax](../tax/SKILL.md).",
    );
    write_skill(&sandbox, "skills/tax", "Withhold it.");
    write_files(&sandbox, &[("skills/wages/table.md", "Figures")]);
    pin_and_sync_anew(&sandbox, "");
    let mut server = sandbox.serve();
    let listed = server.result("list_skills", &json!({}));
    let ids = column(&listed["skills"], "id").join(" ");
    assert_eq!(ids, "company/hiring company/tax company/wages mail");
    let files = ["../wages/SKILL.md", "../wages/table.md"];
    assert_eq!(column(&get(&mut server, "hiring")["files"], "path"), files);

    for settings in [
        json!({"skillgate": {"skills": {"exclude": ["wages"]}}}),
        json!({"mcp_client_registry": {CLIENT_ID: {"skills": {"deny": ["wages"]}}}}),
    ] {
        sandbox.configure(&settings);
        let mut server = sandbox.serve();
        assert_eq!(get(&mut server, "hiring")["files"], json!([]));
        let outcome = server.outcome("get_skill", &json!({"slug": "hiring", "file": files[1]}));
        assert_eq!(outcome, "path_escape");
    }
}

#[test]
fn the_authors_dotfiles_are_served_and_the_users_are_not() {
    let sandbox = project();
    write_skill(&sandbox, "skills/starter", "Copy the templates.");
    let files = ["templates/.env.example", "templates/.github/ci.yml", "templates/.gitignore"];
    for file in files {
        sandbox.write(format!("../company/skills/starter/{file}"), "dist\n");
    }
    assert_contains(
        &pin_and_sync_anew(&sandbox, " --diff"),
        "+++ company/skills/starter/templates/.gitignore",
    );
    sandbox.write(synced(&sandbox, ".", "skills/starter/.env"), "KEY=mine");
    let mut server = sandbox.serve();
    assert_eq!(column(&get(&mut server, "starter")["files"], "path"), files);
    for file in files {
        assert_eq!(read(&mut server, "starter", file), "dist\n");
        let uri = json!({"uri": format!("skill://company/starter/{file}")});
        assert_eq!(server.result("resources/read", &uri)["contents"][0]["text"], "dist\n");
    }
    let outcome = server.outcome("get_skill", &json!({"slug": "starter", "file": ".env"}));
    assert_eq!(outcome, "path_escape");
    let uri = json!({"uri": "skill://company/starter/.env"});
    assert_eq!(server.outcome("resources/read", &uri), "path_escape");
}

#[test]
fn the_path_at_which_a_skill_expects_to_be_installed_is_explained() {
    let sandbox = project();
    let body = "Run `sh .claude/skills/fonts/pick.sh` and `sh ~/.claude/skills/icons/draw.sh`.";
    write_skill(&sandbox, ".claude/skills/fonts", body);
    write_skill(&sandbox, ".claude/skills/icons", "Draw.");
    write_files(
        &sandbox,
        &[(".claude/skills/fonts/pick.sh", "pick"), (".claude/skills/icons/draw.sh", "draw")],
    );
    pin_and_sync_anew(&sandbox, "");
    let mut server = sandbox.serve();
    let actions = column_text(&get(&mut server, "fonts")["next_actions"]);
    for text in [actions, prompt(&mut server, "fonts") + "\n"] {
        let own = between(&text, "`.claude/skills/fonts` stands for ", "\n");
        assert_eq!(sandbox.read(format!("{own}/pick.sh")), "pick");
        let other = between(&text, "`~/.claude/skills/icons` stands for ", "\n");
        assert_eq!(sandbox.read(format!("{other}/draw.sh")), "draw");
    }
    // A path that works needs no word.
    sandbox.write(".claude/skills/own/SKILL.md", "Run .claude/skills/own/go.sh");
    assert_eq!(get(&mut server, "own")["next_actions"], json!([]));
}

fn column_text(lines: &Value) -> String {
    lines.as_array().unwrap().iter().flat_map(|line| [line.as_str().unwrap(), "\n"]).collect()
}

#[test]
fn a_skill_among_the_fixtures_of_another_is_a_supporting_file() {
    let sandbox = project();
    for top in ["../company/skills/author", "skills/writer"] {
        sandbox.skill(top, "Writes skills");
        sandbox.skill(&format!("{top}/test"), "Tests skills");
        for folder in ["tests/fixtures/bad", "assets/blank", "template"] {
            sandbox.write(format!("{top}/{folder}/SKILL.md"), "---\nname: [\n");
        }
    }
    commit(&sandbox, "../company");
    add(&sandbox);
    let mut server = sandbox.serve();
    let listed = server.result("list_skills", &json!({}));
    let ids = column(&listed["skills"], "id").join(" ");
    assert_eq!(ids, "company/author company/author/test mail writer writer/test");
    assert_eq!(listed["warnings"], json!([]));
    for slug in ["author", "writer"] {
        assert_eq!(read(&mut server, slug, "tests/fixtures/bad/SKILL.md"), "---\nname: [\n");
    }
}

#[test]
fn a_skill_at_the_top_of_a_program_is_pinned_without_the_programs_code() {
    for count in [2, 600] {
        let sandbox = project();
        let skill = "---\nname: tool\ndescription: Uses it\n---\nRead [the guide](docs/guide.md). \
            The code is in `engine/`.\n";
        write_files(
            &sandbox,
            &[
                ("SKILL.md", skill),
                ("docs/guide.md", "![A chart](chart.svg)"),
                ("docs/chart.svg", "<svg/>"),
                ("docs/releasing.md", ""),
                ("scripts/start.sh", ""),
                ("go.mod", "module tool"),
                ("main.go", ""),
                ("examples/hello/main.go", ""),
            ],
        );
        for number in 0..count {
            sandbox.write(format!("../company/engine/{number}.go"), "");
        }
        assert_contains(&pin_and_sync_anew(&sandbox, ""), "left out: engine: ");
        let skill = &locked(&sandbox)["skills"]["tool"];
        let files = ["SKILL.md", "docs/chart.svg", "docs/guide.md", "scripts/start.sh"];
        assert_eq!(keys(&skill["files"]), files);
        assert_eq!(skill["missing"], Value::Null);
    }
}

#[test]
fn a_folder_that_is_too_large_to_come_along_is_named() {
    let sandbox = project();
    write_skill(&sandbox, "skills/icons", "Pick one from `../../art/`.");
    for number in 0..512 {
        sandbox.write(format!("../company/art/{number}.svg"), "");
    }
    pin_and_sync_anew(&sandbox, "");
    let warnings = get(&mut sandbox.serve(), "icons")["warnings"].to_string();
    assert_contains(&warnings, "../../art (it doesn't fit in the limit");
}

#[test]
fn a_skill_that_a_version_1_lock_has_without_its_plugins_files_says_so() {
    let sandbox = project();
    write_skill(&sandbox, "skills/launch", "Run ${CLAUDE_PLUGIN_ROOT}/bin/probe.sh.");
    pin_and_sync_anew(&sandbox, "");
    let lock = sandbox.read("skillgate.lock").replace("\"root\": \".\",", "");
    sandbox.write("skillgate.lock", lock.replace("\"version\": 2", "\"version\": 1"));
    sandbox.run_line("source sync").success();
    let warnings = get(&mut sandbox.serve(), "launch")["warnings"].to_string();
    assert_contains(&warnings, "`skillgate source update` pins them");
}

#[test]
fn a_path_with_backslashes_is_pinned_and_one_that_the_plugin_lacks_is_named() {
    let sandbox = project();
    let body = r"Run `..\..\bin\win.cmd`, or ${CLAUDE_PLUGIN_ROOT}/bin/lost.sh with
        ${CLAUDE_PLUGIN_ROOT}/node_modules/tool. Others are at ${CLAUDE_PLUGIN_ROOT}/...";
    write_skill(&sandbox, "skills/launch", body);
    let script = r"call %~dp0..\lib\say.cmd";
    write_files(&sandbox, &[("bin/win.cmd", script), ("lib/say.cmd", "echo")]);
    pin_and_sync_anew(&sandbox, "");
    assert_eq!(keys(&locked(&sandbox)["skills"]["launch"]["missing"]), ["../../bin/lost.sh"]);
    let mut server = sandbox.serve();
    let skill = get(&mut server, "launch");
    assert_eq!(column(&skill["files"], "path"), ["../../bin/win.cmd", "../../lib/say.cmd"]);
    assert_contains(&skill["warnings"].to_string(), "bin/lost.sh (it isn't in the source)");
    assert_eq!(read(&mut server, "launch", r"..\..\bin\win.cmd"), script);
}
