//! Which skills, agents and files of a source are taken, and what is said of the rest.

use serde_json::json;

use super::{add, add_in_full, agent, commit, keys, locked, sandbox, synced, with_empty_source};
use crate::support::assert_contains;

#[test]
fn a_repository_may_be_one_skill_or_have_skills_at_its_top() {
    let sandbox = with_empty_source();
    sandbox.write("../company/SKILL.md", "---\nname: whole\ndescription: All of it\n---\n");
    sandbox.write("../company/docs/guide.md", "A guide");
    sandbox.skill("../company/part", "A part");
    commit(&sandbox, "../company");
    add(&sandbox);
    let skills = &locked(&sandbox)["skills"];
    assert_eq!(keys(skills), ["part", "whole"]);
    assert_eq!(keys(&skills["whole"]["files"]), ["SKILL.md", "docs/guide.md"]);
    sandbox.shell("rm -r .skillgate ../home/.cache; skillgate source sync").success();
}

#[test]
fn plugins_are_read_and_namesakes_are_told_apart() {
    let sandbox = with_empty_source();
    let plugins = json!([
        {"name": "api", "source": "./plugins/api", "agents": ["./crew/lead.md"]},
        {"name": "front", "source": "./plugins/web"},
    ]);
    sandbox.write(
        "../company/.claude-plugin/marketplace.json",
        json!({"plugins": plugins}).to_string(),
    );
    sandbox.write("../company/plugins/api/crew/lead.md", agent("lead"));
    sandbox.write("../company/plugins/api/commands/ship.md", "---\ndescription: Ships\n---\n");
    sandbox.skill("../company/plugins/api/skills/review", "Reviews routes");
    sandbox.skill("../company/plugins/web/skills/review", "Reviews pages");
    sandbox.skill("../company/.claude/skills/review", "Reviews routes");
    sandbox.skill("../company/tests/fixtures/broken", "A fixture");
    commit(&sandbox, "../company");
    let shown = add(&sandbox);
    assert_eq!(keys(&locked(&sandbox)["skills"]), ["review", "web-review"]);
    assert_eq!(keys(&locked(&sandbox)["agents"]), ["lead.md"]);
    assert_contains(&shown, "left out: .claude/skills/review: is a copy");
    assert_contains(&shown, "left out: tests/fixtures/broken: looks like test fixtures");
    assert_contains(&shown, "left out: plugins/api/commands/ship.md: is a command");

    // A skill keeps its name when the one that had the plain name goes.
    sandbox.run_line("source update company --include front --include tests/* --yes").success();
    assert_eq!(keys(&locked(&sandbox)["skills"]), ["broken", "web-review"]);
}

#[test]
fn an_include_that_matches_nothing_is_an_error() {
    let sandbox = sandbox();
    let output = sandbox.run_line("source add ../company --include pdf --include slide --yes");
    output.assert_exit(1, "`slide` matches nothing; did you mean `slides`?");
}

#[test]
fn links_inside_the_source_become_files_and_no_other_is_followed() {
    let sandbox = sandbox();
    sandbox.write("../company/common/style.md", "Be brief.");
    sandbox.write("../private.md", "private");
    let script = "cd ../company/skills/pdf; ln -s ../../common common; ln -s common/style.md style.md
        ln -s ../../../private.md up.md; ln -s $HOME/../private.md absolute.md
        ln -s loop loop; ln -s .. parent; ln -s gone broken
        git add -A; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),skills/pdf/module
        git commit -qm links";
    sandbox.shell(script).success();
    let shown = add(&sandbox);
    let expected = ["SKILL.md", "common/style.md", "scripts/fill.sh", "style.md"];
    assert_eq!(keys(&locked(&sandbox)["skills"]["pdf"]["files"]), expected);
    for line in [
        "up.md: is a link that leads out",
        "absolute.md: is a link that leads out",
        "loop: is a link in a loop",
        "parent: is a link to a folder that holds it",
        "broken: is a broken link",
        "module: is a submodule",
    ] {
        assert_contains(&shown, &format!("left out: skills/pdf/{line}"));
    }
    sandbox.shell("rm -r .skillgate ../home/.cache; skillgate source sync").success();
    assert_eq!(sandbox.read(synced(&sandbox, ".", "skills/pdf/style.md")), "Be brief.");
}

#[test]
#[cfg_attr(windows, ignore = "Windows allows no such names")]
fn names_that_are_unsafe_on_any_system_are_left_out_and_named() {
    let sandbox = with_empty_source();
    let unsafe_names = ["..", ".git", "GIT~1", "a\\b", "aux.md", "c:d", "dot.", "skill.md"];
    // Only Git's plumbing makes such a tree.
    let script = format!(
        "cd ../company; blob=$(echo text | git hash-object -w --stdin)
        skill=$(printf \"100644 blob $blob\\t%s\\n\" SKILL.md '{}' | git mktree)
        top=$(printf '040000 tree %s\\tpdf\\n' $skill | git mktree)
        git update-ref HEAD $(git commit-tree -m names $top)",
        unsafe_names.join("' '")
    );
    sandbox.shell(&script).success();
    let shown = add_in_full(&sandbox);
    assert_eq!(keys(&locked(&sandbox)["skills"]["pdf"]["files"]), ["SKILL.md"]);
    for name in unsafe_names {
        assert_contains(&shown, &format!("left out: pdf/{name}: "));
    }
}

#[test]
fn a_skill_over_the_limits_is_left_out_whole() {
    let sandbox = sandbox();
    for number in 0..512 {
        sandbox.write(format!("../company/skills/slides/{number}.txt"), "");
    }
    commit(&sandbox, "../company");
    assert_contains(&add(&sandbox), "left out: skills/slides: is a skill of more than 512 files");
    assert_eq!(keys(&locked(&sandbox)["skills"]), ["pdf"]);
}

#[test]
fn a_skill_inside_a_new_skill_is_named() {
    let sandbox = sandbox();
    sandbox.skill("../company/skills/pdf/sign", "Signs forms");
    commit(&sandbox, "../company");
    let shown = add_in_full(&sandbox);
    assert_contains(&shown, "company/pdf (3 files, ");
    assert_contains(&shown, "1 inner skill): Fills forms\n  inner skill sign/SKILL.md\n");
}
