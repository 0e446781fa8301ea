//! `accepted_findings`.

use std::path::Path;

use serde_json::{Value, json};
use skillgate::review::{Acceptances, check_file};
use skillgate::settings::layers::{LOCAL_FILE, Layer, Source, TEAM_FILE};

use super::{NOTES, SKILL, in_tags, project, report};
use crate::support::{Sandbox, assert_contains, column};

fn accept(sandbox: &Sandbox, entries: &str) {
    let before = std::fs::read_to_string(sandbox.path(TEAM_FILE)).unwrap_or_default();
    let mut settings = match skillgate::document::yaml::parse(&before).unwrap().to_value() {
        Value::Null => json!({}),
        settings => settings,
    };
    settings["skillgate"]["accepted_findings"] =
        skillgate::document::yaml::parse(entries).unwrap().to_value();
    sandbox.write(TEAM_FILE, settings.to_string());
}

#[test]
fn an_acceptance_covers_one_rule_in_one_file_or_folder() {
    let sandbox = project();
    sandbox.write(NOTES, format!("{}\n[a](gone.md)", in_tags("go")));
    sandbox.skill("skills/pdf-forms", "Fills a form");
    sandbox.write("skills/pdf-forms/notes.md", in_tags("go"));
    for path in [NOTES, "./skills/pdf/", "skills/pdf"] {
        accept(
            &sandbox,
            &format!("[{{rule: content/hidden-text, path: {path}, reason: A sample}}]"),
        );
        let report = report(&sandbox, "--json");
        assert_eq!(
            column(&report["findings"], "rule"),
            ["content/dead-link", "content/hidden-text"]
        );
        assert_eq!(report["findings"][1]["file"], "skills/pdf-forms/notes.md");
        assert_eq!(report["accepted"], 1);
    }
}

#[test]
fn an_accepted_warning_passes_strict() {
    let sandbox = project();
    sandbox.write(NOTES, in_tags("go"));
    accept(&sandbox, &format!("[{{rule: content/hidden-text, path: {NOTES}}}]"));
    assert_eq!(sandbox.run_line("doctor --strict").success(), "0 errors, 0 warnings, 1 accepted\n");
}

#[test]
fn an_acceptance_that_accepts_nothing_is_noted() {
    let sandbox = project();
    sandbox.write(NOTES, in_tags("go"));
    sandbox.write(".mcp.json", "{");
    for (entry, note) in [
        ("rule: ide/entry, path: .mcp.json", "an error can't be accepted"),
        (
            "rule: content/secret, path: skills",
            "`content/secret` finds nothing to accept in `skills`",
        ),
        ("rule: content/hidden-text, path: .", "`path` names no file or folder"),
        ("rule: content/hidden_text, path: skills", "there is no rule `content/hidden_text`"),
    ] {
        accept(&sandbox, &format!("[{{{entry}}}]"));
        let findings = &report(&sandbox, "--json")["findings"];
        assert_eq!(
            column(findings, "rule"),
            ["acceptance/unused", "content/hidden-text", "ide/entry"]
        );
        assert_eq!(findings[0]["message"], note);
    }
}

#[test]
fn a_pinned_file_is_accepted_with_its_revision_or_without() {
    let synced = Path::new(".skillgate/sources/docs/0123abcd/skills/pdf/SKILL.md");
    for (path, expected) in [
        (".skillgate/sources/docs/skills/pdf", true),
        (".skillgate/sources/docs/0123abcd/skills/pdf/SKILL.md", true),
        (".skillgate/sources/docs/4567cdef/skills/pdf", false),
        (".skillgate/sources/other/skills/pdf", false),
        (SKILL, false),
    ] {
        let team = format!(
            "skillgate: {{accepted_findings: [{{rule: content/hidden-text, path: {path}}}]}}"
        );
        let source = Source::parse(Layer::Team, Path::new(TEAM_FILE), &team).unwrap();
        let acceptances = Acceptances::in_files(&[source]);
        // A linked worktree finds the file in the main checkout.
        for file in [synced, &Path::new("/main").join(synced)] {
            let found = check_file(file, in_tags("go").as_bytes(), |_| false);
            assert_eq!(acceptances.accepts(&found[0]), expected, "{path}");
        }
    }
}

#[test]
fn only_the_team_file_accepts() {
    let sandbox = project();
    sandbox.write(NOTES, in_tags("go"));
    let entry = format!("{{rule: content/hidden-text, path: {NOTES}}}");
    sandbox.write(LOCAL_FILE, format!("skillgate: {{accepted_findings: [{entry}]}}"));
    let findings = &report(&sandbox, "--json")["findings"];
    assert_eq!(column(findings, "rule"), ["content/hidden-text", "settings/ignored"]);
}

#[test]
fn a_misspelt_key_of_an_acceptance_is_named() {
    let sandbox = project();
    accept(&sandbox, "[{rule: content/secret, path: skills, reasn: A sample}]");
    assert_contains(&sandbox.run_line("doctor").stdout, "did you mean `reason`?");
}
