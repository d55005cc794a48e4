//! A comparison as people read it.

mod answer;
pub mod differences;
pub mod figure;
mod table;
mod warnings;

pub use answer::{Remedy, finding, remedy, scope};
use hotcold_analysis::comparison::Incomparable;
use hotcold_analysis::contrast::Contrast;
use hotcold_analysis::manifest::Manifest;
use hotcold_analysis::summary::Run;
use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::parameter::Param;
use hotcold_model::cell::Cell;
use hotcold_model::wire::host::Host;
use hotcold_model::{Problem, text};
pub use table::{about_drift, heading, subject, table};
pub use warnings::{about_obstacle, warnings};

use crate::typeset::Rounded;

/// The most points that a note names.
const NAMED: usize = 6;

fn signed(ratio: f64) -> String {
    let percent = (ratio - 1.0) * 100.0;
    if percent.abs() < 99.95 { format!("{percent:+.1}") } else { format!("{percent:+.0}") }
}

/// The change in percent, with its interval: `-7.2% (-9.0 to -5.4)`.
pub fn change_with_interval(contrast: Contrast) -> String {
    let rounded = Rounded::of_change(contrast.estimate().map(|ratio| (ratio - 1.0) * 100.0));
    format!("{}%{}", rounded.value(), rounded.range())
}

fn named<'a>(points: impl Iterator<Item = &'a Coordinates>, keys: &[Param]) -> String {
    // The costs of an idle pool are for all its sizes.
    let name = |at: &Coordinates| {
        let applies = |key: &Param| {
            !key.describes_pool() || at.get(*key).number().is_some() || *key == Param::Hot
        };
        at.phrase(&Vec::from_iter(keys.iter().copied().filter(applies)))
    };
    let mut names = hotcold_model::group::distinct(points.map(name));
    let more = names.split_off(names.len().min(NAMED)).len();
    names.extend((more > 0).then(|| format!("{} more", text::grouped(more as u64))));
    names.join("; ")
}

/// Why two runs cannot be compared, and what to do about it.
pub fn refusal(why: Incomparable) -> Problem {
    match why {
        Incomparable::SingleRun(side) => Problem::new(
            format!("{side} has one run, where other sides have several"),
            "run it again with the same `--label`, or compare it by itself",
        ),
        Incomparable::CountsAndTimes => Problem::new(
            "some of the runs counted instructions, and others measured time",
            "run every side with the same `guest_accelerator`",
        ),
        Incomparable::NotCounted(metric) => metric.not_counted(),
        Incomparable::NoDirection(metric) => metric.cannot_judge(),
        Incomparable::Baselines([first, second]) => Problem::new(
            format!("the runs have different baselines, {first} and {second}"),
            "run both with the same `baseline`",
        ),
        Incomparable::NoCommonPoint(sides) => {
            let [(ours, our_point), (theirs, their_point)] = *sides;
            let differs = |key: &Param| {
                let [ours, theirs] = [&our_point, &their_point].map(|at| at.get(*key));
                // If the backends differ, so do the parameters that only some backends have.
                let is_implied =
                    key.is_of_some_servers() && [ours, theirs].contains(&&Cell::Missing);
                key.is_workload() && ours != theirs && !is_implied
            };
            let differing: Vec<Param> = Coordinates::params([&our_point, &their_point])
                .into_iter()
                .filter(differs)
                .collect();
            let [first, second] = [our_point, their_point].map(|at| at.phrase(&differing));
            Problem::new(
                format!(
                    "{ours} and {theirs} have no point in common: one begins with {first}, the other with {second}"
                ),
                "compare runs of the same experiment, with the same `--set`",
            )
        }
    }
}

/// Each guest as a run of its own, with its name.
pub fn guests(run: &Run) -> Vec<(String, Run)> {
    let named =
        |(_, alone): (u32, Run)| (guest_name(&run.manifest, &alone.manifest.hosts[0]), alone);
    run.by_guest().into_iter().map(named).collect()
}

/// A run's baselines and its other points as two runs, with their names.
pub fn against_baseline(run: &Run) -> [(String, Run); 2] {
    let ([baselines, points], experiment) = (run.by_baseline(), &run.manifest.experiment);
    let keys = Vec::from_iter(experiment.baseline.keys().copied());
    let names = points.summary.iter().filter(|it| !it.is_control()).map(|it| it.at.phrase(&keys));
    let name = text::listed_at_most(&hotcold_model::group::distinct(names), NAMED);
    [(experiment.baseline_phrase.clone(), baselines), (name, points)]
}

/// A guest's kernel and options, and its number if those are not unique.
pub fn guest_name(manifest: &Manifest, host: &Host) -> String {
    let name = host.kernel_and_options();
    match manifest.hosts.iter().filter(|other| other.kernel_and_options() == name).count() {
        1 => name,
        _ => format!("{name} ({})", host.name().unwrap_or_default()),
    }
}
