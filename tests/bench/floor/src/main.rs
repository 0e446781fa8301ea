//! The fastest that a server can be: one read and one write for each call, and no JSON.
//!
//! Usage: `floor PAYLOAD`, where the file holds the result of `get_skill` on one line.

use std::fs::{self, File};
use std::io::{self, BufRead, Write};
use std::os::fd::AsFd;

const HANDSHAKE: &[u8] =
    br#"{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"floor","version":"0"}}"#;

fn main() -> io::Result<()> {
    let payload =
        std::env::args_os().nth(1).ok_or_else(|| io::Error::other("usage: floor PAYLOAD"))?;
    // `Stdout` would scan each reply for line ends.
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut input = io::stdin().lock();

    answer(&mut input, &mut output, HANDSHAKE, 1)?;
    answer(&mut input, &mut output, &fs::read(payload)?, usize::MAX)
}

/// Gives `result` to the next `count` requests, or to as many as come.
fn answer(
    input: &mut impl BufRead,
    output: &mut File,
    result: &[u8],
    mut count: usize,
) -> io::Result<()> {
    // The id goes last, so that the result is never copied.
    let mut reply = [br#"{"jsonrpc":"2.0","result":"#, result, br#","id":"#].concat();
    let id_start = reply.len();
    let mut line = Vec::new();
    while count > 0 && input.read_until(b'\n', &mut line)? > 0 {
        if let Some(id) = numeric_id(&line) {
            reply.truncate(id_start);
            reply.extend_from_slice(id);
            reply.extend_from_slice(b"}\n");
            output.write_all(&reply)?;
            count -= 1;
        }
        line.clear();
    }
    Ok(())
}

fn numeric_id(line: &[u8]) -> Option<&[u8]> {
    const KEY: &[u8] = br#""id":"#;
    let value = &line[memchr::memmem::find(line, KEY)? + KEY.len()..];
    value.split(|byte| !byte.is_ascii_digit()).next()
}
