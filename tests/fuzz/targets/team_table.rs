//! Team tables: each role has a name, once, within the limits and on a line that exists.

#![no_main]

use std::collections::HashSet;
use std::path::Path;

use skillgate::catalog::agents::tables;
use skillgate::catalog::frontmatter::MAX_NAME_BYTES;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (roles, _) = tables::roles(Path::new("team.md"), text);
    let mut names = HashSet::new();
    for role in roles {
        assert!((1..=MAX_NAME_BYTES).contains(&role.name.len()) && names.insert(role.name));
        assert!((1..=text.split(['\n', '\r']).count()).contains(&role.line));
    }
});
