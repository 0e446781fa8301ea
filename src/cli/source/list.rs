//! `skillgate source list`.

use std::collections::BTreeSet;

use clap::Args;
use serde::Serialize;

use super::save::Snapshot;
use super::show;
use crate::cli::context::Context;
use crate::cli::error::Outcome;
use crate::cli::table::table;
use crate::platform::path::PathExt;
use crate::project::Project;
use crate::sources::url::Url;
use crate::sources::{LockedSource, PinnedSource, Pins, disagreement, folder};

pub const NO_SOURCES: &str = "There are no sources. `skillgate source add` pins one.";

#[derive(Args)]
pub struct SourceListArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct SourceRow<'a> {
    name: &'a str,
    /// `None` if it is no valid URL, which may hold anything.
    url: Option<String>,
    #[serde(rename = "ref")]
    reference: Option<&'a str>,
    include: &'a [String],
    commit: Option<&'a str>,
    status: &'static str,
    folder: Option<String>,
    skills: Vec<Item<'a>>,
    agents: Vec<Item<'a>>,
}

#[derive(Serialize)]
struct Item<'a> {
    name: &'a str,
    path: &'a str,
    digest: &'a str,
}

pub fn run(arguments: &SourceListArgs, project: &Project, context: &Context) -> Outcome {
    let snapshot = Snapshot::read(project, context)?;
    let pins = Pins::of_lock(snapshot.lock.clone(), project, &snapshot.settings);
    for diagnostic in &pins.diagnostics {
        context.console.warn(project.with_relative_path(diagnostic));
    }
    let specs = &snapshot.settings.policy.skillgate.sources;
    let names: BTreeSet<&String> = specs.keys().chain(snapshot.lock.sources.keys()).collect();
    let mut rows = Vec::new();
    for name in names {
        let pinned = pins.sources.iter().find(|source| source.name == *name);
        rows.push(SourceRow::new(name, pinned, &snapshot));
    }
    if arguments.json {
        return Ok(context.console.json(&rows)?);
    }
    if rows.is_empty() {
        return Ok(context.console.say(NO_SOURCES)?);
    }
    let headings = ["NAME", "STATUS", "REF", "COMMIT", "SKILLS", "AGENTS", "URL"];
    Ok(context.console.say(table(headings, rows.iter().map(SourceRow::cells)))?)
}

impl<'a> SourceRow<'a> {
    fn new(name: &'a str, pinned: Option<&PinnedSource>, snapshot: &'a Snapshot) -> Self {
        let (spec, locked) = (snapshot.spec(name), snapshot.lock.sources.get(name));
        let (url, reference, include) = match (spec, locked) {
            (Some(spec), _) => (&*spec.url, spec.reference.as_deref(), &spec.include[..]),
            (None, Some(it)) => (&*it.url, it.reference.as_deref(), &it.include[..]),
            (None, None) => ("", None, &[][..]),
        };
        let synced = pinned.and_then(|pinned| pinned.folder.as_ref());
        let status = match (pinned, synced) {
            (Some(it), Some(path)) if folder::differences(path, &it.locked).is_empty() => "synced",
            (Some(_), Some(_)) => "modified",
            (Some(_), None) => "not_synced",
            _ if spec.is_some_and(|spec| disagreement(spec, locked).is_none()) => "not_allowed",
            _ => "lock_differs",
        };
        let (skills, agents) = locked.map(items).unwrap_or_default();
        Self {
            name,
            url: Url::parse(url).ok().map(|url| url.to_string()),
            reference,
            include,
            commit: locked.map(|locked| &*locked.commit),
            status,
            folder: synced.map(|path| path.text().into_owned()),
            skills,
            agents,
        }
    }

    fn cells(&self) -> [String; 7] {
        [
            self.name.to_owned(),
            self.status.replace('_', " "),
            self.reference.unwrap_or("-").to_owned(),
            self.commit.map_or("-", show::short).to_owned(),
            self.skills.len().to_string(),
            self.agents.len().to_string(),
            self.url.as_deref().unwrap_or("-").to_owned(),
        ]
    }
}

fn items(locked: &LockedSource) -> (Vec<Item<'_>>, Vec<Item<'_>>) {
    let skills =
        locked.skills.iter().map(|(name, it)| Item { name, path: &it.path, digest: &it.digest });
    let agents =
        locked.agents.iter().map(|(name, it)| Item { name, path: &it.path, digest: &it.digest });
    (skills.collect(), agents.collect())
}
