//! The model of a server that scans its whole pool in every wait, beside published values.
//!
//! Each request pays for scanning (1 - h) / h cold connections, where h is the hot share. So one number
//! decides the curve: what scanning a connection costs, over what a request costs. It is taken from the
//! lowest published share alone, for their curve and for ours.

use hotcold_analysis::collection::Collection;
use hotcold_analysis::summary::PointSummary;
use hotcold_experiment::figure::{Across, Figure, Published};
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::Metric;
use hotcold_model::choice::Hot;

use crate::view::{BACKEND, HOT, Points};

const SCANNING: [&str; 2] = ["select", "poll"];

/// A published curve and ours, at the shares that both have.
#[derive(Clone, Debug)]
pub struct ScanModel {
    /// The backend.
    pub backend: String,
    /// The hot shares, ascending, each with the measured ratio and the published one.
    pub ratios: Vec<(f64, [f64; 2])>,
    /// The cost of scanning a connection over that of a request: ours, and theirs.
    pub costs: [f64; 2],
}

/// The ratio to a server that does not scan.
pub fn ratio(cost: f64, share: f64) -> f64 {
    1.0 / (1.0 + cost * (1.0 - share) / share)
}

impl ScanModel {
    /// The model for a source that gives the relative throughput of select or poll against the hot share.
    pub fn of(
        runs: &Collection,
        figure: &Figure,
        source: &Published,
        points: &Points<'_>,
    ) -> Option<Self> {
        let applies =
            source.y == Metric::RelativeThroughput && figure.x == Some(Across::Column(HOT));
        let backend =
            source.series.as_ref().filter(|it| applies && SCANNING.contains(&&*it.to_string()))?;
        let scans = |baseline: &String| SCANNING.contains(&baseline.as_str());
        if runs.manifests().any(|it| it.experiment.baseline.get(&Param::Backend).is_none_or(scans))
        {
            return None;
        }
        let is_twin =
            |it: &&&PointSummary| it.get(BACKEND) == backend && runs.passes(it, &source.filter);
        let both = |(hot, published): &(_, f64)| {
            let Ok(Hot::Percent(percent)) = Hot::parse(&ToString::to_string(hot)) else {
                return None;
            };
            let has_share = |it: &&&PointSummary| {
                it.at
                    .get(Param::HotRatio)
                    .number()
                    .is_some_and(|it| (it * 100.0 / percent - 1.0).abs() < 1e-6)
            };
            let [point] = Vec::from_iter(points.iter().filter(is_twin).filter(has_share))[..]
            else {
                return None;
            };
            let measured = point.estimate(source.y).filter(|_| point.is_usable(source.y))?;
            Some((percent / 100.0, [measured.value, *published]))
        };
        let mut ratios = Vec::from_iter(source.points.iter().filter_map(both));
        ratios.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (share, lowest) = *ratios.first().filter(|_| ratios.len() > 1)?;
        let costs = lowest.map(|ratio| (1.0 / ratio - 1.0) * share / (1.0 - share));
        costs.iter().all(|it| it.is_normal() && *it > 0.0).then(|| Self {
            backend: backend.to_string(),
            ratios,
            costs,
        })
    }

    /// Both curves, over the hot share in percent.
    pub(crate) fn lines(&self) -> Vec<Vec<(f64, f64)>> {
        const STEPS: i32 = 32;
        let (first, last) = (self.ratios[0].0, self.ratios[self.ratios.len() - 1].0);
        let shares =
            (0..=STEPS).map(|step| first * (last / first).powf(f64::from(step) / f64::from(STEPS)));
        self.costs
            .map(|cost| shares.clone().map(|share| (100.0 * share, ratio(cost, share))).collect())
            .into()
    }
}
