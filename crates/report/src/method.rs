//! A paragraph on how runs were measured, for an author to adapt.

use hotcold_analysis::collection::Collection;
use hotcold_experiment::column::Column;
use hotcold_experiment::parameter::Param;
use hotcold_model::cell::Cell;
use hotcold_model::group::distinct;
use hotcold_model::text;
use hotcold_plot::labels::{self, groups};

/// The most values of a parameter, and the most commands, that the paragraph lists.
const MAX_LISTED: usize = 12;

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
    let alone = distinct(
        manifests
            .iter()
            .flat_map(|it| it.programs.keys().filter(|name| it.is_alone(name)).cloned()),
    );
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
        (!fixed.is_empty()).then(|| format!("All points shared these settings: {fixed}")),
        (!swept.is_empty())
            .then(|| format!("We varied the rest over {}", swept.join("; and over "))),
        Some(format!(
            "Each point had {}, and each repetition started new processes",
            labels::repetitions(&manifests, &all)
        )),
        (!running.is_empty()).then(|| {
            format!("The exception was {}, which kept running throughout", text::listed(&running))
        }),
        is_counted.then(|| format!("Server and client ran in lock step on one emulated CPU, whose clock counted instructions. {}", labels::COUNTED)),
        (!alone.is_empty() && !is_counted).then(|| {
            format!("We measured {} with no other server under load", text::listed(&alone))
        }),
        has_ratios.then(|| {
            format!(
                "Ratios are to {} in the same repetition of the same run",
                runs.baseline_phrase(&all)
            )
        }),
        has_intervals.then(|| {
            format!("Intervals are 95% confidence intervals over {}", labels::samples(&all))
        }),
        labels::about_old_method(&manifests),
        Some(format!("We ran on: {}", labels::machines_of(runs, &runs.groups_of(&all)))),
        Some(format!("To repeat it, run {}", text::listed_at_most(&commands, 4))),
    ];
    Vec::from_iter(sentences.into_iter().flatten().map(|sentence| sentence + ".")).join(" ")
}
