//! Recording that a host used one of the project's skills without asking the server for it.

use std::collections::BTreeSet;

use super::input::{Host, Mention};
use crate::audit::Event;
use crate::catalog::skills::{Filter, Skill, Skills};
use crate::error::CallError;
use crate::platform::path::PathExt;
use crate::spawn::context::SpawnContext;

/// A name that is no skill of the catalog is not recorded, since it may be any word of a prompt.
pub fn record_skill_use(
    host: Host,
    mentions: &[Mention],
    context: &mut SpawnContext<'_>,
) -> Result<(), CallError> {
    let skills = context.catalog.wait_for(|view| view.skills());
    let found = mentions.iter().filter_map(|mention| find(mention, &skills));
    let ids: BTreeSet<&str> = found.map(|skill| skill.id.as_str()).collect();
    let now = context.now();
    for id in ids {
        let event = Event::new("native_skill_used").with("host", host.name()).with("skill", id);
        context.log.record(&event, now)?;
    }
    Ok(())
}

fn find<'a>(mention: &Mention, skills: &'a Skills) -> Option<&'a Skill> {
    let is_in_place = |skill: &&Skill| skill.file.text().contains(&mention.place);
    let in_place = skills.with_slug(&mention.name).find(is_in_place);
    in_place.or_else(|| skills.find(&mention.name, Filter::default()).ok())
}
