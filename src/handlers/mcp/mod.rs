//! The catalog in the shapes that MCP defines: skills, resources, prompts and completions.

pub(super) mod completion;
mod empty_tools;
mod instructions;
mod params;
pub(super) mod project_resources;
pub(super) mod prompts;
pub(super) mod resources;
pub(super) mod skill_uri;
pub(super) mod skills;
pub mod subscription;

pub use self::empty_tools::empty_tools;
pub use self::instructions::instructions;
