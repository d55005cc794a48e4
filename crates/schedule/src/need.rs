//! The memory and descriptors that rigs take, and how many connections a batch may hold.

use hotcold_experiment::file::Settings;
use hotcold_experiment::parameter::Point;
use hotcold_experiment::plan::{Plan, Planned};
use hotcold_testbed::machine::Machine;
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

/// The servers on a language's runtime, which take more memory and time than the others.
pub(crate) const RUNTIMES: [&str; 4] = ["asyncio", "node", "go", "tokio"];

/// The memory that a server uses for a connection, apart from the socket.
fn stack_bytes(server: &str, point: &Point) -> u64 {
    match server {
        "tokio" if point.delivery().is_some() => 140 << 10,
        _ if RUNTIMES.contains(&server) => 24 << 10,
        "threads" | "apache-event" | "apache-worker" => 48 << 10,
        "apache-prefork" => 400 << 10,
        _ => 0,
    }
}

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
        // Each process of apache-event has threads for the whole pool.
        let stacks = u64::from(pool)
            * if planned.server == "apache-event" { point.threads().into() } else { 1 };
        let tls = if point.tls { TLS_END_BYTES * u64::from(pool) } else { 0 };
        let bytes = stack_bytes(&planned.server, point) * stacks + replies + tls;
        let files = u64::from(point.server_workers) * u64::from(point.open_files.unwrap_or(0));
        [
            side(point.server_workers * point.threads()).and(Self { bytes, files, connections: 0 }),
            side(point.clients()).and(Self { bytes: tls, ..Self::default() }),
        ]
    }

    /// The needs of so many workers that hold one end of so many connections.
    pub fn holding(planned: &Planned, connections: u32, workers: u32) -> Self {
        let files = u64::from(connections) * planned.point.transport.descriptors();
        Self { bytes: files * END_BYTES + u64::from(workers) * WORKER_BYTES, files, connections: 0 }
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
    let holds = |Machine { host, .. }: &Machine| {
        let ports = if host.shares_ports() { u64::MAX } else { host.limit("ports") / 10 * 9 };
        let memory = host.memory_limit_bytes.or(host.memory_bytes);
        memory.map_or(u64::MAX, |bytes| bytes / 2 / (2 * END_BYTES)).min(ports)
    };
    testbed.machines.iter().map(holds).fold(ample_budget(plan), u64::min)
}
