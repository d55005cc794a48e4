//! A paragraph on how runs were measured, for an author to paste.

use hotcold_analysis::collection::Collection;
use hotcold_analysis::manifest::Manifest;
use hotcold_analysis::summary::PointSummary;
use hotcold_experiment::column::Column;
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::Metric;
use hotcold_measurement::verdict::Verdict;
use hotcold_model::cell::Cell;
use hotcold_model::choice::Rotation;
use hotcold_model::group::distinct;
use hotcold_model::text;
use hotcold_plot::labels::{self, groups};

/// The most values of a parameter, and the most commands, that the paragraph lists.
const MAX_LISTED: usize = 12;

type Points<'a> = [&'a PointSummary];

/// The paragraph. `commands` repeat the runs.
pub fn paragraph(runs: &Collection, commands: &[String]) -> String {
    let (all, manifests) = (Vec::from_iter(&runs.summary), Vec::from_iter(runs.manifests()));
    let points = Vec::from_iter(all.iter().copied().filter(|point| !point.is_control()));
    let values = |key: Column| {
        let firsts = groups(&points, &[key]).into_iter().map(|same| same[0]);
        let applying = firsts.filter(|point| *point.get(key) != Cell::Missing);
        let phrases = applying.map(|it| labels::qualified(runs, key.phrase(it.get(key)), key, it));
        text::listed_at_most(&Vec::from_iter(phrases), MAX_LISTED)
    };
    let backend = Column::from(Param::Backend);
    let swept = runs.swept.iter().filter(|key| ![Param::Backend, Param::Guest].contains(key));
    let swept = Vec::from_iter(swept.map(|key| values((*key).into())));
    let fixed = labels::workload(runs, &[backend], &points);
    let versions = distinct(manifests.iter().map(|it| it.build.version.clone()));
    let running = distinct(manifests.iter().flat_map(|it| it.experiment.running.keys().cloned()));
    let commands = distinct(commands.iter().map(|command| format!("`{command}`")));
    let is_counted = manifests.iter().all(|it| it.is_counted());
    let has_ratios =
        !is_counted && points.iter().any(|point| !point.is_baseline() && !point.is_idle());
    let has_intervals = points.iter().any(|point| point.trials.len() > 1);
    let sentences = [
        Some(format!(
            "We measured {} with hotcold {}, whose workload is a pool of persistent connections of \
             which only the hot ones send requests",
            values(backend),
            text::listed(&versions)
        )),
        rotation(&points),
        (!fixed.is_empty()).then(|| format!("All points shared these settings: {fixed}")),
        (!swept.is_empty()).then(|| format!("We measured with {}", swept.join(", and with "))),
        Some(placement(&manifests, &all)).filter(|_| !is_counted),
        Some(format!(
            "Each point had {}, and each repetition started new processes",
            labels::repetitions(&manifests, &all)
        )),
        (!running.is_empty()).then(|| {
            format!("The exception was {}, which kept running throughout", text::listed(&running))
        }),
        is_counted.then(|| format!("Server and client ran in lock step on one emulated CPU, whose clock counted instructions. {}", labels::COUNTED)),
        schedules(&manifests, &all).filter(|_| !is_counted),
        has_ratios.then(|| {
            format!(
                "Ratios are to {} in the same repetition of the same run",
                runs.baseline_phrase(&all)
            )
        }),
        has_intervals.then(|| {
            format!("Intervals are 95% confidence intervals over {}", labels::samples(&all))
        }),
        left_out(&all),
        Some(doubts(&all)),
        labels::about_old_method(&manifests),
        Some(format!("The machine was: {}", labels::machines_of(runs, &runs.groups_of(&all)))),
        Some(format!("To repeat it, run {}", text::listed_at_most(&commands, 4))),
    ];
    Vec::from_iter(sentences.into_iter().flatten().map(|sentence| sentence + ".")).join(" ")
}

/// Any other rotation than the default is among the settings.
fn rotation(points: &Points<'_>) -> Option<String> {
    let rotates = |it: &&PointSummary| *it.at.get(Param::Rotation) == Rotation::Request.into();
    let can_rotate =
        |it: &&PointSummary| !it.is_idle() && it.at.get(Param::Cold).number() > Some(0.0);
    (points.iter().all(rotates) && points.iter().any(can_rotate)).then(|| {
        "After each request, a random cold connection took the place of the hot one".into()
    })
}

fn placement(manifests: &[&Manifest], points: &Points<'_>) -> String {
    let is_tcp = |it: &&PointSummary| it.at.get(Param::Transport).to_string().starts_with("tcp");
    let way = match () {
        () if manifests.iter().any(|it| it.testbed_flags.hosts.is_some()) => "over a network",
        () if manifests
            .iter()
            .flat_map(|it| it.experiment.running.values())
            .any(|it| !is_local(it)) =>
        {
            "over the network to the server's address"
        }
        () if points.iter().all(is_tcp)
            && manifests
                .iter()
                .all(|it| it.experiment.running.values().all(|it| !it.starts_with("unix:"))) =>
        {
            "over loopback"
        }
        () => "on one machine",
    };
    let is_pinned = |metric| points.iter().all(|it| it.estimate(metric).is_some());
    let shares_core =
        points.iter().flat_map(|it| &it.trials).any(|it| it.reason.contains("shared one core"));
    let pinning = match (is_pinned(Metric::ServerCores), is_pinned(Metric::ClientCores)) {
        (true, true) if shares_core => ", and were pinned to cores that they had to share",
        (true, true) => ", and were pinned to separate cores",
        (false, false) => ", and were not pinned",
        _ => ", and only some of their processes were pinned",
    };
    format!("Client and server talked {way}{pinning}")
}

fn is_local(address: &str) -> bool {
    ["127.", "localhost:", "[::1]", "unix:"].iter().any(|start| address.starts_with(start))
}

fn schedules(manifests: &[&Manifest], points: &Points<'_>) -> Option<String> {
    let is_alone = |point: &PointSummary| {
        point.measures_cold()
            || manifests.iter().any(|it| it.is_alone(&it.experiment.server_of(&point.at)))
    };
    let lone = points.iter().filter(|it| is_alone(it) && !it.is_control());
    let lone = distinct(lone.map(|point| {
        let backend = point.at.get(Param::Backend);
        match points.iter().all(|it| it.at.get(Param::Backend) != backend || is_alone(it)) {
            true => backend.to_string(),
            false => format!("the idle pools of {backend}"),
        }
    }));
    let turns = match manifests.iter().all(|it| it.experiment.settings.is_duet()) {
        true => "took turns of about a millisecond on one core, in shuffled order",
        false => {
            "took short turns in shuffled order, so that the machine's drift affected them alike"
        }
    };
    match (lone.is_empty(), points.iter().filter(|it| !is_alone(it)).count() > 1) {
        (true, true) => Some(format!("Each point and its baseline {turns}")),
        (true, false) => None,
        (false, true) => Some(format!(
            "We measured {} in unbroken windows, with no other server under load. Each other point and its baseline {turns}",
            text::listed(&lone)
        )),
        (false, false) => Some(
            "We measured each point in an unbroken window, with no other server under load".into(),
        ),
    }
}

fn left_out(points: &Points<'_>) -> Option<String> {
    let total = |metric| {
        points.iter().flat_map(|it| &it.trials).filter_map(|it| it.value(metric)).sum::<f64>()
    };
    let (discarded, kept) = (total(Metric::DiscardedS), total(Metric::MeasuredS));
    (discarded > 0.0).then(|| {
        format!(
            "Windows in which the scheduler or the hypervisor showed a stall were left out and measured again; \
             they were {} of the time",
            text::percent(discarded / (discarded + kept))
        )
    })
}

fn doubts(points: &Points<'_>) -> String {
    let trials = points.iter().flat_map(|point| &point.trials);
    let count = |verdict: &Verdict| trials.clone().filter(|it| it.verdict == *verdict).count();
    let (all, ok) = (trials.clone().count(), count(&Verdict::Ok));
    let kinds = Verdict::ALL.iter().filter(|it| **it != Verdict::Ok && count(it) > 0);
    let kinds = Vec::from_iter(kinds.map(|it| format!("{} {it}", count(it))));
    match all - ok {
        0 => "No trial was doubtful".into(),
        doubtful => format!(
            "Of {}, {doubtful} {} doubtful ({}); no trial was dropped from a point's estimate",
            text::counted(all as u64, "trial"),
            if doubtful == 1 { "was" } else { "were" },
            kinds.join(", ")
        ),
    }
}
