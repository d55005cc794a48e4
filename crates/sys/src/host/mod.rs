//! Facts about this machine.

mod cgroup;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "bsd.rs")]
mod system;

use std::cmp::Reverse;
use std::net::{IpAddr, ToSocketAddrs};

pub use cgroup::throttling;
use hotcold_model::wire::activity::Activity;
use hotcold_model::wire::host::Host;
use hotcold_model::{Context, Problem};
pub(crate) use system::descriptor_ceiling;
pub use system::resources;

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
        core_order: order_cores(&allowed, system::place_of),
        ..Host::default()
    };
    system::complete(&mut host);
    Ok(host)
}

/// The command that turns turbo off, where there is one.
pub fn turbo_off_command() -> String {
    system::turbo_switch()
        .map(|(path, off, _)| format!("echo {off} | sudo tee {path}"))
        .unwrap_or_default()
}

/// Whether the processor offers Intel's or AMD's virtualisation, as far as Linux tells.
pub fn can_virtualise() -> bool {
    let processor = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    processor.split_whitespace().any(|flag| ["vmx", "svm"].contains(&flag))
}

/// The machine's running totals.
pub fn activity() -> Activity {
    let cores = system::core_times().into_iter().collect();
    let (wall_ns, listen_overflows) = (clock::now_ns(), system::listen_overflows());
    Activity { wall_ns, cores, listen_overflows, throttling: throttling() }
}

/// The address that this machine has for a name, IPv4 if there is one.
pub fn resolve(name: &str) -> Result<IpAddr, Problem> {
    let remedy = "give the server's IP address, as `address` in the hosts file or with `--address`";
    let found = (name.trim_matches(['[', ']']), 0).to_socket_addrs();
    let found = found.cannot_so(format!("find the address of {name}"), remedy)?;
    let first = found.map(|address| address.ip()).min_by_key(IpAddr::is_ipv6);
    first.ok_or_else(|| Problem::new(format!("{name} has no address"), remedy))
}

/// Where a logical core sits.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Place {
    package: u64,
    physical_core: u64,
    /// Its top frequency, which tells the fast cores of a hybrid processor from the slow ones.
    top_khz: u64,
}

/// Prefers fast cores, then late ones, because core 0 takes most interrupts, and keeps to one
/// package while it can. Sibling threads slow each other, so each physical core counts once,
/// unless there is only one.
fn order_cores(allowed: &[usize], place_of: impl Fn(usize) -> Place) -> Vec<usize> {
    let mut places: Vec<(usize, Place)> =
        allowed.iter().map(|core| (*core, place_of(*core))).collect();
    let Some(&(_, home)) = places.iter().max_by_key(|(core, place)| (place.top_khz, *core)) else {
        return Vec::new();
    };
    places.sort_by_key(|(core, place)| {
        Reverse((place.package == home.package, place.top_khz, *core))
    });
    let is_alone = places.iter().all(|(_, place)| *place == home);
    let is_first = |index: &usize| {
        is_alone || places[..*index].iter().all(|(_, place)| *place != places[*index].1)
    };
    (0..places.len()).filter(is_first).map(|index| places[index].0).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workers_avoid_sibling_threads_and_other_packages() {
        let place = |core: usize| Place {
            package: core as u64 % 8 / 4,
            physical_core: core as u64 / 2,
            top_khz: 0,
        };
        let order = |allowed: &[usize]| order_cores(allowed, place);
        assert_eq!(order(&[0, 1, 2, 3, 4, 5, 6, 7, 8]), [8, 3, 1, 7, 5]);
        assert_eq!(order(&[0, 1]), [1, 0]);
        assert_eq!(order(&[3]), [3]);
        assert!(order(&[]).is_empty());
    }
}
