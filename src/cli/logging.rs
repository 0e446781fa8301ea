//! Setting up the log on standard error. Each message is redacted and takes one line.

use std::io;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::format::debug_fn;

use crate::platform::env::{self, Environment};
use crate::platform::stdio::OutputStream;
use crate::util::{redact, text};

pub fn start(environment: &Environment) {
    let requested_level = environment.text(env::LOG).map(str::parse::<LevelFilter>);
    let level = match requested_level {
        Some(Ok(level)) => level,
        _ => LevelFilter::INFO,
    };
    let fields = debug_fn(|writer, field, value| {
        let shown = format!("{value:?}");
        let shown = redact::text(&shown);
        let shown = text::clip(&shown, 2_000);
        match field.name() {
            "message" => write!(writer, "{}", text::escape_controls(&shown)),
            name if redact::is_secret_key(name) => write!(writer, "{name}={}", redact::MARK),
            name => write!(writer, "{name}={}", text::escape_controls(&shown)),
        }
    });
    let _ = tracing_subscriber::fmt()
        .with_max_level(level)
        .with_target(false)
        .fmt_fields(fields.delimited(" "))
        .with_writer(|| NonBlockingWriter(OutputStream::error()))
        .try_init();
    if let Some(Err(_)) = requested_level {
        tracing::warn!("{} must be off, error, warn, info, debug or trace", env::LOG.name());
    }
    // The default hook writes to stderr directly, which could block and isn't redacted.
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
}

/// Drops what standard error can't take at once, so that a full pipe never stalls the server.
struct NonBlockingWriter(OutputStream);

impl io::Write for NonBlockingWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.0.write_now(bytes) {
            Ok(0) | Err(_) => Ok(bytes.len()),
            written => written,
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
