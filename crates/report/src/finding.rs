//! What a run found, in two or three sentences.

use std::collections::{HashMap, HashSet};

use hotcold_analysis::collection::Collection;
use hotcold_analysis::paired;
use hotcold_analysis::record::ExperimentRecord;
use hotcold_analysis::statistics::Estimate;
use hotcold_analysis::summary::{PointSummary, Run};
use hotcold_experiment::figure::Figure;
use hotcold_experiment::parameter::{Param, Point};
use hotcold_measurement::metric::{Direction, Metric};
use hotcold_measurement::verdict::Verdict;
use hotcold_model::cell::Cell;
use hotcold_model::choice::Protocol;
use hotcold_model::group;
use hotcold_model::text::{self, listed};
use hotcold_plot::scan_model::{self, ScanModel};

use crate::estimate::ratio_with_interval;
use crate::verdict::doubt;
use crate::{estimate, idle, timeline};

/// The most backends that one sentence names.
const NAMED: usize = 4;

/// In a duet, sides that differ by more than this factor are not equally cold.
const ALIKE: f64 = 1.2;

pub(crate) const NOTHING: &str = "No point was measured validly, so this run has no finding.";

#[derive(Clone, Copy)]
struct Ratio<'a> {
    point: &'a PointSummary,
    estimate: Estimate,
}

impl Ratio<'_> {
    fn distance(&self) -> f64 {
        self.estimate.value.ln().abs()
    }

    fn stands_out(&self) -> bool {
        self.estimate.interval.is_none_or(|(low, high)| low > 1.0 || high < 1.0)
    }

    fn backend(&self) -> String {
        self.point.at.get(Param::Backend).to_string()
    }
}

/// A finding for each kind of point that the run has: idle pools, searches, and other loads. It is
/// about the cases in the run's first figure, if that shows any of the kind.
pub fn finding(run: &Run) -> String {
    let (experiment, runs) = (&run.manifest.experiment, Collection::of_run(run));
    let shown = hotcold_plot::first_shown(&runs).map(|it| it.points).unwrap_or_default();
    let shown = HashSet::<_>::from_iter(shown.iter().map(|point| &point.at));
    let of_kind = |is_search: bool| {
        let all = run.summary.iter().filter(|it| !it.is_idle() && it.is_search() == is_search);
        let is_shown = |point: &&PointSummary| shown.contains(&point.at);
        let has_any = all.clone().any(|point| is_shown(&point));
        Vec::from_iter(all.filter(|point| !has_any || is_shown(point)))
    };
    let (searches, loads) = (of_kind(true), of_kind(false));
    // The ratio of two recoveries would only repeat what is said of them.
    let is_asked = experiment.settings.question() != Some(Metric::RecoveryS);
    let storms = timeline::storms(run);
    let throughput =
        (!loads.is_empty() && (is_asked || storms.is_none())).then(|| widest_gap(run, &loads));
    let findings = [idle::finding(run), capacity(experiment, &searches), storms, throughput];
    let findings = Vec::from_iter(findings.into_iter().flatten());
    if findings.is_empty() {
        NOTHING.into()
    } else {
        let blind =
            run.manifest.is_counted().then(|| format!("{}.", hotcold_plot::labels::COUNTED));
        [
            findings,
            Vec::from_iter(beside_published(&runs)),
            unequal_tasks(run),
            timeline::leaks(run),
            timeline::looks(run),
            Vec::from_iter(blind),
        ]
        .concat()
        .join(" ")
    }
}

/// Sets the measured, the modelled and the published values of a scanning server side by side.
fn beside_published(runs: &Collection) -> Option<String> {
    let of_figure = |figure: &'_ Figure| {
        let points = runs.matching(&figure.filter);
        figure
            .published
            .iter()
            .find_map(|it| Some((it.label.clone(), ScanModel::of(runs, figure, it, &points)?)))
    };
    let (label, model) = runs.groups[0].manifest().experiment.figures.iter().find_map(of_figure)?;
    let ((first, lowest), (last, highest)) = (model.ratios[0], *model.ratios.last()?);
    let whole = |ratios: [f64; 2]| ratios.map(|ratio| format!("{:.0}%", 100.0 * ratio));
    let ([ours, theirs], [ours_later, theirs_later]) = (whole(lowest), whole(highest));
    let [our_model, their_model] = whole(model.costs.map(|cost| scan_model::ratio(cost, last)));
    let [our_cost, their_cost] = model.costs.map(|cost| format!("1/{:.0}", cost.recip()));
    Some(format!(
        "At {} hot, {} keeps {ours}, where {theirs} was published ({label}). So scanning a connection costs \
         {our_cost} of a request here, and cost {their_cost} there. From that alone, the model gives {our_model} \
         and {their_model} at {} hot, where we measured {ours_later} and {theirs_later} was published.",
        text::percent(first),
        model.backend,
        text::percent(last),
    ))
}

/// Says where some servers were given a task that the others cannot be told.
fn unequal_tasks(run: &Run) -> Vec<String> {
    let sentence = |key: Param| {
        let usual = key.cell(&Point::default());
        let backends = |is_wanted: &dyn Fn(&Cell) -> bool| {
            // Over WebSocket, no server has a size for its replies.
            let is_http = |it: &&PointSummary| *it.at.get(Param::Protocol) == Protocol::Http.into();
            let points = run.summary.iter().filter(|it| !it.is_control() && !it.is_idle());
            let points = points.filter(|it| {
                (key != Param::ResponseBytes || is_http(it)) && is_wanted(it.at.get(key))
            });
            group::distinct(points.map(|it| it.at.get(Param::Backend).to_string()))
        };
        let (told, untold) = (
            backends(&|it| ![&Cell::Missing, &usual].contains(&it)),
            backends(&|it| *it == Cell::Missing),
        );
        (!told.is_empty() && !untold.is_empty()).then(|| {
            let [told, untold] = [told, untold].map(|it| text::listed_at_most(&it, NAMED));
            format!(
                "`{key}` applied to {told} but not to {untold}, so they did not do the same work."
            )
        })
    };
    [Param::Work, Param::ResponseBytes].into_iter().filter_map(sentence).collect()
}

/// States the highest and the lowest rate that searches found.
fn capacity(experiment: &ExperimentRecord, searches: &[&PointSummary]) -> Option<String> {
    let metric = Metric::MaxRatePerS;
    let valid = searches.iter().filter(|point| point.is_usable(metric) && !point.is_control());
    // A search that found no rate ranks below all others.
    let failures =
        |point: &PointSummary| point.trials.iter().filter(|it| it.value(metric).is_none()).count();
    let found = |point: &PointSummary| point.estimate(metric).filter(|_| failures(point) == 0);
    let mut ranked = Vec::from_iter(valid.map(|point| (*point, found(point))));
    let rate = |found: &Option<Estimate>| found.map_or(0.0, |it| it.value);
    ranked.sort_by(|a, b| rate(&b.1).total_cmp(&rate(&a.1)));
    let ends = ranked.first().into_iter().chain(ranked.iter().skip(1).next_back());
    let mut keys = experiment.swept_beside_backend();
    keys.retain(|key| ![Param::Rate, Param::LatencyLimit, Param::LatencyPercentile].contains(key));
    let sentence = |(point, found): &(&PointSummary, Option<Estimate>)| {
        let (at, number) = (&point.at, |key| point.at.get(key).number().unwrap_or_default());
        let (server, place) = (at.get(Param::Backend), at.phrase(&keys));
        let opening = if place.is_empty() { place } else { format!("With {place}, ") };
        let goal = format!(
            "p{} within {}",
            number(Param::LatencyPercentile),
            text::seconds(number(Param::LatencyLimit) / 1e6)
        );
        let Some(found) = found else {
            let (failed, all) = (failures(point), point.trials.len());
            return format!(
                "{opening}{server} kept {goal} at no rate, in {failed} of {all} searches."
            );
        };
        let bound = match point.mark(metric) {
            Verdict::ClientBound => " or more: the client was the limit",
            Verdict::LatencyBound => " or more: `hot` was the limit",
            _ => "",
        };
        format!(
            "{opening}{server} keeps {goal} up to {} requests/s{bound}.",
            estimate::with_interval(*found)
        )
    };
    (!ranked.is_empty()).then(|| Vec::from_iter(ends.map(sentence)).join(" "))
}

/// States the largest gap to the baseline, and where in the sweep that backend comes closest to the
/// baseline.
fn widest_gap(run: &Run, summary: &[&PointSummary]) -> String {
    let experiment = &run.manifest.experiment;
    let metric = experiment.settings.question().unwrap_or(Metric::RelativeThroughput);
    let baselines = HashMap::<_, _>::from_iter(
        run.pairs().into_iter().map(|[it, baseline]| (&it.at, baseline)),
    );
    let compared = summary.iter().filter(|point| !point.is_baseline() && !point.is_control());
    let valid = compared.filter(|point| point.is_usable(Metric::RelativeThroughput));
    let mut ratios = Vec::from_iter(valid.filter_map(|point| {
        let baseline = baselines.get(&point.at).into_iter().flat_map(|it| &it.trials);
        Some(Ratio { point, estimate: paired::ratio(&point.trials, baseline, metric)? })
    }));
    ratios.sort_by(|a, b| b.distance().total_cmp(&a.distance()));
    let mut keys = experiment.swept_beside_backend();
    // A protocol is part of its server, unless some server speaks several.
    let spoken =
        summary.iter().map(|it| [Param::Backend, Param::Protocol].map(|key| it.at.get(key)));
    let spoken = group::distinct(spoken);
    if group::distinct(spoken.iter().map(|it| it[0])).len() == spoken.len()
        && !experiment.baseline.contains_key(&Param::Backend)
    {
        keys.retain(|key| *key != Param::Protocol);
    }
    let setting = |ratio: &Ratio<'_>| ratio.point.at.phrase(&keys);
    let (baseline, what) = (&experiment.baseline_phrase, in_words(metric));

    let Some(widest) = ratios.iter().find(|ratio| ratio.stands_out()) else {
        return match ratios.first() {
            Some(ratio) => format!(
                "These intervals cannot tell the {what} of any point from that of the baseline, {baseline}. The widest gap is {}, at {}.{}",
                ratio.point.at.phrase(&experiment.swept),
                ratio_with_interval(ratio.estimate),
                doubt(ratio.point, metric)
            ),
            None => fastest(experiment, summary),
        };
    };
    let (place, of) = (
        setting(widest),
        match (experiment.baseline.contains_key(&Param::Backend), experiment.baseline.len()) {
            (true, 1) => format!("{baseline}'s {what}"),
            (true, _) => format!("the baseline's {what} ({baseline})"),
            (false, _) => format!("its {what} with {baseline}"),
        },
    );
    let beside: Vec<&Ratio<'_>> = ratios
        .iter()
        .filter(|ratio| setting(ratio) == place && ratio.backend() != widest.backend())
        .collect();
    let others: Vec<String> = beside
        .iter()
        .take(NAMED - 1)
        .map(|ratio| format!("{} {}", ratio.backend(), ratio_with_interval(ratio.estimate)))
        .collect();
    let opening = if place.is_empty() { String::new() } else { format!("With {place}, ") };
    let rest = if others.is_empty() { String::new() } else { format!("; {}", listed(&others)) };
    let verb = match metric.direction() {
        Direction::Higher => "reaches",
        _ if experiment.settings.is_counted() => "takes",
        _ => "has",
    };
    let first = format!(
        "{opening}{} {verb} {} of {of}{rest}.",
        widest.backend(),
        ratio_with_interval(widest.estimate)
    );
    let closest = ratios
        .iter()
        .rfind(|it| it.backend() == widest.backend())
        .filter(|it| setting(it) != place);
    let closest = closest.map(|it| {
        format!(
            " {} comes closest with {}, at {}.",
            it.backend(),
            setting(it),
            ratio_with_interval(it.estimate)
        )
    });
    let unlike = (experiment.settings.is_duet() && widest.distance() > ALIKE.ln()).then_some(
        " These servers are too unlike for a duet: it shows which is ahead, but only `schedule = \"turns\"` shows by how much.",
    );
    [&first, &closest.unwrap_or_default(), unlike.unwrap_or_default(), &doubt(widest.point, metric)]
        .concat()
}

fn in_words(metric: Metric) -> String {
    match metric {
        Metric::RequestsPerS | Metric::RelativeThroughput => "throughput".into(),
        Metric::RelativeEfficiency => "requests per CPU second".into(),
        _ => metric.noun(),
    }
}

/// States the highest throughput, or the lowest count. This is the finding of a run that has no usable ratios.
fn fastest(experiment: &ExperimentRecord, summary: &[&PointSummary]) -> String {
    let (metric, sign, [verb, unit]) = match experiment.settings.is_counted() {
        true => (Metric::GuestInstructionsPerRequest, -1.0, ["takes", "instructions per request"]),
        false => (Metric::RequestsPerS, 1.0, ["answers", "requests/s"]),
    };
    let valid = summary.iter().filter(|point| point.is_usable(metric) && !point.is_control());
    let rates = valid.filter_map(|point| Some((point, point.estimate(metric)?)));
    let Some((point, rate)) =
        rates.max_by(|a, b| (sign * a.1.value).total_cmp(&(sign * b.1.value)))
    else {
        return NOTHING.into();
    };
    let place =
        Some(point.at.phrase(&experiment.swept_beside_backend())).filter(|place| !place.is_empty());
    let best = place.map_or_else(String::new, |place| format!(" at its best, with {place}"));
    format!(
        "{} {verb} {} {unit}{best}.{}",
        point.at.get(Param::Backend),
        estimate::with_interval(rate),
        doubt(point, Metric::RequestsPerS)
    )
}
