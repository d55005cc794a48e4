//! A machine that is ready to start workers.

use std::net::IpAddr;

use hotcold_model::Problem;
use hotcold_model::wire::activity::{Activity, Resources};
use hotcold_model::wire::counters::ProcessorCounts;
use hotcold_model::wire::host::Host;
use hotcold_model::wire::message::{Order, Role};
use hotcold_model::wire::profile::{Profile, ProfileSpec, Reach, Subjects};
use hotcold_model::wire::server::{ProgramInfo, ProgramSpec};
use hotcold_model::wire::sysctl::Sysctls;
use hotcold_model::wire::yardstick::{Reading, YardstickCores};

use crate::launcher::Launcher;
use crate::unpack;
use crate::worker::Worker;

/// A machine that is ready to start workers. Its host worker answers questions about it.
pub struct Machine {
    /// The facts that run.json records.
    pub host: Host,
    /// The index of the first machine in the testbed that runs on the same kernel as this one.
    pub kernel_id: usize,
    /// Starts workers on it.
    pub launcher: Launcher,
    /// In a guest, the values that were last set.
    pub(crate) present_sysctls: Sysctls,
    worker: Worker,
}

impl Machine {
    /// Starts a host worker, and asks it to describe the machine.
    pub fn survey(launcher: Launcher) -> Result<Self, Problem> {
        let mut worker = Worker::start(&launcher, Role::Host, None, "")?;
        worker.greet()?;
        let host = unpack!(worker.ask(&Order::Describe), Host(host) => *host)?;
        Ok(Self { host, kernel_id: 0, launcher, present_sysctls: Sysctls::new(), worker })
    }

    /// Finds the program for this backend or generator. The inner error says why it cannot run.
    pub fn check(&mut self, subject: ProgramSpec) -> Result<Result<ProgramInfo, Problem>, Problem> {
        unpack!(self.worker.ask(&Order::Check(subject)), Available(found) => found)
    }

    /// Builds the server, if it is a runtime that needs that.
    pub fn build(&mut self, subject: ProgramSpec) -> Result<(), Problem> {
        unpack!(self.worker.ask(&Order::Build(subject)), Available(built) => built)?.map(drop)
    }

    /// The memory of these servers' processes, in bytes.
    pub fn weigh(&mut self, subjects: Subjects) -> Result<Option<u64>, Problem> {
        unpack!(self.worker.ask(&Order::Weigh(subjects)), Memory(bytes) => bytes)
    }

    /// What its cores and its network stack have done since boot.
    pub fn activity(&mut self) -> Result<Activity, Problem> {
        unpack!(self.worker.ask(&Order::Activity), Activity(activity) => activity)
    }

    /// Its memory and its boot ID, as they are now.
    pub fn resources(&mut self) -> Result<Resources, Problem> {
        unpack!(self.worker.ask(&Order::Resources), Resources(resources) => resources)
    }

    /// Runs the yardsticks on these cores.
    pub fn yardstick(&mut self, cores: YardstickCores) -> Result<Reading, Problem> {
        unpack!(self.worker.ask(&Order::Yardstick(cores)), Yardstick(reading) => reading)
    }

    /// Records in its facts what can be sampled here, which turns profiles on for the servers that
    /// it runs. The inner error says why nothing can be sampled.
    pub fn enable_profiles(&mut self) -> Result<Result<Reach, Problem>, Problem> {
        let found = unpack!(self.worker.ask(&Order::CheckProfiling), Profiling(found) => found)?;
        Ok(found.map(|(reach, functions)| {
            (self.host.profiling, self.host.kernel_functions) = (Some(reach), functions);
            reach
        }))
    }

    /// Takes a profile while `load` runs.
    pub fn profile<T>(
        &mut self,
        spec: ProfileSpec,
        load: impl FnOnce() -> Result<T, Problem>,
    ) -> Result<(Profile, T), Problem> {
        unpack!(self.worker.ask(&Order::StartProfile(spec)), Started => ())?;
        let outcome = load()?;
        unpack!(self.worker.ask(&Order::EndProfile), Profile(profile) => (*profile, outcome))
    }

    /// Reads the processor's counters for the servers while `load` runs.
    pub fn count<T>(
        &mut self,
        subjects: Subjects,
        load: impl FnOnce() -> Result<T, Problem>,
    ) -> Result<(ProcessorCounts, T), Problem> {
        unpack!(self.worker.ask(&Order::StartCounters(subjects)), Started => ())?;
        let outcome = load()?;
        unpack!(self.worker.ask(&Order::EndCounters), Counters(counts) => (counts, outcome))
    }

    /// Gives an order about sysctls. The inner error says why the kernel refused.
    pub(crate) fn sysctls(&mut self, order: &Order) -> Result<Result<Sysctls, Problem>, Problem> {
        unpack!(self.worker.ask(order), Sysctls(values) => values)
    }

    /// Looks up a host name on that machine.
    pub fn resolve(&mut self, name: &str) -> Result<IpAddr, Problem> {
        unpack!(self.worker.ask(&Order::Resolve(name.into())), Address(address) => address)
    }
}
