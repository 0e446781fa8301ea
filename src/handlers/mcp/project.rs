//! The `skillgate://` resources: the project's settings, modules and linked projects.

use serde_json::{Map, Value, json};

use crate::error::{CallError, ErrorKind};
use crate::gates::{Admitted, Trust};
use crate::handlers::{Answer, Context};
use crate::settings::{self, linked, modules};
use crate::util::redact;

pub const SCHEME: &str = "skillgate://";

pub struct Resource {
    name: &'static str,
    description: &'static str,
    /// Whether it tells of this machine beyond the project, and so stays on it.
    is_local: bool,
    content: fn(&Context) -> Value,
}

static RESOURCES: [Resource; 3] = [
    Resource {
        name: "settings",
        description: "The sections of the project's settings that it shares with agents.",
        is_local: false,
        content: shared_settings,
    },
    Resource {
        name: "modules",
        description: "The project's modules, with their namespaces and agent folders.",
        is_local: false,
        content: |context| json!({"modules": modules::list(&context.project, &context.settings).0}),
    },
    Resource {
        name: "linked-projects",
        description: "Sibling repositories that a change here may affect.",
        is_local: true,
        content: |context| json!({linked::KEY: linked::siblings(&context.project, &context.settings).0}),
    },
];

pub fn resources(context: &Context) -> impl Iterator<Item = &'static Resource> + use<> {
    let is_local = context.trust == Trust::Launcher;
    RESOURCES.iter().filter(move |resource| is_local || !resource.is_local)
}

pub fn read(context: &mut Context, call: &mut Admitted) -> Result<Answer, CallError> {
    let uri = call.text("uri").unwrap_or_default();
    let text = text(context, uri).ok_or_else(|| {
        CallError::not_found(
            ErrorKind::ResourceNotFound,
            uri,
            "`resources/list` has the resources.",
        )
    })?;
    Ok(Answer::View(
        json!({"contents": [{"uri": uri, "mimeType": "application/json", "text": text}]}),
    ))
}

pub fn text(context: &Context, uri: &str) -> Option<String> {
    let resource =
        resources(context).find(|resource| uri.strip_prefix(SCHEME) == Some(resource.name))?;
    Some(format!("{:#}", (resource.content)(context)))
}

impl Resource {
    pub fn listing(&self) -> Value {
        json!({
            "uri": format!("{SCHEME}{}", self.name),
            "name": self.name,
            "description": self.description,
            "mimeType": "application/json",
        })
    }
}

fn shared_settings(context: &Context) -> Value {
    let mut shared = Value::Object(Map::new());
    for section in &context.settings.policy.skillgate.shared_settings {
        let path = settings::split(section);
        let is_withheld = path[0] == linked::KEY && context.trust != Trust::Launcher;
        if let Some(value) = context.settings.get(section).filter(|_| !is_withheld) {
            *path.iter().fold(&mut shared, |map, key| &mut map[key]) = value.clone();
        }
    }
    redact::value(&mut shared);
    shared
}
