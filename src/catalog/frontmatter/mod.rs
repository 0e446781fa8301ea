//! A Markdown file, split into the fields of its frontmatter and its body.
//!
//! The frontmatter is parsed strictly first. Many real ones aren't valid YAML and yet load in
//! their authors' tools, so on failure the fields are recovered line by line.

mod block;
pub mod portable;
mod recover;

use std::path::Path;

use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use serde_json::{Map, Value};

use self::block::Block;
use crate::document::{self, Entry, Kind, Node, yaml};
use crate::error::Diagnostic;
use crate::util::text;

pub const MAX_NAME_BYTES: usize = 256;
pub const MAX_DESCRIPTION_BYTES: usize = 16_384;

pub struct Page<'text> {
    /// Empty if the file has no frontmatter.
    pub fields: Map<String, Value>,
    /// All that follows the frontmatter, byte for byte.
    pub body: &'text str,
    pub diagnostics: Vec<Diagnostic>,
}

impl<'text> Page<'text> {
    pub fn parse(path: &Path, text: &'text str) -> Self {
        let text = document::without_bom(text);
        let mut page = Self { fields: Map::new(), body: text, diagnostics: Vec::new() };
        let block = match Block::find(text) {
            Ok(Some(block)) => block,
            Ok(None) => return page,
            Err(line) => {
                page.diagnostics.push(
                    Diagnostic::new(
                        path,
                        "the frontmatter never ends",
                        "close it with a `---` line",
                    )
                    .at(line),
                );
                return page;
            }
        };
        page.body = block.body;
        if block.follows_comment {
            let message = "most tools miss a frontmatter that isn't on the first line";
            let fix = "move what is above it below it";
            page.diagnostics.push(Diagnostic::new(path, message, fix).at(block.line));
        }
        let source = document::with_line_feeds(block.yaml);
        let (line, message, fix) = match yaml::parse(&source).map(|root| (root.to_value(), root)) {
            Ok((Value::Object(fields), root)) => {
                page.fields = fields;
                let Some(entry) = root.entry("description") else { return page };
                let Some(message) = misreading(&source, &root, entry) else { return page };
                if let Some(whole) = recover::fields(&source).shift_remove("description") {
                    page.fields.insert("description".to_owned(), whole);
                }
                (entry.line, message.to_owned(), "put it in quotes")
            }
            Ok((Value::Null, _)) => return page,
            Ok((_, root)) => {
                page.fields = recover::fields(&source);
                (root.line, "the frontmatter is not a map".to_owned(), "write `key: value` lines")
            }
            Err(error) => {
                page.fields = recover::fields(&source);
                let fix = if source.contains('\u{1b}') {
                    "remove the terminal colour codes"
                } else {
                    "mend it; most often a value needs quotes"
                };
                (error.line, format!("{} (the fields were recovered)", error.message), fix)
            }
        };
        page.diagnostics.push(Diagnostic::new(path, message, fix).at(block.line + line));
        page
    }

    /// A field, whatever the case of its key.
    pub fn field(&self, key: &str) -> Option<&Value> {
        let in_any_case = || {
            self.fields
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(key))
                .map(|(_, value)| value)
        };
        let value = self.fields.get(key).or_else(in_any_case)?;
        if value.is_null() { None } else { Some(value) }
    }

    /// A field as one line of at most [`MAX_NAME_BYTES`], unless it is absent or blank.
    pub fn name(&self, key: &str) -> Option<String> {
        let name = one_line(&document::scalar_text(self.field(key)?)?, MAX_NAME_BYTES);
        if name.is_empty() { None } else { Some(name) }
    }

    /// What should follow a slash command's name. YAML takes the usual `[file]` for a list.
    pub fn argument_hint(&self) -> Option<String> {
        match self.field("argument-hint")? {
            list @ Value::Array(_) => {
                Some(one_line(&format!("[{}]", document::names(list).join(", ")), MAX_NAME_BYTES))
            }
            _ => self.name("argument-hint"),
        }
    }

    /// A field that says yes or no, unless it is absent or says neither.
    pub fn flag(&self, key: &str) -> Option<bool> {
        read_flag(self.field(key)?)
    }

    /// The description on one line, or else the first paragraph.
    pub fn description(&self) -> String {
        let description = match self.field("description").and_then(document::scalar_text) {
            Some(written) if !written.trim().is_empty() => written,
            _ => first_paragraph(self.body),
        };
        one_line(&description, MAX_DESCRIPTION_BYTES)
    }
}

/// How valid YAML makes something else of the description than its author meant, if it does.
fn misreading(source: &str, root: &Node, entry: &Entry) -> Option<&'static str> {
    let after_key =
        source.get(entry.key_span.end..)?.trim_start_matches([' ', '\t']).strip_prefix(':')?;
    let start = source.len() - after_key.len();
    let value_end = if entry.node.is_null() { start } else { entry.node.span.end.max(start) };
    let (value, rest) =
        (source.get(start..value_end)?, source.get(value_end..)?.lines().next().unwrap_or(""));
    let is_cut = rest.trim_start().starts_with('#')
        && !value.trim_start().starts_with(['"', '\'', '|', '>']);
    let next = root.entries().iter().find(|next| next.line > entry.line);
    if is_cut {
        Some("strict YAML readers cut the description at `#`")
    } else if value.trim_start().starts_with(['[', '{', '!', '&']) {
        Some("strict YAML readers take the start of the description for syntax")
    } else if matches!(entry.node.kind, Kind::Map(_) | Kind::List(_)) {
        Some("strict YAML readers take the description for a map or a list")
    } else if next.is_some_and(|next| ["user", "assistant"].contains(&next.key.as_str())) {
        Some("strict YAML readers take the dialogue in the description for keys")
    } else {
        None
    }
}

fn first_paragraph(markdown: &str) -> String {
    let events = Parser::new(text::prefix(markdown, 64 << 10)).into_offset_iter();
    let mut paragraph = events.skip_while(|(event, _)| *event != Event::Start(Tag::Paragraph));
    let end = paragraph.find(|(event, _)| *event == Event::End(TagEnd::Paragraph));
    end.map(|(_, range)| markdown[range].to_owned()).unwrap_or_default()
}

pub fn one_line(text: &str, limit: usize) -> String {
    text::clip(&text::collapse_white_space(text), limit).into_owned()
}

/// Yes or no, in any of the spellings that YAML has had for them, quoted or not.
pub fn read_flag(value: &Value) -> Option<bool> {
    match document::scalar_text(value)?.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// Whether `source`, however broken, has `key` followed by a colon and `value` outside a comment.
pub fn says(source: &str, key: &str, value: bool) -> bool {
    source.split(['\n', '\r']).any(|line| {
        let code = line.split('#').next().unwrap_or(line);
        let Some((_, after_key)) = code.split_once(key) else { return false };
        let Some(written) = after_key.trim_start_matches(['"', '\'', ' ']).strip_prefix(':') else {
            return false;
        };
        let mut words = written.split(|character: char| !character.is_alphanumeric());
        words.find(|word| !word.is_empty()).and_then(|word| read_flag(&word.into())) == Some(value)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every input has the name `n`, and the field `model` after its description.
    #[track_caller]
    fn check(description: &str, expected: &str, warning_line: Option<usize>) {
        let clean = format!("---\nname: n\ndescription: {description}\nmodel: m\n---\nBody\n");
        for text in
            [format!("\u{feff}{}", clean.replace('\n', "\r\n")), clean.replace('\n', "\r"), clean]
        {
            let page = Page::parse(Path::new("SKILL.md"), &text);
            assert_eq!(page.description(), expected);
            assert_eq!(
                (page.name("name").unwrap(), page.name("model").unwrap()),
                ("n".into(), "m".into())
            );
            assert_eq!(page.body.trim_end(), "Body");
            assert_eq!(
                page.diagnostics.first().map(|diagnostic| diagnostic.line.unwrap()),
                warning_line,
                "{description}"
            );
        }
    }

    #[test]
    fn reads_valid_yaml_without_a_warning() {
        check("Plain text", "Plain text", None);
        check(">-\n  Folded\n  text", "Folded text", None);
        check("|\n  Kept # all\n\n  of it", "Kept # all of it", None);
        check("'Quoted' # a comment", "Quoted", None);
        check("For C# code", "For C# code", None);
    }

    #[test]
    fn recovers_what_the_author_meant() {
        check("Two things: tone and length", "Two things: tone and length", Some(3));
        check(r#""Say "go" first""#, r#"Say "go" first"#, Some(3));
        check("'It's late'", "It's late", Some(3));
        check("Fills the ## Risks part", "Fills the ## Risks part", Some(3));
        check("[draft] Sorts mail", "[draft] Sorts mail", Some(3));
        check("[draft]", "[draft]", Some(3));
        check("\n  Use when: mail piles up", "Use when: mail piles up", Some(3));
        check("\n  - Sorts\n  - Sends", "- Sorts - Sends", Some(3));
        check("\u{1b}[32mSorts\u{1b}[0m mail", "Sorts mail", Some(3));
        check("!urgent mail", "!urgent mail", Some(3));
        check("Sorts mail\nuser: \"hi\"", "Sorts mail user: \"hi\"", Some(3));
        check("Use for: mail\nowner: desk\ntags: [a]", "Use for: mail", Some(3));
        check(
            "Sorts mail. Example:\n<example>\nuser: \"hi\"\nassistant: \"on it\"\n</example>",
            "Sorts mail. Example: <example> user: \"hi\" assistant: \"on it\" </example>",
            Some(3),
        );
        check("Fine\nargument-hint: [from] [to]", "Fine", Some(4));
        check(">\n  Folded\nargument-hint: [from] [to]", "Folded", Some(5));
    }

    #[test]
    fn a_colour_code_before_a_key_hides_no_field() {
        let text = "---\n\u{1b}[32mdescription: Sorts mail\u{1b}[0m\n---\nBody\n";
        let page = Page::parse(Path::new("SKILL.md"), text);
        assert_eq!(page.description(), "Sorts mail");
        assert_eq!(page.diagnostics.len(), 1);
    }

    #[test]
    fn describes_a_bare_file_by_its_first_paragraph() {
        let page = Page::parse(Path::new("SKILL.md"), "# Title\n\nFirst\nlines.\n\nSecond.\n");
        assert_eq!(page.description(), "First lines.");
        assert!(page.diagnostics.is_empty());
    }
}
