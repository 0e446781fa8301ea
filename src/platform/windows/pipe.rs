//! Reading and writing a stream without blocking.
//!
//! Windows can't wait for an anonymous pipe to be ready. So each stream gets a thread that does
//! nothing but move its bytes, and wakes the thread that started it.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread::{self, Thread};
use std::time::Duration;

const READ_BYTES: usize = 64 << 10;
const MAX_WRITE_BYTES: usize = 256 << 10;

/// Runs `work` on a new thread. It is given this thread, to wake.
pub fn start_thread(work: impl FnOnce(&Thread) + Send + 'static) -> io::Result<()> {
    let owner = thread::current();
    thread::Builder::new().stack_size(256 << 10).spawn(move || work(&owner)).map(drop)
}

pub struct Reader {
    chunks: Receiver<io::Result<Vec<u8>>>,
    unread: RefCell<VecDeque<u8>>,
    error: Cell<Option<io::Error>>,
    has_ended: Cell<bool>,
}

impl Reader {
    pub fn start(mut stream: impl Read + Send + 'static) -> io::Result<Self> {
        let (sender, chunks) = mpsc::sync_channel(1);
        start_thread(move |owner| {
            let mut buffer = vec![0; READ_BYTES];
            loop {
                let chunk = stream.read(&mut buffer).map(|count| buffer[..count].to_vec());
                let is_last = chunk.as_ref().map_or(true, Vec::is_empty);
                let is_unwanted = sender.send(chunk).is_err();
                owner.unpark();
                if is_last || is_unwanted {
                    return;
                }
            }
        })?;
        let (unread, error, has_ended) = Default::default();
        Ok(Self { chunks, unread, error, has_ended })
    }

    /// Whether a read would return bytes or tell of the end.
    pub fn is_ready(&self) -> bool {
        self.has_ended() || !self.unread.borrow().is_empty()
    }

    /// Whether the stream has ended, and all of its bytes have been read.
    pub fn has_ended(&self) -> bool {
        if self.unread.borrow().is_empty() && !self.has_ended.get() {
            match self.chunks.try_recv() {
                Err(TryRecvError::Empty) => {}
                Ok(Ok(chunk)) if !chunk.is_empty() => *self.unread.borrow_mut() = chunk.into(),
                last => {
                    self.error.set(last.ok().and_then(Result::err));
                    self.has_ended.set(true);
                }
            }
        }
        self.has_ended.get()
    }

    pub fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.is_ready() {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        match self.error.take() {
            Some(error) => Err(error),
            None => self.unread.borrow_mut().read(buffer),
        }
    }
}

/// Bytes count as written only once the stream has taken them, so an exit loses none that were
/// reported. The stream is closed when this is dropped.
pub struct Writer {
    chunks: Sender<Vec<u8>>,
    results: Receiver<io::Result<usize>>,
    is_writing: Cell<bool>,
    /// How the last write went, until that is told.
    result: RefCell<Option<io::Result<usize>>>,
}

impl Writer {
    pub fn start(mut stream: impl Write + Send + 'static) -> io::Result<Self> {
        let (chunks, to_write) = mpsc::channel::<Vec<u8>>();
        let (sender, results) = mpsc::channel();
        start_thread(move |owner| {
            for chunk in to_write {
                let written = stream.write_all(&chunk).and_then(|()| stream.flush());
                let _ = sender.send(written.map(|()| chunk.len()));
                owner.unpark();
            }
        })?;
        Ok(Self { chunks, results, is_writing: Cell::new(false), result: RefCell::new(None) })
    }

    /// Starts to write `bytes` and returns 0. Once they are written, a call returns how many they
    /// were. Until then, each call must pass bytes that start with the same ones.
    pub fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        if self.is_busy() {
            return Ok(0);
        }
        if let Some(result) = self.result.take() {
            return result;
        }
        let chunk = bytes[..bytes.len().min(MAX_WRITE_BYTES)].to_vec();
        self.chunks.send(chunk).map_err(|_| io::ErrorKind::BrokenPipe)?;
        self.is_writing.set(true);
        Ok(0)
    }

    /// Writes `bytes` unless earlier ones are still waiting, and gives the stream `timeout` to
    /// take them. Nobody is told how it went.
    pub fn write_or_drop(&self, bytes: &[u8], timeout: Duration) {
        if !self.is_busy() {
            self.result.take();
            let _ = self.write(bytes);
            self.wait(timeout);
        }
    }

    /// Whether the stream has yet to take the bytes of the last write.
    pub fn is_busy(&self) -> bool {
        self.wait(Duration::ZERO);
        self.is_writing.get()
    }

    fn wait(&self, timeout: Duration) {
        if self.is_writing.get()
            && let Ok(result) = self.results.recv_timeout(timeout)
        {
            self.is_writing.set(false);
            self.result.replace(Some(result));
        }
    }
}
