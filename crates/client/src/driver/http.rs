//! Handles an event on an HTTP connection.

use std::io::{self, ErrorKind};

use hotcold_model::wire::counts::Failure;
use hotcold_model::{Context, Problem};
use hotcold_sys::clock::now_ns;

use super::{Driver, READS_PER_EVENT};
use crate::layers::Received;
use crate::ledger::RequestEnd;
use crate::pool::Pool;
use hotcold_protocol::http::not_http;

/// After a `hangup`, reading goes on past a short read, to reach the end of input.
#[inline]
pub fn ready(
    pool: &mut Pool,
    driver: Option<&mut Driver>,
    index: u32,
    hangup: bool,
    buffer: &mut [u8],
) -> Result<(), Problem> {
    if let Some((driver, number)) = driver.zip(pool.connections[index as usize].slot) {
        driver.write(pool, number)?;
        let is_drained =
            (0..READS_PER_EVENT).any(|_| driver.read_once(pool, number, index, hangup, buffer));
        if pool.connections[index as usize].has_layers() {
            // A handshake may just have ended.
            driver.write(pool, number)?;
        }
        return pool.watch_layers(index, is_drained).cannot("watch a connection");
    }
    match pool.receive(index, buffer) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => {}
        // TLS has messages of its own, such as session tickets.
        Ok(Received { count: 0, has_ended: false, is_full }) => {
            pool.watch_layers(index, !is_full && !hangup).cannot("watch a connection")?
        }
        // Input that nobody asked for leaves a connection unusable, as a close does.
        received => {
            let is_still_open = received.is_ok_and(|it| !it.has_ended) && !hangup;
            pool.report.cold_written_to += u64::from(is_still_open && pool.holds_cold);
            pool.drop_cold(index, now_ns())
        }
    }
    Ok(())
}

impl Driver {
    /// Returns whether the connection has no more input.
    #[inline]
    fn read_once(
        &mut self,
        pool: &mut Pool,
        number: u32,
        index: u32,
        hangup: bool,
        buffer: &mut [u8],
    ) -> bool {
        // After its heartbeat a connection is cold again, and the next event finds it so.
        let is_held = |pool: &Pool| pool.connections[index as usize].slot == Some(number);
        if !is_held(pool) {
            return false;
        }
        let received = match pool.receive(index, buffer) {
            Ok(received) => received,
            Err(error) if error.kind() == ErrorKind::WouldBlock => return true,
            Err(error) => {
                self.break_off(pool, number, Some(error));
                return true;
            }
        };
        let now_ns = now_ns();
        self.read(pool, number, &buffer[..received.count], now_ns);
        if !received.has_ended {
            return !received.is_full && !hangup;
        }
        match self.slots[number as usize].reader.end() {
            _ if !is_held(pool) => return false,
            Some(reply) => self.answered(pool, number, reply, now_ns),
            None => self.break_off(pool, number, None),
        }
        true
    }

    fn read(&mut self, pool: &mut Pool, number: u32, mut input: &[u8], now_ns: u64) {
        while !input.is_empty() {
            let slot = &mut self.slots[number as usize];
            if slot.waiting == 0 {
                return self.break_off(pool, number, None);
            }
            match slot.reader.read(&mut input, &mut self.job.heads) {
                Ok(None) => {}
                // Bytes beyond the last reply mean that its length was wrong.
                Ok(Some(reply)) if slot.waiting > 1 || input.is_empty() => {
                    self.answered(pool, number, reply, now_ns)
                }
                read => {
                    let problem = match read {
                        Ok(_) => {
                            Problem::new("the server sent more bytes than its reply announced", "")
                        }
                        Err(_) => not_http(input),
                    };
                    let error = io::Error::new(ErrorKind::InvalidData, problem);
                    return self.abandon(
                        pool,
                        number,
                        RequestEnd::Failed(Failure::Malformed),
                        Some(error),
                    );
                }
            }
        }
    }
}
