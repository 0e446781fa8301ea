//! `skillgate audit verify`.

use clap::Args;

use super::progress::with_progress;
use crate::audit::verify::verify;
use crate::cli::console::Colour;
use crate::cli::context::Context;
use crate::cli::error::{Error, Outcome};
use crate::platform::path::PathExt;
use crate::util::text;

pub const EXAMPLES: &str = "\
Examples:
  skillgate audit verify
  skillgate audit verify --head \"$(cat last-head.txt)\"";

#[derive(Args)]
pub struct AuditVerifyArgs {
    /// A head printed earlier and kept elsewhere. Only this shows that the end was cut off
    #[arg(long, value_name = "HMAC")]
    head: Option<String>,
}

pub fn run(arguments: &AuditVerifyArgs, context: &Context) -> Outcome {
    let head = arguments.head.as_deref().map(str::trim);
    if head.is_some_and(|head| head.len() != 64 || hex::decode(head).is_err()) {
        return Err(Error::usage("--head must be the 64 hex digits that `audit verify` printed"));
    }
    let folder = context.locate()?.log_dir().to_owned();
    let summary = with_progress(&folder, |progress| verify(&folder, head, progress))?;
    for torn in &summary.torn {
        context.console.warn(torn);
    }
    let Some(head) = summary.head else {
        return Ok(context.console.say(format_args!("There is no log in {}", folder.text()))?);
    };
    let (events, files) = (summary.events, text::count(summary.files, "file"));
    let noun = if events == 1 { "event" } else { "events" };
    let found = format_args!("{events} {noun} in {files} under {}", folder.text());
    context.console.label(Colour::Green, "intact", found)?;
    Ok(context.console.say(format_args!("head: {head}"))?)
}
