//! Which points are held against which.

use std::collections::HashMap;

use crate::comparison::{Change, Comparison, Incomparable, Matching, Side};
use crate::summary::{PointSummary, Run};
use crate::trial::Trial;
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::Metric;

use crate::explain::point::{Profiled, is_usable};

/// The standard deviation of the machine's speed between runs whose yardsticks cannot tell it.
const UNKNOWN_DRIFT: f64 = 0.08;

/// How the machine's speed differs between two runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Drift {
    /// How many times as long the reference would have taken at the other run's speed. Missing if
    /// the yardsticks cannot tell.
    pub factor: Option<f64>,
    /// The standard deviation of that, on a log scale.
    pub(crate) deviation: f64,
    /// The least and the most that the factor may have to be multiplied by, for reasons that are
    /// not random: other processes, or a speed that only one of the runs saw.
    pub(crate) slack: (f64, f64),
}

impl Drift {
    const UNKNOWN: Self = Self { factor: None, deviation: UNKNOWN_DRIFT, slack: (1.0, 1.0) };

    fn of(change: &Change) -> Option<Self> {
        let contrast = change.adjusted?.contrast;
        let (low, high) = contrast.unshifted().estimate().interval?;
        let (lowest, highest) = contrast.estimate().interval?;
        Some(Self {
            factor: Some(change.raw?.ratio() / contrast.ratio()),
            deviation: (high / low).ln() / 4.0,
            slack: (high / highest, low / lowest),
        })
    }
}

/// What a point's reference is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Relation {
    /// Its baseline, measured in turns with it.
    Baseline,
    /// The same point in the first guest, measured in turns with it.
    Guest,
    /// The same point in another run.
    Run(Drift),
}

impl Relation {
    /// Its name in files.
    pub fn name(self) -> &'static str {
        match self {
            Self::Baseline => "baseline",
            Self::Guest => "first guest",
            Self::Run(_) => "first run",
        }
    }
}

/// A point and its reference.
#[derive(Clone, Debug)]
pub struct Pair<'a> {
    /// The reference, and then the point. The reference's times are at the speed of the point's run.
    pub sides: [Profiled<'a>; 2],
    /// What the reference is.
    pub relation: Relation,
}

impl<'a> Pair<'a> {
    /// Each guest's points against the first guest's, and each point against its baseline.
    pub fn within(run: &'a Run) -> Vec<Self> {
        let (experiment, hosts) = (&run.manifest.experiment, &run.manifest.hosts);
        let measured: HashMap<_, _> = run.summary.iter().map(|point| (&point.at, point)).collect();
        let in_turns = |points: [&'a PointSummary; 2], relation: Relation| {
            let is_in_both = |trial: &Trial| {
                let is_like = |it: &Trial| it.repetition == trial.repetition && is_usable(it);
                points.iter().all(|point| point.trials.iter().any(is_like))
            };
            let [theirs, ours] = points.map(|point| Profiled::new(point, hosts, is_in_both));
            let mut sides = [theirs?, ours?];
            // A trial can still turn out to lack a scale for its samples.
            for side in [0, 1] {
                let others = Vec::from_iter(sides[1 - side].trials.iter().map(|it| it.repetition));
                sides[side].trials.retain(|trial| others.contains(&trial.repetition));
            }
            (!sides[0].trials.is_empty()).then_some(Self { sides, relation })
        };
        let firsts = run.summary.iter().filter(|it| it.at.get(Param::Guest).number() == Some(1.0));
        let firsts: HashMap<_, _> = firsts.map(|it| (it.at.without(&[Param::Guest]), it)).collect();
        let guests = run.summary.iter().filter_map(|point| {
            let first =
                firsts.get(&point.at.without(&[Param::Guest])).filter(|it| it.at != point.at)?;
            in_turns([first, point], Relation::Guest)
        });
        let baselines =
            experiment.points.iter().zip(&experiment.baselines).filter_map(|(at, index)| {
                let baseline =
                    experiment.points.get((*index)?).filter(|baseline| *baseline != at)?;
                in_turns([measured.get(baseline)?, measured.get(at)?], Relation::Baseline)
            });
        guests.chain(baselines).collect()
    }

    /// Each point of the second run against the same point of the first. With `converts`, the first
    /// run's times are converted to the machine's speed in the second, where the yardsticks allow.
    pub fn between(runs: [(&str, &'a Run); 2], converts: bool) -> Result<Vec<Self>, Incomparable> {
        let sides = runs.map(|(name, run)| Side { name: name.into(), runs: vec![run] });
        let metric = match runs[0].1.manifest.is_counted() {
            true => Metric::GuestInstructionsPerRequest,
            false => Metric::ServerCpuUsPerRequest,
        };
        let comparison = Comparison::new(&sides, Some(metric), 0.0)?;
        let matching = Matching::among(runs.map(|(_, run)| &run.manifest.experiment));
        let points = runs.map(|(_, run)| -> HashMap<_, _> {
            run.summary.iter().map(|point| (matching.key(&point.at), point)).collect()
        });
        let pairs = comparison.changes.iter().filter_map(|change| {
            let [theirs, ours] = [0, 1].map(|side| {
                let point = points[side].get(&matching.key(&change.at))?;
                Profiled::new(point, &runs[side].1.manifest.hosts, |_| true)
            });
            let drift = Drift::of(change).filter(|_| converts).unwrap_or(Drift::UNKNOWN);
            let mut theirs = theirs?;
            theirs.scale(drift.factor.unwrap_or(1.0));
            Some(Self { sides: [theirs, ours?], relation: Relation::Run(drift) })
        });
        Ok(pairs.collect())
    }

    /// Whether the sides are counts of instructions.
    pub fn is_counted(&self) -> bool {
        self.sides[0].host.is_counted()
    }

    /// The drift, if the sides are two runs.
    pub fn drift(&self) -> Option<Drift> {
        if let Relation::Run(drift) = self.relation { Some(drift) } else { None }
    }
}
