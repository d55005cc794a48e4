//! Measures a plan: each repetition, batch by batch, on fresh rigs.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::time::Duration;

use hotcold_analysis::paired::Baselines;
use hotcold_analysis::precision;
use hotcold_analysis::trial::{Explain, Trial};
use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::file::Settings;
use hotcold_experiment::plan::Plan;
use hotcold_measurement::Measurement;
use hotcold_measurement::metric::Metric;
use hotcold_measurement::verdict::Verdict;
use hotcold_model::Problem;
use hotcold_model::wire::host::Host;
use rand::seq::SliceRandom;

use crate::batch::{self, Batch};
use crate::forecast;
use crate::rigs::{Rigs, TrialId};
use crate::schedule::Choice;
use crate::session::Task;

/// How far a run has come.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// The repetition under way, from 1.
    pub repetition: u32,
    /// The repetitions known so far. A `precision` may add more after its pilot.
    pub repetitions: u32,
    /// How many that `precision` needs, which may be more than it is allowed.
    pub needed: u32,
    /// The trials that are finished.
    pub saved: usize,
    /// Whether the batch under way has opened its first pools.
    pub has_pools: bool,
    /// The forecast time for the work that this runner has finished.
    pub done: Duration,
    /// The forecast time for all its work.
    pub total: Duration,
}

/// Decides what to measure next. Its caller saves each batch.
pub struct Runner<'a> {
    task: Task<'a>,
    servers: Vec<Host>,
    batches: Vec<Batch>,
    explain: Explain,
    /// The trials so far.
    trials: Vec<Trial>,
    /// The repetition and the index of each batch that is still to be measured.
    pending: VecDeque<(u32, usize)>,
    /// The forecast for each batch.
    expected: Vec<Duration>,
    progress: Progress,
}

impl<'a> Runner<'a> {
    /// Divides the plan into batches of at most `budget` connections, and keeps those that are whole
    /// among the `stored` trials. `explain` gives the words that go with each verdict.
    pub fn new(
        (settings, plan): (&Settings, &'a Plan),
        (servers, budget): (Vec<&Host>, u64),
        stored: Vec<Trial>,
        explain: Explain,
    ) -> Self {
        let mut runner = Self {
            batches: batch::divide(plan, settings.duration * servers.len() as u32, budget),
            task: Task {
                settings: settings.clone(),
                plan,
                rig_numbers: batch::rig_numbers(plan),
                watches: BTreeMap::new(),
            },
            servers: servers.into_iter().cloned().collect(),
            explain,
            trials: stored,
            pending: VecDeque::new(),
            expected: Vec::new(),
            progress: Progress::default(),
        };
        runner.extend_to(precision::pilot(settings));
        runner.follow_pilot();
        runner
    }

    /// The trials so far.
    pub fn trials(&self) -> &[Trial] {
        &self.trials
    }

    /// Chooses each server's schedule, for which it may have to watch some.
    pub fn choose(&self, rigs: &mut dyn Rigs) -> Result<Choice, Problem> {
        Choice::make(&self.task, rigs, &self.batches)
    }

    /// About how long that takes.
    pub fn choosing_time(&self) -> Duration {
        forecast::choice(&self.task, &self.servers, &self.batches).0
    }

    /// About how long the whole run takes.
    pub fn expected_time(&self) -> Duration {
        let (choosing, choice) = forecast::choice(&self.task, &self.servers, &self.batches);
        let repetition: Duration = self.forecast(&choice).into_iter().sum();
        choosing + repetition.saturating_mul(self.progress.repetitions)
    }

    fn forecast(&self, choice: &Choice) -> Vec<Duration> {
        let boots = forecast::boots(&self.servers) / self.batches.len() as u32;
        self.batches
            .iter()
            .map(|it| forecast::batch(&self.task, &self.servers, choice, it) + boots)
            .collect()
    }

    /// Measures the next batch, and returns its trials. `None` once the run is complete.
    pub fn next_batch(
        &mut self,
        rigs: &mut dyn Rigs,
        choice: &Choice,
        report: &mut dyn FnMut(Progress),
    ) -> Result<Option<Vec<(Trial, Measurement)>>, Problem> {
        if self.expected.is_empty() {
            self.expected = self.forecast(choice);
        }
        let left: Duration = self.pending.iter().map(|(_, index)| self.expected[*index]).sum();
        (self.progress.saved, self.progress.total) = (self.trials.len(), self.progress.done + left);
        let next = self.pending.front().copied();
        self.progress.repetition =
            next.map_or(self.progress.repetitions, |(repetition, _)| repetition);
        report(self.progress);
        let Some((repetition, index)) = next else { return Ok(None) };

        let (batch, expected, progress) =
            (&self.batches[index], self.expected[index], self.progress);
        let whole =
            self.task.settings.duration * (batch.points().count() * self.servers.len()) as u32;
        let mut measured = Duration::ZERO;
        let measurements = choice.measure(&self.task, rigs, (repetition, batch), &mut |time| {
            measured += time;
            let done = progress.done + expected.mul_f64(measured.div_duration_f64(whole).min(1.0));
            report(Progress { done, has_pools: true, ..progress });
        })?;
        let on = |testbed| self.pair(batch, testbed, repetition, &measurements);
        let paired = Vec::from_iter((0..self.servers.len()).flat_map(on));

        self.trials.extend(paired.iter().map(|(trial, _)| trial.clone()));
        self.progress.done += expected;
        self.pending.pop_front();
        self.follow_pilot();
        Ok(Some(paired))
    }

    /// Once the pilot is whole, adds the repetitions that a `precision` asks for.
    fn follow_pilot(&mut self) {
        if self.pending.is_empty() {
            let settings = &self.task.settings;
            self.progress.needed = precision::needed(settings, &self.trials, &self.baselines());
            self.extend_to(precision::allowed(settings, self.progress.needed));
        }
    }

    fn baselines(&self) -> Baselines {
        let points =
            self.task.plan.points.iter().enumerate().filter(|(index, it)| it.baseline != *index);
        let pairs = points.flat_map(|(index, it)| {
            (0..self.servers.len()).map(move |on| (on, index, it.baseline))
        });
        pairs
            .map(|(on, point, baseline)| {
                (self.coordinates(on, point), self.coordinates(on, baseline))
            })
            .collect()
    }

    /// Queues what is missing of so many repetitions. A partly saved batch is measured again in full,
    /// because a ratio pairs trials that were measured side by side.
    fn extend_to(&mut self, repetitions: u32) {
        let key = |trial: &Trial| (trial.at.clone(), trial.repetition);
        let mut have = HashSet::<_>::from_iter(self.trials.iter().map(key));
        for repetition in self.progress.repetitions + 1..=repetitions {
            let mut order = Vec::from_iter(0..self.batches.len());
            order.shuffle(&mut self.task.rng(repetition, 0));
            for index in order {
                let points = self.batches[index].stored_points();
                let trials =
                    points.flat_map(|point| (0..self.servers.len()).map(move |it| (it, point)));
                let keys = Vec::from_iter(
                    trials.map(|(testbed, point)| (self.coordinates(testbed, point), repetition)),
                );
                if !keys.iter().all(|key| have.contains(key)) {
                    keys.iter().for_each(|key| _ = have.remove(key));
                    self.pending.push_back((repetition, index));
                }
            }
        }
        self.trials.retain(|trial| have.contains(&key(trial)));
        self.progress.repetitions = self.progress.repetitions.max(repetitions);
    }

    /// The trials of one testbed, each paired with the baseline of its group.
    fn pair(
        &self,
        batch: &Batch,
        testbed: usize,
        repetition: u32,
        measurements: &BTreeMap<TrialId, Measurement>,
    ) -> Vec<(Trial, Measurement)> {
        let (of, mut trials) =
            (|point| &measurements[&self.task.trial(testbed, point)], BTreeMap::new());
        for group in &batch.groups {
            let baseline = of(group.points[0]);
            for point in group.points.iter().copied().skip(usize::from(!group.stores_baseline)) {
                let measurement = Measurement {
                    baseline_per_s: baseline.sustained_per_s(),
                    baseline_cpu_us: baseline
                        .sustained_per_s()
                        .and(baseline.metric(Metric::ServerCpuUsPerRequest)),
                    baseline_yardsticks: baseline.yardsticks.clone(),
                    ..of(point).clone()
                };
                let (at, verdict) = (self.coordinates(testbed, point), Verdict::of(baseline).0);
                trials.insert(
                    point,
                    (Trial::new(at, repetition, &measurement, verdict, self.explain), measurement),
                );
            }
        }
        trials.into_values().collect()
    }

    fn coordinates(&self, testbed: usize, point: usize) -> Coordinates {
        Coordinates::on(&self.task.plan.points[point].point, &self.servers[testbed])
    }
}
