//! A machine's running totals: its cores, its memory and its CPU quota.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A host's memory and system-wide limits at one moment. Values that the system does not report are
/// missing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Resources {
    /// Identifies the running kernel. Hosts that share one kernel have the same value.
    pub boot_id: Option<String>,
    /// The memory that workers could still take.
    pub available_bytes: Option<u64>,
    /// The memory in use: by the kernel, sockets included, and by processes.
    pub used_bytes: Option<(u64, u64)>,
    /// System-wide limits on open files, keyed by the name of the setting.
    pub file_limits: BTreeMap<String, u64>,
}

/// How one core has spent its time since boot.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct CoreTimes {
    /// With nothing to run.
    pub idle_ns: u64,
    /// In interrupts that the kernel accounts for separately from the interrupted task.
    pub interrupt_ns: u64,
    /// Taken by the hypervisor.
    pub steal_ns: u64,
    /// The resolution of these counters.
    pub tick_ns: u64,
}

/// A host's running totals at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Activity {
    /// The time of the reading, by the host's own clock.
    pub wall_ns: u64,
    /// Each core's times, ordered by core number. Empty if the system does not report them.
    pub cores: Vec<(usize, CoreTimes)>,
    /// Connections dropped from full accept queues.
    pub listen_overflows: Option<u64>,
    /// Packets dropped from the full IP input queue. FreeBSD only.
    pub packet_drops: Option<u64>,
    /// Missing where no CPU quota applies.
    pub throttling: Option<Throttling>,
}

/// How much a cgroup's CPU quota has throttled its processes. A message carries running totals, and
/// a trial holds the difference between two readings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Throttling {
    /// The quota, in cores.
    pub quota_cores: f64,
    /// The quota's periods in which anything ran.
    pub periods: u64,
    /// The periods in which the quota ran out.
    pub throttled_periods: u64,
}

impl Throttling {
    /// What happened between two readings.
    pub fn between(before: Option<Self>, after: Option<Self>) -> Option<Self> {
        let (before, after) = (before.unwrap_or_default(), after?);
        Some(Self {
            periods: after.periods.saturating_sub(before.periods),
            throttled_periods: after.throttled_periods.saturating_sub(before.throttled_periods),
            ..after
        })
    }
}
