//! The runner's channel to one worker, wherever the worker runs.

use std::time::{Duration, Instant};

use hotcold_model::Problem;
use hotcold_model::wire::message::Order;
use hotcold_model::wire::relay::WorkerEvent;

/// How long a worker gets to clean up and exit once its input is closed.
pub(crate) const GRACE: Duration = Duration::from_secs(2);

/// The longest that a wait goes without checking for an interruption.
pub(crate) const STEP: Duration = Duration::from_millis(200);

/// A channel to one worker, local or remote.
pub(crate) trait WorkerChannel: Send {
    /// Sends an order. If the worker is gone, [`Self::receive`] will report that.
    fn send(&mut self, order: &Order);

    /// The worker's next event, if one comes within `timeout`. Once the worker has exited, every
    /// call returns [`WorkerEvent::Ended`].
    fn receive(&mut self, timeout: Duration) -> Result<Option<WorkerEvent>, Problem>;

    /// Closes the worker's input, which tells it to exit.
    fn dismiss(&mut self);

    fn kill(&mut self);

    /// Waits for the worker to exit. Returns its standard error, or `None` if it did not exit in
    /// time.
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

    /// Tells the worker to exit, and kills it after `grace`. Even a killed worker has to close its
    /// sockets, which can take a while.
    fn finish(&mut self, grace: Duration) {
        self.dismiss();
        if self.wait_for_exit(grace).is_none() {
            self.kill();
            self.wait_for_exit(Duration::from_secs(60));
        }
    }
}
