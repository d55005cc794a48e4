//! Slices that count towards no other metric, because sampling and counting slow the server.

use std::time::{Duration, Instant};

use hotcold_measurement::metric::Metric;
use hotcold_model::Problem;
use hotcold_model::wire::counts::{Usage, per};
use hotcold_model::wire::load::Load;
use hotcold_model::wire::profile::{Profile, ProfileSpec, Subjects};
use hotcold_model::wire::server::{LoopMode, ProgramSpec};
use hotcold_testbed::machine::Machine;

use super::Rig;
use crate::live::worker_group::WorkerGroup;
use crate::rigs::Inspection;

/// The load goes on for this long after the sampling should have ended.
const MARGIN: Duration = Duration::from_millis(5);

/// A load tool takes a moment to start and to connect.
const TOOL_START: Duration = Duration::from_millis(100);

/// About 4 kHz, and in step with no timer. An emulated processor takes far longer over a sample.
const PERIOD: Duration = Duration::from_micros(251);
const EMULATED_PERIOD: Duration = Duration::from_micros(1009);

/// The clients keep these slices apart from those of any trial.
pub(super) const EXTRA: usize = usize::MAX / 2;

/// A trial's load, once more.
#[derive(Clone)]
pub struct Extra {
    /// Its `warmup` is the time that the rig needs to warm up.
    pub load: Load,
    /// The external load tool, if one makes the load.
    pub tool: Option<ProgramSpec>,
    pub length: Duration,
}

/// What happened in a slice.
struct Outcome {
    requests: f64,
    requests_per_s: f64,
    server: Usage,
}

impl Rig {
    /// Does nothing where the inspection does not apply. `tool` is the one that makes the load.
    pub fn inspect(
        &mut self,
        machine: &mut Machine,
        what: Inspection,
        mut load: Load,
        tool: Option<ProgramSpec>,
        mut length: Duration,
    ) -> Result<(), Problem> {
        if let Some(tool) = &tool {
            load.warmup = load.warmup.max(TOOL_START);
            // ab and wrk run for whole seconds, and open all their connections at once.
            let around = load.warmup + MARGIN;
            length = match what {
                _ if tool.command.is_some() => length,
                Inspection::Memory => Duration::from_secs(1),
                _ => Duration::from_secs_f64((around + length).as_secs_f64().ceil()) - around,
            };
        }
        let extra = Extra { load, tool, length };
        match what {
            _ if !self.takes(extra.load.id) || !self.is_charged() => Ok(()),
            Inspection::Memory => self.weigh_loaded(machine, &extra),
            Inspection::Counters => self.count_cycles(machine, &extra),
            Inspection::Wakeups if self.planned.point.server_wait.is_none() => Ok(()),
            Inspection::Wakeups => self.count_wakeups(&extra),
            Inspection::Profile => self.profile(machine, &extra),
        }
    }

    /// Takes the profile of a trial. `machine` is the server's.
    fn profile(&mut self, machine: &mut Machine, extra: &Extra) -> Result<(), Problem> {
        let is_emulated = machine.host.guest.as_ref().is_some_and(|guest| guest.emulated);
        let spec = ProfileSpec {
            subjects: self.subjects(),
            delay: extra.load.warmup,
            length: extra.length,
            period: if is_emulated { EMULATED_PERIOD } else { PERIOD },
        };
        let (profile, outcome) = machine.profile(spec, || self.run_extra(extra))?;
        let profile = Profile {
            server_cpu: outcome.server.whole_cpu().filter(|_| !outcome.server.is_incomplete()),
            requests_per_s: Some(outcome.requests_per_s),
            ..profile
        };
        self.accounts.entry(extra.load.id).or_default().profile = Some(profile.into());
        Ok(())
    }

    /// Reads the processor's counters for a trial.
    fn count_cycles(&mut self, machine: &mut Machine, extra: &Extra) -> Result<(), Problem> {
        let warm = self.warmed(extra)?;
        let (counts, outcome) = machine.count(self.subjects(), || self.run_extra(&warm))?;
        self.accounts.entry(extra.load.id).or_default().counters.processor =
            counts.map(|count| Some(count? as f64 / outcome.requests));
        Ok(())
    }

    /// Counts a trial's wake-ups.
    fn count_wakeups(&mut self, extra: &Extra) -> Result<(), Problem> {
        let count = |rig: &mut Self| {
            let before = rig.set_mode(LoopMode { counts_wakeups: true, ..rig.mode })?;
            match extra.tool {
                Some(_) => _ = rig.run_extra(extra)?,
                None => std::thread::sleep(extra.length),
            }
            let used = rig.set_mode(LoopMode { counts_wakeups: false, ..rig.mode })? - before;
            rig.accounts.entry(extra.load.id).or_default().counters.wakeups =
                per(used.wakeups, used.requests).zip(per(used.empty_wakeups, used.requests));
            Ok(())
        };
        if extra.tool.is_some() {
            return count(self);
        }
        // A load begins by reopening its closed connections in a burst, which must not count.
        let load = Load { id: EXTRA + extra.load.id, ..extra.load.clone() };
        self.under_load(&self.parts(&load), count).map(drop)
    }

    /// Counters cover a whole slice, so the rig warms up in an earlier one. A tool cannot: it makes
    /// new connections each time.
    fn warmed(&mut self, extra: &Extra) -> Result<Extra, Problem> {
        if extra.tool.is_some() {
            return Ok(extra.clone());
        }
        self.run_extra(&Extra { length: Duration::ZERO, ..extra.clone() })?;
        Ok(Extra { load: Load { warmup: Duration::ZERO, ..extra.load }, ..extra.clone() })
    }

    fn run_extra(&mut self, Extra { load, tool, length }: &Extra) -> Result<Outcome, Problem> {
        let whole = load.warmup + *length + MARGIN;
        let load = Load { id: EXTRA + load.id, warmup: whole, ..load.clone() };
        if let Some(tool) = tool {
            let id = load.id;
            self.generate(tool.clone(), load, whole)?;
            let account = self.accounts.remove(&id).unwrap_or_default();
            return Ok(Outcome {
                requests: account.tool_requests.unwrap_or_default(),
                requests_per_s: account.reported[Metric::RequestsPerS.name()],
                server: Usage::together(&account.servers),
            });
        }
        let (server, replies) = (Usage::together(&self.servers.sample()?), self.replies()?);
        let began = Instant::now();
        self.warm(&self.parts(&load))?;
        let (seconds, server) =
            (began.elapsed().as_secs_f64(), Usage::together(&self.servers.sample()?) - server);
        let requests = (self.replies()? - replies) as f64;
        Ok(Outcome { requests, requests_per_s: requests / seconds, server })
    }

    pub(super) fn subjects(&self) -> Subjects {
        let local = |group: &WorkerGroup| -> Vec<u32> {
            // Only servers have several threads, and all of those are on one machine.
            let workers = group.workers.iter().zip(&group.assignments);
            workers.filter(|(_, at)| at.machine == 0).map(|(worker, _)| worker.pid).collect()
        };
        Subjects {
            servers: local(&self.servers),
            is_supervised: !self.planned.server.built_in,
            running: self.listening.charged.clone(),
            clients: [local(&self.clients), local(&self.generator)].concat(),
            has_tool: !self.generator.workers.is_empty(),
        }
    }
}
