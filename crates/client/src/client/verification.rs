//! Verifies a pool: every connection has to answer one request.

use hotcold_model::Problem;
use hotcold_model::choice::{Delivery, Engine};
use hotcold_model::wire::counts::{Failure, PoolReport};
use hotcold_model::wire::server::Address;
use hotcold_sys::batch;
use hotcold_sys::clock::now_ns;

use super::Client;
use crate::driver::{Driver, Loss};
use crate::heartbeats::Heartbeats;
use crate::layers::{Stage, explanation};
use crate::ledger::RequestEnd;
use crate::pool::Connection;
use crate::schedule::Schedule;

/// The least pool that is verified in batches, whatever the engine of its loads.
const LEAST_BATCHED: u32 = 10_000;

const RETRY_NS: u64 = 100_000_000;

#[derive(Default)]
pub(super) struct Verification {
    pub asked: u64,
    /// With a success or not.
    pub answered: u64,
    timed_out: u64,
    pub refused: u64,
    pub closed_by_server: u64,
    pub first_loss: Option<Loss>,
}

impl Client {
    /// Opens every connection. A WebSocket server that answers no ping gets its message instead,
    /// unless that would change the load: pings are the heartbeats, and a broadcast goes to all.
    pub(super) fn open_each(&mut self) -> Result<Verification, Problem> {
        let mut verification = self.verify_each(|_| true)?;
        // A database listens before it has started up, and turns clients away meanwhile.
        let may_be_starting = self.spec.is_server_new && self.spec.speech.script().is_some();
        let deadline_ns = now_ns() + self.timeout_ns();
        while may_be_starting
            && verification.answered == 0
            && now_ns() < deadline_ns
            && !self.interrupted
        {
            self.run(now_ns() + RETRY_NS, true, |_| false)?;
            self.pool.report.refusal = None;
            verification = self.verify_each(|_| true)?;
        }
        let is_ping_unanswered =
            |it: &Loss| (it.outcome, it.stage) == (RequestEnd::TimedOut, Stage::Request);
        let may_use_messages = self.spec.heartbeat.is_none()
            && self.spec.speech.messages().is_some_and(|it| it.delivery == Delivery::Echo);
        if !(may_use_messages
            && verification.answered == 0
            && verification.first_loss.as_ref().is_some_and(is_ping_unanswered))
        {
            return Ok(verification);
        }
        self.pings = false;
        self.verify_each(|_| true)
    }

    /// Verifies the pool again, and says what became of it.
    pub fn verify(&mut self) -> Result<PoolReport, Problem> {
        self.take_faster_engine();
        let verification = self.verify_each(|connection| !connection.lost)?;
        // If a push has passed for a reply, the true reply is still on its way.
        self.run(now_ns() + (2 * self.pool.longest_reply_ns).min(self.timeout_ns()), true, |_| {
            false
        })?;
        // With nothing but streams, only a new connection shows whether the server is still there.
        let has_only_streams = verification.asked == 0 && self.spec.speech.streams() > 0;
        let ignores_probe = has_only_streams && !self.probe()?;
        let report = self.pool.report.clone();
        let cold_cause =
            self.pool.cold_error.as_ref().and_then(explanation).map(|it| it.cause.clone());
        let verified = verification.answered - verification.refused + self.live_streams();
        let silent = if self.spec.holds_cold && !self.interrupted {
            verification.asked - verification.answered
        } else {
            0
        };
        let (is_whole, has_answers) = (!self.interrupted, verification.answered > 0);
        Ok(PoolReport {
            verified: is_whole.then_some(verified as u32),
            refusal: report.refusal.clone().or(cold_cause),
            pings: self.pings,
            cold_lost: report.cold_lost + silent,
            is_silent: is_whole && (ignores_probe || (verification.asked > 0 && !has_answers)),
            is_partly_silent: is_whole && has_answers && verification.timed_out > 0,
            ..report
        })
    }

    /// Verifying is not measured, so a large pool takes the faster engine for it.
    pub(super) fn take_faster_engine(&mut self) {
        let has_sockets = !matches!(self.spec.routes[0].to, Address::Pipe(_));
        let batches = has_sockets && self.spec.connections >= LEAST_BATCHED && batch::is_faster();
        if batches {
            // The poller does the same work, if there is no room for a ring after all.
            let _ = self.pool.use_engine(Engine::Uring);
        }
    }

    /// Whether the server responds to a request on a new connection, which is no part of the pool.
    pub fn probe(&mut self) -> Result<bool, Problem> {
        let index = self.pool.connections.len() as u32;
        self.pool.connections.push(Connection::default());
        let latency_ns = self.ask(
            Schedule::sweep(vec![index], 1, None),
            self.timeout_ns(),
            &mut Verification::default(),
        );
        self.pool.close(index);
        self.pool.connections.pop();
        Ok(latency_ns?.is_some())
    }

    /// Sends one request on each chosen connection. It stops at the first failed connect or
    /// timeout, because each of the remaining connections would take as long.
    pub(super) fn verify_each(
        &mut self,
        chosen: impl Fn(&Connection) -> bool,
    ) -> Result<Verification, Problem> {
        let indices: Vec<u32> = (0..)
            .zip(&self.pool.connections)
            .skip(self.spec.speech.streams() as usize)
            .filter(|(_, each)| chosen(each))
            .map(|(index, _)| index)
            .collect();
        let mut verification =
            Verification { asked: indices.len() as u64, ..Verification::default() };
        // A slow server must not get more requests at once than it can answer in time. So the width
        // starts at the load's own, and doubles for as long as the replies leave room.
        let most = self.spec.width as usize;
        // A TLS handshake or a login costs the server far more than a request of that load.
        let logs_in = self.spec.speech.script().is_some_and(|it| !it.open.is_empty());
        let least = if self.spec.tls.is_some() || logs_in { 1 } else { self.spec.least_width };
        let (mut width, mut left) = ((least as usize).clamp(1, most), &indices[..]);
        // Over HTTP, a limit on new connections is often one on their requests.
        let is_closed = |index: &u32| self.pool.connections[*index as usize].stream.is_none();
        let rate = self
            .spec
            .connect_rate
            .filter(|_| self.spec.speech.is_http() || indices.iter().any(is_closed));
        let (mut may_widen, mut earlier_ns) = (true, None);
        while !left.is_empty() && !self.interrupted {
            let count = if may_widen && width < most { width.min(left.len()) } else { left.len() };
            // Twice as many requests at once can each take twice as long.
            let timeout_ns = self.timeout_ns() + 2 * earlier_ns.unwrap_or(0);
            let sweep = Schedule::sweep(left[..count].to_vec(), width, rate);
            let Some(longest_ns) = self.ask(sweep, timeout_ns, &mut verification)? else {
                break;
            };
            // Replies that took no longer than at half the width are not queueing.
            let is_queueing = earlier_ns.is_some_and(|it| 2 * longest_ns > 3 * it);
            may_widen = !is_queueing || longest_ns < self.timeout_ns() / 8;
            width = if may_widen { most.min(2 * width) } else { width };
            (left, earlier_ns) = (&left[count..], Some(longest_ns));
        }
        Ok(verification)
    }

    /// Returns the longest latency, unless the server is unresponsive.
    fn ask(
        &mut self,
        sweep: Schedule,
        timeout_ns: u64,
        verification: &mut Verification,
    ) -> Result<Option<u64>, Problem> {
        let mut job = self.proving_job(sweep);
        job.ledger.window.fix(0..u64::MAX);
        let period = self.spec.heartbeat.filter(|_| self.is_opening);
        job.heartbeats = period.map(|period| Heartbeats::new(period, self.spec.connections, 0.0));
        self.running = Some(Driver::start(job, &mut self.pool, timeout_ns, None));
        self.run(u64::MAX, true, |driver| {
            driver.has_only_heartbeats_left() || driver.server_unresponsive
        })?;
        self.with_job(|job| job.heartbeats.iter_mut().for_each(|it| it.stop_at(now_ns())));
        self.run(u64::MAX, true, |driver| driver.is_drained() || driver.server_unresponsive)?;
        let mut driver = self.running.take().expect("it was just started");
        verification.first_loss = verification.first_loss.take().or(driver.first_loss.take());
        verification.closed_by_server += driver.closed_by_server;
        let is_responsive = !driver.server_unresponsive;
        let job = driver.finish(&mut self.pool);
        let refusal = job.heads.refusal.as_ref().map(|refusal| {
            match self.pool.stack.was_asked_for_certificate() {
                true => format!(
                    "{refusal}, after a request for a client certificate, which hotcold lacks"
                ),
                false => refusal.clone(),
            }
        });
        let (tally, report) = (job.into_tally(), &mut self.pool.report);
        // Only a script's complaint says why a connection did not answer.
        let refusal =
            refusal.or(tally.first_failure.clone().filter(|_| self.spec.speech.script().is_some()));
        verification.timed_out += tally.timed_out;
        verification.refused += tally.failed[Failure::Status as usize];
        verification.answered += tally.completed + tally.failed[Failure::Status as usize];
        report.refused = report.refused.max(verification.refused);
        report.refusal = report.refusal.take().or(refusal);
        Ok(is_responsive.then_some(tally.latency_max_ns))
    }
}
