//! Proves a pool: every connection has to answer one request.

use hotcold_model::wire::counts::{Failure, PoolReport};
use hotcold_model::{Context, Problem, text};

use super::Client;
use crate::driver::Driver;
use crate::ledger::RequestEnd;
use crate::pool::Connection;
use crate::schedule::Schedule;

#[derive(Default)]
pub(super) struct Proof {
    asked: u64,
    answered: u64,
    closed_by_server: u64,
    first_loss: Option<(RequestEnd, Option<std::io::Error>)>,
}

impl Client {
    /// Proves the pool again, and says what became of it.
    pub fn verify(&mut self) -> Result<PoolReport, Problem> {
        let proof = self.prove(|connection| !connection.lost)?;
        let report = self.pool.report;
        let silent =
            if self.spec.holds_cold && !self.called { proof.asked - proof.answered } else { 0 };
        Ok(PoolReport {
            verified: (!self.called).then_some(proof.answered as u32),
            cold_lost: report.cold_lost + silent,
            ..report
        })
    }

    /// Sends one request on each chosen connection. It stops at the first failed connect or
    /// timeout, because each of the remaining connections would take as long.
    pub(super) fn prove(&mut self, chosen: impl Fn(&Connection) -> bool) -> Result<Proof, Problem> {
        let indices: Vec<u32> = (0..)
            .zip(&self.pool.connections)
            .filter(|(_, each)| chosen(each))
            .map(|(index, _)| index)
            .collect();
        let mut proof = Proof { asked: indices.len() as u64, ..Proof::default() };
        if indices.is_empty() {
            return Ok(proof);
        }
        let mut job = self.job(Schedule::sweep(indices, self.spec.width as usize), 1);
        job.ledger.window.fix(0..u64::MAX);
        self.running = Some(Driver::start(job, self.timeout_ns()));
        self.run(u64::MAX, true, |driver| driver.is_drained() || driver.server_unresponsive)?;
        if let Some(mut driver) = self.running.take() {
            (proof.first_loss, proof.closed_by_server) =
                (driver.first_loss.take(), driver.closed_by_server);
            let tally = driver.finish(&mut self.pool).ledger.into_tally();
            proof.answered = tally.completed + tally.failed[Failure::Status as usize];
        }
        Ok(proof)
    }

    pub(super) fn check_opened(&self, proof: Proof) -> Result<(), Problem> {
        let (address, timeout) = (self.servers(), text::duration(self.spec.timeout));
        if proof.answered == proof.asked {
            if self.spec.holds_cold && proof.closed_by_server > 0 {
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
        let (what, remedy) = match proof.first_loss {
            Some((RequestEnd::Failed(Failure::Connect), Some(error))) if proof.answered == 0 => {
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
                "raise the timeout or the server's limit on connections, or use fewer",
            ),
        };
        let (answered, asked) =
            (text::grouped(proof.answered), text::counted(proof.asked, "connection"));
        Err(Problem::new(
            format!("only {answered} of {asked} to {address} answered a request: {what}"),
            remedy,
        ))
    }

    fn servers(&self) -> String {
        let first = &self.spec.routes[0].to;
        let is_only = self.spec.routes.iter().all(|route| route.to == *first);
        format!("{first}{}", if is_only { "" } else { " and other ports" })
    }
}
