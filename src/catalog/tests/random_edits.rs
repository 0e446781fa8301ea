//! After any edits, a catalog that followed them equals one that reads the project afresh.

use std::{fs, io};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::fixture::{Fixture, has_events};
use crate::catalog::Catalog;
use crate::catalog::worker::Scanner;

const SKILLS_FOLDERS: [&str; 2] = [".claude/skills", "skills"];
const FOLDERS: [&str; 13] = [
    ".claude/skills/a",
    ".claude/skills/a/b",
    ".claude/skills/B",
    ".claude/skills/domains/tax",
    ".claude/skills/domains/tax/skills/a",
    "skills/a",
    "skills/a/b",
    "skills/b",
    ".claude/agents",
    ".github/agents",
    ".claude/commands",
    ".claude/commands/a",
    "elsewhere/a",
];
const FILES: [&str; 8] = [
    "SKILL.md",
    "SKILL.md",
    "SKILL.md",
    "skill.md",
    "notes.md",
    ".log",
    "team-personas.md",
    "pitfalls.yaml",
];
const TEXTS: [&[u8]; 7] = [
    b"---\nname: a\ndescription: Sorts mail\n---\n# Kiln\n",
    b"---\nname: a\ndescription: Sorts post\n---\n# Clay\n",
    b"---\nname: b\ndescription: Two jobs: kiln and glaze\n---\nmail mail\n",
    b"Glaze the clay, then mail it.\n",
    b"caf\xe9",
    b"| Role | Primary skill |\n|-|-|\n| Mail clerk | `a` |\n| Kiln hand | `b` |\n",
    b"pitfalls:\n- {id: P, rule: Mind the kiln}\n- {id: Q}\n",
];

#[derive(Clone, Debug)]
enum Edit {
    Write(String, &'static [u8]),
    Remove(String),
    Rename(String, String),
    HardLink(String, String),
    Symlink(String, String),
}

impl Edit {
    fn apply(&self, fixture: &Fixture) -> io::Result<()> {
        let with_parent = |path: &str| {
            let path = fixture.path(path);
            fs::create_dir_all(path.parent().unwrap()).map(|()| path)
        };
        match self {
            Self::Write(path, text) => fs::write(with_parent(path)?, text),
            Self::Remove(path) => fs::remove_file(fixture.path(path))
                .or_else(|_| fs::remove_dir_all(fixture.path(path))),
            Self::Rename(from, to) => fs::rename(fixture.path(from), with_parent(to)?),
            Self::HardLink(from, to) => fs::hard_link(fixture.path(from), with_parent(to)?),
            Self::Symlink(from, to) => {
                crate::platform::fs::symlink(fixture.path(from), with_parent(to)?)
            }
        }
    }

    /// Whether it, or a later edit because of it, may show only after a poll.
    fn needs_polling(&self) -> bool {
        let is_skills_folder = |path: &str| path == ".claude" || SKILLS_FOLDERS.contains(&path);
        match self {
            Self::Symlink(..) => true,
            Self::Remove(path) => is_skills_folder(path),
            Self::Rename(from, to) => is_skills_folder(from) || is_skills_folder(to),
            Self::Write(..) | Self::HardLink(..) => false,
        }
    }
}

fn edit() -> impl Strategy<Value = Edit> {
    let folder = || {
        let top = select(&[".claude", ".claude/skills", "skills", "elsewhere"][..]);
        prop_oneof![8 => select(&FOLDERS[..]), 1 => top].prop_map(str::to_owned)
    };
    let file = || {
        let parts = (select(&FOLDERS[..]), select(&FILES[..]));
        parts.prop_map(|(folder, file)| format!("{folder}/{file}"))
    };
    let entry_file = || select(&FOLDERS[..]).prop_map(|folder| format!("{folder}/SKILL.md"));
    let pair = || prop_oneof![(folder(), folder()), (entry_file(), entry_file())];
    prop_oneof![
        12 => (file(), select(&TEXTS[..])).prop_map(|(path, text)| Edit::Write(path, text)),
        2 => prop_oneof![folder(), file()].prop_map(Edit::Remove),
        3 => pair().prop_map(|(from, to)| Edit::Rename(from, to)),
        2 => (entry_file(), entry_file()).prop_map(|(from, to)| Edit::HardLink(from, to)),
        1 => pair().prop_map(|(from, to)| Edit::Symlink(from, to)),
    ]
}

/// All that a caller can learn of the catalog, a line for each thing.
fn describe(catalog: &Catalog) -> Vec<String> {
    let view = catalog.view();
    let (skills, agents, pitfalls) = (view.skills(), view.agents(), view.pitfalls(Some("tax")));
    // A fingerprint counts the edits that were seen, so it is left out.
    let without_fingerprint = |line: String| line.split(", fingerprint").take(1).collect();
    let mut lines: Vec<String> =
        skills.all().iter().map(|skill| without_fingerprint(format!("{skill:?}"))).collect();
    lines.extend(agents.agents.iter().map(|agent| format!("{agent:?}")));
    let commands = view.commands();
    lines.push(format!("{:?} {:?}", commands.all, commands.diagnostics));
    lines.push(format!("{:?} {:?}", pitfalls.all, pitfalls.domains));
    lines.push(skills.listing_version.to_string());
    let diagnostics =
        skills.diagnostics.iter().chain(&agents.diagnostics).chain(&pitfalls.diagnostics);
    lines.extend(diagnostics.map(ToString::to_string));
    for query in ["mail", "kiln glaze clay", "a"] {
        lines.push(format!("skills for {query}: {:?}", skills.search(query)));
        lines.push(format!("agents for {query}: {:?}", agents.search(query)));
    }
    lines
}

proptest! {
    #![proptest_config(Config {
        cases: 64,
        rng_seed: RngSeed::Fixed(10),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn an_updated_catalog_equals_a_fresh_one(
        batches in vec(vec(edit(), 1..5), 1..16),
        may_watch in proptest::bool::weighted(0.8),
    ) {
        let fixture = Fixture::new();
        for folder in SKILLS_FOLDERS {
            fixture.write(&format!("{folder}/a/SKILL.md"), "Sorts mail.");
        }
        let mut scanner = Scanner::new(may_watch);
        fixture.scan(&mut scanner, true);
        let mut needs_polling = !may_watch || !has_events();
        for batch in batches {
            for edit in batch {
                // Many edits can't be made, such as removing what isn't there.
                let _ = edit.apply(&fixture);
                needs_polling |= edit.needs_polling();
            }
            let updated = fixture.scan(&mut scanner, needs_polling);
            prop_assert_eq!(describe(&updated), describe(&fixture.catalog()));
        }
    }
}
