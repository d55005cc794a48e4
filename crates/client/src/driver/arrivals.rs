//! Handles an event on a WebSocket, a stream or a script's connection. Hot or cold, these can get
//! input at any time.

use std::io::{self, ErrorKind};

use hotcold_model::wire::counts::Failure;
use hotcold_model::{Context, Problem};

use hotcold_sys::clock::now_ns;

use super::{Driver, READS_PER_EVENT};
use crate::ledger::RequestEnd;
use crate::pool::Pool;
use hotcold_protocol::dialogue::Arrival;
use hotcold_protocol::http::Reply;

pub fn ready(
    pool: &mut Pool,
    mut driver: Option<&mut Driver>,
    index: u32,
    hangup: bool,
    buffer: &mut [u8],
) -> Result<(), Problem> {
    let mut is_drained = Ok(false);
    for _ in 0..READS_PER_EVENT {
        is_drained = read_once(pool, driver.as_deref_mut(), index, hangup, buffer);
        if !matches!(is_drained, Ok(false)) {
            break;
        }
    }
    let holder = driver.zip(pool.connections[index as usize].slot);
    match (is_drained, holder) {
        (Ok(is_drained), holder) => {
            // The opening may just have ended.
            holder.map_or(Ok(()), |(driver, number)| driver.write(pool, number))?;
            pool.watch_layers(index, is_drained).cannot("watch a connection")?
        }
        (Err(error), Some((driver, number))) => driver.fail(pool, number, error),
        (Err(error), None) => {
            let is_malformed = error.as_ref().is_some_and(|it| it.kind() == ErrorKind::InvalidData);
            pool.report.cold_malformed += u64::from(is_malformed && pool.holds_cold);
            pool.cold_error = pool.cold_error.take().or(error.filter(|_| pool.holds_cold));
            pool.drop_cold(index, now_ns())
        }
    }
    Ok(())
}

/// Returns whether the connection has no more input. It fails without an error at the end of input.
fn read_once(
    pool: &mut Pool,
    mut driver: Option<&mut Driver>,
    index: u32,
    hangup: bool,
    buffer: &mut [u8],
) -> Result<bool, Option<io::Error>> {
    let received = match pool.receive(index, buffer) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(true),
        received => received?,
    };
    let (mut input, now_ns) = (&buffer[..received.count], now_ns());
    while let Some(arrival) = pool.read_arrival(index, &mut input, now_ns)? {
        let pushes = match arrival {
            _ if driver.as_mut().is_some_and(|it| it.take(pool, index, arrival, now_ns)) => 0,
            Arrival::Pong => 0,
            Arrival::Pushes(count) => count,
            Arrival::Reply(_, stamp) => {
                // A stamp ties a copy to its request, so a late one passes for nothing.
                pool.report.stray_replies += u64::from(stamp.is_none());
                1
            }
        };
        pool.report.pushed.iter_mut().for_each(|count| *count += pushes);
    }
    // The last reply of a connection that was to be replaced has closed it.
    match pool.connections[index as usize].stream {
        Some(_) if received.has_ended => Err(None),
        Some(_) => Ok(!received.is_full && !hangup),
        None => Ok(true),
    }
}

impl Driver {
    /// Returns whether a request was waiting for this.
    fn take(&mut self, pool: &mut Pool, index: u32, arrival: Arrival, now_ns: u64) -> bool {
        let reply = |bytes| Reply { good: true, bytes, ..Reply::default() };
        let is_waiting = |number: &u32| {
            let slot = &self.slots[*number as usize];
            slot.waiting > 0 && slot.unsent.is_empty()
        };
        let number = pool.connections[index as usize].slot.filter(is_waiting);
        let wants_pong = number.map(|it| self.requests_of(it).are_pings());
        match (arrival, number.zip(wants_pong)) {
            (Arrival::Reply(bytes, stamp), _) if !self.copies.is_empty() => {
                return self.take_copy(pool, index, (reply(bytes), stamp), now_ns);
            }
            (Arrival::Reply(bytes, _), Some((number, false))) => {
                self.answered(pool, number, reply(bytes), now_ns)
            }
            (Arrival::Pong, Some((number, true))) => self.answered(pool, number, reply(0), now_ns),
            _ => return false,
        }
        true
    }

    fn fail(&mut self, pool: &mut Pool, number: u32, error: Option<io::Error>) {
        let slot = &self.slots[number as usize];
        let cause = match error.as_ref().map(io::Error::kind) {
            Some(ErrorKind::InvalidData) if !slot.connecting => Failure::Malformed,
            Some(ErrorKind::ConnectionAborted) if !slot.connecting => Failure::Closed,
            _ => return self.break_off(pool, number, error),
        };
        if slot.waiting > 0 {
            return self.abandon(pool, number, RequestEnd::Failed(cause), error);
        }
        error.iter().for_each(|error| self.job.ledger.note_error(error));
        self.job.ledger.note_failure_between_requests(cause, now_ns());
        self.break_off(pool, number, error)
    }
}
