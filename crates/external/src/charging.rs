//! Tells the runner what an external server has used.

use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use hotcold_model::Problem;
use hotcold_model::wire::counters::ServerCounts;
use hotcold_model::wire::counts::Usage;
use hotcold_model::wire::message::{Answer, Order};
use hotcold_model::wire::server::Address;
use hotcold_sys::channel::{Control, unexpected};
use hotcold_sys::process_tree::{Discarded, gauge, names_of};
use hotcold_sys::switches::SwitchCounter;
use hotcold_sys::{clock, host};

/// The time between two calls of [`Charged::tidy`]. It is longer if that takes long.
const TIDYING: Duration = Duration::from_millis(100);
const REST_FOR_COST: u64 = 1000;

/// The processes that stand for a server.
pub trait Charged {
    fn pids(&mut self) -> Vec<u32>;

    /// Its CPU time so far, as quickly as can be.
    fn cpu_ns(&mut self) -> u64;

    /// Its totals so far. Fails if hotcold started it, and it has ended.
    fn sample(&mut self) -> Result<Answer, Problem>;

    /// Called now and then between orders.
    fn tidy(&mut self);
}

/// Answers orders until the runner is done.
pub fn follow_orders(control: &mut Control, server: &mut impl Charged) -> Result<(), Problem> {
    let mut switches = SwitchCounter::default();
    loop {
        let mut rest = TIDYING;
        while !control.is_ready(rest) {
            let began_ns = clock::cpu_ns();
            server.tidy();
            rest = TIDYING.max(Duration::from_nanos((clock::cpu_ns() - began_ns) * REST_FOR_COST));
        }
        let answer = match control.order()? {
            None => return Ok(()),
            Some(Order::Sample) => server.sample()?,
            Some(Order::Gauge) => Answer::Gauge(gauge(|| (server.cpu_ns(), server.pids()))),
            Some(Order::Processes) => Answer::Processes((server.pids(), names_of(&server.pids()))),
            Some(Order::Count) => Answer::Counted(ServerCounts {
                switches: switches.read(&server.pids()),
                segments: host::tcp_segments(),
                listen_overflows: host::listen_overflows(),
            }),
            Some(other) => return Err(unexpected(&other)),
        };
        control.answer(&answer)?;
    }
}

pub fn usage(cpu_ns: u64, discarded: Discarded) -> Usage {
    Usage {
        cpu_ns,
        wall_ns: clock::now_ns(),
        uncounted_exits: discarded.ended,
        uncounted_forks: discarded.started_at_most,
        supervisor_cpu_ns: clock::cpu_ns(),
        ..Usage::default()
    }
}

pub fn accepts(address: &Address) -> bool {
    match address {
        Address::Tcp(socket) => {
            TcpStream::connect_timeout(socket, Duration::from_millis(500)).is_ok()
        }
        Address::Unix(path) | Address::Pipe(path) => UnixStream::connect(path).is_ok(),
    }
}
