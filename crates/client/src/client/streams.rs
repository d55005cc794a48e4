//! Opens the cold connections that wait in a reply: event streams and long polls.

use std::io::ErrorKind;
use std::ops::Range;

use hotcold_model::wire::message::Answer;
use hotcold_model::{Context, Problem, text};
use hotcold_sys::clock::now_ns;
use hotcold_sys::limits;

use super::Client;
use super::diagnosis::LIMITS;
use crate::layers::Stage;
use crate::pool::Connection;

const STEP_NS: u64 = 500_000;
/// Replies that have not begun by then are taken to be long polls.
const HEAD_NS: u64 = 20_000_000;

impl Client {
    /// A long poll gets no answer that could verify it. But a server accepts connections in order,
    /// so the answer on a later connection shows that it has accepted the earlier ones.
    pub(super) fn open_streams(&mut self) -> Result<(), Problem> {
        let (count, began_ns) = (self.spec.speech.streams(), now_ns());
        let width = if self.spec.tls.is_some() { self.spec.width.min(8) } else { self.spec.width };
        for first in (0..count).step_by(width as usize) {
            let group = first..count.min(first + width);
            for index in group.clone() {
                let due_ns =
                    self.spec.connect_rate.map_or(0.0, |rate| f64::from(index) * 1e9 / rate);
                self.run(began_ns + due_ns as u64, true, |_| false)?;
                self.connect_stream(index)?;
            }
            // A full accept queue drops a connection, which then arrives after later ones.
            let is_on_its_way =
                |it: &Connection| it.stage() == Stage::Handshake || it.has_undelivered();
            let has_no_head = |it: &Connection| it.stage() == Stage::Opening;
            let is_accepted = self.await_none(&group, is_on_its_way, self.timeout_ns())?
                && (self.await_none(&group, has_no_head, HEAD_NS)? || self.probe()?);
            if self.interrupted {
                break;
            }
            self.check_streams(first, is_accepted)?;
            (self.outlet)(&Answer::Working);
        }
        Ok(())
    }

    fn connect_stream(&mut self, index: u32) -> Result<(), Problem> {
        let deadline_ns = now_ns() + self.timeout_ns();
        while let Err(error) = self.pool.connect(index) {
            // The queue of a local listener is full.
            if error.kind() != ErrorKind::WouldBlock || now_ns() > deadline_ns {
                return Err(self.unreachable(&limits::blame_client(error)?));
            }
            self.run(now_ns() + STEP_NS, true, |_| false)?;
        }
        self.pool.watch_output(index, false).cannot("watch a connection")
    }

    /// Returns whether, within this time, none of these connections is waiting any more.
    fn await_none(
        &mut self,
        group: &Range<u32>,
        is_waiting: fn(&Connection) -> bool,
        limit_ns: u64,
    ) -> Result<bool, Problem> {
        let deadline_ns = now_ns() + limit_ns;
        while group.clone().any(|it| is_waiting(&self.pool.connections[it as usize])) {
            if now_ns() > deadline_ns || self.interrupted {
                return Ok(false);
            }
            self.run(now_ns() + STEP_NS, true, |_| false)?;
        }
        Ok(true)
    }

    fn check_streams(&self, held: u32, is_accepted: bool) -> Result<(), Problem> {
        let Problem { cause, remedy } = match &self.pool.cold_error {
            _ if is_accepted && self.pool.report.cold_lost == 0 => return Ok(()),
            Some(error) if error.kind() == ErrorKind::ConnectionRefused => {
                return Err(self.unreachable(error));
            }
            Some(error) if let Some(known) = crate::layers::explanation(error) => known.clone(),
            _ if self.pool.report.cold_lost > 0 => {
                Problem::new("the server closed a connection that waited for `cold_path`", LIMITS)
            }
            _ => Problem::new(
                format!(
                    "a new connection got no answer within {}",
                    text::duration(self.spec.timeout)
                ),
                "if each waiting request takes one of the server's threads, give it more threads; if its accept queue is short, set `connect_rate`",
            ),
        };
        let cause = format!(
            "{} held {}, and then {cause}",
            self.servers(),
            text::counted(held.into(), "stream")
        );
        Err(Problem::new(cause, remedy))
    }

    /// The streams that are still open.
    pub(super) fn live_streams(&self) -> u64 {
        let streams = &self.pool.connections[..self.spec.speech.streams() as usize];
        streams.iter().filter(|it| it.stream.is_some()).count() as u64
    }
}
