//! Picks the cause that an explanation opens with.

use std::collections::BTreeMap;

use hotcold_model::wire::call_tree::{Function, Space};

use super::{Explanation, Row};
use crate::explain::attribution::{Call, call_of};
use crate::explain::subsystem::Subsystem;

/// How many functions are named after a cause that is wider than one function.
const LEADERS: usize = 3;

/// The share from which one thing stands for the whole.
const MOSTLY: f64 = 0.75;

/// Where the time went.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place<'a> {
    /// Into one function.
    Function(&'a Function),
    /// Into one subsystem.
    Subsystem(Subsystem),
    /// Into one system call.
    Call(&'a str),
}

/// The largest change that stands out.
#[derive(Clone, Debug)]
pub struct Cause<'a> {
    /// Where it is, and how large.
    pub row: Row<Place<'a>>,
    /// Whether it makes up at least half of the change, and is not mostly cancelled by others.
    pub is_most: bool,
    /// The system call that most of it lies in, unless the place is that call.
    pub call: Option<&'a str>,
    /// The function that mostly calls the place, if that is a function.
    pub caller: Option<&'a Function>,
    /// The functions in it that changed most, unless the place is a function.
    pub leaders: Vec<&'a Function>,
}

impl<'a> Place<'a> {
    fn holds(self, chain: &[&'a Function]) -> bool {
        match self {
            Self::Function(function) => chain.last() == Some(&function),
            Self::Subsystem(subsystem) => Subsystem::of(chain) == subsystem,
            Self::Call(name) => call_of(chain).0 == Call::Named(name),
        }
    }
}

impl<'a> Explanation<'a> {
    /// The narrowest place that makes up half of the change, or else the one that changed most.
    pub(crate) fn find_cause(&self) -> Option<Cause<'a>> {
        let places = self.places();
        let largest = places.iter().map(Row::change).max_by(|a, b| a.abs().total_cmp(&b.abs()))?;
        let whole = if self.total.stands_out() { self.total.change() } else { largest };
        let share = |row: &&Row<Place<'a>>| row.change() / whole;
        // One of several functions in a scan says less than the scan.
        let is_minor = |row: &&Row<Place<'a>>| {
            let Place::Function(function) = row.of else { return false };
            let home = self.mostly(usize::from(row.change() > 0.0), row.of, Subsystem::of);
            let home = places.iter().find(|it| Some(it.of) == home.map(Place::Subsystem));
            function.space == Space::Kernel
                && home.is_some_and(|it| share(row) < share(&it) * MOSTLY)
        };
        let half = places.iter().find(|row| share(row) >= 0.5 && !is_minor(row));
        let most = places.iter().max_by(|a, b| share(a).total_cmp(&share(b)));
        let row = *half.or(most.filter(|row| share(row) > 0.0))?;
        let (place, side) = (row.of, usize::from(row.change() > 0.0));

        let call = self.mostly(side, place, |chain| call_of(chain).0);
        let leaders = self.functions.iter().filter(|it| {
            let is_within =
                || self.mostly(side, Place::Function(it.of), |chain| place.holds(chain));
            it.stands_out() && it.change() * row.change() > 0.0 && is_within() == Some(true)
        });
        let leaders = leaders.map(|it| it.of).filter(|it| it.space != Space::SystemCall);
        let is_function = matches!(place, Place::Function(_));
        let caller = self.mostly(side, place, |chain| chain.iter().copied().nth_back(1)).flatten();
        Some(Cause {
            row,
            is_most: half.is_some_and(|it| share(&it) <= 2.0),
            call: match (place, call) {
                (Place::Function(_) | Place::Subsystem(_), Some(Call::Named(name))) => Some(name),
                _ => None,
            },
            caller: caller.filter(|it| is_function && it.space != Space::SystemCall),
            leaders: if is_function { Vec::new() } else { leaders.take(LEADERS).collect() },
        })
    }

    /// The places that stand out. Those that say most come first.
    fn places(&self) -> Vec<Row<Place<'a>>> {
        let functions = self.functions.iter().filter(|it| it.of.space != Space::SystemCall);
        let functions = functions.filter(|it| it.stands_out()).filter(|it| self.is_real(it));
        // A server that sends with writev in place of sendto has not got slower in writev.
        let has_moved = |row: &Row<Call<'a>>| {
            !self.total.stands_out()
                && self.calls.iter().any(|it| it.change() / row.change() <= -0.5)
        };
        let calls = self.calls.iter().filter_map(|it| match it.of {
            Call::Named(name) if !has_moved(it) => Some(it.about(Place::Call(name))),
            _ => None,
        });
        let is_vague = |it: &Row<Place<'a>>| {
            use Subsystem::{Entry, Files, Other, UserSpace};
            matches!(it.of, Place::Subsystem(UserSpace | Entry | Files | Other))
        };
        let subsystems = self.subsystems.iter().map(|it| it.about(Place::Subsystem(it.of)));
        let (vague, telling): (Vec<_>, Vec<_>) = subsystems.partition(is_vague);
        let all = functions.map(|it| it.about(Place::Function(it.of))).chain(telling);
        all.chain(calls).chain(vague).filter(Row::stands_out).collect()
    }

    /// Whether the change is more than a function being renamed or inlined, which leaves its
    /// subsystem's time as it was.
    fn is_real(&self, row: &Row<&'a Function>) -> bool {
        let [theirs, ours] = self.pair.sides.each_ref().map(|side| side.host);
        let may_have_moved = match row.of.space {
            Space::Kernel => {
                (&theirs.kernel, &theirs.kernel_functions) != (&ours.kernel, &ours.kernel_functions)
            }
            _ => row.ns.contains(&0.0),
        };
        let side = usize::from(row.change() > 0.0);
        let is_in_subsystem = || {
            let home = self.mostly(side, Place::Function(row.of), Subsystem::of);
            self.subsystems.iter().any(|it| {
                Some(it.of) == home
                    && it.change() / row.change() >= 0.5
                    && (it.stands_out() || self.only_on(row.of).is_none())
            })
        };
        // A stub may keep the old name, as `memset` did beside `memset_orig`.
        let is_renamed = || {
            self.functions.iter().any(|it| {
                let [theirs, ours] = [&it.of.name, &row.of.name];
                it.change() / row.change() <= -0.5
                    && (theirs.contains(ours.as_str()) || ours.contains(theirs.as_str()))
            })
        };
        !may_have_moved || (is_in_subsystem() && !is_renamed())
    }

    /// The value that most of the place's time on this side has, if there is one.
    fn mostly<T: Ord>(
        &self,
        side: usize,
        place: Place<'a>,
        value: impl Fn(&[&'a Function]) -> T,
    ) -> Option<T> {
        let mut times: BTreeMap<T, f64> = BTreeMap::new();
        for (chain, ns) in self.pair.sides[side].chains.iter().filter(|it| place.holds(it.0)) {
            *times.entry(value(chain)).or_default() += ns;
        }
        let all: f64 = times.values().sum();
        times.into_iter().find(|(_, ns)| *ns > all * MOSTLY).map(|(value, _)| value)
    }
}
