//! Joins the clients' counts for each step of a window with a reading of the server.

use std::time::Duration;

use hotcold_measurement::timeline::Step;
use hotcold_model::Problem;
use hotcold_model::wire::counts::per;
use hotcold_model::wire::latency::Histogram;
use hotcold_model::wire::message::Order;
use hotcold_model::wire::timeline::{Gauge, StepCounts};
use hotcold_testbed::unpack;

use super::Rig;

/// A server with thousands of processes takes long to read. So after each reading, it is left alone for
/// up to 200 times as long, and for at least 50 if the window would otherwise get too few readings.
const RESTS_FOR_COST: [u64; 2] = [50, 200];
const ENOUGH_READINGS: u32 = 10;

/// A timeline that is being kept.
pub struct Recorder {
    pub steps: Vec<Step>,
    /// The connections of the clients that have no part in the load.
    bystanders: u32,
    /// The latest reading, and how far into the window the next may come.
    latest: Option<Gauge>,
    rests_until_ns: u64,
    /// The cost of the cheapest reading. One that finds a restarted server is far dearer.
    cost_ns: u64,
    window: Duration,
}

impl Rig {
    /// Call this just before the window opens.
    pub(super) fn recorder(
        &mut self,
        active: &[usize],
        window: Duration,
    ) -> Result<Recorder, Problem> {
        let others = self.pools.iter().enumerate().filter(|(client, _)| !active.contains(client));
        let bystanders = others.map(|(_, pool)| pool.connections).sum();
        let latest = self.gauge()?;
        let cost_ns = latest.map_or(0, |it| it.cost_ns);
        Ok(Recorder { steps: Vec::new(), bystanders, latest, rests_until_ns: 0, cost_ns, window })
    }

    /// All servers together, if their processes are known.
    pub(super) fn gauge(&mut self) -> Result<Option<Gauge>, Problem> {
        if !self.is_charged() {
            return Ok(None);
        }
        self.servers.workers.iter_mut().for_each(|worker| worker.tell(&Order::Gauge));
        let mut each = Vec::new();
        while let Some(worker) = self.servers.workers.get_mut(each.len()) {
            match worker.hear() {
                Err(_) if self.clients.cut_if_interrupted() => {}
                heard => each.push(unpack!(heard, Gauge(it) => it)?),
            }
        }
        Ok(each.into_iter().reduce(|whole, part| Gauge {
            cpu_ns: whole.cpu_ns + part.cpu_ns,
            resident_bytes: whole.resident_bytes.zip(part.resident_bytes).map(|(a, b)| a + b),
            cost_ns: whole.cost_ns.max(part.cost_ns),
            ..whole
        }))
    }

    /// Adds the step that these clients have just ended.
    pub(super) fn record(
        &mut self,
        recorder: &mut Recorder,
        counts: &[StepCounts],
    ) -> Result<Step, Problem> {
        let most = |field: fn(&StepCounts) -> u64| counts.iter().map(field).max().unwrap_or(0);
        let (end_ns, mut latency) = (most(|it| it.end_ns), Histogram::default());
        counts.iter().for_each(|it| latency.add_buckets(&it.latencies));
        let mut step = Step {
            time_s: end_ns as f64 / 1e9,
            requests_per_s: counts
                .iter()
                .filter_map(|it| per(it.replies, it.length_ns))
                .sum::<f64>()
                * 1e9,
            failed: counts.iter().map(|it| it.failed).sum::<u64>() as f64,
            latency_p50_us: latency.quantile_us(0.5),
            latency_p99_us: latency.quantile_us(0.99),
            latency_max_us: latency.quantile_us(1.0),
            connections_open: (recorder.bystanders + counts.iter().map(|it| it.open).sum::<u32>())
                .into(),
            paused_s: most(|it| it.paused_ns) as f64 / 1e9,
            ..Step::default()
        };
        if end_ns >= recorder.rests_until_ns
            && let Some((now, was)) = self.gauge()?.zip(recorder.latest)
        {
            step.server_cpu = per(now.cpu_ns.saturating_sub(was.cpu_ns), now.wall_ns - was.wall_ns);
            let own_bytes =
                now.resident_bytes.map(|it| it.saturating_add_signed(self.pool.ungauged_bytes));
            step.server_memory_bytes = own_bytes.map(|it| it as f64);
            // The reading gives the mean of all steps since the last one.
            let unread =
                recorder.steps.iter().rev().take_while(|it| it.server_cpu.is_none()).count();
            step.busy_s = now.cpu_ns.saturating_sub(was.cpu_ns) as f64 / 1e9 / (unread + 1) as f64;
            for earlier in recorder.steps.iter_mut().rev().take(unread) {
                (earlier.server_cpu, earlier.busy_s) = (step.server_cpu, step.busy_s);
            }
            (recorder.latest, recorder.cost_ns) = (Some(now), recorder.cost_ns.min(now.cost_ns));
            let [least_ns, most_ns] = RESTS_FOR_COST.map(|times| times * recorder.cost_ns);
            let wanted_ns = (recorder.window / (ENOUGH_READINGS + 1)).as_nanos() as u64;
            recorder.rests_until_ns = end_ns + wanted_ns.clamp(least_ns, most_ns);
        }
        recorder.steps.push(step);
        Ok(step)
    }
}
