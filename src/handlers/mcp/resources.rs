//! Skills and their files as MCP resources.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::files::{self, Target};
use super::project;
use crate::catalog::skills::{ENTRY_FILE, Skill};
use crate::error::CallError;
use crate::gates::Admitted;
use crate::handlers::get_skill::lookup;
use crate::handlers::{Answer, Context};

const BINARY: &str = "application/octet-stream";

enum Row<'a> {
    Skill(&'a Skill),
    Project(&'static project::Resource),
}

pub fn list(context: &mut Context, call: &mut Admitted) -> Result<Answer, CallError> {
    let skills = call.may("list_skills").then(|| context.catalog.wait_for(|view| view.skills()));
    let own = project::resources(context).filter(|_| call.may("server.capabilities"));
    let rows = skills.iter().flat_map(|skills| skills.all()).map(Row::Skill);
    let rows: Vec<Row<'_>> = own.map(Row::Project).chain(rows).collect();
    super::paged(call, "resources", &rows, |row| {
        Some(match row {
            Row::Project(resource) => resource.listing(),
            Row::Skill(skill) => json!({
                "uri": files::uri(skill, ENTRY_FILE),
                "name": files::name(skill),
                "description": skill.header.description,
                "mimeType": "text/markdown",
            }),
        })
    })
}

pub fn templates(_: &mut Context, call: &mut Admitted) -> Result<Answer, CallError> {
    let description = "A file of a skill. `SKILL.md` holds its instructions.";
    let template =
        json!({"uriTemplate": files::TEMPLATE, "name": "skill-file", "description": description});
    super::paged(call, "resourceTemplates", &[template], |template| Some(template.clone()))
}

pub fn read(context: &mut Context, call: &mut Admitted) -> Result<Answer, CallError> {
    let skills = context.catalog.wait_for(|view| view.skills());
    let uri = call.text("uri").unwrap_or_default().to_owned();
    let target = files::resolve(&skills, &uri)?;
    call.concerns("skill", &target.skill.id);
    let bytes = target.read(&context.project, &skills, call.now())?;

    let (key, usual_type, content) = match crate::util::text::from_file(bytes) {
        Ok(text) if !text.contains('\0') => ("text", "text/plain", text),
        Ok(text) => ("blob", BINARY, BASE64_STANDARD.encode(text)),
        Err(bytes) => ("blob", BINARY, BASE64_STANDARD.encode(bytes)),
    };
    let mut body = json!({"contents": [{"uri": uri, "mimeType": files::media_type(&target.path).unwrap_or(usual_type)}]});
    body["contents"][0][key] = content.into();
    Ok(Answer::View(body))
}

pub fn directory(context: &mut Context, call: &mut Admitted) -> Result<Answer, CallError> {
    let skills = context.catalog.wait_for(|view| view.skills());
    let uri = call.text("uri").unwrap_or_default();
    let Target { skill, path } = files::resolve(&skills, uri)?;
    let contents = lookup::open(&context.project, &skills, skill, call.now())?;
    let folder = if path.is_empty() { path } else { path + "/" };

    let below = files::paths(&contents).filter_map(|path| path.strip_prefix(&folder));
    let children: BTreeMap<&str, Option<&str>> = below
        .map(|path| match path.split_once('/') {
            Some((name, _)) => (name, Some("inode/directory")),
            None => (path, files::media_type(path)),
        })
        .collect();
    if children.is_empty() {
        return Err(lookup::missing(uri, "That is no folder of a skill."));
    }
    super::paged(call, "resources", &Vec::from_iter(children), |(name, media_type)| {
        let mut child = json!({"uri": files::uri(skill, &format!("{folder}{name}")), "name": name});
        if let Some(media_type) = media_type {
            child["mimeType"] = Value::from(*media_type);
        }
        Some(child)
    })
}
