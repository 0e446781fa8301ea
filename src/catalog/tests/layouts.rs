//! How much work finding the layout causes, counted in slices.

use std::rc::Rc;
use std::time::Duration;

use super::fixture::{Fixture, count_slices};

fn with_glob_through(folders: usize) -> Fixture {
    let fixture = Fixture::new();
    fixture.write(".agent-settings.yml", "skillgate: {skills: {paths: ['src/**/skills']}}");
    fixture.write("src/skills/near/SKILL.md", "Near.");
    for number in 0..folders {
        std::fs::create_dir(fixture.path(&format!("src/{number}"))).unwrap();
    }
    // A folder that is newer than a tick of the file system's clock is read again each time.
    std::thread::sleep(Duration::from_millis(30));
    fixture
}

#[test]
fn a_glob_is_searched_in_slices_and_not_again_while_nothing_changes() {
    let fixture = with_glob_through(200);
    let catalog = fixture.catalog(true);
    let (before, searching) = count_slices(&catalog, |view| view.skills());
    assert!(searching > 10, "{searching}");
    let (after, checking) = count_slices(&catalog, |view| view.skills_now());
    assert!(checking < 3, "{checking}");
    assert!(Rc::ptr_eq(&before, &after));
}

#[test]
fn a_glob_stops_at_its_limit_and_says_so() {
    let fixture = with_glob_through(10_001);
    let skills = fixture.catalog(true).wait_for(|view| view.skills());
    assert_eq!(skills.all().len(), 1);
    assert!(skills.diagnostics[0].message.contains("more than 10000 folders"));
}
