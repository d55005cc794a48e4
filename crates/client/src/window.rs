//! Decides when a window opens and closes, and finds the pauses between replies. It reads no clock.
//!
//! A closed loop's window opens and closes on a reply. Each pause is then wholly inside or wholly
//! outside the window, and the window holds a whole number of replies.

use std::ops::Range;

use hotcold_model::wire::counts::Pauses;

/// The shortest gap between replies that counts as a pause. Shorter gaps average out in any trial.
const SHORTEST_PAUSE_NS: u64 = 5_000_000;

/// A pause is at least this many times as long as the exchange before it. That excludes the gaps of
/// a server that answers in bursts, whose requests always take about as long as a gap.
const PAUSE_EXCHANGES: u64 = 4;

const NEVER: u64 = u64::MAX;

/// The reply that the window is waiting for.
#[derive(Clone, Copy)]
struct Edge {
    earliest_ns: u64,
    /// The minimum gap without replies before that reply.
    silence_ns: u64,
}

pub struct Window {
    span: Range<u64>,
    edge: Edge,
    last_reply_ns: u64,
    last_latency_ns: u64,
    pub pauses: Pauses,
}

impl Default for Window {
    fn default() -> Self {
        Self {
            span: NEVER..NEVER,
            edge: Edge { earliest_ns: NEVER, silence_ns: 0 },
            last_reply_ns: 0,
            last_latency_ns: NEVER,
            pauses: Pauses::default(),
        }
    }
}

impl Window {
    /// When the window opened and closed. A moment that has not come yet is `u64::MAX`.
    pub fn span(&self) -> &Range<u64> {
        &self.span
    }

    /// Sets both ends in advance, as an open loop and a verification need.
    pub fn fix(&mut self, span: Range<u64>) {
        self.span = span;
    }

    /// Makes the window open, or close if it is open, on the first reply from `earliest_ns` on that
    /// follows a gap of at least `silence_ns`.
    pub fn await_edge(&mut self, earliest_ns: u64, silence_ns: u64) {
        self.edge = Edge { earliest_ns, silence_ns };
    }

    pub fn awaits_edge(&self) -> bool {
        self.edge.earliest_ns != NEVER
    }

    /// Closes it now, unless it is closed already.
    pub fn cut_off(&mut self, now_ns: u64) {
        self.edge.earliest_ns = NEVER;
        self.span = self.span.start.min(now_ns)..self.span.end.min(now_ns);
    }

    /// Whether a reply at this moment counts. The one that opened the window does not.
    #[inline]
    pub fn holds_reply(&self, now_ns: u64) -> bool {
        self.span.start < now_ns && now_ns <= self.span.end
    }

    /// Ignores the time since the last reply, because the server did not cause that gap.
    pub fn skip_silence(&mut self, now_ns: u64) {
        self.last_reply_ns = now_ns;
    }

    /// Takes note that a request has ended, with or without its reply.
    #[inline]
    pub fn note_reply(&mut self, sent_ns: u64, now_ns: u64) {
        // An open loop may have had nothing in flight since the last reply.
        let gap_ns = now_ns.saturating_sub(self.last_reply_ns.max(sent_ns));
        if gap_ns >= SHORTEST_PAUSE_NS && gap_ns / PAUSE_EXCHANGES >= self.last_latency_ns {
            self.pauses = self.pauses + Pauses::of(gap_ns);
        }
        (self.last_reply_ns, self.last_latency_ns) = (now_ns, now_ns - sent_ns);
        if now_ns >= self.edge.earliest_ns && gap_ns >= self.edge.silence_ns {
            let end =
                if self.span.start == NEVER { &mut self.span.start } else { &mut self.span.end };
            (*end, self.edge.earliest_ns) = (now_ns, NEVER);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const MS: u64 = 1_000_000;

    /// Simulates one connection to a server that takes `each_ns`, and `pause_ns` more for every
    /// 100th request. Returns the window and the replies that it counted.
    fn measure(each_ns: u64, pause_ns: u64, plan: Range<u64>, silence_ns: u64) -> (Window, u64) {
        let (mut window, mut now_ns, mut replies) = (Window::default(), 0, 0);
        window.await_edge(plan.start, silence_ns);
        for request in 1.. {
            let sent_ns = now_ns;
            now_ns += each_ns + if request % 100 == 0 { pause_ns } else { 0 };
            window.note_reply(sent_ns, now_ns);
            replies += u64::from(window.holds_reply(now_ns));
            if window.span().end != NEVER {
                break;
            } else if !window.awaits_edge() {
                window.await_edge(now_ns + plan.end - plan.start, silence_ns);
            }
        }
        (window, replies)
    }

    #[test]
    fn a_pause_that_starts_in_the_window_is_charged_in_full() {
        let (window, replies) = measure(MS, 50 * MS, 90 * MS..100 * MS, 0);
        assert_eq!((window.span().clone(), replies), (90 * MS..150 * MS, 10));
        assert_eq!(window.pauses, Pauses::of(51 * MS));
    }

    #[test]
    fn the_gap_between_two_arrivals_is_no_pause() {
        let mut window = Window::default();
        [0, 80 * MS].into_iter().for_each(|sent_ns| window.note_reply(sent_ns, sent_ns + MS));
        assert_eq!(window.pauses, Pauses::default());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_steady_server_gets_its_exact_rate_however_short_the_window(
            each_ms in 1..500u64, opens_ms in 0..900u64, length_ms in 1..900u64,
        ) {
            let (window, replies) = measure(each_ms * MS, 0, opens_ms * MS..(opens_ms + length_ms) * MS, 0);
            prop_assert_eq!(window.span().end - window.span().start, replies * each_ms * MS);
            prop_assert_eq!(window.pauses.longest, None);
        }

        #[test]
        fn a_window_between_pauses_holds_whole_cycles(opens_ms in 0..900u64, length_ms in 1..900u64) {
            let (window, replies) = measure(MS, 50 * MS, opens_ms * MS..(opens_ms + length_ms) * MS, 25 * MS);
            prop_assert_eq!(window.span().end - window.span().start, replies * 3 * MS / 2);
        }
    }
}
