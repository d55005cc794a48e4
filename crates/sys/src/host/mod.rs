//! Facts about this machine.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "bsd.rs")]
mod system;

use hotcold_model::manifest::{Host, Pinning};
use hotcold_model::measurement::Activity;
use hotcold_model::{Context, Problem};
pub(crate) use system::descriptor_ceiling;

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
        pinning: choose_cores(&allowed, system::place_of),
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

/// The machine's running totals.
pub fn activity() -> Activity {
    let cores = system::core_times().into_iter().collect();
    Activity { wall_ns: clock::now_ns(), cores, listen_overflows: system::listen_overflows() }
}

/// Where a logical core sits.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Place {
    package: u64,
    physical_core: u64,
    /// Its top frequency, which tells the fast cores of a hybrid processor from the slow ones.
    top_khz: u64,
}

/// Prefers fast cores, then late ones, because core 0 takes most interrupts. The two sides get
/// different physical cores of one package where there are such.
fn choose_cores(allowed: &[usize], place_of: impl Fn(usize) -> Place) -> Option<Pinning> {
    let places: Vec<(usize, Place)> = allowed.iter().map(|core| (*core, place_of(*core))).collect();
    let &(server, home) = places.iter().max_by_key(|(core, place)| (place.top_khz, *core))?;
    let suits = |(core, place): &&(usize, Place)| {
        (*core != server, *place != home, place.package == home.package, place.top_khz, *core)
    };
    places.iter().max_by_key(suits).map(|&(client, _)| Pinning { server, client })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_two_sides_avoid_sibling_threads_and_other_packages() {
        let place = |core: usize| Place {
            package: core as u64 / 4,
            physical_core: core as u64 / 2,
            top_khz: 0,
        };
        let chosen = |allowed: &[usize]| {
            choose_cores(allowed, place).map(|cores| (cores.server, cores.client))
        };
        assert_eq!(chosen(&[0, 1, 2, 3, 4, 5, 6, 7]), Some((7, 5)));
        assert_eq!(chosen(&[0, 1]), Some((1, 0)));
        assert_eq!(chosen(&[3]), Some((3, 3)));
        assert_eq!(chosen(&[]), None);
    }
}
