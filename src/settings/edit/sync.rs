//! Adding the keys of a template that a file lacks.

use std::path::Path;

use super::set::{is_user_key, lock_against};
use super::{Comments, Draft, Edit, flat};
use crate::document;
use crate::error::Diagnostic;
use crate::settings::{Layer, Settings};

/// Some tools park the keys that they don't know under this one, and do so again on each run.
const WRAPPER: &str = "_user";

pub fn built_in_template(layer: Layer) -> Result<Draft, Diagnostic> {
    let text = match layer {
        Layer::User => include_str!("../../../config/templates/user.yml"),
        Layer::Team => include_str!("../../../config/templates/team.yml"),
        _ => include_str!("../../../config/templates/developer.yml"),
    };
    Draft::parse(Path::new("(built in).yml"), text)
}

/// Brings the file of `layer` up to `template`, and returns warnings about keys left out.
pub fn sync(
    edit: &mut Edit<'_>,
    layer: Layer,
    template: &Draft,
) -> Result<Vec<Diagnostic>, Diagnostic> {
    flat::check_absent(edit.project())?;
    let mut draft = edit.open(&edit.file_of(layer))?;
    heal(&mut draft, template)?;

    let settings = edit.settings()?;
    let (mut wanted, mut warnings) = (template.clone(), Vec::new());
    for (path, _) in document::leaves(template.value()) {
        if draft.has_room_for(&path)
            && let Some(warning) = objection(&settings, layer, &draft, &path)
        {
            wanted.prune(&path, Comments::Go)?;
            warnings.push(warning);
        }
    }
    if draft.contents().is_empty() && wanted.path().extension() == draft.path().extension() {
        edit.write(draft.path(), wanted.contents())?;
    } else {
        add_missing(&mut draft, &wanted, &[])?;
        edit.save(&draft)?;
    }
    edit.settings().map(|_| warnings)
}

/// Copies what `draft` lacks of `section` in `source`, each key after its earlier siblings.
pub(super) fn add_missing(
    draft: &mut Draft,
    source: &Draft,
    section: &[&str],
) -> Result<(), Diagnostic> {
    let keys = source.keys(section);
    for (index, key) in keys.iter().enumerate() {
        let path = [section, &[key]].concat();
        if draft.has_room_for(&path) {
            let after = draft.keys(section).into_iter().rfind(|own| keys[..index].contains(own));
            draft.copy(source, &path, &path, after.map(str::to_owned).as_deref())?;
        } else {
            add_missing(draft, source, &path)?;
        }
    }
    Ok(())
}

/// Why a template's default must not be written: it wouldn't count, or would undo a choice.
fn objection(
    settings: &Settings,
    layer: Layer,
    draft: &Draft,
    path: &[&str],
) -> Option<Diagnostic> {
    let left_out = |cause: &str| format!("`{}` was left out, since {cause}", path.join("."));
    let is_chosen_below = settings
        .origin(path)
        .is_some_and(|(source, _)| (Layer::User..=layer).contains(&source.layer));
    if layer == Layer::User && !is_user_key(path) {
        let message = left_out("the user layer can't set it");
        Some(Diagnostic::new(draft.path(), message, "sync another layer for it"))
    } else if lock_against(settings, layer, path).is_some() {
        Some(settings.problem(
            &["locked_keys"],
            left_out("it is locked"),
            "the team's value counts",
        ))
    } else if is_chosen_below {
        let message = left_out("the template's default would override this value");
        Some(settings.problem(path, message, "use `settings set` to override it"))
    } else {
        None
    }
}

/// Moves each wrapped key to its place in the template, or else directly under one wrapper.
fn heal(draft: &mut Draft, template: &Draft) -> Result<(), Diagnostic> {
    let original = draft.clone();
    for (path, value) in document::leaves(original.value()) {
        let wrappers = path.iter().take_while(|key| **key == WRAPPER).count();
        if wrappers == 0 || wrappers == path.len() {
            continue;
        }
        let (home, parked) = (&path[wrappers..], &path[wrappers - 1..]);
        let comments = if template.get(home).is_some() && draft.has_room_for(home) {
            draft.copy(&original, &path, home, None)?
        } else if draft.has_room_for(parked) {
            draft.copy(&original, &path, parked, None)?
        } else if wrappers > 1 && draft.get(parked) == Some(value) {
            Comments::Stay
        } else {
            continue;
        };
        draft.prune(&path, comments)?;
    }
    Ok(())
}
