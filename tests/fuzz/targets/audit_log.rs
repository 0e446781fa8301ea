//! Audit lines: any file can be verified, read to its end and appended to.

#![no_main]

use std::sync::LazyLock;

use skillgate::audit::read::{self, Query, Source};
use skillgate::audit::{Event, Log, files, verify};
use skillgate::platform::clock::Moment;
use tempfile::TempDir;

static SCRATCH: LazyLock<TempDir> = LazyLock::new(|| {
    let scratch = TempDir::new().unwrap();
    let key = include_bytes!("../../fixtures/state-v1/audit.key");
    std::fs::write(scratch.path().join(files::KEY), key).unwrap();
    scratch
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (folder, file) = (SCRATCH.path(), SCRATCH.path().join(files::CURRENT));
    std::fs::write(&file, bytes).unwrap();
    let was_intact = verify::verify(folder, None, &mut |_| {}).is_ok();
    for (source, since) in
        [(Source::Own(folder), read::parse_time("2026-01-01")), (Source::Foreign(&file), None)]
    {
        let mut query = Query { limit: 2, max_bytes: 500, cursor: None, action: None, since };
        while let Some(cursor) = read::newest(&source, &query).ok().unwrap().next {
            query.cursor = Some(cursor);
        }
    }

    let mut log = Log::new(folder, None, "stdio", skillgate::platform::random::hex);
    log.record(&Event::new("mcp_server_started"), Moment::now()).unwrap();
    let query = Query { limit: 1, max_bytes: 500, cursor: None, action: None, since: None };
    let newest = read::newest(&Source::Own(folder), &query).ok().unwrap();
    assert_eq!(newest.events[0]["session_id"], log.session_id());
    assert!(!was_intact || verify::verify(folder, None, &mut |_| {}).is_ok());
});
