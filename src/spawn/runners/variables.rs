//! Which of the server's variables an agent gets.
//!
//! A runner's `env` lists them. Some can't be known in advance, since the user names them in the
//! settings of the agent's own program. An entry such as `{codex_provider}` stands for those.

use std::path::{Path, PathBuf};

use toml_edit::Item;

use super::opencode;
use crate::document::{self, toml};
use crate::error::Diagnostic;
use crate::hosts::gemini;
use crate::platform::env::{self, Environment};
use crate::settings::file;
use crate::settings::policy::{EnvEntry, OutputFormat, Runner};
use crate::util::text;

const CODEX_PROVIDER: &str = "{codex_provider}";
const OPENCODE_PROVIDER: &str = "{opencode_provider}";

/// What the libraries of each cloud read to find an account and to reach it.
const CLOUDS: [(&str, &str); 3] = [
    (
        "{aws}",
        "AWS_REGION AWS_DEFAULT_REGION AWS_PROFILE AWS_DEFAULT_PROFILE AWS_ACCESS_KEY_ID
        AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN AWS_CREDENTIAL_EXPIRATION AWS_ACCOUNT_ID
        AWS_BEARER_TOKEN_BEDROCK AWS_CONFIG_FILE AWS_SHARED_CREDENTIALS_FILE AWS_ROLE_ARN
        AWS_ROLE_SESSION_NAME AWS_WEB_IDENTITY_TOKEN_FILE AWS_CA_BUNDLE AWS_ENDPOINT_URL
        AWS_EC2_METADATA_DISABLED AWS_USE_FIPS_ENDPOINT AWS_CONTAINER_* AWS_EC2_METADATA_*
        AWS_ENDPOINT_URL_BEDROCK* AWS_ENDPOINT_URL_STS AWS_ENDPOINT_URL_SSO* AWS_USE_* AWS_SDK_*
        AWS_STS_* AWS_*_MODE AWS_MAX_ATTEMPTS AWS_IGNORE_* AWS_AUTH_* AWS_SIGV4A_* AWS_LOGIN_*",
    ),
    (
        "{google_cloud}",
        "GOOGLE_APPLICATION_CREDENTIALS GOOGLE_CLOUD_PROJECT GOOGLE_CLOUD_PROJECT_ID
        GOOGLE_CLOUD_LOCATION GOOGLE_CLOUD_REGION GOOGLE_CLOUD_QUOTA_PROJECT
        GOOGLE_CLOUD_ACCESS_TOKEN GOOGLE_CLOUD_UNIVERSE_DOMAIN GCLOUD_PROJECT GCP_PROJECT
        CLOUDSDK_CONFIG CLOUDSDK_* GCE_METADATA_* METADATA_SERVER_DETECTION
        GOOGLE_EXTERNAL_ACCOUNT_* GOOGLE_API_CERTIFICATE_* GOOGLE_API_USE_*",
    ),
    (
        "{azure}",
        "AZURE_CLIENT_ID AZURE_TENANT_ID AZURE_CLIENT_SECRET AZURE_CLIENT_CERTIFICATE_PATH
        AZURE_FEDERATED_TOKEN_FILE AZURE_AUTHORITY_HOST AZURE_CONFIG_DIR AZURE_TOKEN_CREDENTIALS
        AZURE_CLIENT_* AZURE_*AUTHORITY_* AZURE_ADDITIONALLY_* AZURE_IDENTITY_* AZURE_USERNAME
        AZURE_PASSWORD IDENTITY_ENDPOINT IDENTITY_HEADER IDENTITY_SERVER_THUMBPRINT IMDS_ENDPOINT
        MSI_ENDPOINT MSI_SECRET",
    ),
];
const NETWORK: (&str, &str) = (
    "{network}",
    "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy
    NODE_EXTRA_CA_CERTS SSL_CERT_FILE SSL_CERT_DIR NODE_USE_SYSTEM_CA NODE_USE_ENV_PROXY
    REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO",
);

/// The names of the variables for a run in `folder`, whose `{opencode_provider}` is `provider`.
pub(super) fn for_run(
    runner: &Runner,
    provider: &[String],
    folder: &Path,
    environment: &Environment,
) -> Result<Vec<String>, Diagnostic> {
    let mut switched_on_in_files = Vec::new();
    if runner.output == OutputFormat::ClaudeJson {
        switched_on_in_files = claude_switches(folder, environment);
    }
    let mut names = Vec::new();
    for entry in runner.env.iter().chain(&runner.extra_env) {
        if let EnvEntry::Switched { when, .. } = entry {
            let value = environment.for_child(when).unwrap_or_default();
            if !is_on(&value.to_string_lossy()) && !switched_on_in_files.contains(when) {
                continue;
            }
        }
        for name in entry.names() {
            names.extend(expand(name, provider, environment)?);
        }
    }
    // Gemini CLI gives a server an empty value for a variable of its entry that isn't set.
    names.retain(|name| {
        !gemini::hides(name) || environment.for_child(name).is_some_and(|it| !it.is_empty())
    });
    Ok(names)
}

/// The name of each variable that `runner` may get, for a host that must be told them one by one.
/// A pattern, and a program's own settings, give the names that they have on this machine.
pub fn possible_names(runner: &Runner, root: &Path, environment: &Environment) -> Vec<String> {
    // A spawn names a file that can't be read.
    let users = names_opencode_provider(runner).then(|| opencode::Config::read(root, environment));
    let provider = users.and_then(Result::ok).map(|it| it.variables(None)).unwrap_or_default();
    let mut names = Vec::new();
    for entry in runner.env.iter().chain(&runner.extra_env).flat_map(EnvEntry::names) {
        for name in expand(entry, &provider, environment).unwrap_or_default() {
            if !names.contains(&name) {
                names.push(name);
            }
        }
    }
    names
}

pub(super) fn names_opencode_provider(runner: &Runner) -> bool {
    let mut words = runner.env.iter().chain(&runner.extra_env).flat_map(EnvEntry::names);
    words.any(|word| word == OPENCODE_PROVIDER)
}

/// The names that one word of `env` stands for.
fn expand(
    word: &str,
    provider: &[String],
    environment: &Environment,
) -> Result<Vec<String>, Diagnostic> {
    let words = match word {
        CODEX_PROVIDER => codex_provider(environment)?,
        OPENCODE_PROVIDER => provider.to_vec(),
        _ => vec![word.to_owned()],
    };
    let mut names = Vec::new();
    for word in &words {
        let group = CLOUDS.iter().chain([&NETWORK]).find(|(name, _)| name == word);
        for name in group.map_or(word.as_str(), |(_, names)| names).split_whitespace() {
            if name.contains('*') {
                let matching = environment.names().filter(|set| text::wildcard_match(name, set));
                names.extend(matching.map(str::to_owned));
            } else {
                names.push(name.to_owned());
            }
        }
    }
    Ok(names)
}

fn is_on(value: &str) -> bool {
    !["", "0", "false", "no", "off"].iter().any(|off| value.eq_ignore_ascii_case(off))
}

/// The variables that Claude Code's own settings switch on. A provider is often chosen there,
/// while its account comes from the shell. Claude Code skips a file that it can't read.
fn claude_switches(folder: &Path, environment: &Environment) -> Vec<String> {
    let own = program_folder(env::CLAUDE_CONFIG_DIR, ".claude", environment);
    let mut files = Vec::from_iter(own.map(|own| own.join("settings.json")));
    files.push(folder.join(".claude/settings.json"));
    files.push(folder.join(".claude/settings.local.json"));
    files.extend(crate::settings::claude::managed_files());
    let mut switches = Vec::new();
    for path in files {
        let Ok(Some(text)) = file::read(&path) else { continue };
        let Ok(settings) = file::parse(&path, &text) else { continue };
        for (name, value) in settings.to_value()["env"].as_object().into_iter().flatten() {
            if document::scalar_text(value).is_some_and(|value| is_on(&value)) {
                switches.push(name.clone());
            }
        }
    }
    switches
}

/// The variables that hold the keys and headers of the providers in Codex's settings. Codex takes
/// no provider from a project's file.
fn codex_provider(environment: &Environment) -> Result<Vec<String>, Diagnostic> {
    let own = program_folder(env::CODEX_HOME, ".codex", environment);
    let mut names = Vec::new();
    for folder in own.into_iter().chain([PathBuf::from("/etc/codex")]) {
        for path in ["config.toml", "managed_config.toml"].map(|name| folder.join(name)) {
            let Some(text) = file::read(&path)? else { continue };
            let config = toml::parse(&path, document::without_bom(&text))?;
            let chosen = config.get("model_provider").and_then(Item::as_str);
            if chosen.is_some_and(|id| id.starts_with("amazon-bedrock")) {
                names.push("{aws}".to_owned());
            }
            for provider in values(config.get("model_providers")) {
                if provider.get("aws").is_some() {
                    names.push("{aws}".to_owned());
                }
                let named = values(provider.get("env_http_headers")).chain(provider.get("env_key"));
                names.extend(named.filter_map(Item::as_str).map(str::to_owned));
            }
        }
    }
    Ok(names)
}

fn values(table: Option<&Item>) -> impl Iterator<Item = &Item> {
    let table = table.and_then(Item::as_table_like);
    table.into_iter().flat_map(|table| table.iter().map(|(_, value)| value))
}

/// The folder that `variable` names, or else the `usual` one in the home folder.
pub(super) fn program_folder(
    variable: env::Variable,
    usual: &str,
    environment: &Environment,
) -> Option<PathBuf> {
    environment.path(variable).or_else(|| Some(environment.path(env::HOME)?.join(usual)))
}
