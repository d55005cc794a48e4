//! A machine's running totals: its cores, its memory and its CPU quota.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A host's memory and system-wide limits at one moment. What it does not tell is missing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Resources {
    /// The same for all hosts that run on one kernel.
    pub boot_id: Option<String>,
    /// The memory that workers could still take.
    pub available_bytes: Option<u64>,
    /// The memory in use: by the kernel, sockets included, and by processes.
    pub used_bytes: Option<(u64, u64)>,
    /// The most open files of all processes together, by the name of each setting that limits them.
    pub file_limits: BTreeMap<String, u64>,
}

/// How one core has spent its time since boot.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct CoreTimes {
    /// With nothing to run.
    pub idle_ns: u64,
    /// In interrupts that the kernel books apart from the task that they interrupt.
    pub interrupt_ns: u64,
    /// Taken by the hypervisor.
    pub steal_ns: u64,
    /// The step in which the system counts these.
    pub tick_ns: u64,
}

/// A host's running totals at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Activity {
    /// The moment, by the host's own clock.
    pub wall_ns: u64,
    /// Each core's time, in the order of their numbers. Empty where the system does not tell.
    pub cores: Vec<(usize, CoreTimes)>,
    /// Connections dropped from full accept queues.
    pub listen_overflows: Option<u64>,
    /// Missing where no CPU quota applies.
    pub throttling: Option<Throttling>,
}

/// How a cgroup's CPU quota has held its processes back: totals in a message, differences in a trial.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Throttling {
    /// The quota, in cores.
    pub quota_cores: f64,
    /// The quota's periods in which anything ran.
    pub periods: u64,
    /// Those in which the quota ran out.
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
