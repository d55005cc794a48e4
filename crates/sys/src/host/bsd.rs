//! Host facts from sysctl, on FreeBSD and macOS.

use std::collections::BTreeMap;

use hotcold_model::wire::activity::{CoreTimes, Resources};
use hotcold_model::wire::counters::Segments;
use hotcold_model::wire::host::Host;

use super::cores::CoreLocation;
use crate::sysctl::{number, sysctl};

/// The sysctls to record. Those that this system lacks are skipped.
const SYSCTLS: [&str; 12] = [
    "kern.ipc.maxsockets",
    "kern.ipc.soacceptqueue",
    "kern.ipc.somaxconn",
    "kern.maxfiles",
    "kern.maxfilesperproc",
    "net.inet.ip.intr_queue_maxlen",
    "net.inet.ip.portrange.first",
    "net.inet.ip.portrange.last",
    "net.inet.tcp.recvspace",
    "net.inet.tcp.sendspace",
    "net.isr.dispatch",
    "net.isr.maxthreads",
];

const MITIGATIONS: [&str; 4] = [
    "vm.pmap.pti",
    "hw.ibrs_active",
    "hw.mds_disable_state",
    "hw.spec_store_bypass_disable_active",
];

fn table(names: &[&str]) -> BTreeMap<String, String> {
    names.iter().filter_map(|name| Some(((*name).to_owned(), sysctl(name)?))).collect()
}

pub(super) fn complete(host: &mut Host) {
    // On macOS hw.model names the computer, and hw.physmem stops at 4 GiB.
    host.cpu = sysctl("machdep.cpu.brand_string").or_else(|| sysctl("hw.model"));
    host.memory_bytes = number("hw.memsize").or_else(|| number("hw.physmem"));
    // macOS cannot pin, but it runs a busy thread on a performance core while one is free.
    let unpinned = || number("hw.perflevel0.physicalcpu").or_else(|| number("hw.physicalcpu"));
    host.physical_cores = host.physical_cores.or_else(|| Some(unpinned()? as usize));
    let on_macos = |present: u64| if present == 0 { "none" } else { "virtual machine" }.to_owned();
    host.virtualisation =
        sysctl("kern.vm_guest").or_else(|| number("kern.hv_vmm_present").map(on_macos));
    host.sysctls = table(&SYSCTLS);
    host.mitigations = table(&MITIGATIONS);
    let threads = number("kern.threads.max_threads_per_proc");
    if let Some(most) = threads.or_else(|| number("kern.num_taskthreads")) {
        host.limits.insert("threads".into(), most);
    }
    if let (Some(first), Some(last)) =
        (number("net.inet.ip.portrange.first"), number("net.inet.ip.portrange.last"))
    {
        host.limits.insert("ports".into(), first.abs_diff(last) + 1);
    }
}

/// The system-wide limits. Free memory is not read on these systems, so pools are checked against
/// total memory.
pub fn resources() -> Resources {
    let limit = |name: &str| Some((name.to_owned(), number(name)?));
    static LIMITS: std::sync::OnceLock<BTreeMap<String, u64>> = std::sync::OnceLock::new();
    let names = ["kern.maxfiles", "kern.ipc.maxsockets"];
    let file_limits = LIMITS.get_or_init(|| names.into_iter().filter_map(limit).collect()).clone();
    Resources { file_limits, ..Resources::default() }
}

/// FreeBSD numbers the threads of one physical core consecutively.
pub(super) fn location_of(_root: &std::path::Path, core: usize) -> CoreLocation {
    static THREADS: std::sync::LazyLock<u64> =
        std::sync::LazyLock::new(|| number("kern.smp.threads_per_core").unwrap_or(1).max(1));
    CoreLocation { package: 0, node: None, physical_core: core as u64 / *THREADS, top_khz: 0 }
}

/// How each core has spent its time since boot. Empty on macOS, where workers cannot be pinned.
pub(super) fn core_times() -> BTreeMap<usize, CoreTimes> {
    let clocks = sysctl("kern.clockrate").unwrap_or_default();
    let rate = clocks
        .split_once("stathz = ")
        .and_then(|(_, rest)| rest.split([' ', ',']).next()?.parse::<u64>().ok());
    let (Some(rate), Some(ticks)) = (rate.filter(|rate| *rate > 0), sysctl("kern.cp_times")) else {
        return BTreeMap::new();
    };
    let tick_ns = 1_000_000_000 / rate;
    let ticks: Vec<u64> = ticks.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    // User, nice, system, interrupt, idle. Loopback packets are delivered in interrupt threads.
    let core = |ticks: &[u64]| CoreTimes {
        idle_ns: ticks[4] * tick_ns,
        interrupt_ns: ticks[3] * tick_ns,
        steal_ns: 0,
        tick_ns,
    };
    ticks.chunks_exact(5).map(core).enumerate().collect()
}

/// This count is read only on Linux.
pub fn listen_overflows() -> Option<u64> {
    None
}

/// Loopback packets wait in netisr's queue on FreeBSD. macOS has no such count for them.
pub(super) fn packet_drops() -> Option<u64> {
    cfg!(target_os = "freebsd").then(|| number("net.inet.ip.intr_queue_drops"))?
}

/// Only Linux reports its TCP segments to hotcold.
pub fn tcp_segments() -> Option<Segments> {
    None
}

/// The turbo switch is known only on Linux.
pub(super) fn turbo_switch() -> Option<(String, &'static str, String)> {
    None
}
