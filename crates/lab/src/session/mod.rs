//! A session starts a set of rigs, measures them in turns, and then verifies their pools again.

mod aside;
mod search;
mod slice;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use hotcold_analysis::manifest::Isolation;
use hotcold_analysis::search::{Probe, Search};
use hotcold_experiment::file::Experiment;
use hotcold_experiment::plan::{Plan, Planned};
use hotcold_measurement::Measurement;
use hotcold_measurement::noise::Noise;
use hotcold_model::Problem;
use hotcold_model::wire::activity::Activity;
use hotcold_model::wire::counts::Pauses;
use hotcold_store::Writer;
use hotcold_sys::job_control::Mark;
use hotcold_testbed::testbed::Testbed;
use rand::seq::SliceRandom;
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::member::{Member, Members, RigId, learn_from_watches, watch_idle};
use crate::rig::Rig;
use crate::rig::snapshot::Snapshot;
use hotcold_schedule::habits::Habits;
use hotcold_schedule::isolation::{Watch, lone_window};
use hotcold_schedule::slices::{self, Pace, Slice};

/// A point on a testbed: the testbed's index and the point's index.
pub type Spot = (usize, usize);

/// What the sessions of one batch have in common.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub experiment: &'a Experiment,
    pub plan: &'a Plan,
    pub rig_numbers: &'a [usize],
    pub writer: &'a Writer,
    /// All points of a repetition use this seed, so paired points get the same hot set and
    /// arrivals.
    pub load_seed: u64,
}

pub struct Session<'a> {
    task: Task<'a>,
    testbeds: &'a mut [Testbed],
    habits: &'a mut Habits,
    rng: &'a mut Xoshiro256PlusPlus,
    began: Mark,
    members: Members,
    paces: BTreeMap<Spot, Pace<'a>>,
    /// The point that was under load last.
    latest: Option<Spot>,
    /// The noise during each trial that has a single slice. It replaces the whole session's noise.
    own_noise: BTreeMap<Spot, Noise>,
    stray_pauses: BTreeMap<Spot, Duration>,
    /// The latest probe of each search, and the result of each that is over.
    probes: BTreeMap<Spot, Probe>,
    found: BTreeMap<Spot, Measurement>,
}

impl<'a> Session<'a> {
    pub fn new(
        task: Task<'a>,
        testbeds: &'a mut [Testbed],
        habits: &'a mut Habits,
        rng: &'a mut Xoshiro256PlusPlus,
    ) -> Self {
        let (members, paces, own_noise, stray_pauses, probes, found) = Default::default();
        Self {
            task,
            testbeds,
            habits,
            rng,
            began: Mark::now(),
            members,
            paces,
            latest: None,
            own_noise,
            stray_pauses,
            probes,
            found,
        }
    }

    /// Measures these groups of points on every testbed, and passes each slice's time to `advance`.
    /// Returns `None` if a server turned out to need isolating, or if the run was suspended.
    /// All the groups then have to be measured again.
    pub fn measure(
        mut self,
        groups: &[Vec<usize>],
        advance: &mut dyn FnMut(Duration),
    ) -> Result<Option<BTreeMap<Spot, Measurement>>, Problem> {
        let known = self.habits.clone();
        let measured = self.attempt(groups, advance);
        let may_go_on = self.testbeds[0].machines[0].launcher.check().is_ok();
        if may_go_on && self.began.was_suspended() {
            // Whatever was measured, learnt or timed out may be due to the suspension.
            *self.habits = known;
            self.members.values_mut().for_each(|member| member.rig.dismiss(true));
            return Ok(None);
        }
        let suspended =
            self.members.values_mut().filter(|it| it.isolation == Some(Isolation::Suspended));
        let ended = suspended.filter(|_| measured.is_err()).filter_map(|member| {
            let has_ended = member.rig.server_cpu().is_err();
            has_ended.then(|| (member.server.clone(), Isolation::EndsWhenSuspended))
        });
        let begins_anew = may_go_on && self.habits.learn(ended);
        self.members.values_mut().for_each(|member| member.rig.dismiss(measured.is_err()));
        if begins_anew { Ok(None) } else { measured }
    }

    fn attempt(
        &mut self,
        groups: &[Vec<usize>],
        advance: &mut dyn FnMut(Duration),
    ) -> Result<Option<BTreeMap<Spot, Measurement>>, Problem> {
        let at_start = self.testbeds.iter_mut().map(|testbed| testbed.machines[0].activity());
        let at_start: Vec<Activity> = at_start.collect::<Result<_, _>>()?;
        self.build(&groups.concat())?;
        if watch_idle(&mut self.members, self.habits)? {
            return Ok(None);
        }
        let (before, began) = (self.snapshots()?, Instant::now());
        if self.take_turns(groups, advance)? {
            return Ok(None);
        }
        let after = self.snapshots()?;
        self.slices_aside(began.elapsed())?;
        for (id, member) in &mut self.members {
            member.awake(&mut self.testbeds[id.0], |rig, _| rig.verify())?;
        }

        // CPU time that a server hides would pass for that of other processes.
        let hiding = self.members.iter().filter(|(_, member)| member.rig.hides_cpu_time);
        let hiding: Vec<RigId> = hiding.map(|(id, _)| *id).collect();
        let measure = |spot @ (testbed, _): Spot| {
            let (id, mut own) = (self.rig_id(spot), self.collect(spot)?);
            if let Some(found) = self.found.remove(&spot) {
                own = search::completed(found, own);
            }
            let noise = own.noise;
            let are_others_unknown =
                if noise.is_some() { hiding.contains(&id) } else { !hiding.is_empty() };
            let known =
                |it: Noise| if are_others_unknown { Noise { others: 0.0, ..it } } else { it };
            let measurement = Measurement {
                noise: noise.or_else(|| after[testbed].noise_since(&before[testbed])).map(known),
                are_others_unknown,
                throttling: after[testbed].throttling_since(&before[testbed]),
                packet_drops: after[testbed].packet_drops_since(&before[testbed]),
                listen_overflows: (self.member(id).rig.own_overflows()?)
                    .or(after[testbed].overflows_since(&at_start[testbed])),
                ..own
            };
            Ok((spot, measurement))
        };
        spots(at_start.len(), groups.concat())
            .into_iter()
            .map(measure)
            .collect::<Result<_, _>>()
            .map(Some)
    }

    /// Starts all rigs before it opens any pool, because open pools may leave no port to listen on.
    fn build(&mut self, points: &[usize]) -> Result<(), Problem> {
        let Task { experiment, plan, rig_numbers, writer, .. } = self.task;
        let mut rigs: BTreeMap<usize, Vec<&Planned>> = BTreeMap::new();
        for index in points {
            rigs.entry(rig_numbers[*index]).or_default().push(&plan.points[*index]);
        }
        let mut order = spots(self.testbeds.len(), rigs.keys().copied());
        order.shuffle(self.rng);
        for id @ (testbed, number) in order.iter().copied() {
            let planned = rigs[&number][0];
            let sysctls = planned.point.sysctls();
            self.testbeds[testbed].switch_sysctls(&sysctls)?;
            let mut rig = Rig::start(&self.testbeds[testbed], experiment, &rigs[&number])?;
            if let Some(configuration) = &rig.configuration {
                writer.keep_configuration(&planned.server, number, configuration)?;
            }
            let is_alone = self.habits.is_alone(planned);
            let isolation = self.habits.isolated.get(&planned.server).copied();
            let isolation = isolation.filter(|why| !is_alone || *why != Isolation::Suspended);
            if isolation == Some(Isolation::Suspended) {
                rig.suspend()?;
            }
            let takes_turns = !planned.built_in && !is_alone;
            let watch = takes_turns.then(Watch::default);
            self.members.insert(
                id,
                Member { rig, server: planned.server.clone(), sysctls, isolation, watch },
            );
        }
        for id in order {
            let member = self.members.get_mut(&id).expect("it was just started");
            member.awake(&mut self.testbeds[id.0], Rig::open)?;
            if !member.rig.processes.is_empty() {
                self.habits.processes.insert(member.server.clone(), member.rig.processes.clone());
            }
            self.habits
                .tls
                .extend(member.rig.negotiated.clone().map(|it| (member.server.clone(), it)));
        }
        for spot @ (_, index) in spots(self.testbeds.len(), points.iter().copied()) {
            let points_on_rig = rigs[&rig_numbers[index]].len() as u32;
            let point = &plan.points[index].point;
            self.paces.insert(spot, Pace { point, exchange: Duration::ZERO, points_on_rig });
        }
        Ok(())
    }

    /// Measures every slice. Each round covers all testbeds. Returns true if it stopped because a
    /// server needs isolating.
    fn take_turns(
        &mut self,
        groups: &[Vec<usize>],
        advance: &mut dyn FnMut(Duration),
    ) -> Result<bool, Problem> {
        let began = Instant::now();
        let groups = groups.iter().map(|group| self.cut_into_slices(group));
        let groups: Vec<_> = groups.collect::<Result<_, _>>()?;
        let (paces, mut rng) = (self.paces.clone(), self.rng.clone());
        self.rng.jump();
        for turn in slices::order(groups, |spot| paces[&spot].exchanges_per_s(), &mut rng) {
            if turn.iter().all(|slice| !self.member(slice.rig).rig.takes(slice.point.1)) {
                continue;
            }
            self.give_turn(turn[0].rig, |session| {
                turn.iter().try_fold(Pauses::default(), |pauses, slice| {
                    let count = slice.count * slice.in_a_row;
                    let duration = session.task.experiment.settings.duration;
                    let planned = &session.task.plan.points[slice.point.1];
                    let is_alone = session.habits.is_alone(planned);
                    let window = if is_alone { lone_window(duration) } else { duration };
                    let more = match Search::of(&planned.point, window) {
                        Some(search) => session.search(slice.point, search)?,
                        None => (0..slice.in_a_row).try_fold(Pauses::default(), |pauses, _| {
                            session.slice(slice.point, count).map(|more| pauses + more)
                        })?,
                    };
                    advance(duration / slice.count);
                    Ok(pauses + more)
                })
            })?;
            if self.began.was_suspended()
                || learn_from_watches(&self.members, self.habits, began, false)
            {
                return Ok(true);
            }
        }
        for Member { rig, watch, .. } in self.members.values_mut() {
            if let Some(watch) = watch {
                watch.idled(rig.server_cpu()?);
            }
        }
        Ok(learn_from_watches(&self.members, self.habits, began, true))
    }

    /// Decides how many slices the points of a group get. Each closed loop first runs for its
    /// `warmup`, which shows how fast it is.
    fn cut_into_slices(&mut self, group: &[usize]) -> Result<Vec<Slice<Spot, RigId>>, Problem> {
        let (Task { experiment, plan, .. }, testbeds) = (self.task, self.testbeds.len());
        let spots = spots(testbeds, group.iter().copied());
        for spot in spots.iter().filter(|(_, index)| !slices::is_one_piece(&plan.points[*index])) {
            let (id, load) = (self.rig_id(*spot), self.load(*spot, experiment.settings.warmup));
            self.give_turn(id, |session| {
                let rig = &mut session.member(id).rig;
                let exchange = rig.warm(&rig.parts(&load))?;
                session
                    .paces
                    .entry(*spot)
                    .and_modify(|it| it.exchange = exchange.unwrap_or_default());
                // A server's first requests are often slow, so pauses here do not count.
                Ok(Pauses::default())
            })?;
        }
        // A point whose requests time out gets one slice, since each slice waits out the timeout.
        let is_whole = |spot: &Spot| {
            let planned = &plan.points[spot.1];
            let is_unanswered = self.paces[spot].exchange.is_zero();
            slices::is_one_piece(planned) || self.habits.is_alone(planned) || is_unanswered
        };
        let paces = || spots.iter().map(|spot| self.paces[spot]);
        let count = if spots.iter().any(is_whole) {
            1
        } else {
            slices::count(&experiment.settings, paces())
        };
        // Sampling an external server takes too much of its core to be done more often.
        let in_a_row = match count > 1 && group.iter().all(|index| plan.points[*index].built_in) {
            true => slices::in_a_row(&experiment.settings, count, paces()),
            false => 1,
        };
        let slice =
            |point: &Spot| Slice { point: *point, rig: self.rig_id(*point), count, in_a_row };
        Ok(spots.iter().map(slice).collect())
    }

    /// Runs `load` on one rig. For an external server, also records the CPU time that it used since
    /// its last turn, and its pauses during this one.
    fn give_turn(
        &mut self,
        id: RigId,
        load: impl FnOnce(&mut Self) -> Result<Pauses, Problem>,
    ) -> Result<(), Problem> {
        self.testbeds[id.0].switch_sysctls(&self.members[&id].sysctls)?;
        let Some(mut watch) = self.member(id).watch.take() else { return load(self).map(drop) };
        watch.idled(self.member(id).rig.server_cpu()?);
        self.member(id).wake()?;
        let (before, began) = (self.snapshot(id.0, |rig| rig == id)?, Instant::now());
        let pauses = load(self)?;
        let (time, after) = (began.elapsed(), self.snapshot(id.0, |rig| rig == id)?);
        let member = self.member(id);
        member.rest()?;
        watch.had_turn(
            member.rig.server_cpu()?,
            time,
            pauses,
            time.mul_f64(after.lost_since(&before)),
        );
        member.watch = Some(watch);
        Ok(())
    }

    /// Takes a snapshot of the testbed. CPU time that the chosen rigs use does not count as noise.
    fn snapshot(
        &mut self,
        testbed: usize,
        chosen: impl Fn(RigId) -> bool,
    ) -> Result<Snapshot, Problem> {
        let members = self.members.iter_mut().filter(|(id, _)| id.0 == testbed && chosen(**id));
        Snapshot::take(&mut self.testbeds[testbed], members.map(|(_, member)| &mut member.rig))
    }

    fn snapshots(&mut self) -> Result<Vec<Snapshot>, Problem> {
        (0..self.testbeds.len()).map(|testbed| self.snapshot(testbed, |_| true)).collect()
    }

    fn rig_id(&self, (testbed, index): Spot) -> RigId {
        (testbed, self.task.rig_numbers[index])
    }

    fn member(&mut self, id: RigId) -> &mut Member {
        self.members.get_mut(&id).expect("every point of the session has its rig")
    }
}

/// Pairs each of these point indices, or rig numbers, with the index of each testbed.
pub fn spots(testbeds: usize, indices: impl IntoIterator<Item = usize>) -> Vec<Spot> {
    indices
        .into_iter()
        .flat_map(|index| (0..testbeds).map(move |testbed| (testbed, index)))
        .collect()
}
