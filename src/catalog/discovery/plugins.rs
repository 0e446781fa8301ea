//! Which Claude plugins a project has, by its marketplaces and its own manifest, and where each keeps
//! its skills, agents and commands.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::Plugin;
use super::draft::Draft;
use super::skill_ids::address_part;
use super::wanted::{Content, Mention, SUBMODULE_FIX, Wanted, is_in_empty_folder, is_url, shown};
use crate::document::{Kind, Node};
use crate::git::sparse;
use crate::platform::path::PathExt;
use crate::settings::layers::CLAUDE_FILE;

pub const MARKETPLACE_FILE: &str = ".claude-plugin/marketplace.json";

/// One of the `plugins` of a marketplace, whose files should be on disk.
pub struct Listing {
    pub node: Node,
    pub mention: Mention,
    pub name: String,
    /// Its `source`, and the folders that this may mean, the likelier first.
    pub source: String,
    pub folders: Vec<PathBuf>,
    /// The name of its marketplace.
    pub marketplace: String,
    pub marketplace_root: PathBuf,
}

/// The files of the marketplaces on disk that Claude Code's settings add to the project.
pub fn marketplaces_in_settings(draft: &mut Draft, root: &Path) -> Vec<PathBuf> {
    let file = root.join(CLAUDE_FILE);
    // Loading the settings reports what is wrong with this file.
    let Ok(Some(settings)) = draft.read_json(&file) else { return Vec::new() };
    // Claude Code ignores the second name in a file that has both.
    let names = ["extraKnownMarketplaces", "additionalMarketplaces"];
    let mut entries = names.into_iter().filter_map(|name| settings.entry(name));
    let Some(known) = entries.find(|entry| !entry.node.is_null()) else { return Vec::new() };
    let mut files = Vec::new();
    for marketplace in known.node.entries() {
        let Some(source) = marketplace.node.entry("source") else { continue };
        let manifest = match (text_at(&source.node, "source"), text_at(&source.node, "path")) {
            (Some("directory"), Some(path)) => root.join(path).join(MARKETPLACE_FILE),
            (Some("file"), Some(path)) => root.join(path),
            _ => continue,
        };
        draft.look_at(&manifest);
        match manifest.resolve() {
            Ok(resolved) if draft.is_in_project(&resolved) => files.push(resolved),
            Err(_) if sparse::is_left_out(&manifest) => files.push(manifest.components().collect()),
            _ => {
                let name = shown(&marketplace.key);
                let mention = Mention { file: file.clone(), line: marketplace.line };
                draft.report_for_all(mention.diagnostic(
                    format!("the marketplace `{name}` isn't in the project, so it isn't served"),
                    "correct its `path`",
                ));
            }
        }
    }
    files
}

/// The plugins on disk that the marketplace in `file` lists. The others are reported.
pub fn read_marketplace(draft: &mut Draft, file: &Path) -> Vec<Listing> {
    let manifest = match draft.read_json(file) {
        Ok(Some(manifest)) => manifest,
        Ok(None) => return Vec::new(),
        Err(diagnostic) => {
            draft.report_for_all(diagnostic);
            return Vec::new();
        }
    };
    let mention_at = |line| Mention { file: file.to_owned(), line };
    let Some(Kind::List(plugins)) = manifest.entry("plugins").map(|entry| &entry.node.kind) else {
        let mention = mention_at(manifest.line_of(&["plugins"]));
        draft.report_for_all(mention.diagnostic("has no list of `plugins`", "add one"));
        return Vec::new();
    };
    let mut root = file.parent().unwrap_or(file);
    if root.ends_with(".claude-plugin") {
        root = root.parent().unwrap_or(root);
    }
    let plugin_root = manifest.entry("metadata").and_then(|it| text_at(&it.node, "pluginRoot"));

    let mut listings = Vec::new();
    for node in plugins {
        let mention = mention_at(node.line);
        let name = text_at(node, "name").unwrap_or_default();
        match local_source(node) {
            Ok(Some(source)) => listings.push(Listing {
                node: node.clone(),
                mention,
                name: name.to_owned(),
                source: source.to_owned(),
                folders: folders_of(source, root, plugin_root),
                marketplace: text_at(&manifest, "name").unwrap_or_default().to_owned(),
                marketplace_root: root.to_owned(),
            }),
            Ok(None) => {
                let message = format!("the plugin `{}` is remote, so it isn't served", shown(name));
                let fix = "to serve it, put a copy in the project and make that its `source`";
                draft.layout.notes.push(mention.diagnostic(message, fix));
            }
            Err(fault) => {
                let fix = "give it the path of its folder";
                let message = format!("the plugin `{}` {fault}, so it isn't served", shown(name));
                draft.report_for_all(mention.diagnostic(message, fix));
            }
        }
    }
    listings
}

/// The path in a plugin's `source`, `None` for a remote plugin, or else what is wrong.
fn local_source(plugin: &Node) -> Result<Option<&str>, &'static str> {
    let Some(source) = plugin.entry("source") else { return Err("has no `source`") };
    if let Some(path) = text(&source.node) {
        return Ok(if is_url(path) { None } else { Some(path) });
    }
    match (text_at(&source.node, "source"), text_at(&source.node, "path")) {
        (Some("local" | "directory"), Some(path)) => Ok(Some(path)),
        (Some("local" | "directory") | None, _) => Err("has a `source` of no known form"),
        (Some(_), _) => Ok(None),
    }
}

/// A bare name lies below `pluginRoot`, and `./name` below the marketplace's root. Tools have
/// differed on this, and marketplaces are written for both readings.
fn folders_of(source: &str, root: &Path, plugin_root: Option<&str>) -> Vec<PathBuf> {
    let mut folders = vec![root.join(source)];
    if let Some(plugin_root) = plugin_root {
        folders.push(root.join(plugin_root).join(source));
        if !source.starts_with('.') {
            folders.reverse();
        }
    }
    folders
}

fn text(node: &Node) -> Option<&str> {
    match &node.kind {
        Kind::Scalar(value) => value.as_str(),
        _ => None,
    }
}

fn text_at<'a>(map: &'a Node, key: &str) -> Option<&'a str> {
    text(&map.entry(key)?.node)
}

pub const PLUGIN_FILE: &str = ".claude-plugin/plugin.json";
const MAX_NAME_BYTES: usize = 128;
const CONTENTS: [Content; 3] = [Content::Skills, Content::Agents, Content::Commands];

/// A `plugin.json`, or a plugin's entry in a marketplace.
struct Definition<'a> {
    file: &'a Path,
    node: &'a Node,
}

/// The folder of a listed plugin, resolved. If it has none in the project, that is reported.
pub fn locate(draft: &mut Draft, listing: &Listing) -> Option<PathBuf> {
    let found = listing.folders.iter().find(|folder| draft.look_at(folder) && folder.is_dir());
    if found.is_none()
        && let Some(folder) = listing.folders.iter().find(|folder| sparse::is_left_out(folder))
    {
        draft.missing.extend(CONTENTS.map(|content| (content, folder.components().collect())));
        return None;
    }
    let folder = found.unwrap_or(&listing.folders[0]);
    let (fault, fix) = match folder.resolve() {
        Ok(resolved) if !draft.is_in_project(&resolved) => {
            ("is outside the project", "move it inside")
        }
        _ if is_in_empty_folder(folder) => ("is missing or empty", SUBMODULE_FIX),
        Ok(resolved) if found.is_some() => return Some(resolved),
        _ => ("is missing", "correct its `source`"),
    };
    let (name, source) = (shown(&listing.name), shown(&listing.source));
    let message = format!("the plugin `{name}` at `{source}` {fault}, so it isn't served");
    draft.report_for_all(listing.mention.diagnostic(message, fix));
    None
}

/// The places of the plugin in `root`. One with a broken manifest still has its usual folders.
pub fn places(draft: &mut Draft, root: &Path, listing: Option<&Listing>) -> Vec<Wanted> {
    let file = root.join(PLUGIN_FILE);
    let manifest = draft.read_json(&file).unwrap_or_else(|diagnostic| {
        draft.report_for_all(diagnostic);
        None
    });
    let own = manifest.as_ref().map(|node| Definition { file: &file, node });
    let listed = listing.map(|it| Definition { file: &it.mention.file, node: &it.node });
    let names = listed.iter().chain(&own).filter_map(|it| text_at(it.node, "name"));
    let plugin = Arc::new(Plugin { name: choose_name(names, root), root: root.to_owned() });
    let key = listing.map(|listing| format!("{}@{}", listing.name, listing.marketplace));
    draft.layout.claude_plugins.push((Arc::clone(&plugin), key));

    // The first definition says whether the usual folders count, and the second only adds.
    let definitions: Vec<Definition<'_>> = match listed {
        Some(listed) if listed.is_whole_definition() => [listed].into_iter().chain(own).collect(),
        listed => own.into_iter().chain(listed).collect(),
    };
    let mut places = Vec::new();
    for content in CONTENTS {
        let declared: Vec<Vec<Wanted>> =
            definitions.iter().map(|it| it.paths(draft, content, &plugin)).collect();
        let usual = in_plugin(content, &plugin, content.key());
        let has_usual_folder = match content {
            // Plugins that share the marketplace's root each list their own of its skills.
            Content::Skills => !listing.is_some_and(|listing| {
                listing.marketplace_root == root && listing.node.entry("skills").is_some()
            }),
            Content::Agents | Content::Commands => declared.first().is_none_or(Vec::is_empty),
        };
        let declared: Vec<Wanted> = declared.into_iter().flatten().collect();
        if has_usual_folder {
            places.push(usual);
        } else if content != Content::Skills {
            report_if_left_out(draft, &usual, &declared);
        }
        let is_one_skill = content == Content::Skills
            && declared.is_empty()
            && !root.join("skills").exists()
            && root.join("SKILL.md").is_file();
        if is_one_skill {
            places.push(in_plugin(content, &plugin, "SKILL.md"));
        }
        places.extend(declared);
    }
    places
}

impl Definition<'_> {
    fn is_whole_definition(&self) -> bool {
        let strict = self.node.entry("strict").map(|entry| &entry.node.kind);
        matches!(strict, Some(Kind::Scalar(Value::Bool(false))))
    }

    /// The paths under the key of `content`: one, a list, or for commands a map by name.
    fn paths(&self, draft: &mut Draft, content: Content, plugin: &Arc<Plugin>) -> Vec<Wanted> {
        let Some(entry) = self.node.entry(content.key()) else { return Vec::new() };
        let items: Vec<(Option<&str>, usize, Option<&str>)> = match &entry.node.kind {
            Kind::Scalar(Value::Null) => Vec::new(),
            Kind::List(items) => items.iter().map(|item| (text(item), item.line, None)).collect(),
            Kind::Map(commands) if content == Content::Commands => commands
                .iter()
                .map(|it| (text_at(&it.node, "source"), it.line, Some(it.key.as_str())))
                .collect(),
            _ => vec![(text(&entry.node), entry.line, None)],
        };
        let mut paths = Vec::new();
        for (written, line, name) in items {
            let mention = Mention { file: self.file.to_owned(), line };
            if let Some(written) = written {
                let (mention, name) = (Some(mention), name.map(str::to_owned));
                paths.push(Wanted { mention, name, ..in_plugin(content, plugin, written) });
            } else {
                let what = name.map_or("an entry".to_owned(), |name| format!("`{}`", shown(name)));
                let (key, plugin) = (content.key(), &plugin.name);
                let message = format!("{what} in the `{key}` of the plugin `{plugin}` has no path");
                let fix = "to serve it, put it in a file and give that file's path";
                draft.report(content, mention.diagnostic(message, fix));
            }
        }
        paths
    }
}

fn in_plugin(content: Content, plugin: &Arc<Plugin>, written: &str) -> Wanted {
    Wanted { plugin: Some(Arc::clone(plugin)), ..Wanted::new(content, &plugin.root, written) }
}

/// The first of `names`, or else the folder's name, made fit to start an id.
fn choose_name<'a>(mut names: impl Iterator<Item = &'a str>, root: &Path) -> String {
    let folder_name = root.file_name().unwrap_or_default().to_string_lossy();
    let name = names.find(|name| !name.trim().is_empty()).map_or(&*folder_name, str::trim);
    let is_unfit = |character: char| character.is_control() || matches!(character, '/' | '\\');
    if name.contains(is_unfit) || name.starts_with('.') || name.len() > MAX_NAME_BYTES {
        address_part(name)
    } else {
        name.to_owned()
    }
}

/// Declared agents and commands take the place of the usual folder, which surprises many authors.
fn report_if_left_out(draft: &mut Draft, usual: &Wanted, declared: &[Wanted]) {
    let folder = usual.path();
    let is_named = declared.iter().any(|wanted| wanted.path().starts_with(&folder));
    if !is_named && draft.look_at(&folder) && folder.is_dir() {
        let key = usual.content.key();
        let fault = format!("isn't served, since the plugin's manifest lists other `{key}`");
        draft.report(usual.content, usual.diagnostic(&fault, "list its files there too"));
    }
}
