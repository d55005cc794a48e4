//! An axis at its printed length: its range, the ticks that fit, and plotters' coordinates.
//!
//! plotters' own log axis cannot show zero, and has no ticks within a decade.

use std::ops::Range;

use hotcold_model::appearance::{Limits, Scale};
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

use super::font::TICK;
use super::svg::PT;
use super::ticks;
use crate::chart::{Chart, Row, is_within};

/// An interval may stretch a linear axis by this factor, and a log axis by its square.
const STRETCH: f64 = 1.5;
/// So far off the page that a line's slope no longer shows, yet safe to add to.
const FAR: f64 = 1e8;

/// A value, and an offset from it along the axis, in page units.
#[derive(Clone, Copy, Debug)]
pub struct Spot(pub f64, pub i32);

#[derive(Clone, Debug)]
pub struct Ruler {
    scale: Scale,
    low: f64,
    high: f64,
    length: i32,
    /// The empty space before `low` and after `high`.
    padding: (i32, i32),
    /// On a log axis that includes zero, the distance from zero to `low`.
    gap: i32,
    pub ticks: Vec<(f64, String)>,
}

fn extent(values: impl Iterator<Item = f64>) -> Option<(f64, f64)> {
    values.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

impl Ruler {
    fn spanning(scale: Scale, values: &[f64], length: i32) -> Self {
        let is_log = scale == Scale::Log;
        let placed = values.iter().copied().filter(|v| v.is_finite() && (!is_log || *v > 0.0));
        let (low, high) = extent(placed).unwrap_or((1.0, 1.0));
        let has_zero = is_log && values.iter().any(|value| *value <= 0.0);
        let gap = if has_zero { (length / 7).max(14 * PT) } else { 0 };
        Self { scale, low, high, length, padding: (0, 0), gap, ticks: Vec::new() }
    }

    /// Moves its ends to the limits. An end without one stays, unless the other has passed it.
    fn limit(&mut self, limits: Limits) {
        let is_log = self.scale == Scale::Log;
        // Zero has its own place on a log axis, so a limit there asks for no change.
        let [low, high] = limits.map(|end| end.filter(|end| !is_log || *end > 0.0));
        (self.low, self.high) = (low.unwrap_or(self.low), high.unwrap_or(self.high));
        let step = |end: f64| if end == 0.0 { 1.0 } else { end.abs() / 2.0 };
        match (low, high) {
            (Some(low), None) if self.high <= low => self.high = low + step(low),
            (None, Some(high)) if self.low >= high => self.low = high - step(high),
            _ => (),
        }
        if low.is_some() {
            self.gap = 0;
        }
    }

    pub fn horizontal(chart: &Chart, length: i32) -> Self {
        let lines = chart.rows.iter().flat_map(Row::traces).flat_map(|t| t.lines.iter().flatten());
        let lines = lines.map(|(x, _)| *x).filter(|x| is_within(chart.x.limits, *x));
        let values = chart.marks().map(|mark| mark.x).chain(lines);
        let mut ruler = Self::spanning(chart.x.scale, &values.collect::<Vec<_>>(), length);
        if ruler.scale == Scale::Category {
            let high = chart.x.ticks.len().max(1) as f64 - 0.5;
            return Self { low: -0.5, high, ..ruler };
        }
        (ruler.low, ruler.high) = (ruler.low - chart.x.margin, ruler.high + chart.x.margin);
        let mut measured = chart.x.ticks.clone();
        measured.retain(|(x, _)| is_within(chart.x.limits, *x));
        match ruler.scale {
            _ if !measured.is_empty() => (),
            Scale::Log => (ruler.low, ruler.high) = ticks::enclosing(ruler.low, ruler.high),
            _ if ruler.low <= ruler.high / 4.0 => ruler.low = ruler.low.min(0.0),
            _ => (),
        }
        ruler.limit(chart.x.limits);
        let sets = if measured.is_empty() { ruler.round_ticks() } else { vec![measured] };
        let widest = sets.iter().flatten().map(|(_, label)| TICK.width(label)).max().unwrap_or(0);
        let padding = (widest / 2).max(11 * PT).min(length / 3);
        ruler.padding = (padding, padding);
        ruler.with_ticks(sets, |a, b| (TICK.width(a) + TICK.width(b)) / 2 + 4 * PT)
    }

    /// The y axis of a row. A huge interval is cut off, so that it does not flatten everything
    /// else.
    pub fn vertical(row: &Row, x_limits: Limits, length: i32, headroom: i32) -> Self {
        let lines = row.traces().flat_map(|trace| trace.lines.iter().flatten());
        let lines = lines.filter(|(x, _)| is_within(x_limits, *x)).map(|(_, y)| *y);
        let marks = row.marks().flat_map(|mark| mark.trials.iter().copied().chain([mark.y]));
        let values: Vec<f64> = marks.chain(lines).chain(row.reference).collect();
        let mut ruler = Self::spanning(row.scale, &values, length);
        let is_log = row.scale == Scale::Log;
        let allowed = match is_log {
            true => ruler.low / STRETCH.powi(2)..=ruler.high * STRETCH.powi(2),
            // Percentage changes are near zero, so their size cannot bound the width of an
            // interval.
            false if row.reference == Some(0.0) => -100.0..=ruler.high.max(100.0) * STRETCH,
            false => ruler.low.min(0.0) * STRETCH..=ruler.high.max(0.0) * STRETCH,
        };
        let ends = row.marks().filter_map(|mark| mark.interval).flat_map(|(low, high)| [low, high]);
        let shown = ends.filter(|end| allowed.contains(end)).chain([ruler.low, ruler.high]);
        let (low, high) = extent(shown).unwrap_or((0.0, 1.0));
        (ruler.low, ruler.high) = match is_log {
            true => ticks::enclosing(low, high),
            false if low == 0.0 && high == 0.0 => (0.0, 1.0),
            false => (low.min(0.0) * 1.04, high.max(0.0) * 1.04),
        };
        ruler.limit(row.limits);
        ruler.padding = (if is_log { 4 * PT } else { 0 }, headroom.min(length / 2));
        let (sets, spacing) = (ruler.round_ticks(), if is_log { 12 * PT } else { 15 * PT });
        ruler.with_ticks(sets, |_, _| spacing)
    }

    fn round_ticks(&self) -> Vec<Vec<(f64, String)>> {
        let sets = match self.scale {
            _ if self.low >= self.high => vec![vec![self.low]],
            Scale::Log => ticks::logarithmic(self.low, self.high),
            _ => ticks::linear(self.low, self.high),
        };
        let zero = (self.gap > 0).then_some(0.0);
        let labelled = |set: Vec<f64>| zero.into_iter().chain(set).map(|v| (v, ticks::label(v)));
        sets.into_iter().map(|set| labelled(set).collect()).collect()
    }

    /// Uses the first set of ticks whose labels fit. If none fits, uses the last set and omits some
    /// labels.
    fn with_ticks(
        mut self,
        sets: Vec<Vec<(f64, String)>>,
        room: impl Fn(&str, &str) -> i32,
    ) -> Self {
        let apart = |a: &(f64, String), b: &(f64, String)| {
            (self.offset(b.0) - self.offset(a.0)).abs() >= room(&a.1, &b.1)
        };
        let roomy = sets.iter().find(|set| set.windows(2).all(|pair| apart(&pair[0], &pair[1])));
        let mut ticks = roomy.or(sets.last()).cloned().unwrap_or_default();
        let mut kept = Vec::new();
        // The ends are labelled first.
        let last = ticks.len().saturating_sub(1);
        for index in [0, last].into_iter().chain(1..last).take(ticks.len()) {
            if kept.iter().all(|other| apart(other, &ticks[index])) {
                kept.push(ticks[index].clone());
            } else {
                ticks[index].1.clear();
            }
        }
        self.ticks = ticks;
        self
    }

    /// The distance of a value from the start of the axis, clamped to the axis.
    pub fn offset(&self, value: f64) -> i32 {
        // Only zero itself lies before the break.
        let floor = self.break_at().filter(|_| value != 0.0).unwrap_or(0);
        self.reach(value).clamp(floor.min(self.length), self.length)
    }

    /// The same distance, which may lie beyond the axis.
    pub fn reach(&self, value: f64) -> i32 {
        let is_log = self.scale == Scale::Log;
        if is_log && value <= 0.0 {
            return if self.gap > 0 { self.padding.0 } else { 0 };
        }
        let warp = |value: f64| if is_log { value.ln() } else { value };
        let span = warp(self.high) - warp(self.low);
        let share = if span > 0.0 { (warp(value) - warp(self.low)) / span } else { 0.5 };
        let start = self.padding.0 + self.gap;
        let offset = f64::from(start) + share * f64::from(self.length - self.padding.1 - start);
        offset.round().clamp(-FAR, FAR) as i32
    }

    /// Whether a value lies beyond what the axis shows.
    pub fn cuts_off(&self, value: f64) -> bool {
        let floor = self.break_at().unwrap_or(0);
        let is_on_axis = (self.low..=self.high).contains(&value) || (value == 0.0 && self.gap > 0);
        !is_on_axis && [floor, self.length].contains(&self.offset(value))
    }

    /// Where the axis is broken, between zero and the logarithmic part.
    pub fn break_at(&self) -> Option<i32> {
        (self.gap > 0).then_some(self.padding.0 + self.gap / 2)
    }
}

impl Ranged for Ruler {
    type FormatOption = NoDefaultFormatting;
    type ValueType = Spot;

    fn map(&self, Spot(value, nudge): &Spot, (start, end): (i32, i32)) -> i32 {
        start + (end - start).signum() * (self.offset(*value) + nudge)
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<Spot> {
        let ticks = self.ticks.iter().map(|(value, _)| Spot(*value, 0));
        if hint.weight().allow_light_points() { Vec::new() } else { ticks.collect() }
    }

    fn range(&self) -> Range<Spot> {
        Spot(self.low, 0)..Spot(self.high, 0)
    }
}

impl ValueFormatter<Spot> for Ruler {
    fn format_ext(&self, spot: &Spot) -> String {
        let tick = self.ticks.iter().find(|(value, _)| *value == spot.0);
        tick.map(|(_, label)| label.clone()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn on_a_log_axis_marks_and_lines_meet_at_zero_before_the_break() {
        let ruler = Ruler::spanning(Scale::Log, &[0.0, 500.0, 8000.0], 2000);
        assert_eq!(ruler.offset(0.0), ruler.reach(0.0));
        assert!(Some(ruler.offset(0.0)) < ruler.break_at());
        assert_eq!(Some(ruler.offset(1e-9)), ruler.break_at());
    }
}
