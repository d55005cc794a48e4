//! Ctrl-Z for a process whose children are in process groups of their own.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{io, thread};

use nix::sys::signal::{Signal, raise};
use signal_hook::consts::SIGTSTP;
use signal_hook::iterator::Signals;

use crate::process_tree::signal_descendants;

static CHANGES: AtomicU32 = AtomicU32::new(0);
static SPARED: Mutex<Vec<u32>> = Mutex::new(Vec::new());

/// Keeps a detached child running on Ctrl-Z. If it were stopped and this process were then killed,
/// nothing would ever continue it.
pub fn spare(pid: u32) {
    SPARED.lock().expect("no holder panics").push(pid);
}

/// From now on, Ctrl-Z also stops every descendant of this process, until this process goes on.
pub fn suspend_together() -> io::Result<()> {
    let mut signals = Signals::new([SIGTSTP])?;
    let watch = move || {
        for _ in signals.forever() {
            CHANGES.fetch_add(1, Ordering::SeqCst);
            let spared = SPARED.lock().expect("no holder panics").clone();
            // The second pass stops what was started during the first.
            (0..2).for_each(|_| signal_descendants(Signal::SIGSTOP, &spared));
            let _ = raise(Signal::SIGSTOP);
            signal_descendants(Signal::SIGCONT, &spared);
            CHANGES.fetch_add(1, Ordering::SeqCst);
        }
    };
    thread::Builder::new().spawn(watch).map(drop)
}

/// A moment, from which to tell later whether this process has been suspended.
#[derive(Clone, Copy)]
pub struct Mark(u32);

impl Mark {
    /// The present moment.
    pub fn now() -> Self {
        Self(CHANGES.load(Ordering::SeqCst))
    }

    /// Whether this process has been suspended since, or was about to be.
    pub fn was_suspended(self) -> bool {
        self.0 % 2 == 1 || self.0 != Self::now().0
    }
}
