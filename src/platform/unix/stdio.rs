//! The standard streams, used without blocking and without changing their flags.
//!
//! Setting `O_NONBLOCK` would be simpler, but the flag is shared with every other process that
//! has the stream open, such as the shell that started us.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::FileExt;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::FileType;

/// The most that a pipe which `poll` calls writable is sure to take.
const MAX_POLLED_WRITE: usize = libc::PIPE_BUF;

/// Reads what standard input has. It blocks unless `poll` has reported it ready.
pub fn read_input(buffer: &mut [u8]) -> io::Result<usize> {
    Ok(rustix::io::read(rustix::stdio::stdin(), buffer)?)
}

/// Standard output or standard error, written to without ever waiting for the reader.
pub struct OutputStream {
    fd: BorrowedFd<'static>,
    strategy: Strategy,
    /// Whether it is a pipe or a socket, whose reader can go away.
    can_hang_up: bool,
}

/// How a write is kept from blocking.
#[derive(Clone, Copy)]
enum Strategy {
    /// A regular file, which never waits for a reader.
    Direct,
    /// One write that the kernel is told not to wait in.
    #[cfg(target_os = "linux")]
    NoWait,
    /// Small writes, each after a `poll`.
    Polled,
}

impl OutputStream {
    pub fn output() -> Self {
        Self::new(rustix::stdio::stdout())
    }

    pub fn error() -> Self {
        Self::new(rustix::stdio::stderr())
    }

    fn new(fd: BorrowedFd<'static>) -> Self {
        let kind = rustix::fs::fstat(fd).map(|stat| FileType::from_raw_mode(stat.st_mode));
        let strategy = match kind {
            Ok(FileType::RegularFile) => Strategy::Direct,
            #[cfg(target_os = "linux")]
            Ok(FileType::Fifo | FileType::Socket) => Strategy::NoWait,
            _ => Strategy::Polled,
        };
        Self { fd, strategy, can_hang_up: matches!(kind, Ok(FileType::Fifo | FileType::Socket)) }
    }

    /// What to ask `poll` about it, if anything.
    ///
    /// macOS reports nothing for an empty set of events, and needs the hang-up asked for. If that
    /// is asked of a file or a device, it returns at once, and the caller would never sleep.
    pub(super) fn poll_request(&self, wants_room: bool) -> Option<PollFd<'static>> {
        let flags = match (wants_room, self.can_hang_up) {
            (true, _) => PollFlags::OUT,
            (false, true) => PollFlags::HUP,
            (false, false) => return None,
        };
        Some(PollFd::from_borrowed_fd(self.fd, flags))
    }

    /// Writes as much of `bytes` as fits right now, which may be nothing.
    pub fn write_now(&mut self, bytes: &[u8]) -> io::Result<usize> {
        use rustix::io::Errno;
        let written = match self.strategy {
            Strategy::Direct => rustix::io::write(self.fd, bytes),
            #[cfg(target_os = "linux")]
            Strategy::NoWait => {
                let flags = rustix::io::ReadWriteFlags::NOWAIT;
                let written =
                    rustix::io::pwritev2(self.fd, &[io::IoSlice::new(bytes)], u64::MAX, flags);
                if let Err(Errno::OPNOTSUPP | Errno::NOSYS | Errno::INVAL | Errno::PERM) = written {
                    self.strategy = Strategy::Polled;
                    return self.write_now(bytes);
                }
                written
            }
            Strategy::Polled if !self.has_room() => Ok(0),
            Strategy::Polled => {
                rustix::io::write(self.fd, &bytes[..bytes.len().min(MAX_POLLED_WRITE)])
            }
        };
        match written {
            Err(Errno::AGAIN | Errno::INTR) => Ok(0),
            written => Ok(written?),
        }
    }

    /// Makes what was written survive a loss of power, if the stream is a regular file.
    pub fn sync(&self) -> io::Result<()> {
        if matches!(self.strategy, Strategy::Direct) {
            rustix::fs::fsync(self.fd)?;
        }
        Ok(())
    }

    /// The last byte that the stream already has, if it is a regular file and the system lets it be
    /// opened again for reading, as Linux does.
    pub fn last_byte(&self) -> Option<u8> {
        if !matches!(self.strategy, Strategy::Direct) {
            return None;
        }
        let file = File::open(format!("/dev/fd/{}", self.fd.as_raw_fd())).ok()?;
        let mut byte = [0];
        file.read_exact_at(&mut byte, file.metadata().ok()?.len().checked_sub(1)?).ok()?;
        Some(byte[0])
    }

    fn has_room(&self) -> bool {
        let mut watched = [PollFd::from_borrowed_fd(self.fd, PollFlags::OUT)];
        rustix::event::poll(&mut watched, Some(&Timespec::default())) == Ok(1)
    }
}

/// Has the terminal understand the codes for colours, and tells whether it does.
pub fn enable_colours() -> bool {
    true
}

/// Drops what has been typed at the terminal and not yet read.
pub fn discard_typed_input() {
    // SAFETY: the call takes no pointers, and only fails if the input is no terminal.
    unsafe { libc::tcflush(libc::STDIN_FILENO, libc::TCIFLUSH) };
}

/// Closes every descriptor above 2. Call it before anything opens one.
pub fn close_inherited() {
    // SAFETY: the caller has opened nothing yet, so no Rust value owns one of these descriptors.
    unsafe { close_from(3) }
}

/// Closes `first` and every descriptor above it, with calls that are safe after a `fork`.
///
/// # Safety
///
/// No value that owns one of these descriptors may be used or dropped afterwards.
pub(super) unsafe fn close_from(first: i32) {
    // SAFETY: the calls take no pointers, and the caller gives the descriptors up.
    unsafe {
        #[cfg(target_os = "linux")]
        if libc::syscall(libc::SYS_close_range, first, libc::c_uint::MAX, 0) == 0 {
            return;
        }
        for fd in first..libc::getdtablesize().min(16_384) {
            libc::close(fd);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::{AsFd, OwnedFd};

    use super::*;

    fn stream(fd: impl Into<OwnedFd>) -> OutputStream {
        let fd: &'static OwnedFd = Box::leak(Box::new(fd.into()));
        OutputStream::new(fd.as_fd())
    }

    #[test]
    fn only_a_pipe_is_polled_for_a_hang_up() {
        let (_reader, pipe) = io::pipe().unwrap();
        let device = File::create("/dev/null").unwrap();
        let streams = [stream(pipe), stream(device), stream(tempfile::tempfile().unwrap())];
        assert_eq!(streams.map(|it| it.poll_request(false).is_some()), [true, false, false]);
    }
}
