//! What to do about the failures that keep an agent's program from starting its work.

const CLAUDE_LOGIN: &str =
    "Log in with `claude auth login`, or set ANTHROPIC_API_KEY for the server.";
const CODEX_LOGIN: &str =
    "Log in (for Codex, with `codex login`), or set the runner's API key for the server.";
const GEMINI_LOGIN: &str = "Run `gemini` once and log in, or set GEMINI_API_KEY for the server.";

/// Words that a program says, and the fix.
const HINTS: [(&str, &str); 9] = [
    (
        "Ignoring --admin-policy",
        "This machine has system policies for Gemini CLI. Use another runner, or set this one's `access` to rely on them.",
    ),
    (
        "Gemini CLI is not running in a trusted directory",
        "If you trust this project, run `gemini` in it once and trust the folder; skillgate never does that for you.",
    ),
    (
        "Not inside a trusted directory and --skip-git-repo-check",
        "Codex works only in a Git repository. Run `git init`, or add `--skip-git-repo-check` to the runner's `command`.",
    ),
    (
        "--strict-mcp-config when an enterprise MCP config is present",
        "This machine has a managed MCP configuration. Set the runner's `command` without `--strict-mcp-config`, then run `skillgate approve`.",
    ),
    ("Please run /login", CLAUDE_LOGIN),
    ("401 Unauthorized", CODEX_LOGIN),
    ("Please set an Auth method", GEMINI_LOGIN),
    ("you must specify the GEMINI_API_KEY", GEMINI_LOGIN),
    (
        "Missing environment variable",
        "Set it for the server, and add its name to the runner's `extra_env`.",
    ),
];

/// The fix for the failure that `message` describes, if it is a known one.
pub fn for_failure(message: &str) -> Option<&'static str> {
    HINTS.iter().find(|(words, _)| message.contains(words)).map(|(_, hint)| *hint)
}
