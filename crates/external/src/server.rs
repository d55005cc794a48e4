//! Starts a real server, a runtime or the user's own, and ends it with the worker.

use std::collections::BTreeSet;
use std::time::Duration;

use hotcold_model::wire::counts::Usage;
use hotcold_model::wire::load::SPARE_DESCRIPTORS;
use hotcold_model::wire::message::Answer;
use hotcold_model::wire::server::{Address, Listening, ServerSpec};
use hotcold_model::{Context, Problem, text};
use hotcold_sys::channel::Control;
use hotcold_sys::limits::reserve_descriptors;
use hotcold_sys::net::Listener;
use hotcold_sys::preemption::Preemption;
use hotcold_sys::process_tree::{ProcessTree, cpu_ns_by_thread, ended_cpu_ns, names_of};
use hotcold_sys::{affinity, clock, listeners, lock_step};

use crate::busiest::{Division, MAX_THREADS};
use crate::charging::{Charged, accepts, follow_orders, usage};
use crate::command::running_digests;
use crate::preparation::prepare;
use crate::scratch::Scratch;
use crate::watch::watch;

const START_LIMIT: Duration = Duration::from_secs(20);

struct Supervised<'a> {
    // The server has to end before its files are removed.
    tree: ProcessTree,
    scratch: Scratch,
    spec: &'a ServerSpec,
    /// How many cores it is pinned to.
    cores: u64,
    division: Division,
    preemption: Preemption,
}

/// Starts the server, and answers orders until the runner is done.
pub fn supervise(spec: &ServerSpec, control: &mut Control) -> Result<(), Problem> {
    reserve_descriptors(u64::from(spec.connections) + SPARE_DESCRIPTORS)?;
    control.end_on_signals()?;
    let (mut server, listening) = Supervised::start(spec, control)?;
    let address = &listening.addresses[0];
    server.await_listening(address, control)?;
    let pids = server.tree.pids();
    if let listeners::Owner::Others(strangers) = listeners::owner(address, &pids) {
        let name = &spec.backend.name;
        return Err(Problem::new(
            format!(
                "{name} did not start what listens on {address} ({strangers}), so that cannot be pinned or charged"
            ),
            "have the command run the server itself, or start the server yourself and give its `address`",
        ));
    }
    let files = running_digests(&spec.backend, address);
    control.answer(&Answer::Listening(Listening {
        processes: names_of(&pids),
        files,
        ..listening
    }))?;
    follow_orders(control, &mut server)
}

impl<'a> Supervised<'a> {
    fn start(spec: &'a ServerSpec, control: &mut Control) -> Result<(Self, Listening), Problem> {
        let scratch = Scratch::new()?;
        let address = match Address::free(spec, scratch.path()) {
            any_port @ Address::Tcp(_) => Listener::bind(&any_port)?.address().clone(),
            socket => socket,
        };
        let (mut command, listening) = prepare(spec, &scratch, address, control)?;
        // The server inherits all its cores, and the kernel places its threads on them.
        let pinned = &spec.behaviour.cores;
        let cores = BTreeSet::from_iter(pinned).len() as u64;
        (cores > 1).then(|| affinity::pin_to_all(pinned)).transpose().cannot("pin the server")?;
        let tree = lock_step::without_spinning(|| scratch.start(&mut command))
            .cannot("limit the server")??;
        (cores > 1).then(|| affinity::pin(pinned[0])).transpose().cannot("pin the supervisor")?;
        let division = Division::among(spec.behaviour.threads);
        Ok((
            Self { tree, scratch, spec, cores, division, preemption: Preemption::default() },
            listening,
        ))
    }

    fn await_listening(&mut self, address: &Address, control: &mut Control) -> Result<(), Problem> {
        let started = || self.check_alive().map(|()| accepts(address).then_some(())).transpose();
        watch(control, Duration::from_millis(5), START_LIMIT, started)?.unwrap_or_else(|| {
            let (name, limit) = (&self.spec.backend.name, text::duration(START_LIMIT));
            let cause = format!("{name} was not listening on {address} after {limit}");
            Err(self
                .scratch
                .failure(&cause, "check that it listens on the address that it is given"))
        })
    }

    fn check_alive(&mut self) -> Result<(), Problem> {
        let (Some(status), backend) = (self.tree.status(), &self.spec.backend) else {
            return Ok(());
        };
        let remedy = if status.success() {
            "a server has to stay in the foreground until it is told to stop"
        } else if lock_step::is_counted() && status.to_string().contains("SIGXCPU") {
            "it ran for two billion instructions without sleeping, and a server that spins cannot be counted"
        } else if backend.tls && backend.name.starts_with("lighttpd-") {
            "check that its TLS module is installed, on Debian lighttpd-mod-openssl"
        } else {
            "run its command by hand to see why"
        };
        Err(self.scratch.failure(&format!("{} ended ({status})", backend.name), remedy))
    }
}

impl Charged for Supervised<'_> {
    fn pids(&mut self) -> Vec<u32> {
        self.tree.pids()
    }

    fn cpu_ns(&mut self) -> u64 {
        self.tree.cpu_ns()
    }

    /// Reaps orphans, and trims the server's output.
    fn tidy(&mut self) {
        self.tree.status();
        self.scratch.trim_output();
    }

    fn sample(&mut self) -> Result<Answer, Problem> {
        self.check_alive()?;
        self.scratch.trim_output();
        let (cpu_ns, has_threads) = (self.tree.cpu_ns(), self.spec.behaviour.threads > 1);
        let pids = self.tree.pids();
        let preempted_ns = self.preemption.of(&pids, cpu_ns + clock::cpu_ns());
        let by_thread = match has_threads && self.cores != 1 {
            true => cpu_ns_by_thread(&pids, MAX_THREADS),
            false => Default::default(),
        };
        // The server cannot run on a core while this supervisor does, so leave that time out.
        let own_ns = clock::cpu_ns() + ended_cpu_ns() - self.tree.reaped_cpu_ns();
        let whole = usage(cpu_ns, self.tree.discarded());
        let wall_ns = whole.wall_ns.saturating_sub(own_ns.checked_div(self.cores).unwrap_or(0));
        Ok(match (Usage { wall_ns, preempted_ns, ..whole }, has_threads) {
            (whole, false) => Answer::Usage(whole),
            (whole, true) => Answer::Threads(self.division.divide(whole, by_thread)),
        })
    }
}
