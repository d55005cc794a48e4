//! Tries an experiment's sysctls before it is planned, and sets those of a guest.
//!
//! On a real machine, each rig has its values in a network namespace. A guest is hotcold's own, so
//! there they are set for the whole kernel whenever the rig is used.

use hotcold_experiment::file::Experiment;
use hotcold_experiment::file::source::Mistake;
use hotcold_experiment::parameter::Param;
use hotcold_model::Problem;
use hotcold_model::wire::message::{Order, Role};
use hotcold_model::wire::sysctl::{DEFAULT, Namespace, Sysctls};

use crate::testbed::Testbed;
use crate::testbeds::Testbeds;
use crate::unpack;
use crate::worker::Worker;

/// Writes each value where it will be used, and records what the kernel then reports. The inner
/// error points at a value that cannot be set. In the experiment, `default` becomes the machines'
/// own value, unless they differ in it.
pub fn try_sysctls(
    testbeds: &mut Testbeds,
    experiment: &mut Experiment,
) -> Result<Result<(), Mistake>, Problem> {
    // Planning refuses sysctls everywhere else.
    if testbeds.each.iter().any(|it| it.address.is_some() || it.server().system != "Linux") {
        return Ok(Ok(()));
    }
    for sweep in experiment.all_sweeps_mut().filter(|it| matches!(it.parameter, Param::Sysctl(_))) {
        let name = sweep.parameter.label();
        for value in &mut sweep.values {
            let asked = sweep.parameter.read(&value.text)?.to_string();
            let mut reported = Vec::new();
            for testbed in &mut testbeds.each {
                let place = testbed.server().name();
                match testbed.try_sysctl(name, &asked)? {
                    Ok(found) => reported.push(found),
                    Err(problem) => {
                        let problem =
                            place.iter().fold(problem, |it, on| it.within(format!("in {on}")));
                        return Ok(Err(value.origin.blame(problem)));
                    }
                }
            }
            if asked == DEFAULT && reported.iter().all(|it| *it == reported[0]) {
                value.text = reported.swap_remove(0);
            }
        }
    }
    Ok(Ok(()))
}

impl Testbed {
    /// Returns the value that the kernel reports once `asked` is set.
    fn try_sysctl(&mut self, name: &str, asked: &str) -> Result<Result<String, Problem>, Problem> {
        let (is_guest, machine) = (self.boot_spec.is_some(), &mut self.machines[0]);
        let own = match machine.sysctls(&Order::ReadSysctls(vec![name.into()]))? {
            Ok(own) => own,
            Err(problem) => return Ok(Err(problem)),
        };
        let value = if asked == DEFAULT { &own[name] } else { asked };
        let wanted = Sysctls::from([(name.into(), value.into())]);
        let found = if is_guest {
            let found = machine.sysctls(&Order::WriteSysctls(wanted))?;
            machine.sysctls(&Order::WriteSysctls(own.clone()))?.and(found)
        } else {
            let mut worker = Worker::start(&machine.launcher, Role::Host, None, "")?;
            worker.greet()?;
            unpack!(worker.ask(&Order::Enter(Namespace::New(wanted))), Sysctls(it) => it)?
        };
        Ok(found.map(|found| {
            let record = machine.host.swept_sysctls.entry(name.into()).or_default();
            record.insert(DEFAULT.into(), own[name].clone());
            record.insert(asked.into(), found[name].clone());
            found[name].clone()
        }))
    }

    /// The namespace that a rig with these sysctls needs, if it needs one. If any rig of a run does,
    /// all get one, or only the others would pay for the machine's firewall.
    pub fn namespace_for(&self, sysctls: Sysctls) -> Option<Namespace> {
        let is_swept = !sysctls.is_empty() || !self.machines[0].host.swept_sysctls.is_empty();
        (self.boot_spec.is_none() && is_swept).then_some(Namespace::New(sysctls))
    }

    /// In a guest, sets these sysctls, and sets the experiment's others back. Call this before a rig
    /// is used.
    pub fn switch_sysctls(&mut self, sysctls: &Sysctls) -> Result<(), Problem> {
        let machine = &mut self.machines[0];
        if self.boot_spec.is_none() || machine.host.swept_sysctls.is_empty() {
            return Ok(());
        }
        let value = |(name, read): (&String, &Sysctls)| {
            let asked = sysctls.get(name).filter(|it| *it != DEFAULT);
            (name.clone(), asked.unwrap_or(&read[DEFAULT]).clone())
        };
        let wanted = Sysctls::from_iter(machine.host.swept_sysctls.iter().map(value));
        if machine.present_sysctls != wanted {
            machine.present_sysctls = machine.sysctls(&Order::WriteSysctls(wanted))??;
        }
        Ok(())
    }
}
