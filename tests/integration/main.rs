//! Tests of the real binary, each in a scratch project with a scratch home. A module per topic.

#![allow(clippy::unwrap_used)] // Clippy exempts test functions, but not their helpers.

mod audit_reports;
mod clients;
mod doctor;
mod edit_properties;
mod editing;
mod init;
mod layers;
mod linked_projects;
mod manual;
mod migration;
mod modules;
mod support;
