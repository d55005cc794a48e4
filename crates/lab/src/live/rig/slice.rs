//! A load of hotcold's own clients: settle, measure a window, drain.

use std::time::{Duration, Instant};

use hotcold_measurement::timeline::Step;
use hotcold_model::Problem;
use hotcold_model::wire::counts::Usage;
use hotcold_model::wire::load::{Load, Measured, Settled, Stopped, Window};
use hotcold_model::wire::message::{Answer, Order};
use hotcold_model::wire::timeline::StepCounts;
use hotcold_testbed::unpack;

use super::Rig;
use super::timeline::Recorder;
use crate::live::worker_group::{Clock, WorkerGroup};

/// With several clients, a window is scheduled at least this far ahead.
const LEAST_NOTICE: Duration = Duration::from_millis(1);

/// A window that is open.
pub struct Underway {
    id: usize,
    active: Vec<usize>,
    /// The servers' totals at its start, unless they still wait in the pipe.
    before: Option<Vec<Usage>>,
    /// The uncertainty of the clients' clocks.
    error: Duration,
    /// What each active client has seen, once its window has closed.
    measured: Vec<Option<Measured>>,
    /// Each one's latest step.
    latest: Vec<StepCounts>,
    recorder: Option<Recorder>,
    opened: Instant,
    window: Window,
}

impl Underway {
    /// About when the step that is under way will end.
    pub fn next_step(&self) -> Instant {
        let passed = Duration::from_nanos(self.latest.first().map_or(0, |it| it.end_ns));
        self.opened
            + self.window.length.min(passed + self.window.interval.unwrap_or(self.window.length))
    }
}

impl Rig {
    /// A load, divided among the clients.
    pub fn parts(&self, load: &Load) -> Vec<Load> {
        (0..self.pools.len()).map(|client| load.part(self.pools.len(), client)).collect()
    }

    /// Starts each client's part of a load and lets it settle. Returns the longest exchange time of
    /// any client, and the pauses of the client that saw the most pause time.
    pub fn settle(&mut self, parts: &[Load]) -> Result<Settled, Problem> {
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

    /// Settles, measures the window that `choose` gives, and drains. If it `may_cut`, Ctrl-C closes the
    /// window early. `report` hears of each step of a timeline.
    pub fn slice(
        &mut self,
        parts: &[Load],
        (may_cut, report): (bool, &mut dyn FnMut(&Step)),
        choose: impl FnOnce(Settled) -> Result<Window, Problem>,
    ) -> Result<(Measured, Option<Duration>), Problem> {
        let clocks = self.clocks(parts)?;
        let window = choose(self.settle(parts)?)?;
        let mut underway = self.open_window(parts, &clocks, window)?;
        self.clients.may_cut = may_cut;
        while self.hear_step(&mut underway, report)? {}
        self.close_window(underway)
    }

    /// The clients' clocks, if several have to agree on a window. Read them before the load starts.
    pub fn clocks(&mut self, parts: &[Load]) -> Result<Vec<Clock>, Problem> {
        if active(parts).len() > 1 { self.clients.clocks() } else { Ok(Vec::new()) }
    }

    /// Several clients are all told to open the window at the same moment, each in terms of its own
    /// clock. To reach them in time, that moment lies ahead by twice the time that a round of messages
    /// with all of them takes under this load.
    pub fn open_window(
        &mut self,
        parts: &[Load],
        clocks: &[Clock],
        window: Window,
    ) -> Result<Underway, Problem> {
        let active = active(parts);
        let recorder =
            window.interval.map(|_| self.recorder(&active, window.length)).transpose()?;
        let before = self.request_samples(recorder.is_some())?;
        let began = Instant::now();
        if !clocks.is_empty() {
            self.clients.ask(&active, |_| Order::Sample)?;
        }
        let opens = Instant::now() + began.elapsed() * 2 + LEAST_NOTICE;
        for number in &active {
            let opens_ns = clocks.get(*number).map(|clock| clock.at(opens));
            self.clients.workers[*number].tell(&Order::Measure(Window { opens_ns, ..window }));
        }
        let error = clocks.iter().map(|clock| clock.error).max().unwrap_or_default();
        let (measured, latest) =
            (vec![None; active.len()], vec![StepCounts::default(); active.len()]);
        Ok(Underway {
            id: parts[0].id,
            active,
            before,
            error,
            measured,
            latest,
            recorder,
            opened: opens,
            window,
        })
    }

    /// Waits for the end of the next step. Returns false once every client's window has closed.
    pub fn hear_step(
        &mut self,
        underway: &mut Underway,
        report: &mut dyn FnMut(&Step),
    ) -> Result<bool, Problem> {
        let Underway { active, measured, latest, recorder, .. } = underway;
        for ((number, measured), latest) in active.iter().zip(&mut *measured).zip(&mut *latest) {
            match measured.is_none().then(|| self.clients.hear(*number)).transpose()? {
                Some(Answer::Step(counts)) => *latest = counts,
                Some(other) => *measured = Some(unpack!(Ok(other), Measured(it) => it)?),
                None => {}
            }
        }
        // Once one client's window has closed, the others' steps are only a part of the whole.
        if let Some(recorder) = recorder.as_mut().filter(|_| measured.iter().all(Option::is_none)) {
            report(&self.record(recorder, latest)?);
        }
        Ok(measured.iter().any(Option::is_none))
    }

    /// Every client has kept its load on until now. In the result, `late` bounds the skew between their
    /// windows. Also returns how long a worker was kept from its core, unless requests timed out.
    pub fn close_window(
        &mut self,
        underway: Underway,
    ) -> Result<(Measured, Option<Duration>), Problem> {
        let Underway { id, active, before, error, measured, recorder, .. } = underway;
        let each = Vec::from_iter(measured.into_iter().flatten());
        let measured = Measured {
            length: each.iter().map(|it| it.length).max().unwrap_or_default(),
            late: each.iter().map(|it| it.late).max().unwrap_or_default() + error * 2,
            pauses: each
                .iter()
                .map(|it| it.pauses)
                .max_by_key(|it| it.total_ns)
                .unwrap_or_default(),
            on_pauses: each.iter().all(|it| it.on_pauses),
            fell_silent: each.iter().any(|it| it.fell_silent),
        };
        self.clients.finish_cut()?;
        let before = before.map_or_else(|| self.servers.hear_samples(), Ok)?;
        let after = self.request_samples(false)?;
        let stopped = stop(&mut self.clients, &active)?;
        let after = after.map_or_else(|| self.servers.hear_samples(), Ok)?;
        self.set_spinning(false)?;

        let used = Vec::from_iter(after.into_iter().zip(before).map(|(now, was)| now - was));
        let (account, stall) =
            (self.accounts.entry(id).or_default(), preempted(&used).max(stopped.preempted));
        account.charge(&used);
        (account.active, account.skew) = (active, account.skew + measured.late);
        (account.latest, account.slices) = ((used, measured.late), account.slices + 1);
        account.timeline = recorder.map(|it| it.steps).unwrap_or_default();
        self.check_liveness(id, stopped.has_timeouts, measured.fell_silent)?;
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

    /// Samples the servers while the load is on. Returns their answers, unless those are left in the pipe.
    ///
    /// A single, local, built-in server with one thread answers between two requests. Its answer can wait, so
    /// that the runner sleeps through the window. A supervisor or a relay would need the server's core
    /// to answer, so their answers are collected `at_once`.
    fn request_samples(&mut self, at_once: bool) -> Result<Option<Vec<Usage>>, Problem> {
        self.servers.request_samples();
        let can_wait =
            self.planned.server.built_in && self.layout.servers.len() == 1 && !self.layout.is_far;
        (at_once || !can_wait).then(|| self.servers.hear_samples()).transpose()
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
