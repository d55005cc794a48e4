//! The machine that a run measures on, as its host worker tells of it.

use std::collections::BTreeMap;

use hotcold_model::experiment::Experiment;
use hotcold_model::manifest::{Host, Program};
use hotcold_model::measurement::Activity;
use hotcold_model::message::{Order, Subject};
use hotcold_model::plan::{Plan, Planned};
use hotcold_model::{Problem, text};
use hotcold_sys::limits::{SPARE_DESCRIPTORS, check_descriptors};

use crate::worker::{Worker, unpack};
use crate::{Launcher, Role};

/// A machine that is ready to start workers.
pub struct Site {
    /// Its facts.
    pub host: Host,
    /// The backends and generators that will run.
    pub programs: BTreeMap<String, Program>,
    /// Those that were left out, each with the reason.
    pub skipped: BTreeMap<String, String>,
    pub(crate) launcher: Launcher,
    worker: Worker,
}

pub(crate) fn server_of(planned: &Planned, experiment: &Experiment) -> Subject {
    let command = experiment.servers.get(&planned.server).map(|command| command.words.clone());
    Subject { name: planned.server.clone(), command }
}

pub(crate) fn generator_of(planned: &Planned, experiment: &Experiment) -> Subject {
    let command =
        experiment.generators.get(&planned.point.generator).map(|command| command.words.clone());
    Subject { name: planned.point.generator.clone(), command }
}

/// What the server needs, which is no less than the client does.
fn descriptors(Planned { point, .. }: &Planned) -> u64 {
    u64::from(point.connections()) * point.transport.descriptors()
        + u64::from(point.open_files.unwrap_or(0))
        + SPARE_DESCRIPTORS
}

impl Site {
    /// Asks the machine about itself.
    pub fn survey(launcher: Launcher) -> Result<Self, Problem> {
        let mut worker = Worker::start(&launcher, Role::Host, None, "")?;
        let host = unpack!(worker.ask(&Order::Describe), Host(host) => *host)?;
        Ok(Self { host, programs: BTreeMap::new(), skipped: BTreeMap::new(), launcher, worker })
    }

    /// Checks that the machine has all that the plan needs. Under `skip_unavailable`, the points
    /// that need a missing program are taken out of the plan instead.
    pub fn admit(&mut self, plan: &mut Plan, experiment: &Experiment) -> Result<(), Problem> {
        let servers = plan.points.iter().map(|planned| server_of(planned, experiment));
        let external = plan.points.iter().filter(|planned| planned.external);
        for subject in servers.chain(external.map(|planned| generator_of(planned, experiment))) {
            let name = subject.name.clone();
            if self.programs.contains_key(&name) || self.skipped.contains_key(&name) {
                continue;
            }
            match self.check(subject)? {
                Ok(program) => drop(self.programs.insert(name, program)),
                Err(problem) if experiment.settings.skip_unavailable => {
                    drop(self.skipped.insert(name, problem.to_string()))
                }
                Err(problem) => {
                    let remedy = format!(
                        "{}; or leave it out with `--set skip_unavailable=true`",
                        problem.remedy
                    );
                    return Err(Problem {
                        remedy,
                        ..problem.within(format!("{name} is unavailable"))
                    });
                }
            }
        }
        plan.skip(|name| self.skipped.contains_key(name)).map_err(|problem| {
            let reasons: Vec<String> = self
                .skipped
                .iter()
                .map(|(name, reason)| format!("{name} is unavailable: {reason}"))
                .collect();
            Problem { cause: format!("{}\n  {}", problem.cause, reasons.join("\n  ")), ..problem }
        })?;
        // The largest first, so that the remedy is enough for all.
        let mut points: Vec<&Planned> = plan.points.iter().collect();
        points.sort_by_key(|planned| std::cmp::Reverse(descriptors(planned)));
        points.into_iter().try_for_each(|planned| self.check_limits(planned))
    }

    /// What would run as this backend or generator, or why it cannot.
    pub fn check(&mut self, subject: Subject) -> Result<Result<Program, Problem>, Problem> {
        unpack!(self.worker.ask(&Order::Check(subject)), Available(found) => found)
    }

    fn check_limits(&self, planned: &Planned) -> Result<(), Problem> {
        let (point, connections) = (&planned.point, u64::from(planned.point.connections()));
        let limit = |name: &str| self.host.limits.get(name).copied().unwrap_or(u64::MAX);
        let pool = format!("a pool of {}", text::counted(connections, "connection"));
        check_descriptors(descriptors(planned), limit("descriptors"))
            .map_err(|problem| problem.within(&pool))?;
        if self.host.system == "Darwin"
            && planned.server == "poll"
            && connections + SPARE_DESCRIPTORS > 10_240
        {
            return Err(Problem::new(
                format!("{pool} is beyond the 10,240 descriptors that macOS lets poll watch"),
                "use fewer",
            ));
        }
        if !point.transport.has_path() && connections > limit("ports") {
            let cause = format!(
                "{pool} needs a local port for each, but there are {}",
                text::grouped(limit("ports"))
            );
            return Err(Problem::new(
                cause,
                "use fewer connections, or widen the range (net.ipv4.ip_local_port_range on Linux)",
            ));
        }
        Ok(())
    }

    /// The connections that all live rigs together may hold.
    pub(crate) fn connection_budget(&self) -> u64 {
        // Linux lets connections to different servers share a local port.
        let ports = self.host.limits.get("ports").filter(|_| self.host.system != "Linux");
        ports.map_or(50_000, |ports| ports * 9 / 10).min(50_000)
    }

    pub(crate) fn activity(&mut self) -> Result<Activity, Problem> {
        unpack!(self.worker.ask(&Order::Activity), Activity(activity) => activity)
    }
}
