//! Keeping the settings of a long-running process up to date with their files.

use std::rc::Rc;

use super::merged::Settings;
use super::project::Project;
use crate::error::Diagnostic;
use crate::platform::clock::Moment;

pub struct SettingsCache {
    project: Rc<Project>,
    current: Rc<Settings>,
}

impl SettingsCache {
    /// Loads the settings, and logs their errors and warnings.
    pub fn load(project: Rc<Project>, now: Moment) -> Self {
        let cache = Self { current: Rc::new(Settings::load(&project, now)), project };
        cache.log_diagnostics(&[]);
        cache
    }

    pub fn current(&self) -> &Rc<Settings> {
        &self.current
    }

    /// Loads the settings again if one of their files has changed, and tells whether it did.
    pub fn refresh(&mut self, now: Moment) -> bool {
        if !self.current.stamps.have_changed() {
            return false;
        }
        let old = std::mem::replace(&mut self.current, Rc::new(Settings::load(&self.project, now)));
        self.log_diagnostics(&[old.errors.as_slice(), &old.warnings].concat());
        true
    }

    fn log_diagnostics(&self, already_logged: &[Diagnostic]) {
        for error in &self.current.errors {
            if !already_logged.contains(error) {
                tracing::error!("{}", self.project.with_relative_path(error));
            }
        }
        for warning in &self.current.warnings {
            if !already_logged.contains(warning) {
                tracing::warn!("{}", self.project.with_relative_path(warning));
            }
        }
    }
}
