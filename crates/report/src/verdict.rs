//! A verdict in words: why a trial got it, and what to do about it.

use std::time::Duration;

use hotcold_analysis::paired;
use hotcold_analysis::summary::PointSummary;
use hotcold_measurement::Unrest;
use hotcold_measurement::metric::Metric;
use hotcold_measurement::verdict::Verdict;
use hotcold_measurement::verdict::reason::{InFlight, Losses, Reason};
use hotcold_model::text::{self, counted, duration, percent, rounded};

/// What the verdict means for the figures, and what to do about it.
pub fn remedy(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Invalid => "Do not use these figures. The server's log may say more.",
        Verdict::Throttled => {
            "These figures show the CPU quota, not the server. Remove the quota, or raise it above \
             the cores in use: `docker run --cpus`, systemd's `CPUQuota`, or the cgroup's cpu.max."
        }
        Verdict::Unsteady => {
            "These figures do not describe a steady state. Unless the reason names a remedy, measure for longer."
        }
        Verdict::ClientBound => {
            "The server could have done more, so these figures understate it. Give the client cores of its own, give the server more `work` per request, or lower a fixed `rate`."
        }
        Verdict::Overloaded => {
            "Unless you are studying overload, look for errors in the server's log. If the load was \
             too much for it, reduce that or allow a longer timeout."
        }
        Verdict::Oversubscribed => {
            "These figures include the threads' waiting for a core, and do not show how the server \
             scales. Use a machine with a core for each thread and each client."
        }
        Verdict::LatencyBound => {
            "These figures are limited by the round-trip time, not by the server's capacity. Raise \
             `hot` or `pipeline`."
        }
        Verdict::Noisy => "Stop other programs, or move to a quieter machine, and run again.",
        Verdict::Ok => "",
    }
}

/// Like [`remedy`], for `load`, which has no say in what the server does.
pub fn remedy_for_load(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::ClientBound => {
            "The server could have done more, so these figures understate it. Give the client \
             cores that nothing else uses, and more threads with `-t` if it was busy."
        }
        other => remedy(other),
    }
}

/// A further sentence, if the point's trials are not to be trusted.
pub(crate) fn doubt(point: &PointSummary, metric: Metric) -> String {
    let is_cpu_time = paired::absolute(metric) == Metric::ServerCpuUsPerRequest;
    let marked = if metric == Metric::RecoveryS { metric } else { Metric::RelativeThroughput };
    let cause = match point.mark(marked) {
        Verdict::Ok => return String::new(),
        Verdict::ClientBound if is_cpu_time => return String::new(),
        Verdict::ClientBound => "the client was the limit",
        Verdict::Noisy => "the machine was busy",
        Verdict::Invalid => "the workload was not served",
        Verdict::Throttled => "a CPU quota ran out",
        Verdict::Overloaded => "the server was overloaded",
        Verdict::Unsteady => "there was no steady state",
        Verdict::Oversubscribed => "the server had too few cores",
        Verdict::LatencyBound => "the load did not keep the server busy",
    };
    format!(" This is doubtful, because {cause} in some trials.")
}

/// The reasons for a verdict, as the text of the `reason` column.
pub fn explain(reasons: &[Reason]) -> String {
    reasons.iter().map(clause).collect::<Vec<_>>().join("; also, ")
}

fn clause(reason: &Reason) -> String {
    match *reason {
        Reason::ColdClosed { count, idle, age } => format!(
            "the server closed {}, the first {} after it was opened, when it had been idle for {}",
            counted(count, "cold connection"),
            duration(age),
            duration(idle)
        ),
        Reason::ColdTimedOut(count, pings) => format!(
            "on {}, a heartbeat's {} got no answer within the timeout",
            counted(count, "cold connection"),
            if pings { "ping" } else { "request" }
        ),
        Reason::GuestIdle => "the guest was idle for most of the window, with requests in flight; a server that mostly waits for timers cannot be counted".into(),
        Reason::NoPong => "the server answered messages, but no ping at the end".into(),
        Reason::Refused(count) => {
            format!("{} got no successful reply when verified", counted(count, "connection"))
        }
        Reason::StrayReplies(count, false) => format!(
            "the request's `expect` came {} unasked, and so can pass for a reply; make it text that each reply has once and nothing else has, such as an {{id}}",
            counted(count, "time")
        ),
        Reason::StrayReplies(count, true) => format!(
            "the server sent {} unasked, and such pushes pass for replies; set `reply` to text that only the true reply to your `message` contains",
            counted(count, "message")
        ),
        Reason::Uncharged => {
            "the processes that were charged used next to no CPU time, so others must have answered"
                .into()
        }
        Reason::ColdWrittenTo(count) => {
            format!(
                "the server wrote to {}, unasked, which HTTP does not allow",
                counted(count, "cold connection")
            )
        }
        Reason::ColdMalformed(count) => {
            format!(
                "the server sent a malformed or oversized frame on {}",
                counted(count, "cold connection")
            )
        }
        Reason::HeartbeatsMissed(answered, due) => {
            format!(
                "only {} of {} got a good answer in time",
                text::grouped(answered),
                counted(due, "heartbeat")
            )
        }
        Reason::NoEcho(count) => format!(
            "no request was completed, and the server sent {} other than the reply; the reply has to contain `reply`, or without a `message` be an echo",
            counted(count, "message")
        ),
        Reason::NoWholeBroadcast => {
            "no broadcast reached every connection, its sender included".into()
        }
        Reason::FirstFailure(ref cause) => cause.clone(),
        Reason::NoRate(lowest) => {
            format!(
                "no rate kept within the latency limit, not even {} requests/s",
                rounded(lowest)
            )
        }
        Reason::SearchMetClient => {
            "the client, not the server, limited the search for a rate".into()
        }
        Reason::SearchMetHotSlots => {
            "the number of hot connections, not the server, limited the search for a rate".into()
        }
        Reason::StoppedAnswering(None) => "the server stopped answering".into(),
        Reason::StoppedAnswering(Some(Duration::ZERO)) => {
            "the server stopped answering before the measured time began".into()
        }
        Reason::StoppedAnswering(Some(after)) => {
            format!("the server stopped answering after {} of measured time", duration(after))
        }
        Reason::Swamped(after) => format!(
            "after {} of measured time, the server answered nothing within the timeout for as long as the load was on",
            duration(after)
        ),
        Reason::PartlySilent => {
            "part of the server stopped answering: at the end, only some connections got a reply"
                .into()
        }
        Reason::ColdSilent(count) => {
            format!("{} did not answer at the end", counted(count, "cold connection"))
        }
        Reason::NothingCompleted(ref losses) => {
            format!("no request was completed in the measured time{}", in_brackets(losses))
        }
        Reason::QuotaRanOut(throttling) => format!(
            "a cgroup's CPU quota of {} ran out in {} of {}",
            text::cores(throttling.quota_cores),
            text::grouped(throttling.throttled_periods),
            counted(throttling.periods, "period")
        ),
        Reason::SentLate(us) => {
            format!("the client sent half of its requests at least {} ms late", rounded(us / 1e3))
        }
        Reason::ClientStalled(us) => {
            format!("the client stalled for {} ms, which the latencies include", rounded(us / 1e3))
        }
        Reason::SharedCore => "the client and the server shared one core".into(),
        Reason::ClientBusy(client, None) => format!("the client was {} busy", percent(client)),
        Reason::ClientBusy(client, Some(server)) => {
            format!("the client was {} busy and the server {}", percent(client), percent(server))
        }
        Reason::MissedRate(achieved, offered) => format!(
            "{} of {} requests/s offered were answered",
            rounded(achieved),
            rounded(offered)
        ),
        Reason::RequestsLost(share, ref losses) => format!(
            "{} of the requests failed or got no reply{}",
            percent(share),
            in_brackets(losses)
        ),
        Reason::Silence(length) => {
            format!("the server answered nothing for at least {}", duration(length))
        }
        Reason::Away(length) => format!(
            "the server refused connections and answered nothing for {}, which the latencies leave out unless you set `reconnect`",
            duration(length)
        ),
        Reason::NotBack(count) => format!("{} did not come back", counted(count, "connection")),
        Reason::StormMetClient(busy) => format!(
            "the client was {} busy during the storm, so the server could have recovered sooner",
            percent(busy)
        ),
        Reason::Unrest(Unrest::Trend(factor, length)) => format!(
            "the server's speed kept {}, by {} in {}; if it settles later, raise `warmup`",
            if factor < 1.0 { "falling" } else { "rising" },
            percent((factor - 1.0).abs()),
            duration(length)
        ),
        Reason::Starved(count) => {
            format!("{} got no reply in the measured time", counted(count, "hot connection"))
        }
        Reason::RarePause(pause, window) => format!(
            "the server pauses for {}, too rarely for a window of {}",
            duration(pause),
            duration(window)
        ),
        Reason::Unrest(Unrest::Busy(share)) => format!(
            "a server used {} of a core between its turns; set `schedule = \"alone\"`",
            percent(share)
        ),
        Reason::Unrest(Unrest::Pauses(share)) => format!(
            "the server paused for {} of its turns; set `schedule = \"alone\"`",
            percent(share)
        ),
        Reason::FewArrivals(count, window) => format!(
            "a window of {} holds only {} requests at this rate",
            duration(window),
            rounded(count)
        ),
        Reason::NotInFlight(InFlight { implied, counted }, window) => format!(
            "Little's law fails in {}: throughput times mean latency is {}, but {} requests were in flight",
            duration(window),
            rounded(implied),
            rounded(counted)
        ),
        Reason::Oversubscribed { threads, cores } => format!(
            "the server was oversubscribed, with {} on {}",
            counted(threads as u64, "thread"),
            counted(cores as u64, "core")
        ),
        Reason::NeitherBusy(client, server) => format!(
            "the server was only {} busy and the client {}",
            percent(server),
            percent(client)
        ),
        Reason::PacketsDropped(count) => format!(
            "the kernel dropped {} during the batch; raise net.inet.ip.intr_queue_maxlen",
            counted(count, "packet")
        ),
        Reason::Stalled(length, window) => format!(
            "other programs or the hypervisor held the measurement up for {} in {}",
            duration(length),
            duration(window)
        ),
        Reason::Disturbed(noise) => format!(
            "steal took {} of a core and other processes {}",
            percent(noise.steal),
            percent(noise.others)
        ),
    }
}

fn in_brackets(losses: &Losses) -> String {
    let phrase = |(way, count): &(Metric, f64)| {
        let fate = match way {
            Metric::FailedStatus => "had a wrong status",
            Metric::FailedClosed => "cut off",
            Metric::FailedConnect => "could not connect",
            Metric::FailedMalformed => "malformed",
            Metric::TimedOut => "timed out",
            Metric::Unsent => "never sent",
            other => other.name(),
        };
        format!("{} {fate}", rounded(*count))
    };
    let phrases: Vec<String> = losses.iter().map(phrase).collect();
    if phrases.is_empty() { String::new() } else { format!(" ({})", phrases.join(", ")) }
}

#[cfg(test)]
mod tests {
    use hotcold_model::wire::activity::Throttling;

    use super::*;

    #[test]
    fn a_reason_gives_its_figures_and_a_second_one_follows_it() {
        let throttling = Throttling { quota_cores: 1.0, periods: 137, throttled_periods: 1 };
        let quota = explain(&[Reason::QuotaRanOut(throttling)]);
        assert_eq!(quota, "a cgroup's CPU quota of 1 core ran out in 1 of 137 periods");
        let lost =
            Reason::RequestsLost(0.5, vec![(Metric::TimedOut, 3.0), (Metric::Unfinished, 2.0)]);
        assert_eq!(
            explain(&[Reason::SharedCore, lost]),
            "the client and the server shared one core; also, 50% of the requests failed or got no reply (3 timed out, 2 unfinished)"
        );
    }
}
