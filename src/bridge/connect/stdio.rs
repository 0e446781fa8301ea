//! Reading the IDE's lines from standard input, and writing messages to standard output.

use std::io::{self, Read, Write};

use hyper::body::Bytes;
use serde_json::value::RawValue;
use tokio::sync::mpsc::{self, Receiver, Sender};

use crate::bridge::http::MAX_BODY_BYTES;
use crate::server::encode;
use crate::server::error::Error;
use crate::server::framing::{Frame, Framer};

/// A line, or the error that one too long is answered with.
type Line = Result<Bytes, Error>;

/// The lines of standard input. They are read by a thread, since a terminal or a file can't be
/// waited for as a socket can.
pub fn lines() -> Receiver<io::Result<Line>> {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || {
        read_lines(&sender).or_else(|error| sender.blocking_send(Err(error)))
    });
    receiver
}

/// Writes one line. It blocks while the IDE doesn't read, which holds back the bridge too.
pub fn print(message: &[u8]) -> io::Result<()> {
    io::stdout().write_all(&[message, b"\n"].concat())
}

pub fn print_notification(method: &str) -> io::Result<()> {
    let mut message = Vec::new();
    encode::notification(&mut message, method, &serde_json::json!({}));
    print(&message)
}

pub fn print_error(id: Option<&RawValue>, error: &Error) -> io::Result<()> {
    let mut message = Vec::new();
    encode::error(&mut message, id.or(Some(RawValue::NULL)), error);
    print(&message)
}

fn read_lines(sender: &Sender<io::Result<Line>>) -> io::Result<()> {
    let mut framer = Framer::default();
    let mut has_ended = false;
    while !has_ended {
        has_ended = framer.fill(|buffer| io::stdin().read(buffer))? == 0;
        if has_ended {
            framer.finish();
        }
        while let Some(frame) = framer.next_frame(MAX_BODY_BYTES) {
            let line = match frame {
                Frame::Line(line) => Ok(Bytes::copy_from_slice(line)),
                Frame::TooLong => Err(Error::invalid_request("The line has more than 1 MiB.")),
            };
            sender.blocking_send(Ok(line)).map_err(|_| io::ErrorKind::BrokenPipe)?;
        }
    }
    Ok(())
}
