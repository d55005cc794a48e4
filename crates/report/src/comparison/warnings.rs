//! What a comparison could not match or trust, each with its remedy.

use hotcold_analysis::comparison::{Comparison, Decision, Doubt, Flaw, Obstacle};
use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::parameter::Param;
use hotcold_measurement::verdict::Verdict;
use hotcold_model::Problem;
use hotcold_model::text::{counted, listed};

use super::{change_with_interval, named};
use crate::{estimate, verdict, warning};

const ALTERNATE: &str =
    "Run each side two or more times, alternating, with one `--label` for each side.";

/// The most obstacles of one kind that are listed.
const LISTED: usize = 3;

/// Every warning about a comparison, the most serious first.
pub fn warnings(comparison: &Comparison) -> Vec<Problem> {
    let mut warnings = Vec::from_iter(comparison.is_emulated.then(warning::emulated));
    warnings.extend(about_programs(comparison));
    let kind = |obstacle: &&Obstacle| (obstacle.side, obstacle.flaw.name());
    for alike in hotcold_model::group::in_order(&comparison.obstacles, kind) {
        warnings.extend(alike.iter().take(LISTED).map(|it| about_obstacle(comparison, it)));
        if let Some(last) = warnings.last_mut().filter(|_| alike.len() > LISTED) {
            last.cause += &format!(", and there are {} more like it", alike.len() - LISTED);
        }
    }
    warnings.extend(about_doubts(comparison));
    warnings.extend(about_baseline(comparison));
    let paced = named(
        comparison.changes.iter().filter(|it| it.is_paced).map(|it| &it.at),
        &comparison.keys,
    );
    warnings.extend((!paced.is_empty()).then(|| {
        Problem::new(
            format!("both sides met the offered rate, so throughput cannot show a slower server at: {paced}"),
            "Compare with `--metric server_cpu_us_per_request`, or measure without a `rate`.",
        )
    }));
    warnings.extend(about_points(comparison));
    warnings
}

/// What is in doubt, and how to settle it.
pub fn about_obstacle(comparison: &Comparison, Obstacle { side, flaw }: &Obstacle) -> Problem {
    let (name, keys) = (&comparison.sides[*side], &comparison.keys);
    match flaw {
        Flaw::Gap(gap) => {
            let Problem { cause, remedy, .. } = warning::about_gap(gap, keys);
            Problem::new(format!("in {name}, {cause}"), remedy)
        }
        Flaw::Skipped { name: program, why } => Problem::new(
            format!("{name} asked for {program} and did not measure it: {why}"),
            format!(
                "Make {program} available, or take it out of the experiment, and run that side again."
            ),
        ),
        Flaw::Machine => Problem::new(
            format!(
                "{name} ran on another processor than {}, which alone can move any point",
                comparison.sides[0]
            ),
            "Measure every side on one machine.",
        ),
        Flaw::ControlMoved { at, ratio } => Problem::new(
            format!(
                "in {name}, two identical servers differ: {} is at {}, so any point may be off by as much",
                at.phrase(keys),
                estimate::ratio_with_interval(*ratio)
            ),
            "Run that side again, on a quieter machine or with more `repetitions`.",
        ),
        Flaw::BaselineFell { at, fall } if fall.ratio() >= 1.0 - comparison.threshold => {
            Problem::new(
                format!(
                    "in {name}, the baseline may have become slower at {}, hidden by a difference in the machine's load or speed",
                    at.phrase(keys)
                ),
                format!("Stop other programs. {ALTERNATE}"),
            )
        }
        Flaw::BaselineFell { at, fall } => Problem::new(
            format!(
                "in {name}, the baseline's own throughput changed by {} at {}, and ratios cannot tell whether that is drift or a loss",
                change_with_interval(*fall),
                at.phrase(keys)
            ),
            ALTERNATE,
        ),
    }
}

fn about_programs(comparison: &Comparison) -> Option<Problem> {
    let methods = listed(&Vec::from_iter(comparison.methods.iter().map(u32::to_string)));
    let cause = match () {
        () if comparison.mixes_schedules => {
            let cause = "only some runs were duets, so the changes may be the schedule's doing";
            return Some(Problem::new(cause, "Measure every side with one `schedule`."));
        }
        () if comparison.mixes_methods() => {
            format!("the method differs between the runs ({methods})")
        }
        () if comparison.mixes_builds => "only some runs were measured by a debug build".into(),
        () if comparison.mixes_sources => {
            "the runs were measured by different versions of hotcold".into()
        }
        () => return None,
    };
    Some(Problem::new(
        cause + ", so the changes may be its doing",
        "Measure every side with one build of hotcold.",
    ))
}

fn about_doubts(comparison: &Comparison) -> impl Iterator<Item = Problem> {
    let metric = comparison.metric;
    let explained = [
        (
            Doubt::Accounting,
            format!("only some of the kernels leave interrupts out of a process's CPU time, so {metric} means something else on each side"),
            "Compare `requests_per_s`, or build every kernel with the same CONFIG_IRQ_TIME_ACCOUNTING.",
        ),
        (
            Doubt::Yardstick,
            "the machine's speed on one side lies outside all that the other side saw, so the kernel itself may have moved a yardstick".into(),
            ALTERNATE,
        ),
        (
            Doubt::Load,
            "other processes took more of the cores on one side, which could explain the result".into(),
            "Stop other programs, and run that side again.",
        ),
        (
            Doubt::Drift,
            format!("{metric} cannot decide between these single runs, which differ by the machine's drift"),
            ALTERNATE,
        ),
    ];
    let applies = |doubt: Doubt| comparison.changes.iter().any(|it| it.doubt == Some(doubt));
    let lacks_cost = comparison
        .changes
        .iter()
        .any(|it| !it.metric.is_stored() && it.doubt == Some(Doubt::NoValue));
    let about_cost = (
        Doubt::NoValue,
        "a run does not show what an idle connection costs".into(),
        "Measure two or more pools with `hot = 0`, as in `--set connections=2000,8000`.",
    );
    explained
        .into_iter()
        .chain(lacks_cost.then_some(about_cost))
        .filter(move |it| applies(it.0))
        .map(|(_, cause, remedy)| Problem::new(cause, remedy))
}

fn about_baseline(comparison: &Comparison) -> Vec<Problem> {
    let (mut warnings, baseline) = (Vec::new(), &comparison.baseline);
    if !comparison.suspect_baselines.is_empty() {
        let settings = Some(named(comparison.suspect_baselines.iter(), &comparison.keys[1..]))
            .filter(|settings| !settings.is_empty());
        let place = settings.map_or_else(String::new, |settings| format!(" (at {settings})"));
        let cause = format!(
            "ratios moved up together{place}, as they would if the baseline, {baseline}, had become slower"
        );
        warnings.push(Problem::new(cause, ALTERNATE));
    }
    if comparison.all_lost > 0 {
        let cause = format!(
            "all ratios moved down together, as they would if the baseline, {baseline}, had become faster"
        );
        warnings.push(Problem::new(cause, ALTERNATE));
    }
    let is_unjudged = |outcome| matches!(outcome, Decision::Baseline | Decision::Control);
    if comparison.changes.iter().all(|change| is_unjudged(change.outcome)) {
        warnings.push(Problem::new(
            "there is no ratio to judge",
            format!("Measure a second backend beside it. Or: {ALTERNATE}"),
        ));
    }
    warnings
}

/// The points with a verdict, and those that only one side has.
fn about_points(comparison: &Comparison) -> Vec<Problem> {
    let mut warnings = Vec::new();
    for verdict in Verdict::ALL.iter().filter(|verdict| **verdict != Verdict::Ok) {
        let points = named(
            comparison
                .changes
                .iter()
                .filter(|change| change.verdict == *verdict)
                .map(|change| &change.at),
            &comparison.keys,
        );
        warnings.extend((!points.is_empty()).then(|| {
            Problem::new(format!("trials are {verdict} at: {points}"), verdict::remedy(*verdict))
        }));
    }
    for side in &comparison.sides {
        let alone =
            || comparison.unmatched.iter().filter(|(name, _)| name == side).map(|(_, at)| at);
        let Some(first) = alone().next() else { continue };
        let like = &comparison.changes[0].at;
        // `cold` would only repeat what `hot` and `connections` say.
        let is_telling = |key: &Param| {
            !key.is_of_method() && *key != Param::Cold && !comparison.keys.contains(key)
        };
        let free = Coordinates::params([first, like]).into_iter().filter(|key| key.is_named());
        let differing =
            Param::settable().chain(free).filter(|key| first.get(*key) != like.get(*key));
        let keys: Vec<Param> =
            comparison.keys.iter().copied().chain(differing.filter(is_telling)).collect();
        let cause = format!(
            "{} of {side} could not be matched: {}",
            counted(alone().count() as u64, "point"),
            named(alone(), &keys)
        );
        warnings.push(Problem::new(
            cause,
            format!("Run the same experiment for {}.", listed(&comparison.sides)),
        ));
    }
    warnings
}
