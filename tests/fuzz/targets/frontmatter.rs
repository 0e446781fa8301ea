//! Frontmatter: recovery keeps the body, and what is served to hosts needs no further repair.

#![no_main]

use std::path::Path;

use skillgate::catalog::frontmatter::portable::Portable;
use skillgate::catalog::frontmatter::{MAX_DESCRIPTION_BYTES, Page};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let page = Page::parse(Path::new("SKILL.md"), text);
    assert!(text.ends_with(page.body) && page.description().len() <= MAX_DESCRIPTION_BYTES);

    let served = Portable::new(text.to_owned(), "mail");
    assert!(served.text.ends_with(page.body) && served.fields["name"] == "mail");
    let again = Portable::new(served.text.clone(), "mail");
    assert_eq!((again.text, again.fields), (served.text, served.fields));
});
