//! Handing every event to another system: reading on from a checkpoint, and the two formats.

mod checkpoint;
mod exporter;
mod formats;
mod log_file;
mod reader;

pub use exporter::{Exporter, Format};
