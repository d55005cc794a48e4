//! Rigs whose true speeds are known, on one simulated core. Time passes in steps of a millisecond.

use std::collections::BTreeMap;
use std::time::Duration;

use hotcold_experiment::plan::Plan;
use hotcold_lab::rigs::{Inspection, RigId, Rigs, Seen, Slice, TrialId};
use hotcold_measurement::Measurement;
use hotcold_measurement::timeline::Step;
use hotcold_model::Problem;
use hotcold_model::wire::counts::{Pauses, PoolReport, Tally, Usage};
use hotcold_model::wire::host::Host;
use hotcold_model::wire::load::{Load, Measured, Settled, Window};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

const MS: u64 = 1_000_000;

/// A rig runs at this share of its speed for 40 ms after another load, and until its requests have
/// been once round its pool.
const COLD_SPEED: f64 = 0.7;

#[derive(Clone, Copy, Default)]
pub enum Habit {
    #[default]
    None,
    /// After so many ms of load, it pauses for so many.
    Pauses(u64, u64),
    /// In each period of so many ms, it works for so many, with or without load.
    Timer(u64, u64),
    /// It polls, and takes half of the core from any other rig.
    Spins,
    /// Each request makes the later ones so many ns dearer.
    Slows(f64),
    /// It runs at half its speed for so many ms of load.
    WarmsUp(u64),
    /// It keeps so many bytes of each request.
    Leaks(f64),
    Hangs,
    Dies,
}

#[derive(Clone, Copy, Default)]
pub struct Server {
    pub request_us: f64,
    /// The cost of a wait, which all hot connections share.
    pub scan_us: f64,
    pub habit: Habit,
    /// The first repetition in which it has the habit. In the watch, it has it only if that is 0.
    pub from_repetition: u32,
}

#[derive(Clone, Copy, Default)]
pub struct Machine {
    /// The standard deviation of its speed, which wanders within a few seconds.
    pub drift: f64,
    /// The chance in each ms that another process takes the core for 30 ms.
    pub stalls: f64,
    /// Whether the scheduler's books show those stalls.
    pub has_books: bool,
    /// The time at which the user suspends the run, for a second.
    pub suspension_ms: Option<u64>,
}

#[derive(Default)]
struct Rig {
    server: Server,
    cpu_ms: u64,
    loaded_ms: u64,
    requests: f64,
}

/// What a load has met so far.
#[derive(Default)]
struct Books {
    requests: f64,
    ms: u64,
    lost_ms: u64,
    stalled_ms: u64,
    pauses: Pauses,
    gap_ms: u64,
    /// The state after each ms.
    history: Vec<Moment>,
}

#[derive(Clone, Copy, Default)]
struct Moment {
    requests: f64,
    paused_ns: u64,
    cpu_ms: u64,
    bytes: f64,
}

/// The timeline of a window, from the moment before it and one for each of its ms.
fn timeline(history: &[Moment], interval: Option<Duration>) -> Vec<Step> {
    let Some(step_ms) = interval.map(|it| it.as_millis() as usize) else { return Vec::new() };
    let step = |end_ms: usize| {
        let (was, now) = (history[end_ms - step_ms], history[end_ms]);
        Step {
            time_s: end_ms as f64 / 1e3,
            requests_per_s: (now.requests - was.requests) * 1e3 / step_ms as f64,
            server_cpu: Some((now.cpu_ms - was.cpu_ms) as f64 / step_ms as f64),
            server_memory_bytes: Some(now.bytes),
            paused_s: (now.paused_ns - was.paused_ns) as f64 / 1e9,
            busy_s: (now.cpu_ms - was.cpu_ms) as f64 / 1e3,
            ..Step::default()
        }
    };
    (step_ms..history.len()).step_by(step_ms).map(step).collect()
}

pub struct World<'a> {
    plan: &'a Plan,
    servers: BTreeMap<&'a str, Server>,
    machine: Machine,
    pub host: Host,
    rng: Xoshiro256PlusPlus,
    now_ms: u64,
    log_speed: f64,
    stalled_until_ms: u64,
    rigs: BTreeMap<RigId, Rig>,
    started_ms: u64,
    /// The rig that was under load last with its rate, and its time and requests since it began.
    warm: Option<(RigId, f64)>,
    warm_for: (u64, f64),
    totals: BTreeMap<TrialId, (f64, Tally)>,
    /// The totals before each trial's latest slice.
    checkpoints: BTreeMap<TrialId, (f64, Tally)>,
    timelines: BTreeMap<TrialId, Vec<Step>>,
    /// The CPU time of each idle trial's server in its window.
    idle_cpu_ms: BTreeMap<TrialId, u64>,
    /// Whether the run is past its watch.
    pub is_measuring: bool,
    /// For each start, how many rigs were up.
    pub starts: Vec<usize>,
}

impl<'a> World<'a> {
    pub fn new(plan: &'a Plan, servers: &[(&'a str, Server)], machine: Machine, seed: u64) -> Self {
        Self {
            plan,
            servers: servers.iter().copied().collect(),
            machine,
            host: Host::default(),
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
            now_ms: 0,
            log_speed: 0.0,
            stalled_until_ms: 0,
            rigs: BTreeMap::new(),
            started_ms: 0,
            warm: None,
            warm_for: (0, 0.0),
            totals: BTreeMap::new(),
            checkpoints: BTreeMap::new(),
            timelines: BTreeMap::new(),
            idle_cpu_ms: BTreeMap::new(),
            is_measuring: false,
            starts: Vec::new(),
        }
    }

    /// Lets a millisecond pass. Returns the share of it that is left for the requests of the loaded
    /// rig, and whether the rest was not that rig's own doing.
    fn step(&mut self, loaded: Option<RigId>) -> (f64, bool) {
        self.now_ms += 1;
        let kick = (self.rng.random::<f64>() - 0.5) * (12.0 * 2.0 / 3000.0f64).sqrt();
        self.log_speed += self.machine.drift * kick - self.log_speed / 3000.0;
        if self.rng.random::<f64>() < self.machine.stalls {
            self.stalled_until_ms = self.now_ms + 30;
        }
        if self.machine.suspension_ms == Some(self.now_ms) {
            self.stalled_until_ms = self.now_ms + 1000;
        }
        let (mut share, mut is_lost) = (self.log_speed.exp(), false);
        for (id, rig) in &mut self.rigs {
            let is_loaded = Some(*id) == loaded;
            rig.loaded_ms += u64::from(is_loaded);
            let (is_busy, left) = match rig.server.habit {
                Habit::Pauses(after, length)
                    if is_loaded && rig.loaded_ms % (after + length) >= after =>
                {
                    (true, 0.0)
                }
                Habit::Timer(period, length)
                    if (self.now_ms - self.started_ms) % period >= period - length =>
                {
                    (true, 0.0)
                }
                Habit::WarmsUp(ms) if is_loaded && rig.loaded_ms < ms => (true, 0.5),
                Habit::Slows(ns) if is_loaded => {
                    (true, 1.0 / (1.0 + rig.requests * ns / 1e3 / rig.server.request_us))
                }
                Habit::Spins if !is_loaded => (true, 0.5),
                Habit::Hangs if is_loaded => (false, 0.0),
                _ => (is_loaded, 1.0),
            };
            rig.cpu_ms += u64::from(is_busy);
            (share, is_lost) = (share * left, is_lost || (is_busy && !is_loaded));
        }
        if self.now_ms < self.stalled_until_ms { (0.0, true) } else { (share, is_lost) }
    }

    fn moment(&self, rig: RigId, books: &Books) -> Moment {
        let Rig { server, cpu_ms, requests, .. } = self.rigs[&rig];
        let bytes = 1e7 + if let Habit::Leaks(each) = server.habit { each * requests } else { 0.0 };
        Moment { requests: books.requests, paused_ns: books.pauses.total_ns, cpu_ms, bytes }
    }

    fn per_ms(&self, trial: TrialId, load: &Load) -> f64 {
        let server = self.rigs[&trial.rig].server;
        1000.0 / (server.request_us + server.scan_us / f64::from(load.hot))
    }

    /// Keeps a load on for at least `length`, and then until a gap of `edge` has ended, if one comes
    /// in time. Returns whether one did.
    fn run(
        &mut self,
        trial: TrialId,
        load: &Load,
        length: Duration,
        edge: Option<(Duration, Duration)>,
        books: &mut Books,
    ) -> bool {
        let per_ms = self.per_ms(trial, load);
        if self
            .warm
            .replace((trial.rig, per_ms))
            .is_none_or(|(rig, was)| rig != trial.rig || !(0.5..2.0).contains(&(was / per_ms)))
        {
            self.warm_for = (0, 0.0);
        }
        let pool = f64::from(self.plan.points[trial.point].point.connections());
        let (least_ms, (shortest, limit)) = (length.as_millis() as u64, edge.unwrap_or_default());
        for elapsed_ms in 1..=least_ms + limit.as_millis() as u64 {
            let (share, is_lost) = self.step(Some(trial.rig));
            let is_cold = self.warm_for.0 < 40 || self.warm_for.1 < pool;
            let requests = per_ms * share * if is_cold { COLD_SPEED } else { 1.0 };
            self.warm_for = (self.warm_for.0 + 1, self.warm_for.1 + requests);
            (books.requests, books.ms, books.lost_ms) =
                (books.requests + requests, books.ms + 1, books.lost_ms + u64::from(is_lost));
            books.stalled_ms +=
                u64::from(self.machine.has_books && self.now_ms < self.stalled_until_ms);
            self.rigs.get_mut(&trial.rig).unwrap().requests += requests;
            books.history.push(self.moment(trial.rig, books));
            if share == 0.0 {
                books.gap_ms += 1;
            } else if let gap_ms @ 5.. = std::mem::take(&mut books.gap_ms) {
                books.pauses = books.pauses + Pauses::of(gap_ms * MS);
                if edge.is_some()
                    && elapsed_ms >= least_ms
                    && Duration::from_millis(gap_ms) >= shortest
                {
                    return true;
                }
            }
        }
        false
    }

    fn settle(&mut self, trial: TrialId, load: &Load) -> (Books, Option<Duration>) {
        let (mut books, exchange_s) =
            (Books::default(), f64::from(load.hot) / self.per_ms(trial, load) / 1e3);
        let settling = load.warmup.max(Duration::from_secs_f64(4.0 * exchange_s + 1e-3));
        self.run(trial, load, settling, None, &mut books);
        let exchange = (!matches!(self.rigs[&trial.rig].server.habit, Habit::Hangs))
            .then(|| Duration::from_secs_f64(exchange_s));
        (books, exchange)
    }
}

impl Rigs for World<'_> {
    fn servers(&self) -> Vec<&Host> {
        vec![&self.host]
    }

    fn now(&self) -> Duration {
        Duration::from_millis(self.now_ms)
    }

    fn sleep(&mut self, length: Duration) {
        (0..length.as_millis()).for_each(|_| _ = self.step(None));
    }

    fn start(&mut self, repetition: u32, rigs: &[Vec<TrialId>]) -> Result<(), Problem> {
        self.sleep(Duration::from_millis(30) * rigs.len() as u32);
        for trials in rigs {
            let server = self.servers[&*self.plan.points[trials[0].point].server.name];
            let has_habit =
                server.from_repetition <= if self.is_measuring { repetition } else { 0 };
            let server = if has_habit { server } else { Server { habit: Habit::None, ..server } };
            self.rigs.insert(trials[0].rig, Rig { server, ..Rig::default() });
        }
        (self.started_ms, self.warm) = (self.now_ms, None);
        self.starts.push(rigs.len());
        Ok(())
    }

    fn count(
        &mut self,
        _: u32,
        _: &[Vec<Load>],
        _: Duration,
        _: &mut dyn FnMut(Duration),
    ) -> Result<Vec<hotcold_lab::rigs::Counts>, Problem> {
        unreachable!("this machine is no counted guest")
    }

    fn server_cpu(&mut self, rig: RigId) -> Result<Duration, Problem> {
        match self.rigs[&rig].server.habit {
            Habit::Dies => Err(Problem::new("the server ended", "")),
            _ => Ok(Duration::from_millis(self.rigs[&rig].cpu_ms)),
        }
    }

    fn warm(&mut self, trial: TrialId, load: &Load) -> Result<Option<Duration>, Problem> {
        Ok(self.settle(trial, load).1)
    }

    fn slice(
        &mut self,
        trial: TrialId,
        Slice { load, window, .. }: Slice<'_>,
    ) -> Result<Seen, Problem> {
        let (mut books, exchange) = self.settle(trial, &load);
        let Window { length, pause, interval, .. } =
            window(Settled { exchange, pauses: books.pauses });
        let edge = pause.map(|it| (it.shortest, it.wait_limit));
        let edge = edge.filter(|_| self.run(trial, &load, Duration::ZERO, edge, &mut books));
        let (requests_before, ms_before) = (books.requests, books.ms);
        (books.stalled_ms, books.history) = (0, vec![self.moment(trial.rig, &books)]);
        let on_pauses = self.run(trial, &load, length, edge, &mut books);
        self.timelines.insert(trial, timeline(&books.history, interval));
        let (requests, tally) = self.totals.entry(trial).or_default();
        self.checkpoints.insert(trial, (*requests, tally.clone()));
        *requests += books.requests - requests_before;
        tally.window_ns += (books.ms - ms_before) * MS;
        (tally.slices, tally.in_flight_ns) =
            (tally.slices + 1, tally.window_ns * u64::from(load.hot));
        let length = Duration::from_millis(books.ms - ms_before);
        let measured = Measured { pauses: books.pauses, on_pauses, length, ..Measured::default() };
        let [lost, stall] = [books.lost_ms, books.stalled_ms].map(Duration::from_millis);
        Ok(Seen { measured, lost, stall })
    }

    fn hold(&mut self, slices: &[(TrialId, Load, Window)]) -> Result<(), Problem> {
        self.sleep(slices.iter().map(|it| it.1.warmup).max().unwrap());
        let mut histories = vec![Vec::new(); slices.len()];
        for _ in 0..=slices.iter().map(|it| it.2.length.as_millis()).max().unwrap() {
            let moments = slices.iter().map(|it| self.moment(it.0.rig, &Books::default()));
            histories.iter_mut().zip(moments).for_each(|(history, moment)| history.push(moment));
            self.step(None);
        }
        for ((trial, _, window), history) in slices.iter().zip(histories) {
            let history = &history[..=window.length.as_millis() as usize];
            self.timelines.insert(*trial, timeline(history, window.interval));
            self.idle_cpu_ms.insert(*trial, history[history.len() - 1].cpu_ms - history[0].cpu_ms);
            self.totals.entry(*trial).or_default().1.window_ns = window.length.as_nanos() as u64;
        }
        Ok(())
    }

    fn duet(&mut self, turns: &[(TrialId, Load)], length: Duration) -> Result<Seen, Problem> {
        let before =
            turns.iter().map(|it| (it.0, self.totals.get(&it.0).cloned().unwrap_or_default()));
        let (checkpoints, mut stall) = (before.collect(), Duration::ZERO);
        for (trial, load) in turns.iter().cloned() {
            stall += self
                .slice(trial, Slice { load, is_only: false, window: &mut |_| Window::of(length) })?
                .stall;
        }
        self.checkpoints = checkpoints;
        Ok(Seen { stall, ..Seen::default() })
    }

    fn discard(&mut self, trial: TrialId) -> Result<(), Problem> {
        let ((requests, kept), now) = (self.checkpoints[&trial].clone(), &self.totals[&trial].1);
        let discarded_ns = now.discarded_ns + now.window_ns - kept.window_ns;
        self.totals.insert(trial, (requests, Tally { discarded_ns, ..kept }));
        Ok(())
    }

    fn inspect(
        &mut self,
        trial: TrialId,
        _: Inspection,
        load: Load,
        length: Duration,
    ) -> Result<(), Problem> {
        self.run(trial, &load, load.warmup + length, None, &mut Books::default());
        Ok(())
    }

    fn verify(&mut self) -> Result<(), Problem> {
        Ok(())
    }

    fn collect(&mut self, trial: TrialId) -> Result<Measurement, Problem> {
        let (requests, mut tally) = self.totals.remove(&trial).unwrap_or_default();
        let (count, wall_ns) = (requests.round() as u64, tally.window_ns);
        (tally.replies, tally.sent, tally.completed) = (count, count, count);
        tally.latency_sum_ns = tally.in_flight_ns.into();
        tally.usage = Usage { wall_ns, cpu_ns: wall_ns / 2, ..Usage::default() };
        let idle_cpu_ns = self.idle_cpu_ms.remove(&trial).map(|ms| ms * MS);
        Ok(Measurement {
            tally: Some(tally),
            server: Some(Usage {
                wall_ns,
                cpu_ns: idle_cpu_ns.unwrap_or(wall_ns),
                ..Usage::default()
            }),
            pool: PoolReport {
                is_silent: count == 0 && idle_cpu_ns.is_none(),
                ..PoolReport::default()
            },
            timeline: self.timelines.remove(&trial).unwrap_or_default(),
            ..Measurement::default()
        })
    }

    fn stop(&mut self, _: bool) -> bool {
        self.rigs.clear();
        self.totals.clear();
        self.stalled_until_ms = 0;
        self.machine.suspension_ms.is_some_and(|it| (self.started_ms..self.now_ms).contains(&it))
    }
}
