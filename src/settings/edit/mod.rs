//! Changing the files that people also edit by hand.
//!
//! A command begins an [`EditTransaction`], opens each file as an [`EditableFile`], saves it back
//! to the transaction, and commits.

pub mod clients;
mod editable_file;
pub mod flat;
pub mod gitignore;
pub mod keys;
pub mod links;
pub mod migrate;
pub mod secrets;
pub mod set;
pub mod sync;
mod transaction;
mod yaml_editor;

pub use editable_file::EditableFile;
pub use set::parse_value;
pub use transaction::{EditTransaction, FileChange, check_can_create, check_within};
pub use yaml_editor::Comments;
