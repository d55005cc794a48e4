//! The runner's connection to one worker, wherever that runs.

use std::time::{Duration, Instant};

use hotcold_model::Problem;
use hotcold_model::wire::message::Order;
use hotcold_model::wire::relay::WorkerEvent;

/// How long a worker gets to tidy up once its input has ended.
pub(crate) const GRACE: Duration = Duration::from_secs(2);

/// How soon an interruption is noticed at the latest.
pub(crate) const STEP: Duration = Duration::from_millis(200);

/// The way to one worker, near or far.
pub(crate) trait WorkerChannel {
    /// Passes an order on. If the worker is gone, [`Self::receive`] will say so.
    fn send(&mut self, order: &Order);

    /// What the worker says within this time, if anything. Once it has ended, it says so each time.
    fn receive(&mut self, timeout: Duration) -> Result<Option<WorkerEvent>, Problem>;

    /// Ends the worker's input, which tells it to exit.
    fn dismiss(&mut self);

    fn kill(&mut self);

    /// Waits for the worker's end, and returns its standard error if that came in time.
    fn wait_for_exit(&mut self, limit: Duration) -> Option<String> {
        let start = Instant::now();
        loop {
            let left = limit.saturating_sub(start.elapsed());
            match self.receive(left) {
                Ok(Some(WorkerEvent::Ended { stderr, .. })) => return Some(stderr),
                Ok(_) if !left.is_zero() => {}
                _ => return None,
            }
        }
    }

    /// Sees the worker off. A killed one still has to close its sockets, which can take a while.
    fn finish(&mut self, grace: Duration) {
        self.dismiss();
        if self.wait_for_exit(grace).is_none() {
            self.kill();
            self.wait_for_exit(Duration::from_secs(60));
        }
    }
}
