//! The project that the snapshots are taken in.

use std::process::Command;

use crate::support::{Sandbox, binary_folder};

const TEAM_TABLE: &str = "\
| Role | Primary skill | Secondary skill |
|-|-|-|
| Mail Clerk | `mail` | `review` |
";

const SUBAGENT: &str = "---\nname: planner\ndescription: Plans a change\n---\nList the steps.\n";

const PITFALLS: &str = "\
pitfalls:
  - {id: M-1, rule: Never bend a letter, whenToUse: Sorting mail, agents: [Mail Clerk]}
  - {id: M-2, rule: Weigh every parcel}
";

/// A project with three skills, two agents, three pitfalls, a plan, and the client `tester`.
pub fn example_project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(".claude/skills/mail/notes/rates.md", "A letter costs 1.\n");
    sandbox.write(".claude/skills/mail/stamp.png", b"\x89PNG\xff");
    sandbox.skill(".claude/skills/core/review", "Reviews a change");
    sandbox.skill(".claude/skills/domains/shop/skills/refunds", "Pays money back");
    sandbox.write(".claude/team.md", TEAM_TABLE);
    sandbox.write(".claude/agents/planner.md", SUBAGENT);
    sandbox.write(".claude/pitfalls-catalog.yaml", PITFALLS);
    sandbox.write(
        ".claude/skills/domains/shop/pitfalls.yaml",
        "pitfalls: [{id: S-1, rule: Refund only once}]\n",
    );
    sandbox.write(".claude/plans/P-1-login.md", "");
    sandbox
}

/// The binary with only its own folder on `PATH`, so that no installed program changes the output.
pub fn isolated_command(sandbox: &Sandbox, arguments: &[&str]) -> Command {
    let mut command = sandbox.command(arguments);
    command.env("PATH", binary_folder());
    command
}
