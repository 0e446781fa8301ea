//! Each command's help and typical output.

use std::fmt::Write;
use std::process::Command;

use serde_json::json;

use super::format::{assert_snapshot, with_placeholders};
use super::project::{example_project, isolated_command};
use crate::support::{Output, Sandbox, eventually, request};

/// Records command lines with their output and exit codes.
struct Terminal {
    sandbox: Sandbox,
    text: String,
}

impl Terminal {
    fn new(sandbox: Sandbox) -> Self {
        Self { sandbox, text: String::new() }
    }

    /// Runs each of `lines`, whose arguments have no spaces.
    fn run(&mut self, lines: &[&str]) {
        for line in lines {
            self.run_with_input(line, "");
        }
    }

    fn run_with_input(&mut self, line: &str, input: &str) -> Output {
        let mut command = self.command(line);
        self.record(&format!("skillgate {line}"), &mut command, input)
    }

    fn command(&self, line: &str) -> Command {
        isolated_command(&self.sandbox, &line.split_whitespace().collect::<Vec<_>>())
    }

    fn record(&mut self, shown: &str, command: &mut Command, input: &str) -> Output {
        let output = Output::of(command, input);
        writeln!(self.text, "$ {shown}").unwrap();
        for (name, text) in
            [("stdin", input), ("stdout", &output.stdout), ("stderr", &output.stderr)]
        {
            if !text.is_empty() {
                write!(self.text, "---- {name}\n{text}").unwrap();
            }
        }
        writeln!(self.text, "---- exit code {}\n", output.code).unwrap();
        output
    }

    fn show_file(&mut self, path: &str) {
        writeln!(self.text, "$ cat {path}\n{}", self.sandbox.read(path)).unwrap();
    }

    fn assert_snapshot(&self, name: &str) {
        assert_snapshot(name, &with_placeholders(&self.sandbox, &self.text));
    }
}

/// Records the help of `command`, and of each subcommand that the help lists.
fn record_help(terminal: &mut Terminal, command: &str) {
    let help = terminal.run_with_input(format!("{command} --help").trim(), "").success();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    for line in listed.take_while(|line| !line.is_empty()) {
        let name = line.split_whitespace().next().unwrap();
        if name != "help" {
            record_help(terminal, &format!("{command} {name}"));
        }
    }
}

#[test]
fn help() {
    let mut terminal = Terminal::new(Sandbox::empty());
    record_help(&mut terminal, "");
    terminal.run(&["--version", "none", "--none", "audit", "completions none"]);
    terminal.assert_snapshot("command_help");
}

#[test]
fn completions() {
    let mut terminal = Terminal::new(Sandbox::empty());
    terminal.run(&["completions fish"]);
    // The global options are repeated for every subcommand, and the help shows them already.
    let global = ["config", "root", "client", "state-dir", "skills", "verbose", "help"];
    let is_global = |line: &&str| global.iter().any(|name| line.contains(&format!(" -l {name} ")));
    terminal.text = terminal.text.split_inclusive('\n').filter(|line| !is_global(line)).collect();
    terminal.assert_snapshot("command_completions");
}

#[test]
fn init() {
    let mut terminal = Terminal::new(Sandbox::empty());
    terminal.sandbox.skill("skills/mail", "Sorts mail");
    terminal.run(&["init --dry-run", "init", "init"]);
    terminal.run(&["init --ide cursor --ide vscode --ide gemini --ide codex --ide zed"]);
    for file in [
        ".cursor/mcp.json",
        ".vscode/mcp.json",
        ".gemini/settings.json",
        ".codex/config.toml",
        ".zed/settings.json",
    ] {
        terminal.show_file(file);
    }
    terminal.run(&["init --ide claude-desktop", "init --allow-spawn none", "doctor --strict"]);
    terminal.assert_snapshot("command_init");
}

#[test]
fn doctor() {
    let mut terminal = Terminal::new(example_project());
    terminal.run(&["doctor", "doctor --json"]);
    terminal.sandbox.write("skills/broken/SKILL.md", "---\nname: [\n---\nText\n");
    terminal.sandbox.write(".mcp.json", "{");
    terminal.sandbox.configure(&json!({"skillgate": {"limts": {}, "spawn": {"runner": "none"}}}));
    terminal.run(&["doctor", "doctor --json"]);
    terminal.assert_snapshot("command_doctor");
}

#[test]
fn call() {
    let mut terminal = Terminal::new(example_project());
    terminal.run(&[
        "call list_skills",
        "call list_skills query=mail limit=1 --json",
        "call get_skill slug=mail",
        "call list_agents",
        "call list_pitfalls domain=shop",
        "call get_audit_log limit=1",
        "call server.capabilities",
        "call get_skill slug=mall",
        "call get_skill slug=mall --json",
        "call get_skill mail",
        "call none",
        "call list_skills --client nobody",
    ]);
    terminal.assert_snapshot("command_call");
}

#[test]
fn serve_and_sign() {
    let mut terminal = Terminal::new(example_project());
    let input = request(1, "list_skills", &json!({"tier": "core"}));
    terminal.run_with_input("--client tester", &input);
    terminal.run_with_input("serve --remote --client tester", &input);
    let signed = terminal.run_with_input("sign --client tester", &input).success();
    terminal.run_with_input("serve", &signed);
    terminal.run(&["sign", "sign --client nobody", "--config none.yml", "--root none"]);
    let mut disabled = terminal.command("");
    terminal.record("CEO_SOTA_DISABLE=1 skillgate", disabled.env("CEO_SOTA_DISABLE", "1"), "");
    terminal.run(&["audit tail --json"]);
    terminal.assert_snapshot("command_serve");
}

#[test]
fn approve_hook_and_audit() {
    let mut terminal = Terminal::new(example_project());
    terminal.sandbox.program("agent", "cat");
    terminal.sandbox.program("check", "true");
    let spawn = json!({"runner": "local", "runners": {"local": {"command": ["./agent"]}}});
    terminal.sandbox.configure(&json!({"skillgate": {"spawn": spawn}}));
    let hook =
        json!({"matcher": "*", "hooks": [{"type": "command", "command": "./check", "args": []}]});
    let settings = json!({"hooks": {"PreToolUse": [hook]}});
    terminal.sandbox.write(".claude/settings.json", settings.to_string());
    terminal.run(&["audit verify", "audit stats", "approve", "approve --yes", "approve"]);
    terminal.run(&["call spawn_agent description=d prompt=Hello plan_id=P-1"]);
    for prompt in ["Hello", "PERSONA: a cook"] {
        let input = json!({"tool_name": "Agent", "tool_input": {"prompt": prompt}});
        terminal.run_with_input("hook", &format!("{input}\n"));
    }
    terminal.run_with_input("hook", "not JSON\n");
    terminal.run(&["call get_skill slug=mail", "call get_skill"]);
    terminal.run(&["audit tail", "audit stats", "audit stats --json", "audit verify"]);
    let log = terminal.sandbox.read("../state/audit-log.jsonl");
    terminal.sandbox.write("../state/audit-log.jsonl", log.replace("mail", "post"));
    terminal.run(&["audit verify", "audit stats --since yesterday"]);
    terminal.assert_snapshot("command_approve_hook_audit");
}

#[test]
fn a_torn_and_a_rotated_audit_log() {
    let mut terminal = Terminal::new(example_project());
    let call = |terminal: &Terminal| Output::of(&mut terminal.command("call list_skills"), "");
    call(&terminal).success();
    let log = terminal.sandbox.read("../state/audit-log.jsonl");
    terminal.sandbox.write("../state/audit-log.jsonl", log + r#"{"v":1,"seq":2,"#);
    call(&terminal).success();
    terminal.run(&["audit tail --json", "audit verify"]);
    terminal.sandbox.configure(&json!({"skillgate": {"audit": {"rotate_bytes": 4096}}}));
    eventually("the log is rotated", || {
        call(&terminal).success();
        terminal.sandbox.read("../state/audit-log.jsonl").find("audit_log_rotated")
    });
    terminal.run(&["audit tail -n 2 --json"]);
    terminal.assert_snapshot("command_audit_repairs");
}

#[test]
fn client() {
    let mut terminal = Terminal::new(Sandbox::with(&[(".agent-project-settings.yml", "")]));
    terminal.run(&["client list", "client add ci --handler get_skill --rpm 60 --burst 5"]);
    terminal.show_file(".agent-project-settings.yml");
    terminal.run(&[
        "client add ci",
        "client list",
        "client list --json",
        "client rotate ci",
        "client revoke ci",
        "client revoke ci",
    ]);
    terminal.assert_snapshot("command_client");
}

#[test]
fn settings_and_modules() {
    let flat_file = (".agent-settings", "project.name=shop\nproject.api_token=t\n");
    let mut terminal = Terminal::new(Sandbox::with(&[flat_file, ("app/Billing/notes.md", "")]));
    terminal.run(&[
        "settings set a 1 --layer team",
        "settings migrate",
        "modules",
        "settings set modules.enabled true --layer team --dry-run",
        "settings set modules.enabled true --layer team",
        "settings set modules.root_paths [app] --layer local",
        "settings set mcp_server_enabled maybe --layer local",
        "modules",
        "modules --json",
        "settings get modules",
        "settings get none",
        "settings show",
        "settings show --explain",
        "settings show --json",
        "settings sync --layer developer --dry-run",
        "settings sync --layer developer",
    ]);
    terminal.assert_snapshot("command_settings");
}

#[test]
fn link() {
    let mut terminal = Terminal::new(Sandbox::with(&[
        ("all.code-workspace", r#"{"folders": [{"path": "../api"}, {"path": "../web"}]}"#),
        ("../api/.git/HEAD", ""),
        ("../web/.git/HEAD", ""),
    ]));
    terminal.run(&["link list"]);
    terminal.run_with_input("link", "i\nd\n");
    terminal.run(&["link", "link include ../web", "link decline ../api", "link include ../none"]);
    terminal.run(&["link list --json"]);
    terminal.assert_snapshot("command_link");
}
