//! Checking each client's ACL, skills and key.

use super::findings::Findings;
use crate::catalog::skills::Skills;
use crate::cli::client::key;
use crate::error::Diagnostic;
use crate::gates::key::{EXPIRY_DAYS, Key, ROTATION_DUE_DAYS};
use crate::platform::clock::Moment;
use crate::settings::policy::REGISTRY;
use crate::settings::policy::{Client, is_client_id};
use crate::settings::{self, Project, Settings};
use crate::util::text;

pub fn check_access(settings: &Settings, findings: &mut Findings) {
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
    }
}

/// Warns of each glob that matches no skill. In `deny`, a misspelt one leaves a skill in view.
pub fn check_skill_globs(settings: &Settings, skills: &Skills, findings: &mut Findings) {
    for (id, client) in &settings.policy.clients {
        for (key, globs) in client.skills.lists() {
            for glob in globs.iter().filter(|glob| !skills.has_match(glob)) {
                let written = &glob.written;
                let message =
                    format!("`{}` in `skills.{key}` matches no skill", text::quote(written));
                let names = skills.all().iter().flat_map(|skill| [&*skill.id, &*skill.slug]);
                let fix = match text::nearest(written, names).first() {
                    Some(nearest) => format!("did you mean `{nearest}`?"),
                    None => "write an id or a slug, or `folder/*` for all in a folder".to_owned(),
                };
                let path = [REGISTRY, id, "skills", key];
                findings.add_warnings([settings.diagnostic_at(&path, message, fix)]);
            }
        }
    }
}

pub fn check_keys(project: &Project, settings: &Settings, now: Moment, findings: &mut Findings) {
    for (id, client) in &settings.policy.clients {
        check_key(project, id, client, now, findings);
    }
}

fn check_key(project: &Project, id: &str, client: &Client, now: Moment, findings: &mut Findings) {
    if !is_client_id(id) {
        return;
    }
    let Some(path) = project.key_path(id) else { return };
    // A client that is named at launch signs nothing. Keys aren't in Git, so a clone has none.
    if !client.require_token && key::is_missing(project, id) {
        return;
    }
    let key = match Key::load(&path) {
        Ok(key) => key,
        Err(diagnostic) if client.require_token => return findings.add_errors([diagnostic]),
        Err(diagnostic) => return findings.add_warnings([diagnostic]),
    };
    let age = key.age_days(now);
    if age < ROTATION_DUE_DAYS {
        return;
    }
    let message = format!("is {age} days old, and keys work for {EXPIRY_DAYS}");
    let fix = format!("run `skillgate client rotate {id}`");
    if !client.require_token {
        findings.add_notes([Diagnostic::new(&path, message, format!("if it signs calls, {fix}"))]);
    } else if key.is_expired(now) {
        findings.add_errors([Diagnostic::new(&path, message, fix)]);
    } else {
        findings.add_warnings([Diagnostic::new(&path, message, fix)]);
    }
}
