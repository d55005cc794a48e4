//! The memory and descriptors that rigs take, and how many connections a batch may hold.

use hotcold_experiment::file::Settings;
use hotcold_experiment::plan::{Plan, Planned};
use hotcold_model::catalogue::Threads;
use hotcold_model::wire::host::Host;
use hotcold_testbed::testbed::Testbed;

use crate::batch;
use crate::batch::Batch;

/// The memory for one end of an idle connection: the socket, its file, its entry in a poller, and
/// hotcold's own record. Linux's part is about 4 KiB.
pub const END_BYTES: u64 = 4608;

/// About the most that TLS adds to one end.
const TLS_END_BYTES: u64 = 64 << 10;

const WORKER_BYTES: u64 = 4 << 20;

/// How many connections the rigs of a batch may hold together, unless single pools are large.
const USUAL_BUDGET: u64 = 50_000;

const LARGE_POOLS: u64 = 4;

/// The resources that all workers on one kernel need together.
#[derive(Clone, Copy, Default)]
pub struct Need {
    /// Memory.
    pub bytes: u64,
    /// Open descriptors.
    pub files: u64,
    /// Connections, which take local ports.
    pub connections: u64,
}

impl Need {
    /// The needs of a rig's servers, followed by the needs of its clients.
    pub fn of(planned: &Planned) -> [Self; 2] {
        let (point, pool) = (&planned.point, planned.point.connections());
        let side = |workers: u32| Self::holding(planned, pool, workers);
        let replies =
            u64::from(point.server_workers) * u64::from(point.response_bytes.unwrap_or(0));
        let needs = planned.server.needs;
        let each = needs.bytes
            + if point.delivery().is_some() { needs.websocket_bytes } else { 0 }
            + if point.tls { needs.tls_bytes } else { 0 };
        let copies = if needs.threads == Threads::ForAll { point.threads() } else { 1 };
        let bytes = each * u64::from(pool) * u64::from(copies) + replies;
        let files = u64::from(point.server_workers) * u64::from(point.open_files.unwrap_or(0));
        [
            side(point.server_workers * point.threads()).and(Self { bytes, files, connections: 0 }),
            side(point.clients()),
        ]
    }

    /// The needs of so many workers that hold one end of so many connections.
    pub fn holding(planned: &Planned, connections: u32, workers: u32) -> Self {
        let files = u64::from(connections) * planned.point.transport.descriptors();
        let tls = if planned.point.tls { TLS_END_BYTES * u64::from(connections) } else { 0 };
        let bytes = files * END_BYTES + tls + u64::from(workers) * WORKER_BYTES;
        Self { bytes, files, connections: 0 }
    }

    /// The sum of both.
    pub fn and(self, other: Self) -> Self {
        Self {
            bytes: self.bytes + other.bytes,
            files: self.files + other.files,
            connections: self.connections + other.connections,
        }
    }
}

/// How many connections a batch may hold, before the limits of any machine are applied.
pub fn ample_budget(plan: &Plan) -> u64 {
    let largest = plan.points.iter().map(|planned| planned.point.connections()).max();
    USUAL_BUDGET.max(LARGE_POOLS * u64::from(largest.unwrap_or(0)))
}

/// The memory that the largest batch needs, if no machine's limits make the batches smaller.
pub fn fullest_batch_bytes(plan: &Plan, settings: &Settings) -> u64 {
    let bytes =
        |batch: Batch| batch.rigs(plan).into_iter().flat_map(Need::of).map(|need| need.bytes).sum();
    batch::divide(plan, settings.duration, ample_budget(plan))
        .into_iter()
        .map(bytes)
        .max()
        .unwrap_or(0)
}

/// How many connections a batch may hold on this testbed. This depends only on facts that do not
/// change, such as total memory, so that a resumed run gets the same batches.
pub fn budget(testbed: &Testbed, plan: &Plan) -> u64 {
    testbed.machines.iter().map(|machine| holds(&machine.host)).fold(ample_budget(plan), u64::min)
}

/// Half of the memory and of the system's open files is left to other programs.
fn holds(host: &Host) -> u64 {
    let ports = if host.shares_ports() { u64::MAX } else { host.limit("ports") / 10 * 9 };
    let ends = [
        host.memory_limit_bytes.or(host.memory_bytes).map(|bytes| bytes / END_BYTES),
        host.sysctl("kern.maxfiles"),
        host.sysctl("kern.ipc.maxsockets"),
    ];
    ends.into_iter().flatten().map(|ends| ends / 2 / 2).fold(ports, u64::min)
}

#[cfg(test)]
mod tests {
    use hotcold_experiment::parameter::Point;
    use hotcold_model::catalogue::{Needs, ServerKind};

    use super::*;

    #[test]
    fn tls_needs_memory_at_both_ends_and_more_in_a_server_that_says_so() {
        let server =
            ServerKind { needs: Needs { tls_bytes: 1000, ..Needs::LEAN }, ..ServerKind::default() };
        let bytes =
            |tls| Need::of(&Planned::new(Point { tls, ..Point::default() }, server.clone()));
        let more = [0, 1].map(|side| (bytes(true)[side].bytes - bytes(false)[side].bytes) / 2000);
        assert_eq!(more, [TLS_END_BYTES + 1000, TLS_END_BYTES]);
    }

    #[test]
    fn a_batch_leaves_half_of_the_systems_files_to_other_programs() {
        let sysctls = [("kern.maxfiles".to_owned(), "30720".to_owned())].into();
        let limits = [("ports".to_owned(), 16_384)].into();
        let macos = Host { system: "Darwin".into(), sysctls, limits, ..Host::default() };
        assert_eq!(holds(&macos), 7680);
    }
}
