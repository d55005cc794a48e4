//! A load that an external tool makes, while hotcold's clients hold the cold pool.

use std::time::Duration;

use hotcold_measurement::metric::Metric;
use hotcold_model::Problem;
use hotcold_model::wire::counts::Usage;
use hotcold_model::wire::load::{Generation, Load};
use hotcold_model::wire::message::{Answer, Order};
use hotcold_model::wire::server::ProgramSpec;
use hotcold_testbed::unpack;

use super::{Account, Rig};

/// An external tool needs a separate run to warm a server up. Shorter warm-ups are skipped.
const LEAST_WARMUP: Duration = Duration::from_millis(500);

const STEPS_WHILE_RUNNING: u32 = 10;

impl Rig {
    /// Runs the tool for the load's `warmup`.
    pub fn warm_with(&mut self, tool: ProgramSpec, load: &Load) -> Result<(), Problem> {
        if load.warmup >= LEAST_WARMUP {
            self.run_tool(tool, load.clone(), load.warmup)?;
        }
        Ok(())
    }

    /// Runs one whole trial.
    pub fn generate(
        &mut self,
        tool: ProgramSpec,
        load: Load,
        duration: Duration,
    ) -> Result<(), Problem> {
        let (id, before) = (load.id, self.servers.sample()?);
        let generated = self.run_tool(tool, load, duration);
        let after = self.servers.sample()?;
        let mut threads = Vec::from_iter(after.into_iter().zip(before).map(|(it, was)| it - was));
        let reported = unpack!(generated, Generated(metrics) => metrics)?;
        let seconds = reported.get(Metric::MeasuredS.name()).copied().filter(|it| *it > 0.0);
        // Leave out the time in which the tool started and wrote its report: the server was idle.
        for (seconds, used) in threads.iter_mut().filter_map(|it| Some((seconds?, it))) {
            let idle_ns = used.wall_ns.saturating_sub((seconds * 1e9) as u64);
            (used.wall_ns, used.wait_ns) =
                (used.wall_ns - idle_ns, used.wait_ns.saturating_sub(idle_ns));
            let spun_ns = used.spin_ns.min(idle_ns);
            (used.cpu_ns, used.spin_ns) =
                (used.cpu_ns.saturating_sub(spun_ns), used.spin_ns - spun_ns);
        }
        let requests = match Usage::together(&threads).requests {
            0 => reported[Metric::RequestsPerS.name()] * seconds.unwrap_or(duration.as_secs_f64()),
            counted => counted as f64,
        };
        let account = Account {
            servers: threads,
            reported,
            tool_duration: duration,
            tool_requests: Some(requests),
            ..Account::default()
        };
        self.accounts.insert(id, account);
        Ok(())
    }

    fn run_tool(
        &mut self,
        generator: ProgramSpec,
        load: Load,
        duration: Duration,
    ) -> Result<Answer, Problem> {
        self.start_tool(generator, load, duration)?;
        let generated = self.generator.workers[0].hear()?;
        self.set_spinning(false).map(|()| generated)
    }

    /// Runs the tool, and takes `step` again and again until the tool has ended.
    pub(super) fn run_tool_while(
        &mut self,
        generator: ProgramSpec,
        load: Load,
        duration: Duration,
        mut step: impl FnMut() -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        self.start_tool(generator, load, duration)?;
        while self.generator.workers[0].hear_within(duration / STEPS_WHILE_RUNNING)?.is_none() {
            step()?;
        }
        self.set_spinning(false)
    }

    fn start_tool(
        &mut self,
        generator: ProgramSpec,
        load: Load,
        duration: Duration,
    ) -> Result<(), Problem> {
        self.set_spinning(true)?;
        let (pool, worker) = (&self.pools[0], &mut self.generator.workers[0]);
        let (address, target) = (pool.routes[0].to.clone(), pool.speech.request.target.clone());
        let timeout = pool.timeout;
        worker.tell(&Order::Generate(Generation {
            generator,
            address,
            target,
            load,
            duration,
            timeout,
        }));
        Ok(())
    }
}
