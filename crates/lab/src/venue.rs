//! Where a run is measured: on this machine, on a cluster, or in guests that take turns.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use hotcold_model::catalogue::Ground;
use hotcold_model::cluster::{Cluster, LOCAL};
use hotcold_model::experiment::Experiment;
use hotcold_model::host::{Host, Member, Pinning};
use hotcold_model::manifest::Program;
use hotcold_model::message::Subject;
use hotcold_model::plan::{Plan, Planned};
use hotcold_model::value::Transport;
use hotcold_model::{Problem, workers};

use crate::guest::Guests;
use crate::site::{Machine, Site};
use crate::{Access, Launcher, batch, fit, probe};

/// Machines that are ready to start workers.
pub struct Venue {
    /// The backends and generators that will run.
    pub programs: BTreeMap<String, Program>,
    /// Those that were left out, each with the reason.
    pub skipped: BTreeMap<String, String>,
    /// The real machine under the guests.
    pub hypervisor: Option<Host>,
    /// Each one measures the whole plan.
    pub(crate) sites: Vec<Site>,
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

impl Venue {
    fn of(sites: Vec<Site>) -> Self {
        Self { programs: BTreeMap::new(), skipped: BTreeMap::new(), hypervisor: None, sites }
    }

    /// This machine.
    pub fn local(launcher: &Launcher) -> Result<Self, Problem> {
        Ok(Self::of(vec![Site::single(Machine::survey(launcher.clone())?)]))
    }

    /// The hosts of a cluster. The first client's word on the server's address counts.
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
            machine.metal =
                boots.iter().position(|other| boot.is_some() && *other == boot).unwrap_or(index);
            let same_machine_as = (machine.metal != index).then(|| names[machine.metal].to_owned());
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
        let is_apart = machines.iter().any(|machine| machine.metal != 0);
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
        Ok(Self::of(vec![Site { machines, clients, address: Some(address), recipe: None }]))
    }

    /// Boots each guest, and keeps their console logs under `directory`.
    pub fn guests(guests: Guests, directory: &Path) -> Result<Self, Problem> {
        let hypervisor = Some(guests.hypervisor().clone());
        let mut sites = Vec::new();
        for recipe in guests.recipes(directory)? {
            let site = Site::single(recipe.boot()?);
            sites.push(Site { recipe: Some(recipe), ..site });
        }
        Ok(Self { hypervisor, ..Self::of(sites) })
    }

    /// Every machine's facts.
    pub fn hosts(&self) -> Vec<Host> {
        self.sites
            .iter()
            .flat_map(|site| &site.machines)
            .map(|machine| machine.host.clone())
            .collect()
    }

    /// The machines that serve.
    pub fn servers(&self) -> Vec<&Host> {
        self.sites.iter().map(Site::server).collect()
    }

    /// What a plan has to know.
    pub fn ground(&self) -> Ground {
        let site = &self.sites[0];
        let limits =
            site.clients.iter().map(|index| site.machines[*index].host.limit("descriptors"));
        let metals: BTreeSet<usize> =
            site.clients.iter().map(|index| site.machines[*index].metal).collect();
        // Clients are dealt out to the hosts evenly, so the smallest host counts for all.
        let hosts = metals.iter().map(|metal| &site.machines[*metal].host).chain(&self.hypervisor);
        Ground {
            client_cores: (hosts.map(Host::full_cores).min().unwrap_or(0) * metals.len()) as u32,
            shares_cores: metals.contains(&0),
            client_hosts: site.clients.len() as u32,
            client_descriptors: limits.min().unwrap_or(u64::MAX),
            network: site
                .address
                .map(|address| if address.is_ipv4() { Transport::Tcp } else { Transport::Tcp6 }),
            is_guest: site.recipe.is_some(),
        }
    }

    /// What would run as this backend or generator on the first machine, or why it cannot.
    pub fn check(&mut self, subject: Subject) -> Result<Result<Program, Problem>, Problem> {
        self.sites[0].machines[0].check(subject)
    }

    /// About the largest pool that the first machine has the memory for.
    pub fn largest_pool(&mut self) -> Result<Option<u64>, Problem> {
        fit::largest_pool(&mut self.sites[0].machines[0])
    }

    /// Checks that the machines have all that the plan needs, and room for it. Under
    /// `skip_unavailable`, the points that need a missing program are taken out of the plan
    /// instead; but under a `gate`, one that only some guests lack may be the very regression.
    pub fn admit(
        &mut self,
        plan: &mut Plan,
        experiment: &Experiment,
        gate: bool,
    ) -> Result<(), Problem> {
        let servers = plan.points.iter().map(|planned| (server_of(planned, experiment), true));
        let external = plan.points.iter().filter(|planned| planned.external);
        for (subject, serves) in
            servers.chain(external.map(|planned| (generator_of(planned, experiment), false)))
        {
            if !self.programs.contains_key(&subject.name)
                && !self.skipped.contains_key(&subject.name)
            {
                self.find(subject, serves, experiment.settings.skip_unavailable, gate)?;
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

        let batches = self.batches(plan, experiment);
        let rigs: Vec<Vec<&Planned>> = batches.iter().map(|batch| batch.rigs(plan)).collect();
        // The largest first, so that the remedy is enough for all.
        let mut each: Vec<&Planned> = rigs.concat();
        each.sort_by_key(|Planned { point, .. }| {
            std::cmp::Reverse(
                workers::descriptors(point, point.connections(), 1)
                    + u64::from(point.open_files.unwrap_or(0)),
            )
        });
        for site in &mut self.sites {
            each.iter().try_for_each(|planned| fit::check_rig(site, planned))?;
            fit::check_batches(site, &rigs)?;
            record_pinning(site, &each);
        }
        Ok(())
    }

    fn find(
        &mut self,
        subject: Subject,
        serves: bool,
        may_skip: bool,
        gate: bool,
    ) -> Result<(), Problem> {
        let (mut found, mut lacking) = (None, None);
        for site in &mut self.sites {
            let machine = &mut site.machines[if serves { 0 } else { site.clients[0] }];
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
        let Some((problem, place, console)) = lacking else {
            self.programs.extend(found.map(|program| (subject.name, program)));
            return Ok(());
        };
        let Problem { cause, remedy } = match place {
            Some(place) => problem.within(format!("on {place}")),
            None => problem,
        };
        let remedy = match may_skip {
            _ if gate && found.is_some() => remedy,
            true => {
                self.skipped.insert(subject.name, Problem { cause, remedy }.to_string());
                return Ok(());
            }
            false => format!("{remedy}; or leave it out with `--set skip_unavailable=true`"),
        };
        Err(Problem::new(format!("{} is unavailable: {cause}{console}", subject.name), remedy))
    }

    /// On a cluster, measures each client's round trip and what the link carries.
    pub fn probe(&mut self) -> Result<(), Problem> {
        self.sites.iter_mut().filter(|site| site.address.is_some()).try_for_each(probe::measure)
    }

    pub(crate) fn batches(&self, plan: &Plan, experiment: &Experiment) -> Vec<batch::Batch> {
        let budget = self.sites.iter().map(|site| fit::budget(site, plan)).min().unwrap_or(0);
        batch::divide(plan, experiment.settings.duration * self.sites.len() as u32, budget)
    }
}

fn record_pinning(site: &mut Site, rigs: &[&Planned]) {
    for planned in rigs {
        let layout = site.layout(planned);
        for (serves, seats) in [(true, layout.servers), (false, layout.clients)] {
            for (machine, core) in seats.iter().filter_map(|seat| Some((seat.machine, seat.core?)))
            {
                let Pinning { server, client } =
                    site.machines[machine].host.pinning.get_or_insert_default();
                let cores = if serves { server } else { client };
                if let Err(place) = cores.binary_search(&core) {
                    cores.insert(place, core);
                }
            }
        }
    }
}
