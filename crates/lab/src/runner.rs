//! Measures a plan: each repetition, batch by batch, on fresh processes.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use hotcold_analysis::manifest::Isolation;
use hotcold_analysis::precision;
use hotcold_analysis::trial::{Explain, Trial};
use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::file::Experiment;
use hotcold_experiment::plan::Plan;
use hotcold_measurement::Measurement;
use hotcold_measurement::metric::Metric;
use hotcold_measurement::verdict::Verdict;
use hotcold_model::wire::host::Host;
use hotcold_model::wire::protocol::Negotiated;
use hotcold_model::wire::server::ProgramInfo;
use hotcold_model::{Problem, group};
use hotcold_store::Writer;
use hotcold_testbed::testbed::Testbed;
use hotcold_testbed::testbeds::Testbeds;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::admission;
use crate::session::{Session, Spot, Task, spots};
use hotcold_schedule::batch::{self, Batch};
use hotcold_schedule::forecast;
use hotcold_schedule::habits::Habits;

/// How far a run has come.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// The repetition under way, from 1.
    pub repetition: u32,
    /// The total number of repetitions known so far. A `precision` setting may add more after its
    /// pilot repetitions.
    pub repetitions: u32,
    /// The trials that are on disk.
    pub saved: usize,
    /// The forecast time for the work that this call has finished.
    pub done: Duration,
    /// The forecast time for all the work of this call.
    pub total: Duration,
}

/// The runner's main loop. It measures a plan that [`crate::admit`] has accepted for these testbeds.
pub struct Runner<'a> {
    testbeds: &'a mut Testbeds,
    experiment: &'a Experiment,
    plan: &'a Plan,
    batches: Vec<Batch>,
    rig_numbers: Vec<usize>,
    /// The repetition that the guests were last booted for.
    booted_for: Option<u32>,
    habits: Habits,
    explain: Explain,
    admitted: BTreeMap<String, ProgramInfo>,
}

impl<'a> Runner<'a> {
    /// Divides the plan into batches. `explain` gives the words that are stored with each verdict.
    pub fn new(
        testbeds: &'a mut Testbeds,
        experiment: &'a Experiment,
        plan: &'a Plan,
        explain: Explain,
    ) -> Self {
        let (batches, rig_numbers) =
            (admission::batches(testbeds, plan, experiment), batch::rig_numbers(plan));
        let (booted_for, habits, admitted) = Default::default();
        Self {
            testbeds,
            experiment,
            plan,
            batches,
            rig_numbers,
            booted_for,
            habits,
            explain,
            admitted,
        }
    }

    /// From now on, a batch is saved only if the user's programs are still these builds.
    pub fn expect_builds(&mut self, admitted: &BTreeMap<String, ProgramInfo>) {
        self.admitted = admitted.clone();
    }

    /// The servers that cannot simply take turns with others. A resumed run adds the servers that
    /// were found before it was interrupted.
    pub fn isolated(&mut self) -> &mut BTreeMap<String, Isolation> {
        &mut self.habits.isolated
    }

    /// What each server that has been measured over TLS agreed on.
    pub fn tls(&self) -> &BTreeMap<String, Negotiated> {
        &self.habits.tls
    }

    /// The names of the processes that were charged to each external server.
    pub fn processes(&self) -> &BTreeMap<String, Vec<String>> {
        &self.habits.processes
    }

    /// About how long the whole run takes.
    pub fn expected_time(&self) -> Duration {
        let repetition: Duration = self.batches.iter().map(|batch| self.expected_for(batch)).sum();
        repetition.saturating_mul(precision::pilot(&self.experiment.settings))
    }

    fn expected_for(&self, batch: &Batch) -> Duration {
        let on = |host: &Host| {
            forecast::batch(self.experiment, self.plan, batch, host)
                + forecast::boot(host) / self.batches.len() as u32
        };
        self.testbeds.servers().into_iter().map(on).sum()
    }

    /// Measures every batch that is not complete in `stored`, and saves each batch as it ends.
    /// Returns all trials of the run.
    pub fn measure(
        &mut self,
        writer: &mut Writer,
        stored: Vec<Trial>,
        report: &mut dyn FnMut(Progress),
    ) -> Result<Vec<Trial>, Problem> {
        let settings = &self.experiment.settings;
        let mut progress =
            Progress { repetitions: precision::pilot(settings), ..Progress::default() };
        let trials = self.complete(writer, stored, &mut progress, report)?;
        let repetitions = precision::repetitions(settings, &trials);
        if repetitions > progress.repetitions {
            progress.repetitions = repetitions;
            return self.complete(writer, trials, &mut progress, report);
        }
        Ok(trials)
    }

    /// Measures what is missing from the first `progress.repetitions`, and returns all trials.
    fn complete(
        &mut self,
        writer: &mut Writer,
        stored: Vec<Trial>,
        progress: &mut Progress,
        report: &mut dyn FnMut(Progress),
    ) -> Result<Vec<Trial>, Problem> {
        let (pending, mut trials) = self.pending(stored, progress.repetitions);
        let hosts = self.testbeds.hosts();
        let points = Vec::from_iter(self.plan.points.iter().map(|it| Coordinates::new(&it.point)));
        writer.restart(&trials, &points, &hosts)?;
        progress.total =
            progress.done + pending.iter().map(|(_, batch)| self.expected_for(batch)).sum();
        for (repetition, batch) in pending {
            (progress.repetition, progress.saved) = (repetition, trials.len());
            report(*progress);
            if self.booted_for.replace(repetition).is_some_and(|earlier| earlier != repetition) {
                self.testbeds.each.iter_mut().try_for_each(Testbed::renew)?;
            }
            let expected = self.expected_for(&batch);
            let mut advance = |share: f64| {
                report(Progress { done: progress.done + expected.mul_f64(share), ..*progress })
            };
            let known = self.habits.isolated.clone();
            let measured = self.measure_batch(&batch, repetition, writer, &mut advance)?;
            admission::check_builds(self.testbeds, self.plan, self.experiment, &self.admitted)?;
            let has_outdated = self.drop_outdated(&mut trials, &known);
            writer.append(&measured, &hosts)?;
            trials.extend(measured);
            (progress.saved, progress.done) = (trials.len(), progress.done + expected);
            if has_outdated {
                return self.complete(writer, trials, progress, report);
            }
            report(*progress);
        }
        Ok(trials)
    }

    /// Drops the trials of each server whose isolation has changed from `known`, so that their
    /// batches are measured again. Returns whether any trial was dropped.
    fn drop_outdated(&self, trials: &mut Vec<Trial>, known: &BTreeMap<String, Isolation>) -> bool {
        let has_changed = |index: &usize| {
            let server = &self.plan.points[*index].server;
            self.habits.isolated.get(server) != known.get(server)
        };
        let changed = (0..self.plan.points.len()).filter(has_changed);
        let outdated: HashSet<Coordinates> = spots(self.testbeds.each.len(), changed)
            .into_iter()
            .map(|spot| self.coordinates(spot))
            .collect();
        trials.extract_if(.., |trial| outdated.contains(&trial.at)).count() > 0
    }

    /// The batches still to measure, and the stored trials to keep. A partly saved batch is
    /// measured again in full, because a ratio pairs trials that were measured side by side.
    fn pending(&self, mut stored: Vec<Trial>, repetitions: u32) -> (Vec<(u32, Batch)>, Vec<Trial>) {
        let mut have: HashSet<(Coordinates, u32)> =
            stored.iter().map(|trial| (trial.at.clone(), trial.repetition)).collect();
        let mut pending = Vec::new();
        for repetition in 1..=repetitions {
            let mut batches = self.batches.clone();
            batches.shuffle(&mut self.rng(repetition, 0));
            for batch in batches {
                let spots = spots(self.testbeds.each.len(), batch.stored_points());
                let keys = || spots.iter().map(|spot| (self.coordinates(*spot), repetition));
                if !keys().all(|key| have.contains(&key)) {
                    keys().for_each(|key| _ = have.remove(&key));
                    pending.push((repetition, batch));
                }
            }
        }
        stored.retain(|trial| have.contains(&(trial.at.clone(), trial.repetition)));
        (pending, stored)
    }

    fn measure_batch(
        &mut self,
        batch: &Batch,
        repetition: u32,
        writer: &Writer,
        advance: &mut dyn FnMut(f64),
    ) -> Result<Vec<Trial>, Problem> {
        let mut rng = self.rng(repetition, 1 + batch.stored_points().sum::<usize>() as u64);
        let mut order = self.rng(repetition, u64::MAX - 1);
        let task = Task {
            experiment: self.experiment,
            plan: self.plan,
            rig_numbers: &self.rig_numbers,
            writer,
            load_seed: self.rng(repetition, u64::MAX).random(),
        };
        let testbeds = &mut self.testbeds.each[..];
        let whole =
            self.experiment.settings.duration * (batch.points().count() * testbeds.len()) as u32;
        let is_alone = |habits: &Habits, index: &usize| habits.is_alone(&self.plan.points[*index]);
        let mut done = Duration::ZERO;
        let mut run = |groups: &[Vec<usize>], habits: &mut Habits| {
            Session::new(task, testbeds, habits, &mut rng).measure(groups, &mut |time| {
                done += time;
                advance(done.div_duration_f64(whole).min(1.0));
            })
        };
        let mut measurements = loop {
            let taking_turns = |group: &batch::Group| -> Vec<usize> {
                group.points.iter().copied().filter(|it| !is_alone(&self.habits, it)).collect()
            };
            let groups: Vec<Vec<usize>> =
                batch.groups.iter().map(taking_turns).filter(|group| !group.is_empty()).collect();
            if let Some(measurements) = run(&groups, &mut self.habits)? {
                break measurements;
            }
        };
        let lone = batch.points().filter(|index| is_alone(&self.habits, index));
        // An idle pool gets a server that no hot load has made grow.
        let rig = |index: &usize| {
            (self.rig_numbers[*index], self.plan.points[*index].point.hot_count() == 0)
        };
        let mut lone = group::in_order(lone, rig);
        lone.shuffle(&mut order);
        for points in lone {
            let groups = [points];
            measurements.extend(loop {
                if let Some(measurements) = run(&groups, &mut self.habits)? {
                    break measurements;
                }
            });
        }
        let of_testbed = |testbed: usize| self.pair(batch, testbed, repetition, &measurements);
        Ok((0..self.testbeds.each.len()).flat_map(of_testbed).collect())
    }

    /// The trials of one testbed, each paired with the baseline of its group.
    fn pair(
        &self,
        batch: &Batch,
        testbed: usize,
        repetition: u32,
        measurements: &BTreeMap<Spot, Measurement>,
    ) -> Vec<Trial> {
        let mut trials = BTreeMap::new();
        for group in &batch.groups {
            let baseline = &measurements[&(testbed, group.points[0])];
            for index in group.points.iter().copied().skip(usize::from(!group.stores_baseline)) {
                let measurement = Measurement {
                    baseline_per_s: baseline.sustained_per_s(),
                    baseline_cpu_us: baseline
                        .sustained_per_s()
                        .and(baseline.metric(Metric::ServerCpuUsPerRequest)),
                    baseline_yardsticks: baseline.yardsticks.clone(),
                    ..measurements[&(testbed, index)].clone()
                };
                let (at, verdict) = (self.coordinates((testbed, index)), Verdict::of(baseline).0);
                trials
                    .insert(index, Trial::new(at, repetition, &measurement, verdict, self.explain));
            }
        }
        trials.into_values().collect()
    }

    fn coordinates(&self, (testbed, index): Spot) -> Coordinates {
        Coordinates::on(&self.plan.points[index].point, self.testbeds.each[testbed].server())
    }

    /// A random generator that depends only on the seed and these arguments, so that a resumed run
    /// makes the same choices.
    fn rng(&self, repetition: u32, purpose: u64) -> Xoshiro256PlusPlus {
        let mix = |rng: Xoshiro256PlusPlus, part: u64| {
            Xoshiro256PlusPlus::seed_from_u64({ rng }.random::<u64>() ^ part)
        };
        [repetition.into(), purpose]
            .into_iter()
            .fold(Xoshiro256PlusPlus::seed_from_u64(self.experiment.settings.seed), mix)
    }
}
