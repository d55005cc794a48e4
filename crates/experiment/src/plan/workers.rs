//! How many processes a point needs, and what the testbed's limits rule out.

use hotcold_model::catalogue::{BLOCKING, GeneratorKind, ServerKind, TestbedLimits};
use hotcold_model::choice::{Delivery, Wait};
use hotcold_model::text::{counted, grouped};
use hotcold_model::wire::load::SPARE_DESCRIPTORS;
use hotcold_model::{Problem, share};

use super::Planned;
use crate::parameter::{MAX_WORKERS, Param, Point};

/// A problem, with the key to blame for it.
pub type Refusal = (Param, Problem);

/// The fewest processes that can hold this pool. Each may open `descriptors`, and needs `others` of
/// those for other purposes.
pub fn needed(point: &Point, pool: u32, descriptors: u64, others: u64) -> Option<u32> {
    let each = descriptors.checked_sub(SPARE_DESCRIPTORS + others)? / point.transport.descriptors();
    let count = (each > 0).then(|| u64::from(pool).div_ceil(each).max(1))?;
    (count <= MAX_WORKERS.into()).then_some(count as u32)
}

/// The descriptors needed by the worker that holds the largest part of the pool.
pub fn descriptors(point: &Point, pool: u32, workers: u32) -> u64 {
    u64::from(share::of(pool, workers as usize, 0)) * point.transport.descriptors()
        + SPARE_DESCRIPTORS
}

/// The cores that the servers want among those that the clients can use.
fn cores_for_servers(planned: &Planned, limits: &TestbedLimits) -> u32 {
    if limits.shares_cores { planned.point.server_workers * planned.cores_wanted() } else { 0 }
}

/// Enough clients for the descriptor limit, and equally many on each client host. A server with
/// several threads gets a client for each, as far as its threads leave cores free.
pub(crate) fn automatic_clients(planned: &Planned, limits: &TestbedLimits) -> u32 {
    let (point, pool) = (&planned.point, planned.pool_size());
    // If no count fits the limit, the later check of the plan against the machines reports it.
    let mut least = needed(point, pool, limits.client_descriptors, 0).unwrap_or(1);
    let is_single = point.generator == BLOCKING || point.delivery() == Some(Delivery::Broadcast);
    if point.threads() > 1 && !planned.external && !is_single {
        let free = limits.client_cores.saturating_sub(cores_for_servers(planned, limits));
        least = least.max(free.min(point.server_workers * point.threads()).min(MAX_WORKERS));
    }
    let hosts = if is_single { 1 } else { limits.client_hosts.max(1) };
    least.next_multiple_of(hosts).min(pool.max(1))
}

/// Clients spin if each has a core to itself. Servers and clients are assigned cores alternately.
/// So by the time every client has a core, the servers hold at most as many as the clients.
pub(crate) fn automatic_wait(planned: &Planned, limits: &TestbedLimits) -> Wait {
    let clients = planned.point.clients();
    if clients + cores_for_servers(planned, limits).min(clients) <= limits.client_cores {
        Wait::Spin
    } else {
        Wait::Sleep
    }
}

/// Refuses counts of workers that would change the workload.
pub(crate) fn check(point: &Point, pool: u32, generator: &GeneratorKind) -> Result<(), Refusal> {
    let (servers, clients) = (point.server_workers, point.clients());
    let too_many = |key: Param, count: u32, pool: u32| {
        let (count, pool) = (grouped(count.into()), counted(pool.into(), "connection"));
        let cause = format!("{count} workers cannot share {pool}");
        Err((key, Problem::new(cause, format!("lower `{key}`, or use more connections"))))
    };
    if servers > point.connections() {
        return too_many(Param::ServerWorkers, servers, point.connections());
    }
    if clients > pool.max(1) {
        return too_many(Param::ClientWorkers, clients, pool);
    }
    if generator.external && servers > 1 {
        let cause =
            format!("{} loads one address, and each server worker has its own", generator.name);
        let remedy = "set `server_workers` to 1, or put the two in separate [[case]] tables";
        return Err((Param::ServerWorkers, Problem::new(cause, remedy)));
    }
    if generator.name == BLOCKING && clients > 1 {
        let cause = format!("{clients} blocking clients would have {clients} requests in flight");
        let remedy = "use a pool that fits one process, with `client_workers` at 1";
        return Err((Param::ClientWorkers, Problem::new(cause, remedy)));
    }
    Ok(())
}

/// Refuses what cannot run in a guest, or between hosts.
pub(crate) fn check_testbed_limits(
    point: &Point,
    server: &ServerKind,
    generator: &GeneratorKind,
    limits: &TestbedLimits,
) -> Result<(), Refusal> {
    let not_in_guest = |key: Param, name: &str| {
        let cause = format!(
            "{name} cannot run in a guest, which holds only hotcold and your own native servers"
        );
        let remedy =
            format!("choose another `{key}`, or boot each kernel and use `hotcold compare`");
        Err((key, Problem::new(cause, remedy)))
    };
    match limits.network {
        _ if limits.is_guest
            && !server.built_in
            && (!server.is_own() || server.address.is_some()) =>
        {
            not_in_guest(Param::Backend, &server.name)
        }
        _ if limits.is_guest && generator.external => {
            not_in_guest(Param::Generator, &generator.name)
        }
        Some(network) if network != point.transport => {
            let cause = format!("the hosts' data address takes {network}, not {}", point.transport);
            Err((Param::Transport, Problem::new(cause, format!("add `--set transport={network}`"))))
        }
        Some(_) if !server.takes_host => {
            let cause = format!("{} is not told which address to listen on", server.name);
            Err((
                Param::Backend,
                Problem::new(cause, "put {address}, or {host} and {port}, in its command"),
            ))
        }
        _ => Ok(()),
    }
}
