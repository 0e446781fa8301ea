//! Checking each client's ACL and key.

use super::findings::Findings;
use crate::error::Diagnostic;
use crate::gates::key::{EXPIRY_DAYS, Key, ROTATION_DUE_DAYS};
use crate::platform::clock::Moment;
use crate::settings::edit::clients::REGISTRY;
use crate::settings::policy::{Client, is_client_id};
use crate::settings::{self, Project, Settings};

pub fn check(project: &Project, settings: &Settings, now: Moment, findings: &mut Findings) {
    let policy = &settings.policy;
    if !policy.enabled {
        let diagnostic =
            settings.diagnostic_at(&["mcp_server_enabled"], "the server is off", "set it to true");
        findings.add_warnings([diagnostic]);
    }
    if policy.clients.is_empty() {
        let message = "no client is registered, so every call is refused";
        findings.add_warnings([settings.diagnostic_at(
            &[REGISTRY],
            message,
            "run `skillgate init`",
        )]);
    }
    for (id, client) in &policy.clients {
        let at_client = |message, fix| settings.diagnostic_at(&[REGISTRY, id], message, fix);
        if client.has_wildcard() {
            findings.add_errors([settings::wildcard_diagnostic(settings, id)]);
        }
        if client.handlers.is_empty() {
            findings
                .add_warnings([at_client("this client may call nothing", "list its `handlers`")]);
        }
        if !client.name.is_empty() && policy.find_client(&client.name).is_none() {
            findings
                .add_warnings([at_client("another client has this name", "rename one of them")]);
        }
        check_key(project, id, client, now, findings);
    }
}

fn check_key(project: &Project, id: &str, client: &Client, now: Moment, findings: &mut Findings) {
    if !is_client_id(id) {
        return;
    }
    let Some(path) = project.key_path(id) else { return };
    let too_old = |key: &Key| {
        let age = key.age_days(now);
        let message = format!("is {age} days old, and keys work for {EXPIRY_DAYS}");
        Diagnostic::new(&path, message, format!("run `skillgate client rotate {id}`"))
    };
    let unusable = match Key::load(&path) {
        Ok(key) if key.is_expired(now) => too_old(&key),
        Ok(key) if key.age_days(now) >= ROTATION_DUE_DAYS => {
            return findings.add_warnings([too_old(&key)]);
        }
        Ok(_) => return,
        Err(diagnostic) => diagnostic,
    };
    if client.require_token {
        findings.add_errors([unusable]);
    } else {
        findings.add_warnings([unusable]);
    }
}
