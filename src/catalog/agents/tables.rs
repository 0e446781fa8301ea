//! The role tables of a team file.

use std::collections::HashMap;
use std::path::Path;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::add_skills;
use crate::catalog::frontmatter::{MAX_DESCRIPTION_BYTES, MAX_NAME_BYTES, one_line};
use crate::document;
use crate::error::Diagnostic;
use crate::util::text;

const DESCRIPTION_HEADINGS: [&str; 6] =
    ["description", "focus", "area", "responsib", "authority", "notes"];

#[derive(Debug)]
pub struct Role {
    pub name: String,
    pub description: String,
    pub skills: Vec<String>,
    /// Whether it is listed in a table with an Authority column.
    pub has_authority: bool,
    pub line: usize,
}

/// The roles in `markdown`, each once, and warnings for role tables that Markdown doesn't see.
pub fn roles(path: &Path, markdown: &str) -> (Vec<Role>, Vec<Diagnostic>) {
    let markdown = tidy(markdown);
    let line_breaks: Vec<usize> = memchr::memchr_iter(b'\n', markdown.as_bytes()).collect();
    let line_at =
        |offset: usize| 1 + line_breaks.partition_point(|line_break| *line_break < offset);
    let (mut roles, mut diagnostics) = (Roles::default(), Vec::new());
    let (mut columns, mut row) = (None, Vec::<Cell>::new());
    let mut is_bold = false;
    for (event, range) in Parser::new_ext(&markdown, Options::ENABLE_TABLES).into_offset_iter() {
        match (event, row.last_mut()) {
            (Event::Start(Tag::TableCell), _) => row.push(Cell::default()),
            (Event::End(TagEnd::TableHead), _) => {
                columns = Columns::find(row.drain(..).map(|cell| cell.text));
            }
            (Event::End(TagEnd::TableRow), _) => {
                if let Some(columns) = &columns
                    && let Some(role) = columns.role(&row, line_at(range.start))
                {
                    roles.add(role);
                }
                row.clear();
            }
            (Event::Start(Tag::Strong), _) => is_bold = true,
            (Event::End(TagEnd::Strong), _) => is_bold = false,
            (Event::Text(text), Some(cell)) => {
                if is_bold && cell.text == cell.bold {
                    cell.bold.push_str(&text);
                }
                cell.text.push_str(&text);
            }
            (Event::Code(code), Some(cell)) => {
                cell.text.push_str(&code);
                cell.code.push(code.trim().to_owned());
            }
            (Event::InlineHtml(_), Some(cell)) => cell.text.push_str(", "),
            (Event::Start(Tag::Paragraph), _)
                if markdown[range.clone()].lines().any(is_role_heading) =>
            {
                let message = "this role table isn't a Markdown table, so its roles are left out";
                let fix = "put a `|---|` row with one cell for each heading under the headings";
                diagnostics.push(Diagnostic::new(path, message, fix).at(line_at(range.start)));
            }
            _ => {}
        }
    }
    (roles.all, diagnostics)
}

/// Removes what would hide a table from a Markdown parser: a BOM, bare CRs and indentation.
fn tidy(markdown: &str) -> String {
    let markdown = document::with_line_feeds(document::without_bom(markdown));
    markdown
        .split_inclusive('\n')
        .map(|line| if line.trim_start().starts_with('|') { line.trim_start() } else { line })
        .collect()
}

fn is_role_heading(line: &str) -> bool {
    line.starts_with('|') && Columns::find(line.split('|').map(str::to_owned)).is_some()
}

#[derive(Default)]
struct Cell {
    text: String,
    /// The bold text that the cell starts with.
    bold: String,
    code: Vec<String>,
}

impl Cell {
    /// The skills named: those in code spans, or else whatever is spelled like a slug.
    fn skills(&self) -> Vec<String> {
        let is_slug = |word: &&str| {
            word.starts_with(char::is_alphanumeric)
                && word
                    .chars()
                    .all(|character| character.is_alphanumeric() || "-_/.".contains(character))
                && !["none", "n/a", "tbd"].iter().any(|blank| word.eq_ignore_ascii_case(blank))
        };
        if !self.code.is_empty() {
            return self
                .code
                .iter()
                .map(String::as_str)
                .filter(is_slug)
                .map(str::to_owned)
                .collect();
        }
        let listed =
            self.text.split('(').next().unwrap_or("").replace(" / ", ",").replace(" and ", ",");
        listed
            .split([',', '+', ';', '&'])
            .map(str::trim)
            .filter(is_slug)
            .map(str::to_owned)
            .collect()
    }
}

struct Columns {
    name: usize,
    primary: usize,
    secondary: Option<usize>,
    description: Option<usize>,
    has_authority: bool,
}

impl Columns {
    fn find(headings: impl Iterator<Item = String>) -> Option<Self> {
        let headings: Vec<String> = headings.map(|heading| text::name_key(&heading)).collect();
        let with = |part: &str| headings.iter().position(|heading| heading.contains(part));
        Some(Self {
            name: with("role").or_else(|| with("archetype"))?,
            primary: with("primaryskill")?,
            secondary: with("secondary"),
            description: DESCRIPTION_HEADINGS.iter().find_map(|heading| with(heading)),
            has_authority: with("authority").is_some(),
        })
    }

    fn role(&self, row: &[Cell], line: usize) -> Option<Role> {
        let cell = row.get(self.name)?;
        let plain = || cell.text.split(" (").next().unwrap_or("");
        let name =
            one_line(if cell.bold.is_empty() { plain() } else { &cell.bold }, MAX_NAME_BYTES);
        let description = self
            .description
            .and_then(|column| row.get(column))
            .map(|cell| one_line(&cell.text, MAX_DESCRIPTION_BYTES));
        let mut skills = Vec::new();
        add_skills(
            &mut skills,
            [Some(self.primary), self.secondary]
                .into_iter()
                .filter_map(|column| row.get(column?))
                .flat_map(Cell::skills),
        );
        let role = Role {
            name,
            description: description.unwrap_or_default(),
            skills,
            has_authority: self.has_authority,
            line,
        };
        if text::name_key(&role.name).is_empty() { None } else { Some(role) }
    }
}

/// Roles in the order first seen. One that is listed again adds to its first row.
#[derive(Default)]
struct Roles {
    all: Vec<Role>,
    positions: HashMap<String, usize>,
}

impl Roles {
    fn add(&mut self, role: Role) {
        let position = *self.positions.entry(text::fold(&role.name)).or_insert(self.all.len());
        let Some(first) = self.all.get_mut(position) else { return self.all.push(role) };
        add_skills(&mut first.skills, role.skills);
        first.has_authority |= role.has_authority;
        if first.description.is_empty() {
            first.description = role.description;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(markdown: &str, expected: &[(&str, &[&str])]) {
        let (roles, diagnostics) = roles(Path::new("team.md"), markdown);
        let found: Vec<_> = roles
            .iter()
            .map(|role| {
                (role.name.as_str(), role.skills.iter().map(String::as_str).collect::<Vec<_>>())
            })
            .collect();
        assert_eq!(
            found,
            expected.iter().map(|(name, skills)| (*name, skills.to_vec())).collect::<Vec<_>>()
        );
        assert_eq!(diagnostics, []);
    }

    #[test]
    fn finds_columns_by_their_headings() {
        check(
            "| PRIMARY SKILL | Role |\n|-|-|\n| `a` | **Cook** (part time) |",
            &[("Cook", &["a"])],
        );
        check(
            "\u{feff}Archetype | Primary Skill(s)\r\n-|-\r\nCafé lead | a, b\r\n",
            &[("Café lead", &["a", "b"])],
        );
        check(
            "Team:\n\n    | Role | Primary skill |\n    |-|-|\n    | Cook | — |",
            &[("Cook", &[])],
        );
        check("| Role | Reports to |\n|-|-|\n| Cook | `a` |", &[]);
        check("```\n| Role | Primary skill |\n|-|-|\n| Cook | `a` |\n```", &[]);
    }

    #[test]
    fn merges_a_role_listed_twice() {
        let table = "| Role | Primary skill | Secondary |\n|-|-|-|\n| Cook | `a` / `b` | |\n| cook | `a` | `c` |";
        check(table, &[("Cook", &["a", "b", "c"])]);
    }

    #[test]
    fn warns_of_a_broken_table() {
        let (_, diagnostics) =
            roles(Path::new("team.md"), "# Team\n\n| Role | Primary skill |\n| Cook | `a` |");
        assert_eq!(diagnostics[0].line, Some(3));
    }
}
