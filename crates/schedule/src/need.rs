//! The memory and descriptors that rigs take, and how many connections a batch may hold.

use hotcold_experiment::file::Settings;
use hotcold_experiment::parameter::Point;
use hotcold_experiment::plan::{Plan, Planned};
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

/// The servers on a language's runtime, which take more memory and time than the others.
pub(crate) const RUNTIMES: [&str; 4] = ["asyncio", "node", "go", "tokio"];

/// The memory that a server uses for a connection, apart from the socket.
fn stack_bytes(server: &str, point: &Point) -> u64 {
    match server {
        "tokio" if point.delivery().is_some() => 140 << 10,
        // Python's sslproto fills a read buffer of 256 KiB for each connection.
        "asyncio" if point.tls => (24 + 256) << 10,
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
        let bytes = stack_bytes(&planned.server, point) * stacks + replies;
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
    use hotcold_experiment::parameter::Pool;
    use hotcold_model::choice::Protocol;

    use super::*;

    fn planned(server: &str, protocol: Protocol, tls: bool) -> Planned {
        let point = Point { pool: Pool::Connections(100_000), protocol, tls, ..Point::default() };
        Planned { point, server: server.into(), built_in: false, external: false, baseline: 0 }
    }

    #[test]
    fn each_runtime_is_allowed_the_memory_that_it_was_measured_to_take() {
        use Protocol::{Http, WebSocket};
        let kinds = [(Http, false), (Http, true), (WebSocket, false), (WebSocket, true)];
        for (server, measured_kb) in [
            ("asyncio", [6, 289, 18, 301]),
            ("node", [14, 59, 13, 40]),
            ("go", [18, 35, 19, 37]),
            ("tokio", [12, 33, 138, 159]),
        ] {
            for ((protocol, tls), kb) in kinds.into_iter().zip(measured_kb) {
                let each = Need::of(&planned(server, protocol, tls))[0].bytes / 100_000;
                assert!(each >= kb * 1000 + END_BYTES, "{server}, {protocol}, {tls}: {each}");
            }
        }
    }

    #[test]
    fn a_client_needs_memory_for_tls_too() {
        let bytes = |tls| Need::holding(&planned("nginx", Protocol::Http, tls), 10, 1).bytes;
        assert_eq!(bytes(true) - bytes(false), 10 * TLS_END_BYTES);
    }

    #[test]
    fn a_batch_leaves_half_of_the_systems_files_to_other_programs() {
        let sysctls = [("kern.maxfiles".to_owned(), "30720".to_owned())].into();
        let limits = [("ports".to_owned(), 16_384)].into();
        let macos = Host { system: "Darwin".into(), sysctls, limits, ..Host::default() };
        assert_eq!(holds(&macos), 7680);
    }
}
