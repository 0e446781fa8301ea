//! What the environment is called on Unix, and what a child needs of it.

/// The working directory, which the kernel gives with its links resolved.
pub use std::env::current_dir as working_directory;
use std::ffi::OsStr;

pub const HOME: &str = "HOME";
pub const USER: &str = "USER";
pub const NEEDED_BY_CHILDREN: &[&str] = &[];
pub const SET_FOR_CHILDREN: &[(&str, &str)] = &[];

/// The variables that a child gets along with `name`. Settings use the names of Unix.
pub fn passed_with(_name: &str) -> &'static [&'static str] {
    &[]
}

pub fn is_same_name(one: &OsStr, other: &str) -> bool {
    one == other
}
