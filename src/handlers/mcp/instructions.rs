//! What a model is told when its host connects.

use crate::gates::Trust;
use crate::gates::acl::Permissions;
use crate::handlers::context::ReadContext;
use crate::settings::NO_ROOT_HINT;
use crate::settings::linked::{self, Decision};
use crate::util::text;

/// Each list of siblings gets this much, which keeps the whole under the 2 KB that hosts show.
const MAX_LIST_BYTES: usize = 500;

const USAGE: &str = "This project keeps its know-how as skills. Before you start a task that \
    isn't trivial (a feature, fix, review, migration or design), call list_skills with the task in \
    plain words as `query` and `limit` 5. If a skill fits, read it with get_skill and follow it. \
    Before a risky change, check list_pitfalls the same way. list_agents tells which role suits a \
    task. An error has a `hint`, and a `retry` that says whether calling again can help.";

const INCLUDED_ADVICE: &str = "Check each change here for its effect on these linked projects";
const UNDECIDED_ADVICE: &str = "Ask the user once whether these attached repositories are linked \
    projects, and record each answer with `skillgate link include PATH` or \
    `skillgate link decline PATH`";

pub fn instructions(context: &ReadContext<'_>, permissions: Option<Permissions>) -> String {
    if context.project.root.is_none() {
        return format!("{USAGE}\n\n{NO_ROOT_HINT}");
    }
    if permissions.is_none() || context.server.trust != Trust::Launcher {
        return USAGE.to_owned();
    }
    let (siblings, _) = linked::siblings(context.project, context.settings);
    let mut paragraphs = vec![USAGE.to_owned()];
    for (decision, advice) in
        [(Decision::Included, INCLUDED_ADVICE), (Decision::Undecided, UNDECIDED_ADVICE)]
    {
        let decided = siblings.iter().filter(|sibling| sibling.decision == decision);
        let paths: Vec<_> = decided.map(|sibling| sibling.path.to_string_lossy()).collect();
        if !paths.is_empty() {
            let paths = text::escape_controls(&paths.join(", ")).into_owned();
            paragraphs.push(format!("{advice}: {}", text::clip(&paths, MAX_LIST_BYTES)));
        }
    }
    paragraphs.join("\n\n")
}
