//! Carries accepted connections from one thread to another.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Mutex, MutexGuard, PoisonError};

use hotcold_sys::net::Stream;

/// Its pipe holds one byte whenever connections are waiting.
pub struct Mailbox {
    waiting: Mutex<Vec<Stream>>,
    pipe: (PipeReader, PipeWriter),
}

impl Mailbox {
    pub fn new() -> io::Result<Self> {
        Ok(Self { waiting: Mutex::default(), pipe: io::pipe()? })
    }

    fn waiting(&self) -> MutexGuard<'_, Vec<Stream>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn post(&self, stream: Stream) -> io::Result<()> {
        let mut waiting = self.waiting();
        waiting.push(stream);
        let is_first = waiting.len() == 1;
        drop(waiting);
        if is_first { (&self.pipe.1).write_all(&[0]) } else { Ok(()) }
    }

    /// Moves the waiting connections into `streams`. Blocks unless the descriptor is readable.
    pub fn collect(&self, streams: &mut Vec<Stream>) -> io::Result<()> {
        (&self.pipe.0).read_exact(&mut [0])?;
        streams.append(&mut self.waiting());
        Ok(())
    }
}

impl AsFd for Mailbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pipe.0.as_fd()
    }
}
