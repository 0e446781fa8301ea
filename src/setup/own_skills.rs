//! What `init` does about the skills that an IDE loads by itself.

use std::path::Path;

use super::Request;
use crate::error::Diagnostic;
use crate::settings::edit::EditTransaction;
use crate::settings::edit::set::set;
use crate::settings::{Layer, Settings};

const EXCLUSIVE: [&str; 3] = ["skillgate", "skills", "exclusive"];

/// Installs each IDE's check of its own skills. In a project that is exclusive, or is to be, it also
/// turns the IDE's own list off.
pub(super) fn install(
    request: &Request<'_>,
    edit: &mut EditTransaction<'_>,
) -> Result<Vec<Diagnostic>, Diagnostic> {
    let mut warnings = Vec::new();
    if request.is_exclusive {
        warnings = set(edit, Layer::Team, &EXCLUSIVE, &true.into())?;
    }
    let is_exclusive = request.is_exclusive || is_exclusive(&edit.settings()?);
    for own in request.hosts.iter().filter_map(|host| host.own_skills) {
        own.guard.install(edit)?;
        if let Some(switch) = own.list_switch.as_ref().filter(|_| is_exclusive) {
            (switch.turn_off)(edit)?;
        }
    }
    Ok(warnings)
}

/// Says which lists are off, and what goes with them.
pub fn lists_turned_off(request: &Request<'_>, root: &Path, settings: &Settings) -> Vec<String> {
    let hosts = request.hosts.iter().filter(|_| is_exclusive(settings));
    let mut lines: Vec<String> = hosts
        .filter_map(|host| {
            let switch = host.list_switch()?;
            let (title, file) = (host.title, switch.file_in(root)?);
            Some(format!("{title} lists no skills by itself, as {file} has {}", switch.setting))
        })
        .collect();
    if !lines.is_empty() {
        lines.push(
            "this covers personal skills too, and plugins' and built-in ones. To have yours served, \
             run `skillgate settings set skillgate.skills.personal true --layer local`"
                .to_owned(),
        );
    }
    lines
}

/// A warning for each IDE whose list should be off, and can't be.
pub fn without_switch(request: &Request<'_>, settings: &Settings) -> impl Iterator<Item = String> {
    let hosts = request.hosts.iter().filter(|host| {
        is_exclusive(settings) && host.own_skills.is_some() && host.list_switch().is_none()
    });
    hosts.map(|host| {
        format!("{} has no setting for --exclusive, so it still lists its own skills", host.title)
    })
}

fn is_exclusive(settings: &Settings) -> bool {
    settings.policy.skillgate.skills.exclusive
}
