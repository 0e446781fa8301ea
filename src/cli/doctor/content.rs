//! Running the content rules on every file that is served.

use std::collections::BTreeSet;
use std::path::Path;

use super::findings::Collector;
use crate::catalog::MAX_DOCUMENT_BYTES;
use crate::cli::unserved::Served;
use crate::error::Diagnostic;
use crate::platform::clock::Moment;
use crate::platform::fs;
use crate::project::Project;
use crate::review::{self, Rule};

/// A skill, agent or command that can't be read at all has its finding from the catalog.
pub fn check(project: &Project, root: &Path, served: &Served, findings: &mut Collector) {
    let review = |path: &Path, bytes: &[u8]| {
        review::check_file(project.relative(path), bytes, |linked| root.join(linked).exists())
    };
    for skill in served.skills.all() {
        let Ok(contents) = served.skills.open(skill, Moment::now()) else { continue };
        findings.extend(review(&skill.file, contents.text.as_bytes()));
        let mut unread = contents.diagnostics.clone();
        for path in &contents.ignored {
            let fix = "if it belongs to the skill, commit it with `git add --force`";
            unread.push(Diagnostic::new(path, "isn't served, since Git ignores it", fix));
        }
        for file in &contents.files {
            let path = contents.place_of(&file.path);
            match contents.read_file(&file.path) {
                Ok(bytes) => {
                    let mut found = review(&path, &bytes);
                    found.retain(|finding| review::concerns_skill(finding, &file.path));
                    findings.extend(found);
                }
                Err(error) => unread.extend(error.warning(&path)),
            }
        }
        findings.under(Rule::NotServed).add_notes(unread);
    }
    // The roles of a team share one file.
    let agent_files: BTreeSet<_> = served.agents.agents.iter().map(|it| &it.source).collect();
    for source in agent_files {
        if let Ok(Some(bytes)) = fs::read_optional(&root.join(source), MAX_DOCUMENT_BYTES) {
            findings.extend(review(source, &bytes));
        }
    }
    for command in &served.commands.all {
        if let Ok(text) = served.commands.text(command) {
            findings.extend(review(&command.file, text.as_bytes()));
        }
    }
}
