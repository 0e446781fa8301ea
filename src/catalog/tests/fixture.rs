//! A scratch project and a catalog of it.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use crate::catalog::state::State;
use crate::catalog::{Catalog, CatalogView, NotReady};
use crate::platform::clock::{Moment, TimeSlice};
use crate::platform::path::PathExt;
use crate::project::Project;
use crate::settings::Settings;

thread_local! {
    static ELAPSED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// Each reading is a little later than the last, so a slice has a fixed number of steps.
/// The wall clock is the real one, since it is compared with the times of files.
pub fn clock() -> Moment {
    advance(Duration::from_micros(100));
    Moment { monotonic: ELAPSED.get(), ..Moment::now() }
}

pub fn advance(time: Duration) {
    ELAPSED.set(ELAPSED.get() + time);
}

pub struct Fixture {
    pub project: Rc<Project>,
    _folder: tempfile::TempDir,
}

impl Fixture {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().resolve().unwrap();
        std::fs::create_dir(top.join("project")).unwrap();
        let project = Project {
            root: Some(top.join("project")),
            state_dir: top.join("state"),
            worktree: None,
            config: None,
            home: None,
            client: None,
            skills: Vec::new(),
        };
        Self { project: Rc::new(project), _folder: folder }
    }

    /// A project with the skills `skills/s0`, `skills/s1` and so on.
    pub fn with_skills(count: usize) -> Self {
        let fixture = Self::new();
        for number in 0..count {
            fixture.write(&format!("skills/s{number}/SKILL.md"), "Sorts mail.");
        }
        fixture
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.project.root.as_ref().unwrap().join(path)
    }

    pub fn write(&self, path: &str, text: &str) {
        std::fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::fs::write(self.path(path), text).unwrap();
    }

    pub fn catalog(&self, may_watch: bool) -> Catalog {
        let settings = Rc::new(Settings::load(&self.project, clock()));
        let state = State::new(Rc::clone(&self.project), settings, clock, may_watch);
        Catalog { state: RefCell::new(state), subsets: RefCell::default(), clock }
    }
}

/// The answer to one request, and how many times it had to wait for a slice of work.
pub fn count_slices<T>(
    catalog: &Catalog,
    mut read: impl FnMut(CatalogView<'_>) -> Result<T, NotReady>,
) -> (T, usize) {
    let view = catalog.view(clock());
    for slices in 0..10_000 {
        if let Ok(answer) = read(view) {
            return (answer, slices);
        }
        catalog.work(&TimeSlice::start(clock));
    }
    panic!("the request never got its answer");
}
