//! Running agents under the project's hooks and one shared budget. Knows nothing of JSON-RPC.
//!
//! The [`Spawner`] has a job for each spawn, and moves it along in short steps: `admission` checks
//! it against `governance` and reserves its money in the `budget`, one of the `runners` runs the
//! agent, and `settlement` charges the cost and leaves the result in the `store`. A call waits for
//! that result with a [`SpawnHandle`], whether the spawn is this process's or another's.

mod admission;
mod child;
mod context;
mod handle;
pub mod hooks;
mod job;
pub mod migration;
mod pending_events;
mod request;
pub mod runners;
mod settlement;
mod spawner;
mod store;
mod worktree;

pub use self::context::SpawnContext;
pub use self::handle::{SpawnHandle, SpawnStatus, WaitLimit, describe_cancel};
pub use self::request::{Access, Caller, Handover, Isolation, SpawnRequest};
pub use self::spawner::Spawner;
pub use self::store::{CostSource, SpawnRecord, SpawnState, SpawnStore, find_run, ledger};
