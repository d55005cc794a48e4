//! The memory and descriptors that rigs take, and how many connections a batch may hold.

use hotcold_experiment::file::Settings;
use hotcold_experiment::plan::{Plan, Planned};
use hotcold_testbed::machine::Machine;
use hotcold_testbed::testbed::Testbed;

use crate::schedule::batch;
use crate::schedule::batch::Batch;

/// One end of an idle connection: the socket, its file, its place in a poller, and hotcold's own
/// record. Linux takes about 4 KiB.
pub(crate) const END_BYTES: u64 = 4608;

const WORKER_BYTES: u64 = 4 << 20;

/// The connections that live rigs may hold together, unless the pools themselves are large.
const USUAL_BUDGET: u64 = 50_000;

const LARGE_POOLS: u64 = 4;

/// What a server spends on a connection beside its socket.
fn stack_bytes(server: &str) -> u64 {
    match server {
        "threads" | "apache-event" | "apache-worker" => 48 << 10,
        "apache-prefork" => 400 << 10,
        _ => 0,
    }
}

/// What the workers on one kernel take together.
#[derive(Clone, Copy, Default)]
pub struct Need {
    pub bytes: u64,
    pub files: u64,
    pub connections: u64,
}

impl Need {
    /// What the server's side of a rig takes, and what the clients' side does.
    pub fn of(planned: &Planned) -> [Self; 2] {
        let (point, pool) = (&planned.point, planned.point.connections());
        let side = |workers: u32| Self::holding(planned, pool, workers);
        let replies =
            u64::from(point.server_workers) * u64::from(point.response_bytes.unwrap_or(0));
        let bytes = stack_bytes(&planned.server) * u64::from(pool) + replies;
        let files = u64::from(point.server_workers) * u64::from(point.open_files.unwrap_or(0));
        [
            side(point.server_workers).and(Self { bytes, files, connections: 0 }),
            side(point.clients()),
        ]
    }

    pub fn holding(planned: &Planned, connections: u32, workers: u32) -> Self {
        let files = u64::from(connections) * planned.point.transport.descriptors();
        Self { bytes: files * END_BYTES + u64::from(workers) * WORKER_BYTES, files, connections: 0 }
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            bytes: self.bytes + other.bytes,
            files: self.files + other.files,
            connections: self.connections + other.connections,
        }
    }
}

/// The connections that all live rigs together may hold on machines without limits.
pub fn ample_budget(plan: &Plan) -> u64 {
    let largest = plan.points.iter().map(|planned| planned.point.connections()).max();
    USUAL_BUDGET.max(LARGE_POOLS * u64::from(largest.unwrap_or(0)))
}

/// The memory that the fullest batch takes on a machine without limits.
pub fn fullest_batch_bytes(plan: &Plan, settings: &Settings) -> u64 {
    let bytes =
        |batch: Batch| batch.rigs(plan).into_iter().flat_map(Need::of).map(|need| need.bytes).sum();
    batch::divide(plan, settings.duration, ample_budget(plan))
        .into_iter()
        .map(bytes)
        .max()
        .unwrap_or(0)
}

/// The connections that all live rigs together may hold on this testbed. It goes by facts that stay, so that a resumed run has the same batches.
pub fn budget(testbed: &Testbed, plan: &Plan) -> u64 {
    let holds = |Machine { host, .. }: &Machine| {
        let ports = if host.shares_ports() { u64::MAX } else { host.limit("ports") / 10 * 9 };
        host.memory_bytes.map_or(u64::MAX, |bytes| bytes / 2 / (2 * END_BYTES)).min(ports)
    };
    testbed.machines.iter().map(holds).fold(ample_budget(plan), u64::min)
}
