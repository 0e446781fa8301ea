//! OpenCode: its settings, holding it to a run's grant, and asking it what it has used. It speaks ACP.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use memchr::memmem;
use serde_json::{Map, Value, json};

use super::presets::{Grant, Launch, SERVER, SKILL_TOOLS};
use super::protocol::{Conversation, is_plain_id};
use super::variables::program_folder;
use crate::error::Diagnostic;
use crate::hosts::transcript::Tokens;
use crate::hosts::transcript::{count, text};
use crate::platform::env::{self, Environment};
use crate::platform::machine;
use crate::settings::{file, overlay};
use crate::util::text;

/// How the names of the models that OpenCode's makers host begin.
pub const HOSTED_MODELS: &str = "opencode/";
const PROVIDERS: &str = include_str!("../../../config/opencode-providers.txt");
const FILE_NAMES: [&str; 2] = ["opencode.json", "opencode.jsonc"];
const VARIABLE_START: &str = "{env:";
/// A reference to a variable or a file that isn't in quotes. OpenCode fills it in before parsing.
const BARE_REFERENCE: &str = r#"(?<="\s*:\s*)\{(env|file):[^}"]*\}(?=\s*[,}])"#;

/// What OpenCode's own settings say about the user's model and its provider.
///
/// `opencode acp` doesn't fail if that model lacks its key, nor does it look at the model that the
/// user picked last. It takes a free model of its makers, and sends the prompt there.
pub struct Config {
    /// The model that `opencode` would start with, as `provider/name`.
    pub model: Option<String>,
    /// The model for errands, such as making a title.
    small_model: Option<String>,
    /// All its layers, merged.
    pub values: Value,
}

impl Config {
    /// The settings of a run in `folder`.
    pub fn read(folder: &Path, environment: &Environment) -> Result<Self, Diagnostic> {
        let mut values = Value::Null;
        for path in files(folder, environment) {
            overlay(&mut values, &read(&path)?);
        }
        if let Some(text) = environment.text(env::OPENCODE_CONFIG_CONTENT) {
            overlay(&mut values, &parse(Path::new("OPENCODE_CONFIG_CONTENT.json"), text)?);
        }
        for name in FILE_NAMES {
            overlay(
                &mut values,
                &read(&Path::new(machine::COMPANY_SETTINGS).join("opencode").join(name))?,
            );
        }
        let filled = |value: &Value| {
            let mut text = value.as_str()?.to_owned();
            for name in named_variables(value) {
                let value = environment.for_child(&name).unwrap_or_default().to_string_lossy();
                text = text.replace(&format!("{VARIABLE_START}{name}}}"), &value);
            }
            if text.is_empty() { None } else { Some(text) }
        };
        let agent = values["default_agent"].as_str().unwrap_or("build");
        let model = filled(&values["agent"][agent]["model"])
            .or_else(|| filled(&values["model"]))
            .or_else(|| last_picked_model(environment));
        Ok(Self { model, small_model: filled(&values["small_model"]), values })
    }

    /// The words of a runner's `env` for the providers of a run. `model` is its call's choice.
    pub fn variables(&self, model: Option<&str>) -> Vec<String> {
        let mut words = named_variables(&self.values["model"]);
        words.extend(named_variables(&self.values["small_model"]));
        for model in [model.or(self.model.as_deref()), self.small_model.as_deref()] {
            let Some((id, _)) = model.and_then(|model| model.split_once('/')) else { continue };
            let prefix = id.to_ascii_uppercase().replace(['-', '.'], "_");
            words.extend([format!("{prefix}_API_KEY"), format!("{prefix}_BASE_URL")]);
            let listed =
                PROVIDERS.lines().find_map(|line| line.strip_prefix(id)?.strip_prefix(':'));
            words.extend(listed.unwrap_or_default().split_whitespace().map(str::to_owned));
            let provider = &self.values["provider"][id];
            words.extend(named_variables(provider));
            let keys = provider["env"].as_array().into_iter().flatten();
            words.extend(keys.filter_map(Value::as_str).map(str::to_owned));
        }
        words
    }
}

/// The user's and the project's files. A later one overrides an earlier one.
fn files(folder: &Path, environment: &Environment) -> Vec<PathBuf> {
    let in_folder = |folder: &Path| FILE_NAMES.map(|name| folder.join(name));
    let mut files = Vec::new();
    if let Some(own) = program_folder(env::CONFIG_HOME, ".config", environment) {
        files.push(own.join("opencode/config.json"));
        files.extend(in_folder(&own.join("opencode")));
    }
    files.extend(environment.path(env::OPENCODE_CONFIG));
    // From `folder` up to the top of its repository.
    let mut project = Vec::new();
    let switch = environment.text(env::OPENCODE_DISABLE_PROJECT_CONFIG).unwrap_or_default();
    if switch != "1" && !switch.eq_ignore_ascii_case("true") {
        for ancestor in folder.ancestors() {
            project.push(ancestor.to_owned());
            if ancestor.join(".git").exists() {
                break;
            }
        }
    }
    files.extend(project.iter().rev().flat_map(|folder| in_folder(folder)));
    project.extend(environment.path(env::HOME));
    files.extend(project.iter().flat_map(|folder| in_folder(&folder.join(".opencode"))));
    files.extend(environment.path(env::OPENCODE_CONFIG_DIR).iter().flat_map(|it| in_folder(it)));
    files
}

fn last_picked_model(environment: &Environment) -> Option<String> {
    let state = program_folder(env::STATE_HOME, ".local/state", environment)?;
    let state = read(&state.join("opencode/model.json")).ok()?;
    let last = &state["recent"][0];
    Some(format!("{}/{}", last["providerID"].as_str()?, last["modelID"].as_str()?))
}

fn read(path: &Path) -> Result<Value, Diagnostic> {
    match file::read(path)? {
        Some(text) => parse(path, &text),
        None => Ok(Value::Null),
    }
}

fn parse(path: &Path, text: &str) -> Result<Value, Diagnostic> {
    let references = regress::Regex::new(BARE_REFERENCE).expect("the expression is valid");
    Ok(file::parse(path, &references.replace_all(text, "\"$0\""))?.to_value())
}

/// The `NAME` of each `{env:NAME}` in `value`.
fn named_variables(value: &Value) -> Vec<String> {
    let text = value.to_string();
    let names = text.split(VARIABLE_START).skip(1).filter_map(|rest| rest.split_once('}'));
    names.map(|(name, _)| name.to_owned()).collect()
}

/// The agent that the preset selects as its mode.
const AGENT: &str = "skillgate";
/// The tools that a subagent's file can take away, but for the shell.
const TOOLS: &str = "read grep glob list edit webfetch websearch codesearch todowrite skill lsp";

/// The rules go into the agent that the preset defines, where the last that matches counts.
pub(super) fn apply_grant(grant: &Grant, launch: &mut Launch<'_>) -> io::Result<()> {
    let environment = launch.environment;
    let content = environment.text(env::OPENCODE_CONFIG_CONTENT).unwrap_or("{}");
    let mut content: Value = serde_json::from_str(content)?;
    let users = Config::read(environment.working_directory(), environment)?;
    // With a plugin, such as those of `init`, it first installs a package. Offline, it would try
    // that for 70 seconds at each start.
    launch.variables.insert("npm_config_fetch_retries", "0".to_owned());
    // A runner whose `set_env` the user has replaced has rules of its own.
    let Some(rules) = content["agent"][AGENT]["permission"].as_object_mut() else { return Ok(()) };

    if !grant.has_other_servers() {
        put_last(rules, "*_*", "deny".into());
        // That pattern matches these too.
        put_last(rules, "external_directory", "ask".into());
        put_last(rules, "doom_loop", "ask".into());
    }
    for tool in TOOLS.split_whitespace().filter(|tool| !grant.limits.allows_foreign(tool)) {
        put_last(rules, tool, "deny".into());
    }
    put_last(rules, "bash", shell_rules(grant, &users_rules(&users, "bash")));
    for tool in SKILL_TOOLS.map(|tool| format!("{SERVER}_{tool}")) {
        let is_denied = users_rules(&users, &tool).last().is_some_and(|(_, rule)| rule == "deny");
        let rule = if grant.has_skills && !is_denied { "allow" } else { "deny" };
        put_last(rules, &tool, rule.into());
    }
    content["mcp"][SERVER] = json!({"type": "local", "command": [launch.skillgate, "serve"], "enabled": grant.has_skills});
    launch.variables.insert(env::OPENCODE_CONFIG_CONTENT.name(), content.to_string());
    Ok(())
}

/// OpenCode asks skillgate about each command that the user's rules don't decide.
fn shell_rules(grant: &Grant, users: &[(String, Value)]) -> Value {
    let commands = &grant.commands;
    if commands.are_the_only_ones && commands.allowed.is_empty() {
        return "deny".into();
    }
    let mut rules = Map::from_iter([("*".to_owned(), "ask".into())]);
    for (pattern, rule) in users {
        let is_overruled = rule == "allow" && commands.are_the_only_ones;
        put_last(&mut rules, pattern, if is_overruled { "ask".into() } else { rule.clone() });
    }
    rules.into()
}

/// The user's patterns for `tool`, in order, each with `allow`, `ask` or `deny`.
fn users_rules(users: &Config, tool: &str) -> Vec<(String, Value)> {
    let mut rules = Vec::new();
    let mut add = |rule: &Value| match rule {
        Value::Object(patterns) => rules.extend(patterns.clone()),
        _ => rules.push(("*".to_owned(), rule.clone())),
    };
    if users.values["tools"][tool] == false {
        add(&"deny".into());
    }
    match &users.values["permission"] {
        Value::Null => {}
        Value::Object(tools) => {
            let matching = tools.iter().filter(|(name, _)| text::wildcard_match(name, tool));
            matching.for_each(|(_, rule)| add(rule));
        }
        rule => add(rule),
    }
    rules
}

fn put_last(rules: &mut Map<String, Value>, key: &str, rule: Value) {
    rules.shift_remove(key);
    rules.insert(key.to_owned(), rule);
}

const USER: &str = "opencode";
const MAX_RESPONSE_BYTES: u64 = 1 << 20;
/// On loopback a connection is made at once, but Windows takes seconds to refuse one.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(50);
const ASK_INTERVAL: Duration = Duration::from_millis(100);

/// OpenCode always opens a local port, and only there does it tell what a turn has cost so far.
///
/// This is the server's one use of a socket: a single kind of request, on loopback, to its own
/// child. With HTTP/1.0 a response is a head and then the plain body, so it takes no HTTP stack.
pub struct OpenCodePort {
    address: SocketAddr,
    /// The value of the header `Authorization`.
    login: String,
    request: Option<Request>,
    next_request_at: Duration,
    /// Whether a request that was made after the turn's end has had its answer, or has failed.
    pub has_final_answer: bool,
}

/// A request whose response hasn't all arrived.
struct Request {
    stream: TcpStream,
    response: Vec<u8>,
    is_final: bool,
}

impl OpenCodePort {
    /// Gives `command` a port of its own on loopback, which nothing can use without `secret`.
    pub fn reserve(command: &mut Command, secret: &str) -> io::Result<Self> {
        let words = command.get_args().map(|word| word.to_string_lossy()).collect::<Vec<_>>();
        let words: Vec<&str> = words.iter().flat_map(|word| word.splitn(2, '=')).collect();
        let has_hostname = words.contains(&"--hostname");
        let own_port = words.iter().position(|word| *word == "--port");
        let own_port =
            own_port.map(|index| words.get(index + 1).and_then(|port| port.parse().ok()));
        let port = if let Some(port) = own_port {
            port.unwrap_or_default()
        } else {
            let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
            command.args(["--port", &port.to_string()]);
            port
        };
        if !has_hostname {
            command.args(["--hostname", "127.0.0.1"]);
        }
        command.env("OPENCODE_SERVER_USERNAME", USER).env("OPENCODE_SERVER_PASSWORD", secret);
        Ok(Self {
            address: (Ipv4Addr::LOCALHOST, port).into(),
            login: format!("Basic {}", BASE64_STANDARD.encode(format!("{USER}:{secret}"))),
            request: None,
            next_request_at: Duration::ZERO,
            has_final_answer: false,
        })
    }

    /// Takes the response to the last request, and asks again when it is time. It never waits.
    pub fn read(&mut self, conversation: &mut Conversation, now: Duration) {
        if let Some(mut request) = self.request.take() {
            let room = MAX_RESPONSE_BYTES - request.response.len() as u64;
            match (&request.stream).take(room).read_to_end(&mut request.response) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.request = Some(request);
                    return;
                }
                _ => take_session(&body_of(&request.response), conversation),
            }
            self.has_final_answer = request.is_final;
        }
        let is_final = conversation.has_ended;
        if self.has_final_answer || (now < self.next_request_at && !is_final) {
            return;
        }
        // Once it has named the conversation, the port is known to be OpenCode's.
        let id = conversation.id.as_deref().filter(|id| is_plain_id(id));
        let stream = id.and_then(|id| self.ask(id).ok());
        self.request = stream.map(|stream| Request { stream, response: Vec::new(), is_final });
        self.has_final_answer = is_final && self.request.is_none();
        self.next_request_at = now + ASK_INTERVAL;
    }

    pub fn is_waiting(&self) -> bool {
        self.request.is_some()
    }

    fn ask(&self, id: &str) -> io::Result<TcpStream> {
        let Self { address, login, .. } = self;
        let mut stream = TcpStream::connect_timeout(address, CONNECT_TIMEOUT)?;
        stream.set_nonblocking(true)?;
        let request = format!(
            "GET /session/{id} HTTP/1.0\r\nHost: {address}\r\nAuthorization: {login}\r\n\r\n"
        );
        stream.write_all(request.as_bytes())?;
        Ok(stream)
    }
}

/// Null if it has no JSON.
fn body_of(response: &[u8]) -> Value {
    let body = memmem::find(response, b"\r\n\r\n").map(|end| &response[end..]);
    serde_json::from_slice(body.unwrap_or_default()).unwrap_or_default()
}

/// Takes the totals of the conversation. The body of an error has none.
fn take_session(session: &Value, conversation: &mut Conversation) {
    let (Some(usd), counts @ Value::Object(_)) = (session["cost"].as_f64(), &session["tokens"])
    else {
        return;
    };
    let tokens = Tokens {
        input: count(&counts["input"]),
        cached_input: count(&counts["cache"]["read"]),
        cache_writes: count(&counts["cache"]["write"]),
        output: count(&counts["output"]).saturating_add(count(&counts["reasoning"])),
        ..Tokens::default()
    };
    let model = &session["model"];
    let model = format!("{}/{}", text(&model["providerID"]), text(&model["id"]));
    conversation.is_followed = true;
    conversation.set_total_tokens(&model, tokens);
    let known_usd = conversation.usage.usd.unwrap_or_default();
    conversation.set_total_usd(usd);
    let usd = conversation.usage.usd.unwrap_or_default().max(known_usd);
    // It counts nothing for a model whose prices it doesn't know.
    conversation.usage.usd = if usd > 0.0 { Some(usd) } else { None };
    conversation.usage.is_lower_bound = false;
}
