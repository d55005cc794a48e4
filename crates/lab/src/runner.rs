//! Measures a plan: each repetition, batch by batch, on fresh processes.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use hotcold_model::coordinates::Coordinates;
use hotcold_model::experiment::Experiment;
use hotcold_model::measurement::{Activity, Measurement, Noise};
use hotcold_model::message::Load;
use hotcold_model::metric::REQUESTS_PER_S;
use hotcold_model::plan::{Plan, Planned};
use hotcold_model::trial::Trial;
use hotcold_model::verdict::Verdict;
use hotcold_model::{Problem, precision};
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::batch::{self, Batch};
use crate::rig::Rig;
use crate::site::generator_of;
use crate::store::Writer;
use crate::{Site, slices};

/// How far a run has come.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// The repetition under way, from 1.
    pub repetition: u32,
    /// The repetitions in all, as far as that is known: a `precision` adds some after its pilot.
    pub repetitions: u32,
    /// The trials that are on disk.
    pub saved: usize,
    /// The expected time of all that this call has measured so far.
    pub done: Duration,
    /// The expected time of all that it has to measure.
    pub total: Duration,
}

/// A plan on a machine that has admitted it.
pub struct Runner<'a> {
    site: &'a mut Site,
    experiment: &'a Experiment,
    plan: &'a Plan,
    batches: Vec<Batch>,
    rig_numbers: Vec<usize>,
}

type Rigs = BTreeMap<usize, Rig>;

impl<'a> Runner<'a> {
    /// Divides the plan into batches.
    pub fn new(site: &'a mut Site, experiment: &'a Experiment, plan: &'a Plan) -> Self {
        let batches = batch::divide(plan, experiment.settings.duration, site.connection_budget());
        Self { site, experiment, plan, batches, rig_numbers: batch::rig_numbers(plan) }
    }

    /// About how long the whole run takes, if a request costs ten microseconds beside its work.
    pub fn expected_time(&self) -> Duration {
        let repetition: Duration = self.batches.iter().map(|batch| self.expected_for(batch)).sum();
        repetition.saturating_mul(precision::pilot(&self.experiment.settings))
    }

    fn expected_for(&self, batch: &Batch) -> Duration {
        let settings = &self.experiment.settings;
        let request =
            |planned: &Planned| Duration::from_micros(10) + planned.point.work.unwrap_or_default();
        let trial = |planned: &Planned| {
            let exchange = request(planned) * planned.point.hot_count();
            let slices = if slices::is_one_piece(planned) {
                0
            } else {
                slices::count(settings, exchange) + 1
            };
            let is_tool = planned.external
                && !self.experiment.generators.contains_key(&planned.point.generator);
            let duration = if is_tool {
                Duration::from_secs_f64(settings.duration.as_secs_f64().ceil())
            } else {
                settings.duration
            };
            settings.warmup
                + duration
                + (exchange * 11 / 2 + Duration::from_millis(1)).saturating_mul(slices)
        };
        let rig = |planned: &Planned| {
            Duration::from_millis(10) + request(planned) * 6 * planned.point.connections()
        };
        let trials: Duration = batch.points().map(|index| trial(&self.plan.points[index])).sum();
        trials + self.members(batch).values().map(|points| rig(points[0])).sum()
    }

    /// Measures every batch that `stored` does not hold whole, and saves each as it ends.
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
        writer.restart(&trials)?;
        progress.total += pending.iter().map(|(_, batch)| self.expected_for(batch)).sum();
        for (repetition, batch) in pending {
            (progress.repetition, progress.saved) = (repetition, trials.len());
            report(*progress);
            let expected = self.expected_for(&batch);
            let mut advance = |share: f64| {
                report(Progress { done: progress.done + expected.mul_f64(share), ..*progress })
            };
            let measured = self.measure_batch(&batch, repetition, writer, &mut advance)?;
            writer.append(&measured)?;
            trials.extend(measured);
            (progress.saved, progress.done) = (trials.len(), progress.done + expected);
            report(*progress);
        }
        Ok(trials)
    }

    /// The batches still to measure, and the stored trials that stay: ratios are paired, so a
    /// batch that was saved in part is measured again whole.
    fn pending(&self, mut stored: Vec<Trial>, repetitions: u32) -> (Vec<(u32, Batch)>, Vec<Trial>) {
        let mut have: HashSet<(Coordinates, u32)> =
            stored.iter().map(|trial| (trial.at.clone(), trial.repetition)).collect();
        let mut pending = Vec::new();
        for repetition in 1..=repetitions {
            let mut batches = self.batches.clone();
            batches.shuffle(&mut self.rng(repetition, 0));
            for batch in batches {
                let keys =
                    || batch.stored_points().map(|index| (self.coordinates(index), repetition));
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
        let at_start = self.site.activity()?;
        let mut members: Vec<(usize, Vec<&Planned>)> = self.members(batch).into_iter().collect();
        members.shuffle(&mut rng);
        // All servers first: once the pools are open, there may be no free port left to listen on.
        let mut rigs = Rigs::new();
        for (number, points) in &members {
            let rig = Rig::start(self.site, self.experiment, points)?;
            if let Some(configuration) = &rig.configuration {
                writer.keep_configuration(&points[0].server, *number, configuration)?;
            }
            rigs.insert(*number, rig);
        }
        members.iter().try_for_each(|(number, _)| rig(&mut rigs, *number).open())?;

        let before = self.snapshot(&mut rigs)?;
        let own_noise = self.visit(batch, repetition, &mut rigs, &mut rng, advance)?;
        let after = self.snapshot(&mut rigs)?;
        rigs.values_mut().try_for_each(Rig::verify)?;

        let shared = Measurement {
            noise: self.noise(&before, &after),
            listen_overflows: after
                .0
                .listen_overflows
                .zip(at_start.listen_overflows)
                .map(|(end, start)| end.saturating_sub(start)),
            shared_core: self
                .site
                .host
                .pinning
                .map_or(self.site.host.cores == 1, |cores| cores.server == cores.client),
            ..Measurement::default()
        };
        let trials = self.collect(batch, repetition, &mut rigs, &shared, &own_noise);
        rigs.values_mut().for_each(Rig::dismiss);
        trials
    }

    /// Measures every slice. A trial in one piece meets its own noise, not the batch's, so that is returned for it.
    fn visit(
        &mut self,
        batch: &Batch,
        repetition: u32,
        rigs: &mut Rigs,
        rng: &mut Xoshiro256PlusPlus,
        advance: &mut dyn FnMut(f64),
    ) -> Result<BTreeMap<usize, Noise>, Problem> {
        let settings = &self.experiment.settings;
        let (mut groups, mut warmups) = (Vec::new(), Vec::new());
        for group in &batch.groups {
            let one_piece =
                group.points.iter().any(|index| slices::is_one_piece(&self.plan.points[*index]));
            let mut slowest = Duration::ZERO;
            for index in group.points.iter().filter(|_| !one_piece) {
                slowest = slowest.max(rig(rigs, self.rig_numbers[*index]).warm(self.load(
                    *index,
                    repetition,
                    settings.warmup,
                ))?);
            }
            groups.push((
                group.points.clone(),
                if one_piece { 1 } else { slices::count(settings, slowest) },
            ));
            warmups.push(if one_piece { settings.warmup } else { Duration::ZERO });
        }
        let windows: Vec<Duration> =
            groups.iter().map(|(_, count)| settings.duration / *count).collect();
        let (mut measured, whole) =
            (Duration::ZERO, settings.duration * batch.points().count() as u32);
        let mut own_noise = BTreeMap::new();
        for (group, index) in slices::order(groups, rng) {
            let before =
                (windows[group] == settings.duration).then(|| self.snapshot(rigs)).transpose()?;
            let (planned, rig) = (&self.plan.points[index], rig(rigs, self.rig_numbers[index]));
            let load = self.load(index, repetition, warmups[group]);
            match planned.external {
                true => {
                    rig.generate(generator_of(planned, self.experiment), load, windows[group])?
                }
                false => rig.slice(load, windows[group])?,
            }
            if let Some(before) = before {
                let after = self.snapshot(rigs)?;
                own_noise.extend(self.noise(&before, &after).map(|noise| (index, noise)));
            }
            measured += windows[group];
            advance(measured.div_duration_f64(whole));
        }
        Ok(own_noise)
    }

    fn collect(
        &self,
        batch: &Batch,
        repetition: u32,
        rigs: &mut Rigs,
        shared: &Measurement,
        own_noise: &BTreeMap<usize, Noise>,
    ) -> Result<Vec<Trial>, Problem> {
        let mut trials = Vec::new();
        for group in &batch.groups {
            let mut baseline = None;
            for (place, index) in group.points.iter().copied().enumerate() {
                let point = &self.plan.points[index].point;
                let Measurement { tally, reported, server, pool, .. } =
                    rig(rigs, self.rig_numbers[index]).measurement(index)?;
                let noise = own_noise.get(&index).copied().or(shared.noise);
                let (cold, offered_per_s) = (point.cold_count(), point.rate);
                let mut measurement = Measurement {
                    tally,
                    reported,
                    server,
                    pool,
                    cold,
                    offered_per_s,
                    noise,
                    ..shared.clone()
                };
                let (per_s, verdict) = *baseline.get_or_insert_with(|| {
                    (measurement.metric(REQUESTS_PER_S), Verdict::of(&measurement).0)
                });
                measurement.baseline_per_s = per_s;
                if place > 0 || group.stores_baseline {
                    trials.push((
                        index,
                        Trial::new(self.coordinates(index), repetition, &measurement, verdict),
                    ));
                }
            }
        }
        trials.sort_by_key(|(index, _)| *index);
        Ok(trials.into_iter().map(|(_, trial)| trial).collect())
    }

    /// The host's totals, and the CPU time of all rigs on the server's core and on the client's.
    fn snapshot(&mut self, rigs: &mut Rigs) -> Result<(Activity, [u64; 2]), Problem> {
        let mut ours = [0; 2];
        for rig in rigs.values_mut() {
            let [server, client] = rig.cpu_ns()?;
            ours = [ours[0] + server, ours[1] + client];
        }
        Ok((self.site.activity()?, ours))
    }

    fn noise(&self, before: &(Activity, [u64; 2]), after: &(Activity, [u64; 2])) -> Option<Noise> {
        let cores = self.site.host.pinning?;
        let [server_ns, client_ns] =
            [0, 1].map(|side| after.1[side].saturating_sub(before.1[side]));
        Noise::between(&before.0, &after.0, &[(cores.server, server_ns), (cores.client, client_ns)])
    }

    fn members(&self, batch: &Batch) -> BTreeMap<usize, Vec<&'a Planned>> {
        let mut members: BTreeMap<usize, Vec<&Planned>> = BTreeMap::new();
        batch.points().for_each(|index| {
            members.entry(self.rig_numbers[index]).or_default().push(&self.plan.points[index])
        });
        members
    }

    fn coordinates(&self, index: usize) -> Coordinates {
        Coordinates::new(&self.plan.points[index].point, &self.site.host.kernel)
    }

    /// Points of one repetition share a seed, so that paired ones have the same hot set and arrivals.
    fn load(&self, id: usize, repetition: u32, warmup: Duration) -> Load {
        Load::new(&self.plan.points[id].point, id, self.rng(repetition, u64::MAX).random(), warmup)
    }

    /// A stream that depends on its arguments alone, so that a resumed run makes the same choices.
    fn rng(&self, repetition: u32, purpose: u64) -> Xoshiro256PlusPlus {
        let mix = |rng: Xoshiro256PlusPlus, part: u64| {
            Xoshiro256PlusPlus::seed_from_u64({ rng }.random::<u64>() ^ part)
        };
        [repetition.into(), purpose]
            .into_iter()
            .fold(Xoshiro256PlusPlus::seed_from_u64(self.experiment.settings.seed), mix)
    }
}

fn rig(rigs: &mut Rigs, number: usize) -> &mut Rig {
    rigs.get_mut(&number).expect("every point of the batch has its rig")
}
