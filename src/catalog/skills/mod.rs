//! Skills: the set of them, and the files of one.

mod builder;
mod contents;
mod file_digests;
mod hidden;
mod notes;
mod pinned;
mod rules;
mod set;
mod skill;

pub(super) use self::builder::SkillIndex;
pub use self::contents::{Contents, SupportingFile};
pub use self::hidden::HiddenBy;
pub use self::set::{LookupError, Skills};
pub use self::skill::{ENTRY_FILE, Filter, Header, Skill};
pub use super::discovery::Precedence;
pub use super::discovery::skill_ids::{Tier, address_part};
