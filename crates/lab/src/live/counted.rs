//! Counts in all guests at once. A thread for each takes its guest through the rigs, one by one.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use hotcold_experiment::file::Experiment;
use hotcold_experiment::plan::Plan;
use hotcold_measurement::Measurement;
use hotcold_model::Problem;
use hotcold_model::wire::load::Load;
use hotcold_testbed::testbed::Testbed;

use super::rig::Rig;
use super::{Facts, LiveRigs, without_secrets};
use crate::rigs::Counts;

/// What the threads share.
struct Work<'a> {
    experiment: &'a Experiment,
    plan: &'a Plan,
    rigs: &'a [Vec<Load>],
    length: Duration,
    has_failed: AtomicBool,
}

impl LiveRigs<'_> {
    pub(super) fn count_side_by_side(
        &mut self,
        rigs: &[Vec<Load>],
        length: Duration,
        advance: &mut dyn FnMut(Duration),
    ) -> Result<Vec<Counts>, Problem> {
        let work = &Work {
            experiment: self.experiment,
            plan: self.plan,
            rigs,
            length,
            has_failed: false.into(),
        };
        let (facts, (counted, progress)) = (&self.facts, mpsc::channel());
        let outcomes = std::thread::scope(|scope| {
            let threads = Vec::from_iter(self.testbeds.each.iter_mut().map(|guest| {
                let (counted, mut facts) = (counted.clone(), facts.clone());
                scope.spawn(move || {
                    let outcome = work.all(guest, &mut facts, &counted);
                    work.has_failed.fetch_or(outcome.is_err(), Ordering::Relaxed);
                    outcome.map(|counts| (counts, facts))
                })
            }));
            drop(counted);
            progress.iter().for_each(|()| advance(length));
            let ended =
                threads.into_iter().map(|it| it.join().expect("a guest's thread does not panic"));
            ended.collect::<Result<Vec<_>, _>>()
        })?;
        // All guests have the same files.
        self.facts = outcomes[0].1.clone();
        Ok(outcomes.into_iter().map(|(counts, _)| counts).collect())
    }
}

impl Work<'_> {
    /// Stops early if another guest has failed.
    fn all(
        &self,
        guest: &mut Testbed,
        facts: &mut Facts,
        counted: &Sender<()>,
    ) -> Result<Counts, Problem> {
        let mut counts = BTreeMap::new();
        for loads in self.rigs.iter().take_while(|_| !self.has_failed.load(Ordering::Relaxed)) {
            let points = Vec::from_iter(loads.iter().map(|it| &self.plan.points[it.id]));
            guest.switch_sysctls(&points[0].point.sysctls())?;
            let mut rig = Rig::start(guest, self.experiment, &points)?;
            let outcome = self.on(&mut rig, guest, loads, facts, counted);
            // A guest reads no order while its load is on, so its workers would be slow to leave.
            counts.extend(outcome.inspect_err(|_| guest.machines[0].launcher.sever())?);
        }
        Ok(counts)
    }

    fn on(
        &self,
        rig: &mut Rig,
        guest: &mut Testbed,
        loads: &[Load],
        facts: &mut Facts,
        counted: &Sender<()>,
    ) -> Result<Counts, Problem> {
        let server = rig.planned.server.name.clone();
        facts.add(&server, 0, &rig.listening)?;
        facts.tls.extend(rig.open(guest)?.map(|it| (server, it)));
        let machine = &mut guest.machines[0];
        for load in loads {
            rig.count_rounds(&machine.host, load, self.length)?;
            let _ = counted.send(());
        }
        if machine.host.profiling.is_some() {
            loads.iter().try_for_each(|load| rig.profile_rounds(machine, load, self.length))?;
        }
        rig.verify()?;
        let collect = |load: &Load| {
            let cold = self.plan.points[load.id].point.cold_count();
            Ok((
                load.id,
                without_secrets(Measurement { cold, ..rig.measurement(load.id)? }, self.experiment),
            ))
        };
        loads.iter().map(collect).collect()
    }
}
