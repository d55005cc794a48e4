//! Notices children whose CPU time Linux discards, because their parent ignores SIGCHLD or has set
//! SA_NOCLDWAIT. /proc shows the first of these, but the second only by its traces.

use std::collections::{HashMap, HashSet};

use super::Discarded;
use super::table::Process;
use crate::host;

/// The cores' books and the processes' may differ by this share of the busy time, and by so much
/// more, because both count in ticks.
const BOOKS_SHARE: f64 = 0.05;
const BOOKS_SLACK_NS: f64 = 50e6;

/// Compares each reading of the process table with the one before.
#[derive(Default)]
pub(super) struct Audit {
    earlier: HashMap<i32, Process>,
    newest_pid: Option<u64>,
    /// The cores' busy time and the processes' CPU time, at the first reading.
    first_books: Option<(i64, i64)>,
    /// An upper bound on the children that were started, and never waited for.
    unwaited: u64,
    was_short: bool,
    pub discarded: Discarded,
}

impl Audit {
    /// Takes the server's `members`, and the `booked_ns` of all the machine's processes.
    pub(super) fn review(&mut self, members: &[Process], booked_ns: u64) {
        let newest_pid = super::newest_pid();
        let pids = newest_pid.zip(std::mem::replace(&mut self.newest_pid, newest_pid));
        let started = pids.map_or(0, |(new, old)| new.abs_diff(old));
        // A child that is waited for adds its page faults to its parent's count.
        let has_not_waited = |it: &&Process| {
            self.earlier.get(&it.pid).is_some_and(|was| was.child_faults == it.child_faults)
        };
        let unwaiting =
            HashSet::<_>::from_iter(members.iter().filter(has_not_waited).map(|it| it.pid));
        let alive = HashSet::<_>::from_iter(members.iter().map(|it| it.pid));
        let is_lost = |it: &&Process| {
            !alive.contains(&it.pid) && unwaiting.contains(&it.parent) && !super::exists(it.pid)
        };
        self.discarded.ended += self.earlier.values().filter(is_lost).count() as u64;

        // A fork write-protects the parent's pages, so it causes at least one fault there. That
        // tells the server's forks from those of other programs.
        let forks = |is_wanted: &dyn Fn(&Process) -> bool| {
            let faults = |it: &Process| {
                it.faults.saturating_sub(self.earlier.get(&it.pid).map_or(0, |was| was.faults))
            };
            started.min(members.iter().filter(|it| is_wanted(it)).map(faults).sum())
        };
        let (ignored, unwaited) =
            (forks(&|it| it.ignores_children), forks(&|it| unwaiting.contains(&it.pid)));
        self.discarded.started_at_most += ignored;
        self.unwaited += unwaited;
        // A process that exits during a reading can leave the books short once.
        let is_short = self.are_books_short(booked_ns);
        if std::mem::replace(&mut self.was_short, is_short) && is_short {
            self.discarded.started_at_most += std::mem::take(&mut self.unwaited);
        }
        self.earlier = members.iter().map(|it| (it.pid, it.clone())).collect();
    }

    /// Whether the cores have been busy for notably longer than all processes account for.
    fn are_books_short(&mut self, booked_ns: u64) -> bool {
        let activity = host::activity();
        let cores = activity.cores.iter().map(|(_, it)| it.idle_ns + it.interrupt_ns + it.steal_ns);
        let busy_ns: i64 = cores.map(|other_ns| activity.wall_ns as i64 - other_ns as i64).sum();
        let (first_busy_ns, first_booked_ns) =
            *self.first_books.get_or_insert((busy_ns, booked_ns as i64));
        let (busy_ns, booked_ns) =
            ((busy_ns - first_busy_ns) as f64, (booked_ns as i64 - first_booked_ns) as f64);
        busy_ns - booked_ns > busy_ns * BOOKS_SHARE + BOOKS_SLACK_NS
    }
}
