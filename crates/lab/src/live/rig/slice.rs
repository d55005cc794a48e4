//! A load of hotcold's own clients: settle, measure a window, drain.

use std::time::{Duration, Instant};

use hotcold_model::Problem;
use hotcold_model::wire::counts::Usage;
use hotcold_model::wire::load::{Load, Measured, Settled, Stopped, Window};
use hotcold_model::wire::message::{Answer, Order};
use hotcold_testbed::unpack;

use super::Rig;
use crate::live::worker_group::{Clock, WorkerGroup};

/// With several clients, a window is scheduled at least this far ahead.
const LEAST_NOTICE: Duration = Duration::from_millis(1);

impl Rig {
    /// A load, divided among the clients.
    pub fn parts(&self, load: &Load) -> Vec<Load> {
        (0..self.pools.len()).map(|client| load.part(self.pools.len(), client)).collect()
    }

    /// Starts each client's part of a load and lets it settle. Returns the longest exchange time of
    /// any client, and the pauses of the client that saw the most pause time.
    fn settle(&mut self, parts: &[Load]) -> Result<Settled, Problem> {
        self.set_spinning(true)?;
        let settled = self.clients.ask_all(|number| Order::Start(parts[number].clone()));
        let settled = unpack_all!(settled, Settled(it) => it)?;
        let pauses = settled.iter().map(|it| it.pauses).max_by_key(|pauses| pauses.total_ns);
        let exchange = settled.iter().filter_map(|it| it.exchange).max();
        Ok(Settled { exchange, pauses: pauses.unwrap_or_default() })
    }

    /// Runs a load without measuring it. Returns how long an exchange took, if the server answered.
    pub fn warm(&mut self, parts: &[Load]) -> Result<Option<Duration>, Problem> {
        self.under_load(parts, |_| Ok(()))
    }

    /// Like [`Self::warm`], and takes a step once the load has settled.
    pub(super) fn under_load(
        &mut self,
        parts: &[Load],
        step: impl FnOnce(&mut Self) -> Result<(), Problem>,
    ) -> Result<Option<Duration>, Problem> {
        if !self.is_sound() {
            return Ok(None);
        }
        let settled = self.settle(parts)?;
        step(self)?;
        let Stopped { has_timeouts, .. } = stop(&mut self.clients, &active(parts))?;
        self.set_spinning(false)?;
        if has_timeouts {
            self.await_recovery()?;
        }
        self.servers.sample().map(|_| settled.exchange)
    }

    /// Settles, measures the window that `choose` gives, and drains. Every client keeps its load on
    /// until all windows have closed. If it `may_cut`, Ctrl-C closes them early. Also returns how long a
    /// worker was kept from its core, unless requests timed out.
    pub fn slice(
        &mut self,
        parts: &[Load],
        may_cut: bool,
        choose: impl FnOnce(Settled) -> Result<Window, Problem>,
    ) -> Result<(Measured, Option<Duration>), Problem> {
        let active = active(parts);
        let clocks = if active.len() > 1 { self.clients.clocks()? } else { Vec::new() };
        let window = choose(self.settle(parts)?)?;
        self.clients.may_cut = may_cut;
        let (before, measured) =
            self.sample_then(|clients| measure(clients, &active, &clocks, window))?;
        let (after, stopped) = self.sample_then(|clients| stop(clients, &active))?;
        self.set_spinning(false)?;

        let used = Vec::from_iter(after.into_iter().zip(before).map(|(now, was)| now - was));
        let (account, stall) = (
            self.accounts.entry(parts[0].id).or_default(),
            preempted(&used).max(stopped.preempted),
        );
        account.charge(&used);
        (account.active, account.skew) = (active, account.skew + measured.late);
        (account.latest, account.slices) = ((used, measured.late), account.slices + 1);
        self.check_liveness(parts[0].id, stopped.has_timeouts, measured.fell_silent)?;
        Ok((
            measured,
            (!stopped.has_timeouts && !stopped.fell_silent && self.is_sound()).then_some(stall),
        ))
    }

    /// Takes back the latest slice of the load with this id.
    pub fn discard(&mut self, id: usize) -> Result<(), Problem> {
        let account = self.accounts.entry(id).or_default();
        let (used, skew) = std::mem::take(&mut account.latest);
        account.servers.iter_mut().zip(used).for_each(|(total, used)| *total = *total - used);
        account.counted_at.take_if(|at| *at == account.slices);
        (account.skew, account.slices) = (account.skew - skew, account.slices.saturating_sub(1));
        unpack_all!(self.clients.ask(&account.active, |_| Order::Discard(id)), Started => ())
            .map(drop)
    }

    /// Samples the servers while the load is on, and runs `step` on the clients.
    ///
    /// A single, local, built-in server with one thread answers between two requests. Its answer waits in the
    /// pipe until `step` is over, so the runner can sleep through the window. A supervisor or a
    /// relay would need the server's core to answer, so their answers are collected before `step`.
    fn sample_then<T>(
        &mut self,
        step: impl FnOnce(&mut WorkerGroup) -> Result<T, Problem>,
    ) -> Result<(Vec<Usage>, T), Problem> {
        self.servers.request_samples();
        let answers_in_window =
            self.planned.server.built_in && self.layout.servers.len() == 1 && !self.layout.is_far;
        let early = (!answers_in_window).then(|| self.servers.hear_samples()).transpose()?;
        let outcome = step(&mut self.clients)?;
        Ok((early.map_or_else(|| self.servers.hear_samples(), Ok)?, outcome))
    }
}

pub(super) fn preempted(servers: &[Usage]) -> Duration {
    Duration::from_nanos(servers.iter().map(|it| it.preempted_ns).max().unwrap_or(0))
}

pub(super) fn active(parts: &[Load]) -> Vec<usize> {
    (0..parts.len()).filter(|number| parts[*number].is_active()).collect()
}

fn stop(clients: &mut WorkerGroup, active: &[usize]) -> Result<Stopped, Problem> {
    unpack_all!(clients.ask(active, |_| Order::Stop), Stopped(it) => it)
        .map(|each| each.into_iter().fold(Stopped::default(), Stopped::worse))
}

/// Measures one window. In the result, `late` bounds the skew between the clients' windows.
///
/// Several clients are all told to open the window at the same moment, each in terms of its own
/// clock. To reach them in time, that moment lies ahead by twice the time that a round of messages
/// with all of them takes under this load.
fn measure(
    clients: &mut WorkerGroup,
    active: &[usize],
    clocks: &[Clock],
    window: Window,
) -> Result<Measured, Problem> {
    let began = Instant::now();
    if !clocks.is_empty() {
        clients.ask(active, |_| Order::Sample)?;
    }
    let opens = Instant::now() + began.elapsed() * 2 + LEAST_NOTICE;
    let window = |number: usize| Window {
        opens_ns: clocks.get(number).map(|clock| clock.at(opens)),
        ..window
    };
    let each = unpack_all!(clients.ask(active, |number| Order::Measure(window(number))), Measured(it) => it)?;
    let error = clocks.iter().map(|clock| clock.error).max().unwrap_or_default();
    Ok(Measured {
        length: each.iter().map(|it| it.length).max().unwrap_or_default(),
        late: each.iter().map(|it| it.late).max().unwrap_or_default() + error * 2,
        pauses: each.iter().map(|it| it.pauses).max_by_key(|it| it.total_ns).unwrap_or_default(),
        on_pauses: each.iter().all(|it| it.on_pauses),
        fell_silent: each.iter().any(|it| it.fell_silent),
    })
}
