//! A comparison's answer: one sentence that can stand alone, and what would decide an open one.

use hotcold_analysis::comparison::{Change, Comparison, Decision, Doubt, Flaw, Scope, Step};
use hotcold_analysis::contrast::Contrast;
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::Metric;
use hotcold_model::text::{self, counted, listed};
use hotcold_plot::labels;

use super::{about_obstacle, change_with_interval, signed};

/// The answer, followed by what limits it.
pub fn finding(comparison: &Comparison) -> String {
    let faster = (comparison.all_lost > 0 && comparison.outcome() == Decision::Regression)
        .then(|| format!("{} may instead have become faster.", comparison.baseline));
    let unmatched = (!comparison.unmatched.is_empty()).then(|| {
        format!("{} could not be compared.", counted(comparison.unmatched.len() as u64, "point"))
    });
    let counted = comparison.is_counted.then(|| format!("{}.", labels::COUNTED));
    let emulated = comparison.is_emulated.then(|| labels::EMULATED.to_owned());
    Vec::from_iter(
        [step(comparison), Some(answer(comparison)), faster, unmatched, emulated, counted]
            .into_iter()
            .flatten(),
    )
    .join(" ")
}

/// Where in a series of runs a change came.
fn step(comparison: &Comparison) -> Option<String> {
    let left_out = match comparison.unsearched {
        0 => String::new(),
        count => format!(
            " The search left out {} that some run lacks or did not measure soundly.",
            counted(count as u64, "point")
        ),
    };
    let found = match &comparison.step {
        Some(step) => placed(comparison, step)?,
        None if !comparison.is_series() => return None,
        None => format!(
            "No step of {} or more was found among these {} sides.",
            text::percent(comparison.threshold),
            comparison.sides.len()
        ),
    };
    Some(format!("{found}{left_out} Each side is also compared with the first."))
}

/// What a step applies to, as words that follow its metric.
pub fn scope(comparison: &Comparison, step: &Step) -> String {
    match &step.scope {
        Scope::All => "over all points".into(),
        Scope::Backend(name) => format!("of {name}"),
        Scope::Point(at) => format!("at {}", at.phrase(&comparison.keys)),
    }
}

fn placed(comparison: &Comparison, step: &Step) -> Option<String> {
    let (low, high) = step.ratio.interval?;
    let [change, low, high] = [step.ratio.value, low, high].map(signed);
    let [before, after] = [step.side - 1, step.side].map(|side| &comparison.sides[side]);
    let remark = match step.metric.is_relative() {
        true => {
            format!(" That is a ratio to {}, which may have moved instead.", comparison.baseline)
        }
        false if step.is_adjusted => " That is adjusted for the machine's drift.".into(),
        false => String::new(),
    };
    Some(format!(
        "A change came between {before} and {after}: {} {} moved by {change}% ({low} to {high}), with the runs on each \
         side pooled and the search allowed for.{remark}",
        step.metric,
        scope(comparison, step),
    ))
}

fn answer(comparison: &Comparison) -> String {
    let with =
        |outcome: Decision| comparison.changes.iter().filter(move |it| it.outcome == outcome);
    let judged = || {
        let is_judged =
            |it: &&Change| !matches!(it.outcome, Decision::Baseline | Decision::Control);
        comparison.changes.iter().filter(is_judged)
    };
    let place = |outcome: Decision| match (with(outcome).count(), judged().count() as u64) {
        (_, 1) => String::new(),
        (count, all) => format!(" at {count} of {}", counted(all, "point")),
    };
    let loss = format!("a loss of {}", text::percent(comparison.threshold));
    let sign = |change: &Change| if change.is_less_better() { -1.0 } else { 1.0 };
    let gain = |change: &Change| change.deciding().map(|it| sign(change) * it.ratio().ln());
    let by_gain = |a: &&Change, b: &&Change| {
        gain(a).unwrap_or(f64::MAX).total_cmp(&gain(b).unwrap_or(f64::MAX))
    };
    let worst =
        |outcome: Decision| with(outcome).min_by(by_gain).or_else(|| judged().min_by(by_gain));

    let outcome = comparison.outcome();
    let (example, conclusion) = match outcome {
        Decision::Regression => {
            (worst(outcome), format!("{loss} or more is shown{}", place(outcome)))
        }
        Decision::Clean => {
            let everywhere = if judged().count() > 1 { " at every point" } else { "" };
            let best = with(Decision::Improvement).max_by(by_gain);
            let gains = best.map(|_| {
                format!(", and a gain of as much is shown{}", place(Decision::Improvement))
            });
            (
                best.or(worst(outcome)),
                format!("{loss} is ruled out{everywhere}{}", gains.unwrap_or_default()),
            )
        }
        _ => {
            let why = worst(outcome)
                .and_then(|it| it.doubt)
                .map(|it| format!(", because {}", because(it)));
            let open = format!(
                "{loss} is neither shown nor ruled out{}{}",
                place(outcome),
                why.unwrap_or_default()
            );
            (worst(outcome), hindrance(comparison).unwrap_or(open))
        }
    };
    let opening = match outcome {
        Decision::Regression => "Regression",
        Decision::Clean => "Clean",
        _ => "Undecided",
    };
    match example.and_then(|change| Some(describe(comparison, change, change.deciding()?))) {
        Some(change) => format!("{opening}: {change}; {conclusion}."),
        None => format!("{opening}: {conclusion}."),
    }
}

fn because(doubt: Doubt) -> &'static str {
    match doubt {
        Doubt::Invalid => "a trial is invalid",
        Doubt::Throttled => "a CPU quota ran out",
        Doubt::Unsteady => "the trials show no steady state",
        Doubt::NoValue => "one side has no value",
        Doubt::Method | Doubt::Build | Doubt::Accounting => "the sides were not measured alike",
        Doubt::Machine => "the sides ran on different processors",
        Doubt::Control => "two identical servers differ by nearly as much",
        Doubt::Drift | Doubt::Yardstick => "the machine's speed may have changed between the runs",
        Doubt::Load => "other programs took more of the cores on one side",
        Doubt::ClientBound => "the client was the limit",
        Doubt::TooClose => "the interval is too wide",
        Doubt::NoInterval => "one repetition gives no interval",
    }
}

/// What keeps the whole comparison from a decision, if anything does.
fn hindrance(comparison: &Comparison) -> Option<String> {
    let has = |outcome: Decision| comparison.changes.iter().any(|it| it.outcome == outcome);
    let cause = match comparison.obstacles.first() {
        _ if comparison.mixes_methods() => "the runs were measured by different methods".into(),
        _ if comparison.mixes_builds => "only some runs were measured by a debug build".into(),
        _ if comparison.mixes_accounting => "the kernels count CPU time differently".into(),
        Some(obstacle) => about_obstacle(comparison, obstacle).cause,
        None if has(Decision::Undecided) => return None,
        None => "the runs have only their baseline in common, and its ratio cannot change".into(),
    };
    Some(format!("nothing is settled, because {cause}"))
}

/// What changed, by how much, how surely, and on what.
fn describe(comparison: &Comparison, change: &Change, contrast: Contrast) -> String {
    let what = match change.metric {
        Metric::MaxRatePerS => "highest rate".into(),
        Metric::BytesPerConnection => "memory per idle connection".into(),
        Metric::CpuPerThousandConnections => "CPU time per idle connection".into(),
        Metric::ServerCpu => "CPU time".into(),
        Metric::GuestInstructionsPerRequest => "instructions per request".into(),
        Metric::RequestsPerS => "throughput".into(),
        Metric::ServerCpuUsPerRequest => "CPU time per request".into(),
        metric => match metric.name().strip_prefix("relative_") {
            Some(name) => format!("{name} relative to {}", comparison.baseline),
            None => metric.name().into(),
        },
    };
    let raw = change.raw.filter(|_| change.is_adjusted);
    let raw = raw.map(|raw| format!(", or {}% before adjusting for drift,", signed(raw.ratio())));
    let processor = comparison.processor.iter().map(|processor| format!(", {processor}"));
    let sides = match comparison.is_against_baseline {
        true => format!("against {}", comparison.sides[0]),
        false => format!("from {} to {}", comparison.sides[0], comparison.sides[change.side]),
    };
    // Guests go by their kernels' names.
    let is_unsaid = |kernel: &String| !sides.contains(kernel.trim_start_matches("Linux "));
    let machine = match comparison.is_counted && !comparison.kernels.iter().all(is_unsaid) {
        true => String::new(),
        false => format!(" on {}{}", listed(&comparison.kernels), String::from_iter(processor)),
    };
    format!(
        "{sides}, the {what} of {} changed by {}{}{machine}",
        workload(comparison, change),
        change_with_interval(contrast),
        raw.unwrap_or_default(),
    )
}

/// The point, with its pool and its hot count even if the experiment does not sweep them.
fn workload(comparison: &Comparison, change: &Change) -> String {
    let mut keys = comparison.keys[1..].to_vec();
    keys.extend((!keys.iter().any(|key| key.describes_pool())).then_some(Param::Connections));
    keys.extend((!keys.contains(&Param::Hot)).then_some(Param::Hot));
    // The cost of a connection belongs to no one pool.
    keys.retain(|key| {
        !key.describes_pool() || change.at.get(Param::Connections).number().is_some()
    });
    let place =
        if keys.is_empty() { String::new() } else { format!(" ({})", change.at.phrase(&keys)) };
    format!("{}{place}", change.at.get(Param::Backend))
}

/// The measurements that would decide an open comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// One new run a side, with at least this many repetitions.
    Repetitions(u32),
    /// This many runs a side, in alternation.
    Runs(u32),
    /// The same runs again, once the causes in the warnings are gone.
    Again,
}

/// Enough runs a side to show whether a yardstick follows the side, and the spread between runs.
const USUAL_RUNS: u32 = 4;

/// Enough repetitions for an interval, and for the yardsticks' slopes.
const USUAL_REPETITIONS: u32 = 20;

/// What would decide the comparison, unless it is decided or measuring cannot help.
pub fn remedy(comparison: &Comparison) -> Option<Remedy> {
    let sizes = comparison.changes.iter().filter_map(Change::deciding).map(|it| it.estimate().n);
    let twice = 2 * sizes.max().unwrap_or(1) as u32;
    let open = || comparison.changes.iter().filter(|it| it.outcome == Decision::Undecided);
    let has = |doubts: &[Doubt]| open().any(|it| it.doubt.is_some_and(|it| doubts.contains(&it)));
    let has_flaw = |test: fn(&Flaw) -> bool| comparison.obstacles.iter().any(|it| test(&it.flaw));
    let needed = open().filter_map(|change| change.needed).max();
    let is_beyond_repetitions =
        open().any(|it| it.doubt == Some(Doubt::TooClose) && it.needed.is_none());
    let needs_runs = has(&[Doubt::Yardstick, Doubt::Drift])
        || has_flaw(|flaw| matches!(flaw, Flaw::BaselineFell { .. }))
        || (is_beyond_repetitions && comparison.is_adjusted());
    let is_noisy = has(&[Doubt::TooClose, Doubt::NoInterval, Doubt::Control])
        || has_flaw(|flaw| matches!(flaw, Flaw::ControlMoved { .. }));
    Some(match () {
        () if comparison.outcome() != Decision::Undecided => return None,
        // No run on these kernels would decide it.
        () if comparison.mixes_accounting => return None,
        () if comparison.by_run && (needs_runs || is_noisy) => {
            Remedy::Runs(needed.unwrap_or(twice))
        }
        () if needs_runs => Remedy::Runs(USUAL_RUNS),
        () if is_noisy => Remedy::Repetitions(needed.unwrap_or(twice).max(USUAL_REPETITIONS)),
        () => Remedy::Again,
    })
}
