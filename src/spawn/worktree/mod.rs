//! `isolation: worktree`: an agent works in a Git worktree of its own, and its changes end up on a
//! branch.
//!
//! `create` makes the worktree, `commit` puts what the agent did on the branch, and `close` reports
//! that and removes the worktree. A job has a [`SpawnWorktree`] for these steps, and a [`Recovery`]
//! takes the last two for a spawn whose server didn't get to them.
//!
//! `filters` and `links` pick the files that `stage` keeps out of the commit, `history` looks for them
//! in the agent's own commits, and `leftovers` removes what an interrupted `git` has left.

mod close;
mod commit;
mod create;
mod filters;
mod git;
mod history;
mod leftovers;
mod recovery;
mod spawn_worktree;
mod steps;

pub use self::create::check_repository;
pub use self::recovery::Recovery;
pub use self::spawn_worktree::SpawnWorktree;
