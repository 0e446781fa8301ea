//! Handing every event to another system: reading on from a checkpoint, and the two formats.

mod checkpoint;
mod gap;
mod log_file;
mod otlp;
mod reader;
mod record;

pub use checkpoint::CheckpointFile;
pub use otlp::logs_data;
pub use reader::{Item, Reader};
pub use record::{Fields, Origin, jsonl};
