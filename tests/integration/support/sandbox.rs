//! A scratch project and home, and running the binary in them.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use skillgate::platform::path::PathExt;
use tempfile::TempDir;

pub const CLIENT_ID: &str = "00000000000000a1";
pub const KEY: &str = "a-key-that-only-tests-use\n";

pub struct Sandbox {
    folder: PathBuf,
    _cleanup: TempDir,
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    /// A repository with nothing in it.
    pub fn empty() -> Self {
        let cleanup = TempDir::new().unwrap();
        let sandbox = Self { folder: cleanup.path().resolve().unwrap(), _cleanup: cleanup };
        fs::create_dir_all(sandbox.path(".git")).unwrap();
        fs::create_dir(sandbox.home()).unwrap();
        sandbox
    }

    /// A project with the skill `mail`, and the client `tester` that may call anything at any rate.
    pub fn new() -> Self {
        let sandbox = Self::empty();
        let unlimited = json!({"rpm": 4_000_000, "burst": 4_000_000});
        let handlers =
            skillgate::settings::Permission::ALL.map(skillgate::settings::Permission::name);
        let team = json!({
            "mcp_client_registry": {CLIENT_ID: {"name": "tester", "handlers": handlers}},
            "mcp_rate_limits": {CLIENT_ID: {"readonly": unlimited, "audit_read": unlimited, "spawn": unlimited}},
        });
        sandbox.write(".agent-project-settings.yml", format!("{team:#}"));
        sandbox.write_with_mode(&format!("state/mcp_client_secrets/{CLIENT_ID}.key"), KEY, 0o600);
        sandbox.skill(".claude/skills/mail", "Sorts mail");
        sandbox
    }

    pub fn root(&self) -> PathBuf {
        self.folder.join("project")
    }

    pub fn home(&self) -> PathBuf {
        self.folder.join("home")
    }

    /// The state folder, which [`Self::command`] names in the environment.
    pub fn state(&self) -> PathBuf {
        self.folder.join("state")
    }

    /// `path` relative to the project's root. `../x` is outside the project but inside the sandbox.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root().join(path)
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// Makes a file look as if it was last written `age` ago.
    pub fn set_age(&self, path: impl AsRef<Path>, age: Duration) {
        let file = fs::File::options().write(true).open(self.path(path)).unwrap();
        file.set_modified(SystemTime::now() - age).unwrap();
    }

    /// Writes a conforming skill in `folder`, and returns its text.
    pub fn skill(&self, folder: &str, description: &str) -> String {
        let name = folder.rsplit('/').next().unwrap();
        let text =
            format!("---\nname: {name}\ndescription: {description}\n---\n# How\n\nWith care.\n");
        self.write(format!("{folder}/SKILL.md"), &text);
        text
    }

    /// Writes `settings` as the local layer, which overrides the team's settings.
    pub fn configure(&self, settings: &Value) {
        self.write("agents/settings/.agent-settings.local.yml", format!("{settings:#}"));
    }

    /// The binary, started in the root with nothing of the real environment but `PATH`.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_skillgate"));
        command.args(arguments).current_dir(self.root()).env_clear();
        command.envs(super::system::needed_variables());
        command
            .env(skillgate::platform::env::HOME.name(), self.home())
            .env("SKILLGATE_STATE_DIR", self.state());
        command.env("PATH", std::env::var_os("PATH").unwrap());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        Output::of(&mut self.command(arguments), "")
    }

    /// Every event of the current audit file.
    pub fn events(&self) -> Vec<Value> {
        // A running server may be in the middle of a line.
        let log = super::eventually("the log ends with a whole line", || {
            let log = fs::read_to_string(self.state().join("audit-log.jsonl")).unwrap_or_default();
            (log.is_empty() || log.ends_with('\n')).then_some(log)
        });
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl Output {
    /// Runs `command` to its end with `input` on its standard input.
    pub fn of(command: &mut Command, input: impl AsRef<[u8]>) -> Self {
        let mut child = command.spawn().unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
        let output = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        });
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// Standard output, after checking the exit code.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, 0, "{self:#?}");
        self.stdout
    }

    /// Each line of standard output, as JSON.
    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
