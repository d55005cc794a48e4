//! Warnings about how a run was measured, where that differs from what was asked for.

use hotcold_analysis::manifest::{Isolation, Manifest, first_method};
use hotcold_analysis::summary::PointSummary;
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::Metric;
use hotcold_measurement::verdict::against_littles_law;
use hotcold_measurement::verdict::reason::InFlight;
use hotcold_model::cell::Cell;
use hotcold_model::choice::Wait;
use hotcold_model::{Problem, text};

/// The factor by which a window may exceed `duration` before the run warns.
const OVERRUN: f64 = 1.15;

fn value(point: &PointSummary, metric: Metric) -> Option<f64> {
    point.estimate(metric).map(|estimate| estimate.value)
}

use hotcold_model::text::seconds;

pub(super) fn about_isolation(manifest: &Manifest) -> impl Iterator<Item = Problem> {
    let alone = "Each trial measured this server in a single window of whole seconds. Drift in the \
         machine's speed does not cancel in its ratios, so raise `repetitions`.";
    manifest.isolated.iter().map(move |(server, why)| {
        let (cause, remedy) = match why {
            Isolation::Suspended => (
                "was suspended between its slices, because it is busy even without load".into(),
                "The server's timers did not run while it was suspended. Its CPU time includes its \
                 background work.",
            ),
            Isolation::BackgroundWork => {
                ("was measured alone, because it uses CPU time without load".into(), alone)
            }
            Isolation::RareWork(work) => {
                let work = text::duration(*work);
                (
                    format!("was measured alone, because it was once busy for {work} without load"),
                    alone,
                )
            }
            Isolation::Pauses(pause) => {
                let pause = text::duration(*pause);
                (format!("was measured alone, because it paused for {pause} under load"), alone)
            }
            Isolation::Timer(period) => (
                format!("was measured alone, because it has work that repeats every {}", text::duration(*period)),
                "Each trial measured this server over whole periods. Drift in the machine's speed does \
                 not cancel in its ratios, so raise `repetitions`.",
            ),
            Isolation::Trend => ("was measured alone, because its speed kept changing".into(), alone),
            Isolation::Growth => ("was measured alone, because its memory kept growing".into(), alone),
            Isolation::EndsWhenSuspended => (
                "was measured alone, because it is busy even without load, and exited after it \
                 was suspended"
                    .into(),
                alone,
            ),
        };
        Problem::new(format!("{server} {cause}"), remedy)
    })
}

/// The points whose servers took turns with the others. A server that was measured alone has its
/// own warning, and one whose cold connections are part of the load always is.
fn taking_turns<'a>(
    manifest: &'a Manifest,
    summary: &'a [PointSummary],
) -> impl Iterator<Item = &'a PointSummary> {
    summary.iter().filter(|point| {
        !manifest.is_alone(&manifest.experiment.server_of(&point.at)) && !point.measures_cold()
    })
}

pub(super) fn about_duration(manifest: &Manifest, summary: &[PointSummary]) -> Option<Problem> {
    let asked = manifest.experiment.settings.duration;
    let whole = taking_turns(manifest, summary)
        .filter(|it| value(it, Metric::Slices).is_none_or(|n| n == 1.0));
    let (point, measured_s) = whole
        .filter_map(|point| Some((point, value(point, Metric::MeasuredS)?)))
        .max_by(|a, b| a.1.total_cmp(&b.1))
        .filter(|(_, measured_s)| *measured_s > asked.as_secs_f64() * OVERRUN)?;
    let lengths = format!("{}, not {}", seconds(measured_s), text::duration(asked));
    let is_own_client =
        *point.at.get(Param::ClientWait) != Cell::Missing && manifest.method > first_method();
    Some(if is_own_client {
        let place = point.at.phrase(&manifest.experiment.keys());
        Problem::new(
            format!("at {place} the window was lengthened to {lengths}"),
            "A window must last at least four round trips, and can only end on a reply.",
        )
    } else {
        Problem::new(
            format!("{} measured for {lengths}", point.at.get(Param::Generator)),
            "ab and wrk can only run for whole seconds. Set `duration` to a whole number of \
             seconds.",
        )
    })
}

pub(super) fn about_slices(manifest: &Manifest, summary: &[PointSummary]) -> Option<Problem> {
    let settings = &manifest.experiment.settings;
    let asked = settings.duration.div_duration_f64(settings.slice?).round();
    let closed =
        taking_turns(manifest, summary).filter(|it| *it.at.get(Param::Rate) == Cell::Missing);
    let (point, slices) = closed
        .filter_map(|point| Some((point, value(point, Metric::Slices)?)))
        .min_by(|a, b| a.1.total_cmp(&b.1))
        .filter(|(_, slices)| *slices < asked)?;
    Some(Problem::new(
        format!(
            "at {} the slices were lengthened to {}, not {}",
            point.at.phrase(&manifest.experiment.keys()),
            seconds(value(point, Metric::MeasuredS)? / slices),
            text::duration(settings.slice?)
        ),
        "A slice must last at least four round trips, and at least an eighth of its pool's warm-up \
         time.",
    ))
}

pub(super) fn about_client_wait(manifest: &Manifest) -> Option<Problem> {
    let experiment = &manifest.experiment;
    let is_used =
        |wait: Wait| experiment.points.iter().any(|at| *at.get(Param::ClientWait) == wait.into());
    let is_swept = experiment.swept.contains(&Param::ClientWait);
    (!is_swept && is_used(Wait::Spin) && is_used(Wait::Sleep)).then(|| {
        Problem::new(
            "the clients busy-waited at some points, but slept at points where they had too few \
             cores",
            "Waking a sleeping client costs the server time. To treat all points alike, add `--set \
             client_wait=sleep`.",
        )
    })
}

/// Warns about a run that was measured by method 1. That method had no verdict for a trial that
/// fails Little's law, so the law is checked here.
pub(super) fn about_first_method(manifest: &Manifest, summary: &[PointSummary]) -> Vec<Problem> {
    if manifest.method > first_method() {
        return Vec::new();
    }
    let remedy = "Run it again with this release.";
    let general = Problem::new(
        "this run was measured by an earlier method, which can miss the steady state when there \
         are many rigs, or when servers pause or are busy without load",
        remedy,
    );
    let failing = summary.iter().find_map(|point| {
        let InFlight { implied, counted } = against_littles_law(|metric| value(point, metric))?;
        let (place, error) =
            (point.at.phrase(&manifest.experiment.keys()), implied / counted - 1.0);
        let cause = format!("at {place} Little's law fails by {:.0}%", error.abs() * 100.0);
        Some(Problem::new(cause, remedy))
    });
    [general].into_iter().chain(failing).collect()
}
