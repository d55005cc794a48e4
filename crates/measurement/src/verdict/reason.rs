//! What was seen in a trial that is not `ok`, as data.

use std::time::Duration;

use crate::metric::Metric;
use crate::noise::Noise;
use hotcold_model::wire::activity::Throttling;

/// How many requests were lost to each cause. Causes with a count of zero are left out.
pub type Losses = Vec<(Metric, f64)>;

/// What was seen in a trial that is not `ok`.
#[derive(Clone, Debug)]
pub enum Reason {
    /// The server closed cold connections.
    ColdClosed {
        /// How many.
        count: u64,
        /// How long the first had been idle.
        idle: Duration,
        /// How long it had been open.
        age: Duration,
    },
    /// The heartbeats of this many cold connections timed out. True if those were pings.
    ColdTimedOut(u64, bool),
    /// The server answered no ping at the end, though no request had timed out.
    NoPong,
    /// This many connections got no successful reply when they were verified.
    Refused(u64),
    /// This many messages could have passed for replies, but no request was waiting. The flag is
    /// set for plain WebSocket messages, and not for a script.
    StrayReplies(u64, bool),
    /// The processes that were charged cannot have given so many replies.
    Uncharged,
    /// The server wrote to this many cold connections, unasked.
    ColdWrittenTo(u64),
    /// The server broke the WebSocket protocol on this many cold connections.
    ColdMalformed(u64),
    /// So many heartbeats were answered in time, of so many that were due.
    HeartbeatsMissed(u64, u64),
    /// No request was completed, but the server sent this many messages that were no echo.
    NoEcho(u64),
    /// No broadcast reached every connection.
    NoWholeBroadcast,
    /// What the client knows about the first request that failed.
    FirstFailure(String),
    /// Not even this rate kept within the latency limit.
    NoRate(f64),
    /// The client kept a search from going higher.
    SearchMetClient,
    /// The number of hot connections kept a search from going higher.
    SearchMetHotSlots,
    /// The server stopped answering, after this much measured time if that is known.
    StoppedAnswering(Option<Duration>),
    /// From this much measured time on, the server answered nothing within the timeout. It answered
    /// again once the load had stopped.
    Swamped(Duration),
    /// Some connections were answered at the end, and others were not.
    PartlySilent,
    /// This many cold connections did not answer at the end.
    ColdSilent(u64),
    /// No request was completed.
    NothingCompleted(Losses),
    /// A counted guest was mostly idle while requests were in flight.
    GuestIdle,
    /// A CPU quota ran out.
    QuotaRanOut(Throttling),
    /// The client's median lag in an open loop, in microseconds.
    SentLate(f64),
    /// The client's longest stall, in microseconds.
    ClientStalled(f64),
    /// A client and a server were pinned to the same core.
    SharedCore,
    /// How busy the client was, and the server if that is known.
    ClientBusy(f64, Option<f64>),
    /// The achieved rate and the offered rate, in requests per second.
    MissedRate(f64, f64),
    /// The share of the requests that failed or got no reply.
    RequestsLost(f64, Losses),
    /// The server answered nothing for this long, and then went on.
    Silence(Duration),
    /// The server refused connections and answered nothing for this long.
    Away(Duration),
    /// This many connections did not come back.
    NotBack(u64),
    /// The client was this busy during a storm.
    StormMetClient(f64),
    /// This many hot connections got no reply at all.
    Starved(u64),
    /// The server's pauses are too rare for the window. Holds the pause's length, then the
    /// window's.
    RarePause(Duration, Duration),
    /// A server's speed kept changing, or it could not take turns after all.
    Unrest(crate::Unrest),
    /// Only this many requests arrive in a window of this length.
    FewArrivals(f64, Duration),
    /// Little's law fails in a window of this length.
    NotInFlight(InFlight, Duration),
    /// The server's threads had to share cores.
    Oversubscribed {
        /// The threads, with any SQPOLL threads.
        threads: usize,
        /// Their cores.
        cores: usize,
    },
    /// How busy the client and the server were, when neither was near a full core.
    NeitherBusy(f64, f64),
    /// The machine kept the rig from its cores for this long, in windows of this total length.
    Stalled(Duration, Duration),
    /// Steal or other processes took a notable share of a core.
    Disturbed(Noise),
    /// The kernel dropped this many packets from its full IP input queue.
    PacketsDropped(u64),
}

/// The mean number of requests in flight, found in two ways.
#[derive(Clone, Copy, Debug)]
pub struct InFlight {
    /// Throughput times mean latency.
    pub implied: f64,
    /// As the client counted it.
    pub counted: f64,
}
