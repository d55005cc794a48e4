//! The ledger of one load. Throughput counts the replies that arrive during a window. Every other
//! count covers the requests that began in the window, whenever they end.

use std::io;
use std::ops::Range;

use hotcold_model::wire::counters::Traffic;
use hotcold_model::wire::counts::{Failure, Tally, Usage};

use hotcold_model::wire::recovery::{Recovery, Storm};

use crate::layers::explanation;
use crate::schedule::Turn;
use crate::window::Window;

/// How a request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestEnd {
    /// A successful reply of this size.
    Completed(u64),
    Failed(Failure),
    TimedOut,
    Unfinished,
}

/// When the requests of a slot were due and were sent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ticket {
    pub due_ns: u64,
    pub sent_ns: u64,
    counted: bool,
}

impl Ticket {
    /// For a request that belongs to no load.
    pub fn uncounted(now_ns: u64) -> Self {
        Self { due_ns: now_ns, sent_ns: now_ns, counted: false }
    }
}

const NEVER: u64 = u64::MAX;

pub struct Ledger {
    tally: Tally,
    /// The tally that a discard goes back to.
    checkpoint: Option<Tally>,
    pub window: Window,
    served: Vec<bool>,
    timeout_ns: u64,
    /// The length of the windows of earlier slices.
    earlier_ns: u64,
    last_answer_ns: u64,
    /// When the first request since that answer was sent, once such a request has been lost.
    unanswered_since_ns: u64,
    last_success_ns: u64,
    /// When the first request was due that has failed since that success.
    failing_since_ns: u64,
    storm: Range<u64>,
}

impl Ledger {
    pub fn new(slots: usize, timeout_ns: u64) -> Self {
        Self {
            tally: Tally::default(),
            checkpoint: None,
            window: Window::default(),
            served: vec![false; slots],
            timeout_ns,
            earlier_ns: 0,
            last_answer_ns: 0,
            unanswered_since_ns: u64::MAX,
            last_success_ns: 0,
            failing_since_ns: NEVER,
            storm: NEVER..NEVER,
        }
    }

    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    pub fn last_success_ns(&self) -> u64 {
        self.last_success_ns
    }

    /// Counts the wait of a request that was due in the window, but could never be sent.
    pub fn note_unsent_wait(&mut self, due_ns: u64, now_ns: u64) {
        let (tally, waited_ns) = (&mut self.tally, now_ns.saturating_sub(due_ns));
        tally.latency.record(waited_ns);
        tally.latency_sum_ns += u128::from(waited_ns);
        tally.latency_max_ns = tally.latency_max_ns.max(waited_ns);
        self.note_outcome(due_ns, false, now_ns);
    }

    /// From now on, no silence is long enough to give the server up.
    pub fn outlast_outages(&mut self) {
        self.timeout_ns = NEVER / 2;
    }

    pub fn recovery(&mut self) -> &mut Recovery {
        self.tally.recovery.get_or_insert_default()
    }

    pub fn begin_storm(&mut self, now_ns: u64) {
        self.storm = now_ns..NEVER;
        self.recovery().storm.get_or_insert_default();
    }

    /// Returns the storm's counts, for the caller to complete.
    pub fn end_storm(&mut self, now_ns: u64) -> &mut Storm {
        self.storm.end = now_ns;
        self.recovery().storm.get_or_insert_default()
    }

    /// An outage lasts for as long as requests are due and none succeeds.
    #[inline(always)]
    fn note_outcome(&mut self, due_ns: u64, has_succeeded: bool, now_ns: u64) {
        let since_ns = self.failing_since_ns.min(due_ns).max(self.last_success_ns);
        if now_ns.saturating_sub(since_ns) > self.tally.longest_outage_ns {
            let span = self.window.span();
            let within_ns = now_ns.min(span.end).saturating_sub(since_ns.max(span.start));
            self.tally.longest_outage_ns = self.tally.longest_outage_ns.max(within_ns);
        }
        match has_succeeded {
            true => (self.last_success_ns, self.failing_since_ns) = (now_ns, NEVER),
            false => self.failing_since_ns = since_ns,
        }
    }

    /// Takes note of an attempt to open a cold connection again. Only with nothing hot does that say
    /// how long the server was away.
    pub fn end_opening(&mut self, ticket: &Ticket, is_back: bool, now_ns: u64) {
        self.tally.reconnects += u64::from(is_back && self.window.holds_reply(now_ns));
        if self.served.is_empty() {
            self.note_outcome(ticket.due_ns, is_back, now_ns);
        }
    }

    /// Whether the server has answered nothing at all for two timeouts.
    pub fn fell_silent(&self) -> bool {
        self.tally.fell_silent
    }

    /// Takes note that the client itself did not run for this long.
    #[cold]
    pub fn note_stall(&mut self, stall_ns: u64, now_ns: u64) {
        let span = self.window.span();
        if span.start < now_ns && now_ns - stall_ns < span.end {
            self.tally.longest_stall_ns = self.tally.longest_stall_ns.max(stall_ns);
        }
        // Requests that timed out meanwhile say nothing about the server.
        if stall_ns > self.timeout_ns / 2 {
            (self.last_answer_ns, self.unanswered_since_ns) = (now_ns, u64::MAX);
        }
    }

    #[cold]
    fn note_loss(&mut self, sent_ns: u64, now_ns: u64) {
        if sent_ns >= self.last_answer_ns {
            self.unanswered_since_ns = self.unanswered_since_ns.min(sent_ns);
        }
        let silence_ns = now_ns.saturating_sub(self.unanswered_since_ns);
        if silence_ns >= self.timeout_ns && self.window.span().contains(&self.unanswered_since_ns) {
            self.tally.longest_silence_ns = self.tally.longest_silence_ns.max(silence_ns);
        }
        // After the first timeout, new connections get their chance.
        if silence_ns >= 2 * self.timeout_ns {
            self.note_last_answer();
            self.tally.fell_silent = true;
        }
    }

    fn note_last_answer(&mut self) {
        if !self.tally.fell_silent {
            let span = self.window.span();
            let within_ns = self.last_answer_ns.min(span.end).saturating_sub(span.start);
            self.tally.answered_until_ns = self.earlier_ns + within_ns;
        }
    }

    pub fn set_checkpoint(&mut self) {
        self.checkpoint = Some(self.tally.clone());
    }

    /// Forgets the slices since the checkpoint, except for the time that they took.
    pub fn discard(&mut self) {
        if let Some(earlier) = self.checkpoint.take() {
            let Tally { settling_ns, discarded_ns, window_ns, .. } = self.tally;
            let discarded_ns = discarded_ns + window_ns - earlier.window_ns;
            self.earlier_ns = earlier.window_ns;
            self.tally = Tally { settling_ns, discarded_ns, ..earlier };
        }
    }

    pub fn settled_after(&mut self, settling_ns: u64) {
        self.tally.settling_ns += settling_ns;
    }

    /// Adds what the network stack carried between two readings.
    pub fn add_traffic(&mut self, before: Traffic, after: Traffic) {
        let (total, segments) =
            (self.tally.traffic.get_or_insert_default(), after.segments.since(before.segments));
        total.segments.sent += segments.sent;
        total.segments.received += segments.received;
        total.replies += after.replies - before.replies;
        total.wall_ns += after.wall_ns - before.wall_ns;
    }

    /// Adds the window to the totals. An interruption may have cut the window short.
    pub fn close(&mut self, now_ns: u64, usage: Usage) {
        self.window.cut_off(now_ns);
        self.tally.window_ns += self.window.span().end - self.window.span().start;
        self.tally.slices += 1;
        self.tally.usage = self.tally.usage + usage;
    }

    /// Whether every request that began in a window has ended.
    pub fn is_balanced(&self) -> bool {
        let Tally { sent, completed, failed, timed_out, unfinished, .. } = &self.tally;
        *sent == completed + failed.iter().sum::<u64>() + timed_out + unfinished
    }

    /// Ends a slice in which nothing is in flight any more.
    pub fn settle_up(&mut self, unsent: u64) {
        self.tally.unsent += unsent;
        self.note_last_answer();
        (self.earlier_ns, self.unanswered_since_ns) = (self.tally.window_ns, u64::MAX);
        (self.failing_since_ns, self.storm) = (NEVER, NEVER..NEVER);
        self.window = Window::default();
    }

    #[inline]
    pub fn begin(&mut self, turn: &Turn, requests: u32, connects: bool, now_ns: u64) -> Ticket {
        let counted = self.window.span().contains(&turn.due_ns);
        if counted {
            self.tally.sent += u64::from(requests);
            self.tally.reconnects += u64::from(connects);
            if let Some(lag_ns) = turn.lag_ns {
                self.tally.send_lag.record(lag_ns);
            }
        }
        Ticket { due_ns: turn.due_ns, sent_ns: now_ns, counted }
    }

    #[inline(always)]
    pub fn end(&mut self, slot: u32, ticket: &Ticket, outcome: RequestEnd, now_ns: u64) {
        let pauses = self.window.pauses;
        self.window.note_reply(ticket.sent_ns, now_ns);
        match outcome {
            RequestEnd::Completed(_) | RequestEnd::Failed(Failure::Status | Failure::Malformed) => {
                (self.last_answer_ns, self.unanswered_since_ns) = (now_ns, u64::MAX)
            }
            _ => {
                // A gap that ends without an answer is no pause: the server may never go on.
                self.window.pauses = pauses;
                self.note_loss(ticket.sent_ns, now_ns)
            }
        }
        self.note_outcome(ticket.due_ns, matches!(outcome, RequestEnd::Completed(_)), now_ns);
        let (tally, span) = (&mut self.tally, self.window.span());
        tally.in_flight_ns += now_ns.min(span.end).saturating_sub(ticket.sent_ns.max(span.start));
        if let RequestEnd::Completed(bytes) = outcome {
            let arrived_within = self.window.holds_reply(now_ns);
            self.served[slot as usize] |= arrived_within || ticket.counted;
            if arrived_within {
                tally.replies += 1;
                tally.reply_bytes += bytes;
            }
        }
        if !ticket.counted {
            return;
        }
        match outcome {
            RequestEnd::Completed(_) => tally.completed += 1,
            RequestEnd::TimedOut => tally.timed_out += 1,
            RequestEnd::Unfinished => tally.unfinished += 1,
            RequestEnd::Failed(cause) => return tally.failed[cause as usize] += 1,
        }
        // An abandoned request counts with its age. Leaving it out would improve the tail latency.
        let latency_ns = now_ns - ticket.due_ns;
        tally.latency.record(latency_ns);
        tally.latency_sum_ns += u128::from(latency_ns);
        tally.latency_max_ns = tally.latency_max_ns.max(latency_ns);
        if now_ns >= self.storm.start
            && ticket.due_ns <= self.storm.end
            && let Some(Recovery { storm: Some(storm), .. }) = &mut tally.recovery
        {
            storm.latency.record(latency_ns);
        }
    }

    /// Has the tally count heartbeats, and the copies of broadcasts.
    pub fn also_count(&mut self, heartbeats: bool, copies: bool) {
        self.tally.heartbeats = heartbeats.then(Default::default);
        self.tally.deliveries = copies.then_some(0);
    }

    /// Counts a bad frame on a hot connection that had no request in flight, as a request of its own.
    pub fn note_failure_between_requests(&mut self, cause: Failure, now_ns: u64) {
        let count = u64::from(self.window.span().contains(&now_ns));
        self.tally.sent += count;
        self.tally.failed[cause as usize] += count;
    }

    /// Counts a reply whose status overload cannot explain, once it has been counted as failed.
    pub fn note_rejection(&mut self, ticket: &Ticket) {
        self.tally.rejected += u64::from(ticket.counted);
    }

    /// Keeps the cause of the first failure that has one in words.
    #[cold]
    pub fn note_error(&mut self, error: &io::Error) {
        if self.tally.first_failure.is_none() {
            self.tally.first_failure = explanation(error).map(|problem| problem.cause.clone());
        }
    }

    pub fn note_copy(&mut self, now_ns: u64) {
        let is_within = self.window.holds_reply(now_ns);
        self.tally.deliveries.iter_mut().for_each(|count| *count += u64::from(is_within));
    }

    pub fn begin_heartbeat(&mut self, due_ns: u64, now_ns: u64) -> Ticket {
        let counted = self.window.span().contains(&due_ns);
        self.note_heartbeats_due(counted.into());
        Ticket { due_ns, sent_ns: now_ns, counted }
    }

    pub fn note_heartbeats_due(&mut self, count: u64) {
        self.tally.heartbeats.iter_mut().for_each(|beats| beats.due += count);
    }

    /// One that expects no answer has no latency, and says nothing about the server.
    pub fn end_heartbeat(
        &mut self,
        ticket: &Ticket,
        outcome: RequestEnd,
        is_one_way: bool,
        now_ns: u64,
    ) {
        let (RequestEnd::Completed(_), Some(beats)) = (outcome, &mut self.tally.heartbeats) else {
            return;
        };
        if self.served.is_empty() && !is_one_way {
            // With nothing hot, only heartbeats show until when the server answered.
            self.last_answer_ns = now_ns;
        }
        beats.replies += u64::from(self.window.holds_reply(now_ns));
        if ticket.counted {
            beats.answered += 1;
            beats.latency_sum_ns += if is_one_way { 0 } else { now_ns - ticket.due_ns };
        }
    }

    pub fn into_tally(self) -> Tally {
        Tally {
            starved: self.served.iter().filter(|served| !**served).count() as u64,
            ..self.tally
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_discarded_slice_leaves_only_its_length() {
        let mut ledger = Ledger::new(1, 800);
        for (opens_ns, latency_ns, is_kept) in [(0, 10, true), (100, 70, false), (200, 20, true)] {
            ledger.set_checkpoint();
            ledger.window.fix(opens_ns..opens_ns + 80);
            let turn = Turn { slot: 0, connection: 0, due_ns: opens_ns, lag_ns: None };
            let ticket = ledger.begin(&turn, 1, false, opens_ns);
            ledger.end(0, &ticket, RequestEnd::Completed(1), opens_ns + latency_ns);
            ledger.close(opens_ns + 80, Usage::default());
            ledger.settle_up(0);
            if !is_kept {
                ledger.discard();
            }
        }
        let tally = ledger.into_tally();
        assert_eq!((tally.window_ns, tally.discarded_ns, tally.slices), (160, 80, 2));
        assert_eq!(
            (tally.sent, tally.replies, tally.latency.count(), tally.latency_max_ns),
            (2, 2, 2, 20)
        );
    }

    #[test]
    fn throughput_follows_arrival_and_latency_follows_sending() {
        let mut ledger = Ledger::new(2, 800);
        ledger.window.fix(100..200);
        for (sent_ns, ended_ns, outcome) in [
            (50, 110, RequestEnd::Completed(10)),
            (150, 350, RequestEnd::Completed(10)),
            (160, 170, RequestEnd::Failed(Failure::Status)),
            (190, 990, RequestEnd::TimedOut),
            (200, 210, RequestEnd::Completed(10)),
        ] {
            let ticket = ledger.begin(
                &Turn { slot: 0, connection: 0, due_ns: sent_ns, lag_ns: None },
                1,
                false,
                sent_ns,
            );
            ledger.end(0, &ticket, outcome, ended_ns);
        }
        ledger.close(205, Usage::default());
        let tally = ledger.into_tally();
        assert_eq!(
            (tally.window_ns, tally.replies, tally.reply_bytes, tally.in_flight_ns),
            (100, 1, 10, 80)
        );
        assert_eq!(
            (tally.sent, tally.completed, tally.failed, tally.timed_out),
            (3, 1, [0, 0, 0, 1], 1)
        );
        assert_eq!((tally.latency_sum_ns, tally.latency_max_ns, tally.starved), (1000, 800, 1));
    }
}
