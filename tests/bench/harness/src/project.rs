//! A generated project, with its own state and home folders.

use std::fmt::Write as _;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use tempfile::TempDir;

use crate::text_generator::{TextGenerator, description};

pub const CLIENT_NAME: &str = "bench";
pub const CLIENT_ID: &str = "00000000000000b1";
pub const CLIENT_KEY: &[u8] = b"a key that guards only a benchmark";
/// The slug of the 15 KB skill that every project has and every baseline serves.
pub const SAMPLE: &str = "sample";
pub const SKILLS_FOLDER: &str = ".claude/skills";
/// A runner whose agent prints its prompt and exits.
pub const ECHO_RUNNER: &str = "echo";
/// A runner whose agent writes its process id to [`AGENT_PID_FILE`] and sleeps past its timeout.
pub const SLEEPING_RUNNER: &str = "sleep";
pub const AGENT_PID_FILE: &str = "agent.pid";
pub const AGENT_TIMEOUT: Duration = Duration::from_secs(1);

const SETTINGS_FILE: &str = ".agent-project-settings.yml";
const READ_HANDLERS: &str =
    "list_skills, get_skill, list_agents, list_pitfalls, get_audit_log, server.capabilities";
const SAMPLE_BYTES: usize = 15_000;
const SKILL_BYTES: usize = 5_000;
/// skillgate doesn't trust its cache of a file that was written a moment ago.
pub const CACHE_DELAY: Duration = Duration::from_millis(100);

const AGENT: &str =
    "---\nname: reviewer\ndescription: Reviews a change.\n---\nRead the diff, then the tests.\n";
const PITFALLS: &str = "\
pitfalls:
  - id: MONEY-001
    rule: Keep money in whole units.
    whenToUse: Any sum of money
    agents: [reviewer]
";

pub struct Project {
    folder: TempDir,
    pub skills: usize,
}

impl Project {
    pub fn empty() -> Result<Self> {
        let project = Self { folder: TempDir::new()?, skills: 0 };
        fs::create_dir(project.home())?;
        fs::create_dir(project.root())?;
        Ok(project)
    }

    /// The sample skill is one of the `skills`.
    pub fn with_skills(skills: usize) -> Result<Self> {
        let project = Self { skills, ..Self::empty()? };
        project.add_client("")?;
        project.write(".claude/agents/reviewer.md", AGENT)?;
        project.write(".claude/pitfalls-catalog.yaml", PITFALLS)?;

        project.write(skill_path(SKILLS_FOLDER, SAMPLE), sample_text())?;
        let mut generator = TextGenerator::new(1);
        for slug in (1..skills).map(slug) {
            project.write(skill_path(SKILLS_FOLDER, &slug), generator.skill(&slug, SKILL_BYTES))?;
        }
        std::thread::sleep(CACHE_DELAY);
        Ok(project)
    }

    pub fn root(&self) -> PathBuf {
        self.folder.path().join("project")
    }

    pub fn state(&self) -> PathBuf {
        self.folder.path().join("state")
    }

    pub fn home(&self) -> PathBuf {
        self.folder.path().join("home")
    }

    /// The globs hide about a tenth of the skills, in a generated project and in a real one.
    pub fn add_client_with_hidden_skills(&self) -> Result<()> {
        self.add_client("    skills: {deny: ['skill-*7', '*-review', 'a*']}\n")
    }

    fn add_client(&self, more_keys: &str) -> Result<()> {
        self.write(SETTINGS_FILE, client_settings(READ_HANDLERS, more_keys))?;
        self.add_key(CLIENT_ID)
    }

    /// Replaces the client by `count` others, and returns their ids. Each is denied other skills:
    /// the ten whose slugs differ only in the last digit.
    pub fn add_clients_with_own_rules(&self, count: usize) -> Result<Vec<String>> {
        let ids: Vec<_> = (1..=count).map(|number| format!("c{number:015x}")).collect();
        let mut settings = "mcp_client_registry:\n".to_owned();
        for (number, id) in (1..).zip(&ids) {
            let rules = format!("{{deny: ['skill-{number:04}*']}}");
            writeln!(settings, "  {id}: {{handlers: [list_skills], skills: {rules}}}")?;
            self.add_key(id)?;
        }
        self.write(SETTINGS_FILE, settings)?;
        Ok(ids)
    }

    fn add_key(&self, client_id: &str) -> Result<()> {
        let key = self.write(format!("state/mcp_client_secrets/{client_id}.key"), CLIENT_KEY)?;
        Ok(fs::set_permissions(key, Permissions::from_mode(0o600))?)
    }

    /// Lets the client call `spawn_agent` with either runner, once the settings are approved.
    pub fn add_runners(&self) -> Result<()> {
        let client = client_settings(&format!("{READ_HANDLERS}, spawn_agent"), "");
        self.write(SETTINGS_FILE, client + &spawn_settings())?;
        Ok(())
    }

    /// Writes or replaces a skill in the folder `parent`, with the [`description`] of `topic`.
    pub fn write_skill(&self, parent: &str, slug: &str, topic: &str) -> Result<()> {
        let text = TextGenerator::new(3).described_skill(slug, &description(topic), SKILL_BYTES);
        self.write(skill_path(parent, slug), text)?;
        Ok(())
    }

    /// Writes a file at `path` below the root, and returns its full path.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.root().join(path);
        if let Some(parent) = path.parent() {
            fs::create_dir_all(parent)?;
        }
        fs::write(&path, content)?;
        Ok(path)
    }
}

pub fn sample_text() -> String {
    TextGenerator::new(0).skill(SAMPLE, SAMPLE_BYTES)
}

/// The slug of a skill other than the sample. Numbers start at 1.
pub fn slug(number: usize) -> String {
    format!("skill-{number:05}")
}

pub fn skill_path(parent: &str, slug: &str) -> String {
    format!("{parent}/{slug}/SKILL.md")
}

/// The rate limiter runs for every call, with limits that no run can reach.
fn client_settings(handlers: &str, more_keys: &str) -> String {
    format!(
        r#"mcp_client_registry:
  "{CLIENT_ID}":
    name: {CLIENT_NAME}
    handlers: [{handlers}]
{more_keys}mcp_rate_limits:
  "{CLIENT_ID}":
    readonly: {{rpm: 4000000000, burst: 4000000000}}
    audit_read: {{rpm: 4000000000, burst: 4000000000}}
    spawn: {{rpm: 4000000000, burst: 4000000000}}
"#
    )
}

fn spawn_settings() -> String {
    let timeout_seconds = AGENT_TIMEOUT.as_secs();
    format!(
        r#"skillgate:
  spawn:
    budget: {{per_plan_usd: 100, per_project_usd: 100}}
    runners:
      {ECHO_RUNNER}:
        command: [cat]
      {SLEEPING_RUNNER}:
        command: [sh, -c, "echo $$ > {AGENT_PID_FILE}; exec sleep 60"]
        timeout_seconds: {timeout_seconds}
"#
    )
}
