//! Refuses, before the first connection, a plan that the machines cannot hold.

use std::collections::BTreeMap;

use hotcold_experiment::parameter::Param;
use hotcold_experiment::plan::{Planned, workers};
use hotcold_model::catalogue::{BLOCKING, Threads};
use hotcold_model::text::{self, counted, grouped};
use hotcold_model::wire::host::Host;
use hotcold_model::wire::load::{SPARE_DESCRIPTORS, real_server_capacity};
use hotcold_model::{Problem, share};
use hotcold_sys::limits::raising;
use hotcold_testbed::machine::Machine;
use hotcold_testbed::testbed::Testbed;

use super::need::{END_BYTES, Need};
use crate::layout::{CoreAssignment, Layout};

/// The share of the available memory that pools may take. The rest is for data in flight.
const MEMORY_SHARE: f64 = 0.9;

/// The largest pool that this machine's available memory holds, with both ends on it.
pub fn largest_pool(machine: &mut Machine) -> Result<Option<u64>, Problem> {
    let available = machine.resources()?.available_bytes.or(machine.host.memory_bytes);
    Ok(available.map(|bytes| (bytes as f64 * MEMORY_SHARE) as u64 / (2 * END_BYTES)))
}

fn on_host(machine: &Machine) -> String {
    machine.host.name().map_or_else(String::new, |name| format!(" on {name}"))
}

/// Checks one rig against the limits of each process, and against the local ports.
pub fn check_rig(testbed: &Testbed, planned: &Planned) -> Result<(), Problem> {
    let (point, layout) = (&planned.point, Layout::on(testbed, planned));
    let others = point.behaviour().descriptors(layout.ports) + u64::from(layout.ports - 1);
    let server = (Param::ServerWorkers, point.server_workers, point.connections(), others);
    let client = (Param::ClientWorkers, point.clients(), planned.pool_size(), 0);
    let on_macos = testbed.server().system == "Darwin";
    let cap = if on_macos { planned.server.needs.most_on_macos } else { u64::MAX };
    let check = || {
        // A running server has limits of its own.
        if planned.server.address.is_none() {
            check_descriptors(&testbed.machines[0], planned, server, cap)?;
        }
        for index in &testbed.clients {
            check_descriptors(&testbed.machines[*index], planned, client, u64::MAX)?;
        }
        check_own_descriptors(&testbed.machines[0], planned)?;
        check_threads(testbed.server(), planned)?;
        check_ports(testbed, planned, &layout)
    };
    let checked = check();
    checked.map_err(|problem| {
        problem.within(format!("a pool of {}", counted(point.connections().into(), "connection")))
    })
}

/// `cap` is macOS's limit on the descriptors that poll can watch, or `u64::MAX` if none applies.
fn check_descriptors(
    machine: &Machine,
    planned: &Planned,
    (key, workers, pool, others): (Param, u32, u32, u64),
    cap: u64,
) -> Result<(), Problem> {
    let (needed, hard) = (
        workers::descriptors(&planned.point, pool, workers) + others,
        machine.host.limit("descriptors"),
    );
    if needed <= hard.min(cap) {
        return Ok(());
    }
    let limit = if cap < hard { "macOS's limit for poll" } else { "the hard limit" };
    let cause = format!(
        "{} descriptors are needed in one {}, but {limit}{} is {}",
        grouped(needed),
        if key == Param::ServerWorkers { "server process" } else { "client process" },
        on_host(machine),
        grouped(hard.min(cap))
    );
    let enough = workers::needed(&planned.point, pool, hard.min(cap), others);
    // Some generators take only one server or one client.
    let is_fixed = if key == Param::ServerWorkers {
        planned.external
    } else {
        planned.point.generator == BLOCKING
    };
    let spread = enough.filter(|_| !is_fixed).map_or("use fewer connections".into(), |count| {
        format!("spread the pool with `--set {key}={count}`")
    });
    let raise = format!(", or {}", raising(&machine.host.system, needed));
    Err(Problem::new(cause, spread + if cap < hard { "" } else { &raise }))
}

/// Checks a server that takes several descriptors for each connection.
fn check_own_descriptors(machine: &Machine, planned: &Planned) -> Result<(), Problem> {
    let Planned { point, server, .. } = planned;
    let Some((each, countable)) = server.needs.descriptors else { return Ok(()) };
    let held = point.connections().div_ceil(point.server_workers);
    let needed = each * u64::from(real_server_capacity(held, point.hot_count()));
    let most = machine.host.limit("descriptors").min(countable);
    if needed <= most {
        return Ok(());
    }
    let cause = format!(
        "{} wants {each} descriptors for each connection, {} in one process, but can have {}{}",
        server.name,
        grouped(needed),
        grouped(most),
        on_host(machine)
    );
    let raise =
        (needed <= countable).then(|| format!(", or {}", raising(&machine.host.system, needed)));
    let remedy =
        format!("raise `server_workers`, or use fewer connections{}", raise.unwrap_or_default());
    Err(Problem::new(cause, remedy))
}

/// Checks a server that has a thread for each connection against the limit of one process, which
/// FreeBSD and macOS have.
fn check_threads(host: &Host, planned: &Planned) -> Result<(), Problem> {
    /// Such as a main thread and a listener.
    const OWN_THREADS: u32 = 3;
    let point = &planned.point;
    let held = share::of(point.connections(), point.server_workers as usize, 0);
    let serving = match planned.server.needs.threads {
        Threads::ForEach => held,
        Threads::ForAll => real_server_capacity(held, point.hot_count()),
        Threads::Few => return Ok(()),
    };
    let (needed, most) = (u64::from(serving + OWN_THREADS), host.limit("threads"));
    if needed <= most {
        return Ok(());
    }
    let cause = format!(
        "{} needs {} threads in one process, but the limit{} is {}",
        planned.server.name,
        grouped(needed),
        host.name().map_or_else(String::new, |name| format!(" on {name}")),
        grouped(most)
    );
    let raise = match host.system.as_str() {
        "FreeBSD" => {
            format!(", or run `sudo sysctl kern.threads.max_threads_per_proc={}`", 2 * needed)
        }
        _ => String::new(),
    };
    Err(Problem::new(cause, format!("use fewer connections or another backend{raise}")))
}

/// Checks the connects that a load has in flight against the accept queue. When that is full, FreeBSD
/// resets them, and macOS drops them and tells only root. Either would pass for the server's fault.
pub fn check_accept_queue(host: &Host, planned: &Planned) -> Result<(), Problem> {
    const SETTING: &str = "kern.ipc.somaxconn";
    let point = &planned.point;
    let reconnects = point.requests_per_connection.is_some() && point.generator != BLOCKING;
    let connects = planned.external || reconnects;
    let needed = u64::from(point.hot_count().div_ceil(point.server_workers));
    let Some(most) = host.sysctl(SETTING).filter(|most| connects && needed > *most) else {
        return Ok(());
    };
    let cause = format!(
        "{} hot connections may connect to one server at once, but its accept queue{} holds {}",
        grouped(needed),
        host.name().map_or_else(String::new, |name| format!(" on {name}")),
        grouped(most)
    );
    Err(Problem::new(cause, format!("run `sudo sysctl {SETTING}={needed}`, or lower `hot`")))
}

fn check_ports(testbed: &Testbed, planned: &Planned, layout: &Layout) -> Result<(), Problem> {
    let point = &planned.point;
    for (index, connections) in layout.connections_by_machine(point.connections()) {
        let machine = &testbed.machines[index];
        let routes = if machine.host.shares_ports() {
            point.server_workers * layout.ports * layout.sources
        } else {
            1
        };
        let (needed, ports) = (connections.div_ceil(routes.into()), machine.host.limit("ports"));
        if needed > ports && !point.transport.has_path() {
            let cause = format!(
                "{} local ports are needed{}, but there are {}",
                grouped(needed),
                on_host(machine),
                grouped(ports)
            );
            let spread = match planned.server.address {
                Some(_) => "use fewer connections".into(),
                None => format!(
                    "spread the pool with `--set server_workers={}`",
                    connections.div_ceil(ports.max(1))
                ),
            };
            let remedy = match machine.host.shares_ports() {
                true => {
                    format!("{spread}, or widen the range (net.ipv4.ip_local_port_range on Linux)")
                }
                false => "use fewer connections, or lower net.inet.ip.portrange.first".into(),
            };
            return Err(Problem::new(cause, remedy));
        }
    }
    Ok(())
}

/// Checks each batch against memory and system-wide limits. All rigs of a batch exist at once.
pub fn check_batches(testbed: &mut Testbed, batches: &[Vec<&Planned>]) -> Result<(), Problem> {
    batches.iter().try_for_each(|rigs| check_workers(testbed, rigs))?;
    let needs: Vec<BTreeMap<usize, Need>> =
        batches.iter().map(|rigs| needs(testbed, rigs)).collect();
    for (kernel_id, machine) in testbed.kernels() {
        let most = |field: fn(&Need) -> u64| {
            needs
                .iter()
                .filter_map(|needs| needs.get(&kernel_id))
                .copied()
                .max_by_key(field)
                .unwrap_or_default()
        };
        let resources = machine.resources()?;
        let subject = |need: Need| {
            format!("the {} that are open together", counted(need.connections, "connection"))
        };
        let (need, available) =
            (most(|need| need.bytes), resources.available_bytes.or(machine.host.memory_bytes));
        if let Some(available) =
            available.filter(|bytes| need.bytes as f64 > *bytes as f64 * MEMORY_SHARE)
        {
            let cause = format!(
                "{} need about {} of memory{}, the kernel's sockets included, and {} is available",
                subject(need),
                text::memory(need.bytes),
                on_host(machine),
                text::memory(available)
            );
            let more = if machine.host.guest.is_some() {
                "raise `guest_memory`"
            } else {
                "free some memory"
            };
            return Err(Problem::new(
                cause,
                format!(
                    "use fewer connections, or {more}; a point is open together with its baseline"
                ),
            ));
        }
        let need = most(|need| need.files);
        if let Some((setting, limit)) =
            resources.file_limits.iter().find(|(_, limit)| need.files + SPARE_DESCRIPTORS > **limit)
        {
            let cause = format!(
                "{} need {} descriptors{}, but {setting} is {}",
                subject(need),
                grouped(need.files),
                on_host(machine),
                grouped(*limit)
            );
            return Err(Problem::new(
                cause,
                format!("run `sudo sysctl {setting}={}`, or use fewer connections", 2 * need.files),
            ));
        }
    }
    Ok(())
}

/// Checks the descriptor limit of the process that starts a machine's workers, which holds three
/// pipes to each worker.
fn check_workers(testbed: &Testbed, rigs: &[&Planned]) -> Result<(), Problem> {
    let workers = |planned: &&Planned| {
        let Layout { servers, clients, .. } = Layout::on(testbed, planned);
        servers.into_iter().step_by(planned.cores_wanted() as usize).chain(clients)
    };
    let assignments: Vec<CoreAssignment> = rigs.iter().flat_map(workers).collect();
    for (index, machine) in testbed.machines.iter().enumerate() {
        let count =
            assignments.iter().filter(|assignment| assignment.machine == index).count() as u64;
        let (needed, hard) = (3 * count + SPARE_DESCRIPTORS, machine.host.limit("descriptors"));
        if needed > hard {
            let cause = format!(
                "starting {} takes {} descriptors, but the hard limit{} is {}",
                counted(count, "worker"),
                grouped(needed),
                on_host(machine),
                grouped(hard)
            );
            return Err(Problem::new(
                cause,
                format!(
                    "use fewer connections or workers, or {}",
                    raising(&machine.host.system, needed)
                ),
            ));
        }
    }
    Ok(())
}

fn needs(testbed: &Testbed, rigs: &[&Planned]) -> BTreeMap<usize, Need> {
    let connections = rigs.iter().map(|planned| u64::from(planned.point.connections())).sum();
    let mut needs: BTreeMap<usize, Need> = BTreeMap::new();
    for planned in rigs {
        let clients = Layout::on(testbed, planned).clients;
        let held = |number: usize| share::of(planned.point.connections(), clients.len(), number);
        let of_clients = clients.iter().enumerate().map(|(number, assignment)| {
            (assignment.kernel_id, Need::holding(planned, held(number), 1))
        });
        for (kernel_id, need) in of_clients.chain([(0, Need::of(planned)[0])]) {
            let total = needs.entry(kernel_id).or_insert(Need { connections, ..Need::default() });
            *total = total.and(need);
        }
    }
    needs
}

#[cfg(test)]
mod tests {
    use hotcold_experiment::parameter::{Point, Pool};
    use hotcold_model::catalogue::{Needs, ServerKind};
    use hotcold_model::choice::Hot;

    use super::*;

    #[test]
    fn hot_connections_that_reconnect_have_to_fit_a_bsds_accept_queue() {
        let sysctls = [("kern.ipc.somaxconn".to_owned(), "128".to_owned())].into();
        let macos = Host { system: "Darwin".into(), sysctls, ..Host::default() };
        let check = |host: &Host, hot: u32, requests_per_connection| {
            let (pool, hot) = (Pool::Connections(2000), Hot::Count(hot));
            let point = Point { pool, hot, requests_per_connection, ..Point::default() };
            let planned =
                Planned::new(point, ServerKind { built_in: true, ..ServerKind::default() });
            check_accept_queue(host, &planned)
        };
        let refusal = check(&macos, 300, Some(1)).unwrap_err();
        assert!(refusal.remedy.contains("kern.ipc.somaxconn=300"), "{refusal}");
        assert!(check(&macos, 128, Some(1)).is_ok() && check(&macos, 300, None).is_ok());
        assert!(check(&Host::default(), 300, Some(1)).is_ok());
    }

    #[test]
    fn a_thread_for_each_connection_has_to_fit_the_limit_of_a_process() {
        let limits = [("threads".to_owned(), 1500)].into();
        let freebsd = Host { system: "FreeBSD".into(), limits, ..Host::default() };
        let check = |host: &Host, threads: Threads, pool: u32, server_workers: u32| {
            let point = Point { pool: Pool::Connections(pool), server_workers, ..Point::default() };
            let needs = Needs { threads, ..Needs::LEAN };
            check_threads(host, &Planned::new(point, ServerKind { needs, ..ServerKind::default() }))
        };
        let refusal = check(&freebsd, Threads::ForEach, 2000, 1).unwrap_err();
        assert!(refusal.remedy.contains("kern.threads.max_threads_per_proc"), "{refusal}");
        assert!(check(&freebsd, Threads::ForAll, 1400, 1).is_err());
        assert!(check(&freebsd, Threads::ForEach, 1400, 1).is_ok());
        assert!(check(&freebsd, Threads::ForEach, 2000, 2).is_ok());
        assert!(check(&freebsd, Threads::Few, 2000, 1).is_ok());
        assert!(check(&Host::default(), Threads::ForEach, 2000, 1).is_ok());
    }
}
