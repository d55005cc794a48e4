//! The machines that one rig spans: this one, the hosts of a cluster, or a guest.

use std::net::IpAddr;

use hotcold_model::Problem;
use hotcold_model::wire::host::Host;

use crate::guest::GuestBoot;
use crate::machine::Machine;

/// The machines that one rig spans.
pub struct Testbed {
    /// The first machine runs the servers.
    pub machines: Vec<Machine>,
    /// The indices of the machines that run clients.
    pub clients: Vec<usize>,
    /// The address that the servers listen on. `None` means loopback.
    pub address: Option<IpAddr>,
    /// How to boot it again, if it is a guest.
    pub boot_spec: Option<GuestBoot>,
}

impl Testbed {
    /// A testbed with servers and clients on one machine.
    pub fn single(machine: Machine) -> Self {
        Self { machines: vec![machine], clients: vec![0], address: None, boot_spec: None }
    }

    /// The facts of the machine that runs the servers.
    pub fn server(&self) -> &Host {
        &self.machines[0].host
    }

    /// One machine for each kernel, with its index.
    pub fn kernels(&mut self) -> impl Iterator<Item = (usize, &mut Machine)> {
        self.machines.iter_mut().enumerate().filter(|(index, machine)| machine.kernel_id == *index)
    }

    /// The memory that kernels use and the memory that processes use, each summed over all
    /// machines. `None` if any machine cannot report it.
    pub fn used_bytes(&mut self) -> Result<Option<(u64, u64)>, Problem> {
        let mut total = Some((0, 0));
        for (_, machine) in self.kernels() {
            let used = machine.resources()?.used_bytes;
            total = total.zip(used).map(|(total, used)| (total.0 + used.0, total.1 + used.1));
        }
        Ok(total)
    }
}
