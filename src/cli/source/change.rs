//! `skillgate source add`, `update` and `remove`.

use std::io;

use clap::Args;

use super::identity::{self, Earlier};
use super::pin::{self, Taken};
use super::save::{self, Change, Snapshot};
use super::show::{self, Comparison};
use super::{fetch, find, given};
use crate::cli::console::Colour;
use crate::cli::context::Context;
use crate::cli::error::{Error, Outcome};
use crate::project::Project;
use crate::settings::policy::SourceSpec;
use crate::sources::folder::Files;
use crate::sources::git::PARTIAL_CLONE;
use crate::sources::store::Store;
use crate::sources::tree::NOT_IN_CLONE;
use crate::sources::url::Url;
use crate::sources::{LockedSource, check_allowed, check_spec, names};
use crate::util::text;

#[derive(Args)]
pub struct SourceAddArgs {
    /// A Git URL, a page of a repository, GitHub's OWNER/REPO[@SKILL], or a path
    url: String,
    /// The first part of its skills' ids [default: the repository's name]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    choice: ChoiceArgs,
    #[command(flatten)]
    review: ReviewArgs,
}

#[derive(Args)]
pub struct SourceUpdateArgs {
    /// The source to update [default: all]
    name: Option<String>,
    /// Say where a skill or agent is now, or with no PATH that it is gone. May be repeated
    #[arg(long, value_name = "SLUG=PATH", requires = "name", value_parser = identity::parse_move)]
    moved: Vec<(String, String)>,
    #[command(flatten)]
    choice: ChoiceArgs,
    #[command(flatten)]
    review: ReviewArgs,
}

#[derive(Args)]
pub struct SourceRemoveArgs {
    /// The source's name
    name: String,
}

#[derive(Args)]
struct ChoiceArgs {
    /// The branch, tag or commit to follow
    #[arg(long = "ref", value_name = "REF")]
    reference: Option<String>,
    /// Take only what this matches: a name, a path or a plugin. May be repeated
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,
}

#[derive(Args)]
struct ReviewArgs {
    /// Don't ask
    #[arg(long, short)]
    yes: bool,
    /// Show what would come in, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Leave out the diffs
    #[arg(long)]
    summary: bool,
}

/// A source as it is now at its remote.
struct Proposal {
    name: String,
    spec: SourceSpec,
    taken: Taken,
}

pub fn add(arguments: &SourceAddArgs, project: &Project, context: &Context) -> Outcome {
    let address = given::parse(&arguments.url, context)?;
    let url = &address.url;
    let name = arguments.name.clone().unwrap_or_else(|| url.default_name());
    if let Err(why) = names::check_source_name(&name) {
        let name = text::quote(&name);
        return Err(Error::usage(format_args!("the name `{name}` {why}; choose one with --name")));
    }
    let before = Snapshot::read(project, context)?;
    if before.spec(&name).is_some() {
        return Err(Error::failed(format_args!(
            "there is already a source `{name}`; run `skillgate source update {name}`, or choose \
             another --name"
        )));
    }
    if url.has_credentials() {
        context.console.warn(
            "the credentials in the URL are used once and not stored; `sync` and `update` will \
             need a credential helper or an SSH key",
        );
    }
    check_allowed(url, &before.settings)?;
    let (spec, path) =
        given::spec(&address, context).map_err(|error| fetch::failure(&name, url, &error))?;
    let names_a_part = !path.is_empty() || !spec.include.is_empty();
    if names_a_part && !arguments.choice.include.is_empty() {
        return Err(Error::usage("both the address and --include say what to take; give one"));
    }
    let spec = arguments.choice.over(spec)?;
    let proposal = propose(&name, spec, url, &path, None, &before, context)?;
    review_and_save(&[proposal], &[], &arguments.review, &before, project, context)
}

pub fn update(arguments: &SourceUpdateArgs, project: &Project, context: &Context) -> Outcome {
    let before = Snapshot::read(project, context)?;
    let choice = &arguments.choice;
    let mut specs = before.settings.policy.skillgate.sources.clone();
    let mut dropped = Vec::new();
    if let Some(name) = &arguments.name {
        specs.retain(|key, _| key == name);
        if specs.is_empty() {
            return Err(unknown(name));
        }
    } else if choice.reference.is_some() || !choice.include.is_empty() {
        return Err(Error::usage("--ref and --include need the name of a source"));
    } else {
        dropped
            .extend(before.lock.sources.keys().filter(|name| !specs.contains_key(*name)).cloned());
    }
    if specs.is_empty() && dropped.is_empty() {
        return Ok(context.console.say(super::list::NO_SOURCES)?);
    }
    let mut proposals = Vec::new();
    for (name, spec) in specs {
        let url = check_spec(&name, &spec, &before.settings)
            .map_err(|diagnostic| project.with_relative_path(&diagnostic))?;
        let earlier = before.lock.sources.get(&name).map(|locked| {
            let files = Store::new(project, &context.environment).read(&name, locked);
            Earlier { locked, files, moved: &arguments.moved }
        });
        let earlier = earlier.as_ref();
        proposals.push(propose(&name, choice.over(spec)?, &url, "", earlier, &before, context)?);
    }
    review_and_save(&proposals, &dropped, &arguments.review, &before, project, context)
}

pub fn remove(arguments: &SourceRemoveArgs, project: &Project, context: &Context) -> Outcome {
    let (name, before) = (&arguments.name, Snapshot::read(project, context)?);
    // A removal that was interrupted may have left only the files.
    if before.spec(name).is_none()
        && !before.lock.sources.contains_key(name)
        && !Store::new(project, &context.environment).is_left_over(name)
    {
        return Err(unknown(name));
    }
    before.check_is_the_teams(name)?;
    save::save(&[Change { name, pinned: None }], &before, project, context)?;
    Ok(context.console.label(Colour::Green, "removed", name)?)
}

impl ChoiceArgs {
    fn over(&self, mut spec: SourceSpec) -> Result<SourceSpec, Error> {
        if let Some(reference) = &self.reference {
            names::check_ref(reference).map_err(|why| Error::usage(format_args!("--ref {why}")))?;
            spec.reference = Some(reference.clone());
        }
        for glob in &self.include {
            pin::compile(glob).map_err(Error::usage)?;
        }
        if !self.include.is_empty() {
            spec.include.clone_from(&self.include);
        }
        Ok(spec)
    }
}

fn unknown(name: &str) -> Error {
    let name = text::quote(name);
    Error::failed(format_args!("there is no source `{name}`; see `skillgate source list`"))
}

/// `path` is the file or folder that the source's address named, if it isn't empty.
fn propose(
    name: &str,
    mut spec: SourceSpec,
    url: &Url,
    path: &str,
    earlier: Option<&Earlier<'_>>,
    before: &Snapshot,
    context: &Context,
) -> Result<Proposal, Error> {
    before.check_is_the_teams(name)?;
    check_allowed(url, &before.settings)?;
    let mut take = || {
        let mut tree = fetch::tree(url, spec.reference.as_deref(), context)?;
        let top_name = Some(url.default_name()).filter(|it| !it.is_empty());
        let found = find::find(&mut tree, top_name.as_deref().unwrap_or(name))
            .map_err(|error| tree.explain(error))?;
        if !path.is_empty() {
            spec.include = given::include(path, &found, &mut tree)?;
        }
        pin::take(&mut tree, &found, &spec.include, earlier)
    };
    let mut taken = take().map_err(|error| fetch::failure(name, url, &error))?;
    // A glob that has matched before may have lost its skill, which the summary then shows.
    let is_new_choice = earlier.is_none_or(|earlier| earlier.locked.include != spec.include);
    let is_empty = taken.locked.skills.is_empty() && taken.locked.agents.is_empty();
    if is_new_choice && (is_empty || !taken.unmatched.is_empty()) {
        show::print_left_out(&context.console, &taken, true)?;
        let cause = taken.unmatched.first().map_or("it has no skills or agents to take", |it| it);
        let cause = if taken.left_out.contains_key(NOT_IN_CLONE) { PARTIAL_CLONE } else { cause };
        return Err(fetch::failure(name, url, &io::Error::other(cause)));
    }
    for sentence in &taken.unmatched {
        context.console.warn(format_args!("in the source `{name}`, {sentence}"));
    }
    taken.locked.url = url.to_string();
    taken.locked.reference.clone_from(&spec.reference);
    taken.locked.include.clone_from(&spec.include);
    Ok(Proposal { name: name.to_owned(), spec, taken })
}

/// `dropped` are the sources that only the lock still has.
fn review_and_save(
    proposals: &[Proposal],
    dropped: &[String],
    review: &ReviewArgs,
    before: &Snapshot,
    project: &Project,
    context: &Context,
) -> Outcome {
    // A reader such as `head` may close the output, and then nothing was saved.
    let has_changes = match show_all(proposals, dropped, review, before, project, context) {
        Err(error) if !review.dry_run => return Err(Error::failed(format!("not pinned: {error}"))),
        shown => shown?,
    };
    if review.dry_run {
        return Ok(context.console.say("Nothing was written.")?);
    }
    if has_changes && !review.yes {
        context.console.confirm("Pin this?", "not pinned")?;
    }
    let mut changes: Vec<_> = dropped.iter().map(|name| Change { name, pinned: None }).collect();
    for Proposal { name, spec, taken } in proposals {
        changes.push(Change { name, pinned: Some((spec, &taken.locked, &taken.files)) });
    }
    save::save(&changes, before, project, context)
}

/// Shows each change, and tells whether there is any.
fn show_all(
    proposals: &[Proposal],
    dropped: &[String],
    review: &ReviewArgs,
    before: &Snapshot,
    project: &Project,
    context: &Context,
) -> io::Result<bool> {
    let console = &context.console;
    let mut changed = Vec::new();
    for Proposal { name, taken, .. } in proposals {
        // An entry that the settings lack was never served, so all of an added source is new.
        let earlier = before.spec(name).and(before.lock.sources.get(name));
        if earlier == Some(&taken.locked) {
            let commit = show::short(&taken.locked.commit);
            console.label(Colour::Green, "up to date", format_args!("{name} at {commit}"))?;
            continue;
        }
        let comparison = Comparison::new(name, earlier, taken);
        if !review.summary {
            let old_files = earlier.map(|it| earlier_files(name, it, before, project, context));
            comparison.print_diffs(console, &old_files.unwrap_or_default())?;
        }
        changed.push((comparison, taken));
    }
    for (comparison, taken) in &changed {
        show::print_left_out(console, taken, !review.summary)?;
        comparison.print_summary(console)?;
        comparison.print_findings(console, &before.settings)?;
    }
    for name in dropped {
        console.label(Colour::Red, "removed", format_args!("{name}, which the settings lack"))?;
    }
    Ok(!changed.is_empty() || !dropped.is_empty())
}

/// As many of the files that were pinned as can still be had.
fn earlier_files(
    name: &str,
    earlier: &LockedSource,
    before: &Snapshot,
    project: &Project,
    context: &Context,
) -> Files {
    let files = Store::new(project, &context.environment).read(name, earlier);
    if files.has_all(earlier) {
        return files;
    }
    if let Ok(url) = Url::parse(&earlier.url)
        && before
            .spec(name)
            .is_some_and(|spec| Url::parse(&spec.url).is_ok_and(|it| it.to_string() == earlier.url))
        && let Ok(fetched) = fetch::pinned_files(&url, earlier, context)
    {
        return fetched;
    }
    let warning =
        format!("the pinned files of `{name}` can't be had, so changed ones are shown whole");
    context.console.warn(warning);
    files
}
