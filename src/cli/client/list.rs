//! `skillgate client list`.

use clap::Args;
use serde::Serialize;

use crate::cli::table::table;
use crate::cli::{Context, Outcome};
use crate::gates::key::{EXPIRY_DAYS, Key};
use crate::platform::clock::Moment;
use crate::settings::Project;

#[derive(Args)]
pub struct ClientListArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    id: &'a str,
    require_token: bool,
    /// `None` if this machine has no usable key for it.
    key_age_days: Option<u64>,
    handlers: &'a [String],
}

pub fn run(arguments: &ClientListArgs, project: &Project, context: &Context) -> Outcome {
    let settings = context.settings(project)?;
    let mut rows: Vec<Row<'_>> = (settings.policy.clients.iter())
        .map(|(id, client)| Row {
            name: &client.name,
            id,
            require_token: client.require_token,
            key_age_days: key_age_days(project, id),
            handlers: &client.handlers,
        })
        .collect();
    rows.sort_by_key(|row| row.name);
    if arguments.json {
        return Ok(context.console.json(&rows)?);
    }
    if rows.is_empty() {
        return Ok(context.console.say("There are no clients. `skillgate init` registers one.")?);
    }
    let headings = ["NAME", "ID", "TOKEN", "KEY AGE", "HANDLERS"];
    Ok(context.console.say(table(headings, rows.iter().map(Row::cells)))?)
}

fn key_age_days(project: &Project, id: &str) -> Option<u64> {
    Some(Key::load(&project.key_path(id)?).ok()?.age_days(Moment::now()))
}

impl Row<'_> {
    fn cells(&self) -> [String; 5] {
        [
            self.name.to_owned(),
            self.id.to_owned(),
            if self.require_token { "required" } else { "optional" }.to_owned(),
            match self.key_age_days {
                Some(days) if days >= EXPIRY_DAYS => format!("{days} d, expired"),
                Some(days) => format!("{days} d"),
                None => "no usable key".to_owned(),
            },
            self.handlers.join(", "),
        ]
    }
}
