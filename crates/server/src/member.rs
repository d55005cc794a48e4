//! One of several threads, as it meets the others.

use std::io::PipeReader;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};

use hotcold_model::Problem;
use hotcold_model::wire::server::LoopMode;

/// A thread's link to the coordinator.
pub struct Member {
    pub bell: Arc<PipeReader>,
    pub arrivals: Sender<Result<(), Problem>>,
    pub modes: Receiver<LoopMode>,
}

impl Member {
    /// Waits for the other threads. Returns the new mode, or `None` if the server is to stop.
    pub fn attend(&self) -> Option<LoopMode> {
        self.arrivals.send(Ok(())).ok()?;
        self.modes.recv().ok()
    }
}

impl AsFd for Member {
    /// Readable during a meeting, and once the server is to stop.
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}
