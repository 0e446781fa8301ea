//! One page of a skill's file, with the skill's folder and its list of files.

use std::fmt::Write as _;
use std::rc::Rc;
use std::sync::Arc;

use serde::Serialize;

use super::fit::{self, RESERVED_BYTES};
use super::page::{invalid_offset, next_page_call};
use super::{Reply, ReplyBuilder, json_size};
use crate::catalog::skills::{ENTRY_FILE, Skill, SupportingFile};
use crate::error::CallError;
use crate::gates::{Admitted, Audience};
use crate::util::text;

/// What a call of `get_skill` asks for.
pub struct SkillPage<'a> {
    pub skill: Skill,
    /// The name of the source that it is pinned from, or empty.
    pub source: &'a str,
    pub digest: &'a str,
    pub directory: String,
    pub files: &'a [SupportingFile],
    /// The position in `files` of the first to list.
    pub files_offset: usize,
    /// The file to show, all of its text, and where in that the page starts.
    pub name: &'a str,
    pub text: &'a str,
    pub offset: usize,
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    skill: &'a Skill,
    source: &'a str,
    digest: &'a str,
    directory: &'a str,
    content: &'a str,
    files: &'a [SupportingFile],
    next_offset: usize,
}

impl SkillPage<'_> {
    /// The reply, in at most `page_bytes`.
    pub fn reply(
        mut self,
        mut reply: ReplyBuilder,
        call: &Admitted,
        page_bytes: usize,
    ) -> Result<Rc<Reply>, CallError> {
        let mut content = self.text.get(self.offset..).ok_or_else(invalid_offset)?;
        let mut files = self.files.get(self.files_offset..).unwrap_or_default();
        let next_call = |end: usize| next_page_call("get_skill", call, "offset", end);
        let size = text::count(self.text.len(), "byte");
        reply.summary = format!("{} of {}, {size}", self.name, self.skill.id);

        if page_bytes < usize::MAX {
            reply.limit_warnings(page_bytes / 4);
            self.shorten_description(page_bytes / 8);
            let mut used = RESERVED_BYTES
                + reply.size()
                + json_size(&next_call(self.text.len()))
                + json_size(&self.body("", &[], 0));
            // A long list of files gets a quarter of the page, and any room that the content leaves.
            let content_bytes = json_size(&text::prefix(content, page_bytes));
            let files_room = page_bytes.saturating_sub(used + content_bytes).max(page_bytes / 4);
            let count = fit::count_within(files, files_room, |file| json_size(file) + 1).max(1);
            if count < files.len() {
                let advice = format!(
                    "for {}, pass `files_offset` {} to get_skill",
                    text::count(files.len() - count, "more supporting file"),
                    self.files_offset + count,
                );
                used += advice.len();
                reply.next_actions.push(advice);
                files = &files[..count];
            }
            content = fit::first_lines(content, page_bytes, used + json_size(&files));
        }

        let end = self.offset + content.len();
        let next_offset = if end < self.text.len() { end } else { 0 };
        if content.len() < self.text.len() {
            let _ = write!(reply.summary, "; this page has bytes {} to {end}", self.offset);
        } else if self.files_offset > 0 && self.text.is_empty() {
            reply.summary = format!("more supporting files of {}", self.skill.id);
        }
        if next_offset > 0 {
            reply.more_follows(next_call(end), call.audience());
        }
        Ok(reply.finish(call.audience(), self.body(content, files, next_offset), |reply| {
            let footer = self.footer(files, reply, call.audience());
            format!("{}{content}{footer}", reply.notice_of_more())
        }))
    }

    fn body<'a>(
        &'a self,
        content: &'a str,
        files: &'a [SupportingFile],
        next_offset: usize,
    ) -> Body<'a> {
        let Self { skill, source, digest, directory, .. } = self;
        Body { skill, source, digest, directory, content, files, next_offset }
    }

    /// The file's own text has all of the description, so nothing is lost.
    fn shorten_description(&mut self, room: usize) {
        if let Some(header) = Arc::get_mut(&mut self.skill.header) {
            header.description = fit::json_clip(&header.description, room).into_owned();
        }
    }

    /// What a reader of the text alone would miss.
    fn footer(&self, files: &[SupportingFile], reply: &ReplyBuilder, audience: Audience) -> String {
        let mut footer = String::new();
        // A person who prints a skill of one file gets exactly that file.
        let needs_directory = audience == Audience::Model || !files.is_empty();
        if needs_directory && self.name == ENTRY_FILE && !self.directory.is_empty() {
            let _ = write!(
                footer,
                "\nSkill directory: {}\nThe skill's relative paths and ${{CLAUDE_SKILL_DIR}} start there.",
                self.directory
            );
        }
        let is_first_page = self.offset == 0 && self.name == ENTRY_FILE;
        if !files.is_empty() && (is_first_page || self.files_offset > 0) {
            let sized: Vec<String> =
                files.iter().map(|file| format!("{} ({} bytes)", file.path, file.size)).collect();
            let _ =
                write!(footer, "\nSupporting files, for get_skill's `file`: {}", sized.join(", "));
        }
        footer += &reply.notes();
        if footer.is_empty() { footer } else { format!("\n\n---{footer}") }
    }
}
