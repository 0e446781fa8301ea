//! What people give to `source add`: a repository, one of its pages as a browser shows it, or
//! `owner/repo@skill`. Only the repository's URL is stored, with a ref and a glob for the rest.

use std::io;
use std::path::Path;

use glob::Pattern;
use percent_encoding::percent_decode_str;

use super::git::{Remote, is_commit_id};
use super::names;
use super::url::{Url, is_shorthand};
use crate::platform::path::PathExt;
use crate::settings::policy::SourceSpec;
use crate::util::text;

const MAX_BYTES: usize = 2_048;
/// How many slashes a branch's name may have in a page's address.
const MAX_REF_PARTS: usize = 16;
/// The pages whose address goes on with a ref and a path.
const PAGES_WITH_REF: [&str; 8] =
    ["tree", "blob", "raw", "blame", "edit", "commit", "commits", "src"];
/// The pages that are about the repository as a whole.
const OVERVIEWS: [&str; 9] = [
    "actions",
    "branches",
    "discussions",
    "issues",
    "merge_requests",
    "pulls",
    "releases",
    "tags",
    "wiki",
];

pub struct Address {
    pub url: Url,
    pub part: Part,
}

/// What an address names in its repository.
#[derive(Debug, PartialEq, Eq)]
pub enum Part {
    Whole,
    Skill(String),
    Place(Place),
    /// A ref and then a path. Both can have slashes, so only the source knows where the ref ends.
    RefAndPath(Vec<String>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// `None` for the default branch.
    pub reference: Option<String>,
    /// A file or a folder. It is empty for the top.
    pub path: String,
}

impl Address {
    /// As [`Self::parse`], but `given` may also be a path from `folder`. That is made absolute, so
    /// that a clone can use it too.
    pub fn parse_in(folder: &Path, given: &str) -> Result<Self, &'static str> {
        match folder.join(given).resolve() {
            Ok(folder) if !given.is_empty() && Url::parse(given).is_err() => {
                Url::of_folder(&folder).map(|url| Self { url, part: Part::Whole })
            }
            Err(_) if given.starts_with('.') => Err("is a path that doesn't exist"),
            _ => Self::parse(given),
        }
    }

    /// The source that it names, and the path in it, which is empty for the whole.
    pub fn spec(&self, remote: &Remote<'_>) -> io::Result<(SourceSpec, String)> {
        let mut spec = SourceSpec { url: self.url.to_string(), ..SourceSpec::default() };
        let mut place = Place::default();
        match &self.part {
            Part::Whole => {}
            Part::Skill(name) => spec.include.push(Pattern::escape(name)),
            Part::Place(named) => place = named.clone(),
            Part::RefAndPath(parts) => place = Place::find(parts, remote)?,
        }
        spec.reference = place.reference;
        Ok((spec, place.path))
    }

    /// An error never repeats the text, which may hold a password.
    pub fn parse(given: &str) -> Result<Self, &'static str> {
        let given = given.trim();
        let whole = |url: &str| Ok(Self { url: Url::parse(url)?, part: Part::Whole });
        let (front, extras) = given.split_at(given.find(['?', '#']).unwrap_or(given.len()));
        let Some((scheme, authority, path)) = split_web_address(front) else { return whole(given) };
        // An `@` after the cut may end a password.
        if given.len() > MAX_BYTES
            || (extras.contains('@') && (authority.contains(':') || path.is_empty()))
        {
            return whole(given);
        }
        let mut authority = match authority.to_ascii_lowercase().as_str() {
            "www.github.com" | "github.com" => "github.com",
            _ => authority,
        };
        let mut parts: Vec<&str> = path.split('/').filter(|part| !part.is_empty()).collect();
        if authority == "raw.githubusercontent.com" && parts.len() > 2 {
            authority = "github.com";
            parts.insert(2, "raw");
        }
        let is_short = !front.contains("://") && !front.split('/').next().is_some_and(is_host_name);
        let (repository, page) = parts.split_at(repository_length(authority, &parts));
        let mut repository = repository.join("/");
        let part = match repository.split_once('@') {
            Some((before, skill)) if authority == "github.com" => {
                if skill.is_empty() || !page.is_empty() {
                    return Err("needs one skill's name after its `@`");
                }
                let skill = Part::Skill(decode(skill));
                repository = before.to_owned();
                skill
            }
            _ if page.is_empty() && repository.contains("_git/") => azure_place(extras),
            _ => match read_page(page) {
                Some(part) => part,
                None if is_short => Part::Place(Place { reference: None, path: decode_path(page) }),
                None => return Err("is a page that shows no branch, folder or file"),
            },
        };
        // No browser shows these two forms, and other tools take what follows them for a ref.
        let is_for_git = page.is_empty() && (is_short || repository.strip_suffix(".git").is_some());
        let is_for_browser = extras.starts_with("#readme") || extras.starts_with("?tab=");
        if is_for_git && !is_for_browser && !extras.is_empty() {
            return Err("has `?` or `#` after the repository; use --ref to name a branch");
        }
        Ok(Self { url: Url::parse(&format!("{scheme}://{authority}/{repository}"))?, part })
    }
}

impl Place {
    /// Finds where the ref ends in `parts`. A branch counts before a tag.
    pub fn find(parts: &[String], remote: &Remote<'_>) -> io::Result<Self> {
        let at = |length: usize, reference: Option<String>| Self {
            reference,
            path: parts[length..].join("/"),
        };
        if parts[0] == "HEAD" {
            return Ok(at(1, None));
        }
        let starts = (1..=parts.len().min(MAX_REF_PARTS)).map(|length| parts[..length].join("/"));
        let names: Vec<String> = starts.take_while(|name| names::check_ref(name).is_ok()).collect();
        let full = |kind: &'static str| names.iter().map(move |name| format!("refs/{kind}/{name}"));
        let wanted: Vec<String> = full("heads").chain(full("tags")).collect();
        let found = if wanted.is_empty() { Vec::new() } else { remote.find_refs(&wanted)? };
        for kind in ["heads", "tags"] {
            let Some(index) = full(kind).position(|name| found.contains(&name)) else { continue };
            let name = &names[index];
            // Of a branch and a tag with one name, Git would take the tag.
            let is_both = kind == "heads" && found.contains(&format!("refs/tags/{name}"));
            let name = if is_both { format!("refs/heads/{name}") } else { name.clone() };
            return Ok(at(index + 1, Some(name)));
        }
        if is_commit_id(&parts[0]) {
            return Ok(at(1, Some(parts[0].clone())));
        }
        let path = text::quote(&parts.join("/"));
        Err(io::Error::other(format!("it has no branch or tag with which `{path}` starts")))
    }
}

/// The scheme, the host with any user, and the path, if `text` is for HTTP. The scheme may be left
/// out, and so may GitHub's host.
fn split_web_address(text: &str) -> Option<(&str, &str, &str)> {
    if let Some((scheme @ ("https" | "http"), rest)) = text.split_once("://") {
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        return Some((scheme, authority, path));
    }
    let (first, rest) = text.split_once('/')?;
    if is_host_name(first) {
        return Some(("https", first, rest));
    }
    let repository = rest.split(['/', '@']).next()?;
    is_shorthand(&format!("{first}/{repository}")).then_some(("https", "github.com", text))
}

/// A name of an owner on GitHub has no dot.
fn is_host_name(text: &str) -> bool {
    text.contains('.') && !text.starts_with('.') && !text.contains([':', '@'])
}

/// How many of the parts of a path name the repository. The rest name one of its pages.
fn repository_length(authority: &str, parts: &[&str]) -> usize {
    let host = authority.rsplit('@').next().unwrap_or_default();
    // GitLab's groups nest, so it marks where the page starts.
    if let Some(mark @ 2..) = parts.iter().position(|part| *part == "-")
        && host != "github.com"
    {
        return mark;
    }
    let is_page = match parts {
        _ if ["github.com", "bitbucket.org", "codeberg.org"].contains(&host) => true,
        [.., last] if last.strip_suffix(".git").is_some() => false,
        [_, _, "tree" | "blob", _, ..]
        | [_, _, "src" | "raw", "branch" | "tag" | "commit", _, ..] => true,
        _ => false,
    };
    if is_page { parts.len().min(2) } else { parts.len() }
}

/// What a page shows, by the parts of its address that follow the repository.
fn read_page(page: &[&str]) -> Option<Part> {
    let at_ref =
        |reference: String| Part::Place(Place { reference: Some(reference), path: String::new() });
    let rest = match page.strip_prefix(&["-"]).unwrap_or(page) {
        [] | ["releases", "latest"] => return Some(Part::Whole),
        [kind] if OVERVIEWS.contains(kind) || PAGES_WITH_REF.contains(kind) => {
            return Some(Part::Whole);
        }
        ["releases", "tag", tag @ ..] | ["releases" | "tags", tag @ ..] => {
            return Some(at_ref(decode_path(tag)));
        }
        ["pull", number, ..] => return Some(at_ref(format!("refs/pull/{number}/head"))),
        ["src" | "raw", "branch" | "tag" | "commit", rest @ ..] if !rest.is_empty() => rest,
        [kind, "refs", "heads" | "tags", rest @ ..] | [kind, rest @ ..]
            if PAGES_WITH_REF.contains(kind) && !rest.is_empty() =>
        {
            rest
        }
        _ => return None,
    };
    // A slash in a branch's name may be written as %2F.
    Some(Part::RefAndPath(decode_path(rest).split('/').map(str::to_owned).collect()))
}

/// Azure DevOps has the path and the ref in the query: `?path=/skills&version=GBmain`.
fn azure_place(extras: &str) -> Part {
    let query = extras.split('#').next().unwrap_or_default();
    let field = |start: &str| query.split(['?', '&']).find_map(|it| it.strip_prefix(start));
    let path = decode(field("path=").unwrap_or_default()).trim_matches('/').to_owned();
    let reference = field("version=").and_then(|version| version.get(2..)).map(decode);
    Part::Place(Place { reference, path })
}

fn decode_path(parts: &[&str]) -> String {
    decode(&parts.join("/"))
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
