//! Estimates how long measuring takes, for the progress bar and `--dry-run`.

use std::time::Duration;

use hotcold_analysis::search::USUAL_PROBES;
use hotcold_experiment::file::Experiment;
use hotcold_experiment::plan::{Plan, Planned};
use hotcold_model::choice::{Delivery, Rate};
use hotcold_model::wire::host::Host;

use crate::batch::Batch;
use crate::need::RUNTIMES;
use crate::slices::{self, Pace};
use crate::{aside, isolation};

/// The time for a request apart from its `work`, on a real processor and on an emulated one.
const REQUEST: Duration = Duration::from_micros(13);
const EMULATED_REQUEST: Duration = Duration::from_micros(250);

const HANDSHAKE: Duration = Duration::from_millis(1);

/// Starting and stopping a server that is not built in.
const EXTERNAL_START: Duration = Duration::from_millis(400);
/// Reading the CPU time of such a server's processes, before and after each turn.
const EXTERNAL_TURN: Duration = Duration::from_millis(50);

/// Opening a connection, verifying it twice and closing it take as long as this many requests.
const REQUESTS_TO_HOLD: u32 = 6;
/// So does a connection that serves a single request.
const REQUESTS_TO_RECONNECT: u32 = 4;

/// What each idle connection adds to a call of select or poll, as a share of a request: first while
/// the pool fits the processor's caches, and then from [`UNCACHED_POOL`] connections on.
const SCAN_SHARES: (f64, f64) = (0.015, 0.05);
const UNCACHED_POOL: f64 = 10_000.0;

/// Opening and verifying a pool make select and poll scan it about this often.
const SCANS_TO_HOLD: u32 = 60;

/// The time that a point's server takes for a plain request, if a built-in one takes `bare`.
fn plain_request(planned: &Planned, bare: Duration) -> Duration {
    match &*planned.server {
        _ if planned.built_in => bare,
        server if RUNTIMES.contains(&server) => bare * 4,
        server if server.starts_with("apache") => bare * 6,
        _ => bare * 3 / 2,
    }
}

/// The time that one wait takes to scan the pool, if it does.
fn scan(planned: &Planned, bare: Duration) -> Duration {
    let (pool, (cached, uncached)) = (f64::from(planned.point.connections()), SCAN_SHARES);
    let share = cached + (uncached - cached) * (pool / UNCACHED_POOL).min(1.0).powi(2);
    let scans = matches!(&*planned.server, "select" | "poll" | "lighttpd-poll");
    bare.mul_f64(if scans { pool * share } else { 0.0 })
}

/// How long a hot slot takes for one exchange.
fn exchange(planned: &Planned, bare: Duration) -> Duration {
    let point = &planned.point;
    let copies =
        if point.delivery() == Some(Delivery::Broadcast) { point.connections() } else { 1 };
    let reconnecting =
        point.requests_per_connection.map(|count| bare * REQUESTS_TO_RECONNECT / count);
    let request = plain_request(planned, bare) * copies
        + point.work.unwrap_or_default()
        + reconnecting.unwrap_or_default();
    let hot = f64::from(point.hot_count());
    // At a rate that the server can meet, the queue is short however many connections are hot.
    let in_flight = match point.rate {
        Some(Rate::PerSecond(rate)) => hot.min(1.0 / (1.0 - rate * request.as_secs_f64()).max(0.0)),
        _ => hot,
    };
    request.mul_f64(in_flight) + scan(planned, bare)
}

/// The time to start a rig, to open its pool, to verify that twice, and to close it.
fn rig(planned: &Planned, bare: Duration) -> Duration {
    let point = &planned.point;
    let start = bare * 1000 + EXTERNAL_START * u32::from(!planned.built_in);
    let each = plain_request(planned, bare) * REQUESTS_TO_HOLD
        + point.work.unwrap_or_default() * 2
        + HANDSHAKE * u32::from(point.tls);
    let pacing = point.connect_rate.map(|rate| f64::from(point.connections()) / rate);
    let verifications = if point.delivery().is_some() { 1.0 } else { 2.0 };
    start
        + Duration::from_secs_f64(pacing.unwrap_or(0.0) * verifications)
        + each * point.connections()
        + scan(planned, bare) * SCANS_TO_HOLD
}

/// The expected time for one batch, with this host as the server.
pub fn batch(experiment: &Experiment, plan: &Plan, batch: &Batch, host: &Host) -> Duration {
    let settings = &experiment.settings;
    let bare = if host.guest.as_ref().is_some_and(|guest| guest.emulated) {
        EMULATED_REQUEST
    } else {
        REQUEST
    };
    let (rigs, counts_wakeups) = (batch.rigs(plan), aside::counts_wakeups(plan));
    let points_on_rig = (batch.points().count() / rigs.len()) as u32;
    let pace = |index: &usize| {
        let planned = &plan.points[*index];
        Pace { point: &planned.point, exchange: exchange(planned, bare), points_on_rig }
    };
    let trial = |index: &usize, group: &[usize]| {
        let (planned, paces) = (&plan.points[*index], || group.iter().map(pace));
        let (pace, is_whole) = (pace(index), slices::is_one_piece(planned));
        let exchange = pace.exchange;
        // The slowest point of a group decides how many slices all of them get.
        let turns = if is_whole { 1 } else { slices::count(settings, paces()) };
        let in_a_row = if turns > 1 && planned.built_in {
            slices::in_a_row(settings, turns, paces())
        } else {
            1
        };
        let is_tool = aside::takes_whole_seconds(experiment, planned);
        let is_alone = planned.point.measures_cold();
        let duration = if is_tool || is_alone {
            Duration::from_secs_f64(settings.duration.as_secs_f64().ceil())
        } else {
            pace.window(settings.duration, 1)
        };
        // A slice settles for about four exchanges and drains for two more. Several clients take
        // another two to agree on a window.
        let agreeing = exchange * if planned.point.clients() > 1 { 2 } else { 0 };
        let (settling, draining) = (exchange * 9 / 2, exchange * 2 + agreeing + bare * 200);
        let warmed = settling.max(pace.warming() / points_on_rig) + draining;
        let each = warmed
            + (settling + draining) * (in_a_row - 1)
            + EXTERNAL_TURN * u32::from(!planned.built_in);
        let warmup = settings.warmup.max(isolation::MEAN_SURVEY * u32::from(is_alone));
        let probes = if planned.point.rate == Some(Rate::Max) { USUAL_PROBES } else { 1 };
        let measuring = (warmup + duration + warmed + each.saturating_mul(turns)) * probes;
        let warming = pace.warming() / points_on_rig;
        let available = measuring.mul_f64(aside::PROFILE_SHARE).saturating_sub(warming);
        let lengths = [
            aside::profile_length(available, duration),
            aside::COUNTING,
            duration / aside::WAKEUP_DIVISOR,
        ];
        let [profiling, counting, waking] = lengths
            .map(|it| warming + if is_tool { aside::filling_seconds(warming, it) } else { it });
        let weighing =
            if planned.external { duration.min(aside::TOOL_WEIGHING) } else { settling + draining };
        measuring
            + weighing
            + waking * u32::from(counts_wakeups && planned.point.server_wait.is_some())
            + profiling * u32::from(host.profiling.is_some())
            + counting * u32::from(host.has_counters)
    };
    let trials: Duration = batch
        .groups
        .iter()
        .flat_map(|it| it.points.iter().map(|index| trial(index, &it.points)))
        .sum();
    trials + rigs.into_iter().map(|planned| rig(planned, bare)).sum()
}

/// The time that a guest takes to boot, which it does for each repetition.
pub fn boot(host: &Host) -> Duration {
    Duration::from_millis(host.guest.as_ref().map_or(0, |guest| guest.boot_ms))
}
