//! `skill://` URIs, and the bytes that each one serves.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::catalog::frontmatter::portable::Portable;
use crate::catalog::skills::{Contents, ENTRY_FILE, Skill, Skills};
use crate::error::CallError;
use crate::handlers::get_skill::lookup;
use crate::platform::clock::Moment;
use crate::settings::Project;

pub const SCHEME: &str = "skill://";
pub const TEMPLATE: &str = "skill://{+skill}/{+file}";
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// What a URI names: a skill, and a path in it that may be empty.
pub struct Target<'a> {
    pub skill: &'a Skill,
    pub path: String,
}

pub fn uri(skill: &Skill, path: &str) -> String {
    format!("{SCHEME}{}/{}", skill.address, utf8_percent_encode(path, ESCAPED))
}

/// A skill may lie inside another, so the longest address that fits is the one meant.
pub fn resolve<'a>(skills: &'a Skills, uri: &str) -> Result<Target<'a>, CallError> {
    let unknown = || lookup::missing(uri, "`resources/list` has the URI of each skill.");
    let whole = percent_decode_str(uri.strip_prefix(SCHEME).ok_or_else(unknown)?).decode_utf8();
    let whole = whole.ok().filter(|whole| !whole.contains(char::is_control)).ok_or_else(unknown)?;
    if whole.split(['/', '\\']).any(|part| part.starts_with('.')) || whole.contains("//") {
        return Err(lookup::escape());
    }
    let whole = whole.trim_end_matches('/');
    let splits = whole.rmatch_indices('/').map(|(slash, _)| (&whole[..slash], &whole[slash + 1..]));
    let target = |(address, path): (&str, &str)| {
        Some(Target { skill: skills.at_address(address)?, path: path.to_owned() })
    };
    [(whole, "")].into_iter().chain(splits).find_map(target).ok_or_else(unknown)
}

impl Target<'_> {
    pub fn read(
        &self,
        project: &Project,
        skills: &Skills,
        now: Moment,
    ) -> Result<Vec<u8>, CallError> {
        let contents = lookup::open(project, skills, self.skill, now)?;
        if contents.is_entry(&self.path) {
            return Ok(portable(self.skill, &contents).text.into_bytes());
        }
        lookup::read_file(project, &contents, &self.path)
    }
}

/// A skill's `SKILL.md` as hosts accept it: named as the last part of its address.
pub fn portable(skill: &Skill, contents: &Contents<'_>) -> Portable {
    Portable::new(contents.text.clone(), name(skill))
}

pub fn name(skill: &Skill) -> &str {
    skill.address.rsplit('/').next().unwrap_or_default()
}

/// The paths of a skill's files, `SKILL.md` first. Hosts refuse a URI with a backslash.
pub fn paths<'a>(contents: &'a Contents<'_>) -> impl Iterator<Item = &'a str> {
    let supporting = contents.files.iter().map(|file| file.path.as_str());
    [ENTRY_FILE].into_iter().chain(supporting.filter(|path| !path.contains('\\')))
}

/// The media type that the name of a file tells, if it tells one.
pub fn media_type(path: &str) -> Option<&'static str> {
    Some(match Path::new(path).extension()?.to_str()?.to_ascii_lowercase().as_str() {
        "md" | "markdown" => "text/markdown",
        "txt" => "text/plain",
        "csv" => "text/csv",
        "html" => "text/html",
        "css" => "text/css",
        "js" | "mjs" | "cjs" => "text/javascript",
        "py" => "text/x-python",
        "sh" => "text/x-shellscript",
        "json" => "application/json",
        "yaml" | "yml" => "application/yaml",
        "xml" => "application/xml",
        "pdf" => "application/pdf",
        "zip" => "application/zip",
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "gif" => "image/gif",
        "webp" => "image/webp",
        "svg" => "image/svg+xml",
        _ => return None,
    })
}
