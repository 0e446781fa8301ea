//! The four gates, in order: auth, ACL, rate limit and schema. They know nothing of dialects.

pub mod acl;
mod admission;
mod auth;
mod call;
pub mod key;
pub mod rate_limit;
pub mod replay;
pub mod schema;
pub mod token;

pub use self::admission::{Gates, Rejection};
pub use self::auth::{Identity, MAX_SKEW_MS, Trust};
pub use self::call::{Admitted, Audience, Call, MethodSpec};
