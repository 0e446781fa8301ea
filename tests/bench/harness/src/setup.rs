//! What the sections share: the programs, a scratch folder and the payload.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::launcher::{Baseline, Identity, Launcher};
use crate::project::{self, Project};
use crate::server::Server;

const PAYLOAD_FILE: &str = "payload.json";

pub struct Setup {
    skillgate: PathBuf,
    skillgate_with_bridge: PathBuf,
    build_dir: PathBuf,
    scratch: TempDir,
    /// skillgate's own result for the sample skill, which every server must return.
    pub payload: Value,
}

impl Setup {
    pub fn new(
        skillgate: PathBuf,
        skillgate_with_bridge: PathBuf,
        build_dir: PathBuf,
    ) -> Result<Self> {
        Self::for_project(skillgate, skillgate_with_bridge, build_dir, &Project::with_skills(1)?)
    }

    /// The same programs, with the result that the sample skill has in `project`. A result names
    /// the skill's folder, so it differs between projects.
    pub fn with_payload_of(&self, project: &Project) -> Result<Self> {
        let (skillgate, with_bridge) = (self.skillgate.clone(), self.skillgate_with_bridge.clone());
        Self::for_project(skillgate, with_bridge, self.build_dir.clone(), project)
    }

    fn for_project(
        skillgate: PathBuf,
        skillgate_with_bridge: PathBuf,
        build_dir: PathBuf,
        project: &Project,
    ) -> Result<Self> {
        let (scratch, payload) = (TempDir::new()?, Value::Null);
        let mut setup = Self { skillgate, skillgate_with_bridge, build_dir, scratch, payload };
        setup.take_payload_from(project)?;
        Ok(setup)
    }

    pub fn skillgate(&self, project: &Project, identity: Identity) -> Launcher {
        Launcher::skillgate(&self.skillgate, project, identity)
    }

    pub fn baseline(&self, baseline: Baseline) -> Launcher {
        let scratch = self.scratch.path();
        Launcher::baseline(baseline, &self.build_dir, &scratch.join(PAYLOAD_FILE), scratch)
    }

    /// Starts skillgate on `project` with a launch identity.
    pub fn serve(&self, project: &Project) -> Result<Server> {
        Server::start(&self.skillgate(project, Identity::Launch))
    }

    /// The command that runs skillgate on `project` with a launch identity.
    pub fn command(&self, project: &Project) -> Command {
        self.skillgate(project, Identity::Launch).command()
    }

    /// The command that runs the binary with the bridge on `project`, with no subcommand yet.
    pub fn bridge_command(&self, project: &Project) -> Command {
        Launcher::skillgate(&self.skillgate_with_bridge, project, Identity::Token).command()
    }

    /// Adds the runners to `project`'s settings, and approves them.
    pub fn allow_spawns(&self, project: &Project) -> Result<()> {
        project.add_runners()?;
        let output = self.command(project).args(["approve", "--yes"]).output()?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "`skillgate approve` failed: {stderr}");
        Ok(())
    }

    fn take_payload_from(&mut self, project: &Project) -> Result<()> {
        let (_, result) =
            self.serve(project)?.call("get_skill", &json!({"slug": project::SAMPLE}))?;
        let (content, structured) = (&result["content"], &result["structuredContent"]);
        let skill = project::sample_text();
        ensure!(
            structured["content"] == skill,
            "get_skill didn't return the sample skill as structured content"
        );
        let text = content[0]["text"].as_str().unwrap_or_default();
        let last_line = skill.trim_end().lines().next_back().unwrap_or_default();
        ensure!(text.contains(last_line), "get_skill didn't return the whole sample skill as text");
        self.payload = json!({"content": content, "structuredContent": structured});
        Ok(fs::write(self.scratch.path().join(PAYLOAD_FILE), self.payload.to_string())?)
    }
}
