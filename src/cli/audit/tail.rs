//! `skillgate audit tail`.

use std::path::Path;
use std::time::Duration;

use clap::Args;
use serde_json::Value;

use super::names::ClientNames;
use crate::audit::read::{self, Query, Source};
use crate::cli::context::Context;
use crate::cli::error::{Error, Outcome};
use crate::document::yaml;
use crate::error::Diagnostic;
use crate::platform::clock::Moment;
use crate::settings::Settings;
use crate::util::text;

pub const EXAMPLES: &str = "\
Examples:
  skillgate audit tail --follow
  skillgate audit tail -n 500 --json";

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const PAGE_EVENTS: usize = 32;
/// Fields that are shown in their own place, or that only a verifier needs.
const OMITTED_FIELDS: [&str; 7] =
    ["ts", "action", "v", "seq", "hmac", "previous_hmac", "session_id"];

#[derive(Args)]
pub struct AuditTailArgs {
    /// How many of the newest events to print
    #[arg(short = 'n', long, default_value_t = 20, value_name = "COUNT")]
    lines: usize,
    /// Keep printing events as they are recorded
    #[arg(short, long)]
    follow: bool,
    /// Print each event as a line of JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &AuditTailArgs, context: &Context) -> Outcome {
    let project = context.locate()?;
    // Broken settings don't stop this command: they may be the very thing to look into.
    let names = ClientNames::new(&Settings::load(&project, Moment::now()));
    let print = |event: &Value| {
        if arguments.json {
            context.console.json_line(event)
        } else {
            context.console.say(describe(event, &names))
        }
    };
    // Even with `-n 0`, following needs to know the newest event.
    let events = newest(project.log_dir(), arguments.lines.max(1), None)?;
    for event in events.iter().take(arguments.lines).rev() {
        print(event)?;
    }
    if !arguments.follow {
        return Ok(());
    }
    let mut last = events.into_iter().next();
    loop {
        std::thread::sleep(POLL_INTERVAL);
        let events = newest(project.log_dir(), usize::MAX, last.as_ref())?;
        for event in events.into_iter().rev() {
            print(&event)?;
            last = Some(event);
        }
    }
}

/// Up to `limit` events after `known`, newest first. Looking back for a known event, instead of
/// holding a file open, also works across rotations.
fn newest(folder: &Path, limit: usize, known: Option<&Value>) -> Result<Vec<Value>, Error> {
    let (mut events, mut cursor) = (Vec::new(), None);
    loop {
        let query =
            Query { limit: PAGE_EVENTS, max_bytes: usize::MAX, cursor, action: None, since: None };
        let page = match read::newest(&Source::Own(folder), &query) {
            Ok(page) => page,
            // Retention has deleted the older files meanwhile.
            Err(read::Error::StaleCursor) => return Ok(events),
            Err(read::Error::Io(error)) => {
                return Err(Diagnostic::unreadable(folder, &error).into());
            }
        };
        for event in page.events {
            if events.len() == limit || Some(&event) == known {
                return Ok(events);
            }
            events.push(event);
        }
        let Some(next) = page.next else { return Ok(events) };
        cursor = Some(next);
    }
}

fn describe(event: &Value, names: &ClientNames) -> String {
    let text = |key: &str| event[key].as_str().unwrap_or_default();
    let mut words = vec![text("ts").to_owned(), text("action").to_owned()];
    for (key, value) in event.as_object().into_iter().flatten() {
        if key == "client_id" {
            words.push(format!("client={}", names.name_of(text(key))));
        } else if !OMITTED_FIELDS.contains(&key.as_str()) && value != "" {
            words.push(format!("{key}={}", yaml::inline(value)));
        }
    }
    text::escape_controls(&words.join(" ")).into_owned()
}
