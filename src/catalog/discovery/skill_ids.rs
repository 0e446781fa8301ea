//! A skill's tier, id and address, which follow from where it lies.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use sha2::{Digest, Sha256};

use super::{Layout, Owner, Plugin, Precedence, SkillsFolder};
use crate::catalog::entry::{Location, Target, is_hidden};
use crate::catalog::hash;
use crate::catalog::tree::Root;
use crate::settings::SkillNames;
use crate::util::text;

const MAX_ADDRESS_PART: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    Core,
    Frontend,
    Domain,
    Project,
}

impl Tier {
    pub fn name(self) -> &'static str {
        match self {
            Self::Core => "core",
            Self::Frontend => "frontend",
            Self::Domain => "domain",
            Self::Project => "project",
        }
    }
}

/// What the skills in one skills folder have in common.
#[derive(PartialEq, Eq)]
pub struct SkillOrigin {
    pub owner: Owner,
    pub precedence: Precedence,
    /// What goes before an id that another skill has taken.
    pub label: String,
}

/// What a skill is called, unless another has taken the id.
pub struct SkillName {
    pub id: String,
    pub tier: Tier,
    pub domain: String,
    pub slug: String,
    pub plugins: Vec<Arc<Plugin>>,
    /// Its path below its skills folder, if that is neither its id nor its slug.
    pub path_name: Option<Box<str>>,
}

/// The skills folders, in the order in which their skills take ids.
pub fn roots(layout: &Layout) -> Vec<Root<SkillOrigin>> {
    let roots = layout.folders.iter().map(|folder| Root {
        path: folder.path.clone(),
        target: Target::Folder(folder.resolved.clone()),
        identity: folder.identity,
        origin: SkillOrigin {
            owner: folder.owner.clone(),
            precedence: folder.precedence,
            label: label(folder, layout),
        },
    });
    roots.collect()
}

/// The name of the skill in `folder`, or `None` if no skill can lie there.
pub fn name(root: &Root<SkillOrigin>, folder: &Location, layout: &Layout) -> Option<SkillName> {
    let pinned_name;
    let below = match (&root.origin.owner, folder.path.strip_prefix(&root.path)) {
        (Owner::Source(source, _), _) => {
            pinned_name = source.name_of(&folder.path)?;
            pinned_name.as_path()
        }
        (_, Ok(below)) if !below.as_os_str().is_empty() => below,
        // The skills folder is itself a skill.
        _ => Path::new(folder.resolved.file_name().unwrap_or("skill".as_ref())),
    };
    let parts: Vec<&str> = below.iter().filter_map(|part| part.to_str()).collect();
    let slug = (*parts.last()?).to_owned();
    let mut plugins = layout.plugins_of(&folder.path);
    if folder.resolved != folder.path {
        plugins.extend(layout.plugins_of(&folder.resolved));
    }
    let (mut tier, mut domain, mut id) = classify(&parts);
    match (&root.origin.owner, plugins.first()) {
        (Owner::Module(module), _) => id = format!("{module}/{id}"),
        (Owner::Plugin, Some(plugin)) => {
            (tier, domain, id) = (Tier::Project, String::new(), format!("{}/{slug}", plugin.name));
        }
        (Owner::Source(source, plugin), _) => {
            id = format!("{}/{}", source.name, parts.join("/"));
            (tier, domain, plugins) = (Tier::Project, String::new(), vec![Arc::clone(plugin)]);
        }
        _ => {}
    }
    let path_name = Some(parts.join("/")).filter(|path| *path != id && *path != slug);
    Some(SkillName { id, tier, domain, slug, plugins, path_name: path_name.map(Into::into) })
}

/// The names that the rules are matched against, as far as they follow from where a skill lies.
pub fn names_for_rules(
    id: &str,
    slug: &str,
    path_name: Option<&str>,
    plugins: &[Arc<Plugin>],
) -> SkillNames {
    let mut given = vec![text::fold(slug), text::fold(id)];
    given.extend(plugins.iter().map(|plugin| text::fold(&format!("{}/{slug}", plugin.name))));
    given.dedup();
    let address = address(id);
    let command = address.replace('/', "-");
    let mut other = vec![address, address_part(slug)];
    other.extend(path_name.map(text::fold));
    other.retain(|name| !given.contains(name));
    SkillNames { given, other, command }
}

fn label(folder: &SkillsFolder, layout: &Layout) -> String {
    match (folder.precedence, &folder.owner) {
        (Precedence::Primary, _) => own_label(&folder.path),
        (Precedence::Pinned, _) => "source".to_owned(),
        (Precedence::Personal, _) => "personal".to_owned(),
        (Precedence::Secondary, Owner::Plugin) => "plugin".to_owned(),
        (Precedence::Secondary, _) => {
            // The matches of a glob end alike, so `web` is the label of `web/.claude/skills`.
            let below_root = layout.root().and_then(|root| folder.path.strip_prefix(root).ok());
            let mut parts = below_root.unwrap_or(&folder.path).iter().rev();
            match parts.find(|part| *part != "skills" && !is_hidden(part)) {
                Some(part) => address_part(&part.to_string_lossy()),
                None => own_label(&folder.path),
            }
        }
    }
}

/// `agents` for `.agents/skills`, `shared` for `shared`.
fn own_label(folder: &Path) -> String {
    let name = match folder.parent().and_then(Path::file_name) {
        Some(parent) if folder.ends_with("skills") && is_hidden(parent) => parent,
        _ => folder.file_name().unwrap_or_default(),
    };
    address_part(&name.to_string_lossy())
}

/// The tier, domain and id of the skill whose folder is `parts` below a skills folder.
fn classify(parts: &[&str]) -> (Tier, String, String) {
    match parts {
        ["core", _] => (Tier::Core, String::new(), parts.join("/")),
        ["frontend", _] => (Tier::Frontend, String::new(), parts.join("/")),
        ["domains", domain, "skills", slug] => {
            (Tier::Domain, (*domain).to_owned(), format!("{domain}/{slug}"))
        }
        _ => (Tier::Project, String::new(), parts.join("/")),
    }
}

/// The ids or addresses that are given out. It keeps hashes, as the names themselves would add a
/// tenth to the peak memory of a scan.
#[derive(Default)]
pub struct TakenNames(HashSet<u64>);

impl TakenNames {
    /// Takes `wanted`, or else the first free one of `label/wanted`, `label-2/wanted`, ….
    ///
    /// The change goes in front, because the last part must stay the skill's own name.
    pub fn claim(&mut self, wanted: &str, label: &str) -> String {
        let mut name = wanted.to_owned();
        let mut attempt = 0;
        while !self.insert(&name) {
            attempt += 1;
            name = match attempt {
                1 => format!("{label}/{wanted}"),
                _ => format!("{label}-{attempt}/{wanted}"),
            };
        }
        name
    }

    /// Takes `name`, and tells whether it was free.
    pub fn insert(&mut self, name: &str) -> bool {
        self.0.insert(hash(name))
    }
}

/// `id` with each part spelled as the Agent Skills format demands of a name.
pub fn address(id: &str) -> String {
    id.split('/').map(address_part).collect::<Vec<_>>().join("/")
}

pub fn address_part(part: &str) -> String {
    let folded = text::fold(part);
    let words: Vec<&str> = folded
        .split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    if words.is_empty() {
        return format!("skill-{}", hex::encode(&Sha256::digest(part)[..4]));
    }
    text::prefix(&words.join("-"), MAX_ADDRESS_PART).trim_end_matches('-').to_owned()
}
