//! Tests of the real binary, each in a scratch project with a scratch home. A module per topic.

#![allow(clippy::unwrap_used)] // Clippy exempts test functions, but not their helpers.
#![cfg_attr(windows, allow(dead_code, unused_imports))] // Some helpers serve only the Unix tests.

mod agents;
mod arguments;
mod audit_log;
mod audit_reports;
#[cfg(not(feature = "bridge"))]
mod bridge_absent;
mod call;
mod catalog;
mod catalog_changes;
mod clients;
mod clock;
mod contract;
mod dialects;
mod discovery;
mod doctor;
mod edit_properties;
mod editing;
mod framing;
mod gates;
mod init;
mod layering;
mod layers;
mod limits;
mod linked_projects;
mod mcp_methods;
mod migration;
mod modules;
mod platforms;
mod project_root;
mod prompts;
mod readme;
mod review;
mod search;
mod skill_files;
mod stored_formats;
mod support;
mod tool_list;
mod unserved;

// These use signals, special files, or `sh` scripts as runners, hooks and Git commands.
#[cfg(unix)]
mod audit_callers;
#[cfg(unix)]
mod audit_export;
#[cfg(all(unix, feature = "bridge"))]
mod bridge;
#[cfg(unix)]
mod invocation;
#[cfg(unix)]
mod manual;
#[cfg(unix)]
mod paging;
#[cfg(unix)]
mod paths;
#[cfg(unix)]
mod smoke;
#[cfg(unix)]
mod snapshots;
#[cfg(unix)]
mod sources;
#[cfg(unix)]
mod spawn;
#[cfg(unix)]
mod trouble;
#[cfg(unix)]
mod unkillable;
#[cfg(unix)]
mod visibility;
#[cfg(unix)]
mod waiting;
