//! Checks that the machines have the programs that a plan needs, and room for it.

mod capacity;
mod need;

use std::collections::{BTreeMap, HashSet};

use hotcold_experiment::file::Experiment;
use hotcold_experiment::plan::{Plan, Planned, workers};
use hotcold_model::Problem;
use hotcold_model::wire::host::Pinning;
use hotcold_model::wire::server::{ProgramInfo, ProgramSpec};
use hotcold_testbed::testbed::Testbed;
use hotcold_testbed::testbeds::Testbeds;

pub use self::capacity::largest_pool;
pub use self::need::fullest_batch_bytes;
use crate::batch;
use crate::layout::Layout;

/// Which programs of a plan the machines have.
#[derive(Debug, Default)]
pub struct Admission {
    /// The backends and generators that will run.
    pub programs: BTreeMap<String, ProgramInfo>,
    /// The programs that were left out, each with the reason.
    pub skipped: BTreeMap<String, String>,
}

/// Checks that the machines have every program that the plan needs, and room for its pools.
///
/// With `skip_unavailable`, points that need a missing program are removed from the plan instead.
/// With a `gate`, a program that only some guests lack is still an error, because its absence may
/// be the regression that the gate should catch.
pub fn admit(
    testbeds: &mut Testbeds,
    plan: &mut Plan,
    experiment: &Experiment,
    gate: bool,
) -> Result<Admission, Problem> {
    let mut admission = Admission::default();
    for (subject, serves) in subjects(plan, experiment) {
        if !admission.skipped.contains_key(&subject.name) {
            admission.find(
                testbeds,
                subject,
                serves,
                experiment.settings.skip_unavailable,
                gate,
            )?;
        }
    }
    plan.skip(|name| admission.skipped.contains_key(name)).map_err(|problem| {
        let reasons: Vec<String> = admission
            .skipped
            .iter()
            .map(|(name, reason)| format!("{name} is unavailable: {reason}"))
            .collect();
        Problem { cause: format!("{}\n  {}", problem.cause, reasons.join("\n  ")), ..problem }
    })?;

    let duration = experiment.settings.duration * testbeds.each.len() as u32;
    let batches = batch::divide(plan, duration, budget(testbeds, plan));
    let rigs: Vec<Vec<&Planned>> = batches.iter().map(|batch| batch.rigs(plan)).collect();
    // Check the largest rig first, so that the remedy in the error is enough for all rigs.
    let mut each: Vec<&Planned> = rigs.concat();
    each.sort_by_key(|Planned { point, .. }| {
        std::cmp::Reverse(
            workers::descriptors(point, point.connections(), 1) + point.behaviour().descriptors(1),
        )
    });
    for testbed in &mut testbeds.each {
        each.iter().try_for_each(|planned| capacity::check_rig(testbed, planned))?;
        plan.points.iter().try_for_each(|it| capacity::check_accept_queue(testbed.server(), it))?;
        capacity::check_batches(testbed, &rigs)?;
        record_pinning(testbed, &each);
    }
    Ok(admission)
}

/// Each program that the plan needs, once for each way in which it is used, and whether it is a server.
fn subjects(plan: &Plan, experiment: &Experiment) -> Vec<(ProgramSpec, bool)> {
    let servers = plan.points.iter().map(|planned| (planned.server_spec(experiment), true));
    let external = plan.points.iter().filter(|planned| planned.external);
    let all = servers.chain(external.map(|planned| (planned.generator_spec(experiment), false)));
    let mut seen = HashSet::new();
    all.filter(|(it, _)| seen.insert(it.clone())).collect()
}

/// Builds the servers of the plan's runtimes that are compiled, unless the server's host has them.
pub fn build_runtimes(
    testbeds: &mut Testbeds,
    plan: &Plan,
    experiment: &Experiment,
) -> Result<(), Problem> {
    let mut servers = subjects(plan, experiment).into_iter().filter(|(_, serves)| *serves);
    servers.try_for_each(|(subject, _)| testbeds.each[0].machines[0].build(subject))
}

/// Fails if one of the user's own programs is no longer the build that was admitted. Guests are
/// left out, since they run copies.
pub fn check_builds(
    testbeds: &mut Testbeds,
    plan: &Plan,
    experiment: &Experiment,
    admitted: &BTreeMap<String, ProgramInfo>,
) -> Result<(), Problem> {
    let Some(testbed) = testbeds.each.iter_mut().find(|it| it.boot_spec.is_none()) else {
        return Ok(());
    };
    let subjects = subjects(plan, experiment);
    for (name, was) in admitted.iter().filter(|(_, was)| !was.sha256.is_empty()) {
        let mut digests = Vec::new();
        for (subject, serves) in subjects.iter().filter(|it| it.0.name == *name) {
            let machine = &mut testbed.machines[if *serves { 0 } else { testbed.clients[0] }];
            digests.extend(machine.check(subject.clone())?.unwrap_or_default().sha256);
        }
        let is_needed = subjects.iter().any(|it| it.0.name == *name);
        if is_needed && !was.sha256.iter().all(|digest| digests.contains(digest)) {
            return Err(Problem::new(
                format!("the program or script of {name} changed during the run"),
                "restore the earlier build and resume, or start a new run",
            ));
        }
    }
    Ok(())
}

impl Admission {
    fn find(
        &mut self,
        testbeds: &mut Testbeds,
        subject: ProgramSpec,
        serves: bool,
        may_skip: bool,
        gate: bool,
    ) -> Result<(), Problem> {
        let (mut found, mut lacking) = (None, None);
        for testbed in &mut testbeds.each {
            let machine = &mut testbed.machines[if serves { 0 } else { testbed.clients[0] }];
            match machine.check(subject.clone())? {
                Ok(program) => drop(found.get_or_insert(program)),
                Err(mut problem) => {
                    if machine.host.guest.is_some() {
                        problem.remedy += "; docs/guests.md says what a guest needs and holds";
                    }
                    lacking.get_or_insert((
                        problem,
                        machine.host.name(),
                        machine.launcher.console(),
                    ));
                }
            }
        }
        let Some((problem, host_name, console)) = lacking else {
            // A variable may choose among several builds, and a protocol adds its library.
            let found = found.unwrap_or_default();
            let program = self.programs.entry(subject.name).or_insert(found.clone());
            let lists =
                [(&mut program.sha256, found.sha256), (&mut program.features, found.features)];
            for (known, more) in lists {
                let new = Vec::from_iter(more.into_iter().filter(|it| !known.contains(it)));
                known.extend(new);
            }
            return Ok(());
        };
        let Problem { cause, remedy } = match host_name {
            Some(host_name) => problem.within(format!("on {host_name}")),
            None => problem,
        };
        let remedy = match may_skip {
            _ if gate && found.is_some() => remedy,
            true => {
                self.programs.remove(&subject.name);
                self.skipped.insert(subject.name, Problem { cause, remedy }.to_string());
                return Ok(());
            }
            false => format!("{remedy}; or leave it out with `--set skip_unavailable=true`"),
        };
        Err(Problem::new(format!("{} is unavailable: {cause}{console}", subject.name), remedy))
    }
}

/// How many connections a batch may hold, to fit on every testbed.
pub fn budget(testbeds: &Testbeds, plan: &Plan) -> u64 {
    testbeds.each.iter().map(|testbed| need::budget(testbed, plan)).min().unwrap_or(0)
}

fn record_pinning(testbed: &mut Testbed, rigs: &[&Planned]) {
    for planned in rigs {
        let layout = Layout::on(testbed, planned);
        for (serves, assignments) in [(true, layout.servers), (false, layout.clients)] {
            for (machine, core) in assignments
                .iter()
                .filter_map(|assignment| Some((assignment.machine, assignment.core?)))
            {
                let Pinning { server, client } =
                    testbed.machines[machine].host.pinning.get_or_insert_default();
                let cores = if serves { server } else { client };
                if let Err(index) = cores.binary_search(&core) {
                    cores.insert(index, core);
                }
            }
        }
    }
}
