//! Real rigs: workers on the testbeds, and the wall clock.

/// Applies `unpack!` to each answer from a worker group.
macro_rules! unpack_all {
    ($heard:expr, $($pattern:tt)+) => {
        $heard.and_then(|answers: Vec<Answer>| {
            answers.into_iter().map(|answer| unpack!(Ok(answer), $($pattern)+)).collect::<Result<Vec<_>, _>>()
        })
    };
}

mod counted;
mod facts;
mod probe;
mod rig;
mod snapshot;
mod stall;
mod worker_group;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use hotcold_experiment::file::Experiment;
use hotcold_experiment::plan::Plan;
use hotcold_measurement::Measurement;
use hotcold_measurement::noise::Noise;
use hotcold_measurement::timeline::Step;
use hotcold_model::wire::activity::Activity;
use hotcold_model::wire::host::Host;
use hotcold_model::wire::load::{Load, Measured, Settled, Window};
use hotcold_model::{Problem, group};
use hotcold_sys::job_control::Mark;
use hotcold_testbed::testbed::Testbed;
use hotcold_testbed::testbeds::Testbeds;

pub use self::facts::Facts;
pub use self::probe::probe_network;
use self::rig::Rig;
use self::snapshot::Snapshot;
use self::stall::{Books, Stall};
use crate::admission;
use crate::rigs::{Counts, Inspection, RigId, Rigs, Seen, Slice, TrialId};

/// The rigs of a plan, on testbeds that can hold them.
pub struct LiveRigs<'a> {
    testbeds: &'a mut Testbeds,
    experiment: &'a Experiment,
    plan: &'a Plan,
    /// What the rigs have told of their servers.
    pub facts: Facts,
    /// Whether Ctrl-C within a window only closes it early.
    pub cuts_windows: bool,
    /// Hears of each step of a timeline as it ends.
    pub report_step: Box<dyn FnMut(&Step) + 'a>,
    began: Instant,
    /// The repetition that the guests were last booted for.
    booted_for: Option<u32>,
    up: Up,
}

/// The rigs that exist just now.
struct Up {
    since: Mark,
    rigs: BTreeMap<RigId, Rig>,
    /// For each testbed: before the rigs started, before their first load, and after their last slice.
    at_start: Vec<Activity>,
    before: Vec<Snapshot>,
    after: Vec<Snapshot>,
    /// The stall in the latest slice, and those in the slices that were discarded.
    latest: Stall,
    discarded: Vec<Stall>,
    /// The noise during each trial that has a single slice. It replaces that of the whole time.
    noise: BTreeMap<TrialId, Noise>,
}

impl Up {
    fn rig<'a>(
        &'a mut self,
        testbeds: &'a mut Testbeds,
        id: RigId,
    ) -> Result<(&'a mut Rig, &'a mut Testbed), Problem> {
        let rig = self.rigs.get_mut(&id).expect("the rig has been started");
        let testbed = &mut testbeds.each[id.testbed];
        testbed.switch_sysctls(&rig.planned.point.sysctls())?;
        Ok((rig, testbed))
    }
    fn new() -> Self {
        let (rigs, at_start, before, after, latest, discarded, noise) = Default::default();
        Self { since: Mark::now(), rigs, at_start, before, after, latest, discarded, noise }
    }
}

impl<'a> LiveRigs<'a> {
    /// No rig is started yet. The user's programs have to stay as the `facts` know them.
    pub fn new(
        testbeds: &'a mut Testbeds,
        experiment: &'a Experiment,
        plan: &'a Plan,
        facts: Facts,
    ) -> Self {
        let (began, up) = (Instant::now(), Up::new());
        let report_step = Box::new(|_: &Step| ());
        Self {
            testbeds,
            experiment,
            plan,
            facts,
            cuts_windows: false,
            report_step,
            began,
            booted_for: None,
            up,
        }
    }

    /// Each repetition has guests of its own.
    fn boot_for(&mut self, repetition: u32) -> Result<(), Problem> {
        let is_next =
            self.booted_for.replace(repetition).is_some_and(|earlier| earlier != repetition);
        if is_next { self.testbeds.renew() } else { Ok(()) }
    }

    /// A rig that is ready to be used, under its own sysctls.
    fn rig(&mut self, id: RigId) -> Result<(&mut Rig, &mut Testbed), Problem> {
        self.up.rig(self.testbeds, id)
    }

    /// What follows each slice, once its load is off.
    fn after_slice(&mut self, trial: TrialId) -> Result<(), Problem> {
        let point = &self.plan.points[trial.point].point;
        let (rig, testbed) = self.up.rig(self.testbeds, trial.rig)?;
        rig.read_yardsticks(testbed, trial.point)?;
        if point.reconnect && rig.follow_server()? {
            self.facts.add(&rig.planned.server.name, trial.rig.number, &rig.listening)?;
        }
        if point.hot_count() == 0 {
            rig.weigh_idle(&mut testbed.machines[0], trial.point)?;
        }
        Ok(())
    }

    /// The CPU time of the chosen rigs does not count as noise in it.
    fn snapshot(
        &mut self,
        testbed: usize,
        chosen: impl Fn(RigId) -> bool,
    ) -> Result<Snapshot, Problem> {
        let rigs = self.up.rigs.iter_mut().filter(|(id, _)| id.testbed == testbed && chosen(**id));
        let workers = rigs.map(|(_, rig)| rig.cpu_ns()).collect::<Result<Vec<_>, _>>()?;
        Snapshot::take(&mut self.testbeds.each[testbed], workers.concat())
    }

    fn snapshots(&mut self) -> Result<Vec<Snapshot>, Problem> {
        (0..self.testbeds.each.len()).map(|testbed| self.snapshot(testbed, |_| true)).collect()
    }

    /// Notes that the last slice is over, unless that has been done.
    fn end_slices(&mut self) -> Result<(), Problem> {
        if self.up.after.is_empty() {
            self.up.after = self.snapshots()?;
        }
        Ok(())
    }
}

/// A server may quote a request in its refusal.
fn without_secrets(mut measurement: Measurement, experiment: &Experiment) -> Measurement {
    let quoting = measurement
        .tally
        .iter_mut()
        .map(|it| &mut it.first_failure)
        .chain([&mut measurement.pool.refusal]);
    quoting.flatten().for_each(|text| *text = experiment.secrets().scrub(text));
    measurement
}

impl Rigs for LiveRigs<'_> {
    fn servers(&self) -> Vec<&Host> {
        self.testbeds.servers()
    }

    fn now(&self) -> Duration {
        self.began.elapsed()
    }

    fn sleep(&mut self, length: Duration) {
        std::thread::sleep(length);
    }

    /// Starts all rigs before it opens any pool, because open pools may leave no port to listen on.
    fn start(&mut self, repetition: u32, rigs: &[Vec<TrialId>]) -> Result<(), Problem> {
        self.up = Up::new();
        self.boot_for(repetition)?;
        let activities =
            self.testbeds.each.iter_mut().map(|testbed| testbed.machines[0].activity());
        self.up.at_start = activities.collect::<Result<_, _>>()?;
        for trials in rigs {
            let (id, testbed) = (trials[0].rig, &mut self.testbeds.each[trials[0].rig.testbed]);
            let points = Vec::from_iter(trials.iter().map(|trial| &self.plan.points[trial.point]));
            testbed.switch_sysctls(&points[0].point.sysctls())?;
            let rig = Rig::start(testbed, self.experiment, &points)?;
            self.facts.add(&points[0].server.name, id.number, &rig.listening)?;
            self.up.rigs.insert(id, rig);
        }
        for trials in rigs {
            let (rig, testbed) = self.rig(trials[0].rig)?;
            let agreed = rig.open(testbed)?.map(|it| (rig.planned.server.name.clone(), it));
            self.facts.tls.extend(agreed);
        }
        self.up.before = self.snapshots()?;
        Ok(())
    }

    fn count(
        &mut self,
        repetition: u32,
        rigs: &[Vec<Load>],
        window: Duration,
        advance: &mut dyn FnMut(Duration),
    ) -> Result<Vec<Counts>, Problem> {
        self.boot_for(repetition)?;
        self.count_side_by_side(rigs, window, advance)
    }

    fn server_cpu(&mut self, rig: RigId) -> Result<Duration, Problem> {
        self.rig(rig)?.0.server_cpu()
    }

    fn warm(&mut self, trial: TrialId, load: &Load) -> Result<Option<Duration>, Problem> {
        let (rig, _) = self.rig(trial.rig)?;
        rig.warm(&rig.parts(load))
    }

    fn slice(
        &mut self,
        trial: TrialId,
        Slice { load, is_only, window }: Slice<'_>,
    ) -> Result<Seen, Problem> {
        let (planned, may_cut) = (&self.plan.points[trial.point], self.cuts_windows);
        let tool = planned.external.then(|| planned.generator_spec(self.experiment));
        let (rig, _) = self.rig(trial.rig)?;
        if !rig.takes(load.id) {
            return Ok(Seen::default());
        }
        tool.iter().try_for_each(|tool| rig.warm_with(tool.clone(), &load))?;
        let counts = (!rig.is_counted(load.id)).then(|| rig.counts()).transpose()?;
        let snapshot = |rigs: &mut Self| rigs.snapshot(trial.rig.testbed, |id| id == trial.rig);
        let before = (is_only || !planned.server.built_in).then(|| snapshot(self)).transpose()?;

        let (rig, testbed) = self.up.rig(self.testbeds, trial.rig)?;
        // An idle pool costs the same CPU time and memory whenever it gets the core.
        let mut books = Books::of(rig, testbed).filter(|_| planned.point.hot_count() > 0);
        let (measured, preempted) = match tool {
            Some(tool) => rig
                .generate(tool, load, window(Settled::default()).length)
                .map(|()| (Measured::default(), None))?,
            None => rig.slice(&rig.parts(&load), (may_cut, &mut *self.report_step), |settled| {
                books.iter_mut().try_for_each(|it| it.open(testbed)).map(|()| window(settled))
            })?,
        };
        let stall = books
            .zip(preempted)
            .map(|(books, it)| books.close(testbed, it))
            .transpose()?
            .unwrap_or_default();
        let (is_cut, is_charged) = (rig.is_cut(), rig.is_charged());
        self.up.latest = stall;
        self.facts.was_cut |= is_cut;

        let mut lost = Duration::ZERO;
        if let Some(before) = before.filter(|_| is_only || measured.pauses.longest.is_some()) {
            let after = snapshot(self)?;
            self.up
                .noise
                .extend(after.noise_since(&before).filter(|_| is_only).map(|it| (trial, it)));
            // The time of a server that is not charged cannot be told from that of other programs.
            lost = if is_charged { after.lost_since(&before) } else { lost };
        }
        self.after_slice(trial)?;
        let (rig, _) = self.rig(trial.rig)?;
        counts.iter().try_for_each(|before| rig.count_since(trial.point, before))?;
        Ok(Seen { measured, lost, stall: stall.length })
    }

    fn hold(&mut self, slices: &[(TrialId, Load, Window)]) -> Result<(), Problem> {
        let warmup = slices.iter().map(|it| it.1.warmup).max().unwrap_or_default();
        let mut settled = Vec::new();
        // Every load goes on while the last one warms up.
        for (number, (trial, load, window)) in (1..).zip(slices) {
            let (rig, warmup) =
                (self.rig(trial.rig)?.0, warmup * u32::from(number == slices.len()));
            let parts = rig.parts(&Load { warmup, ..load.clone() });
            let clocks = rig.clocks(&parts)?;
            rig.settle(&parts)?;
            settled.push((trial.rig, parts, clocks, *window));
        }
        let mut open = Vec::new();
        for (id, parts, clocks, window) in settled {
            open.push((id, self.rig(id)?.0.open_window(&parts, &clocks, window)?));
        }
        // The rig whose step ends next is heard next, so that each server is read on time.
        while let Some(next) = (0..open.len()).min_by_key(|it| open[*it].1.next_step()) {
            let (rig, _) = self.rig(open[next].0)?;
            if !rig.hear_step(&mut open[next].1, &mut |_| ())? {
                rig.close_window(open.swap_remove(next).1)?;
            }
        }
        slices.iter().try_for_each(|(trial, ..)| self.after_slice(*trial))
    }

    fn duet(&mut self, turns: &[(TrialId, Load)], window: Duration) -> Result<Seen, Problem> {
        let trials = group::distinct(turns.iter().map(|it| it.0));
        let charged =
            Vec::from_iter(trials.iter().flat_map(|it| &self.up.rigs[&it.rig].listening.charged));
        if group::distinct(charged.iter()).len() < charged.len() {
            let cause = "one process serves both sides, so a duet cannot tell their CPU time apart";
            return Err(Problem::new(
                cause,
                "run a server for each side, or set `schedule = \"turns\"`",
            ));
        }
        let mut before = Vec::new();
        for trial in &trials {
            let (rig, testbed) = self.rig(trial.rig)?;
            let mut books = Books::of(rig, testbed);
            books.iter_mut().try_for_each(|it| it.open(testbed))?;
            before.push((books, rig.totals()?));
        }
        let (began, mut of_clients, mut worst) = (Instant::now(), Duration::ZERO, Stall::default());
        for (index, (trial, load)) in turns.iter().cloned().enumerate() {
            of_clients += self.rig(trial.rig)?.0.turn(load, window, index < trials.len())?;
        }
        for (trial, (books, totals)) in trials.into_iter().zip(before) {
            let (rig, testbed) = self.rig(trial.rig)?;
            let preempted = rig.charge_since(trial.point, totals)?.max(of_clients);
            worst = worst
                .max(books.map(|it| it.close(testbed, preempted)).transpose()?.unwrap_or_default());
            rig.read_yardsticks(testbed, trial.point)?;
        }
        self.up.latest = worst;
        // The books cover whole turns, of which the windows are only a part.
        let share = (window * turns.len() as u32).div_duration_f64(began.elapsed());
        Ok(Seen { stall: worst.length.mul_f64(share), ..Seen::default() })
    }

    fn discard(&mut self, trial: TrialId) -> Result<(), Problem> {
        self.up.discarded.push(std::mem::take(&mut self.up.latest));
        self.rig(trial.rig)?.0.discard(trial.point)
    }

    fn inspect(
        &mut self,
        trial: TrialId,
        what: Inspection,
        load: Load,
        length: Duration,
    ) -> Result<(), Problem> {
        self.end_slices()?;
        let planned = &self.plan.points[trial.point];
        let tool = planned.external.then(|| planned.generator_spec(self.experiment));
        let (rig, testbed) = self.rig(trial.rig)?;
        rig.inspect(&mut testbed.machines[0], what, load, tool, length)
    }

    fn verify(&mut self) -> Result<(), Problem> {
        self.end_slices()?;
        for id in Vec::from_iter(self.up.rigs.keys().copied()) {
            self.rig(id)?.0.verify()?;
            self.facts.was_cut |= self.up.rigs[&id].is_cut();
        }
        admission::check_builds(self.testbeds, self.plan, self.experiment, &self.facts.programs)
    }

    fn collect(&mut self, trial: TrialId) -> Result<Measurement, Problem> {
        let (rig, _) = self.rig(trial.rig)?;
        let measurement = rig.measurement(trial.point)?;
        let (own_overflows, hides_cpu_time) = (rig.own_overflows()?, rig.hides_cpu_time);
        let (Up { rigs, at_start, before, after, noise, discarded, .. }, testbed) =
            (&mut self.up, trial.rig.testbed);
        let own_noise = noise.remove(&trial);
        // CPU time that a server hides would pass for that of other processes. So would the many messages
        // of a duet.
        let are_others_unknown = hides_cpu_time
            || self.experiment.settings.is_duet()
            || (own_noise.is_none() && rigs.values().any(|it| it.hides_cpu_time));
        let (before, after) = (&before[testbed], after.get(testbed));
        // What was taken in a discarded window has slowed nothing, so a comparison must not adjust for it.
        let noise = own_noise.or_else(|| {
            let (noise, wall) = (after?.noise_since(before)?, after?.wall_since(before));
            let left = |share: f64, part: fn(&Stall) -> Duration| {
                (share - discarded.iter().map(part).sum::<Duration>().div_duration_f64(wall))
                    .max(0.0)
            };
            let (steal, others) =
                (left(noise.steal, |it| it.steal), left(noise.others, |it| it.preempted));
            Some(Noise { steal, others, ..noise })
        });
        Ok(Measurement {
            noise: noise
                .map(|it| if are_others_unknown { Noise { others: 0.0, ..it } } else { it }),
            are_others_unknown,
            throttling: after.and_then(|it| it.throttling_since(before)),
            packet_drops: after.and_then(|it| it.packet_drops_since(before)),
            listen_overflows: own_overflows.or_else(|| after?.overflows_since(&at_start[testbed])),
            ..without_secrets(measurement, self.experiment)
        })
    }

    fn stop(&mut self, has_failed: bool) -> bool {
        // After a failure a testbed may have no machine, while its guest boots again.
        let may_go_on =
            self.testbeds.each[0].machines.first().is_some_and(|it| it.launcher.check().is_ok());
        let was_suspended = may_go_on && self.up.since.was_suspended() && !self.facts.was_cut;
        self.up.rigs.values_mut().for_each(|rig| rig.dismiss(has_failed || was_suspended));
        self.up.rigs.clear();
        was_suspended
    }
}
