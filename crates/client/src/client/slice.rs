//! One slice of a load: settle, measure a window, drain.

use std::time::Duration;

use hotcold_model::wire::counters::Traffic;
use hotcold_model::wire::counts::{Pauses, Tally, Usage};
use hotcold_model::wire::load::{
    COUNTED_REST, Load, Measured, PauseEdge, Settled, Stopped, Window,
};
use hotcold_model::wire::message::Answer;
use hotcold_model::wire::server::Address;
use hotcold_model::{Context, Problem};
use hotcold_sys::clock::now_ns;
use hotcold_sys::lock_step::Filler;
use mio::Events;

use super::Client;
use crate::driver::{Driver, Job};
use crate::reopening::Reopening;
use crate::steps::Steps;

/// Replies pile up while the client reads an order. The client gets this long to process them, so
/// that they do not count in a window that opened after they arrived.
const CATCH_UP_NS: u64 = 250_000;

impl Client {
    /// Begins a slice and lets it settle.
    pub fn start(&mut self, load: &Load) -> Result<Settled, Problem> {
        self.begin(load, true)
    }

    /// Makes a whole slice. Unless it `is_first`, it is discarded together with the one before.
    pub fn turn(
        &mut self,
        load: &Load,
        length: Duration,
        is_first: bool,
    ) -> Result<Stopped, Problem> {
        self.begin(load, is_first)?;
        self.measure(Window::of(length))?;
        self.stop()
    }

    /// Makes a whole slice in a counted guest. If it `fills` the guest's idle time, that counts as
    /// the client's spinning.
    pub fn rounds(
        &mut self,
        load: &Load,
        length: Duration,
        fills: bool,
    ) -> Result<Stopped, Problem> {
        // A window opens and closes between two waits, so one wait has to hold a whole round.
        self.events = Events::with_capacity(self.spec.connections as usize + 2);
        self.run(now_ns() + COUNTED_REST.as_nanos() as u64, true, |_| false)?;
        self.filler = fills.then(Filler::start).transpose().cannot("start a thread")?;
        let stopped = self.turn(load, length, true);
        self.filler = None;
        stopped
    }

    /// Takes back the latest slice of the load with this id.
    pub fn discard(&mut self, id: usize) {
        self.paused.get_mut(&id).into_iter().for_each(|job| job.ledger.discard());
    }

    fn begin(&mut self, load: &Load, is_first: bool) -> Result<Settled, Problem> {
        if load.hot < self.spec.connections {
            // Reopen hot connections that an earlier slice closed, because they may now have to be
            // cold.
            self.verify_each(|connection| connection.stream.is_none() && !connection.lost)?;
        }
        if !load.is_active() {
            return Ok(Settled::default());
        }
        self.pool.use_engine(load.engine)?;
        let mut job = self.paused.remove(&load.id).unwrap_or_else(|| self.job_for(load));
        if is_first {
            job.ledger.set_checkpoint();
        }
        let (started_ns, timeout_ns) = (now_ns(), self.timeout_ns());
        let reopening = (load.reconnects || load.storm.is_some()).then(|| {
            Reopening::new(self.pool.connections.len(), self.spec.connect_rate, timeout_ns)
        });
        self.pool.dropped = load.reconnects.then(|| self.pool.dropped.take().unwrap_or_default());
        self.running = Some(Driver::start(job, &mut self.pool, timeout_ns, reopening));
        (self.current, self.spins, self.storm) = (load.id, load.spins, load.storm);
        let exchange = self.settle(load, started_ns)?;
        self.traffic = is_first.then(|| self.read_traffic()).flatten();
        self.preempted_ns = self.preemption.of_this_thread();
        self.with_job(|job| job.ledger.settled_after(now_ns() - started_ns));
        Ok(Settled { exchange, pauses: self.pauses() })
    }

    /// Returns how long a hot slot takes for one exchange, if the server answers a closed loop.
    fn settle(&mut self, load: &Load, started_ns: u64) -> Result<Option<Duration>, Problem> {
        self.run(started_ns + load.warmup.as_nanos() as u64, true, |_| false)?;
        // Limit the wait, so that a stalled server is still measured and shows up in the counts.
        // An open loop that replaces connections first has to use up those that were open already.
        let reopened = if load.requests_per_connection.is_some() { load.hot.into() } else { 0 };
        self.run(now_ns() + self.timeout_ns(), true, |driver| {
            driver.unsettled == 0
                || (driver.job.schedule.is_timed() && driver.exchanges >= reopened)
        })?;
        let answers = |driver: &&mut Driver| {
            driver.exchanges > 0 && !driver.server_unresponsive && load.rate.is_none()
        };
        let Some(driver) = self.running.as_mut().filter(answers) else { return Ok(None) };
        let exchange = Duration::from_nanos(now_ns() - started_ns)
            .mul_f64(f64::from(load.hot) / driver.exchanges as f64);
        // Settling ends on a reply, so add a random delay. Otherwise, if the server answers in
        // bursts, the window would always open at the same phase of a burst. The delay is a
        // fraction of the latest exchange time. The mean would be too short, because the first
        // exchange met an idle server.
        let delay =
            Duration::from_nanos(driver.latest_ns).mul_f64(driver.job.schedule.random_share());
        self.run(now_ns() + delay.as_nanos() as u64, true, |_| false)?;
        Ok(Some(exchange))
    }

    /// Opens a window on the running load, and returns when it has closed.
    pub fn measure(&mut self, window: Window) -> Result<Measured, Problem> {
        let (ordered_ns, length_ns) = (now_ns(), window.length.as_nanos() as u64);
        let planned_ns = window.opens_ns.unwrap_or(ordered_ns + CATCH_UP_NS);
        let earliest_ns = planned_ns.max(ordered_ns);
        // A server that may go away cannot be counted on for the reply that ends a window.
        let goes_by_clock = |it: &Driver| it.job.schedule.is_timed() || it.reopening.is_some();
        let (before, on_pauses);
        if self.running.as_ref().is_some_and(goes_by_clock) {
            (before, on_pauses) = (self.measure_by_clock(earliest_ns, window)?, false);
        } else {
            let opened_on_pause = self.reach_edge(earliest_ns, window.pause)?;
            before = self.usage();
            self.begin_steps(window);
            let pause = window.pause.filter(|_| opened_on_pause);
            on_pauses = self.reach_edge(before.wall_ns + length_ns, pause)?;
        }
        let after = self.usage();
        self.with_job(|job| {
            job.ledger.settled_after(before.wall_ns - ordered_ns);
            job.ledger.close(after.wall_ns, after - before);
        });
        if let Some((mut steps, driver)) = self.steps.take().zip(self.running.as_ref())
            && !steps.is_sliver(driver.job.ledger.window.span().end)
        {
            let ledger = &driver.job.ledger;
            let last = steps.end(ledger, driver.open(&self.pool), ledger.window.span().end);
            (self.outlet)(&Answer::Step(last));
        }
        let late = Duration::from_nanos(earliest_ns - planned_ns);
        let fell_silent = self.running.as_ref().is_some_and(|it| it.job.ledger.fell_silent());
        let length = Duration::from_nanos(after.wall_ns - before.wall_ns);
        Ok(Measured { late, length, pauses: self.pauses(), on_pauses, fell_silent })
    }

    /// Begins the timeline of a window whose opening is known, if it has one.
    fn begin_steps(&mut self, window: Window) {
        self.steps = window.interval.zip(self.running.as_ref()).map(|(interval, driver)| {
            let opens_ns = driver.job.ledger.window.span().start;
            Steps::new(&driver.job.ledger, opens_ns, interval.as_nanos() as u64)
        });
    }

    /// Runs through the window of a load that goes by the clock. Returns the totals at its start.
    fn measure_by_clock(&mut self, mut opens_ns: u64, window: Window) -> Result<Usage, Problem> {
        let is_drained = |it: &Driver| it.in_flight == 0 && it.next_due_ns() > now_ns();
        let [length_ns, longest_ns] = [window.length, window.when_drained.unwrap_or(window.length)]
            .map(|it| it.as_nanos() as u64);
        if window.when_drained.is_some() {
            self.run(opens_ns, true, |_| false)?;
            self.run(opens_ns + length_ns, true, is_drained)?;
            opens_ns = now_ns();
        }
        let reopens = self.running.as_ref().is_some_and(|it| it.reopening.is_some());
        let latest_ns = if reopens { u64::MAX } else { opens_ns + longest_ns };
        self.with_job(|job| job.ledger.window.fix(opens_ns..latest_ns));
        self.begin_steps(window);
        self.run(opens_ns, true, |_| false)?;
        let before = self.usage();
        if reopens {
            return self.run_until_recovered(opens_ns..opens_ns + length_ns).map(|()| before);
        }
        self.run(before.wall_ns + length_ns, true, |it| it.job.ledger.fell_silent())?;
        self.run(opens_ns + longest_ns, true, |it| it.job.ledger.fell_silent() || is_drained(it))?;
        Ok(before)
    }

    /// Runs until the window opens or closes. That happens on the first reply from `earliest_ns` on
    /// that ends a `pause`. If no pause is given or none comes in time, any reply will do. Returns
    /// whether the reply ended a pause.
    fn reach_edge(&mut self, earliest_ns: u64, pause: Option<PauseEdge>) -> Result<bool, Problem> {
        let mut wait_for = |earliest_ns: u64, silence: Duration, deadline_ns: u64| {
            let silence_ns = silence.as_nanos() as u64;
            self.with_job(|job| job.ledger.window.await_edge(earliest_ns, silence_ns));
            self.run(deadline_ns, true, |Driver { job, .. }| {
                !job.ledger.window.awaits_edge() || job.ledger.fell_silent()
            })?;
            Ok(self.running.as_ref().is_some_and(|it| !it.job.ledger.window.awaits_edge()))
        };
        if let Some(PauseEdge { shortest, wait_limit }) = pause
            && wait_for(earliest_ns, shortest, earliest_ns + wait_limit.as_nanos() as u64)?
        {
            return Ok(true);
        }
        // No deadline is needed: every request ends within the timeout, answered or not.
        wait_for(earliest_ns, Duration::ZERO, u64::MAX).map(|_| false)
    }

    pub(super) fn pauses(&self) -> Pauses {
        self.running.as_ref().map(|driver| driver.job.ledger.window.pauses).unwrap_or_default()
    }

    /// Ends the slice. Requests that are in flight, or that were queued during the window, get the
    /// timeout to finish.
    pub fn stop(&mut self) -> Result<Stopped, Problem> {
        // Keep the load on until the window's last requests end, so that they see the same load.
        // Only a request that waits for its server never times out.
        let may_wait = self.pool.dropped.is_some();
        let deadline_ns = if may_wait { now_ns() + self.timeout_ns() } else { u64::MAX };
        self.run(deadline_ns, true, |driver| {
            let Job { ledger, schedule, .. } = &driver.job;
            ledger.is_balanced() || ledger.fell_silent() || schedule.is_timed()
        })?;
        // Reading takes time, by which an open loop's last requests would be late.
        if self.running.as_ref().is_some_and(|it| !it.job.schedule.is_timed()) {
            self.count_traffic();
        }
        let stopped_ns = now_ns();
        if let Some(driver) = &mut self.running {
            driver.stop_at(driver.job.ledger.window.span().end.min(stopped_ns));
        }
        self.run(stopped_ns + self.timeout_ns(), true, Driver::is_drained)?;
        self.count_traffic();
        self.spins = false;
        let Some(mut driver) = self.running.take() else { return Ok(Stopped::default()) };
        driver.tick(&mut self.pool, now_ns());
        let stopped = Stopped {
            has_timeouts: driver.has_timeouts || driver.in_flight > 0,
            fell_silent: driver.job.ledger.fell_silent(),
            preempted: Duration::from_nanos(self.preemption.of_this_thread() - self.preempted_ns),
        };
        self.paused.insert(self.current, driver.finish(&mut self.pool));
        Ok(stopped)
    }

    fn read_traffic(&self) -> Option<Traffic> {
        let is_tcp = matches!(self.spec.routes[0].to, Address::Tcp(_));
        let segments = is_tcp.then(hotcold_sys::host::tcp_segments)??;
        Some(Traffic { segments, replies: self.pool.good_replies, wall_ns: now_ns() })
    }

    /// Counts the traffic since the load settled, unless that has been done.
    fn count_traffic(&mut self) {
        if let Some(before) = self.traffic.take()
            && let Some(after) = self.read_traffic()
        {
            self.with_job(|job| job.ledger.add_traffic(before, after));
        }
    }

    /// Returns the totals over all slices of the load with this id, and forgets that load.
    pub fn report(&mut self, id: usize) -> Option<Tally> {
        self.paused.remove(&id).map(Job::into_tally)
    }
}
