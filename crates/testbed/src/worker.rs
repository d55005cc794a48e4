//! The runner's handle on a worker. Every wait has a deadline, and every error names the worker and
//! what it was doing.

use std::time::Duration;

use hotcold_model::text::last_lines;
use hotcold_model::wire::message::{Answer, Order, Role};
use hotcold_model::wire::relay::WorkerEvent;
use hotcold_model::{Context, Problem, text};

use crate::launcher::{GRACE, Launcher, STEP, WorkerChannel};

/// Extracts the value from the expected answer, and fails on any other answer:
/// `unpack!(worker.hear(), Usage(usage) => usage)`.
#[macro_export]
macro_rules! unpack {
    ($event:expr, $variant:ident $(($field:pat))? => $value:expr) => {
        $event.and_then(|answer| match answer {
            hotcold_model::wire::message::Answer::$variant $(($field))? => Ok($value),
            other => Err(hotcold_model::Problem::new(format!("a worker gave an unexpected answer: {other:?}"), "")),
        })
    };
}

/// A running worker, on this machine or another. Dropping it ends the worker.
pub struct Worker {
    name: String,
    channel: Box<dyn WorkerChannel>,
    /// Keeps the link open for as long as the worker is there.
    launcher: Launcher,
    phase: &'static str,
    silence: Duration,
    /// Its process id on its own machine, once it has been greeted.
    pub pid: u32,
    /// Whether its own errors are put under its name.
    pub is_named: bool,
    /// How long it may be silent before it counts as hung.
    pub silence_timeout: Duration,
    /// How long it may take to exit before it is killed.
    pub grace: Duration,
}

impl Worker {
    /// Starts a worker without waiting for it, so that many can start at once. Call [`Self::greet`]
    /// next.
    pub fn start(
        launcher: &Launcher,
        role: Role,
        core: Option<usize>,
        of: &str,
    ) -> Result<Self, Problem> {
        let name = format!("the {role} worker{of}{}", launcher.location_suffix());
        let channel = launcher.start(role, core).cannot_with_remedy(
            format!("start {name}"),
            "check the limits on processes and descriptors (`ulimit -a`)",
        )?;
        Ok(Self {
            name,
            channel,
            launcher: launcher.clone(),
            phase: "starting",
            silence: Duration::ZERO,
            pid: 0,
            is_named: true,
            silence_timeout: launcher.silence_timeout(),
            grace: GRACE,
        })
    }

    /// Waits for its first messages, and checks that it is the same build as the runner.
    pub fn greet(&mut self) -> Result<(), Problem> {
        let stamp = unpack!(self.hear(), Hello(stamp) => stamp)?;
        self.launcher.check_stamp(&self.name, &stamp)?;
        unpack!(self.hear(), Pid(pid) => self.pid = pid)
    }

    /// Gives an order and waits for the answer.
    pub fn ask(&mut self, order: &Order) -> Result<Answer, Problem> {
        self.tell(order);
        self.hear()
    }

    /// Gives an order without waiting. If the worker is gone, [`Self::hear`] will say why.
    pub fn tell(&mut self, order: &Order) {
        self.phase = match order {
            Order::Describe
            | Order::Check(_)
            | Order::CheckProfiling
            | Order::Activity
            | Order::Resources
            | Order::Resolve(_) => "checking the machine",
            Order::Enter(_) | Order::ReadSysctls(_) | Order::WriteSysctls(_) => "setting sysctls",
            Order::Build(_) => "building a server",
            Order::Weigh(_) => "reading a server's memory",
            Order::Serve(_) => "starting",
            Order::Open(_) => "opening the pool",
            Order::Start(_) | Order::Mode(_) => "settling",
            Order::Sample
            | Order::Gauge
            | Order::Processes
            | Order::Cut
            | Order::Turn { .. }
            | Order::Rounds { .. }
            | Order::Discard(_)
            | Order::Yardstick(_)
            | Order::Measure(_)
            | Order::Generate(_) => "measuring",
            Order::StartProfile(_) | Order::EndProfile => "profiling",
            Order::Count | Order::StartCounters(_) | Order::EndCounters => "reading counters",
            Order::Stop => "draining",
            Order::Verify | Order::Probe | Order::Report(_) => "verifying the pool",
        };
        self.channel.send(order);
    }

    /// Waits for the answer to the last order.
    pub fn hear(&mut self) -> Result<Answer, Problem> {
        loop {
            if let Some(answer) = self.hear_within(STEP)? {
                return Ok(answer);
            }
        }
    }

    /// The answer to the last order, if it comes within a short `step`.
    pub fn hear_within(&mut self, step: Duration) -> Result<Option<Answer>, Problem> {
        // Count steps and not clock time, so that suspending the runner does not cause a timeout.
        self.launcher.check()?;
        let event = self.channel.receive(step);
        // A worker's failure may only be due to an interruption, but an answer must not get lost.
        if !matches!(&event, Ok(Some(WorkerEvent::Said(it))) if !matches!(it, Answer::Failed(_))) {
            self.launcher.check()?;
        }
        match event.map_err(|problem| problem.within(&self.name))? {
            Some(WorkerEvent::Said(Answer::Failed(problem))) if !self.is_named => {
                return Err(problem);
            }
            Some(WorkerEvent::Said(Answer::Failed(mut problem))) => {
                problem.cause += &self.launcher.console();
                return Err(problem.within(format!("{} failed while {}", self.name, self.phase)));
            }
            Some(WorkerEvent::Said(Answer::Working)) => self.silence = Duration::ZERO,
            Some(WorkerEvent::Said(answer)) => {
                self.silence = Duration::ZERO;
                return Ok(Some(answer));
            }
            Some(WorkerEvent::Ended { status, stderr }) => {
                let remedy = "look for what ended it, such as a lack of memory (`dmesg`)";
                return Err(self.failure(&format!("ended ({status})"), &stderr, remedy));
            }
            None if self.silence < self.silence_timeout => self.silence += step,
            None => {
                self.channel.kill();
                let stderr = self.channel.wait_for_exit(GRACE).unwrap_or_default();
                let what =
                    format!("hung, sending nothing for {},", text::duration(self.silence_timeout));
                let remedy = "check whether it was stopped, or the machine is overloaded";
                return Err(self.failure(&what, &stderr, remedy));
            }
        }
        Ok(None)
    }

    fn failure(&self, what: &str, stderr: &str, remedy: &str) -> Problem {
        let output = last_lines("its last lines", stderr) + &self.launcher.console();
        Problem::new(format!("{} {what} while {}{output}", self.name, self.phase), remedy)
    }

    /// Whether the user has asked to stop. That is then forgotten, so that waits go on.
    pub fn take_interruption(&self) -> bool {
        self.launcher.take_interruption()
    }

    /// Closes the worker's input, which tells it to exit. Dropping the `Worker` waits for the exit.
    pub fn dismiss(&mut self) {
        self.channel.dismiss();
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.channel.finish(self.grace);
    }
}
