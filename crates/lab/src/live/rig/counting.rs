//! Context switches and TCP segments for each request.

use hotcold_model::Problem;
use hotcold_model::wire::counters::{ServerCounts, Traffic};
use hotcold_model::wire::message::{Answer, Order};
use hotcold_model::wire::server::Address;
use hotcold_testbed::unpack;

use super::Rig;

/// The totals of an idle rig.
pub struct Counts {
    servers: Vec<ServerCounts>,
    replies: u64,
}

impl Rig {
    /// Whether the load with this id has had a slice between two readings.
    pub fn is_counted(&self, id: usize) -> bool {
        self.accounts.get(&id).is_some_and(|account| account.counted_at.is_some())
    }

    /// Reads the totals. That can take an external server's core for many milliseconds.
    pub fn counts(&mut self) -> Result<Counts, Problem> {
        let servers = unpack_all!(self.servers.ask_all(|_| Order::Count), Counted(it) => it)?;
        Ok(Counts { servers, replies: self.replies()? })
    }

    /// The replies that hotcold's own clients have got so far.
    pub(super) fn replies(&mut self) -> Result<u64, Problem> {
        Ok(self.clients.sample()?.iter().map(|usage| usage.requests).sum())
    }

    /// Records what the load with this id has added to the totals since `before`.
    pub fn count_since(&mut self, id: usize, before: &Counts) -> Result<(), Problem> {
        let (after, is_loopback) = (self.counts()?, self.is_loopback());
        let account = self.accounts.entry(id).or_default();
        let requests = account.tool_requests.unwrap_or((after.replies - before.replies) as f64);
        let mut pairs = after.servers.iter().zip(&before.servers);
        let switches = pairs.clone().map(|(a, b)| a.switches?.since(b.switches?, requests));
        account.counters.switches = switches.sum::<Option<u64>>().map(|it| it as f64 / requests);
        // hotcold's own clients count segments themselves, and leave out the warm-up.
        let segments = pairs.next().filter(|_| account.tool_requests.is_some());
        account.counters.segments = segments.and_then(|(a, b)| {
            Some(a.segments?.since(b.segments?).both_ways(is_loopback?) as f64 / requests)
        });
        account.counted_at = Some(account.slices);
        Ok(())
    }

    /// The connects that were dropped in the rig's network namespace, if it has one of its own.
    pub fn own_overflows(&mut self) -> Result<Option<u64>, Problem> {
        if self.has_namespace { Ok(self.counts()?.servers[0].listen_overflows) } else { Ok(None) }
    }

    pub(super) fn is_tcp(&self) -> bool {
        matches!(self.pools[0].routes[0].to, Address::Tcp(_))
    }

    /// Whether all clients are on the server's machine, or none is. `None` if only some are.
    fn is_loopback(&self) -> Option<bool> {
        let mut are_local = self.clients.assignments.iter().map(|it| it.machine == 0);
        are_local.next().filter(|first| are_local.all(|it| it == *first))
    }

    /// The segments for each request, from what these clients saw.
    pub(super) fn segments(&self, seen: &[(usize, Traffic)]) -> Option<f64> {
        let machine = |client: usize| self.clients.assignments[client].machine;
        let seen = Vec::from_iter(seen.iter().map(|(client, it)| (machine(*client), *it)));
        Some(segments_per_request(&seen, self.is_loopback()?))
    }
}

/// Each client saw all segments of its machine, but only its own replies.
fn segments_per_request(seen: &[(usize, Traffic)], is_loopback: bool) -> f64 {
    let (mut segments, mut replies) = (0.0, 0.0);
    for (machine, traffic) in seen {
        let witnesses = seen.iter().filter(|(other, _)| other == machine).count() as f64;
        segments +=
            traffic.segments.both_ways(is_loopback) as f64 / traffic.wall_ns as f64 / witnesses;
        replies += traffic.replies as f64 / traffic.wall_ns as f64;
    }
    segments / replies
}

#[cfg(test)]
mod tests {
    use hotcold_model::wire::counters::Segments;

    use super::*;

    #[test]
    fn clients_that_share_a_machine_count_its_segments_once() {
        let saw = |each_way, replies| Traffic {
            segments: Segments { sent: each_way, received: each_way },
            replies,
            wall_ns: 1,
        };
        assert_eq!(segments_per_request(&[(0, saw(60, 10)), (0, saw(60, 20))], true), 2.0);
        let apart = [(1, saw(30, 10)), (1, saw(30, 20)), (2, saw(5, 5))];
        assert_eq!(segments_per_request(&apart, false), 2.0);
    }
}
