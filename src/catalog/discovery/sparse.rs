//! The committed skills and agents that a sparse checkout leaves out.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

use super::draft::Draft;
use super::skill_ids;
use super::wanted::{Content, Wanted};
use crate::catalog::skills::ENTRY_FILE;
use crate::catalog::{agents, commands};
use crate::error::Diagnostic;
use crate::git::sparse::{Entry, Sparse};
use crate::hosts::folders;
use crate::platform::path::PathExt;
use crate::project::Project;
use crate::settings::{Settings, SkillNames};
use crate::util::text;

/// The warnings name only the place that is searched, such as `.claude/skills`. A skill's own name
/// may be hidden from the client.
pub fn report(draft: &mut Draft, project: &Project, settings: &Settings) {
    let Some(root) = &project.root else { return };
    let Some(sparse) = Sparse::containing(root) else { return };
    draft.look_at(&sparse.index_file());
    let places = places(draft, root, project, settings);
    let mut pathspecs = Vec::new();
    for (_, glob) in &places {
        pathspecs.extend([format!(":(glob){glob}"), format!(":(glob){glob}/**")]);
    }
    let files = match sparse.entries(root, &pathspecs) {
        Ok(files) => files,
        Err(error) => {
            let message = format!("is a sparse checkout, which may leave skills out, and {error}");
            let fix = "see that `git status` works there";
            return draft.report_for_all(Diagnostic::new(Path::new("."), message, fix));
        }
    };
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let mut reported = BTreeSet::new();
    let is_skill = |file: &Entry| file.path.ends_with(ENTRY_FILE);
    let mut checked_out = HashMap::<&str, Vec<&Path>>::new();
    for file in files.iter().filter(|file| !file.is_left_out && is_skill(file)) {
        checked_out.entry(&file.object).or_default().extend(file.path.parent());
    }
    for (content, glob) in &places {
        let Ok(pattern) = Pattern::new(glob) else { continue };
        for file in files.iter().filter(|file| file.is_left_out) {
            let below = file.path.strip_prefix(root).unwrap_or(&file.path);
            let is_place = |above: &&Path| pattern.matches_with(&above.text(), options);
            let Some(place) = below.ancestors().find(is_place) else { continue };
            for copy in checked_out.get(&*file.object).into_iter().flatten() {
                let names = names_for_rules(draft, &file.path, below, place);
                draft.layout.left_out_copies.entry(copy.into()).or_default().push(names);
            }
            let folder = root.join(fixed_start(glob, place));
            let message = format!("the sparse checkout leaves out committed {}", content.key());
            let warning = Diagnostic::new(&folder, message, sparse.fix(&folder));
            if reported.insert((content.key(), folder)) {
                draft.report(*content, warning.clone());
            }
            draft.layout.boundary.left_out.entry(file.path.clone()).or_insert(warning);
        }
    }
}

/// What a full checkout might call the skill with this `file`, which is `below` the root in `place`.
/// Any folder above it may be that of a plugin, a module or a domain, and so start its id.
fn names_for_rules(draft: &Draft, file: &Path, below: &Path, place: &Path) -> SkillNames {
    let folder = below.parent().unwrap_or(below);
    let slug = folder.file_name().unwrap_or_default().to_string_lossy();
    let path = folder.strip_prefix(place).unwrap_or(folder).text();
    let mut plugins = draft.layout.plugins();
    plugins.retain(|plugin| file.starts_with(&plugin.root));
    let mut names = skill_ids::names_for_rules(&slug, &slug, Some(&path), &plugins);
    for above in folder.parent().into_iter().flatten() {
        names.other.push(text::fold(&format!("{}/{slug}", above.to_string_lossy())));
    }
    names
}

/// Globs from the root for the places that a full checkout would be searched in.
fn places(
    draft: &Draft,
    root: &Path,
    project: &Project,
    settings: &Settings,
) -> Vec<(Content, String)> {
    let usual = folders::PRIMARY_SKILLS.into_iter();
    let mut places: Vec<_> = usual.map(|folder| (Content::Skills, folder.to_owned())).collect();
    places.extend(agents::places::usual_places().map(|place| (Content::Agents, place.to_owned())));
    places.push((Content::Commands, commands::PROJECT_FOLDER.to_owned()));
    let mut add = |content, path: &Path, is_glob: bool| {
        if let Ok(below) = path.strip_prefix(root)
            && below.file_name().is_some()
            && below.stays_below()
        {
            let text = below.text();
            places
                .push((content, if is_glob { text.into_owned() } else { Pattern::escape(&text) }));
        }
    };
    for content in [Content::Skills, Content::Agents, Content::Commands] {
        add(content, &root.join("plugins/*").join(content.key()), true);
        for wanted in Wanted::from_settings(content, project, settings) {
            add(content, &wanted.path(), wanted.is_glob());
        }
    }
    for folder in &draft.layout.folders {
        add(Content::Skills, &folder.resolved, false);
    }
    for (content, path) in &draft.missing {
        add(*content, path, false);
    }
    for place in &draft.layout.agents {
        add(Content::Agents, &place.resolved, false);
    }
    for place in &draft.layout.commands {
        add(Content::Commands, &place.resolved, false);
    }
    if settings.get("modules.enabled").is_some_and(|enabled| *enabled == true) {
        let inner = settings.get("modules.agent_folder").and_then(|it| it.as_str());
        for folder in settings.names("modules.root_paths") {
            let skills = root.join(folder).join("*").join(inner.unwrap_or_default()).join("skills");
            add(Content::Skills, &skills, true);
        }
    }
    let mut seen = BTreeSet::new();
    places.retain(|(content, glob)| seen.insert((content.key(), glob.clone())));
    places
}

/// The folder to check out for `place`, which `glob` matched: its start, up to the first wildcard.
fn fixed_start(glob: &str, place: &Path) -> PathBuf {
    let fixed = glob.split('/').take_while(|part| !part.contains(['*', '?'])).count();
    let start: PathBuf = place.iter().take(fixed.max(1)).collect();
    let is_file = start.extension().is_some_and(|it| it == "md" || it == "toml");
    match start.parent() {
        Some(folder) if is_file && folder.file_name().is_some() => folder.to_owned(),
        _ => start,
    }
}
