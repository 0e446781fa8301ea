//! `skillgate list`, `search`, `show` and `suggest`: the skills as the IDE's client gets them.

use std::io::{self, Read};

use clap::Args;
use serde_json::{Value, json};

use super::call::Caller;
use super::console;
use super::context::Context;
use super::error::{Error, Outcome};
use crate::document;
use crate::gates::Audience;
use crate::handlers::registry::{self, Method};
use crate::hosts::{self, Host};
use crate::platform::env;
use crate::util::text;

pub const SUGGEST_EXAMPLES: &str = "\
Examples:
  skillgate suggest 'our landing page takes ten seconds to load'
  skillgate suggest --explain 'why did that fail?'
  skillgate suggest - < prompt.txt";

/// How much of a description fits a line of the list.
const DESCRIPTION_BYTES: usize = 100;
const MAX_PROMPT_BYTES: u64 = 64 << 20;

#[derive(Args)]
pub struct ListArgs {
    /// Print the result, or the error, as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct SearchArgs {
    /// What to look for
    #[arg(required = true)]
    words: Vec<String>,
    /// Show this many skills, weak matches too
    #[arg(long, value_name = "N")]
    limit: Option<u16>,
    /// Print the result, or the error, as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct ShowArgs {
    /// The skill's id or slug
    id: String,
    /// Show this supporting file of the skill
    #[arg(long, value_name = "PATH")]
    file: Option<String>,
    /// Print the result, or the error, as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct SuggestArgs {
    /// What a person would type, or `-` to read it from standard input
    #[arg(required = true)]
    prompt: Vec<String>,
    /// Show the words that counted, and the runners-up
    #[arg(long)]
    explain: bool,
    /// Print the result, or the error, as JSON
    #[arg(long)]
    json: bool,
}

pub fn list(arguments: &ListArgs, context: &Context) -> Outcome {
    let mut caller = as_ide(context, arguments.json)?;
    let mut all = caller.ask(tool("list_skills"), json!({}))?;
    let mut skills = rows_of(&mut all);
    while all["next_cursor"] != "" {
        let mut page = caller.ask(tool("list_skills"), json!({"cursor": all["next_cursor"]}))?;
        skills.extend(rows_of(&mut page));
        all["next_cursor"] = page["next_cursor"].take();
    }
    let summary = text::count(skills.len(), "skill");
    if arguments.json {
        (all["skills"], all["summary"]) = (skills.into(), summary.into());
        all["next_actions"] = json!([]);
        return Ok(context.console.json(&all)?);
    }
    for warning in document::names(&all["warnings"]) {
        context.console.warn(warning);
    }
    let row = |skill: &Value| {
        let field = |key: &str| skill[key].as_str().unwrap_or_default();
        let mark = if skill["model_invocable"] == true { "" } else { "(slash command only) " };
        let description = field("description").split_whitespace().collect::<Vec<_>>().join(" ");
        [field("id").to_owned(), format!("{mark}{}", text::clip(&description, DESCRIPTION_BYTES))]
    };
    if !skills.is_empty() {
        context.console.say(console::table(["ID", "DESCRIPTION"], skills.iter().map(row)))?;
    }
    Ok(context.console.say(summary)?)
}

pub fn search(arguments: &SearchArgs, context: &Context) -> Outcome {
    let fields = json!({"query": arguments.words.join(" "), "limit": arguments.limit});
    as_ide(context, arguments.json)?.call_and_print(tool("list_skills"), fields, Audience::Model)
}

pub fn show(arguments: &ShowArgs, context: &Context) -> Outcome {
    let fields = json!({"slug": arguments.id, "file": arguments.file});
    as_ide(context, arguments.json)?.call_and_print(tool("get_skill"), fields, Audience::Person)
}

pub fn suggest(arguments: &SuggestArgs, context: &Context) -> Outcome {
    let mut prompt = arguments.prompt.join(" ");
    if prompt == "-" {
        let mut bytes = Vec::new();
        io::stdin().take(MAX_PROMPT_BYTES).read_to_end(&mut bytes)?;
        prompt = String::from_utf8_lossy(&bytes).into_owned();
    }
    let audience = if arguments.explain { Audience::Author } else { Audience::Person };
    let mut caller = as_ide(context, arguments.json)?;
    if !caller.settings().policy.skillgate.suggest.enabled {
        context
            .console
            .warn("your IDE gets none of this, since `skillgate.suggest.enabled` is false");
    }
    caller.call_and_print(tool("list_skills"), json!({"prompt": prompt}), audience)
}

/// Without `--client`, this is the client that the entry of one of the project's IDEs names. If the
/// project has only one IDE, that one's own switches count too.
fn as_ide(context: &Context, prints_json: bool) -> Result<Caller<'_>, Error> {
    let mut project = context.project()?;
    let root = project.root.as_deref().filter(|_| project.client.is_none());
    let with_entry = |host: &&'static Host| Some((*host, host.installed(root?).ok()??));
    let entries: Vec<_> = hosts::ALL.iter().filter_map(with_entry).collect();
    let mut clients = entries.iter().filter_map(|(_, entry)| entry.option("--client", env::CLIENT));
    // The IDE fills in a variable, and we can't know with what.
    project.client = project.client.or(clients.find(|name| !name.contains('$')));
    let mut caller = Caller::start(project, context, prints_json)?;
    if let [(host, _)] = entries[..] {
        caller.host_name = host.client_name;
    }
    Ok(caller)
}

fn tool(name: &str) -> &'static Method {
    registry::find_tool(name).expect("the registry has the tools for skills")
}

fn rows_of(page: &mut Value) -> Vec<Value> {
    page["skills"].as_array_mut().map(std::mem::take).unwrap_or_default()
}
