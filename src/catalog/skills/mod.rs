//! Skills: the set of them, and the files of one.

mod builder;
mod collection;
mod contents;
mod copies;
mod set;
mod skill;

pub(super) use self::collection::SkillCollection;
pub use self::contents::{Contents, SupportingFile};
pub use self::set::{LookupError, Skills};
pub use self::skill::{ENTRY_FILE, Filter, Header, Skill};
pub use super::discovery::skill_ids::{Tier, address_part};
