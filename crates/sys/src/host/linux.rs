//! Host facts from /proc and /sys.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use hotcold_model::wire::activity::{CoreTimes, Resources};
use hotcold_model::wire::counters::Segments;
use hotcold_model::wire::host::Host;

use procfs::{Current, Meminfo};

use super::cgroup;
use super::cores::CoreLocation;
use crate::sysctl::sysctl;

const CPUS: &str = "/sys/devices/system/cpu";
const CLOCKS: &str = "/sys/devices/system/clocksource/clocksource0";

const SYSCTLS: [&str; 14] = [
    "fs.nr_open",
    "kernel.io_uring_disabled",
    "net.core.busy_poll",
    "net.core.netdev_max_backlog",
    "net.core.somaxconn",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.tcp_autocorking",
    "net.ipv4.tcp_congestion_control",
    "net.ipv4.tcp_max_syn_backlog",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_syncookies",
    "net.ipv4.tcp_timestamps",
    "net.ipv4.tcp_tw_reuse",
    "net.ipv4.tcp_wmem",
];

fn read(path: impl AsRef<Path>) -> Option<String> {
    fs::read_to_string(path).ok().map(|text| text.trim().replace('\t', " "))
}

/// The value of the first `name: value` line with this name.
fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}

/// The machine's memory and system-wide limits now.
pub fn resources() -> Resources {
    let memory = Meminfo::current().ok();
    // Add up what is in use. Free memory is unreliable, because each core keeps up to hundreds of
    // megabytes of free pages on its own lists.
    let used = |it: &Meminfo| {
        Some((it.slab + it.page_tables? + it.kernel_stack? + socket_buffers(), it.anon_pages?))
    };
    let limit = |name: &str| Some((name.to_owned(), sysctl(name)?.parse().ok()?));
    Resources {
        boot_id: sysctl("kernel.random.boot_id"),
        available_bytes: memory
            .as_ref()
            .and_then(|it| it.mem_available)
            .into_iter()
            .chain(cgroup::memory_left())
            .min(),
        used_bytes: memory.as_ref().and_then(used),
        file_limits: ["fs.file-max", "fs.epoll.max_user_watches"]
            .into_iter()
            .filter_map(limit)
            .collect(),
    }
}

fn socket_buffers() -> u64 {
    let table = read("/proc/net/sockstat").unwrap_or_default();
    let pages = field(&table, "TCP").and_then(|counts| numbers(counts).pop());
    pages.unwrap_or(0) * rustix::param::page_size() as u64
}

pub(super) fn complete(host: &mut Host) {
    let cpu = read("/proc/cpuinfo").unwrap_or_default();

    let core = host.core_order.first().unwrap_or(&0);
    host.cpu = processor(&cpu);
    host.memory_bytes = Meminfo::current().ok().map(|it| it.mem_total);
    host.memory_limit_bytes =
        super::cgroup::memory_limit().filter(|limit| Some(*limit) < host.memory_bytes);
    host.governor = read(format!("{CPUS}/cpu{core}/cpufreq/scaling_governor"));
    host.turbo = turbo_switch().map(|(_, off, state)| state != off);
    // For its first second, a kernel calls the same clock "tsc-early".
    host.clocksource =
        read(format!("{CLOCKS}/current_clocksource")).map(|it| it.replace("-early", ""));
    host.irq_time_accounting = accounts_irq_time(
        &read("/proc/stat").unwrap_or_default(),
        built_to_account_irq_time(&host.kernel),
    );
    host.virtualisation = field(&cpu, "flags").map(hypervisor);
    host.sysctls =
        SYSCTLS.iter().filter_map(|name| Some(((*name).to_owned(), sysctl(name)?))).collect();
    for flaw in fs::read_dir(format!("{CPUS}/vulnerabilities")).into_iter().flatten().flatten() {
        host.mitigations.extend(
            read(flaw.path()).map(|state| (flaw.file_name().to_string_lossy().into(), state)),
        );
    }
    let range = sysctl("net.ipv4.ip_local_port_range").unwrap_or_default();
    if let [first, last] = numbers(&range)[..] {
        host.limits.insert("ports".into(), (last + 1).saturating_sub(first));
    }
}

/// The processor's model. arm64 gives no name, so there it is the codes of each kind of core.
fn processor(cpuinfo: &str) -> Option<String> {
    let codes = |core: &str| {
        let (maker, part) = (field(core, "CPU implementer")?, field(core, "CPU part")?);
        Some(format!("implementer {maker} part {part}"))
    };
    field(cpuinfo, "model name").map(str::to_owned).or_else(|| {
        let kinds: BTreeSet<String> = cpuinfo.split("\n\n").filter_map(codes).collect();
        (!kinds.is_empty()).then(|| format!("Arm {}", Vec::from_iter(kinds).join(" and ")))
    })
}

/// Whether the kernel was built with IRQ_TIME_ACCOUNTING. Since Linux 6.1, a kernel that reports
/// pressure reports it for interrupts if, and only if, it has that option.
fn built_to_account_irq_time(release: &str) -> Option<bool> {
    let version = numbers(&release.replace(['.', '-'], " "));
    let tells = version[..] >= [6, 1][..] && read("/proc/pressure/cpu").is_some();
    tells.then(|| read("/proc/pressure/irq").is_some())
}

/// Whether the option is in effect, going by /proc/stat. Time in hard interrupts shows that it is.
/// A kernel that has just booted may have less than a tick of that, so then the build decides.
fn accounts_irq_time(stat: &str, is_built_in: Option<bool>) -> Option<bool> {
    /// After 100 s of work, the timer's interrupts alone have taken a tick.
    const AMPLE_TICKS: u64 = 10_000;
    let [user, nice, system, _, _, irq, ..] = numbers(stat.lines().next()?)[..] else {
        return None;
    };
    match is_built_in {
        Some(false) => Some(false),
        _ if irq > 0 => Some(true),
        _ if user + nice + system >= AMPLE_TICKS => Some(false),
        _ => is_built_in,
    }
}

/// The file that controls turbo, the value that turns turbo off, and the current value.
pub(super) fn turbo_switch() -> Option<(String, &'static str, String)> {
    let switches = [("intel_pstate/no_turbo", "1"), ("cpufreq/boost", "0")]
        .map(|(file, off)| (format!("{CPUS}/{file}"), off));
    switches.into_iter().find_map(|(path, off)| read(&path).map(|state| (path, off, state)))
}

fn hypervisor(cpu_flags: &str) -> String {
    if !cpu_flags.split(' ').any(|flag| flag == "hypervisor") {
        return "none".into();
    }
    let clocks = read(format!("{CLOCKS}/available_clocksource")).unwrap_or_default();
    let known = [("kvm", "KVM"), ("xen", "Xen"), ("hyperv", "Hyper-V")]
        .into_iter()
        .find(|(clock, _)| clocks.contains(clock));
    known.map_or("virtual machine", |(_, name)| name).into()
}

fn numbers(text: &str) -> Vec<u64> {
    text.split_whitespace().filter_map(|word| word.parse().ok()).collect()
}

pub(super) fn location_of(root: &Path, core: usize) -> CoreLocation {
    let directory = root.join(&CPUS[1..]).join(format!("cpu{core}"));
    let number = |file: &str| read(directory.join(file))?.split([',', '-']).next()?.parse().ok();
    let node = |entry: fs::DirEntry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok();
    CoreLocation {
        package: number("topology/physical_package_id").unwrap_or(0),
        node: fs::read_dir(&directory).into_iter().flatten().flatten().find_map(node),
        // The first sibling names the core. `core_id` may repeat within a package.
        physical_core: number("topology/thread_siblings_list").unwrap_or(core as u64),
        top_khz: number("cpufreq/cpuinfo_max_freq").unwrap_or(0),
    }
}

/// How each core has spent its time since boot.
pub(super) fn core_times() -> BTreeMap<usize, CoreTimes> {
    let tick_ns = 1_000_000_000 / rustix::param::clock_ticks_per_second();
    let core = |line: &str| {
        let (number, ticks) = line.strip_prefix("cpu")?.split_once(' ')?;
        let [_, _, _, idle, iowait, irq, softirq, steal, ..] = numbers(ticks)[..] else {
            return None;
        };
        // Only kernels with IRQ_TIME_ACCOUNTING report time in hard interrupts. Other kernels
        // charge interrupts to the interrupted task, so they must not be counted again here.
        let interrupts = if irq > 0 { irq + softirq } else { 0 };
        let [idle_ns, interrupt_ns, steal_ns] =
            [idle + iowait, interrupts, steal].map(|ticks| ticks * tick_ns);
        Some((number.parse().ok()?, CoreTimes { idle_ns, interrupt_ns, steal_ns, tick_ns }))
    };
    read("/proc/stat").unwrap_or_default().lines().filter_map(core).collect()
}

/// The connections that this network namespace has dropped from full accept queues so far.
pub fn listen_overflows() -> Option<u64> {
    net_counter(&read("/proc/net/netstat")?, "TcpExt:", "ListenOverflows")
}

/// Linux delivers a loopback packet inside the sender's call, so none waits for another thread.
pub(super) fn packet_drops() -> Option<u64> {
    None
}

/// The TCP segments of this network namespace so far.
pub fn tcp_segments() -> Option<Segments> {
    let table = read("/proc/net/snmp")?;
    let count = |name| net_counter(&table, "Tcp:", name);
    Some(Segments { sent: count("OutSegs")?, received: count("InSegs")? })
}

/// Each protocol has a row of names and a row of values.
fn net_counter(table: &str, protocol: &str, name: &str) -> Option<u64> {
    let mut rows =
        table.lines().filter(|line| line.starts_with(protocol)).map(str::split_whitespace);
    rows.next()?.zip(rows.next()?).find(|(heading, _)| *heading == name)?.1.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_arm_processor_is_named_by_its_codes() {
        let core = |part: &str| format!("CPU implementer : 0x41\nCPU part : {part}\n\n");
        assert_eq!(
            processor(&["0xd0b", "0xd05", "0xd05"].map(core).concat()).unwrap(),
            "Arm implementer 0x41 part 0xd05 and implementer 0x41 part 0xd0b"
        );
        assert_eq!(processor("model name : Xeon").unwrap(), "Xeon");
        assert_eq!(processor("processor : 0"), None);
    }

    #[test]
    fn a_fresh_boot_does_not_pass_for_a_kernel_without_irq_time_accounting() {
        let fresh = "cpu  20 0 90 300 0 0 1 0 0 0";
        for is_built_in in [None, Some(false), Some(true)] {
            assert_eq!(accounts_irq_time(fresh, is_built_in), is_built_in);
        }
        assert_eq!(accounts_irq_time("cpu  20 0 90 300 0 2 1 0 0 0", None), Some(true));
        assert_eq!(accounts_irq_time("cpu  9000 0 9000 300 0 0 700 0", Some(true)), Some(false));
        assert_eq!(accounts_irq_time("", None), None);
    }
}
