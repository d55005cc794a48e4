//! Rounds an estimate to the digits that its interval supports.

use hotcold_analysis::statistics::Estimate;
use hotcold_model::text;

/// The significant digits of a value that has no interval.
const WITHOUT_INTERVAL: i32 = 3;
/// The most significant digits of a fraction that was the same in every trial.
const WITHOUT_SPREAD: i32 = 4;
/// The most significant digits, however narrow the interval.
const MOST: i32 = 7;
/// The end of an interval that is this far out says nothing.
const UNBOUNDED: f64 = 1e15;

/// An estimate as it is printed.
#[derive(Clone, Debug, PartialEq)]
pub struct Rounded {
    value: f64,
    interval: Option<(f64, f64)>,
    /// The power of ten of the last digit.
    place: i32,
    is_signed: bool,
}

fn magnitude(value: f64) -> i32 {
    if value == 0.0 { 0 } else { value.abs().log10().floor() as i32 }
}

impl Rounded {
    /// Keeps one digit of the distance to the interval's nearer end, or two if the first is 1 or 2.
    pub fn new(Estimate { value, interval, .. }: Estimate) -> Self {
        let sides = interval.into_iter().flat_map(|(low, high)| [value - low, high - value]);
        let place = match sides.filter(|side| *side > value.abs() * 1e-12).reduce(f64::min) {
            Some(side) if side < UNBOUNDED => {
                let is_low = side / 10f64.powi(magnitude(side)) < 3.0;
                magnitude(side) - i32::from(is_low)
            }
            // Every trial gave the same value, so it is exact.
            None if interval.is_some() => {
                let is_exact =
                    |place: &i32| (to(value, *place) - value).abs() <= value.abs() * 1e-9;
                let finest = (magnitude(value) + 1 - WITHOUT_SPREAD).min(0);
                (finest..=0).rev().find(is_exact).unwrap_or(finest)
            }
            _ if value == 0.0 => 0,
            _ => magnitude(value) + 1 - WITHOUT_INTERVAL,
        };
        let first = magnitude(value);
        let place = if value == 0.0 { place } else { place.clamp(first + 1 - MOST, first) };
        Self { value, interval, place, is_signed: false }
    }

    /// A change in percent, which has a sign. Its digits are those of the ratio that it stands for.
    pub fn of_change(percent: Estimate) -> Self {
        let place = Self::new(percent.map(|it| it + 100.0)).place.clamp(-2, 0);
        let place = if percent.interval.is_some() { place } else { -1 };
        Self { value: percent.value, interval: percent.interval, place, is_signed: true }
    }

    /// With no digit below this power of ten.
    pub fn no_finer_than(self, place: i32) -> Self {
        Self { place: self.place.max(place), ..self }
    }

    /// The value and the ends of its interval, rounded.
    pub fn numbers(&self) -> [Option<f64>; 3] {
        let (low, high) = self.interval.unzip();
        [Some(self.value), low, high].map(|number| Some(to(number?, self.place)))
    }

    pub fn value(&self) -> String {
        self.show(self.value)
    }

    /// The interval as ` (40 to 47)`. Empty if there is none.
    pub fn range(&self) -> String {
        String::from_iter(
            self.interval
                .map(|(low, high)| format!(" ({} to {})", self.show(low), self.show(high))),
        )
    }

    /// A number with the digits that this estimate has.
    pub fn show(&self, number: f64) -> String {
        if number >= UNBOUNDED {
            return "∞".into();
        }
        let rounded = to(number, self.place);
        let digits = format!("{:.*}", (-self.place).max(0) as usize, rounded.abs());
        let (whole, fraction) = digits.split_at(digits.find('.').unwrap_or(digits.len()));
        let sign = if rounded < 0.0 {
            "-"
        } else if self.is_signed {
            "+"
        } else {
            ""
        };
        format!("{sign}{}{fraction}", text::grouped(whole.parse().unwrap_or(u64::MAX)))
    }
}

fn to(number: f64, place: i32) -> f64 {
    // Negative powers of ten are not exact in binary.
    let scale = 10f64.powi(place.abs());
    if place < 0 { (number * scale).round() / scale } else { (number / scale).round() * scale }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn rounded(value: f64, interval: Option<(f64, f64)>) -> Rounded {
        Rounded::new(Estimate { value, interval, n: 5 })
    }

    fn shown(value: f64, interval: Option<(f64, f64)>) -> String {
        let rounded = rounded(value, interval);
        rounded.value() + &rounded.range()
    }

    #[test]
    fn the_interval_decides_the_digits() {
        let around = |value: f64, half: f64| shown(value, Some((value - half, value + half)));
        assert_eq!(around(98_123.4, 2_871.0), "98,100 (95,300 to 101,000)");
        assert_eq!(around(98_123.4, 4_321.0), "98,000 (94,000 to 102,000)");
        assert_eq!(around(98_123.4, 12.34), "98,123 (98,111 to 98,136)");
        assert_eq!(around(0.51234, 0.00096), "0.5123 (0.5114 to 0.5133)");
        assert_eq!(around(12.0, 700.0), "10 (-690 to 710)");
        assert_eq!(around(2048.0, 0.0), "2,048 (2,048 to 2,048)");
        assert_eq!(around(1.552384, 0.0), "1.552 (1.552 to 1.552)");
        assert_eq!(around(0.0, 0.0), "0 (0 to 0)");
        assert_eq!(shown(43.21, Some((41.04, 45.49))), "43.2 (41.0 to 45.5)");
        assert_eq!(shown(43.21, Some((0.001, 1e30))), "40 (0 to ∞)");
        let change =
            Rounded::of_change(Estimate { value: 0.04, interval: Some((-1.21, 1.29)), n: 5 });
        assert_eq!(change.value() + &change.range(), "+0.0 (-1.2 to +1.3)");
        assert_eq!(shown(98_123.4, None), "98,100");
        assert_eq!(shown(0.012345, None), "0.0123");
    }

    proptest! {
        #[test]
        fn rounding_moves_a_value_by_a_sixth_of_its_interval_at_most(
            power in -4.0..9.0f64,
            spread in -5.0..1.0f64,
        ) {
            let (value, half) = (10f64.powf(power), 10f64.powf(power + spread));
            let rounded = rounded(value, Some((value - half, value + half)));
            let read: f64 = rounded.value().replace(',', "").parse().unwrap();
            prop_assert!(read > 0.0 && (read - value).abs() <= half / 6.0 * 1.0001);
            prop_assert!((read - rounded.numbers()[0].unwrap()).abs() <= read * 1e-12);
            let width = rounded.show(half).replace(|c: char| !c.is_ascii_digit(), "");
            prop_assert!(half > value || (1..=2).contains(&width.trim_matches('0').len()));
        }
    }
}
