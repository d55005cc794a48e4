//! The machines that one rig spans: this one, the hosts of a cluster, or a guest.

use std::net::IpAddr;

use hotcold_model::Problem;
use hotcold_model::host::Host;
use hotcold_model::manifest::Program;
use hotcold_model::measurement::{Activity, Resources};
use hotcold_model::message::{Order, Role, Subject};
use hotcold_model::plan::Planned;

use crate::Launcher;
use crate::guest::Recipe;
use crate::layout::{Floor, Layout};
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

pub struct Site {
    /// The first one serves.
    pub machines: Vec<Machine>,
    /// Those that make load.
    pub clients: Vec<usize>,
    /// Where the servers listen, unless that is loopback.
    pub address: Option<IpAddr>,
    /// How to boot it again, if it is a guest.
    pub recipe: Option<Recipe>,
}

impl Site {
    /// One machine that serves itself.
    pub fn single(machine: Machine) -> Self {
        Self { machines: vec![machine], clients: vec![0], address: None, recipe: None }
    }

    pub fn server(&self) -> &Host {
        &self.machines[0].host
    }

    pub fn layout(&self, planned: &Planned) -> Layout {
        let hosts = self.machines.iter().map(|machine| (&machine.host, machine.metal)).collect();
        Layout::new(
            &Floor { hosts, clients: &self.clients, is_networked: self.address.is_some() },
            planned,
        )
    }

    /// One machine for each kernel, with its place.
    pub fn metals(&mut self) -> impl Iterator<Item = (usize, &mut Machine)> {
        self.machines.iter_mut().enumerate().filter(|(index, machine)| machine.metal == *index)
    }

    /// The memory in use on all machines, by their kernels and by processes, if all tell.
    pub fn used_bytes(&mut self) -> Result<Option<(u64, u64)>, Problem> {
        let mut total = Some((0, 0));
        for (_, machine) in self.metals() {
            let used = machine.resources()?.used_bytes;
            total = total.zip(used).map(|(total, used)| (total.0 + used.0, total.1 + used.1));
        }
        Ok(total)
    }

    /// Boots a guest afresh. It keeps the facts of its first boot.
    pub fn renew(&mut self) -> Result<(), Problem> {
        let Some(recipe) = &self.recipe else { return Ok(()) };
        let Machine { host, worker, launcher, .. } = self.machines.remove(0);
        drop((worker, launcher));
        self.machines.push(Machine { host, ..recipe.boot()? });
        Ok(())
    }
}
