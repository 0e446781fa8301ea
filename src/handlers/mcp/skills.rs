//! The MCP Skills extension: each skill with a manifest of its files.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::files;
use crate::catalog::skills::{ENTRY_FILE, Skill, Skills};
use crate::error::CallError;
use crate::gates::Admitted;
use crate::handlers::get_skill::lookup;
use crate::handlers::{Answer, Context};
use crate::platform::clock::Moment;
use crate::settings::Project;

pub fn list(context: &mut Context, call: &mut Admitted) -> Result<Answer, CallError> {
    let skills = context.catalog.wait_for(|view| view.skills());
    super::paged(call, "skills", skills.all(), |skill| {
        entry(&context.project, &skills, skill, call.now()).ok()
    })
}

pub fn get(context: &mut Context, call: &mut Admitted) -> Result<Answer, CallError> {
    let skills = context.catalog.wait_for(|view| view.skills_now());
    let uri = call.text("uri").unwrap_or_default();
    let target = files::resolve(&skills, uri)?;
    if target.path != ENTRY_FILE {
        return Err(lookup::missing(uri, &format!("A skill's URI ends with /{ENTRY_FILE}.")));
    }
    let entry = entry(&context.project, &skills, target.skill, call.now())?;
    call.concerns("skill", &target.skill.id);
    Ok(Answer::View(json!({"skill": entry})))
}

fn entry(
    project: &Project,
    skills: &Skills,
    skill: &Skill,
    now: Moment,
) -> Result<Value, CallError> {
    let contents = lookup::open(project, skills, skill, now)?;
    let portable = files::portable(skill, &contents);
    let supporting = files::paths(&contents).skip(1).filter_map(|path| {
        // The digest is of what the URI serves, and a skill inside this one serves its own files.
        let uri = files::uri(skill, path);
        let target = files::resolve(skills, &uri).ok()?;
        let bytes = if target.skill.id == skill.id {
            contents.read_file(path).ok()?
        } else {
            target.read(project, skills, now).ok()?
        };
        Some(resource(&uri, &bytes))
    });
    let uri = files::uri(skill, ENTRY_FILE);
    let resources: Value =
        [resource(&uri, portable.text.as_bytes())].into_iter().chain(supporting).collect();
    Ok(json!({"uri": uri, "frontmatter": portable.fields, "resources": resources}))
}

fn resource(uri: &str, bytes: &[u8]) -> Value {
    let digest = format!("sha256:{}", hex::encode(Sha256::digest(bytes)));
    json!({"uri": uri, "digest": digest, "size": bytes.len()})
}
