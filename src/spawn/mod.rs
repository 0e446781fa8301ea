//! Running agents under the project's hooks and one shared budget. Knows nothing of JSON-RPC.
//!
//! Start at `lifecycle::run`, which is one spawn from top to bottom. The [`Spawner`] has such a
//! function running for each spawn, on the `executor`. A spawn goes by four names:
//!
//! - its `SpawnSpec` is what is to run: the request, the runner and the settings;
//! - its `Job` is the spec and how far it has come, for as long as this process runs it;
//! - its [`SpawnRecord`] is what callers get, and what other processes find in the store;
//! - a [`SpawnHandle`] is one call's wait for it, whether it is this process's or another's.

mod admission;
mod child;
mod context;
mod executor;
mod handle;
pub mod hooks;
mod job;
mod lifecycle;
pub mod migration;
mod request;
pub mod runners;
mod settlement;
mod spawner;
mod store;
mod worktree;

pub use self::context::SpawnContext;
pub use self::handle::{Phase, SpawnHandle, SpawnStatus, describe_cancel};
pub use self::request::{Access, Caller, Handover, Isolation, SpawnRequest};
pub use self::spawner::Spawner;
pub use self::store::{CostSource, SpawnRecord, SpawnState, SpawnStore, find_run, ledger};
