//! Whether a trial measured what it was meant to. All thresholds for verdicts are defined here.

pub mod reason;
#[cfg(test)]
mod tests;

use std::time::Duration;

use crate::metric::Metric;
use crate::{Ceiling, Measurement, Unrest, timeline};
use hotcold_model::words;
use reason::{InFlight, Losses, Reason};

/// A client or server at least this busy counts as saturating its core.
pub const SATURATED: f64 = 0.90;
/// A saturated client is the limit if it is busier than the server by at least this margin.
const CLIENT_MARGIN: f64 = 0.02;
/// A client this busy never waited for the server, so it is the limit however busy the server was.
const CLIENT_EXHAUSTED: f64 = 0.995;
/// In an open loop, the longest acceptable median send lag.
const SEND_LAG_US: f64 = 1000.0;
/// In an open loop, a stall may last this long, or `STALL_SHARE` of the measured time if that
/// is longer.
const OPEN_STALL: Duration = Duration::from_millis(20);
/// A stall within this share of an open loop's time does not reach p99.
pub const STALL_SHARE: f64 = 0.01;
/// A closed loop sends nothing while it stalls, so only a longer stall changes its figures much.
const CLOSED_STALL: Duration = Duration::from_millis(100);
/// The share of requests that may fail, time out or stay unsent.
const FAILURES: f64 = 0.01;
/// Not even a deep pipeline is answered in less CPU time.
const LEAST_REPLY_US: f64 = 0.01;
/// The share of the offered rate that has to be achieved.
pub const RATE_ACHIEVED: f64 = 0.97;
/// Replies that may be lost at the edges of a window before a low rate counts as missed.
const RATE_SLACK_REQUESTS: f64 = 3.0;
/// The share of a core that steal and other processes may take together.
pub const NOISE: f64 = 0.10;
/// How far throughput may be from what latency and concurrency imply. It is also the largest share
/// of a window that one stray pause, or one arrival, may account for.
pub const WINDOW_ERROR: f64 = 0.05;
/// The factor by which a speed may keep changing within one trial. The machine's own speed drifts too.
const TREND: f64 = 1.3;
/// A shorter window cannot tell a trend from that drift, which takes a second or two.
const LEAST_TREND_WINDOW: Duration = Duration::from_secs(5);
/// The share of a point's trials that may be disturbed before tables and figures mark it.
pub const DISTURBED: f64 = 0.10;

words! {
    /// Whether a trial can be trusted. The variants run from worst to best, so that the worse of
    /// two is their minimum.
    Verdict "verdict" {
        /// Not the workload that was asked for.
        Invalid = "invalid",
        /// A cgroup's CPU quota ran out.
        Throttled = "throttled",
        /// The generator was the limit.
        ClientBound = "client-bound",
        /// The server missed the offered rate, or failed a notable share of requests.
        Overloaded = "overloaded",
        /// The measured time was too short to show the steady state.
        Unsteady = "unsteady",
        /// The server had more threads than cores.
        Oversubscribed = "oversubscribed",
        /// A closed loop in which neither side was near a full core.
        LatencyBound = "latency-bound",
        /// Steal or other processes took a notable share of the cores.
        Noisy = "noisy",
        /// None of these.
        Ok = "ok",
    }
}

impl Verdict {
    /// The first verdict that applies, with the reasons for it.
    pub fn of(measurement: &Measurement) -> (Self, Vec<Reason>) {
        type Rule = fn(&Measurement) -> Option<Reason>;
        // The other verdicts are about times.
        let can_apply = |it: &(Self, Rule)| {
            measurement.count.is_none() || [Self::Invalid, Self::Overloaded].contains(&it.0)
        };
        let rules: [(Self, Rule); 8] = [
            (Self::Invalid, invalid),
            (Self::Throttled, throttled),
            (Self::ClientBound, client_bound),
            (Self::Overloaded, overloaded),
            (Self::Unsteady, unsteady),
            (Self::Oversubscribed, oversubscribed),
            (Self::LatencyBound, latency_bound),
            (Self::Noisy, noisy),
        ];
        let applies = |(verdict, rule): (Self, Rule)| Some((verdict, vec![rule(measurement)?]));
        let (verdict, mut reasons) =
            rules.into_iter().filter(can_apply).find_map(applies).unwrap_or((Self::Ok, Vec::new()));
        // More `work` would fix a client-bound trial but not an unsteady one, so report both.
        if verdict == Self::ClientBound {
            reasons.extend(no_rate(measurement).or_else(|| unsteady(measurement)));
        }
        if verdict == Self::Invalid && !measurement.pool.is_silent {
            reasons.extend(away(measurement));
        }
        if verdict < Self::Oversubscribed {
            reasons.extend(oversubscribed(measurement));
        }
        // A connection that waits to retransmit can pass for a slow or an idle server.
        if let Some(count) = measurement.packet_drops.filter(|count| *count > 0) {
            reasons.push(Reason::PacketsDropped(count));
        }
        let verdict = if reasons.is_empty() { verdict } else { verdict.min(Self::Noisy) };
        let explained = measurement.tally.as_ref().and_then(|it| it.first_failure.clone());
        let has_failures = matches!(verdict, Self::Invalid | Self::Overloaded);
        let explained = explained.or(measurement.pool.refusal.clone());
        reasons.extend(explained.filter(|_| has_failures).map(Reason::FirstFailure));
        (verdict, reasons)
    }
}

fn invalid(m: &Measurement) -> Option<Reason> {
    let nothing = m.metric(Metric::RequestsPerS).is_none_or(|rate| rate <= 0.0 && !m.is_idle);
    let until = match &m.tally {
        Some(tally) => Some(Duration::from_nanos(tally.answered_until_ns)),
        // An external load tool does not say when the answers stopped.
        None => m.tool_duration.is_zero().then_some(Duration::ZERO),
    };
    let has_timeouts = m.metric(Metric::TimedOut) > Some(0.0);
    if m.pool.cold_timed_out * 2 > m.pool.cold_lost && !has_timeouts {
        return Some(Reason::ColdTimedOut(m.pool.cold_timed_out, m.pool.pings));
    }
    if m.pool.is_silent {
        let has_only_pings_stopped = m.pool.pings && !m.is_idle && !nothing && !has_timeouts;
        return Some(if has_only_pings_stopped {
            Reason::NoPong
        } else {
            Reason::StoppedAnswering(until)
        });
    }
    if let Some(recovery) = m.recovery().filter(|it| it.missing > 0 && !m.is_cut) {
        return Some(Reason::NotBack(recovery.missing));
    }
    if !nothing && m.tally.as_ref().is_some_and(|it| it.fell_silent) {
        return until.map(Reason::Swamped);
    }
    if m.cold > 0 && m.pool.cold_lost > 0 {
        return Some(match m.pool.first_lost_after.zip(m.pool.first_lost_at_age) {
            _ if m.pool.cold_written_to * 2 > m.pool.cold_lost => {
                Reason::ColdWrittenTo(m.pool.cold_written_to)
            }
            _ if m.pool.cold_malformed * 2 > m.pool.cold_lost => {
                Reason::ColdMalformed(m.pool.cold_malformed)
            }
            Some((idle, age)) => Reason::ColdClosed { count: m.pool.cold_lost, idle, age },
            None => Reason::ColdSilent(m.pool.cold_lost),
        });
    }
    if let Some(missed @ Reason::HeartbeatsMissed(0, _)) = missed_heartbeats(m) {
        return Some(missed);
    }
    let unlike = m
        .pool
        .pushed
        .filter(|count| m.pool.has_messages && *count > 0 && m.metric(Metric::Failed) == Some(0.0));
    match nothing {
        true if m.tally.as_ref().is_some_and(|it| it.deliveries.is_some())
            && losses(m).iter().all(|it| it.0 == Metric::TimedOut) =>
        {
            Some(Reason::NoWholeBroadcast)
        }
        true if let Some(count) = unlike => Some(Reason::NoEcho(count)),
        true => Some(Reason::NothingCompleted(losses(m))),
        false if m.pool.is_partly_silent => Some(Reason::PartlySilent),
        false => not_served(m).or(m.is_mostly_idle().then_some(Reason::GuestIdle)),
    }
}

/// Signs that what was counted is not the work that was asked for.
fn not_served(m: &Measurement) -> Option<Reason> {
    if m.pool.stray_replies > 0 && !m.is_idle {
        return Some(Reason::StrayReplies(m.pool.stray_replies, m.pool.has_messages));
    }
    // Where hotcold makes no hot load, only the verification sees the server's statuses.
    let verified = f64::from(m.pool.verified.unwrap_or(0));
    if (m.is_idle || m.tally.is_none()) && m.pool.refused as f64 > verified * FAILURES {
        return Some(Reason::Refused(m.pool.refused));
    }
    let (failed, completed) = (m.metric(Metric::Failed).unwrap_or(0.0), completed(m));
    let wrong = m.tally.as_ref().map_or(0.0, |it| it.rejected as f64)
        + m.metric(Metric::FailedMalformed).unwrap_or(0.0);
    // Overload explains some errors, but neither a majority nor a wrong answer.
    if failed > completed || wrong > (failed + completed) * FAILURES {
        return Some(Reason::RequestsLost(lost_share(m), losses(m)));
    }
    let cpu_us = m.metric(Metric::ServerCpuUsPerRequest);
    cpu_us.is_some_and(|us| us < LEAST_REPLY_US).then_some(Reason::Uncharged)
}

/// A user's load tool need not report how many requests it completed.
fn completed(m: &Measurement) -> f64 {
    let seconds = m.metric(Metric::MeasuredS).unwrap_or(m.tool_duration.as_secs_f64());
    m.metric(Metric::Completed).unwrap_or(m.metric(Metric::RequestsPerS).unwrap_or(0.0) * seconds)
}

fn lost_share(m: &Measurement) -> f64 {
    let ways = [Metric::Failed, Metric::TimedOut, Metric::Unfinished, Metric::Unsent];
    let ways = ways.into_iter().filter(|way| !(m.is_cut && *way == Metric::Unfinished));
    let lost: f64 = ways.filter_map(|way| m.metric(way)).sum();
    lost / (lost + completed(m))
}

fn losses(m: &Measurement) -> Losses {
    use Metric::{
        FailedClosed, FailedConnect, FailedMalformed, FailedStatus, TimedOut, Unfinished, Unsent,
    };
    let ways =
        [FailedStatus, FailedClosed, FailedConnect, FailedMalformed, TimedOut, Unfinished, Unsent];
    let counted = |way| Some((way, m.metric(way).filter(|count| *count > 0.0)?));
    ways.into_iter().filter_map(counted).collect()
}

fn throttled(m: &Measurement) -> Option<Reason> {
    m.throttling.filter(|throttling| throttling.throttled_periods > 0).map(Reason::QuotaRanOut)
}

/// By Little's law, a closed loop's throughput times its mean latency is the number of requests in
/// flight. Returns the implied and the counted number if they disagree. The check is skipped if
/// many requests failed, because failed requests are in flight but have no latency.
pub fn against_littles_law(metric: impl Fn(Metric) -> Option<f64>) -> Option<InFlight> {
    let is_checkable = metric(Metric::Scheduled).is_none()
        && metric(Metric::Completed)? >= metric(Metric::Sent)? * (1.0 - FAILURES);
    let implied = metric(Metric::RequestsPerS)? * metric(Metric::LatencyMeanUs)? / 1e6;
    let counted = metric(Metric::Concurrency)?;
    (is_checkable && (implied / counted - 1.0).abs() > WINDOW_ERROR)
        .then_some(InFlight { implied, counted })
}

/// A storm or a restart is not meant to be steady, or to keep the server busy.
fn is_upheaval(m: &Measurement) -> bool {
    m.recovery().is_some_and(|it| it.longest_ns.is_some())
}

fn unsteady(m: &Measurement) -> Option<Reason> {
    if let Some(unrest) = m.unrest {
        return Some(Reason::Unrest(unrest));
    }
    let window = Duration::try_from_secs_f64(m.metric(Metric::MeasuredS)?)
        .ok()
        .filter(|_| !is_upheaval(m))?;
    let trend = timeline::trend(&m.timeline, m.offered_per_s.is_some())
        .filter(|_| window >= LEAST_TREND_WINDOW.mul_f64(1.0 - WINDOW_ERROR));
    if let Some(factor) = trend.filter(|it| it.ln().abs() > TREND.ln()) {
        return Some(Reason::Unrest(Unrest::Trend(factor, window)));
    }
    let own_pause = m.stray_pause.filter(|pause| !is_machines(m, *pause));
    if let Some(pause) = own_pause.filter(|pause| *pause > window.mul_f64(WINDOW_ERROR)) {
        return Some(Reason::RarePause(pause, window));
    }
    if let Some(arrivals) = m.offered_per_s.map(|rate| rate * window.as_secs_f64()) {
        return (arrivals * WINDOW_ERROR < 1.0).then_some(Reason::FewArrivals(arrivals, window));
    }
    let in_flight =
        against_littles_law(|metric| m.metric(metric)).filter(|_| stalled(m).is_none())?;
    Some(Reason::NotInFlight(in_flight, window))
}

fn oversubscribed(m: &Measurement) -> Option<Reason> {
    m.oversubscribed.map(|(threads, cores)| Reason::Oversubscribed { threads, cores })
}

fn client_busy(m: &Measurement) -> Option<f64> {
    let whole = || m.tally.as_ref().and_then(|tally| tally.usage.busy());
    m.client_cores.busy(m.noise).or_else(whole).or_else(|| m.metric(Metric::ClientCpu))
}

/// How busy the server's busiest core was, if that is known.
pub fn server_busy(m: &Measurement) -> Option<f64> {
    m.server_cores
        .busy(m.noise)
        .or_else(|| m.server.filter(|_| !m.is_server_placement_unknown)?.busy())
}

fn client_bound(m: &Measurement) -> Option<Reason> {
    // Error replies come so fast that they exhaust the client, but the fault is the server's.
    let errors = m.metric(Metric::FailedStatus).zip(m.metric(Metric::Completed));
    if errors.is_some_and(|(errors, completed)| errors > (errors + completed) * FAILURES) {
        return None;
    }
    if m.capacity.is_some_and(|it| it.ceiling == Ceiling::Client) {
        return Some(Reason::SearchMetClient);
    }
    if let Some(lag_us) = m.metric(Metric::SendLagP50Us).filter(|lag_us| *lag_us > SEND_LAG_US) {
        return Some(Reason::SentLate(lag_us));
    }
    let lag =
        m.metric(Metric::SendLagMaxUs).and_then(|us| Duration::try_from_secs_f64(us / 1e6).ok());
    let stall = m
        .tally
        .as_ref()
        .map(|it| Duration::from_nanos(it.longest_stall_ns))
        .filter(|it| *it > CLOSED_STALL);
    if let Some(stall) =
        lag.max(stall).filter(|it| *it > tolerated_stall(m) && !is_machines(m, *it))
    {
        return Some(Reason::ClientStalled(stall.as_secs_f64() * 1e6));
    }
    if m.shared_core {
        return Some(Reason::SharedCore);
    }
    if let Some(storm) = m.storm().filter(|it| it.client_busy >= SATURATED && !it.is_on_pace) {
        return Some(Reason::StormMetClient(storm.client_busy));
    }
    let is_paced = m.offered_per_s.is_some() || m.is_idle;
    if is_paced && missed_rate(m).or_else(|| missed_heartbeats(m)).is_none() {
        return None;
    }
    let client = client_busy(m).filter(|busy| *busy >= SATURATED)?;
    match server_busy(m) {
        Some(server) if client < CLIENT_EXHAUSTED && client < server + CLIENT_MARGIN => None,
        server => Some(Reason::ClientBusy(client, server)),
    }
}

/// The reason, if an open loop fell short of its rate.
pub fn missed_rate(m: &Measurement) -> Option<Reason> {
    // The number of Poisson arrivals varies, so compare with the rate that was really scheduled.
    let offered = m.metric(Metric::OfferedPerS).or(m.offered_per_s)?;
    let achieved = m.metric(Metric::RequestsPerS)?;
    let slack = m.metric(Metric::MeasuredS).map_or(0.0, |seconds| RATE_SLACK_REQUESTS / seconds);
    (achieved + slack < offered * RATE_ACHIEVED).then_some(Reason::MissedRate(achieved, offered))
}

/// Heartbeats are missed if they get no good answer, or if they fall ever further behind.
fn missed_heartbeats(m: &Measurement) -> Option<Reason> {
    let tally = m.tally.as_ref()?;
    let (beats, due) = (tally.heartbeats?, tally.heartbeats?.due as f64);
    // One stall at the window's end also leaves answers out of it, but delays only a few.
    let is_behind = beats.replies as f64 + RATE_SLACK_REQUESTS < due * RATE_ACHIEVED
        && beats.latency_sum_ns as f64 > due * tally.window_ns as f64 * (1.0 - RATE_ACHIEVED) / 2.0;
    ((beats.answered as f64) < due * (1.0 - FAILURES) || is_behind)
        .then_some(Reason::HeartbeatsMissed(beats.answered.min(beats.replies), beats.due))
}

fn no_rate(m: &Measurement) -> Option<Reason> {
    m.capacity.filter(|it| !it.is_met).map(|it| Reason::NoRate(it.rate_per_s))
}

fn away(m: &Measurement) -> Option<Reason> {
    let outage = Duration::from_nanos(m.tally.as_ref()?.longest_outage_ns);
    (outage > CLOSED_STALL && m.metric(Metric::FailedConnect)? > 0.0)
        .then_some(Reason::Away(outage))
}

fn overloaded(m: &Measurement) -> Option<Reason> {
    let (share, starved) = (lost_share(m), m.metric(Metric::HotStarved).unwrap_or(0.0) as u64);
    no_rate(m)
        .or_else(|| missed_rate(m))
        .or_else(|| missed_heartbeats(m))
        .or_else(|| (share > FAILURES).then(|| Reason::RequestsLost(share, losses(m))))
        .or((starved > 0).then_some(Reason::Starved(starved)))
        .or_else(|| {
            let silence_ns = m.tally.as_ref()?.longest_silence_ns;
            (silence_ns > 0).then(|| Reason::Silence(Duration::from_nanos(silence_ns)))
        })
        .or_else(|| away(m))
}

fn latency_bound(m: &Measurement) -> Option<Reason> {
    if m.capacity.is_some_and(|it| it.ceiling == Ceiling::HotSlots) {
        return Some(Reason::SearchMetHotSlots);
    }
    let (client, server) =
        (client_busy(m)?, server_busy(m).filter(|_| !m.is_idle && !is_upheaval(m))?);
    // A side that lost time to steal or other processes was not idle during that time.
    let lost = m.noise.map_or(0.0, |noise| noise.steal + noise.others);
    let lost = lost.max(m.stalled.div_duration_f64(measured(m)));
    let is_waiting = m.offered_per_s.is_none() && client.max(server) + lost < SATURATED;
    is_waiting.then_some(Reason::NeitherBusy(client, server))
}

fn noisy(m: &Measurement) -> Option<Reason> {
    m.noise
        .filter(|noise| noise.steal + noise.others > NOISE + noise.resolution)
        .map(Reason::Disturbed)
        .or_else(|| stalled(m))
}

fn measured(m: &Measurement) -> Duration {
    m.metric(Metric::MeasuredS)
        .and_then(|it| Duration::try_from_secs_f64(it).ok())
        .unwrap_or_default()
}

fn tolerated_stall(m: &Measurement) -> Duration {
    match m.offered_per_s {
        Some(_) => OPEN_STALL.max(measured(m).mul_f64(STALL_SHARE)),
        None => measured(m).mul_f64(WINDOW_ERROR),
    }
}

fn stalled(m: &Measurement) -> Option<Reason> {
    (m.stalled > tolerated_stall(m)).then(|| Reason::Stalled(m.stalled, measured(m)))
}

/// Whether a gap is only the symptom of stalls that make the trial noisy.
fn is_machines(m: &Measurement, gap: Duration) -> bool {
    stalled(m).is_some() && m.stalled > gap / 2
}
