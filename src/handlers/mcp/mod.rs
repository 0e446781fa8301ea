//! The catalog in the shapes that MCP defines: skills, resources, prompts and completions. Each is
//! an operation behind the same gates as a handler.

pub mod changes;
mod completion;
mod files;
mod instructions;
mod project;
mod prompts;
mod resources;
mod skills;

use serde_json::{Value, json};

pub use self::instructions::instructions;
use crate::error::CallError;
use crate::gates::rate_limit::RateClass;
use crate::gates::schema::{Schema, schema};
use crate::gates::{Admitted, Terms};
use crate::handlers::{Answer, Context, Operation, page};

const LIST: Schema = schema!("schemas/methods/list.params.json");
const URI: Schema = schema!("schemas/methods/uri.params.json");
const PROMPT: Schema = schema!("schemas/methods/prompt.params.json");
const COMPLETE: Schema = schema!("schemas/methods/complete.params.json");

pub struct View {
    operation: Operation,
    /// For a list, the key of its rows.
    pub list_key: Option<&'static str>,
    pub is_cacheable: bool,
}

static VIEWS: [View; 9] = [
    list("skills", operation("skills/list", &["list_skills"], LIST, skills::list)),
    cacheable(operation("skills/get", &["list_skills"], URI, skills::get)),
    list(
        "resources",
        operation("resources/list", &["list_skills", "server.capabilities"], LIST, resources::list),
    ),
    list(
        "resourceTemplates",
        operation("resources/templates/list", &["list_skills"], LIST, resources::templates),
    ),
    cacheable(operation("resources/read", &["get_skill"], URI, resources::read)),
    cacheable(operation("resources/directory/read", &["list_skills"], URI, resources::directory)),
    list(
        "prompts",
        operation("prompts/list", &["list_skills", "list_agents"], LIST, prompts::list),
    ),
    plain(operation("prompts/get", &["get_skill"], PROMPT, prompts::get)),
    plain(operation("completion/complete", &["list_skills"], COMPLETE, completion::complete)),
];

static READ_PROJECT: Operation =
    operation("resources/read", &["server.capabilities"], URI, project::read);

pub fn find(method: &str) -> Option<&'static View> {
    VIEWS.iter().find(|view| view.name() == method)
}

impl View {
    pub fn name(&self) -> &'static str {
        self.operation.terms.name
    }

    /// The `skillgate://` resources are read by the same method as skills, under another ACL entry.
    pub fn operation(&'static self, params: &Value) -> &'static Operation {
        let is_project = params["uri"].as_str().is_some_and(|uri| uri.starts_with(project::SCHEME));
        if is_project && self.name() == READ_PROJECT.terms.name {
            &READ_PROJECT
        } else {
            &self.operation
        }
    }
}

const fn operation(
    name: &'static str,
    permissions: &'static [&'static str],
    schema: Schema,
    run: fn(&mut Context, &mut Admitted) -> Result<Answer, CallError>,
) -> Operation {
    let subjects = &[("uri", "uri"), ("name", "prompt_name")];
    let terms =
        Terms { name, permissions, is_public: false, class: RateClass::Readonly, schema, subjects };
    Operation { terms, run }
}

const fn list(key: &'static str, operation: Operation) -> View {
    View { operation, list_key: Some(key), is_cacheable: true }
}

const fn cacheable(operation: Operation) -> View {
    View { operation, list_key: None, is_cacheable: true }
}

const fn plain(operation: Operation) -> View {
    View { operation, list_key: None, is_cacheable: false }
}

/// The page of `all` that the call's cursor asks for, with each row that `show` can make.
fn paged<Row>(
    call: &Admitted,
    key: &str,
    all: &[Row],
    show: impl FnMut(&Row) -> Option<Value>,
) -> Result<Answer, CallError> {
    // Clients give up after 100 pages, and each page is a call under the rate limit.
    let size = all.len().div_ceil(50).max(1_000);
    let start = page::start(call)?.min(all.len());
    let end = all.len().min(start + size);
    let mut body = json!({});
    body[key] = all[start..end].iter().filter_map(show).collect();
    if end < all.len() {
        body["nextCursor"] = end.to_string().into();
    }
    Ok(Answer::View(body))
}
