//! The machines that one rig spans: this one, the hosts of a cluster, or a guest.

use std::net::IpAddr;

use hotcold_model::Problem;
use hotcold_model::wire::host::Host;

use crate::guest::GuestBoot;
use crate::machine::Machine;

/// The machines that one rig spans.
pub struct Testbed {
    /// The first one serves.
    pub machines: Vec<Machine>,
    /// Those that make load.
    pub clients: Vec<usize>,
    /// Where the servers listen, unless that is loopback.
    pub address: Option<IpAddr>,
    /// How to boot it again, if it is a guest.
    pub boot_spec: Option<GuestBoot>,
}

impl Testbed {
    /// One machine that serves itself.
    pub fn single(machine: Machine) -> Self {
        Self { machines: vec![machine], clients: vec![0], address: None, boot_spec: None }
    }

    /// The facts of the machine that serves.
    pub fn server(&self) -> &Host {
        &self.machines[0].host
    }

    /// One machine for each kernel, with its place.
    pub fn kernels(&mut self) -> impl Iterator<Item = (usize, &mut Machine)> {
        self.machines.iter_mut().enumerate().filter(|(index, machine)| machine.kernel_id == *index)
    }

    /// The memory in use on all machines, by their kernels and by processes, if all tell.
    pub fn used_bytes(&mut self) -> Result<Option<(u64, u64)>, Problem> {
        let mut total = Some((0, 0));
        for (_, machine) in self.kernels() {
            let used = machine.resources()?.used_bytes;
            total = total.zip(used).map(|(total, used)| (total.0 + used.0, total.1 + used.1));
        }
        Ok(total)
    }

    /// Boots a guest afresh. It keeps the facts of its first boot.
    pub fn renew(&mut self) -> Result<(), Problem> {
        let Some(boot_spec) = &self.boot_spec else { return Ok(()) };
        // The old guest has to be gone before the new one takes its memory.
        let host = self.machines.remove(0).host.clone();
        let mut machine = boot_spec.boot()?;
        machine.host = host;
        self.machines.push(machine);
        Ok(())
    }
}
