//! `skillgate client list`.

use clap::Args;
use serde::Serialize;

use crate::cli::context::Context;
use crate::cli::error::Outcome;
use crate::cli::table::table;
use crate::gates::key::{EXPIRY_DAYS, Key};
use crate::platform::clock::Moment;
use crate::project::Project;
use crate::settings::{SkillGlob, SkillRules};

#[derive(Args)]
pub struct ClientListArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct ClientRow<'a> {
    name: &'a str,
    id: &'a str,
    require_token: bool,
    /// `None` if this machine has no usable key for it.
    key_age_days: Option<u64>,
    handlers: &'a [String],
    /// Absent if it sees every skill.
    #[serde(skip_serializing_if = "Option::is_none")]
    skills: Option<&'a SkillRules>,
}

pub fn run(arguments: &ClientListArgs, project: &Project, context: &Context) -> Outcome {
    let settings = context.settings(project)?;
    let mut rows = Vec::new();
    for (id, client) in &settings.policy.clients {
        rows.push(ClientRow {
            name: &client.name,
            id,
            require_token: client.require_token,
            key_age_days: key_age_days(project, id),
            handlers: &client.handlers,
            skills: client.skill_rules().map(AsRef::as_ref),
        });
    }
    rows.sort_by_key(|row| row.name);
    if arguments.json {
        return Ok(context.console.json(&rows)?);
    }
    if rows.is_empty() {
        return Ok(context.console.say("There are no clients. `skillgate init` registers one.")?);
    }
    let headings = ["NAME", "ID", "TOKEN", "KEY AGE", "HANDLERS", "SKILLS"];
    Ok(context.console.say(table(headings, rows.iter().map(ClientRow::cells)))?)
}

fn key_age_days(project: &Project, id: &str) -> Option<u64> {
    let path = project.key_path(id)?;
    let key = Key::load(&path).ok()?;
    Some(key.age_days(Moment::now()))
}

/// Such as `core/*, pdf except core/draft-*`.
fn describe(rules: &SkillRules) -> String {
    let join = |globs: &[SkillGlob]| {
        globs.iter().map(|glob| glob.written.as_str()).collect::<Vec<_>>().join(", ")
    };
    let mut allowed = match rules.allow.as_deref() {
        None => "all".to_owned(),
        Some([]) => return "none".to_owned(),
        Some(globs) => join(globs),
    };
    for globs in &rules.narrowed_to {
        if globs.is_empty() {
            return "none".to_owned();
        }
        allowed = format!("{allowed}, and of those {}", join(globs));
    }
    if rules.deny.is_empty() { allowed } else { format!("{allowed} except {}", join(&rules.deny)) }
}

impl ClientRow<'_> {
    fn cells(&self) -> [String; 6] {
        [
            self.name.to_owned(),
            self.id.to_owned(),
            if self.require_token { "required" } else { "optional" }.to_owned(),
            match self.key_age_days {
                Some(days) if days >= EXPIRY_DAYS => format!("{days} d, expired"),
                Some(days) => format!("{days} d"),
                None if self.require_token => "no usable key".to_owned(),
                None => "none".to_owned(),
            },
            self.handlers.join(", "),
            self.skills.map_or_else(|| "all".to_owned(), describe),
        ]
    }
}
