//! Verifies a pool: every connection has to answer one request.

use std::io::ErrorKind;

use hotcold_model::choice::Engine;
use hotcold_model::wire::counts::{Failure, PoolReport};
use hotcold_model::wire::server::Address;
use hotcold_model::{Context, Problem, text};
use hotcold_sys::batch;
use hotcold_sys::clock::now_ns;

use super::Client;
use crate::driver::Driver;
use crate::heartbeats::Heartbeats;
use crate::ledger::RequestEnd;
use crate::pool::Connection;
use crate::protocol::explanation;
use crate::schedule::Schedule;

/// The least pool that is verified in batches, whatever the engine of its loads.
const LEAST_BATCHED: u32 = 10_000;

#[derive(Default)]
pub(super) struct Verification {
    asked: u64,
    answered: u64,
    timed_out: u64,
    refused: u64,
    closed_by_server: u64,
    first_loss: Option<(RequestEnd, Option<std::io::Error>)>,
}

impl Client {
    /// Verifies the pool again, and says what became of it.
    pub fn verify(&mut self) -> Result<PoolReport, Problem> {
        self.choose_engine_for_chores();
        let verification = self.verify_each(|connection| !connection.lost)?;
        let report = self.pool.report;
        let silent = if self.spec.holds_cold && !self.interrupted {
            verification.asked - verification.answered
        } else {
            0
        };
        let (is_whole, has_answers) = (!self.interrupted, verification.answered > 0);
        Ok(PoolReport {
            verified: is_whole.then_some(verification.answered as u32),
            cold_lost: report.cold_lost + silent,
            is_silent: is_whole && verification.asked > 0 && !has_answers,
            is_partly_silent: is_whole && has_answers && verification.timed_out > 0,
            ..report
        })
    }

    /// Verifying is not measured, so a large pool takes the faster engine for it.
    pub(super) fn choose_engine_for_chores(&mut self) {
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
        let latency_ns = self.ask(&[index], 1, &mut Verification::default());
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
            .filter(|(_, each)| chosen(each))
            .map(|(index, _)| index)
            .collect();
        let mut verification =
            Verification { asked: indices.len() as u64, ..Verification::default() };
        // A slow server must not get more requests at once than it can answer in time. So the width
        // starts at the load's own, and doubles for as long as the replies leave room.
        let most = self.spec.width as usize;
        // A TLS handshake costs the server far more than a request of that load.
        let least = if self.spec.tls.is_some() { 1 } else { self.spec.least_width };
        let (mut width, mut left) = ((least as usize).clamp(1, most), &indices[..]);
        let (mut may_widen, mut earlier_ns) = (true, self.timeout_ns());
        while !left.is_empty() && !self.interrupted {
            let count = if may_widen && width < most { width.min(left.len()) } else { left.len() };
            let Some(longest_ns) = self.ask(&left[..count], width, &mut verification)? else {
                break;
            };
            // Replies that took no longer than at half the width are not queueing.
            let is_queueing = 2 * longest_ns > 3 * earlier_ns;
            may_widen = longest_ns < self.timeout_ns() / if is_queueing { 8 } else { 3 };
            width = if may_widen { most.min(2 * width) } else { width };
            (left, earlier_ns) = (&left[count..], longest_ns);
        }
        Ok(verification)
    }

    /// Asks these connections, `width` at a time. Returns the longest latency, unless the server
    /// is unresponsive.
    fn ask(
        &mut self,
        indices: &[u32],
        width: usize,
        verification: &mut Verification,
    ) -> Result<Option<u64>, Problem> {
        let mut job = self.proving_job(Schedule::sweep(indices.to_vec(), width));
        job.ledger.window.fix(0..u64::MAX);
        let period = self.spec.heartbeat.filter(|_| self.is_opening);
        job.heartbeats = period.map(|period| Heartbeats::new(period, self.spec.connections, 0.0));
        let timeout_ns = self.timeout_ns();
        self.running = Some(Driver::start(job, &mut self.pool, timeout_ns));
        self.run(u64::MAX, true, |driver| {
            driver.has_only_heartbeats_left() || driver.server_unresponsive
        })?;
        self.with_job(|job| job.heartbeats.iter_mut().for_each(|it| it.stop_at(now_ns())));
        self.run(u64::MAX, true, |driver| driver.is_drained() || driver.server_unresponsive)?;
        let mut driver = self.running.take().expect("it was just started");
        verification.first_loss = verification.first_loss.take().or(driver.first_loss.take());
        verification.closed_by_server += driver.closed_by_server;
        let is_responsive = !driver.server_unresponsive;
        let tally = driver.finish(&mut self.pool).ledger.into_tally();
        verification.timed_out += tally.timed_out;
        verification.refused += tally.failed[Failure::Status as usize];
        verification.answered += tally.completed + tally.failed[Failure::Status as usize];
        Ok(is_responsive.then_some(tally.latency_max_ns))
    }

    pub(super) fn check_opened(&self, verification: Verification) -> Result<(), Problem> {
        let (address, timeout) = (self.servers(), text::duration(self.spec.timeout));
        let wrong_port = match self.spec.tls {
            Some(_) => "if this is a plain port, use http:// or ws://",
            None => "if this port speaks TLS, use https:// or wss://",
        };
        if verification.answered == verification.asked {
            if self.spec.holds_cold && verification.closed_by_server.min(verification.refused) > 0 {
                let cause =
                    format!("{address} answers with a 4xx or 5xx, and closes the connection");
                return Err(Problem::new(
                    cause,
                    format!("check the path and headers; {wrong_port}"),
                ));
            }
            if self.spec.holds_cold && verification.closed_by_server > 0 {
                let cause =
                    format!("{address} closes connections after a reply, so none can stay cold");
                return Err(Problem::new(
                    cause,
                    "turn keep-alive on in the server, or make every connection hot",
                ));
            }
            return Ok(());
        }
        let too_many = "raise the server's limit on connections, or use fewer";
        let error = verification.first_loss.as_ref().and_then(|(_, error)| error.as_ref());
        let known = error.and_then(explanation).cloned();
        let is_explained = known.is_some();
        let (what, remedy): (String, &str) = match verification.first_loss {
            _ if let Some(problem) = &known => (problem.cause.clone(), &problem.remedy),
            Some((RequestEnd::Failed(Failure::Connect), Some(error)))
                if verification.answered == 0 && error.kind() != ErrorKind::ConnectionReset =>
            {
                return Err(error).cannot_with_remedy(
                    format!("connect to {address}"),
                    "check that the server is listening there",
                );
            }
            Some((RequestEnd::Failed(Failure::Malformed), _)) => {
                ("a reply was not valid HTTP/1.x".into(), "check that this is a plain HTTP server")
            }
            Some((RequestEnd::Failed(_), Some(error))) => (error.to_string(), too_many),
            Some((RequestEnd::Failed(_), None)) => {
                ("the server closed one before its reply was whole".into(), too_many)
            }
            _ => (
                format!("a reply took over {timeout}"),
                "check that the server has not hung; raise the timeout or its limit on connections, or use fewer",
            ),
        };
        let (answered, asked) =
            (text::grouped(verification.answered), text::counted(verification.asked, "connection"));
        Err(match verification.answered {
            0 if is_explained => Problem::new(format!("cannot use {address}: {what}"), remedy),
            count => Problem::new(
                format!("only {answered} of {asked} to {address} answered a request: {what}"),
                if count == 0 { format!("{remedy}; {wrong_port}") } else { remedy.into() },
            ),
        })
    }

    fn servers(&self) -> String {
        let first = &self.spec.routes[0].to;
        let is_only = self.spec.routes.iter().all(|route| route.to == *first);
        format!("{first}{}", if is_only { "" } else { " and other ports" })
    }
}
