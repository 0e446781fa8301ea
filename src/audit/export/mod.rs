//! Handing every event to another system: reading on from a checkpoint, and the two formats.

mod checkpoint;
mod formats;
mod log_file;
mod reader;

pub use checkpoint::CheckpointFile;
pub use formats::{Fields, Origin, jsonl, logs_data};
pub use reader::{Item, Reader};
