//! Estimates how long measuring takes, by running the schedules on a model of the rigs.

use std::time::Duration;

use hotcold_experiment::plan::{Plan, Planned};
use hotcold_measurement::Measurement;
use hotcold_model::Problem;
use hotcold_model::choice::{Delivery, Rate};
use hotcold_model::wire::host::Host;
use hotcold_model::wire::load::{Load, Measured, Settled, Window};

use crate::batch::Batch;
use crate::rigs::{Counts, Inspection, RigId, Rigs, Seen, Slice, TrialId};
use crate::schedule::Choice;
use crate::search::USUAL_PROBES;
use crate::session::Task;

/// The time for a request apart from its `work`, on a real processor and on an emulated one.
const REQUEST: Duration = Duration::from_micros(13);
const EMULATED_REQUEST: Duration = Duration::from_micros(250);

/// The same on a counted guest's clock, and how much more slowly that runs than the real one.
const COUNTED_REQUEST: Duration = Duration::from_micros(30);
const COUNTING_SLOWDOWN: u32 = 6;
/// A `duration` beyond twice this is not run on the model, but extrapolated.
const MODELLED: Duration = Duration::from_secs(2);

/// The expected time for one batch.
pub fn batch(task: &Task<'_>, servers: &[Host], choice: &Choice, batch: &Batch) -> Duration {
    let time = |task: &Task<'_>| {
        Model::time(task.plan, servers, |model| {
            choice.measure(task, model, (1, batch), &mut |_| ())
        })
    };
    if task.settings.duration <= 2 * MODELLED {
        return time(task);
    }
    let [short, long] = [MODELLED, 2 * MODELLED].map(|duration| {
        let mut task = task.clone();
        task.settings.duration = duration;
        time(&task)
    });
    short
        + long
            .saturating_sub(short)
            .mul_f64((task.settings.duration - MODELLED).div_duration_f64(MODELLED))
}

/// The expected time for choosing the schedules, and the choice if no server has a habit.
pub fn choice(task: &Task<'_>, servers: &[Host], batches: &[Batch]) -> (Duration, Choice) {
    let mut choice = Choice::default();
    let time = Model::time(task.plan, servers, |model| {
        Choice::make(task, model, batches).map(|it| choice = it)
    });
    (time, choice)
}

/// The time that the guests take to boot, which they do for each repetition.
pub fn boots(servers: &[Host]) -> Duration {
    let each = servers.iter().filter_map(|host| Some(host.guest.as_ref()?.boot_ms));
    Duration::from_millis(if servers[0].is_counted() {
        each.max().unwrap_or(0)
    } else {
        each.sum()
    })
}

/// Rigs that only take time. Its figures were fitted to runs of the built-in experiments.
struct Model<'a> {
    plan: &'a Plan,
    servers: &'a [Host],
    now: Duration,
}

/// A point on a machine whose built-in server takes `bare` for a request.
struct Subject<'a> {
    planned: &'a Planned,
    bare: Duration,
}

impl Subject<'_> {
    /// The time that one wait takes to scan the pool. Each connection costs more once the pool has
    /// outgrown the processor's caches.
    fn scan(&self) -> Duration {
        let pool = f64::from(self.planned.point.connections());
        let share = 0.015 + 0.035 * (pool / 10_000.0).min(1.0).powi(2);
        self.bare.mul_f64(if self.planned.server.needs.scans { pool * share } else { 0.0 })
    }

    fn request(&self) -> Duration {
        self.bare.mul_f64(self.planned.server.needs.request_cost)
    }

    /// How long a hot slot takes for one exchange.
    fn exchange(&self) -> Duration {
        let point = &self.planned.point;
        let copies =
            if point.delivery() == Some(Delivery::Broadcast) { point.connections() } else { 1 };
        let reconnecting = point.requests_per_connection.map(|count| self.bare * 4 / count);
        let request = self.request() * copies
            + point.work.unwrap_or_default()
            + reconnecting.unwrap_or_default();
        // At a rate that the server can meet, the queue is short however many connections are hot.
        let queue =
            point.offered_per_s().map(|rate| 1.0 / (1.0 - rate * request.as_secs_f64()).max(0.0));
        request.mul_f64(queue.into_iter().fold(point.hot_count().into(), f64::min)) + self.scan()
    }

    /// The time to open the pool.
    fn opening(&self) -> Duration {
        let point = &self.planned.point;
        let handshake = Duration::from_millis(point.tls.into());
        let each = self.request() * 3 + point.work.unwrap_or_default() + handshake;
        each * point.connections() + self.pacing()
    }

    fn pacing(&self) -> Duration {
        let point = &self.planned.point;
        Duration::from_secs_f64(
            point.connect_rate.map_or(0.0, |rate| f64::from(point.connections()) / rate),
        )
    }

    /// The time to start a rig, to open its pool, to verify that again, and to close it.
    fn rig(&self) -> Duration {
        let Planned { point, server, .. } = self.planned;
        let start = self.bare * 1000 + Duration::from_millis(if server.built_in { 0 } else { 400 });
        let each = self.request() * 3 + point.work.unwrap_or_default();
        let pacing = self.pacing() * u32::from(point.delivery().is_none());
        start + self.opening() + each * point.connections() + pacing + self.scan() * 60
    }

    /// The time for a load that goes on for `length` after it has settled. Several clients take two
    /// more exchanges to agree on a window, and a load tool runs for whole seconds.
    fn load(&self, warmup: Duration, length: Duration) -> Duration {
        if self.planned.external {
            return warmup + Duration::from_secs_f64(length.as_secs_f64().ceil());
        }
        let draining = self.exchange() * if self.planned.point.clients() > 1 { 4 } else { 2 };
        let sampling = Duration::from_millis(if self.planned.server.built_in { 0 } else { 50 });
        warmup.max(self.exchange() * 9 / 2) + length + draining + self.bare * 200 + sampling
    }
}

impl<'a> Model<'a> {
    fn time<T>(
        plan: &'a Plan,
        servers: &'a [Host],
        steps: impl FnOnce(&mut Self) -> Result<T, Problem>,
    ) -> Duration {
        let mut model = Self { plan, servers, now: Duration::ZERO };
        steps(&mut model).expect("the model never fails");
        model.now
    }

    fn subject(&self, trial: TrialId) -> Subject<'a> {
        let is_emulated =
            self.servers[trial.rig.testbed].guest.as_ref().is_some_and(|it| it.emulated);
        Subject {
            planned: &self.plan.points[trial.point],
            bare: if is_emulated { EMULATED_REQUEST } else { REQUEST },
        }
    }
}

impl Rigs for Model<'_> {
    fn servers(&self) -> Vec<&Host> {
        self.servers.iter().collect()
    }

    fn now(&self) -> Duration {
        self.now
    }

    fn sleep(&mut self, length: Duration) {
        self.now += length;
    }

    fn start(&mut self, _: u32, rigs: &[Vec<TrialId>]) -> Result<(), Problem> {
        self.now += rigs.iter().map(|trials| self.subject(trials[0]).rig()).sum();
        Ok(())
    }

    fn count(
        &mut self,
        _: u32,
        rigs: &[Vec<Load>],
        window: Duration,
        _: &mut dyn FnMut(Duration),
    ) -> Result<Vec<Counts>, Problem> {
        for loads in rigs {
            let planned = &self.plan.points[loads[0].id];
            let passes = if self.servers[0].profiling.is_some() { 3 } else { 1 };
            let counting: Duration = loads.iter().map(|load| (load.warmup + window) * passes).sum();
            self.now +=
                (Subject { planned, bare: COUNTED_REQUEST }.rig() + counting) * COUNTING_SLOWDOWN;
        }
        Ok(Vec::new())
    }

    fn server_cpu(&mut self, _: RigId) -> Result<Duration, Problem> {
        Ok(Duration::ZERO)
    }

    fn warm(&mut self, trial: TrialId, load: &Load) -> Result<Option<Duration>, Problem> {
        self.now += self.subject(trial).load(load.warmup, Duration::ZERO);
        Ok(Some(self.subject(trial).exchange()))
    }

    fn slice(&mut self, trial: TrialId, slice: Slice<'_>) -> Result<Seen, Problem> {
        // The model answers no request, so a search ends after its first probe.
        let subject = self.subject(trial);
        let probes = if subject.planned.point.rate == Some(Rate::Max) { USUAL_PROBES } else { 1 };
        let length = (slice.window)(Settled::default()).length;
        let storm = slice.load.storm.map_or(Duration::ZERO, |delay| delay + subject.opening());
        self.now += subject.load(slice.load.warmup, length.max(storm)) * probes;
        Ok(Seen { measured: Measured { length, ..Measured::default() }, ..Seen::default() })
    }

    fn hold(&mut self, slices: &[(TrialId, Load, Window)]) -> Result<(), Problem> {
        self.now += slices
            .iter()
            .map(|(_, load, window)| load.warmup + window.length)
            .max()
            .unwrap_or_default();
        Ok(())
    }

    fn duet(&mut self, turns: &[(TrialId, Load)], window: Duration) -> Result<Seen, Problem> {
        let turn = |it: Subject<'_>| window + it.exchange() * 7 + it.bare * 40;
        self.now += turns.iter().map(|(trial, _)| turn(self.subject(*trial))).sum();
        Ok(Seen::default())
    }

    fn discard(&mut self, _: TrialId) -> Result<(), Problem> {
        Ok(())
    }

    fn inspect(
        &mut self,
        trial: TrialId,
        what: Inspection,
        load: Load,
        length: Duration,
    ) -> Result<(), Problem> {
        let subject = self.subject(trial);
        self.now += match what {
            Inspection::Wakeups if subject.planned.point.server_wait.is_none() => Duration::ZERO,
            Inspection::Memory if !subject.planned.external => {
                subject.load(load.warmup, Duration::ZERO)
            }
            _ => subject.load(load.warmup, length),
        };
        Ok(())
    }

    fn verify(&mut self) -> Result<(), Problem> {
        Ok(())
    }

    fn collect(&mut self, _: TrialId) -> Result<Measurement, Problem> {
        Ok(Measurement::default())
    }

    fn stop(&mut self, _: bool) -> bool {
        false
    }
}
