//! A scratch project and a catalog of it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::catalog::Catalog;
use crate::catalog::worker::Scanner;
use crate::platform::clock::Moment;
use crate::platform::path::PathExt;
use crate::platform::watch::Watcher;
use crate::project::Project;
use crate::settings::Settings;

pub struct Fixture {
    pub project: Project,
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
        Self { project, _folder: folder }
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

    pub fn settings(&self) -> Arc<Settings> {
        Arc::new(Settings::load(&self.project, Moment::now()))
    }

    /// A catalog as a command has it.
    pub fn catalog(&self) -> Catalog {
        Catalog::new(&self.project, &self.settings())
    }

    /// The catalog after one more scan by `scanner`.
    pub fn scan(&self, scanner: &mut Scanner, polls_skills: bool) -> Catalog {
        scanner.scan(&self.project, &self.settings(), polls_skills, Moment::now());
        Catalog { snapshot: scanner.snapshot.clone(), ..self.catalog() }
    }
}

/// A file that is newer than a tick of the file system's clock is read again each time.
pub fn let_files_settle() {
    std::thread::sleep(Duration::from_millis(30));
}

/// Whether this system reports changes.
pub fn has_events() -> bool {
    Watcher::start().is_some()
}
