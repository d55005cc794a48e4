//! A comparison as people read it.

use hotcold_analysis::comparison::{Change, Comparison, Decision, Incomparable, Side};
use hotcold_analysis::statistics::Contrast;
use hotcold_analysis::summary::Run;
use hotcold_analysis::verdict::Verdict;
use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::parameter::Param;
use hotcold_model::Problem;
use hotcold_model::text::{self, counted, listed};
use hotcold_plot::labels;

use crate::table::Table;
use crate::{verdict, warning};

/// The most points that a note names.
const NAMED: usize = 6;

fn signed(ratio: f64) -> String {
    let percent = (ratio - 1.0) * 100.0;
    if percent.abs() < 99.95 { format!("{percent:+.1}") } else { format!("{percent:+.0}") }
}

/// The change in percent, with its interval: `-7.2% (-9.0, -5.4)`.
pub fn change_with_interval(contrast: Contrast) -> String {
    let interval = contrast
        .estimate()
        .interval
        .map(|(low, high)| format!(" ({}, {})", signed(low), signed(high)));
    format!("{}%{}", signed(contrast.ratio()), interval.unwrap_or_default())
}

fn unit(comparison: &Comparison) -> &'static str {
    if comparison.by_run { "run" } else { "repetition" }
}

fn named<'a>(points: impl Iterator<Item = &'a Coordinates>, keys: &[Param]) -> String {
    let mut names: Vec<String> = points.map(|at| at.phrase(keys)).collect();
    names.dedup();
    let more = names.split_off(names.len().min(NAMED)).len();
    names.extend((more > 0).then(|| format!("{} more", text::grouped(more as u64))));
    names.join("; ")
}

/// The points of one side against the reference.
pub fn table(comparison: &Comparison, side: usize) -> Table {
    let row = |change: &Change| {
        let result = match change.needed {
            Some(needed) => format!("{}, n={needed}", change.outcome),
            None => match change.doubt {
                Some(doubt) => format!("{}, {doubt}", change.outcome),
                None => change.outcome.to_string(),
            },
        };
        let beside = change
            .beside
            .map_or_else(|| "-".into(), |beside| format!("{}%", signed(beside.ratio())));
        let deciding = change.deciding.map_or_else(|| "-".into(), change_with_interval);
        [Table::cells(&change.at, &comparison.keys), vec![deciding, beside, result]].concat()
    };
    let beside = if comparison.is_relative() || comparison.beside.unit() != "share" {
        "req/s"
    } else {
        "ratio"
    };
    let header = [
        Table::headings(&comparison.keys),
        ["change (95% CI)", beside, "result"].map(String::from).into(),
    ]
    .concat();
    let words = vec![0, header.len() - 1];
    Table {
        header,
        rows: comparison.changes.iter().filter(|change| change.side == side).map(row).collect(),
        words,
    }
}

/// The heading of one side's table.
pub fn heading(sides: &[Side<'_>], side: usize) -> String {
    let described = |side: &Side<'_>| match side.runs.len() as u64 {
        1 => side.name.clone(),
        runs => format!("{} ({})", side.name, counted(runs, "run")),
    };
    format!("{} against {}", described(&sides[side]), described(&sides[0]))
}

/// What the table's changes are changes of.
pub fn subject(comparison: &Comparison) -> String {
    let metric = if comparison.is_relative() {
        format!(
            "{} relative to {}",
            comparison.metric.name().trim_start_matches("relative_"),
            comparison.baseline
        )
    } else {
        comparison.metric.name().into()
    };
    format!(
        "Change in {metric}, over {}{}s; threshold {}",
        if comparison.is_interleaved { "paired " } else { "" },
        unit(comparison),
        text::percent(comparison.threshold)
    )
}

/// The answer, in a sentence or two.
pub fn finding(comparison: &Comparison) -> String {
    let unmatched = (!comparison.unmatched.is_empty()).then(|| {
        format!(" {} could not be compared.", counted(comparison.unmatched.len() as u64, "point"))
    });
    let faster = (comparison.all_lost > 0)
        .then(|| format!(" {} may instead have become faster.", comparison.baseline));
    let emulated = comparison.is_emulated.then(|| format!(" {}", labels::EMULATED));
    [
        Some(answer(comparison)),
        faster.filter(|_| comparison.outcome() == Decision::Regression),
        unmatched,
        emulated,
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn answer(comparison: &Comparison) -> String {
    let with = |outcome: Decision| {
        comparison.changes.iter().filter(move |change| change.outcome == outcome)
    };
    let count = |outcome: Decision| counted(with(outcome).count() as u64, "point");
    let size =
        |change: &&Change| change.deciding.map_or(0.0, |contrast| contrast.ratio().ln().abs());
    let against = if comparison.is_relative() {
        format!(" relative to {}", comparison.baseline)
    } else {
        String::new()
    };
    let threshold = text::percent(comparison.threshold) + &against;
    match comparison.outcome() {
            Decision::Regression => {
                let worst = with(Decision::Regression).max_by(|a, b| size(a).total_cmp(&size(b)));
                let worst = worst.and_then(|change| Some((change.at.phrase(&comparison.keys), &comparison.sides[change.side], change_with_interval(change.deciding?))));
                let (point, side, change) = worst.expect("a regression has a change");
                format!("Regression: {} got worse by more than {threshold}. The worst is {point} in {side}, at {change}.", count(Decision::Regression))
            }
            Decision::Clean if with(Decision::Improvement).next().is_some() => {
                format!("Clean: no point got worse by {threshold}, and {} got better by more.", count(Decision::Improvement))
            }
            Decision::Clean => format!("Clean: every interval rules out a loss of {threshold}."),
            _ if comparison.mixes_methods() => "Undecided: the runs were measured by different methods, and that alone can move a point.".into(),
            _ if with(Decision::Undecided).next().is_some() => {
                let needed = with(Decision::Undecided).filter_map(|change| change.needed).max();
                let advice = needed.map(|needed| format!(" About {} a side (n) would decide those that can be.", counted(needed.into(), unit(comparison))));
                format!("Undecided: a loss of {threshold} is neither shown nor ruled out at {}.{}", count(Decision::Undecided), advice.unwrap_or_default())
            }
            _ if !comparison.suspect_baselines.is_empty() => format!("Undecided: the baseline, {}, may itself have become slower.", comparison.baseline),
            _ => "Undecided: the runs have nothing but their baseline in common, and its ratio cannot change.".into(),
        }
}

/// What could not be matched or trusted, each with its remedy.
pub fn warnings(comparison: &Comparison) -> Vec<Problem> {
    let alternate = "Run each side two or more times, alternating, with one `--label` for each side; absolute throughput then decides.";
    let mut warnings = Vec::from_iter(comparison.is_emulated.then(warning::emulated));
    if comparison.mixes_methods() {
        let methods: Vec<String> = comparison.methods.iter().map(u32::to_string).collect();
        warnings.push(Problem::new(
            format!(
                "the method differs between the runs ({}), so the changes may be its doing",
                listed(&methods)
            ),
            "Measure every side with one release of hotcold.",
        ));
    }
    if !comparison.suspect_baselines.is_empty() {
        let settings = Some(named(comparison.suspect_baselines.iter(), &comparison.keys[1..]))
            .filter(|settings| !settings.is_empty());
        let place = settings.map_or_else(String::new, |settings| format!(" (at {settings})"));
        let cause = format!(
            "ratios moved up together{place}, as they would if the baseline, {}, had become slower",
            comparison.baseline
        );
        warnings.push(Problem::new(cause, alternate));
    }
    let baselines = comparison.changes.iter().filter(|change| change.outcome == Decision::Baseline);
    let slowest =
        baselines.filter_map(|change| change.beside).min_by(|a, b| a.ratio().total_cmp(&b.ratio()));
    if let Some(fall) = slowest.filter(|fall| fall.ratio() < 1.0 - comparison.threshold) {
        let cause = format!(
            "the baseline's own throughput changed by {}%, which is drift or a cost to every backend, and ratios see neither",
            signed(fall.ratio())
        );
        warnings.push(Problem::new(cause, alternate));
    }
    if comparison.all_lost > 0 {
        let cause = format!(
            "all ratios moved down together, as they would if the baseline, {}, had become faster",
            comparison.baseline
        );
        warnings.push(Problem::new(cause, alternate));
    }
    if !comparison.allows_for_drift() && !comparison.is_relative() {
        let cause = format!(
            "{} cannot decide between single runs, which differ by the machine's drift",
            comparison.metric.name()
        );
        warnings.push(Problem::new(cause, alternate));
    } else if comparison
        .changes
        .iter()
        .all(|change| matches!(change.outcome, Decision::Baseline | Decision::Control))
    {
        warnings.push(Problem::new(
            "there is no ratio to judge",
            format!("Measure a second backend beside it. Or: {alternate}"),
        ));
    }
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
            Problem::new(format!("a trial is {verdict} at: {points}"), verdict::remedy(*verdict))
        }));
    }
    for side in &comparison.sides {
        let alone =
            || comparison.unmatched.iter().filter(|(name, _)| name == side).map(|(_, at)| at);
        let Some(first) = alone().next() else { continue };
        let like = &comparison.changes[0].at;
        // `cold` would only repeat what `hot` and `connections` say.
        let is_telling = |key: &Param| {
            !key.is_automatic() && *key != Param::Cold && !comparison.keys.contains(key)
        };
        let differing = Param::settable().filter(|key| first.get(*key) != like.get(*key));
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

/// Why two runs cannot be compared, and what to do about it.
pub fn refusal(why: Incomparable) -> Problem {
    match why {
        Incomparable::SingleRun(side) => Problem::new(
            format!("{side} has one run, where other sides have several"),
            "run it again with the same `--label`, or compare it by itself",
        ),
        Incomparable::NoDirection(metric) => Problem::new(
            format!("more {metric} is neither better nor worse"),
            "choose a metric such as requests_per_s or latency_p99_us",
        ),
        Incomparable::Baselines([first, second]) => Problem::new(
            format!("the runs have different baselines, {first} and {second}"),
            "run both with the same `baseline`",
        ),
        Incomparable::NoCommonPoint([(ours, our_point), (theirs, their_point)]) => {
            let differs =
                |key: &Param| key.is_workload() && our_point.get(*key) != their_point.get(*key);
            let differing: Vec<Param> = Param::all().filter(differs).collect();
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

/// Each guest as a run of its own. Its name is its kernel and options, and its number if those are not unique.
pub fn guests(run: &Run) -> Vec<(String, Run)> {
    let named = |(number, alone): (u32, Run)| {
        let name = alone.manifest.hosts[0].kernel_and_options();
        let is_shared =
            run.manifest.hosts.iter().filter(|host| host.kernel_and_options() == name).count() > 1;
        (if is_shared { format!("{name} (guest {number})") } else { name }, alone)
    };
    run.by_guest().into_iter().map(named).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suspect_baseline_is_the_first_warning() {
        let comparison = Comparison {
            sides: vec!["old".into(), "new".into()],
            metric: hotcold_experiment::metric::Metric::RelativeThroughput,
            beside: hotcold_experiment::metric::Metric::RequestsPerS,
            threshold: 0.05,
            by_run: false,
            is_interleaved: false,
            is_emulated: false,
            methods: [2].into(),
            baseline: "epoll".into(),
            keys: vec![Param::Backend],
            changes: Vec::new(),
            unmatched: Vec::new(),
            suspect_baselines: vec![Coordinates::defaults().clone()],
            all_lost: 0,
        };
        assert!(warnings(&comparison)[0].cause.contains("moved up together"));
    }
}
