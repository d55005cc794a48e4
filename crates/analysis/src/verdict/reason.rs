//! What was seen in a trial that is not `ok`, as data.

use std::time::Duration;

use hotcold_experiment::metric::Metric;
use hotcold_experiment::noise::Noise;
use hotcold_model::wire::activity::Throttling;

/// How many requests were lost in each way. Ways that lost none are left out.
pub type Losses = Vec<(Metric, f64)>;

/// What was seen in a trial that is not `ok`.
#[derive(Clone, Debug)]
pub enum Reason {
    /// The server closed so many cold connections, the first after it had been idle for this long.
    ColdClosed(u64, Duration),
    /// So many cold connections did not answer at the end.
    ColdSilent(u64),
    /// No request was completed.
    NothingCompleted(Losses),
    /// A CPU quota ran out.
    QuotaRanOut(Throttling),
    /// The client's median lag in an open loop, in microseconds.
    SentLate(f64),
    /// The client's longest lag in an open loop, in microseconds.
    ClientStalled(f64),
    /// A client and a server were pinned to the same core.
    SharedCore,
    /// How busy the client was, and the server if that is known.
    ClientBusy(f64, Option<f64>),
    /// The requests that were answered each second, and those that were offered.
    MissedRate(f64, f64),
    /// The share of the requests that failed or got no reply.
    RequestsLost(f64, Losses),
    /// So many hot connections got no reply at all.
    Starved(u64),
    /// A pause of this length is too rare for a window of that length.
    RarePause(Duration, Duration),
    /// Only so many requests arrive in a window of this length.
    FewArrivals(f64, Duration),
    /// Little's law fails in a window of this length.
    NotInFlight(InFlight, Duration),
    /// How busy the client and the server were, when neither was near a full core.
    NeitherBusy(f64, f64),
    /// Steal or other processes took a notable share of a core.
    Disturbed(Noise),
}

/// The mean number of requests in flight, found in two ways.
#[derive(Clone, Copy, Debug)]
pub struct InFlight {
    /// Throughput times mean latency.
    pub implied: f64,
    /// As the client counted it.
    pub counted: f64,
}
