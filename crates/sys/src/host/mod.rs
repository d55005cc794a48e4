//! Facts about this machine.

mod cgroup;
mod cores;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "bsd.rs")]
mod system;

use std::collections::BTreeMap;
use std::net::{IpAddr, ToSocketAddrs};
use std::path::Path;

pub use cgroup::{cgroup_cpu_ns, cgroup_pids, throttling};
use hotcold_model::wire::activity::Activity;
use hotcold_model::wire::host::Host;
use hotcold_model::{Context, Problem};
pub use system::{listen_overflows, resources, tcp_segments};

use crate::{affinity, clock, limits};

/// Everything about this machine that run.json records.
pub fn describe() -> Result<Host, Problem> {
    let name = nix::sys::utsname::uname().cannot("read the kernel's name")?;
    let allowed = affinity::allowed_cores();
    let mut host = Host {
        system: name.sysname().to_string_lossy().into(),
        kernel: name.release().to_string_lossy().into(),
        kernel_build: name.version().to_string_lossy().into(),
        architecture: name.machine().to_string_lossy().into(),
        cores: std::thread::available_parallelism().cannot("count the cores")?.get(),
        limits: [("descriptors".to_owned(), limits::most_descriptors()?)].into(),
        cpu_quota_cores: throttling().map(|throttling| throttling.quota_cores),
        ..topology(Path::new("/"), &allowed)
    };
    system::complete(&mut host);
    Ok(host)
}

/// The facts on where these cores sit, as the /sys under `root` gives them.
pub fn topology(root: &Path, allowed: &[usize]) -> Host {
    let locations =
        BTreeMap::from_iter(allowed.iter().map(|it| (*it, system::location_of(root, *it))));
    let location_of = |core: usize| locations[&core];
    Host {
        core_order: cores::order_cores(allowed, location_of),
        physical_cores: Some(cores::count_physical(allowed, location_of)).filter(|it| *it > 0),
        numa_nodes: cores::by_node(allowed, location_of),
        ..Host::default()
    }
}

/// The command that turns turbo off, where there is one.
pub fn turbo_off_command() -> String {
    system::turbo_switch()
        .map(|(path, off, _)| format!("echo {off} | sudo tee {path}"))
        .unwrap_or_default()
}

/// Whether Linux reports that the processor has Intel VT-x or AMD-V.
pub fn can_virtualise() -> bool {
    let processor = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    processor.split_whitespace().any(|flag| ["vmx", "svm"].contains(&flag))
}

/// The machine's cumulative counters: core times, what full queues dropped, and throttling.
pub fn activity() -> Activity {
    let packet_drops = system::packet_drops();
    let cores = system::core_times().into_iter().collect();
    let (wall_ns, listen_overflows) = (clock::now_ns(), listen_overflows());
    Activity { wall_ns, cores, listen_overflows, packet_drops, throttling: throttling() }
}

/// Resolves a name on this machine, preferring an IPv4 address.
pub fn resolve(name: &str) -> Result<IpAddr, Problem> {
    let remedy = "give the server's IP address, as `address` in the hosts file or with `--address`";
    let found = (name.trim_matches(['[', ']']), 0).to_socket_addrs();
    let found = found.cannot_with_remedy(format!("find the address of {name}"), remedy)?;
    let first = found.map(|address| address.ip()).min_by_key(IpAddr::is_ipv6);
    first.ok_or_else(|| Problem::new(format!("{name} has no address"), remedy))
}
