//! Says why a pool could not be opened: what was seen, and only the remedies that fit it.

use std::io;

use hotcold_model::wire::counts::Failure;
use hotcold_model::{Problem, text};

use super::Client;
use super::verification::Verification;
use crate::driver::Loss;
use crate::layers::{Stage, explanation, is_reset};
use crate::ledger::RequestEnd;

/// The remedy if some connections were served, and others were not.
pub(super) const LIMITS: &str = "if the server limits the rate of new connections, set `connect_rate`; \
    if it limits their number, raise that limit or use fewer";

impl Client {
    pub(super) fn check_opened(&self, verification: Verification) -> Result<(), Problem> {
        let (address, answered) = (self.servers(), verification.answered);
        let Some(loss) = verification.first_loss.as_ref().filter(|_| answered < verification.asked)
        else {
            return self.check_kept_open(&verification);
        };
        let Problem { cause, remedy } = self.diagnose(loss, answered);
        let asked = text::counted(verification.asked, "connection");
        Err(match (answered, &loss.error) {
            (0, Some(error)) if is_unreachable(loss) => self.unreachable(error),
            (0, _) if self.pool.stack.was_asked_for_certificate() => Problem::new(
                format!(
                    "cannot use {address}: it asked for a client certificate, and then {cause}"
                ),
                "hotcold has no client certificate, so make that optional in the server",
            ),
            (0, Some(error)) if explanation(error).is_some() => {
                Problem::new(format!("cannot use {address}: {cause}"), remedy)
            }
            _ => {
                let answered = text::grouped(answered);
                let cause = format!("only {answered} of {asked} to {address} answered: {cause}");
                Problem::new(cause, remedy)
            }
        })
    }

    fn check_kept_open(&self, verification: &Verification) -> Result<(), Problem> {
        let address = self.servers();
        match &self.pool.report.refusal {
            _ if !self.spec.holds_cold || verification.closed_by_server == 0 => Ok(()),
            Some(refusal) => Err(Problem::new(
                format!("{address} closes connections after a reply, and {refusal}"),
                match verification.refused < verification.asked {
                    true => LIMITS,
                    false => "check the path, the headers, and whether this port wants TLS",
                },
            )),
            None => Err(Problem::new(
                format!("{address} closes connections after a reply, so none can stay cold"),
                "turn keep-alive on in the server, or make every connection hot",
            )),
        }
    }

    fn diagnose(&self, loss: &Loss, answered: u64) -> Problem {
        if let Some(known) = loss.error.as_ref().and_then(explanation) {
            let remedy = match loss.stage {
                _ if answered == 0 => known.remedy.clone(),
                Stage::Opening => {
                    format!("if each login needs its own name, put {{n}} in it; {LIMITS}")
                }
                _ => LIMITS.into(),
            };
            return Problem::new(&known.cause, remedy);
        }
        let (is_plain, is_websocket) = (self.spec.tls.is_none(), self.spec.speech.is_websocket());
        let (step, check) = match loss.stage {
            Stage::Handshake => (
                "the TLS handshake",
                "check `server_name`; if this is a plain port, use http:// or ws://",
            ),
            Stage::Upgrade if is_plain => (
                "the WebSocket upgrade",
                "check the path and the headers; if this port speaks TLS, use wss://",
            ),
            Stage::Upgrade => ("the WebSocket upgrade", "check the path and the headers"),
            Stage::Opening => ("the opening", "check the server's log"),
            Stage::Request if self.spec.speech.script().is_some() && self.pings => {
                ("the answer to a ping", "give the script a `heartbeat` that the server answers")
            }
            Stage::Request if is_websocket && self.pings => (
                "the answer to a ping",
                "`heartbeat` and a broadcast need a server that answers pings",
            ),
            Stage::Request if is_websocket => {
                ("the reply to a message, after an unanswered ping,", "check `message` and `reply`")
            }
            Stage::Request if is_plain => ("a reply", "if this port speaks TLS, use https://"),
            Stage::Request => ("a reply", "check the server's log"),
        };
        let remedy = if answered > 0 { LIMITS } else { check };
        match (loss.outcome, &loss.error) {
            (RequestEnd::Failed(Failure::Connect), Some(error)) if is_unreachable(loss) => {
                Problem::new(error.to_string(), remedy)
            }
            (RequestEnd::Failed(_), _) => Problem::new(
                format!("the server closed a connection before {step} was complete"),
                if answered == 0 && loss.stage == Stage::Request && is_websocket {
                    "check the server's log"
                } else {
                    remedy
                },
            ),
            _ => Problem::new(
                format!("{step} took over {}", text::duration(self.spec.timeout)),
                format!("raise `timeout` if the server is slow; {remedy}"),
            ),
        }
    }

    pub(super) fn unreachable(&self, error: &io::Error) -> Problem {
        let cause = format!("cannot connect to {}: {error}", self.servers());
        Problem::new(cause, "check that the server is listening there")
    }

    pub(super) fn servers(&self) -> String {
        let first = &self.spec.routes[0].to;
        let is_only = self.spec.routes.iter().all(|route| route.to == *first);
        format!("{first}{}", if is_only { "" } else { " and other ports" })
    }
}

/// Whether the connect itself failed. A reset shows that a server was there.
fn is_unreachable(loss: &Loss) -> bool {
    let is_of_system = |error: &io::Error| explanation(error).is_none() && !is_reset(error);
    loss.outcome == RequestEnd::Failed(Failure::Connect)
        && loss.error.as_ref().is_some_and(is_of_system)
}
