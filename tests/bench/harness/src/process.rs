//! A server's process, with its standard error kept in a file for error messages.

use std::fs;
use std::process::{Child, Command};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

pub struct Process {
    pub name: &'static str,
    pub child: Child,
    stderr: NamedTempFile,
}

impl Process {
    /// The caller makes the `stderr` file, so that making it isn't part of a timed start.
    pub fn spawn(name: &'static str, command: &mut Command, stderr: NamedTempFile) -> Result<Self> {
        command.stderr(stderr.as_file().try_clone()?);
        let child = command.spawn().with_context(|| format!("cannot start {name}"))?;
        Ok(Self { name, child, stderr })
    }

    pub fn stderr(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(self.stderr.path())?).into_owned())
    }

    /// Sends SIGTERM, unless the process has exited.
    pub fn terminate(&mut self) -> Result<()> {
        if self.child.try_wait()?.is_none() {
            kill_process(Pid::from_child(&self.child), Signal::TERM)?;
        }
        Ok(())
    }

    /// Kills the process, and adds the end of its diagnostics to `error`.
    pub fn abort(&mut self, error: anyhow::Error) -> anyhow::Error {
        // It may have exited already.
        let _ = self.child.kill();
        let stderr = fs::read(self.stderr.path()).unwrap_or_default();
        let tail = String::from_utf8_lossy(&stderr[stderr.len().saturating_sub(2000)..]);
        error.context(format!("{} failed; its stderr ends with {tail:?}", self.name))
    }
}

impl Drop for Process {
    /// Waits, so that one server's exit never overlaps the next measurement.
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}
