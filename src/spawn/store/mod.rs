//! What is kept of each spawn, where every process on the project can read it.

mod files;
mod leftovers;
mod record;
mod turn;
mod worktrees;

pub use self::files::{SpawnStore, find_run, ledger, not_found};
pub use self::record::{Cost, CostSource, FORMAT_VERSION, SpawnRecord, SpawnState};
pub use self::turn::{SavedConversation, Turn};
pub use self::worktrees::{UNCLEARED, UNCOMMITTED, WorktreeLock, WorktreeRecord, WorktreeStore};
