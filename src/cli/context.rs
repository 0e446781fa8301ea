//! What every command starts from, and how it ends.

use std::fmt::Display;
use std::io;
use std::process::ExitCode;

use super::console::Console;
use crate::error::Diagnostic;
use crate::gates::Trust;
use crate::platform::clock::Moment;
use crate::platform::env::Environment;
use crate::platform::random;
use crate::service::Setup;
use crate::settings::{Options, Project, Settings};

pub struct Context {
    pub environment: Environment,
    pub options: Options,
    pub console: Console,
    verbose: bool,
}

pub type Outcome = Result<(), Error>;

/// Why a command stops early.
pub enum Error {
    /// Exit 1.
    Failed(String),
    /// Exit 1, with the cause already printed.
    Reported,
    /// Exit 2: the command can't start as it was given.
    Usage(String),
    /// Exit 0: whoever read our output has seen enough.
    ReaderGone,
}

impl Context {
    pub fn new(environment: Environment, options: Options, verbose: bool) -> Self {
        Self { console: Console::new(&environment), environment, options, verbose }
    }

    /// The places of this run, whether or not a root was found.
    pub fn locate(&self) -> Result<Project, Error> {
        Project::locate(&self.options, &self.environment).map_err(Error::usage)
    }

    /// The places of this run, for a command that needs a project.
    pub fn project(&self) -> Result<Project, Error> {
        let project = self.locate()?;
        project.require_root().map_err(Error::usage)?;
        Ok(project)
    }

    /// The settings, with their warnings printed. A broken policy file stops the command.
    pub fn settings(&self, project: &Project) -> Result<Settings, Error> {
        let settings = Settings::load(project, Moment::now());
        for warning in settings.warnings.iter().chain(self.dropped(&settings)) {
            self.console.warn(project.shorten(warning));
        }
        for error in &settings.errors {
            self.console.error(project.shorten(error));
        }
        if settings.errors.is_empty() { Ok(settings) } else { Err(Error::Reported) }
    }

    pub fn setup(&self, trust: Trust, transport: &'static str) -> Setup {
        Setup { environment: self.environment.clone(), trust, transport, random: random::hex }
    }

    /// What the settings dropped, if `--verbose` asks for that.
    pub fn dropped<'a>(&self, settings: &'a Settings) -> &'a [Diagnostic] {
        if self.verbose { &settings.dropped } else { &[] }
    }

    pub fn exit_code(&self, outcome: Outcome) -> ExitCode {
        let (code, message) = match outcome {
            Ok(()) | Err(Error::ReaderGone) => (0, None),
            Err(Error::Reported) => (1, None),
            Err(Error::Failed(message)) => (1, Some(message)),
            Err(Error::Usage(message)) => (2, Some(message)),
        };
        if let Some(message) = message {
            self.console.error(message);
        }
        ExitCode::from(code)
    }
}

impl Error {
    pub fn failed(cause: impl Display) -> Self {
        Self::Failed(cause.to_string())
    }

    pub fn usage(cause: impl Display) -> Self {
        Self::Usage(cause.to_string())
    }
}

impl From<Diagnostic> for Error {
    fn from(problem: Diagnostic) -> Self {
        Self::failed(problem)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::BrokenPipe {
            Self::ReaderGone
        } else {
            Self::failed(error)
        }
    }
}
