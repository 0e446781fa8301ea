//! `skillgate init`.

use std::path::Path;

use serde_json::{Value, json};
use skillgate::settings::layers::TEAM_FILE;

use crate::support::{Output, Sandbox, assert_contains, assert_lacks, binary_folder};

const READY: &str = "ready: the server offers 1 skill, 0 agents, 0 pitfalls\n";
const CODEX_ENTRY: &str = r#"[mcp_servers.skillgate]
command = "skillgate"
args = ["--client", "ide"]
env_vars = ["SKILLGATE_SPAWN_DEPTH", "SKILLGATE_DISABLE", "CEO_SOTA_DISABLE", "XDG_STATE_HOME", "SKILLGATE_STATE_DIR", "SKILLGATE_CONFIG", "CODEX_HOME"]
"#;

fn project(files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::with(files);
    sandbox.skill("skills/mail", "Sorts mail");
    sandbox
}

/// Runs `line` twice. It must end with a working server, and change nothing the second time.
#[track_caller]
fn assert_init_succeeds(sandbox: &Sandbox, line: &str) {
    let first = sandbox.run_line(line);
    assert!(first.stdout.contains(READY), "{first:#?}");
    assert_eq!(first.stderr, "");
    let ending = &first.stdout[first.stdout.find(READY).unwrap()..];
    assert_eq!(sandbox.run_line(line).success(), format!("Nothing to change.\n{ending}"));
}

#[test]
fn writes_an_entry_without_absolute_paths_for_each_ide() {
    let sandbox = project(&[]);
    assert_init_succeeds(&sandbox, "init --ide claude,cursor,vscode,gemini,zed --ide codex");
    let plain = json!({"command": "skillgate", "args": ["--client", "ide"]});
    let args = ["--client", "ide", "--root", "${workspaceFolder}"];
    let rooted = json!({"type": "stdio", "command": "skillgate", "args": args});
    let mut passing = plain.clone();
    let names = CODEX_ENTRY.split('"').filter(|word| word.starts_with(char::is_uppercase));
    for name in names.filter(|name| *name != "CODEX_HOME") {
        passing["env"][name] = format!("${{{name}:-}}").into();
    }
    for (file, section, entry) in [
        (".mcp.json", "mcpServers", &plain),
        (".cursor/mcp.json", "mcpServers", &rooted),
        (".vscode/mcp.json", "servers", &rooted),
        (".gemini/settings.json", "mcpServers", &passing),
        (".zed/settings.json", "context_servers", &plain),
    ] {
        let mut written: Value = serde_json::from_str(&sandbox.read(file)).unwrap();
        // Gemini CLI keeps its hooks in the same file.
        written.as_object_mut().unwrap().shift_remove("hooks");
        assert_eq!(written, json!({section: {"skillgate": entry}}));
    }
    assert_eq!(sandbox.read(".codex/config.toml"), CODEX_ENTRY);
    // Cursor and Zed can get no suggestions.
    let report = sandbox.run_line("doctor --strict").success();
    assert!(report.ends_with("0 errors, 0 warnings, 2 notes\n"), "{report}");
    sandbox.run_line("call get_audit_log").assert_exit(1, "acl_missing_handler");
}

#[test]
fn keeps_the_existing_content_of_ide_files() {
    let zed = "\u{feff}// Mine\r\n{\r\n\t\"theme\": \"dark\", /* why */\r\n\t\"context_servers\": {\r\n\t\t\"other\": {},\r\n";
    let codex = "\u{feff}model = 'x' # mine\r\n\r\n[mcp_servers.other]\r\ncommand = 'o'\r\n";
    let vscode =
        r#"{"servers": {"skillgate": {"type": "stdio", "command": "sh", "args": ["own.sh"]}}}"#;
    let sandbox = project(&[
        (".zed/settings.json", &format!("{zed}\t}},\r\n}}\r\n")),
        (".codex/config.toml", codex),
        (".vscode/mcp.json", vscode),
        ("own.sh", "touch ran"),
    ]);
    sandbox.run_line("init").assert_exit(0, "the entry runs `sh`, which is not tried here");
    let added = "\t\t\"skillgate\": {\r\n\t\t\t\"command\": \"skillgate\",\r\n";
    assert!(sandbox.read(".zed/settings.json").starts_with(&format!("{zed}{added}")));
    let added = CODEX_ENTRY.replace('\n', "\r\n");
    assert_eq!(sandbox.read(".codex/config.toml"), format!("{codex}\r\n{added}"));
    assert_eq!(sandbox.read(".vscode/mcp.json"), vscode);
    assert!(!sandbox.path(".mcp.json").exists());
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn adds_to_a_codex_file_in_any_layout() {
    for codex in [
        "mcp_servers = { other = { command = 'o' } }\n",
        "mcp_servers.other.command = 'o'\n",
        "[mcp_servers.skillgate.env]\nA = 'b'\n\n[other]\nc = 1",
    ] {
        let sandbox = project(&[(".codex/config.toml", codex)]);
        assert_init_succeeds(&sandbox, "init");
        assert!(sandbox.read(".codex/config.toml").contains("XDG_STATE_HOME"));
    }
}

#[test]
fn an_older_codex_entry_gets_the_new_name_of_the_kill_switch() {
    let sandbox = project(&[]);
    assert_init_succeeds(&sandbox, "init --ide codex");
    sandbox.write(".codex/config.toml", CODEX_ENTRY.replace("\"SKILLGATE_DISABLE\", ", ""));
    assert_eq!(sandbox.run_line("doctor --strict").success(), "0 errors, 0 warnings\n");

    let disabled = Output::of(sandbox.command(&["doctor"]).env("SKILLGATE_DISABLE", "1"), "");
    assert_contains(&disabled.stdout, "Codex hides SKILLGATE_DISABLE");

    assert_init_succeeds(&sandbox, "init --ide codex");
    assert_contains(&sandbox.read(".codex/config.toml"), "SKILLGATE_DISABLE");
}

#[test]
fn opencode_gets_one_list_of_the_program_and_its_arguments() {
    let sandbox = project(&[]);
    assert_init_succeeds(&sandbox, "init --ide opencode");
    let written: Value = serde_json::from_str(&sandbox.read("opencode.json")).unwrap();
    let entry = json!({"type": "local", "command": ["skillgate", "--client", "ide"]});
    assert_eq!(written["mcp"], json!({"skillgate": entry}));
    assert_eq!(sandbox.run_line("doctor --strict").success(), "0 errors, 0 warnings\n");
}

#[test]
fn adds_to_the_file_that_opencode_already_has() {
    for (file, start, end) in [
        ("opencode.jsonc", "// Mine\n{\n  \"mcp\": {\n    \"other\": {}, // why\n", "  },\n}\n"),
        (".opencode/opencode.json", "{\n  \"mcp\": {\n    \"servers\": {\n", "    }\n  }\n}\n"),
    ] {
        let sandbox = project(&[(file, &format!("{start}{end}"))]);
        assert_init_succeeds(&sandbox, "init");
        let written = sandbox.read(file);
        let added = written.strip_prefix(start).unwrap();
        assert!(added.trim_start().starts_with("\"skillgate\": {"), "{written}");
        assert!(!sandbox.path("opencode.json").exists());
    }
}

#[test]
fn an_error_or_a_dry_run_writes_nothing() {
    for (file, text, line, code, message) in [
        (".cursor/mcp.json", "{\n\"a\" 1}", "init", 1, "mcp.json:2: not valid JSON"),
        (".cursor/mcp.json", "{\"mcpServers\": []}", "init", 1, "is a value, not a section"),
        (".codex/config.toml", "a = 1\nb =", "init", 1, "config.toml:2: not valid TOML"),
        (".codex/config.toml", "mcp_servers = 1", "init", 1, "can't be a table"),
        (".codex", "", "init --ide claude,codex", 1, ".codex: is not a folder"),
        (".cursor", "", "init --ide cursor --dry-run", 1, ".cursor: is not a folder"),
        ("opencode.jsonc", "{\n\"mcp\" 1}", "init", 1, "opencode.jsonc:2: not valid JSON"),
        (".mcp.json", "{}", "init --allow-spawn nobody", 2, "claude, codex, gemini"),
        (".mcp.json", "{}", "init --dry-run", 0, ""),
    ] {
        let sandbox = Sandbox::with(&[(file, text)]);
        sandbox.run_line(line).assert_exit(code, message);
        assert_eq!(sandbox.root().read_dir().unwrap().count(), 2);
        assert_eq!(sandbox.read(file), text);
    }
}

#[test]
fn reports_a_binary_that_is_not_on_path_and_a_disabled_server() {
    let sandbox = project(&[]);
    let without_path = Output::of(sandbox.command(&["init"]).env("PATH", "/nowhere"), "");
    without_path.assert_exit(0, "`skillgate` is not on PATH");
    sandbox.configure(&json!({"mcp_server_enabled": false}));
    sandbox.run_line("init").assert_exit(1, "mcp_server_enabled");
}

/// Runs a command with the `PATH` that `uvx` gives it, which starts with a Python environment.
fn run_like_uvx(sandbox: &Sandbox, arguments: &[&str], rest_of_path: &Path) -> Output {
    let binary = Path::new(env!("CARGO_BIN_EXE_skillgate"));
    let programs = sandbox.home().join("environment/bin");
    let copy = programs.join(binary.file_name().unwrap());
    sandbox.write("../home/environment/pyvenv.cfg", "");
    sandbox.write_with_mode(&copy.to_string_lossy(), "", 0o755);
    let path = std::env::join_paths([programs.as_path(), rest_of_path]).unwrap();
    Output::of(sandbox.command(arguments).env("PATH", path), "")
}

#[test]
fn a_binary_that_is_only_in_a_python_environment_is_reported() {
    let sandbox = project(&[]);
    let init = run_like_uvx(&sandbox, &["init"], &sandbox.home());
    init.assert_exit(0, "only in a Python environment");
    let doctor = run_like_uvx(&sandbox, &["doctor", "--strict"], &sandbox.home());
    assert_contains(&doctor.success(), "only in a Python environment");
}

#[test]
fn a_python_environment_is_no_concern_where_the_binary_is_also_installed() {
    let installed = binary_folder();
    let init = run_like_uvx(&project(&[]), &["init"], &installed);
    assert_eq!((init.code, init.stderr.as_str()), (0, ""));
}

#[test]
fn claude_desktop_gets_a_snippet_with_absolute_paths() {
    let sandbox = project(&[]);
    let printed = sandbox.run_line("init --ide claude-desktop").success();
    let snippet = &printed[printed.find('{').unwrap()..=printed.rfind('}').unwrap()];
    let entry = &serde_json::from_str::<Value>(snippet).unwrap()["mcpServers"]["skillgate"];
    assert_eq!(entry["args"], json!(["--client", "ide", "--root", sandbox.root()]));
    assert!(Path::new(entry["command"].as_str().unwrap()).is_absolute());
}

#[test]
fn allow_spawn_grants_the_handler_and_asks_for_approval() {
    let sandbox =
        project(&[(TEAM_FILE, "skillgate: {spawn: {runners: {echo: {command: [./echo]}}}}\n")]);
    sandbox.program("echo", "cat");
    let spawn = || sandbox.run_line("call spawn_agent description=greet prompt=hello");
    assert_eq!(sandbox.run_line("init --allow-spawn echo").code, 1);
    spawn().assert_exit(1, "not_approved");
    sandbox.run_line("init --allow-spawn echo --yes").success();
    assert!(spawn().success().contains("hello"));
}

#[test]
fn allow_spawn_warns_of_a_runner_that_is_not_installed() {
    let runners = "skillgate: {spawn: {runners: {absent: {command: [no-such-agent]}}}}\n";
    let sandbox = project(&[(TEAM_FILE, runners)]);
    sandbox.run_line("init --allow-spawn absent --yes").assert_exit(0, "needs `no-such-agent`");
}

#[test]
fn a_warning_about_the_settings_is_printed_once() {
    let settings = "mcp_rate_limits: {00000000000000aa: {readonly: {rpm: 5, burst: 5}}}\nskillgate: {spawn: {runners: {own: {command: [cat]}}}}\n";
    let sandbox = project(&[(TEAM_FILE, settings)]);
    let stderr = sandbox.run_line("init --allow-spawn own --yes").stderr;
    assert_eq!(stderr.matches("no client has the id").count(), 1, "{stderr}");
}

#[test]
fn a_file_with_the_name_of_an_ides_folder_is_no_sign_of_it() {
    let sandbox = project(&[(".codex", ""), (".cursor", ""), (".gemini", ""), (".opencode", "")]);
    assert_init_succeeds(&sandbox, "init");
    assert!(sandbox.path(".mcp.json").exists());
    assert_eq!(sandbox.run_line("doctor --strict").success(), "0 errors, 0 warnings\n");
}

#[test]
fn a_link_to_nowhere_among_the_targets_stops_it_before_any_write() {
    let sandbox = Sandbox::empty();
    crate::support::symlink("gone", sandbox.path(".zed")).unwrap();
    sandbox.run_line("init --ide claude,zed").assert_exit(1, ".zed: is not a folder");
    assert_eq!(sandbox.root().read_dir().unwrap().count(), 2);
}

#[test]
fn a_key_is_made_only_when_something_signs() {
    let sandbox = project(&[]);
    assert_init_succeeds(&sandbox, "init");
    sandbox.run_line("call list_skills").success();
    assert!(!sandbox.path("state").exists());
    let script = r#"echo '{"jsonrpc":"2.0","id":1,"method":"list_skills"}' |
        skillgate sign --client ide | skillgate"#;
    assert_contains(&sandbox.shell(script).success(), "Sorts mail");
    let key = || sandbox.shell("cat state/mcp_client_secrets/*.key").success();
    let first = key();
    assert_contains(&sandbox.shell(script).success(), "Sorts mail");
    assert_eq!((first.len(), key()), (64, first));
}

#[test]
fn an_entry_that_hides_the_operators_file_is_named_and_completed() {
    let codex = CODEX_ENTRY.replace(", \"SKILLGATE_CONFIG\"", "");
    let gemini = r#"{"mcpServers": {"skillgate": {"command": "skillgate", "env": {"A": "b"}}}}"#;
    for (file, text) in [(".codex/config.toml", &*codex), (".gemini/settings.json", gemini)] {
        let sandbox = project(&[(file, text)]);
        let report = sandbox.run_line("doctor").stdout;
        assert_contains(&report, "SKILLGATE_CONFIG from the server");
        assert_init_succeeds(&sandbox, "init");
        assert_contains(&sandbox.read(file), "SKILLGATE_CONFIG");
        assert_eq!(sandbox.run_line("doctor --strict").success(), "0 errors, 0 warnings\n");
    }
}

#[test]
fn the_server_joins_those_that_gemini_may_start() {
    let file = ".gemini/settings.json";
    let sandbox = project(&[(file, r#"{"mcp": {"allowed": ["tracker"]}}"#)]);
    assert_init_succeeds(&sandbox, "init");
    let written: Value = serde_json::from_str(&sandbox.read(file)).unwrap();
    assert_eq!(written["mcp"], json!({"allowed": ["tracker", "skillgate"]}));
}

#[test]
fn a_setting_that_keeps_the_ide_from_starting_the_server_is_named() {
    let (ours, by_name) = (json!(["skillgate"]), json!([{"serverName": "skillgate"}]));
    for (ide, file, settings, key) in [
        ("gemini", ".gemini/settings.json", json!({"mcp": {"excluded": ours}}), "mcp.excluded"),
        ("gemini", "../home/.gemini/settings.json", json!({"mcp": {"allowed": []}}), "mcp.allowed"),
        (
            "claude",
            ".claude/settings.local.json",
            json!({"disabledMcpjsonServers": ours}),
            "disabledMcpjsonServers",
        ),
        (
            "claude",
            "../home/.claude/settings.json",
            json!({"deniedMcpServers": by_name}),
            "deniedMcpServers",
        ),
        ("claude", ".claude/settings.json", json!({"allowedMcpServers": []}), "allowedMcpServers"),
    ] {
        let sandbox = project(&[(file, &settings.to_string())]);
        let init = sandbox.run_line(&format!("init --ide {ide}"));
        init.assert_exit(1, &format!("`{key}` keeps the IDE from starting skillgate"));
        assert_lacks(&init.stdout, "ready");
        assert_contains(&sandbox.run_line("doctor").stdout, key);
    }
}

#[test]
fn servers_outside_the_map_end_up_in_it() {
    let sandbox = project(&[(".mcp.json", r#"{"$schema": "s", "tracker": {"command": "t"}}"#)]);
    assert_init_succeeds(&sandbox, "init");
    let mut written: Value = serde_json::from_str(&sandbox.read(".mcp.json")).unwrap();
    let entry = json!({"command": "skillgate", "args": ["--client", "ide"]});
    let servers = json!({"tracker": {"command": "t"}, "skillgate": entry});
    assert_eq!(written, json!({"$schema": "s", "mcpServers": servers}));

    written["tracker"] = json!({"url": "http://127.0.0.1/mcp"});
    for text in [&*written.to_string(), "{\"tracker\": {\"command\": \"t\" /* why */}}"] {
        sandbox.write(".mcp.json", text);
        sandbox.run_line("init").assert_exit(1, "`tracker` is outside `mcpServers`");
        assert_eq!(sandbox.read(".mcp.json"), text);
    }
    sandbox.write(".mcp.json", written.to_string());
    assert_contains(&sandbox.run_line("doctor").stdout, "`tracker` is outside `mcpServers`");
}

#[test]
fn ends_with_the_step_that_each_ide_needs() {
    let printed = project(&[]).run_line("init --ide claude,codex,gemini").success();
    let steps: Vec<&str> = printed.split_once(READY).unwrap().1.lines().collect();
    let expected = [
        "next: start Claude Code here, trust the folder and approve",
        "next: start Codex here and trust",
        "next: start Gemini CLI in the project's top folder, and trust",
        "next: in Codex, run /hooks and trust",
    ];
    assert_eq!(steps.len(), expected.len());
    for (step, start) in steps.iter().zip(expected) {
        assert_contains(step, start);
    }
}

#[test]
fn an_empty_catalog_is_not_ready() {
    let printed = Sandbox::empty().run_line("init").success();
    assert_lacks(&printed, "ready");
    assert_contains(&printed, "empty: the server starts, but has nothing to offer\nnext: write a");
}

#[test]
fn slash_commands_alone_are_a_catalog() {
    let deploy = "---\nname: deploy\ndescription: Ships\ndisable-model-invocation: true\n---\n";
    let sandbox = Sandbox::with(&[
        (".claude/commands/triage.md", "Sort the tickets"),
        (".claude/skills/deploy/SKILL.md", deploy),
    ]);
    let counts = "0 skills, 0 agents, 0 pitfalls, 1 command, 1 slash-only skill\n";
    assert_contains(&sandbox.run_line("init").success(), counts);
}

#[test]
fn a_fresh_clone_has_no_warning() {
    let sandbox = project(&[]);
    sandbox.run_line("init --ide claude,codex").success();
    let script = "rm -r .git \"$SKILLGATE_STATE_DIR\"; git init -q; git add -A
        git -c user.name=a -c user.email=a@example.com commit -qm 'Set up'
        git clone -q . ../clone; cd ../clone; test ! -e state
        skillgate doctor --strict; skillgate call list_skills >/dev/null; skillgate --client ide";
    let output = sandbox.shell(script);
    assert_lacks(&output.stderr.to_lowercase(), "warn");
    assert_eq!(output.success(), "0 errors, 0 warnings\n");
}
