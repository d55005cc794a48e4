//! Estimates in words, with their intervals.

use hotcold_analysis::statistics::Estimate;

use crate::typeset::Rounded;

/// A ratio in percent, with its interval if it has one: `43.2% (41.0 to 45.5)`.
pub fn ratio_with_interval(ratio: Estimate) -> String {
    let rounded = Rounded::new(ratio.map(|it| it * 100.0));
    format!("{}%{}", rounded.value(), rounded.range())
}

/// A mean, with its interval if it has one: `98,100 (95,300 to 101,000)`.
pub fn with_interval(mean: Estimate) -> String {
    let rounded = Rounded::new(mean);
    rounded.value() + &rounded.range()
}

/// The same with a unit: `2.08 s (2.01 to 2.15)`.
pub fn with_unit(mean: Estimate, unit: &str) -> String {
    let rounded = Rounded::new(mean);
    format!("{} {unit}{}", rounded.value(), rounded.range())
}
