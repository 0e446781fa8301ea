//! What a scan reads again, what it keeps, and where it stops.

use std::fs::{self, File};
use std::io::Write;
use std::sync::Arc;

use super::fixture::{Fixture, has_events, let_files_settle};
use crate::catalog::presence;
use crate::catalog::worker::Scanner;
use crate::platform::clock::Moment;

#[test]
fn a_scan_that_finds_nothing_keeps_the_snapshot() {
    let fixture = Fixture::with_skills(3);
    fixture.write(".claude/agents/a.md", "---\nname: a\n---\n");
    let_files_settle();
    for may_watch in [true, false] {
        let mut scanner = Scanner::new(may_watch);
        let before = fixture.scan(&mut scanner, true);
        fixture.write("skills/.log", "line");
        let after = fixture.scan(&mut scanner, true);
        assert!(Arc::ptr_eq(before.skills(), after.skills()));
        assert!(Arc::ptr_eq(before.agents(), after.agents()));
    }
}

#[test]
fn an_edit_replaces_only_its_own_skill() {
    for may_watch in [true, false] {
        let fixture = Fixture::with_skills(200);
        let_files_settle();
        let mut scanner = Scanner::new(may_watch);
        let before = fixture.scan(&mut scanner, true).view().skills();
        assert_eq!(before.search("mail").len(), 200);
        fixture.write("skills/s7/SKILL.md", "About zebras.");
        let after = fixture.scan(&mut scanner, true).view().skills();
        assert_eq!(after.all()[after.search("zebra")[0].position].id, "s7");
        let pairs = before.all().iter().zip(after.all());
        assert_eq!(pairs.filter(|(old, new)| Arc::ptr_eq(old, new)).count(), 199);
    }
}

#[test]
fn an_edit_of_a_supporting_file_changes_the_version_of_its_skill_alone() {
    for may_watch in [true, false] {
        let fixture = Fixture::with_skills(2);
        fixture.write("skills/s0/notes/a.txt", "");
        let mut scanner = Scanner::new(may_watch);
        let before = fixture.scan(&mut scanner, true).view().skills();
        fixture.write("skills/s0/notes/a.txt", "more");
        let after = fixture.scan(&mut scanner, true).view().skills();
        assert_ne!(after.version, before.version);
        assert_eq!(after.listing_version, before.listing_version);
        let is_same =
            |it: usize| before.version_of(&before.all()[it]) == after.version_of(&after.all()[it]);
        assert_eq!([is_same(0), is_same(1)], [false, true]);
    }
}

#[test]
fn an_edit_shows_though_the_kernel_dropped_its_event() {
    let fixture = Fixture::with_skills(1);
    let mut scanner = Scanner::new(true);
    fixture.scan(&mut scanner, true);
    // The queue usually holds 16,384 events, and only equal neighbours are merged.
    let mut logs = [".a", ".b"].map(|it| File::create(fixture.path("skills").join(it)).unwrap());
    for number in 0..17_000 {
        logs[number % 2].write_all(b"x").unwrap();
    }
    fixture.write("skills/s0/SKILL.md", "Edited.");
    let catalog = fixture.scan(&mut scanner, !has_events());
    assert_eq!(catalog.skills().all()[0].header.description, "Edited.");
}

#[test]
fn a_skills_folder_that_comes_back_is_watched() {
    let fixture = Fixture::with_skills(1);
    let mut scanner = Scanner::new(true);
    let mut count = || fixture.scan(&mut scanner, !has_events()).skills().all().len();
    assert_eq!(count(), 1);
    fs::remove_dir_all(fixture.path("skills")).unwrap();
    assert_eq!(count(), 0);
    fixture.write("skills/back/SKILL.md", "Back.");
    assert_eq!(count(), 1);
    fixture.write("skills/more/SKILL.md", "More.");
    assert_eq!(count(), 2);
}

#[test]
fn a_command_that_asks_for_the_agents_reads_no_skill() {
    let catalog = Fixture::with_skills(1).catalog();
    catalog.view().agents();
    assert!(catalog.snapshot.skills.get().is_none());
}

#[test]
fn a_very_large_skill_is_cut_after_its_first_files() {
    let fixture = Fixture::with_skills(1);
    for number in (0..9_000).rev() {
        fixture.write(&format!("skills/s0/data/{number:04}"), "");
    }
    let skills = fixture.catalog().view().skills();
    let contents = skills.open(&skills.all()[0], Moment::now()).unwrap();
    let paths: Vec<_> = contents.files.iter().map(|file| file.path.clone()).collect();
    assert_eq!(paths, (0..511).map(|number| format!("data/{number:04}")).collect::<Vec<_>>());
    assert_eq!(contents.diagnostics[0].path, fixture.path("skills/s0/data/0511"));
}

#[test]
fn a_glob_stops_at_its_limit_and_says_so() {
    let fixture = Fixture::new();
    fixture.write(".agent-settings.yml", "skillgate: {skills: {paths: ['src/**/skills']}}");
    fixture.write("src/skills/near/SKILL.md", "Near.");
    for number in 0..10_001 {
        fs::create_dir(fixture.path(&format!("src/{number}"))).unwrap();
    }
    let skills = fixture.catalog().view().skills();
    assert_eq!(skills.all().len(), 1);
    assert!(skills.diagnostics[0].message.contains("more than 10000 folders"));
}

#[test]
fn the_check_for_agents_follows_the_lock() {
    let fixture = Fixture::with_skills(1);
    fixture.write("skillgate.lock", r#"{"version": 1, "sources": {}}"#);
    let_files_settle();
    let may_have_agents = || presence::has_agents(&fixture.project, &fixture.settings());
    assert!(!may_have_agents());
    fixture.write("skillgate.lock", "damaged");
    assert!(may_have_agents());
}
