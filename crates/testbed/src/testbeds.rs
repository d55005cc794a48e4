//! Where a run is measured: on this machine, on a cluster, or in guests that take turns.

use std::collections::BTreeSet;
use std::path::Path;

use hotcold_experiment::cluster::{Cluster, LOCAL};
use hotcold_model::Problem;
use hotcold_model::catalogue::TestbedLimits;
use hotcold_model::choice::Transport;
use hotcold_model::wire::host::{Host, Member};

use crate::guest::{Guests, boot_all};
use crate::launcher::{Access, Launcher};
use crate::machine::Machine;
use crate::testbed::Testbed;

/// Machines that are ready to start workers.
pub struct Testbeds {
    /// The machine that runs QEMU, if the testbeds are guests.
    pub hypervisor: Option<Host>,
    /// The whole plan is measured on each testbed.
    pub each: Vec<Testbed>,
}

impl Testbeds {
    fn of(each: Vec<Testbed>) -> Self {
        Self { hypervisor: None, each }
    }

    /// This machine.
    pub fn local(launcher: &Launcher) -> Result<Self, Problem> {
        Ok(Self::of(vec![Testbed::single(Machine::survey(launcher.clone())?)]))
    }

    /// The hosts of a cluster. The server's address is resolved on the first client host.
    pub fn cluster(
        launcher: &Launcher,
        cluster: &Cluster,
        access: &Access,
    ) -> Result<Self, Problem> {
        let others = cluster.clients.iter().filter(|name| **name != cluster.server);
        let names: Vec<&str> =
            [&cluster.server].into_iter().chain(others).map(String::as_str).collect();
        let far: Vec<&str> = names.iter().copied().filter(|name| *name != LOCAL).collect();
        let mut links =
            access.connect(launcher, &Machine::survey(launcher.clone())?.host, &far)?.into_iter();
        let (mut machines, mut boots) = (Vec::new(), Vec::new());
        for (index, name) in names.iter().enumerate() {
            let link = if *name == LOCAL { None } else { links.next() };
            let mut machine = Machine::survey(link.unwrap_or_else(|| launcher.clone()))?;
            let boot = machine.resources()?.boot_id;
            machine.kernel_id =
                boots.iter().position(|other| boot.is_some() && *other == boot).unwrap_or(index);
            let same_machine_as =
                (machine.kernel_id != index).then(|| names[machine.kernel_id].to_owned());
            machine.host.cluster =
                Some(Member { name: (*name).to_owned(), same_machine_as, ..Member::default() });
            boots.push(boot);
            machines.push(machine);
        }
        let clients: Vec<usize> = cluster
            .clients
            .iter()
            .filter_map(|client| names.iter().position(|name| name == client))
            .collect();
        let address = machines[clients[0]].resolve(&cluster.address)?.to_canonical();
        let is_apart = machines.iter().any(|machine| machine.kernel_id != 0);
        if address.is_unspecified() || address.is_multicast() || (address.is_loopback() && is_apart)
        {
            let cause = format!(
                "the data address {address} does not name the host {} to its clients",
                cluster.server
            );
            return Err(Problem::new(
                cause,
                "give its address on the network that joins them, as `address` or with `--address`",
            ));
        }
        machines[0].host.cluster.get_or_insert_default().address = Some(address.to_string());
        Ok(Self::of(vec![Testbed { machines, clients, address: Some(address), boot_spec: None }]))
    }

    /// Boots each guest, and keeps their console logs under `directory`.
    pub fn guests(guests: Guests, directory: &Path) -> Result<Self, Problem> {
        let hypervisor = Some(guests.hypervisor().clone());
        let specs = guests.boot_specs(directory)?;
        let booted = boot_all(&Vec::from_iter(&specs))?.into_iter().zip(specs);
        let each = booted
            .map(|(machine, spec)| Testbed { boot_spec: Some(spec), ..Testbed::single(machine) });
        Ok(Self { hypervisor, each: each.collect() })
    }

    /// Boots any guests again. Their facts from the first boot are kept.
    pub fn renew(&mut self) -> Result<(), Problem> {
        // The old guests have to be gone before the new ones take their memory.
        let guests = self.each.iter_mut().filter(|it| it.boot_spec.is_some());
        let hosts = Vec::from_iter(guests.map(|it| it.machines.remove(0).host.clone()));
        let machines = boot_all(&Vec::from_iter(self.each.iter().flat_map(|it| &it.boot_spec)))?;
        for ((testbed, mut machine), host) in self.each.iter_mut().zip(machines).zip(hosts) {
            machine.host = host;
            testbed.machines.push(machine);
        }
        Ok(())
    }

    /// Every machine's facts.
    pub fn hosts(&self) -> Vec<Host> {
        self.each
            .iter()
            .flat_map(|testbed| &testbed.machines)
            .map(|machine| machine.host.clone())
            .collect()
    }

    /// The facts of each testbed's server machine.
    pub fn servers(&self) -> Vec<&Host> {
        self.each.iter().map(Testbed::server).collect()
    }

    /// The limits that planning has to respect.
    pub fn limits(&self) -> TestbedLimits {
        let testbed = &self.each[0];
        let limits =
            testbed.clients.iter().map(|index| testbed.machines[*index].host.limit("descriptors"));
        let kernels: BTreeSet<usize> =
            testbed.clients.iter().map(|index| testbed.machines[*index].kernel_id).collect();
        // Clients are spread evenly over the hosts, so the host with the fewest cores sets the
        // limit.
        let hosts = kernels
            .iter()
            .map(|kernel_id| &testbed.machines[*kernel_id].host)
            .chain(&self.hypervisor);
        TestbedLimits {
            client_cores: (hosts.map(Host::full_cores).min().unwrap_or(0) * kernels.len()) as u32,
            shares_cores: kernels.contains(&0),
            client_hosts: testbed.clients.len() as u32,
            client_descriptors: limits.min().unwrap_or(u64::MAX),
            network: testbed
                .address
                .map(|address| if address.is_ipv4() { Transport::Tcp } else { Transport::Tcp6 }),
            is_guest: testbed.boot_spec.is_some(),
            is_loopback: testbed.address.is_none_or(|address| address.is_loopback()),
            system: testbed.server().system.clone(),
            server_cores: testbed.server().physical_cores.unwrap_or(testbed.server().cores) as u32,
        }
    }
}
