//! Words that figures share with tables and reports.

use hotcold_analysis::collection::Group;
use hotcold_analysis::record::ExperimentRecord;
use hotcold_analysis::summary::PointSummary;
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::Metric;
use hotcold_measurement::verdict::Verdict;
use hotcold_model::group::distinct;
use hotcold_model::{text, value};

pub use crate::caption::{
    CONTROL_IS, COUNTED, EMULATED, about_old_method, machines, machines_of, repetitions, samples,
    warnings, warnings_of, window, workload,
};
pub use crate::view::{View, groups, in_natural_order, qualified};
pub use crate::y_axis::unit;

/// The experiment's title, or its name if it has no title. Titles often state the pool's size, so a
/// `--set` that changed the size is appended.
pub fn heading(experiment: &ExperimentRecord) -> String {
    let title = if experiment.settings.title.is_empty() {
        &experiment.name
    } else {
        &experiment.settings.title
    };
    let last = |is_wanted: fn(&str) -> bool| {
        let key_of = |assignment: &str| Some(value::key(assignment.split_once('=')?.0));
        experiment.overrides.iter().rfind(|each| key_of(each).is_some_and(|key| is_wanted(&key)))
    };
    let pool = last(|key| Param::find(key).is_ok_and(|it| it.is_some_and(Param::sizes_pool)));
    match (pool, last(|key| key == "title")) {
        (Some(pool), None) => format!("{title} (run with {pool})"),
        _ => title.clone(),
    }
}

/// The heading that these groups of runs share, or else the names of their experiments.
pub fn shared_heading(groups: &[&Group]) -> String {
    let experiments = || groups.iter().flat_map(|group| &group.manifests).map(|it| &it.experiment);
    match &distinct(experiments().map(heading))[..] {
        [only] => only.clone(),
        _ => text::listed_at_most(&distinct(experiments().map(|it| it.name.clone())), 4),
    }
}

/// The verdicts other than `ok`, each with its count unless all trials have it: `noisy (1 of 20)`.
pub fn verdict_with_count(point: &PointSummary, metric: Metric) -> String {
    let all = point.trials.len();
    let counted = |verdict: &Verdict| match (point.share_with(metric, *verdict) * all as f64)
        .round() as usize
    {
        count if count == all => Some(verdict.to_string()),
        count => {
            (count > 0 && *verdict != Verdict::Ok).then(|| format!("{verdict} ({count} of {all})"))
        }
    };
    Vec::from_iter(Verdict::ALL.iter().filter_map(counted)).join(", ")
}

/// What a chart says of a mark with this verdict.
pub fn doubt(verdict: Verdict) -> Option<&'static str> {
    (verdict != Verdict::Ok).then(|| verdict.name())
}
