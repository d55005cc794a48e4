//! What the runner and a relay say to each other, one JSON value a line.
//!
//! A far machine is reached over one stream: an ssh login, a Slurm step or a serial port. The relay
//! at its end starts the workers there, and passes their messages on under a number for each.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::message::{Answer, Order, Role};

/// How often each end says that it is still there, since a cut link ends no stream.
pub const BEAT: Duration = Duration::from_secs(1);

/// How long either end of a link to a host waits for a word before it gives the other up.
pub const HOST_SILENCE_TIMEOUT: Duration = Duration::from_secs(10);

/// From the runner to a relay.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToRelay {
    /// Start a worker under this number, on this core.
    Start(u32, Role, Option<usize>),
    /// Pass an order on.
    Tell(u32, Box<Order>),
    /// End a worker's input.
    Dismiss(u32),
    /// Kill a worker.
    Kill(u32),
    /// The runner is still there.
    Beat,
}

/// From a relay to the runner.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FromRelay {
    /// The stamp of the relay's build, as in [`Answer::Hello`].
    Hello(String),
    /// What came from the worker with this number.
    From(u32, WorkerEvent),
    /// The relay is still there.
    Beat,
}

/// What comes from a worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkerEvent {
    /// A message.
    Said(Answer),
    /// It is gone.
    Ended {
        /// How it ended, in words.
        status: String,
        /// What it wrote to standard error.
        stderr: String,
    },
}
