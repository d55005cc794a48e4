//! The messages between the runner and a relay, one JSON value per line.
//!
//! A remote machine is reached over one stream: an ssh login, a Slurm step or a serial port. The
//! relay at the remote end starts the workers there, and forwards their messages. Each message is
//! tagged with its worker's number.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::message::{Answer, Order, Role};

/// How often each end sends a heartbeat. A broken link does not close the stream, so only silence
/// reveals it.
pub const BEAT: Duration = Duration::from_secs(1);

/// How long either end of a link to a host waits for a message before it considers the link dead.
pub const HOST_SILENCE_TIMEOUT: Duration = Duration::from_secs(10);

/// From the runner to a relay.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToRelay {
    /// Start a worker under this number, on this core.
    Start(u32, Role, Option<usize>),
    /// Forward an order to the worker with this number.
    Tell(u32, Box<Order>),
    /// Close a worker's input, which makes it exit.
    Dismiss(u32),
    /// Kill a worker.
    Kill(u32),
    /// The runner's heartbeat.
    Beat,
}

/// From a relay to the runner.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FromRelay {
    /// Identifies the relay's build, as in [`Answer::Hello`].
    Hello(String),
    /// An event from the worker with this number.
    From(u32, WorkerEvent),
    /// The relay's heartbeat.
    Beat,
}

/// A message from a worker, or its exit.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkerEvent {
    /// A message.
    Said(Answer),
    /// The worker has exited.
    Ended {
        /// How it ended, in words.
        status: String,
        /// What it wrote to standard error.
        stderr: String,
    },
}
