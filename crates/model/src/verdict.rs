//! Whether a trial measured what it was meant to. Every threshold stands here.

use std::time::Duration;

use crate::measurement::Measurement;
use crate::metric::Metric;
use crate::text::{self, percent};
use crate::value::words;

/// A side this busy is near a full core.
pub(crate) const SATURATED: f64 = 0.90;
/// A saturated client is the limit once the server idles this much more than it does.
const CLIENT_MARGIN: f64 = 0.02;
/// A client this busy never waited for the server, however busy that was.
const CLIENT_EXHAUSTED: f64 = 0.995;
/// In an open loop, the client's own median lag may be this long.
const SEND_LAG_US: f64 = 1000.0;
/// One stall of the client may be this long, or this share of the window, which p99 does not see.
const STALL_US: f64 = 20_000.0;
const STALL_SHARE: f64 = 0.01;
/// The share of requests that may fail, time out or stay unsent.
const FAILURES: f64 = 0.01;
/// The share of the offered rate that has to be achieved.
const RATE_ACHIEVED: f64 = 0.97;
/// Replies that the edges of a window may cost a low rate without its being missed.
const RATE_SLACK_REQUESTS: f64 = 3.0;
/// The share of a core that steal and other processes may take together.
pub const NOISE: f64 = 0.10;
/// How far `control` may be from its baseline before the run warns.
pub const CONTROL_DRIFT: f64 = 0.05;
/// How far throughput may be from what latency and concurrency imply. It is also the most of a
/// window that one stray pause, or one arrival, may stand for.
pub(crate) const WINDOW_ERROR: f64 = 0.05;
/// The share of a point's trials that may be disturbed before tables and figures mark it.
pub(crate) const DISTURBED: f64 = 0.10;

/// The share of a link's bulk rate at which it counts as full. Small replies carry more framing.
pub(crate) const LINK_FULL: f64 = 0.80;
/// The share of a slice by which the windows of several clients may be apart before the run warns.
pub(crate) const WINDOW_SKEW: f64 = 0.25;

/// How much longer than `duration` an outside load tool may measure before the run warns.
pub(crate) const OVERRUN: f64 = 1.15;

words! {
    /// From worst to best, so that the worse of two is their minimum.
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
        /// A closed loop in which neither side was near a full core.
        LatencyBound = "latency-bound",
        /// Steal or other processes took a notable share of the cores.
        Noisy = "noisy",
        /// None of these.
        Ok = "ok",
    }
}

impl Verdict {
    /// What the verdict means for the figures, and what to do about it.
    pub fn remedy(self) -> &'static str {
        match self {
            Self::Invalid => {
                "Do not use these figures. Check the server's replies, its limits on idle connections, and that the duration is many round trips long."
            }
            Self::Throttled => {
                "These figures show the CPU quota, not the server. Lift the quota, or raise it above the cores in use: `docker run --cpus`, systemd's `CPUQuota`, or the cgroup's cpu.max."
            }
            Self::Unsteady => {
                "These figures are not those of a steady state. Measure for a longer duration."
            }
            Self::ClientBound => {
                "The server could have done more, so its throughput is a lower bound. Give it more `work` per request or, in an open loop, a lower `rate`."
            }
            Self::Overloaded => {
                "The server did not carry this load. Unless that is what you study, look at its errors, offer less, or allow a longer timeout."
            }
            Self::LatencyBound => {
                "These figures show the round trip, not capacity. Raise `hot` or `pipeline`."
            }
            Self::Noisy => "Stop other programs, or move to a quieter machine, and run again.",
            Self::Ok => "",
        }
    }

    /// The first verdict that applies, with its reason.
    pub fn of(measurement: &Measurement) -> (Self, String) {
        type Rule = fn(&Measurement) -> Option<String>;
        let rules: [(Self, Rule); 7] = [
            (Self::Invalid, invalid),
            (Self::Throttled, throttled),
            (Self::ClientBound, client_bound),
            (Self::Overloaded, overloaded),
            (Self::Unsteady, unsteady),
            (Self::LatencyBound, latency_bound),
            (Self::Noisy, noisy),
        ];
        let applies = |(verdict, rule): (Self, Rule)| Some((verdict, rule(measurement)?));
        let (verdict, mut reason) =
            rules.into_iter().find_map(applies).unwrap_or((Self::Ok, String::new()));
        // More `work` would cure the first fault, but not the second.
        if verdict == Self::ClientBound {
            reason.extend(unsteady(measurement).map(|second| format!("; also, {second}")));
        }
        (verdict, reason)
    }
}

fn invalid(m: &Measurement) -> Option<String> {
    if m.cold > 0 && m.pool.cold_lost > 0 {
        let lost = text::counted(m.pool.cold_lost, "cold connection");
        return Some(match m.pool.first_lost_after {
            Some(idle) => {
                format!("the server closed {lost}, the first after {} idle", text::duration(idle))
            }
            None => format!("{lost} did not answer at the end"),
        });
    }
    let nothing = m.metric(Metric::RequestsPerS).is_none_or(|rate| rate <= 0.0);
    nothing.then(|| format!("no request was completed in the measured time{}", losses(m)))
}

/// What became of the requests that were not completed, in brackets.
fn losses(m: &Measurement) -> String {
    let kinds = [
        (Metric::FailedStatus, "got a 4xx or 5xx"),
        (Metric::FailedClosed, "cut off"),
        (Metric::FailedConnect, "could not connect"),
        (Metric::FailedMalformed, "not HTTP"),
        (Metric::TimedOut, "timed out"),
        (Metric::Unfinished, "unfinished"),
        (Metric::Unsent, "never sent"),
    ];
    let counted = |(metric, what): (Metric, &str)| {
        Some(format!("{} {what}", text::rounded(m.metric(metric).filter(|count| *count > 0.0)?)))
    };
    let losses: Vec<String> = kinds.into_iter().filter_map(counted).collect();
    if losses.is_empty() { String::new() } else { format!(" ({})", losses.join(", ")) }
}

fn throttled(m: &Measurement) -> Option<String> {
    let throttling = m.throttling.filter(|throttling| throttling.throttled_periods > 0)?;
    Some(format!(
        "a cgroup's CPU quota of {} ran out in {} of {}",
        text::cores(throttling.quota_cores),
        text::grouped(throttling.throttled_periods),
        text::counted(throttling.periods, "period")
    ))
}

/// By Little's law, a closed loop's throughput times its mean latency is the number of requests in
/// flight. Returns both, if they differ. Failed requests are in flight too, but have no latency.
pub(crate) fn against_littles_law(metric: impl Fn(Metric) -> Option<f64>) -> Option<(f64, f64)> {
    let is_checkable = metric(Metric::Scheduled).is_none()
        && metric(Metric::Completed)? >= metric(Metric::Sent)? * (1.0 - FAILURES);
    let implied = metric(Metric::RequestsPerS)? * metric(Metric::LatencyMeanUs)? / 1e6;
    let counted = metric(Metric::Concurrency)?;
    (is_checkable && (implied / counted - 1.0).abs() > WINDOW_ERROR).then_some((implied, counted))
}

fn unsteady(m: &Measurement) -> Option<String> {
    let measured = Duration::try_from_secs_f64(m.metric(Metric::MeasuredS)?).ok()?;
    let window = text::duration(measured);
    if let Some(pause) = m.stray_pause.filter(|pause| *pause > measured.mul_f64(WINDOW_ERROR)) {
        let pause = text::duration(pause);
        return Some(format!("the server pauses for {pause}, too rarely for a window of {window}"));
    }
    if let Some(arrivals) = m.offered_per_s.map(|rate| rate * measured.as_secs_f64()) {
        let shown = text::rounded(arrivals);
        return (arrivals * WINDOW_ERROR < 1.0)
            .then(|| format!("a window of {window} holds only {shown} requests at this rate"));
    }
    let (implied, counted) = against_littles_law(|name| m.metric(name))?;
    Some(format!(
        "Little's law fails in {window}: throughput times mean latency is {}, but {} requests were in flight",
        text::rounded(implied),
        text::rounded(counted)
    ))
}

fn client_busy(m: &Measurement) -> Option<f64> {
    let whole = || m.tally.as_ref().and_then(|tally| tally.usage.busy());
    m.client_cores.busy(m.noise).or_else(whole).or_else(|| m.metric(Metric::ClientCpu))
}

fn server_busy(m: &Measurement) -> Option<f64> {
    m.server_cores.busy(m.noise).or_else(|| m.server?.busy())
}

fn client_bound(m: &Measurement) -> Option<String> {
    if let Some(lag_us) = m.metric(Metric::SendLagP50Us).filter(|lag_us| *lag_us > SEND_LAG_US) {
        return Some(format!(
            "the client sent half of its requests at least {} ms late",
            text::rounded(lag_us / 1e3)
        ));
    }
    let tolerated_us = STALL_US.max(m.metric(Metric::MeasuredS).unwrap_or(0.0) * 1e6 * STALL_SHARE);
    if let Some(stall_us) =
        m.metric(Metric::SendLagMaxUs).filter(|stall_us| *stall_us > tolerated_us)
    {
        return Some(format!(
            "the client stalled for {} ms, which the latencies include",
            text::rounded(stall_us / 1e3)
        ));
    }
    if m.shared_core {
        return Some("the client and the server shared one core".into());
    }
    if m.offered_per_s.is_some() && missed_rate(m).is_none() {
        return None;
    }
    let client = client_busy(m).filter(|busy| *busy >= SATURATED)?;
    match server_busy(m) {
        Some(server) if client < CLIENT_EXHAUSTED && client < server + CLIENT_MARGIN => None,
        Some(server) => Some(format!(
            "the client was {} busy and the server {}",
            percent(client),
            percent(server)
        )),
        None => Some(format!("the client was {} busy", percent(client))),
    }
}

fn missed_rate(m: &Measurement) -> Option<String> {
    // Poisson arrivals stray from their mean, so the server answers for those really scheduled.
    let offered = m.metric(Metric::OfferedPerS).or(m.offered_per_s)?;
    let achieved = m.metric(Metric::RequestsPerS)?;
    let slack = m.metric(Metric::MeasuredS).map_or(0.0, |seconds| RATE_SLACK_REQUESTS / seconds);
    (achieved + slack < offered * RATE_ACHIEVED).then(|| {
        format!(
            "{} of {} requests/s offered were answered",
            text::rounded(achieved),
            text::rounded(offered)
        )
    })
}

fn overloaded(m: &Measurement) -> Option<String> {
    let count = |name: Metric| m.metric(name).unwrap_or(0.0);
    let bad = count(Metric::Failed)
        + count(Metric::TimedOut)
        + count(Metric::Unfinished)
        + count(Metric::Unsent);
    let share = bad / (bad + count(Metric::Completed));
    let starved = count(Metric::HotStarved) > 0.0;
    missed_rate(m)
        .or_else(|| {
            (share > FAILURES).then(|| {
                format!("{} of the requests failed or got no reply{}", percent(share), losses(m))
            })
        })
        .or_else(|| {
            starved.then(|| {
                format!(
                    "{} got no reply in the measured time",
                    text::counted(count(Metric::HotStarved) as u64, "hot connection")
                )
            })
        })
}

fn latency_bound(m: &Measurement) -> Option<String> {
    let (client, server) = (client_busy(m)?, server_busy(m)?);
    // Time that a side lost to others is no sign that it had nothing to do.
    let lost = m.noise.map_or(0.0, |noise| noise.steal + noise.others);
    (m.offered_per_s.is_none() && client.max(server) + lost < SATURATED).then(|| {
        format!("the server was only {} busy and the client {}", percent(server), percent(client))
    })
}

fn noisy(m: &Measurement) -> Option<String> {
    let noise = m.noise.filter(|noise| noise.steal + noise.others > NOISE + noise.resolution)?;
    Some(format!(
        "steal took {} of a core and other processes {}",
        percent(noise.steal),
        percent(noise.others)
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measurement::{Noise, Tally, Throttling, Usage};

    fn trial(client_percent: u64, server_percent: u64) -> Measurement {
        let usage = |percent| Usage { wall_ns: 100, cpu_ns: percent, ..Usage::default() };
        let tally = Tally {
            window_ns: 1_000_000_000,
            replies: 1000,
            sent: 1000,
            completed: 1000,
            usage: usage(client_percent),
            ..Tally::default()
        };
        Measurement {
            tally: Some(tally),
            server: Some(usage(server_percent)),
            cold: 10,
            ..Measurement::default()
        }
    }

    fn verdict(mut measurement: Measurement, change: impl Fn(&mut Measurement)) -> Verdict {
        change(&mut measurement);
        Verdict::of(&measurement).0
    }

    #[test]
    fn the_busier_side_is_the_limit() {
        assert_eq!(verdict(trial(80, 99), |_| ()), Verdict::Ok);
        assert_eq!(verdict(trial(95, 99), |_| ()), Verdict::Ok);
        assert_eq!(verdict(trial(99, 88), |_| ()), Verdict::ClientBound);
        assert_eq!(verdict(trial(100, 100), |_| ()), Verdict::ClientBound);
        assert_eq!(verdict(trial(50, 50), |_| ()), Verdict::LatencyBound);
    }

    #[test]
    fn clients_on_one_core_are_the_limit_though_interrupts_are_booked_apart() {
        let shared = |awake: f64, uncharged: f64| {
            verdict(trial(70, 60), |m| {
                m.client_cores.busiest = Some((0.7, awake));
                m.noise = Some(Noise { uncharged, ..Noise::default() });
            })
        };
        assert_eq!(shared(1.0, 0.28), Verdict::ClientBound);
        assert_eq!([shared(1.0, 0.0), shared(0.75, 0.28)], [Verdict::LatencyBound; 2]);
    }

    #[test]
    fn the_first_verdict_that_applies_wins() {
        let noise = Some(Noise { steal: 0.3, ..Noise::default() });
        assert_eq!(verdict(trial(50, 70), |m| m.noise = noise), Verdict::Noisy);
        assert_eq!(verdict(trial(99, 50), |m| m.noise = noise), Verdict::ClientBound);
        assert_eq!(verdict(trial(99, 50), |m| m.pool.cold_lost = 1), Verdict::Invalid);
        assert_eq!(
            verdict(trial(80, 99), |m| m.tally.as_mut().unwrap().replies = 0),
            Verdict::Invalid
        );
        assert_eq!(
            verdict(trial(80, 99), |m| m.tally.as_mut().unwrap().timed_out = 20),
            Verdict::Overloaded
        );
    }

    #[test]
    fn spinning_is_neither_cpu_time_nor_being_busy() {
        let spinning = |spin_ns| {
            let mut m = trial(100, 95);
            let usage = &mut m.tally.as_mut().unwrap().usage;
            *usage = Usage { spin_ns, waits: 1, wait_ns: spin_ns + 1, ..*usage };
            (m.metric(Metric::ClientCpu).unwrap(), Verdict::of(&m).0)
        };
        assert_eq!([spinning(40), spinning(0)], [(0.6, Verdict::Ok), (1.0, Verdict::ClientBound)]);
    }

    #[test]
    fn one_throttled_period_outweighs_the_symptoms_that_it_causes() {
        let under = |throttled_periods| {
            let throttling = Throttling { quota_cores: 1.0, periods: 137, throttled_periods };
            Verdict::of(&Measurement { throttling: Some(throttling), ..trial(50, 50) })
        };
        assert_eq!(under(0).0, Verdict::LatencyBound);
        assert_eq!(under(1).1, "a cgroup's CPU quota of 1 core ran out in 1 of 137 periods");
    }

    #[test]
    fn a_window_that_cannot_show_the_steady_state_is_unsteady() {
        let with_latency = |latency_ms: u64| {
            verdict(trial(80, 99), |m| {
                let tally = m.tally.as_mut().unwrap();
                (0..1000).for_each(|_| tally.latency.record(latency_ms * 1_000_000));
                tally.latency_sum_ns = u128::from(latency_ms) * 1_000_000_000;
                tally.in_flight_ns = 20 * tally.window_ns;
            })
        };
        assert_eq!(
            [18, 20, 35].map(with_latency),
            [Verdict::Unsteady, Verdict::Ok, Verdict::Unsteady]
        );
        let with_pause =
            |ms| verdict(trial(80, 99), |m| m.stray_pause = Some(Duration::from_millis(ms)));
        assert_eq!([20, 300].map(with_pause), [Verdict::Ok, Verdict::Unsteady]);
        assert_eq!(verdict(trial(10, 10), |m| m.offered_per_s = Some(7.0)), Verdict::Unsteady);
    }

    #[test]
    fn a_missed_rate_is_blamed_on_the_side_that_was_full() {
        let missed = |m: &mut Measurement| {
            m.offered_per_s = Some(2000.0);
            m.tally.as_mut().unwrap().unsent = 1000;
        };
        assert_eq!(verdict(trial(10, 10), |m| m.offered_per_s = Some(1000.0)), Verdict::Ok);
        assert_eq!(verdict(trial(40, 99), missed), Verdict::Overloaded);
        assert_eq!(verdict(trial(99, 40), missed), Verdict::ClientBound);
    }
}
