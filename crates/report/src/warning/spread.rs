//! Warnings about runs that are spread over several workers or hosts.

use hotcold_analysis::manifest::Manifest;
use hotcold_analysis::summary::PointSummary;
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::Metric;
use hotcold_measurement::verdict::{SATURATED, Verdict};
use hotcold_model::Problem;
use hotcold_model::text::{self, bit_rate, counted};

/// How far apart the clients' windows may open before the run warns, as a share of a slice.
const WINDOW_SKEW: f64 = 0.25;

/// A link counts as full at this share of its bulk transfer rate. The share is below 1 because
/// small replies have more framing overhead.
const LINK_FULL: f64 = 0.80;

fn value(point: &PointSummary, metric: Metric) -> Option<f64> {
    point.estimate(metric).map(|estimate| estimate.value)
}

/// Warns if the network limited the throughput, if several hosts are really one machine, or if the
/// client workers do not divide evenly among their hosts.
pub(super) fn about_link(manifest: &Manifest, summary: &[PointSummary]) -> Vec<Problem> {
    let members = || manifest.hosts.iter().filter_map(|host| host.cluster.as_ref());
    let place = |point: &PointSummary| point.at.phrase(&manifest.experiment.keys());
    let had_time = |point: &&PointSummary| {
        let cores = value(point, Metric::ServerCores).unwrap_or(1.0);
        matches!(point.verdict(Metric::RequestsPerS), Verdict::LatencyBound | Verdict::Overloaded)
            && value(point, Metric::ServerCpu).is_some_and(|cpu| cpu < cores * SATURATED)
    };
    let waiting = || summary.iter().filter(had_time);

    let bulk = members().find_map(|member| member.link_bytes_per_s).map(|bytes| bytes as f64);
    let full = waiting().find_map(|point| {
        let (carried, bulk) = (value(point, Metric::BytesPerS)?, bulk?);
        let cause = format!(
            "the link is the limit: {} transferred {}, and a bulk transfer reaches {}",
            place(point),
            bit_rate(carried),
            bit_rate(bulk)
        );
        (carried >= bulk * LINK_FULL).then(|| {
            Problem::new(cause, "Lower `response_bytes`, add `work`, or use a faster network.")
        })
    });
    let trip_us =
        members().filter_map(|member| member.round_trip_ns).min().map(|ns| ns as f64 / 1e3);
    let long = waiting().filter(|point| value(point, Metric::OfferedPerS).is_none()).find_map(|point| {
        let (latency_us, trip_us) = (value(point, Metric::LatencyP50Us)?, trip_us?);
        let [latency, trip] = [latency_us, trip_us].map(|us| text::seconds(us / 1e6));
        let cause = format!("the link is the limit: at {} a request takes {latency}, of which the round trip is {trip}", place(point));
        (trip_us >= latency_us / 2.0).then(|| Problem::new(cause, "Raise `hot` or `pipeline`, or use hosts that are closer."))
    });
    let first = members().find_map(|member| member.same_machine_as.as_ref());
    let twins = first.map(|first| {
        let alike = members().filter(|member| {
            member.name == *first || member.same_machine_as.as_ref() == Some(first)
        });
        let names = text::listed(&alike.map(|member| member.name.clone()).collect::<Vec<_>>());
        Problem::new(
            format!("{names} are one machine, so they share its cores and no real link joins them"),
            "",
        )
    });
    let hosts = members().filter(|member| member.round_trip_ns.is_some()).count() as u64;
    let uneven = manifest.experiment.points.iter().find_map(|at| {
        let clients = at.get(Param::ClientWorkers).number()? as u64;
        let cause = format!(
            "{} cannot be spread evenly over {hosts} client hosts",
            counted(clients, "client worker")
        );
        (hosts > 1 && !clients.is_multiple_of(hosts)).then(|| {
            Problem::new(
                cause,
                "The first hosts get more of the connections, and the last may get none.",
            )
        })
    });
    [full, long, twins, uneven].into_iter().flatten().collect()
}

pub(super) fn about_workers(manifest: &Manifest, summary: &[PointSummary]) -> Vec<Problem> {
    let crowded = summary.iter().find_map(|point| {
        let (workers, cores) =
            (point.at.get(Param::ServerWorkers).number()?, value(point, Metric::ServerCores)?);
        let cause = format!(
            "{} shared {}",
            counted(workers as u64, "server worker"),
            counted(cores as u64, "core")
        );
        let remedy = "The figures include context switches between the workers, and the time that \
             each waits for a core. Use a machine with more cores, or a higher descriptor limit \
             and fewer workers.";
        (workers > cores).then(|| Problem::new(cause, remedy))
    });
    let skewed = summary.iter().find_map(|point| {
        let (skew_s, slice_s) = (
            value(point, Metric::WindowSkewUs)? / 1e6,
            value(point, Metric::MeasuredS)? / value(point, Metric::Slices)?,
        );
        let [skew, slice] = [skew_s, slice_s].map(text::seconds);
        let place = point.at.phrase(&manifest.experiment.keys());
        let cause =
            format!("at {place} the clients' windows of {slice} may have opened {skew} apart");
        (skew_s > slice_s * WINDOW_SKEW).then(|| Problem::new(cause, "Set a longer `slice`."))
    });
    crowded.into_iter().chain(skewed).collect()
}
