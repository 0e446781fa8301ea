//! `get_skill`.

mod cache;
pub mod lookup;

use std::rc::Rc;

use serde::Serialize;

pub use self::cache::Cache;
use self::cache::{Entry, Key};
use super::page::next_call;
use super::reply::{Draft, Reply};
use super::{Answer, Context};
use crate::catalog::skills::{Contents, ENTRY_FILE, Filter, Header, Skill, Skills, SupportingFile};
use crate::error::CallError;
use crate::gates::Admitted;
use crate::util::text;

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    skill: &'a Skill,
    content: &'a str,
    files: &'a [SupportingFile],
    next_offset: usize,
}

pub fn run(context: &mut Context, call: &mut Admitted) -> Result<Answer, CallError> {
    let key = Key::of(call);
    let skills = context.catalog.wait_for(|view| view.skills());
    if let Some(entry) = context.skill_replies.get(&key, &skills) {
        call.concerns("skill", &entry.skill_id);
        return Ok(Answer::Reply(Rc::clone(&entry.reply)));
    }
    let entry = read(context, call, skills)?;
    call.concerns("skill", &entry.skill_id);
    let reply = Rc::clone(&entry.reply);
    context.skill_replies.keep(key, entry);
    Ok(Answer::Reply(reply))
}

fn read(
    context: &mut Context,
    call: &Admitted,
    mut skills: Rc<Skills>,
) -> Result<Entry, CallError> {
    let name = call.text("slug").unwrap_or_default();
    let filter = Filter { tier: call.text("tier"), domain: call.text("domain") };
    if skills.find(name, filter).is_err() {
        skills = context.catalog.wait_for(|view| view.skills_now());
    }
    let project = &context.project;
    let skill = lookup::find(project, &skills, name, filter)?;
    let contents = lookup::open(project, &skills, skill, call.now())?;
    let supporting = match call.text("file").filter(|file| !contents.is_entry(file)) {
        Some(file) => Some((file, read_text(context, &contents, file)?)),
        None => None,
    };
    // The list may be a moment behind the file.
    let header = Rc::new(Header::parse(&skill.file, &contents.text, &skill.slug));
    let skill = Skill { header, ..skill.clone() };
    let (file, text) =
        supporting.as_ref().map_or((ENTRY_FILE, &contents.text), |(file, text)| (file, text));
    let mut draft = Draft::about(project, skill.header.problems.iter().chain(&contents.problems));
    let namesakes =
        skills.with_slug(name).filter(|other| other.id != skill.id && filter.admits(other));
    for other in namesakes.take(5) {
        draft.warn(&format!("`{name}` is also the slug of {}", other.id));
    }
    let reply =
        page(draft, context.page_bytes(call.audience()), call, &skill, &contents, (file, text))?;
    Ok(Entry::new(reply, skill.id, &skills, contents.stamps))
}

fn read_text(context: &Context, contents: &Contents<'_>, file: &str) -> Result<String, CallError> {
    let bytes = lookup::read_file(&context.project, contents, file)?;
    text::from_file(bytes).map_err(|_| {
        CallError::invalid("file", "isn't UTF-8 text; resources/read serves binary files")
    })
}

fn page(
    mut draft: Draft,
    page_bytes: usize,
    call: &Admitted,
    skill: &Skill,
    contents: &Contents<'_>,
    (file, whole): (&str, &str),
) -> Result<Rc<Reply>, CallError> {
    let offset = call.number("offset").unwrap_or(0);
    let rest = whole.get(offset..).ok_or_else(|| {
        CallError::invalid("offset", "must be the `next_offset` that the previous page gave")
    })?;

    draft.limit_warnings(page_bytes / 4);
    let listed = if offset == 0 && file == ENTRY_FILE { contents.files.as_slice() } else { &[] };
    let listed = &file_list(listed, page_bytes / 3);
    let next = |end: usize| next_call("get_skill", call, "offset", end);

    let mut content = rest;
    let footer_bytes = footer(listed, &draft).len();
    if rest.len() + footer_bytes > page_bytes {
        let room = page_bytes.saturating_sub(footer_bytes + next(whole.len()).len() + 16);
        content = first_lines(rest, room.max(page_bytes / 4));
    }
    let end = offset + content.len();
    let next_offset = if end < whole.len() { end } else { 0 };
    draft.summary = format!("{file} of {}, {}", skill.id, text::count(whole.len(), "byte"));
    if content.len() < whole.len() {
        draft.summary = format!("{}; this page has bytes {offset} to {end}", draft.summary);
    }
    if next_offset > 0 {
        draft.next_actions.push(next(end));
    }
    let body = Body { skill, content, files: &contents.files, next_offset };
    Ok(draft.finish(call.audience(), body, |draft| format!("{content}{}", footer(listed, draft))))
}

/// At most `limit` bytes of `text`, ending with a line where that loses little.
fn first_lines(text: &str, limit: usize) -> &str {
    let start = text::prefix(text, limit);
    match start.rfind('\n') {
        Some(end) if start.len() < text.len() && end >= limit - limit / 4 => &start[..=end],
        _ => start,
    }
}

fn file_list(files: &[SupportingFile], limit: usize) -> String {
    if files.is_empty() {
        return String::new();
    }
    let sized: Vec<String> =
        files.iter().map(|file| format!("{} ({} bytes)", file.path, file.size)).collect();
    format!("\nSupporting files, for get_skill's `file`: {}", text::clip(&sized.join(", "), limit))
}

/// What a reader of the text alone would miss. Mostly nothing, and then the text is the file.
fn footer(file_list: &str, draft: &Draft) -> String {
    let footer = format!("{file_list}{}", draft.notes());
    if footer.is_empty() { footer } else { format!("\n\n---{footer}") }
}
