//! `get_skill`.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::context::{ReadContext, ReadResult};
use super::lookup;
use super::page::next_page_call;
use super::reply::{Reply, ReplyBuilder};
use super::reply_cache::CacheKey;
use crate::catalog::skills::{Contents, ENTRY_FILE, Filter, Header, Skill, Skills, SupportingFile};
use crate::error::CallError;
use crate::gates::Admitted;
use crate::util::text;

#[derive(Deserialize)]
pub struct GetSkillArgs {
    slug: String,
    tier: Option<String>,
    domain: Option<String>,
    file: Option<String>,
    #[serde(default)]
    offset: usize,
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    skill: &'a Skill,
    content: &'a str,
    files: &'a [SupportingFile],
    next_offset: usize,
}

/// The file of a skill that a call asks for, and where its page starts.
struct RequestedFile<'a> {
    name: &'a str,
    text: &'a str,
    offset: usize,
}

pub fn run(
    context: &ReadContext<'_>,
    call: &mut Admitted,
    args: &GetSkillArgs,
) -> ReadResult<Rc<Reply>> {
    let mut skills = context.catalog.skills()?;
    if skills.find(&args.slug, args.filter()).is_err() {
        skills = context.catalog.skills_now()?;
    }
    let skill = lookup::find_skill(context.project, &skills, &args.slug, args.filter())?;

    let key = CacheKey::of(call);
    let cached = context.skill_replies.borrow().get(&key, &skills);
    let reply = if let Some(reply) = cached {
        reply
    } else {
        let contents = lookup::open_skill(context, &skills, skill)?;
        let reply = build_reply(context, call, args, &skills, skill, &contents)?;
        context.skill_replies.borrow_mut().insert(key, Rc::clone(&reply), &skills, contents.stamps);
        reply
    };
    call.add_subject("skill", &skill.id);
    Ok(reply)
}

impl GetSkillArgs {
    fn filter(&self) -> Filter<'_> {
        Filter { tier: self.tier.as_deref(), domain: self.domain.as_deref() }
    }
}

fn build_reply(
    context: &ReadContext<'_>,
    call: &Admitted,
    args: &GetSkillArgs,
    skills: &Skills,
    skill: &Skill,
    contents: &Contents<'_>,
) -> Result<Rc<Reply>, CallError> {
    let supporting_text;
    let file = match &args.file {
        Some(name) if !contents.is_entry(name) => {
            supporting_text = read_text(context, contents, name)?;
            RequestedFile { name, text: &supporting_text, offset: args.offset }
        }
        _ => RequestedFile { name: ENTRY_FILE, text: &contents.text, offset: args.offset },
    };
    // The list of skills may be a moment behind the file.
    let header = Rc::new(Header::parse(&skill.file, &contents.text, &skill.slug));
    let skill = Skill { header, ..skill.clone() };

    let diagnostics = skill.header.problems.iter().chain(&contents.problems);
    let mut reply = ReplyBuilder::with_warnings(context.project, diagnostics);
    let same_slug = skills.with_slug(&args.slug);
    for other in
        same_slug.filter(|other| other.id != skill.id && args.filter().admits(other)).take(5)
    {
        reply.warn(&format!("`{}` is also the slug of {}", args.slug, other.id));
    }
    page_of_file(reply, context.page_bytes(call.audience()), call, &skill, &contents.files, &file)
}

fn read_text(
    context: &ReadContext<'_>,
    contents: &Contents<'_>,
    file: &str,
) -> Result<String, CallError> {
    let bytes = lookup::read_file(context.project, contents, file)?;
    text::from_file(bytes).map_err(|_| {
        CallError::invalid("file", "isn't UTF-8 text; resources/read serves binary files")
    })
}

fn page_of_file(
    mut reply: ReplyBuilder,
    page_bytes: usize,
    call: &Admitted,
    skill: &Skill,
    files: &[SupportingFile],
    file: &RequestedFile<'_>,
) -> Result<Rc<Reply>, CallError> {
    let RequestedFile { name, text: whole, offset } = *file;
    let rest = whole.get(offset..).ok_or_else(|| {
        CallError::invalid("offset", "must be the `next_offset` that the previous page gave")
    })?;

    reply.limit_warnings(page_bytes / 4);
    let listed_files = if offset == 0 && name == ENTRY_FILE { files } else { &[] };
    let file_list = file_list(listed_files, page_bytes / 3);
    let next_call = |end: usize| next_page_call("get_skill", call, "offset", end);

    let mut content = rest;
    let footer_bytes = footer(&file_list, &reply).len();
    if rest.len() + footer_bytes > page_bytes {
        let room = page_bytes.saturating_sub(footer_bytes + next_call(whole.len()).len() + 16);
        content = first_lines(rest, room.max(page_bytes / 4));
    }
    let end = offset + content.len();
    let next_offset = if end < whole.len() { end } else { 0 };
    reply.summary = format!("{name} of {}, {}", skill.id, text::count(whole.len(), "byte"));
    if content.len() < whole.len() {
        reply.summary = format!("{}; this page has bytes {offset} to {end}", reply.summary);
    }
    if next_offset > 0 {
        reply.next_actions.push(next_call(end));
    }
    let body = Body { skill, content, files, next_offset };
    Ok(reply
        .finish(call.audience(), body, |reply| format!("{content}{}", footer(&file_list, reply))))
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
fn footer(file_list: &str, reply: &ReplyBuilder) -> String {
    let footer = format!("{file_list}{}", reply.notes());
    if footer.is_empty() { footer } else { format!("\n\n---{footer}") }
}
