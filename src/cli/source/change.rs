//! `skillgate source add`, `update` and `remove`.

use std::io;

use clap::Args;

use super::{NO_SOURCES, short};
use crate::cli::console::{Colour, Console};
use crate::cli::context::Context;
use crate::cli::doctor::{print_accepted, print_finding};
use crate::cli::error::{Error, Outcome};
use crate::pinning::compare::{Comparison, Fate};
use crate::pinning::{self, LeftOut, Proposal, Refusal, Request};
use crate::review::{self, Acceptances};
use crate::settings::policy::SourceSpec;
use crate::sources::address::Address;
use crate::sources::workspace::{Change, Workspace, not_taken};
use crate::sources::{check_allowed, check_spec, names};
use crate::util::text;

/// How many paths are named for one reason, unless all are asked for.
const MAX_NAMED: usize = 20;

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
    #[arg(long, value_name = "SLUG=PATH", requires = "name", value_parser = parse_move)]
    moved: Vec<(String, String)>,
    #[command(flatten)]
    choice: ChoiceArgs,
    #[command(flatten)]
    review: ReviewArgs,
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

impl SourceAddArgs {
    pub fn name_and_address(&self, context: &Context) -> Result<(String, Address), Error> {
        let address = Address::parse_in(context.environment.working_directory(), &self.url)
            .map_err(|why| Error::usage(format_args!("the source {why}")))?;
        let name = self.name.clone().unwrap_or_else(|| address.url.default_name());
        if let Err(why) = names::check_source_name(&name) {
            let name = text::quote(&name);
            return Err(Error::usage(format!("the name `{name}` {why}; choose one with --name")));
        }
        Ok((name, address))
    }
}

impl ChoiceArgs {
    fn over(&self, mut spec: SourceSpec) -> Result<SourceSpec, Error> {
        if let Some(reference) = &self.reference {
            names::check_ref(reference).map_err(|why| Error::usage(format_args!("--ref {why}")))?;
            spec.reference = Some(reference.clone());
        }
        for glob in &self.include {
            pinning::compile(glob).map_err(Error::usage)?;
        }
        if !self.include.is_empty() {
            spec.include.clone_from(&self.include);
        }
        Ok(spec)
    }
}

fn parse_move(value: &str) -> Result<(String, String), &'static str> {
    let (name, path) =
        value.split_once('=').ok_or("it must be SLUG=PATH, or SLUG= if that is gone")?;
    Ok((name.to_owned(), path.trim_start_matches("./").to_owned()))
}

pub fn add(
    arguments: &SourceAddArgs,
    name: &str,
    address: &Address,
    workspace: &Workspace<'_>,
    console: &Console,
) -> Outcome {
    let url = &address.url;
    if workspace.spec(name).is_some() {
        return Err(Error::failed(format_args!(
            "there is already a source `{name}`; run `skillgate source update {name}`, or choose \
             another --name"
        )));
    }
    if url.has_credentials() {
        console.warn(
            "the credentials in the URL are used once and not stored; `sync` and `update` will \
             need a credential helper or an SSH key",
        );
    }
    check_allowed(url, &workspace.settings)?;
    let (spec, path) =
        address.spec(&workspace.remote(url, None)).map_err(|error| not_taken(name, url, error))?;
    let names_a_part = !path.is_empty() || !spec.include.is_empty();
    if names_a_part && !arguments.choice.include.is_empty() {
        return Err(Error::usage("both the address and --include say what to take; give one"));
    }
    let spec = arguments.choice.over(spec)?;
    let proposal =
        propose(Request { name, url, spec, path: &path, moved: &[] }, workspace, console)?;
    review_and_save(&[proposal], &[], &arguments.review, workspace, console)
}

pub fn update(
    arguments: &SourceUpdateArgs,
    workspace: &Workspace<'_>,
    console: &Console,
) -> Outcome {
    let SourceUpdateArgs { name, moved, choice, review } = arguments;
    let mut specs = workspace.settings.policy.skillgate.sources.clone();
    let mut dropped = Vec::new();
    if let Some(name) = name {
        specs.retain(|key, _| key == name);
        if specs.is_empty() {
            return Err(unknown(name));
        }
    } else if choice.reference.is_some() || !choice.include.is_empty() {
        return Err(Error::usage("--ref and --include need the name of a source"));
    } else {
        dropped.extend(workspace.lock.sources.keys().filter(|name| !specs.contains_key(*name)));
    }
    if specs.is_empty() && dropped.is_empty() {
        return Ok(console.say(NO_SOURCES)?);
    }
    let mut proposals = Vec::new();
    for (name, spec) in specs {
        let url = check_spec(&name, &spec, &workspace.settings)
            .map_err(|diagnostic| workspace.project.with_relative_path(&diagnostic))?;
        let request = Request { name: &name, url: &url, spec: choice.over(spec)?, path: "", moved };
        proposals.push(propose(request, workspace, console)?);
    }
    review_and_save(&proposals, &dropped, review, workspace, console)
}

pub fn remove(name: &str, workspace: &Workspace<'_>, console: &Console) -> Outcome {
    if !workspace.has_trace_of(name) {
        return Err(unknown(name));
    }
    workspace.check_is_the_teams(name)?;
    save(&[Change { name, pinned: None }], workspace, console)?;
    Ok(console.label(Colour::Green, "removed", name)?)
}

fn unknown(name: &str) -> Error {
    let name = text::quote(name);
    Error::failed(format_args!("there is no source `{name}`; see `skillgate source list`"))
}

fn propose(
    request: Request<'_>,
    workspace: &Workspace<'_>,
    console: &Console,
) -> Result<Proposal, Error> {
    Proposal::new(request, workspace).or_else(|Refusal { cause, left_out }| {
        print_left_out(console, &left_out, true)?;
        Err(cause.into())
    })
}

/// `dropped` are the sources that only the lock still has.
fn review_and_save(
    proposals: &[Proposal],
    dropped: &[&String],
    review: &ReviewArgs,
    workspace: &Workspace<'_>,
    console: &Console,
) -> Outcome {
    // A reader such as `head` may close the output, and then nothing was saved.
    let has_changes = match show_all(proposals, dropped, review.summary, workspace, console) {
        Err(error) if !review.dry_run => return Err(Error::failed(format!("not pinned: {error}"))),
        shown => shown?,
    };
    if review.dry_run {
        return Ok(console.say("Nothing was written.")?);
    }
    if has_changes && !review.yes {
        console.confirm("Pin this?", "not pinned")?;
    }
    let removals = dropped.iter().map(|name| Change { name, pinned: None });
    let changes: Vec<_> = removals.chain(proposals.iter().map(Proposal::change)).collect();
    save(&changes, workspace, console)
}

fn save(changes: &[Change<'_>], workspace: &Workspace<'_>, console: &Console) -> Outcome {
    let saved = workspace.save(changes)?;
    for file in saved.written {
        console.label(Colour::Green, "wrote", file)?;
    }
    Ok(saved.tidied?)
}

/// Shows each change, and tells whether there is any. The diffs come first, so that the summary and
/// the findings are on the screen when the question is asked.
fn show_all(
    proposals: &[Proposal],
    dropped: &[&String],
    is_summary: bool,
    workspace: &Workspace<'_>,
    console: &Console,
) -> io::Result<bool> {
    let mut changed = Vec::new();
    for proposal @ Proposal { name, taken, .. } in proposals {
        let earlier = workspace.earlier(name);
        if earlier == Some(&taken.locked) {
            let commit = short(&taken.locked.commit);
            console.label(Colour::Green, "up to date", format_args!("{name} at {commit}"))?;
            continue;
        }
        let comparison = Comparison::new(proposal, earlier);
        if !is_summary {
            let old_files = earlier.map(|it| workspace.earlier_files(name, it)).unwrap_or_default();
            comparison.diffs(&old_files).try_for_each(|diff| console.say(diff))?;
        }
        changed.push(comparison);
    }
    let acceptances = Acceptances::of(&workspace.settings);
    for comparison in &changed {
        print_left_out(console, &comparison.taken.left_out, !is_summary)?;
        print_summary(console, comparison)?;
        for finding in comparison.findings() {
            // An accepted finding is shown too, since it was accepted in another text.
            let print = if acceptances.accepts(&finding) { print_accepted } else { print_finding };
            print(console, &finding)?;
        }
    }
    for name in dropped {
        console.label(Colour::Red, "removed", format_args!("{name}, which the settings lack"))?;
    }
    Ok(!changed.is_empty() || !dropped.is_empty())
}

fn print_summary(console: &Console, comparison: &Comparison<'_>) -> io::Result<()> {
    let (name, earlier, locked) = (comparison.name, comparison.earlier, &comparison.taken.locked);
    let from = earlier.map(|it| format!("{} -> ", short(&it.commit))).unwrap_or_default();
    console.say(format_args!("{name}: {} at {from}{}", locked.url, short(&locked.commit)))?;
    if let Some(earlier) = earlier.filter(|earlier| earlier.url != locked.url) {
        console.label(Colour::Yellow, "moved", format_args!("it was at {}", earlier.url))?;
    }
    if let Some(earlier) = earlier.filter(|it| it.reference != locked.reference) {
        let [old, new] =
            [earlier, locked].map(|it| it.reference.as_deref().unwrap_or("the default branch"));
        let change = text::escape_controls(&format!("{old} -> {new}")).into_owned();
        console.label(Colour::Yellow, "ref", change)?;
    }
    let mut unchanged = 0;
    for item in comparison.items() {
        match item.fate {
            Fate::New => console.label(Colour::Green, "new", item.title)?,
            Fate::Changed => console.label(Colour::Yellow, "changed", item.title)?,
            Fate::Removed => console.label(Colour::Red, "removed", item.title)?,
            Fate::Unchanged => unchanged += 1,
        }
        for detail in item.details {
            console.say(format_args!("  {}", text::escape_controls(&detail)))?;
        }
    }
    if unchanged > 0 {
        console.say(format_args!("{unchanged} unchanged"))?;
    }
    Ok(())
}

/// Names what is left out of a source, and why.
fn print_left_out(console: &Console, left_out: &LeftOut, names_all: bool) -> io::Result<()> {
    for (why, paths) in left_out {
        let limit = if names_all { paths.len() } else { MAX_NAMED };
        for path in paths.iter().take(limit) {
            let line = review::for_display(&format!("{path}: {why}"));
            console.label(Colour::Cyan, "left out", text::escape_controls(&line))?;
        }
        if paths.len() > limit {
            let more = paths.len() - limit;
            console.say(format_args!("  and {more} more, which are named without --summary"))?;
        }
    }
    Ok(())
}
