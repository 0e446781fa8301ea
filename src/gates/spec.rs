//! What the gates need to know about a method.

use super::acl::Permissions;
use super::rate_limit::RateClass;
use super::schema::Schema;
use crate::settings::Permission;

pub struct MethodSpec {
    pub name: &'static str,
    /// The permissions that allow it. Any one is enough.
    pub permissions: &'static [Permission],
    /// Whether a caller with no identity may call it too.
    pub is_public: bool,
    pub rate_class: RateClass,
    pub schema: Schema,
    /// The arguments that its audit events repeat, each with the name of its field there.
    pub audited_arguments: &'static [(&'static str, &'static str)],
}

impl MethodSpec {
    /// Its name in `tools/list`. Some hosts reject a name with a dot.
    pub fn tool_name(&self) -> String {
        self.name.replace('.', "_")
    }

    /// Whether lists show it. A caller with no identity sees every method, and learns what is
    /// wrong from the error of its first call.
    pub fn is_offered_to(&self, permissions: Option<Permissions>) -> bool {
        permissions.is_none_or(|permissions| permissions.first_of(self.permissions).is_some())
    }
}
