//! The loop that runs every load. It sends what the schedule says is due, reads the replies, and
//! records each result in the ledger.

pub mod arrivals;
mod broadcast;
mod heartbeat;
pub mod http;
mod reopening;
mod sending;

use std::collections::{HashMap, VecDeque};
use std::io;
use std::ops::Range;

use hotcold_model::wire::counts::{Failure, Tally};

use hotcold_sys::clock::now_ns;

use self::broadcast::Copies;
use crate::heartbeats::Heartbeats;
use crate::layers::Stage;
use crate::ledger::{Ledger, RequestEnd, Ticket};
use crate::pool::Pool;
use crate::reopening::Reopening;
use crate::schedule::{Schedule, Turn};
use hotcold_protocol::dialogue::Requests;
use hotcold_protocol::http::{Heads, Reader, Reply};

/// Exchanges that each hot slot completes before a window may open.
const SETTLING_EXCHANGES: u32 = 4;

/// The most reads for one event, so that an endless reply cannot starve other connections.
const READS_PER_EVENT: usize = 8;

/// A step of the event loop that ends this much later than expected counts as a stall.
const STALL_NS: u64 = 20_000_000;

/// The state of a load that lasts from one slice to the next.
pub struct Job {
    pub schedule: Schedule,
    pub ledger: Ledger,
    pub requests: Requests,
    pub heartbeats: Option<Heartbeats>,
    /// What a heartbeat sends.
    pub proof: Requests,
    /// What a cold connection that has been opened again has to answer.
    pub check: Requests,
    pub is_broadcast: bool,
    /// Whether each broadcast's message says which request it is.
    pub is_stamped: bool,
    pub heads: Heads,
    pub pipeline: u32,
    pub requests_per_connection: Option<u32>,
    /// How many requests each slot has sent since it last replaced a connection. With a count for
    /// each connection, rotation would spread the requests over the pool and delay every
    /// replacement.
    pub used: Vec<u32>,
}

impl Job {
    pub fn into_tally(self) -> Tally {
        let tally = self.ledger.into_tally();
        Tally { first_failure: self.heads.refusal.or(tally.first_failure), ..tally }
    }
}

/// An exchange that got no whole reply.
pub struct Loss {
    pub outcome: RequestEnd,
    /// The system's error or the protocol's, if there was one.
    pub error: Option<io::Error>,
    pub stage: Stage,
}

#[derive(Default)]
struct Slot {
    connection: Option<u32>,
    /// Requests without a reply yet.
    waiting: u32,
    unsent: Range<usize>,
    ticket: Ticket,
    reader: Reader,
    exchanges: u32,
    /// Whether the connection is new and no byte has been written to it yet.
    connecting: bool,
    /// Whether it was opened for these requests, and has answered none of them.
    is_new: bool,
    /// Whether the last of the requests asked the server to close.
    closing: bool,
}

/// A job under way: one slice, or one verification of the pool.
pub struct Driver {
    pub job: Job,
    /// The hot slots, then those for heartbeats, and last those that open cold connections again.
    slots: Vec<Slot>,
    hot: u32,
    /// The free slots for heartbeats.
    spare: Vec<u32>,
    first_opener: u32,
    /// The free ones among those last slots.
    openers: Vec<u32>,
    pub reopening: Option<Reopening>,
    /// The hot slots whose requests wait for the server to come back.
    retrying: VecDeque<u32>,
    /// The hot slots that are out of use until their connections are back, by connection.
    withheld: HashMap<u32, u32>,
    /// Under broadcast, one for each hot slot.
    copies: Vec<Copies>,
    timeout_ns: u64,
    /// Slots whose connect failed. They wait for the next tick, so that a dead server does not
    /// cause a busy loop.
    resting: Vec<u32>,
    /// Slots that found a local listener's queue full, and try again after each wait.
    queued: Vec<u32>,
    /// The slots whose requests go into the next batch, with their connections.
    batch: Vec<(u32, u32)>,
    pub in_flight: usize,
    pub unsettled: usize,
    pub exchanges: u64,
    /// How long the latest exchange took.
    pub latest_ns: u64,
    /// Exchanges in which the server announced a close that the client had not asked for.
    pub closed_by_server: u64,
    /// Whether a connect has failed or a request has timed out.
    pub server_unresponsive: bool,
    pub has_timeouts: bool,
    /// When the client last went on after a long stall of its own. Timeouts count from then, since
    /// the server is not to blame for the stall.
    resumed_ns: u64,
    pub first_loss: Option<Loss>,
}

impl Driver {
    pub fn start(
        mut job: Job,
        pool: &mut Pool,
        timeout_ns: u64,
        reopening: Option<Reopening>,
    ) -> Self {
        let hot = job.schedule.slots();
        let mut slots = Vec::from_iter((0..hot).map(|_| Slot::default()));
        if job.heartbeats.is_some() || reopening.is_some() {
            // A hot connection must not pass for a cold one, even before its first request.
            for (number, index) in (0..).zip(job.schedule.hot_connections()) {
                slots[number as usize].connection = Some(index);
                pool.connections[index as usize].slot = Some(number);
            }
        }
        if let Some(heartbeats) = &mut job.heartbeats {
            let spare = pool.connections.len().min(heartbeat::MAX_IN_FLIGHT);
            slots.resize_with(hot + spare, Slot::default);
            heartbeats.resume(pool.next_heartbeat, now_ns());
        }
        let first_opener = slots.len() as u32;
        slots.extend(
            pool.connections.iter().filter(|_| reopening.is_some()).map(|_| Slot::default()),
        );
        job.schedule.resume(now_ns());
        job.ledger.window.skip_silence(now_ns());
        Self {
            copies: vec![Copies::default(); if job.is_broadcast { hot } else { 0 }],
            job,
            spare: (hot as u32..first_opener).rev().collect(),
            first_opener,
            openers: (first_opener..slots.len() as u32).rev().collect(),
            reopening,
            retrying: VecDeque::new(),
            withheld: HashMap::new(),
            slots,
            hot: hot as u32,
            timeout_ns,
            resting: Vec::with_capacity(hot),
            queued: Vec::new(),
            batch: Vec::with_capacity(sending::BATCH),
            in_flight: 0,
            unsettled: hot,
            exchanges: 0,
            latest_ns: 0,
            closed_by_server: 0,
            server_unresponsive: false,
            has_timeouts: false,
            resumed_ns: 0,
            first_loss: None,
        }
    }

    /// Abandons the requests that are still in flight, and lets every connection go cold.
    pub fn finish(mut self, pool: &mut Pool) -> Job {
        for slot in 0..self.slots.len() as u32 {
            self.abandon(pool, slot, RequestEnd::Unfinished, None);
            if let Some(index) = self.slots[slot as usize].connection {
                pool.connections[index as usize].slot = None;
            }
        }
        let opened_ns = self.job.ledger.window.span().start;
        let (Job { schedule, ledger, .. }, now_ns) = (&mut self.job, now_ns());
        // Under `reconnect`, a request that was due in an outage counts with its whole wait.
        let unsent = schedule.discard_backlog(opened_ns, |due_ns| {
            if pool.dropped.is_some() {
                ledger.note_unsent_wait(due_ns, now_ns);
            }
        });
        if let Some(heartbeats) = &self.job.heartbeats {
            self.job.ledger.note_heartbeats_due(heartbeats.backlog(opened_ns));
            pool.next_heartbeat = heartbeats.next;
        }
        self.job.ledger.settle_up(unsent);
        self.job
    }

    pub fn is_drained(&self) -> bool {
        self.in_flight == 0 && self.job.schedule.is_spent() && self.next_heartbeat_ns().is_none()
    }

    /// Ends the slice. Only what was due before this moment may still be sent.
    pub fn stop_at(&mut self, until_ns: u64) {
        self.job.schedule.stop_at(until_ns);
        self.job.heartbeats.iter_mut().for_each(|it| it.stop_at(until_ns));
    }

    /// When the next request or heartbeat can be sent.
    #[inline]
    pub fn next_due_ns(&self) -> u64 {
        let dues =
            [self.job.schedule.next_due_ns(), self.next_heartbeat_ns(), self.next_reopening_ns()];
        dues.into_iter().flatten().min().unwrap_or(u64::MAX)
    }

    fn requests_of(&self, number: u32) -> &Requests {
        match number {
            _ if number < self.hot => &self.job.requests,
            _ if number < self.first_opener => &self.job.proof,
            _ => &self.job.check,
        }
    }

    /// Records a stall of the client if it is now much later than expected, and moves the
    /// expectation on.
    #[inline]
    pub fn expect(&mut self, expected_ns: &mut u64, now_ns: u64) {
        let late_ns = now_ns.saturating_sub(std::mem::replace(expected_ns, now_ns));
        if late_ns > STALL_NS {
            self.job.ledger.note_stall(late_ns, now_ns);
            if late_ns > self.timeout_ns / 2 {
                self.resumed_ns = now_ns;
            }
        }
    }

    /// Times out what is overdue, and wakes the resting slots.
    pub fn tick(&mut self, pool: &mut Pool, now_ns: u64) {
        for slot in self.resting.drain(..) {
            self.job.schedule.release(slot, now_ns, false);
        }
        self.tick_reopening(now_ns);
        let is_opening = self.first_opener as usize + self.openers.len() < self.slots.len();
        for slot in 0..if is_opening { self.slots.len() as u32 } else { self.first_opener } {
            let since_ns = self.slots[slot as usize].ticket.sent_ns.max(self.resumed_ns);
            if now_ns.saturating_sub(since_ns) >= self.timeout_of(slot) {
                self.abandon(pool, slot, RequestEnd::TimedOut, None);
            }
        }
    }

    #[inline(always)]
    fn timeout_of(&self, number: u32) -> u64 {
        match &self.reopening {
            Some(reopening) if number >= self.first_opener => reopening.attempt_ns,
            _ => self.timeout_ns,
        }
    }

    fn begin(&mut self, pool: &mut Pool, turn: &Turn, now_ns: u64) {
        let slot = &mut self.slots[turn.slot as usize];
        if let Some(previous) = slot.connection.replace(turn.connection) {
            pool.connections[previous as usize].slot = None;
        }
        let connection = &mut pool.connections[turn.connection as usize];
        connection.slot = Some(turn.slot);
        let used = &mut self.job.used[turn.slot as usize];
        let allowed = self.job.requests_per_connection.map(|limit| limit - *used);
        slot.waiting = allowed.map_or(self.job.pipeline, |allowed| allowed.min(self.job.pipeline));
        slot.closing = allowed == Some(slot.waiting);
        slot.unsent = self.job.requests.batch(slot.waiting, slot.closing);
        slot.connecting = connection.stream.is_none();
        slot.is_new = slot.connecting;
        slot.ticket = self.job.ledger.begin(turn, slot.waiting, slot.connecting, now_ns);
        *used = if slot.closing { 0 } else { used.wrapping_add(slot.waiting) };
        self.in_flight += 1;
    }

    #[inline(always)]
    fn answered(&mut self, pool: &mut Pool, number: u32, reply: Reply, now_ns: u64) {
        let timeout_ns = self.timeout_of(number);
        let slot = &mut self.slots[number as usize];
        let waited_ns = now_ns - slot.ticket.sent_ns.max(self.resumed_ns);
        let outcome = match reply.good {
            _ if waited_ns > timeout_ns => RequestEnd::TimedOut,
            true => RequestEnd::Completed(reply.bytes),
            false => RequestEnd::Failed(Failure::Status),
        };
        if number >= self.hot {
            return self.end_heartbeat(pool, number, outcome, !reply.last, now_ns);
        }
        self.job.ledger.end(number, &slot.ticket, outcome, now_ns);
        pool.good_replies += u64::from(reply.good);
        if let (Some(reopening), Some(index)) = (&mut self.reopening, slot.connection) {
            slot.is_new = false;
            reopening.answered(index, now_ns);
        }
        if reply.is_rejection && outcome != RequestEnd::TimedOut {
            self.job.ledger.note_rejection(&slot.ticket);
        }
        if self.job.requests.may_be_mistaken() {
            pool.longest_reply_ns = pool.longest_reply_ns.max(waited_ns);
        }
        self.closed_by_server += u64::from(reply.last && !slot.closing);
        slot.waiting -= 1;
        if slot.waiting == 0 {
            // A reply to a partly sent request leaves the connection unusable.
            let stays_open = !reply.last && !slot.closing && slot.unsent.is_empty();
            if let Some(index) = slot.connection.filter(|_| slot.closing) {
                pool.send_close(index);
            }
            self.end_exchange(pool, number, stays_open, now_ns);
            self.job.schedule.release(number, now_ns, stays_open);
        } else if reply.last {
            self.break_off(pool, number, None);
        }
    }

    /// Handles the loss of a slot's connection, with or without requests in flight.
    #[cold]
    fn break_off(&mut self, pool: &mut Pool, number: u32, error: Option<io::Error>) {
        let slot = &self.slots[number as usize];
        if let (0, Some(index)) = (slot.waiting, slot.connection) {
            pool.close(index);
            self.job.schedule.hold(number);
            return self.lose_hot(pool, number);
        }
        let cause = if slot.connecting { Failure::Connect } else { Failure::Closed };
        self.abandon(pool, number, RequestEnd::Failed(cause), error);
    }

    /// Ends the slot's requests, if it has any, without their replies.
    #[cold]
    fn abandon(
        &mut self,
        pool: &mut Pool,
        number: u32,
        outcome: RequestEnd,
        error: Option<io::Error>,
    ) {
        if self.slots[number as usize].waiting == 0
            || (number < self.hot && self.waits_for_server(pool, number, outcome))
        {
            return;
        }
        let slot = &mut self.slots[number as usize];
        let has_failed = outcome != RequestEnd::Unfinished;
        let complaint = slot.connection.filter(|_| has_failed).and_then(|index| {
            pool.complaint(index, outcome == RequestEnd::TimedOut, error.as_ref())
        });
        let error = complaint.map(io::Error::other).or(error);
        error.iter().for_each(|error| self.job.ledger.note_error(error));
        let now_ns = now_ns();
        if number >= self.hot {
            return self.end_heartbeat(pool, number, outcome, false, now_ns);
        }
        for _ in 0..std::mem::take(&mut slot.waiting) {
            self.job.ledger.end(number, &slot.ticket, outcome, now_ns);
        }
        slot.reader = Reader::default();
        self.server_unresponsive |=
            matches!(outcome, RequestEnd::TimedOut | RequestEnd::Failed(Failure::Connect));
        self.has_timeouts |= matches!(outcome, RequestEnd::TimedOut);
        let stage =
            slot.connection.map_or(Stage::Request, |it| pool.connections[it as usize].stage());
        self.first_loss.get_or_insert(Loss { outcome, error, stage });
        self.queued.retain(|queued| *queued != number);
        self.end_exchange(pool, number, false, now_ns);
        match outcome {
            RequestEnd::Failed(Failure::Connect) => self.resting.push(number),
            _ => self.job.schedule.release(number, now_ns, false),
        }
        if has_failed && outcome != RequestEnd::Failed(Failure::Malformed) {
            self.lose_hot(pool, number);
        }
    }

    fn end_exchange(&mut self, pool: &mut Pool, number: u32, stays_open: bool, now_ns: u64) {
        let slot = &mut self.slots[number as usize];
        slot.exchanges = slot.exchanges.saturating_add(1);
        self.unsettled -= usize::from(slot.exchanges == SETTLING_EXCHANGES);
        (self.exchanges, self.latest_ns) = (self.exchanges + 1, now_ns - slot.ticket.sent_ns);
        self.in_flight -= 1;
        if let Some(index) = slot.connection {
            pool.connections[index as usize].idle_since_ns = now_ns;
            if !stays_open {
                pool.close(index);
            }
        }
    }
}
