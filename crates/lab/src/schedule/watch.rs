//! Finds out, before a run's first trial, what a server does that a short trial would miss.
//!
//! One that uses CPU time between its turns takes that from the rig that is being measured, and is
//! not charged for it. One that pauses or has a slow timer needs windows that hold whole periods.

use std::collections::BTreeMap;
use std::time::Duration;

use hotcold_analysis::manifest::Isolation;
use hotcold_analysis::watch::{Habits, Watch};
use hotcold_measurement::timeline::{self, Step, median};
use hotcold_model::wire::load::{Load, Window};
use hotcold_model::{Problem, group};

use crate::batch::Batch;
use crate::rigs::{Rigs, Seen, TrialId};
use crate::session::{Session, Task};

/// Whole seconds hold a whole number of periods of most quick timers.
pub const SECOND: Duration = Duration::from_secs(1);

/// A habit counts if it would move a result by this share.
pub const NOTABLE: f64 = 0.02;

/// Periodic work is sure to recur, so half of that counts. In an open loop, it decides p99.9 from the
/// second share on.
const NOTABLE_PERIODIC: [f64; 2] = [NOTABLE / 2.0, 0.001];

/// The cores' books are kept in ticks of this length.
const TICK: Duration = Duration::from_millis(10);

/// The step of a watch. No scheduler keeps a server from its core for a whole one, time after time.
const STEP: Duration = Duration::from_millis(100);
const MOST_STEPS: u32 = 1000;

/// Work that came only once gets a second look, which is this many times as long.
const SECOND_LOOK: f64 = 2.5;

/// The least factors by which a speed has to keep changing, and to differ between the start and the end.
/// The machine's speed does that too, so it must happen in two looks.
const TREND: f64 = 1.1;
const COLD: f64 = 1.25;

/// The load ends early rather than let a server leak more than this.
const MOST_LEAKED_BYTES: f64 = 1e9;

/// The part of a slice's pauses that the machine cannot explain.
pub fn own_pauses(seen: &Seen) -> Duration {
    Duration::from_nanos(seen.measured.pauses.total_ns).saturating_sub(seen.lost + TICK)
}

/// What keeps a server with these habits from taking turns, if anything does.
pub fn isolation(habits: Habits) -> Option<Isolation> {
    let reasons = [
        habits.period.filter(|it| *it > SECOND).map(Isolation::Timer),
        (habits.idle_cpu > NOTABLE).then_some(Isolation::BackgroundWork),
        habits.pause.map(Isolation::Pauses),
        habits.trend.map(|_| Isolation::Trend),
        habits.grows.then_some(Isolation::Growth),
    ];
    reasons.into_iter().flatten().next()
}

/// One server under one load, or none.
#[derive(Default)]
struct Look {
    steps: Vec<Step>,
    /// Their planned length.
    step: Duration,
    is_open_loop: bool,
    own_pauses: Duration,
    longest_pause: Option<Duration>,
}

/// Watches the servers of these points. The result is by the server's name.
pub fn watch(
    task: &Task<'_>,
    rigs: &mut dyn Rigs,
    batches: &[Batch],
    points: impl Iterator<Item = usize>,
) -> Result<BTreeMap<String, Watch>, Problem> {
    let planned = |index: usize| &task.plan.points[index];
    let is_idle = |index: usize| planned(index).point.hot_count() == 0;
    // Any of these may change what a server does. Among the rest, the heaviest point shows most.
    let variant = |index: &usize| {
        let (server, point) = (&planned(*index).server.name, &planned(*index).point);
        let rig = is_idle(*index).then_some(task.rig_numbers[*index]);
        (server, point.variables(), point.tls, point.protocol.to_string(), rig)
    };
    let weight = |index: &usize| {
        let (is_tool, point) = (planned(*index).external, &planned(*index).point);
        (!is_tool, point.offered_per_s().is_none(), point.connections(), point.hot_count())
    };
    let with_heaviest =
        |alike: Vec<usize>| Some((alike.iter().copied().max_by_key(weight)?, alike));
    let variants =
        BTreeMap::from_iter(group::in_order(points, variant).into_iter().filter_map(with_heaviest));

    let company = |index: &usize| {
        let batch = batches.iter().position(|it| it.points().any(|point| point == *index));
        (batch, is_idle(*index), task.company(*index))
    };
    let mut watches = BTreeMap::<String, Watch>::new();
    for together in group::in_order(variants.keys().copied(), company) {
        let length = if is_idle(together[0]) { task.plan.idle_watch } else { task.settings.watch };
        let mut looks = at_rest(task, rigs, &together, length)?;
        let is_unsure = |it: &Look| it.has_burst() && periodic(it, &it.busy()).is_none();
        if length == task.settings.watch && looks.values().any(is_unsure) {
            looks = at_rest(task, rigs, &together, length.mul_f64(SECOND_LOOK))?;
        }
        for (index, rest) in looks {
            let alike = &variants[&index];
            let has_rate = alike.iter().any(|it| planned(*it).point.rate.is_some());
            let least = if is_idle(index) { 0.0 } else { NOTABLE_PERIODIC[usize::from(has_rate)] };
            let (mut habits, loaded) = match is_idle(index) || planned(index).external {
                true => Default::default(),
                false => under_load(task, rigs, index, least)?,
            };
            let read_s =
                rest.steps.iter().rfind(|it| it.server_cpu.is_some()).map_or(1.0, |it| it.time_s);
            habits.idle_cpu = rest.steps.iter().map(|it| it.busy_s).sum::<f64>() / read_s;
            let timer = periodic(&rest, &rest.busy()).filter(|(_, share)| *share >= least);
            habits.period = habits.period.max(timer.map(|(period, _)| period));
            let watch = watches.entry(planned(index).server.name.clone()).or_default();
            (watch.idle, watch.loaded) = (watch.idle.max(rest.length()), watch.loaded.max(loaded));
            watch.points.extend(alike.iter().map(|index| (*index, habits)));
        }
    }
    Ok(watches)
}

fn step_of(look: Duration) -> Duration {
    STEP.max(look / MOST_STEPS)
}

fn window(length: Duration, look: Duration) -> Window {
    Window { interval: Some(step_of(look)), ..Window::of(length) }
}

/// Idle servers hardly disturb each other, and each has its own CPU clock.
fn at_rest(
    task: &Task<'_>,
    rigs: &mut dyn Rigs,
    points: &[usize],
    length: Duration,
) -> Result<BTreeMap<usize, Look>, Problem> {
    task.in_session(rigs, (1, &[points.to_vec()]), &mut |_| (), |session| {
        let trials =
            Vec::from_iter(session.groups[0].iter().copied().filter(|it| it.rig.testbed == 0));
        let idle = |trial: &TrialId| {
            let load = session.load(*trial, Duration::ZERO);
            let heartbeat = load.heartbeat.filter(|_| load.hot == 0);
            let load =
                Load { hot: 0, measures_cold: true, rate: None, storm: None, heartbeat, ..load };
            (*trial, load, window(length, length))
        };
        let loads = Vec::from_iter(trials.iter().map(idle));
        session.rigs.hold(&loads)?;
        let look = |trial: TrialId| {
            Ok((
                trial.point,
                Look {
                    steps: session.rigs.collect(trial)?.timeline,
                    step: step_of(length),
                    ..Look::default()
                },
            ))
        };
        trials.into_iter().map(look).collect()
    })
}

/// Also returns the length of the longest look. Periodic pauses count from the `least` share on.
fn under_load(
    task: &Task<'_>,
    rigs: &mut dyn Rigs,
    point: usize,
    least: f64,
) -> Result<(Habits, Duration), Problem> {
    let mut look =
        |length| task.in_session(rigs, (1, &[vec![point]]), &mut |_| (), |it| load(it, length));
    let first = look(task.settings.watch)?;
    let is_unsure =
        first.longest_pause >= Some(STEP) && first.cycle().is_none() && !first.own_pauses.is_zero();
    let second = match (first.trend(), first.warming()) {
        _ if is_unsure => Some(look(task.settings.watch.mul_f64(SECOND_LOOK))?),
        (None, None) => None,
        _ => Some(look(task.settings.watch)?),
    };
    let last = second.as_ref().unwrap_or(&first);
    let (cycle, length) = (last.cycle(), last.length());
    let share = cycle.map_or(last.own_pauses.div_duration_f64(length), |(_, share)| share);
    let agree = |[a, b]: &[f64; 2]| (*a > 1.0) == (*b > 1.0);
    let trend = first.trend().zip(last.trend()).map(<[f64; 2]>::from).filter(agree);
    let warming =
        first.warming().zip(last.warming()).filter(|(a, b)| trend.is_none() && agree(&[a.1, b.1]));
    let habits = Habits {
        period: cycle.filter(|_| share >= least).map(|(period, _)| period),
        pause: last.longest_pause.filter(|_| share > NOTABLE),
        warming: warming.map(|(a, b)| a.0.max(b.0)),
        trend: trend.map(|[first, _]| first),
        grows: timeline::keeps_growing(&last.steps),
        idle_cpu: 0.0,
    };
    Ok((habits, length))
}

/// The first second shows whether the server can bear the rest.
fn load(session: &mut Session<'_>, length: Duration) -> Result<Look, Problem> {
    let trial = session.groups[0][0];
    // A server's first requests are often slow, so pauses here do not count.
    session.find_pace(trial)?;
    let load = Load { storm: None, ..session.load(trial, Duration::ZERO) };
    let mut look =
        Look { is_open_loop: load.rate.is_some(), step: step_of(length), ..Look::default() };
    let mut stretch = length.min(SECOND);
    for _ in 0..2 {
        let slice = crate::rigs::Slice {
            load: load.clone(),
            is_only: true,
            window: &mut |_| window(stretch, length),
        };
        let seen = session.rigs.slice(trial, slice)?;
        let (steps, before_s) =
            (session.rigs.collect(trial)?.timeline, look.length().as_secs_f64());
        look.steps.extend(steps.into_iter().map(|it| Step { time_s: before_s + it.time_s, ..it }));
        look.own_pauses += own_pauses(&seen);
        look.longest_pause = look.longest_pause.max(seen.measured.pauses.longest);
        let bearable_s =
            MOST_LEAKED_BYTES / timeline::growth_bytes_per_s(&look.steps).unwrap_or(0.0);
        stretch = length
            .saturating_sub(look.length())
            .min(Duration::try_from_secs_f64(bearable_s).unwrap_or(length));
        if stretch < STEP {
            break;
        }
    }
    Ok(look)
}

/// The period of this work, which is given for each step in seconds, and the share of the time that it takes.
fn periodic(look: &Look, work_s: &[f64]) -> Option<(Duration, f64)> {
    let steps = timeline::period(work_s)?;
    let period = Duration::from_millis((steps * look.step.as_secs_f64() * 1e3).round() as u64);
    Some((period, work_s.iter().sum::<f64>() / look.length().as_secs_f64()))
}

impl Look {
    fn length(&self) -> Duration {
        Duration::from_millis(self.steps.last().map_or(0.0, |it| (it.time_s * 1e3).round()) as u64)
    }

    /// An amount for each planned step. On a busy machine, steps end late and some are skipped.
    fn on_grid(&self, amount: impl Fn(&Step) -> f64) -> Vec<f64> {
        let place = |step: &Step| (step.time_s / self.step.as_secs_f64()).round().max(1.0) as usize;
        let mut grid = vec![0.0; self.steps.iter().map(place).max().unwrap_or(0)];
        self.steps.iter().for_each(|step| grid[place(step) - 1] += amount(step));
        grid
    }

    /// The CPU time of each step, beyond the usual.
    fn busy(&self) -> Vec<f64> {
        let usual_s = median(self.steps.iter().map(|it| it.busy_s)).unwrap_or_default();
        self.on_grid(|it| (it.busy_s - usual_s).max(0.0))
    }

    fn has_burst(&self) -> bool {
        self.busy().iter().any(|busy_s| *busy_s > STEP.as_secs_f64() / 4.0)
    }

    /// The period of the server's longer pauses, and the share of the time that is surely theirs.
    fn cycle(&self) -> Option<(Duration, f64)> {
        let longest = self.longest_pause?;
        let long = |it: &Step| Some(it.paused_s).filter(|it| *it >= longest.as_secs_f64() / 2.0);
        let paused_s = self.on_grid(|it| long(it).unwrap_or(0.0));
        // The steps are too coarse for the period of frequent pauses.
        let is_rare =
            SECOND * paused_s.iter().filter(|it| **it > 0.0).count() as u32 <= self.length();
        let (period, share) = periodic(self, &paused_s).filter(|_| is_rare)?;
        let own = self.own_pauses.div_duration_f64(self.length());
        Some((period, if longest >= STEP { share.max(own) } else { own }))
    }

    fn trend(&self) -> Option<f64> {
        timeline::trend(&self.steps, self.is_open_loop).filter(|it| it.ln().abs() > TREND.ln())
    }

    /// If it began at another speed than it ended at: when it first came near the last, and the factor between them.
    fn warming(&self) -> Option<(Duration, f64)> {
        let speeds = Vec::from_iter(
            self.steps.iter().filter_map(|it| Some((it.time_s, it.speed(self.is_open_loop)?))),
        );
        let usual = |part: &[(f64, f64)]| median(part.iter().map(|it| it.1));
        let (early, late) = (usual(speeds.get(..5)?)?, usual(&speeds[speeds.len() / 2..])?);
        let is_near = |(_, speed): &&(f64, f64)| (speed / late).ln().abs() < TREND.ln();
        let (time_s, _) =
            speeds.iter().find(is_near).filter(|_| (late / early).ln().abs() > COLD.ln())?;
        Some((Duration::from_secs_f64(time_s.ceil()), late / early))
    }
}
