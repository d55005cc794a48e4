//! A machine that is ready to start workers.

use std::net::IpAddr;

use hotcold_model::Problem;
use hotcold_model::wire::activity::{Activity, Resources};
use hotcold_model::wire::host::Host;
use hotcold_model::wire::message::{Order, Role};
use hotcold_model::wire::server::{Program, Subject};

use crate::Launcher;
use crate::worker::{Worker, unpack};

/// A machine that is ready to start workers, as its host worker tells of it.
pub struct Machine {
    pub host: Host,
    /// The first machine of its site that runs on the same kernel.
    pub metal: usize,
    pub launcher: Launcher,
    worker: Worker,
}

impl Machine {
    pub fn survey(launcher: Launcher) -> Result<Self, Problem> {
        let mut worker = Worker::start(&launcher, Role::Host, None, "")?;
        worker.greet()?;
        let host = unpack!(worker.ask(&Order::Describe), Host(host) => *host)?;
        Ok(Self { host, metal: 0, launcher, worker })
    }

    /// What would run as this backend or generator, or why it cannot.
    pub fn check(&mut self, subject: Subject) -> Result<Result<Program, Problem>, Problem> {
        unpack!(self.worker.ask(&Order::Check(subject)), Available(found) => found)
    }

    pub fn activity(&mut self) -> Result<Activity, Problem> {
        unpack!(self.worker.ask(&Order::Activity), Activity(activity) => activity)
    }

    pub fn resources(&mut self) -> Result<Resources, Problem> {
        unpack!(self.worker.ask(&Order::Resources), Resources(resources) => resources)
    }

    pub fn resolve(&mut self, name: &str) -> Result<IpAddr, Problem> {
        unpack!(self.worker.ask(&Order::Resolve(name.into())), Resolved(address) => address)
    }
}
