//! A project as a team has it, for the speed section: a Git repository with long skills in nested
//! folders, subagents, team tables and pitfalls. The sample skill is pinned from a source, and
//! some skills are hidden from the client.

use std::fmt::Write as _;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::project::{self, Project};
use crate::setup::Setup;
use crate::text_generator::TextGenerator;

const SKILLS: usize = 170;
const SKILL_BYTES: usize = 18_000;
const DOMAINS: usize = 30;
const AGENTS: usize = 12;
const PITFALLS_PER_FILE: usize = 14;

/// A repository that holds the sample skill.
pub struct Source {
    folder: TempDir,
}

impl Source {
    pub fn new() -> Result<Self> {
        let folder = TempDir::new()?;
        let skill = folder.path().join("skills").join(project::SAMPLE);
        fs::create_dir_all(&skill)?;
        fs::write(skill.join("SKILL.md"), project::sample_text())?;
        git(folder.path(), &["init", "--quiet"])?;
        git(folder.path(), &["add", "."])?;
        git(folder.path(), &["commit", "--quiet", "--message", "Add the sample"])?;
        Ok(Self { folder })
    }
}

/// Its files are a copy of the folder `real`, or else generated.
pub fn create(setup: &Setup, source: &Source, real: Option<&Path>) -> Result<Project> {
    let project = Project::empty()?;
    match real {
        Some(folder) => {
            succeed(Command::new("cp").arg("-R").arg(folder.join(".")).arg(project.root()))?;
        }
        None => generate(&project)?,
    }
    project.add_client_with_hidden_skills()?;
    git(&project.root(), &["init", "--quiet"])?;
    let mut add = setup.command(&project);
    succeed(add.args(["source", "add", "--yes", "--name", "team"]).arg(source.folder.path()))?;
    std::thread::sleep(project::CACHE_DELAY);
    Ok(project)
}

fn generate(project: &Project) -> Result<()> {
    let mut generator = TextGenerator::new(1);
    for number in 1..=SKILLS {
        let parent = match number % 3 {
            0 => format!("{}/core", project::SKILLS_FOLDER),
            _ => format!("{}/skills", domain_folder(number / 3 % DOMAINS)),
        };
        let slug = project::slug(number);
        project.write(project::skill_path(&parent, &slug), long_skill(&mut generator, &slug)?)?;
    }
    for number in 0..AGENTS {
        let name = format!("agent-{number}");
        project.write(format!(".claude/agents/{name}.md"), generator.skill(&name, 5_000))?;
    }
    project.write(".claude/team.md", generator.skill("team", 50_000))?;
    project.write(".claude/pitfalls-catalog.yaml", pitfalls(&mut generator, DOMAINS)?)?;
    for domain in 0..DOMAINS {
        let folder = domain_folder(domain);
        project.write(format!("{folder}/pitfalls.yaml"), pitfalls(&mut generator, domain)?)?;
        project.write(format!("{folder}/team-personas.md"), generator.skill("team", 10_000))?;
    }
    Ok(())
}

fn domain_folder(number: usize) -> String {
    format!("{}/domains/domain-{number}", project::SKILLS_FOLDER)
}

/// A skill with a description of about 800 bytes, and as much again in other frontmatter.
fn long_skill(generator: &mut TextGenerator, slug: &str) -> Result<String> {
    let mut header: String = (0..24).map(|_| generator.query() + " ").collect();
    header.push_str("\nmetadata:");
    for number in 0..16 {
        write!(header, "\n  key-{number}: {}", generator.query())?;
    }
    Ok(generator.described_skill(slug, &header, SKILL_BYTES))
}

fn pitfalls(generator: &mut TextGenerator, file: usize) -> Result<String> {
    let mut text = "pitfalls:\n".to_owned();
    for number in 0..PITFALLS_PER_FILE {
        let (rule, when) = (generator.query(), generator.query());
        writeln!(text, "  - id: P{file}-{number}\n    rule: {rule}\n    whenToUse: {when}")?;
    }
    Ok(text)
}

fn git(folder: &Path, arguments: &[&str]) -> Result<()> {
    let mut command = Command::new("git");
    command.current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null");
    succeed(
        command.args(["-c", "user.name=bench", "-c", "user.email=bench@localhost"]).args(arguments),
    )
}

fn succeed(command: &mut Command) -> Result<()> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
