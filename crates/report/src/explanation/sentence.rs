//! The sentence that an explanation opens with.

use hotcold_analysis::explain::{Cause, Place, Row, Subsystem};
use hotcold_model::text;

use super::{MAX_NAME, Story, name_of, shortened};

/// `size` follows the name of the place.
fn place(cause: &Cause<'_>, size: &str) -> String {
    let call = |name: &str| format!("the system call {}", shortened(name, MAX_NAME));
    let mut words = match cause.row.of {
        Place::Function(function) => format!("the function {}", name_of(function)),
        Place::Call(name) => call(name),
        Place::Subsystem(subsystem) => match subsystem {
            Subsystem::Scan => "the scan of idle and active descriptors".into(),
            Subsystem::Memory => "memory management".into(),
            Subsystem::Unseen => "the kernel".into(),
            Subsystem::PeerReceive | Subsystem::Scheduler => format!("the {subsystem}"),
            _ => subsystem.to_string(),
        },
    };
    words += size;
    match (cause.caller, cause.call) {
        (_, Some(name)) => words += &format!(", under {}", call(name)),
        (Some(caller), _) => words += &format!(", called from {}", name_of(caller)),
        _ => {}
    }
    if !cause.leaders.is_empty() {
        let names = Vec::from_iter(cause.leaders.iter().map(|it| name_of(it)));
        words += &format!(": above all {}", text::listed(&names));
    }
    words
}

impl Story<'_> {
    /// What its figures are in.
    pub(super) fn unit(&self) -> &'static str {
        if self.explanation.pair.is_counted() { "instructions" } else { "ns" }
    }

    /// `420 ns`, `2.1 µs` or `420`.
    fn size(&self, ns: f64) -> String {
        match ns.abs() {
            count if self.explanation.pair.is_counted() => text::grouped(count.round() as u64),
            ns @ ..999.5 => format!("{ns:.0} ns"),
            ns => text::seconds(ns / 1e9),
        }
    }

    /// `2.1 µs more`, or `420 fewer instructions`.
    pub(super) fn amount<T>(&self, row: &Row<T>) -> String {
        let direction = match (self.explanation.pair.is_counted(), row.change() > 0.0) {
            (true, true) => "more instructions",
            (true, false) => "fewer instructions",
            (false, true) => "more",
            (false, false) => "less",
        };
        format!("{} {direction}", self.size(row.change()))
    }

    /// Names the cause, or says that there is none to name.
    pub fn sentence(&self) -> String {
        let (total, [reference, point]) = (self.explanation.total, &self.sides);
        let point = format!("{point}{}", self.in_brackets());
        let (unit, is_counted) = (self.unit(), self.explanation.pair.is_counted());
        let [of_what, nothing_differs] = match is_counted {
            true => ["", "nothing differs beyond noise. A request"],
            false => [
                " CPU time",
                "nothing in the server differs beyond noise. Its CPU time per request",
            ],
        };
        let takes =
            format!("{point} takes {}{of_what} per request than {reference}", self.amount(&total));
        match (&self.explanation.cause, total.interval) {
            (_, None) => format!(
                "{takes}, but it takes sound profiles from two repetitions to tell a cause from noise."
            ),
            (Some(cause), _) if total.stands_out() && cause.is_most => {
                let sign = if cause.row.change() > 0.0 { '+' } else { '-' };
                let size = format!(" ({sign}{})", self.size(cause.row.change()));
                format!("{takes}, mostly in {}.", place(cause, &size))
            }
            (Some(cause), _) if total.stands_out() => format!(
                "{takes}, spread over many places. The clearest change is {} in {}.",
                self.amount(&cause.row),
                place(cause, "")
            ),
            (Some(cause), Some((low, high))) => format!(
                "{point} spends {} per request than {reference} in {}. The change in the total is too uncertain to tell: {} to {} {unit}.",
                self.amount(&cause.row),
                place(cause, ""),
                text::signed(low),
                text::signed(high)
            ),
            (None, _) if total.stands_out() => {
                format!("{takes}, but no function, call or subsystem stands out from the noise.")
            }
            (None, Some((low, high))) => format!(
                "{point} and {reference}: {nothing_differs} changes by {} to {} {unit}.",
                text::signed(low),
                text::signed(high)
            ),
        }
    }

    /// The change in the client's sends, if it stands out.
    pub(super) fn client_change(&self) -> Option<Row<()>> {
        self.explanation.client_total.filter(Row::stands_out)
    }
}
