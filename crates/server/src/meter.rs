//! Times and counts one thread's wait calls, and spins where the server is to spin.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use hotcold_model::wire::counts::Usage;
use hotcold_model::wire::server::LoopMode;
use hotcold_sys::clock;
use hotcold_sys::switches::sleeps_of_this_thread;

use crate::board::Board;

/// What one wait call returned.
#[derive(Clone, Copy, Default)]
pub struct Returned {
    /// Everything that needs handling.
    pub all: usize,
    /// The part that counts as events.
    pub events: usize,
}

#[derive(Default)]
pub struct Meter {
    pub totals: Usage,
    pub mode: LoopMode,
    /// Where other threads read the totals, if there are other threads.
    pub board: Option<Arc<Board>>,
    /// If the last wait slept while wake-ups are counted: how many of the things that it returned
    /// may still bring work.
    promising: Option<usize>,
}

impl Meter {
    /// Waits through `call`, which takes a timeout. All calls of a spin count as one wait.
    #[inline]
    pub fn wait(
        &mut self,
        timeout: Option<Duration>,
        mut call: impl FnMut(Option<Duration>) -> io::Result<Returned>,
    ) -> io::Result<()> {
        self.totals.empty_wakeups += u64::from(self.promising.take() == Some(0));
        let sleeps = self.mode.counts_wakeups.then(sleeps_of_this_thread).flatten();
        let began_ns = clock::now_ns();
        if let Some(board) = &self.board {
            board.begin_wait(&self.totals, began_ns, self.mode.spins);
        }
        let outcome = match self.mode.spins {
            false => call(timeout),
            true => self.spin(began_ns, timeout, call),
        };
        let returned = *outcome.as_ref().unwrap_or(&Returned::default());
        self.totals.wait_ns += clock::now_ns() - began_ns;
        self.totals.waits += 1;
        self.totals.events += returned.events as u64;
        if let Some(before) = sleeps {
            self.count_wakeups(sleeps_of_this_thread().unwrap_or(before) - before, returned);
        }
        if let Some(board) = &self.board {
            board.end_wait(&self.totals);
        }
        match outcome {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => Err(error),
            _ => Ok(()),
        }
    }

    fn spin(
        &mut self,
        began_ns: u64,
        timeout: Option<Duration>,
        mut call: impl FnMut(Option<Duration>) -> io::Result<Returned>,
    ) -> io::Result<Returned> {
        let mut spun_ns = 0;
        let outcome = loop {
            match call(Some(Duration::ZERO)) {
                Ok(Returned { all: 0, .. })
                    if timeout.is_none_or(|it| u128::from(spun_ns) < it.as_nanos()) =>
                {
                    spun_ns = clock::now_ns() - began_ns;
                }
                outcome => break outcome,
            }
        };
        self.totals.spin_ns += spun_ns;
        outcome
    }

    /// A thread that is woken for nothing often goes back to sleep inside the kernel, so only its
    /// context switches show it.
    fn count_wakeups(&mut self, sleeps: u64, returned: Returned) {
        self.totals.wakeups += sleeps;
        self.totals.empty_wakeups += sleeps.saturating_sub(1);
        self.promising = (sleeps > 0).then_some(returned.all);
    }

    /// Records that an event brought no work, because another thread was quicker.
    pub fn found_nothing(&mut self) {
        self.promising = self.promising.map(|count| count.saturating_sub(1));
    }

    /// Leaves out a wake-up that was for the runner's order.
    pub fn found_order(&mut self) {
        self.totals.wakeups -= u64::from(self.promising.take().is_some());
        if let Some(board) = &self.board {
            board.end_wait(&self.totals);
        }
    }
}
