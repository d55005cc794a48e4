//! Adds up what a rig's workers have counted of one load.

use hotcold_measurement::{Counters, Growth, Measurement};
use hotcold_model::Problem;
use hotcold_model::wire::counts::{Tally, Usage};
use hotcold_model::wire::message::{Answer, Order};
use hotcold_testbed::unpack;

use super::duet::within_turns;
use super::{Pool, Rig};
use crate::layout::cores;

impl Rig {
    /// Collects the measurement of the load with this id, and forgets that load. What became of
    /// the pool is known only after [`Self::verify`].
    pub fn measurement(&mut self, id: usize) -> Result<Measurement, Problem> {
        let mut account = self.accounts.remove(&id).unwrap_or_default();
        let (active, servers) = (&account.active, &mut account.servers[..]);
        let tallies =
            unpack_all!(self.clients.ask(active, |_| Order::Report(id)), Tally(tally) => *tally)?;
        let tally = (!tallies.is_empty()).then(|| Tally::together(&tallies));
        if let Some((replies, tally)) = account.duet_replies.zip(tally.as_ref()) {
            servers.iter_mut().for_each(|used| *used = within_turns(*used, replies, tally));
        }
        let traffic = active.iter().zip(&tallies).map(|(client, it)| Some((*client, it.traffic?)));
        let segments = (account.counters.segments.filter(|_| self.is_tcp()))
            .or_else(|| self.segments(&traffic.collect::<Option<Vec<_>>>()?));
        let loading = active.iter().map(|number| self.clients.assignments[*number]);
        let loading = Vec::from_iter(loading.chain(self.generator.assignments.iter().copied()));
        let used = Vec::from_iter(tallies.iter().map(|tally| tally.usage));
        self.hides_cpu_time |= servers.iter().any(Usage::is_incomplete);
        let is_counted = self.is_charged() && !self.hides_cpu_time;
        let is_running = self.planned.server.address.is_some();
        let Pool { opening, bytes_before, bytes_after, .. } = self.pool;
        let connections = self.pools.iter().map(|pool| pool.connections).sum();
        Ok(Measurement {
            window_skew: tally
                .as_ref()
                .filter(|_| active.len() > 1)
                .map(|it| account.skew / it.slices.max(1) as u32),
            tally,
            all_replies: self.replies()?,
            server: is_counted.then(|| Usage::together(servers)),
            is_server_placement_unknown: is_running,
            is_cut: self.is_cut(),
            count: account.count,
            server_bytes: account.server_bytes,
            server_growth: bytes_before.zip(bytes_after).map(|(before, after)| Growth {
                before,
                after,
                connections,
            }),
            counters: Counters {
                segments,
                switches: account.counters.switches.filter(|_| self.is_charged()),
                ..account.counters
            },
            pool: self.pool.report.clone(),
            opening: Some(opening),
            server_cores: cores(
                &self.servers.assignments,
                if is_counted && !is_running { servers } else { &[] },
            ),
            client_cores: self.layout.client_cores(&loading, &used),
            shared_core: self.layout.shares_core,
            oversubscribed: self.layout.oversubscribed,
            thread_requests: self.thread_requests(servers),
            reported: account.reported,
            tool_duration: account.tool_duration,
            profile: account.profile,
            yardsticks: account.yardsticks,
            timeline: account.timeline,
            ..Measurement::default()
        })
    }
}
