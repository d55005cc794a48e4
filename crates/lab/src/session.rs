//! A set of rigs from their start to their end, with the steps that every schedule is made of.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use hotcold_analysis::watch::{Habits, Watch};
use hotcold_experiment::file::Settings;
use hotcold_experiment::plan::Plan;
use hotcold_measurement::verdict::{STALL_SHARE, WINDOW_ERROR};
use hotcold_measurement::{Measurement, Unrest, timeline};
use hotcold_model::wire::load::{Load, Settled, Window};
use hotcold_model::wire::sysctl::Sysctls;
use hotcold_model::{Problem, group};
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::pace::Pace;
use crate::rigs::{RigId, Rigs, Seen, Slice, TrialId};
use crate::search::{self, Probe, Search};

/// The runner's own messages can hold a worker up for nearly this long.
const SHORTEST_STALL: Duration = Duration::from_millis(1);

/// A stall cannot add much to exchanges that are longer than this.
const SECOND_LOOK: Duration = Duration::from_millis(20);

/// What all sessions of a run have in common.
#[derive(Clone)]
pub struct Task<'a> {
    pub settings: Settings,
    pub plan: &'a Plan,
    pub rig_numbers: Vec<usize>,
    /// What was seen of the servers that were watched.
    pub watches: BTreeMap<String, Watch>,
}

impl Task<'_> {
    /// A random generator that depends only on the seed and these arguments, so that a resumed run
    /// makes the same choices.
    pub fn rng(&self, repetition: u32, purpose: u64) -> Xoshiro256PlusPlus {
        let mix = |rng: Xoshiro256PlusPlus, part: u64| {
            Xoshiro256PlusPlus::seed_from_u64({ rng }.random::<u64>() ^ part)
        };
        [repetition.into(), purpose]
            .into_iter()
            .fold(Xoshiro256PlusPlus::seed_from_u64(self.settings.seed), mix)
    }

    pub fn trial(&self, testbed: usize, point: usize) -> TrialId {
        TrialId { rig: RigId { testbed, number: self.rig_numbers[point] }, point }
    }

    /// A point with what is known of it before its rig starts.
    pub fn pace(&self, index: usize) -> Pace<'_> {
        let planned = &self.plan.points[index];
        let (point, timers) = (&planned.point, planned.server.timers);
        let watched = self.watches.get(&planned.server.name).and_then(|it| it.points.get(&index));
        let period = timers.and_then(|it| it.pings).filter(|_| point.delivery().is_some());
        let is_idle = point.hot_count() == 0 && point.storm.is_none();
        Pace {
            planned,
            exchange: Duration::ZERO,
            points_on_rig: 1,
            habits: watched.copied().unwrap_or(Habits { period, ..Habits::default() }),
            idle_duration: self.plan.idle_duration.filter(|_| is_idle && timers.is_none()),
        }
    }

    /// Whether a point's server is running already, and would hold the pools of several rigs at once.
    pub fn is_shared(&self, index: usize) -> bool {
        let (points, address) = (&self.plan.points, &self.plan.points[index].server.address);
        let mut at_its_address =
            (0..points.len()).filter(|it| points[*it].server.address == *address);
        address.is_some()
            && at_its_address.any(|it| self.rig_numbers[it] != self.rig_numbers[index])
    }

    /// A key that is equal for points whose rigs can be measured at the same time. A guest has only one
    /// set of sysctls.
    pub fn company(&self, index: usize) -> (Option<usize>, Sysctls) {
        (Some(index).filter(|_| self.is_shared(index)), self.plan.points[index].point.sysctls())
    }

    /// Starts the rigs of these groups of points on every testbed, and ends them after `steps`.
    /// `advance` hears of the open pools, and then of all measured time.
    pub fn in_session<T>(
        &self,
        rigs: &mut dyn Rigs,
        (repetition, groups): (u32, &[Vec<usize>]),
        advance: &mut dyn FnMut(Duration),
        steps: impl Fn(&mut Session<'_>) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        loop {
            let session = Session::start(self, rigs, repetition, groups, advance);
            let outcome = session.and_then(|mut session| steps(&mut session));
            if !rigs.stop(outcome.is_err()) {
                return outcome;
            }
        }
    }
}

/// What a session knows of one trial.
pub struct Ongoing<'a> {
    pub pace: Pace<'a>,
    /// The length of the server's pauses, if the window could not be aligned with them.
    pub stray_pause: Option<Duration>,
    pub unrest: Option<Unrest>,
    has_slices: bool,
    /// The length of the windows that were discarded, and the stalls in the others.
    discarded: Duration,
    stalled: Duration,
    /// In a search, the latest probe, and at its end the result.
    probe: Option<Probe>,
    found: Option<Measurement>,
}

pub struct Session<'a> {
    pub settings: &'a Settings,
    pub rigs: &'a mut dyn Rigs,
    pub rng: Xoshiro256PlusPlus,
    /// The trials that are compared with one baseline.
    pub groups: Vec<Vec<TrialId>>,
    pub trials: BTreeMap<TrialId, Ongoing<'a>>,
    pub advance: &'a mut dyn FnMut(Duration),
    /// The same in a whole repetition, so that paired points get the same hot set and arrivals.
    load_seed: u64,
    /// The trial whose load has left its rig warm.
    latest: Option<TrialId>,
    /// The rigs whose servers have reached their lasting speed.
    warmed: BTreeSet<RigId>,
}

impl<'a> Session<'a> {
    fn start(
        task: &'a Task<'a>,
        rigs: &'a mut dyn Rigs,
        repetition: u32,
        groups: &[Vec<usize>],
        advance: &'a mut dyn FnMut(Duration),
    ) -> Result<Self, Problem> {
        let mut rng = task.rng(repetition, 1 + groups.iter().flatten().sum::<usize>() as u64);
        let testbeds = rigs.servers().len();
        let everywhere =
            |point: &usize| Vec::from_iter((0..testbeds).map(|it| task.trial(it, *point)));
        let groups =
            Vec::from_iter(groups.iter().map(|it| Vec::from_iter(it.iter().flat_map(everywhere))));
        let mut by_rig = group::in_order(groups.concat(), |trial| trial.rig);
        by_rig.shuffle(&mut rng);
        rigs.start(repetition, &by_rig)?;
        advance(Duration::ZERO);
        let mut trials = BTreeMap::new();
        for on_rig in &by_rig {
            for trial in on_rig {
                let pace = Pace { points_on_rig: on_rig.len() as u32, ..task.pace(trial.point) };
                let unrest = pace.habits.trend.map(|it| Unrest::Trend(it, task.settings.watch));
                let (stray_pause, has_slices, discarded, stalled, probe, found) =
                    Default::default();
                trials.insert(
                    *trial,
                    Ongoing {
                        pace,
                        stray_pause,
                        unrest,
                        has_slices,
                        discarded,
                        stalled,
                        probe,
                        found,
                    },
                );
            }
        }
        let load_seed = task.rng(repetition, u64::MAX).random();
        Ok(Self {
            settings: &task.settings,
            rigs,
            rng,
            groups,
            trials,
            advance,
            load_seed,
            latest: None,
            warmed: BTreeSet::new(),
        })
    }

    pub fn trial(&mut self, trial: TrialId) -> &mut Ongoing<'a> {
        self.trials.get_mut(&trial).expect("the session has started its trials")
    }

    pub fn pace(&self, trial: TrialId) -> Pace<'a> {
        self.trials[&trial].pace
    }

    /// The point's load. In a search, that is the load of the current probe.
    pub fn load(&self, trial: TrialId, warmup: Duration) -> Load {
        let Ongoing { pace, probe, .. } = &self.trials[&trial];
        let load = pace.planned.point.load(trial.point, self.load_seed, warmup);
        probe.map_or(load.clone(), |probe| probe.applied_to(load, &pace.planned.point))
    }

    /// A window that keeps a timeline.
    pub fn with_timeline(&self, length: Duration) -> Window {
        let interval = self.settings.interval.unwrap_or(timeline::interval_for(length));
        Window { interval: Some(interval), ..Window::of(length) }
    }

    /// Runs a closed loop for its `warmup`, which shows how fast it is. A server that was seen to need
    /// more load than that gets it first.
    pub fn find_pace(&mut self, trial: TrialId) -> Result<(), Problem> {
        let Pace { habits, planned, .. } = self.pace(trial);
        if let Some(warming) =
            habits.warming.filter(|_| !planned.external && self.warmed.insert(trial.rig))
        {
            self.rigs.warm(trial, &self.load(trial, warming))?;
        }
        if self.pace(trial).can_be_sliced() {
            let mut exchange = self.rigs.warm(trial, &self.load(trial, self.settings.warmup))?;
            // A stall in that load would lengthen every window, so the quicker of two loads counts.
            if exchange.is_some_and(|it| it < SECOND_LOOK) {
                exchange = exchange.min(self.rigs.warm(trial, &self.load(trial, SECOND_LOOK / 4))?);
            }
            self.trial(trial).pace.exchange = exchange.unwrap_or_default();
        }
        Ok(())
    }

    /// The warm-up that the trial needs now. A rig cools while the counters of an external server
    /// are read, which happens around a trial's first slice.
    pub fn warming(&self, trial: TrialId) -> Duration {
        let latest = self.latest.filter(|it| it.rig == trial.rig && !self.cools(trial));
        self.pace(trial).warming_after(latest.map(|it| self.pace(it)), self.settings)
    }

    /// Whether the trial's own load has left its rig warm.
    pub fn was_latest(&self, trial: TrialId) -> bool {
        self.latest == Some(trial)
    }

    fn cools(&self, trial: TrialId) -> bool {
        !self.trials[&trial].has_slices && !self.pace(trial).planned.server.built_in
    }

    pub fn slice(
        &mut self,
        trial: TrialId,
        warmup: Duration,
        is_only: bool,
        window: &mut dyn FnMut(Settled) -> Window,
    ) -> Result<Seen, Problem> {
        self.latest = Some(trial).filter(|it| !self.cools(*it));
        self.trial(trial).has_slices = true;
        self.rigs.slice(trial, Slice { load: self.load(trial, warmup), is_only, window })
    }

    /// Has `measure` give these trials windows of this `length`. If the machine stalls in them, they are
    /// discarded and measured again at once. A trial discards no more than it was to measure.
    pub fn without_stalls(
        &mut self,
        trials: &[TrialId],
        length: Duration,
        mut measure: impl FnMut(&mut Self) -> Result<Seen, Problem>,
    ) -> Result<Seen, Problem> {
        let budget =
            self.trial(trials[0]).probe.map_or(self.settings.duration, |it| it.length).max(length);
        // In an open loop, a stall also delays the requests that come after it.
        let share = self.load(trials[0], length).rate.map_or(WINDOW_ERROR, |_| STALL_SHARE);
        loop {
            let seen = measure(self)?;
            let has_time = self.trial(trials[0]).discarded
                + seen.measured.length.max(length).min(budget)
                <= budget;
            // A pause of the server stretches a window, and must not make it likelier to be discarded.
            let tolerated = length.max(seen.measured.length).mul_f64(share);
            if seen.stall <= tolerated.max(SHORTEST_STALL) || !has_time {
                trials.iter().for_each(|trial| self.trial(*trial).stalled += seen.stall);
                return Ok(seen);
            }
            for trial in trials {
                self.trial(*trial).discarded += seen.measured.length.max(length);
                self.rigs.discard(*trial)?;
            }
        }
    }

    pub fn is_search(&self, trial: TrialId) -> bool {
        Search::of(&self.pace(trial).planned.point, Duration::ZERO).is_some()
    }

    /// Has `slice` measure a whole trial of this length, or each probe of its search.
    pub fn in_one_piece(
        &mut self,
        trial: TrialId,
        length: Duration,
        slice: impl Fn(&mut Self, Duration) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        match Search::of(&self.pace(trial).planned.point, length) {
            None => slice(self, length)?,
            Some(mut search) => {
                while let Some(probe) = search.next_probe() {
                    self.trial(trial).probe = Some(probe);
                    slice(self, probe.length)?;
                    search.record(self.collect(trial)?);
                }
                let (result, Ongoing { probe, found, .. }) =
                    (search.finish().unwrap_or_default(), self.trial(trial));
                // Any profile is taken at the rate that was found.
                probe.iter_mut().for_each(|it| it.rate_per_s = result.offered_per_s);
                *found = Some(result);
            }
        }
        (self.advance)(self.settings.duration);
        Ok(())
    }

    fn collect(&mut self, trial: TrialId) -> Result<Measurement, Problem> {
        let point = &self.pace(trial).planned.point;
        // Each probe of a search starts afresh.
        self.trial(trial).discarded = Duration::ZERO;
        Ok(Measurement {
            stalled: std::mem::take(&mut self.trial(trial).stalled),
            cold: point.cold_count(),
            is_idle: point.hot_count() == 0,
            offered_per_s: self.load(trial, Duration::ZERO).rate.map(|(rate, _)| rate),
            stray_pause: self.trial(trial).stray_pause.take(),
            unrest: self.trial(trial).unrest,
            ..self.rigs.collect(trial)?
        })
    }

    /// Verifies the pools again, and returns every trial's measurement.
    pub fn finish(&mut self) -> Result<BTreeMap<TrialId, Measurement>, Problem> {
        self.rigs.verify()?;
        let all = self.groups.concat();
        let measurement = |trial: TrialId| {
            let last = self.collect(trial)?;
            Ok((
                trial,
                match self.trial(trial).found.take() {
                    Some(found) => search::completed(found, last),
                    None => last,
                },
            ))
        };
        all.into_iter().map(measurement).collect()
    }
}
