//! What a run has learnt about its external servers.

use std::collections::{BTreeMap, BTreeSet};

use hotcold_analysis::manifest::Isolation;
use hotcold_experiment::plan::Planned;
use hotcold_model::wire::protocol::Negotiated;

/// The external servers that have been watched, and those that need isolating, by name.
#[derive(Clone, Default)]
pub struct Habits {
    /// Why each of those cannot simply take turns.
    pub isolated: BTreeMap<String, Isolation>,
    /// The servers that have been watched without load.
    pub watched: BTreeSet<String>,
    /// What those that were measured over TLS agreed on.
    pub tls: BTreeMap<String, Negotiated>,
    /// The names of each server's processes.
    pub processes: BTreeMap<String, Vec<String>>,
}

impl Habits {
    /// Whether the point is measured with no other rig up. Heartbeats cannot rest while other rigs
    /// have their turns, and the little that an idle pool costs would drown in their work.
    pub fn is_alone(&self, planned: &Planned) -> bool {
        planned.point.measures_cold()
            || self.isolated.get(&planned.server).is_some_and(|why| *why != Isolation::Suspended)
    }

    /// Records the findings, and returns whether any was new. Once a server has to be measured
    /// alone, no later finding changes that.
    pub fn learn(&mut self, findings: impl IntoIterator<Item = (String, Isolation)>) -> bool {
        let before = self.isolated.clone();
        for (server, why) in findings {
            if self.isolated.get(&server).is_none_or(|known| *known == Isolation::Suspended) {
                self.isolated.insert(server, why);
            }
        }
        self.isolated != before
    }
}
