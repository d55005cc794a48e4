//! Warnings about how a run was measured, where that differs from what was asked for.

use std::time::Duration;

use hotcold_analysis::manifest::{Isolation, METHOD, Manifest};
use hotcold_analysis::summary::PointSummary;
use hotcold_analysis::verdict::against_littles_law;
use hotcold_analysis::verdict::reason::InFlight;
use hotcold_experiment::metric::Metric;
use hotcold_experiment::parameter::Param;
use hotcold_model::cell::Cell;
use hotcold_model::choice::Wait;
use hotcold_model::{Problem, text};

/// How much longer than `duration` an outside load tool may measure before the run warns.
const OVERRUN: f64 = 1.15;

fn value(point: &PointSummary, metric: Metric) -> Option<f64> {
    point.estimate(metric).map(|estimate| estimate.value)
}

fn seconds(seconds: f64) -> String {
    text::duration(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

pub(super) fn about_isolation(manifest: &Manifest) -> impl Iterator<Item = Problem> {
    let alone = "It got one window of whole seconds in each trial. The machine's drift does not cancel in its ratios, so give it more `repetitions`.";
    manifest.isolated.iter().map(move |(server, why)| {
        let (cause, remedy) = match why {
            Isolation::Suspended => (
                "was suspended between its slices, because it is busy even without load".into(),
                "Its timers stood still meanwhile. Its CPU time includes that background work.",
            ),
            Isolation::BackgroundWork => {
                ("was measured alone, because it uses CPU time without load".into(), alone)
            }
            Isolation::RareWork(work) => {
                let work = text::duration(*work);
                (format!("was measured alone, because it was once busy for {work} without load"), alone)
            }
            Isolation::Pauses(pause) => {
                let pause = text::duration(*pause);
                (format!("was measured alone, because it paused for {pause} under load"), alone)
            }
            Isolation::EndsWhenSuspended => (
                "was measured alone, because it is busy even without load, and ended after it was suspended".into(),
                alone,
            ),
        };
        Problem::new(format!("{server} {cause}"), remedy)
    })
}

/// The points that were measured as their settings say. A lone server has its own warning.
fn taking_turns<'a>(
    manifest: &'a Manifest,
    summary: &'a [PointSummary],
) -> impl Iterator<Item = &'a PointSummary> {
    summary.iter().filter(|point| {
        let copied =
            manifest.experiment.baseline.get(&Param::Backend).filter(|_| point.is_control());
        let server = copied.cloned().unwrap_or_else(|| point.at.get(Param::Backend).to_string());
        manifest.isolated.get(&server).is_none_or(|why| *why == Isolation::Suspended)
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
        *point.at.get(Param::ClientWait) != Cell::Missing && manifest.method >= METHOD;
    Some(if is_own_client {
        let place = point.at.phrase(&manifest.experiment.keys());
        Problem::new(
            format!("at {place} the window was lengthened to {lengths}"),
            "A window has to hold four round trips, and ends on a reply.",
        )
    } else {
        Problem::new(
            format!("{} measured for {lengths}", point.at.get(Param::Generator)),
            "ab and wrk take whole seconds: set `duration` to such.",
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
        "A slice has to hold four round trips, and an eighth of the time that its pool takes to warm up.",
    ))
}

pub(super) fn about_client_wait(manifest: &Manifest) -> Option<Problem> {
    let experiment = &manifest.experiment;
    let is_used =
        |wait: Wait| experiment.points.iter().any(|at| *at.get(Param::ClientWait) == wait.into());
    let is_swept = experiment.swept.contains(&Param::ClientWait);
    (!is_swept && is_used(Wait::Spin) && is_used(Wait::Sleep)).then(|| {
        Problem::new(
            "the clients spun at some points, and slept where they had too few cores",
            "A server pays for waking a client. To treat all points alike, add `--set client_wait=sleep`.",
        )
    })
}

/// The first method had no verdict for a trial that fails Little's law.
pub(super) fn about_first_method(manifest: &Manifest, summary: &[PointSummary]) -> Vec<Problem> {
    if manifest.method >= METHOD {
        return Vec::new();
    }
    let remedy = "Run it again with this release.";
    let general = Problem::new(
        "this run was measured by an earlier method, which can miss the steady state: with many rigs, and with servers that pause or are busy without load",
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
