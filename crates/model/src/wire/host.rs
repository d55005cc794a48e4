//! The machines of a run, as run.json records them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::name_filter::NameFilter;
use super::profile::Reach;
use crate::text;

/// The facts about a machine that affect its results. Values that the system does not report are
/// missing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    /// `Linux`, `FreeBSD` or `Darwin`.
    pub system: String,
    /// The kernel's release.
    pub kernel: String,
    /// The kernel's build string, which tells two builds of one release apart.
    pub kernel_build: String,
    /// The instruction set.
    pub architecture: String,
    /// The processor's model.
    pub cpu: Option<String>,
    /// The cores that hotcold may use.
    pub cores: usize,
    /// The physical cores that those belong to. On macOS, only the performance cores.
    pub physical_cores: Option<usize>,
    /// The cores to pin workers to, the best first. Empty where the system cannot pin.
    pub core_order: Vec<usize>,
    /// The cores that hotcold may use on each NUMA node.
    pub numa_nodes: BTreeMap<u32, Vec<usize>>,
    /// The CPU time that a cgroup allows all workers together, in cores.
    pub cpu_quota_cores: Option<f64>,
    /// Physical memory.
    pub memory_bytes: Option<u64>,
    /// The memory that a cgroup allows all workers together, if that is less.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_limit_bytes: Option<u64>,
    /// The state of the mitigation for each CPU vulnerability.
    pub mitigations: BTreeMap<String, String>,
    /// The frequency governor.
    pub governor: Option<String>,
    /// Whether cores may run above their base frequency.
    pub turbo: Option<bool>,
    /// The kernel's clock source. Every request reads the clock, and some sources are slow.
    pub clocksource: Option<String>,
    /// Whether Linux leaves interrupts out of a process's CPU time, as it does with
    /// CONFIG_IRQ_TIME_ACCOUNTING. On loopback, much of TCP runs in soft interrupts.
    pub irq_time_accounting: Option<bool>,
    /// The hypervisor, or `none`.
    pub virtualisation: Option<String>,
    /// Resource limits: `descriptors` and `threads` are the most that one process can have.
    pub limits: BTreeMap<String, u64>,
    /// Kernel settings that affect sockets.
    pub sysctls: BTreeMap<String, String>,
    /// For each sysctl that the experiment sets, what the kernel reported after each value was
    /// written. `default` has the machine's own value.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub swept_sysctls: BTreeMap<String, BTreeMap<String, String>>,
    /// The version of the yardsticks that ran on it, with their compiler.
    pub yardstick: Option<String>,
    /// Whether hotcold may read the processor's counters, in the kernel too.
    pub has_counters: bool,
    /// What the run's profiles could see. Only the server's host in a run under `--profile` has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profiling: Option<Reach>,
    /// The functions that its kernel has. A profiled run keeps them in a file of their own.
    #[serde(skip)]
    pub kernel_functions: Option<NameFilter>,
    /// The cores that the run's workers are pinned to, where the system can pin.
    pub pinning: Option<Pinning>,
    /// The host's role in a run under `--hosts`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Member>,
    /// How the guest was booted, in a run under `--kernel`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guest: Option<Guest>,
}

/// The cores that each side runs on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pinning {
    /// The server workers' cores.
    pub server: Vec<usize>,
    /// The client workers' cores.
    pub client: Vec<usize>,
}

/// One host of a cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Member {
    /// The name that ssh or Slurm knows it by.
    pub name: String,
    /// The address that the servers listen on, if this is the server host.
    pub address: Option<String>,
    /// The bandwidth from the server host to all clients together, in a bulk transfer.
    pub link_bytes_per_s: Option<u64>,
    /// The median round trip of an empty request, if this is a client host.
    pub round_trip_ns: Option<u64>,
    /// An earlier host that runs on the same kernel, as namespaces and containers do.
    pub same_machine_as: Option<String>,
}

/// A kernel image under QEMU.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Guest {
    /// Its number in the column `guest`, from 1.
    pub number: u32,
    /// The image's path as it was given.
    pub image: String,
    /// The image's SHA-256.
    pub sha256: String,
    /// What `--append` added to the command line.
    pub append: String,
    /// The appended options that the kernel reported as unknown.
    pub unknown_options: Vec<String>,
    /// The kernel's whole command line.
    pub command_line: String,
    /// QEMU's version.
    pub qemu_version: String,
    /// QEMU's arguments at the first boot.
    pub qemu_arguments: Vec<String>,
    /// Whether its times are those of an emulated processor, for lack of KVM.
    pub emulated: bool,
    /// Whether its clock counted instructions, so that it has no times.
    pub counted: bool,
    /// The core of the real machine that each virtual CPU is pinned to.
    pub pinned_to: Vec<usize>,
    /// The time from starting QEMU to the guest's first answer, at the first boot.
    pub boot_ms: u64,
}

impl Host {
    /// The limit with this name, or the largest number if there is none.
    pub fn limit(&self, name: &str) -> u64 {
        self.limits.get(name).copied().unwrap_or(u64::MAX)
    }

    /// How many cores workers can keep busy without being throttled. Under a CPU quota the count is
    /// strictly less than the quota, to leave some headroom.
    pub fn full_cores(&self) -> usize {
        let cores = match self.core_order.len() {
            0 => self.physical_cores.unwrap_or(self.cores),
            pinnable => pinnable,
        };
        // These kernels receive packets on a thread of their own, which needs a core too.
        let free = cores.saturating_sub(self.is_bsd().into());
        let binding = self.cpu_quota_cores.filter(|quota| *quota < free as f64);
        binding.map_or(free, |quota| (quota.ceil() as usize).saturating_sub(1))
    }

    /// Whether it is a guest whose clock counts instructions.
    pub fn is_counted(&self) -> bool {
        self.guest.as_ref().is_some_and(|guest| guest.counted)
    }

    /// Whether the system is FreeBSD or macOS.
    pub fn is_bsd(&self) -> bool {
        ["FreeBSD", "Darwin"].contains(&self.system.as_str())
    }

    /// A recorded sysctl that is one number.
    pub fn sysctl(&self, name: &str) -> Option<u64> {
        self.sysctls.get(name)?.parse().ok()
    }

    /// The CPU quota, if it is less than the number of cores that the run's workers are pinned to.
    /// Before any worker is pinned, this assumes one server and one client.
    pub fn short_quota(&self) -> Option<f64> {
        let pinned = |pinning: &Pinning| {
            pinning.server.iter().chain(&pinning.client).collect::<BTreeSet<_>>().len()
        };
        let needed = self.pinning.as_ref().map_or(self.core_order.len().min(2), pinned);
        self.cpu_quota_cores.filter(|quota| *quota < needed as f64)
    }

    /// The backend for this system's native event mechanism.
    pub fn native(&self) -> &'static str {
        if self.system == "Linux" { "epoll" } else { "kqueue" }
    }

    /// Whether connections to different addresses or ports can share a local port.
    pub fn shares_ports(&self) -> bool {
        self.system != "Darwin"
    }

    /// The name that tells this host from others: `host alpha`, `guest 2`.
    pub fn name(&self) -> Option<String> {
        let guest = || self.guest.as_ref().map(|guest| format!("guest {}", guest.number));
        self.cluster.as_ref().map(|member| format!("host {}", member.name)).or_else(guest)
    }

    /// The kernel's release, and the options that the user added to its command line.
    pub fn kernel_and_options(&self) -> String {
        let append = self.guest.as_ref().map_or("", |guest| &guest.append);
        format!("{} {append}", self.kernel).trim_end().to_owned()
    }

    /// Each known fact, by name.
    pub fn facts(&self) -> Vec<(String, String)> {
        let guest = self.guest.as_ref();
        let switch = |on: bool| if on { "on" } else { "off" }.to_owned();
        let single = [
            ("kernel", Some(format!("{} {}", self.system, self.kernel))),
            ("kernel build", Some(self.kernel_build.clone())),
            ("kernel image", guest.map(|guest| format!("{} ({:.12})", guest.image, guest.sha256))),
            ("kernel options", guest.map(|guest| guest.append.clone()).filter(|it| !it.is_empty())),
            ("QEMU", guest.map(Guest::machinery)),
            ("processor", self.cpu.clone().or_else(|| Some(self.architecture.clone()))),
            ("cores", Some(self.cores.to_string())),
            ("NUMA nodes", (self.numa_nodes.len() > 1).then(|| self.numa_nodes.len().to_string())),
            ("CPU quota", self.cpu_quota_cores.map(text::cores)),
            ("pinning", self.pinning.as_ref().map(Pinning::phrase)),
            ("governor", self.governor.clone()),
            ("turbo", self.turbo.map(switch)),
            ("clocksource", self.clocksource.clone()),
            ("IRQ time accounting", self.irq_time_accounting.map(switch)),
            ("yardsticks", self.yardstick.clone()),
            ("virtualisation", self.virtualisation.clone()),
        ];
        let single = single.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
        let limits =
            self.limits.iter().map(|(name, most)| (format!("limit on {name}"), most.to_string()));
        let mitigations = self
            .mitigations
            .iter()
            .map(|(flaw, state)| (format!("mitigation of {flaw}"), state.clone()));
        single.chain(limits).chain(self.sysctls.clone()).chain(mitigations).collect()
    }
}

impl Pinning {
    fn phrase(&self) -> String {
        let side = |(name, cores): (&str, &Vec<usize>)| {
            let cores: Vec<String> = cores.iter().map(usize::to_string).collect();
            (!cores.is_empty()).then(|| format!("{name} on {}", cores.join("+")))
        };
        let sides = [("server", &self.server), ("client", &self.client)];
        sides.into_iter().filter_map(side).collect::<Vec<_>>().join(", ")
    }
}

impl Member {
    /// The host's address and link measurements, in words.
    pub fn link(&self) -> String {
        let serves = self.address.as_ref().map(|address| format!("serves on {address}"));
        let carried = self.link_bytes_per_s.map(|bytes| text::bit_rate(bytes as f64));
        let trip = self.round_trip_ns.map(|ns| text::duration(Duration::from_nanos(ns)));
        let parts = [
            serves,
            carried.map(|rate| format!("{rate} in bulk")),
            trip.map(|trip| format!("round trip {trip}")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

impl Guest {
    /// The guest's name in error messages: `guest 2 (new/bzImage)`.
    pub fn name(&self) -> String {
        format!("guest {} ({})", self.number, self.image)
    }

    /// QEMU's version, and how it ran the processor.
    pub fn machinery(&self) -> String {
        format!("{}, {}", self.qemu_version, self.acceleration())
    }

    /// How QEMU ran the processor.
    pub fn acceleration(&self) -> &'static str {
        match (self.counted, self.emulated) {
            (true, _) => "counting instructions",
            (_, true) => "emulated",
            _ => "with KVM",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cores_count_without_pinning_and_the_bsds_keep_one_for_their_packets() {
        let full = |system: &str, physical_cores, core_order| {
            Host { system: system.into(), cores: 8, physical_cores, core_order, ..Host::default() }
                .full_cores()
        };
        assert_eq!(full("Darwin", Some(4), vec![]), 3);
        assert_eq!(full("FreeBSD", Some(4), vec![7, 5, 3, 1]), 3);
        assert_eq!(full("Linux", Some(4), vec![7, 5, 3, 1]), 4);
    }
}
