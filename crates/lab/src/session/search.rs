//! A trial that searches for the highest rate. Each probe is one slice.

use hotcold_analysis::search::Search;
use hotcold_measurement::{Counters, Measurement};
use hotcold_model::Problem;
use hotcold_model::wire::counts::Pauses;

use super::{Session, Spot};

impl Session<'_> {
    pub(super) fn search(&mut self, spot: Spot, mut search: Search) -> Result<Pauses, Problem> {
        while let Some(probe) = search.next_probe() {
            self.probes.insert(spot, probe);
            self.slice(spot, 1)?;
            search.record(self.collect(spot)?);
        }
        let found = search.finish().unwrap_or_default();
        // Any profile is taken at the rate that was found.
        self.probes.entry(spot).and_modify(|probe| probe.rate_per_s = found.offered_per_s);
        self.found.insert(spot, found);
        // A search overloads the server on purpose, so its pauses say nothing about its habits.
        Ok(Pauses::default())
    }
}

/// A search's result, with what became known of its rig afterwards.
pub(super) fn completed(found: Measurement, later: Measurement) -> Measurement {
    let Counters { processor, wakeups, .. } = later.counters;
    Measurement {
        pool: later.pool,
        profile: later.profile,
        server_bytes: later.server_bytes,
        counters: Counters { processor, wakeups, ..found.counters },
        ..found
    }
}
