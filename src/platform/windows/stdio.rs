//! The standard streams, used without blocking.

use std::cell::OnceCell;
use std::fs::File;
use std::io::{self, Write};
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

use windows_sys::Wdk::Storage::FileSystem::{
    FILE_PIPE_CLOSING_STATE, FILE_PIPE_DISCONNECTED_STATE, FILE_PIPE_LOCAL_INFORMATION,
    FilePipeLocalInformation, NtQueryInformationFile,
};
use windows_sys::Win32::Foundation::{GENERIC_READ, HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_SHARE_DELETE, FILE_SHARE_READ, FILE_SHARE_WRITE, FILE_TYPE_DISK, GetFileType, ReOpenFile,
};
use windows_sys::Win32::System::Console::FlushConsoleInputBuffer;
use windows_sys::Win32::System::IO::IO_STATUS_BLOCK;

use super::pipe::{self, Reader, Writer};
use super::{fs, win32};

/// How long a line for standard error is waited for. Later ones are dropped until it is taken.
const ERROR_TIMEOUT: Duration = Duration::from_millis(250);
/// Windows doesn't tell a writer that the reader has gone, so the pipe is asked this often.
const CLOSE_CHECK_INTERVAL: Duration = Duration::from_millis(250);

thread_local! {
    /// Started when input is first wanted.
    static INPUT: OnceCell<Reader> = const { OnceCell::new() };
}

static ERROR_WRITER: LazyLock<Mutex<io::Result<Writer>>> =
    LazyLock::new(|| Mutex::new(Writer::start(io::stderr())));
static IS_OUTPUT_CLOSED: AtomicBool = AtomicBool::new(false);

fn with_input<T>(action: impl FnOnce(&Reader) -> io::Result<T>) -> io::Result<T> {
    INPUT.with(|input| {
        if let Some(reader) = input.get() {
            return action(reader);
        }
        let reader = Reader::start(io::stdin())?;
        action(input.get_or_init(|| reader))
    })
}

pub(super) fn has_input() -> io::Result<bool> {
    with_input(|reader| Ok(reader.is_ready()))
}

/// Reads what standard input has, once the poller has reported it ready.
pub fn read_input(buffer: &mut [u8]) -> io::Result<usize> {
    with_input(|reader| reader.read(buffer))
}

/// Standard output or standard error, written to without waiting for a reader that has stopped.
pub struct OutputStream(Destination);

enum Destination {
    /// Standard output as a regular file, which never waits for a reader.
    File(File),
    /// Standard output as a pipe or a console.
    Stream(io::Result<Writer>),
    Error,
}

impl OutputStream {
    pub fn output() -> Self {
        // SAFETY: the call accepts any handle.
        if unsafe { GetFileType(io::stdout().as_raw_handle()) } == FILE_TYPE_DISK
            && let Ok(handle) = io::stdout().as_handle().try_clone_to_owned()
        {
            return Self(Destination::File(handle.into()));
        }
        let watching = pipe::start_thread(|owner| {
            while let Some(is_closed) = is_output_pipe_closed() {
                if is_closed {
                    IS_OUTPUT_CLOSED.store(true, Ordering::Relaxed);
                    return owner.unpark();
                }
                std::thread::sleep(CLOSE_CHECK_INTERVAL);
            }
        });
        Self(Destination::Stream(watching.and_then(|()| Writer::start(io::stdout()))))
    }

    pub fn error() -> Self {
        Self(Destination::Error)
    }

    /// Writes as much of `bytes` as fits right now, which may be nothing. The next call for
    /// standard output must start with the bytes that weren't taken.
    pub fn write_now(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.0 {
            Destination::File(file) => file.write(bytes),
            Destination::Stream(Ok(writer)) => writer.write(bytes),
            Destination::Stream(Err(error)) => Err(error.kind().into()),
            Destination::Error => {
                if let Ok(writer) = &*ERROR_WRITER.lock().unwrap_or_else(PoisonError::into_inner) {
                    writer.write_or_drop(bytes, ERROR_TIMEOUT);
                }
                Ok(bytes.len())
            }
        }
    }

    /// Makes what was written survive a loss of power, if the stream is a regular file.
    pub fn sync(&self) -> io::Result<()> {
        match &self.0 {
            Destination::File(file) => file.sync_all(),
            _ => Ok(()),
        }
    }

    /// The last byte that the stream already has, if it is a regular file that may be read.
    pub fn last_byte(&self) -> Option<u8> {
        let Destination::File(file) = &self.0 else { return None };
        let sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
        // SAFETY: the file is open, and the handle is new.
        let readable =
            unsafe { win32::own(ReOpenFile(file.as_raw_handle(), GENERIC_READ, sharing, 0)) };
        let readable = File::from(readable.ok()?);
        let mut byte = [0];
        let offset = readable.metadata().ok()?.len().checked_sub(1)?;
        fs::read_exact_at(&readable, &mut byte, offset).ok()?;
        Some(byte[0])
    }

    pub(super) fn has_room(&self) -> bool {
        !matches!(&self.0, Destination::Stream(Ok(writer)) if writer.is_busy())
    }

    pub(super) fn is_closed(&self) -> bool {
        IS_OUTPUT_CLOSED.load(Ordering::Relaxed)
    }
}

/// `None` if standard output is no pipe. The call waits for a write that is under way.
fn is_output_pipe_closed() -> Option<bool> {
    let (mut progress, mut pipe) =
        (IO_STATUS_BLOCK::default(), FILE_PIPE_LOCAL_INFORMATION::default());
    // SAFETY: the call accepts any handle, and the buffer is of the type that is asked for.
    let status = unsafe {
        NtQueryInformationFile(
            io::stdout().as_raw_handle(),
            &raw mut progress,
            (&raw mut pipe).cast(),
            win32::size::<FILE_PIPE_LOCAL_INFORMATION>(),
            FilePipeLocalInformation,
        )
    };
    if status != 0 {
        return None;
    }
    Some(matches!(pipe.NamedPipeState, FILE_PIPE_CLOSING_STATE | FILE_PIPE_DISCONNECTED_STATE))
}

/// Keeps children from inheriting our standard streams, which they would hold open.
pub fn close_inherited() {
    let (input, output, error) = (io::stdin(), io::stdout(), io::stderr());
    for handle in [input.as_raw_handle(), output.as_raw_handle(), error.as_raw_handle()] {
        // SAFETY: the call accepts any handle.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
}

/// Has the terminal understand the codes for colours, and tells whether it does.
pub fn enable_colours() -> bool {
    anstyle_query::windows::enable_ansi_colors() == Some(true)
}

/// Drops what has been typed at the terminal and not yet read.
pub fn discard_typed_input() {
    // SAFETY: the call accepts any handle.
    unsafe { FlushConsoleInputBuffer(io::stdin().as_raw_handle()) };
}
