//! Measures a plan: each repetition, batch by batch, on fresh processes.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use hotcold_model::coordinates::Coordinates;
use hotcold_model::experiment::Experiment;
use hotcold_model::host::Host;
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
use crate::noise::Snapshot;
use crate::rig::Rig;
use crate::site::Site;
use crate::store::Writer;
use crate::venue::generator_of;
use crate::{Venue, forecast, slices};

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

/// A plan on machines that have admitted it.
pub struct Runner<'a> {
    venue: &'a mut Venue,
    experiment: &'a Experiment,
    plan: &'a Plan,
    batches: Vec<Batch>,
    rig_numbers: Vec<usize>,
    /// The repetition that the guests were last booted for.
    booted_for: Option<u32>,
}

/// The live rigs of each site, by their numbers.
type Rigs = Vec<BTreeMap<usize, Rig>>;

/// A point on a site: the places of both.
type Spot = (usize, usize);

impl<'a> Runner<'a> {
    /// Divides the plan into batches.
    pub fn new(venue: &'a mut Venue, experiment: &'a Experiment, plan: &'a Plan) -> Self {
        let (batches, rig_numbers) = (venue.batches(plan, experiment), batch::rig_numbers(plan));
        Self { venue, experiment, plan, batches, rig_numbers, booted_for: None }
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
        self.venue.servers().into_iter().map(on).sum()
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
            if self.booted_for.replace(repetition).is_some_and(|earlier| earlier != repetition) {
                self.venue.sites.iter_mut().try_for_each(Site::renew)?;
            }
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
                let spots = self.spots(batch.stored_points());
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
        let at_start = self.venue.sites.iter_mut().map(|site| site.machines[0].activity());
        let at_start: Vec<Activity> = at_start.collect::<Result<_, _>>()?;
        let mut rigs = self.build(batch, writer, &mut rng)?;
        let sites = 0..rigs.len();
        let before: Vec<Snapshot> =
            sites.clone().map(|site| self.snapshot(site, &mut rigs)).collect::<Result<_, _>>()?;
        let own_noise = self.visit(batch, repetition, &mut rigs, &mut rng, advance)?;
        let after: Vec<Snapshot> =
            sites.clone().map(|site| self.snapshot(site, &mut rigs)).collect::<Result<_, _>>()?;
        rigs.iter_mut().flat_map(BTreeMap::values_mut).try_for_each(Rig::verify)?;

        let mut trials = Vec::new();
        for site in sites {
            let measure = |index: usize| {
                let point = &self.plan.points[index].point;
                Ok(Measurement {
                    cold: point.cold_count(),
                    offered_per_s: point.rate,
                    noise: own_noise
                        .get(&(site, index))
                        .copied()
                        .or_else(|| after[site].noise_since(&before[site])),
                    listen_overflows: after[site].overflows_since(&at_start[site]),
                    ..self.rig(&mut rigs, (site, index)).measurement(index)?
                })
            };
            trials.extend(self.collect(batch, site, repetition, measure)?);
        }
        rigs.iter_mut().flat_map(BTreeMap::values_mut).for_each(Rig::dismiss);
        Ok(trials)
    }

    /// Starts all servers first: once the pools are open, there may be no free port left to listen on.
    fn build(
        &mut self,
        batch: &Batch,
        writer: &Writer,
        rng: &mut Xoshiro256PlusPlus,
    ) -> Result<Rigs, Problem> {
        let members = self.members(batch);
        let mut order = self.spots(members.keys().copied());
        order.shuffle(rng);
        let mut rigs: Rigs = self.venue.sites.iter().map(|_| BTreeMap::new()).collect();
        for (site, number) in &order {
            let rig = Rig::start(&self.venue.sites[*site], self.experiment, &members[number])?;
            if let Some(configuration) = &rig.configuration {
                writer.keep_configuration(&members[number][0].server, *number, configuration)?;
            }
            rigs[*site].insert(*number, rig);
        }
        for (site, number) in order {
            rigs[site]
                .get_mut(&number)
                .expect("it was just started")
                .open(&mut self.venue.sites[site])?;
        }
        Ok(rigs)
    }

    /// Measures every slice, with the sites as part of each round. A trial in one piece meets its
    /// own noise, not the batch's, so that is returned for it.
    fn visit(
        &mut self,
        batch: &Batch,
        repetition: u32,
        rigs: &mut Rigs,
        rng: &mut Xoshiro256PlusPlus,
        advance: &mut dyn FnMut(f64),
    ) -> Result<BTreeMap<Spot, Noise>, Problem> {
        let settings = &self.experiment.settings;
        let (mut groups, mut warmups) = (Vec::new(), Vec::new());
        for group in &batch.groups {
            let one_piece =
                group.points.iter().any(|index| slices::is_one_piece(&self.plan.points[*index]));
            let (spots, mut slowest) = (self.spots(group.points.iter().copied()), Duration::ZERO);
            for spot in spots.iter().filter(|_| !one_piece) {
                let rig = self.rig(rigs, *spot);
                slowest = slowest.max(rig.warm(&rig.parts(&self.load(
                    spot.1,
                    repetition,
                    settings.warmup,
                )))?);
            }
            groups.push((spots, if one_piece { 1 } else { slices::count(settings, slowest) }));
            warmups.push(if one_piece { settings.warmup } else { Duration::ZERO });
        }
        let windows: Vec<Duration> =
            groups.iter().map(|(_, count)| settings.duration / *count).collect();
        let whole = settings.duration * (batch.points().count() * rigs.len()) as u32;
        let (mut measured, mut own_noise) = (Duration::ZERO, BTreeMap::new());
        for (group, spot @ (site, index)) in slices::order(groups, rng) {
            let before = (windows[group] == settings.duration)
                .then(|| self.snapshot(site, rigs))
                .transpose()?;
            let (planned, rig) = (&self.plan.points[index], self.rig(rigs, spot));
            let load = self.load(index, repetition, warmups[group]);
            match planned.external {
                true => {
                    rig.generate(generator_of(planned, self.experiment), load, windows[group])?
                }
                false => rig.slice(&rig.parts(&load), windows[group])?,
            }
            if let Some(before) = before {
                own_noise.extend(
                    self.snapshot(site, rigs)?.noise_since(&before).map(|noise| (spot, noise)),
                );
            }
            measured += windows[group];
            advance(measured.div_duration_f64(whole));
        }
        Ok(own_noise)
    }

    /// The trials of one site, each paired with the baseline of its group.
    fn collect(
        &self,
        batch: &Batch,
        site: usize,
        repetition: u32,
        mut measure: impl FnMut(usize) -> Result<Measurement, Problem>,
    ) -> Result<Vec<Trial>, Problem> {
        let mut trials = BTreeMap::new();
        for group in &batch.groups {
            let mut baseline = None;
            for (place, index) in group.points.iter().copied().enumerate() {
                let mut measurement = measure(index)?;
                let (per_s, verdict) = *baseline.get_or_insert_with(|| {
                    (measurement.metric(REQUESTS_PER_S), Verdict::of(&measurement).0)
                });
                measurement.baseline_per_s = per_s;
                if place > 0 || group.stores_baseline {
                    trials.insert(
                        index,
                        Trial::new(
                            self.coordinates((site, index)),
                            repetition,
                            &measurement,
                            verdict,
                        ),
                    );
                }
            }
        }
        Ok(trials.into_values().collect())
    }

    fn snapshot(&mut self, site: usize, rigs: &mut Rigs) -> Result<Snapshot, Problem> {
        Snapshot::take(&mut self.venue.sites[site], rigs[site].values_mut())
    }

    /// Each of these on each site.
    fn spots(&self, indices: impl Iterator<Item = usize>) -> Vec<Spot> {
        indices
            .flat_map(|index| (0..self.venue.sites.len()).map(move |site| (site, index)))
            .collect()
    }

    fn rig<'r>(&self, rigs: &'r mut Rigs, (site, index): Spot) -> &'r mut Rig {
        rigs[site].get_mut(&self.rig_numbers[index]).expect("every point of the batch has its rig")
    }

    fn members(&self, batch: &Batch) -> BTreeMap<usize, Vec<&'a Planned>> {
        let mut members: BTreeMap<usize, Vec<&Planned>> = BTreeMap::new();
        batch.points().for_each(|index| {
            members.entry(self.rig_numbers[index]).or_default().push(&self.plan.points[index])
        });
        members
    }

    fn coordinates(&self, (site, index): Spot) -> Coordinates {
        Coordinates::on(&self.plan.points[index].point, self.venue.sites[site].server())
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
