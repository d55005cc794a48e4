//! Charges a running server's processes, and those that take their place when it restarts.

use std::time::{Duration, Instant};

use hotcold_model::wire::server::Address;
use hotcold_sys::listeners;
use hotcold_sys::process_tree::{Discarded, Family, has_ended};

/// Finding a socket's owners reads every process's descriptors, so it is not done more often for a
/// server that seems to be whole.
const BETWEEN_SEARCHES: Duration = Duration::from_secs(1);

pub struct Succession {
    family: Family,
    address: Address,
    /// Whoever listened before now is no successor.
    earlier_owners: Vec<u32>,
    searched: Instant,
    /// Whether the processes listened themselves. Behind a proxy, its new workers are not theirs.
    has_listened: bool,
    /// Whether a process has ended, and none has been found in its place.
    is_vacant: bool,
    /// How many samples have found it so.
    vacant_samples: u64,
    /// The processes at the latest reading, and all CPU time up to then.
    members: Vec<u32>,
    total_ns: u64,
    /// What that total has beyond the present family's own clocks.
    carried_ns: i64,
}

impl Succession {
    pub fn new(pids: &[u32], address: &Address, earlier_owners: Vec<u32>) -> Self {
        let mut family = Family::of(pids);
        Self {
            has_listened: family.pids().iter().any(|pid| earlier_owners.contains(pid)),
            vacant_samples: 0,
            family,
            address: address.clone(),
            earlier_owners,
            searched: Instant::now(),
            is_vacant: false,
            members: Vec::new(),
            total_ns: 0,
            carried_ns: 0,
        }
    }

    pub fn pids(&mut self) -> Vec<u32> {
        self.family.pids()
    }

    /// A server that has left no successor counts as one whose CPU time is incomplete.
    pub fn discarded(&mut self) -> Discarded {
        self.vacant_samples += u64::from(self.is_vacant);
        let Discarded { ended, started_at_most } = self.family.discarded();
        Discarded { ended: ended + self.vacant_samples, started_at_most }
    }

    /// All CPU time so far. A new process may serve while the old one still drains. It is only looked
    /// for `at_leisure`, and then counts from its start.
    pub fn cpu_ns(&mut self, at_leisure: bool) -> u64 {
        self.read();
        let living = Vec::from_iter(self.family.heads.iter().copied().filter(|it| !has_ended(*it)));
        let has_lost = living.len() < self.family.heads.len();
        self.is_vacant |= has_lost;
        let is_due = self.is_vacant || (at_leisure && self.searched.elapsed() > BETWEEN_SEARCHES);
        if is_due && self.has_listened {
            let (mut new, kept) = (listeners::owners(&self.address), Family::of(&living).pids());
            let is_served = new.iter().any(|pid| kept.contains(pid));
            new.retain(|pid| !self.earlier_owners.contains(pid) && !kept.contains(pid));
            (self.searched, self.is_vacant) =
                (Instant::now(), self.is_vacant && new.is_empty() && !is_served);
            if has_lost || !new.is_empty() {
                self.hand_over(&[living, new].concat());
            }
        }
        self.total_ns
    }

    /// What a process has used since the latest reading is lost when it ends.
    fn read(&mut self) {
        if let Ok(own_ns) = self.family.cpu_ns() {
            self.total_ns = self.total_ns.max(own_ns.saturating_add_signed(self.carried_ns));
            self.members = self.family.pids();
        }
    }

    fn hand_over(&mut self, heads: &[u32]) {
        self.family = Family::of(heads);
        let counted =
            Vec::from_iter(self.family.pids().into_iter().filter(|it| self.members.contains(it)));
        self.carried_ns = self.total_ns as i64 - Family::of(&counted).cpu_ns().unwrap_or(0) as i64;
        self.read();
    }
}
