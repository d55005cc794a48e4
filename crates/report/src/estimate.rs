//! Estimates in words, with their intervals.

use hotcold_analysis::statistics::Estimate;
use hotcold_model::text::{grouped, rounded};

/// A ratio in percent, with its interval if it has one: `43% (41-45)`.
pub fn ratio_with_interval(ratio: Estimate) -> String {
    let shown = |ratio: f64| {
        if ratio < 0.0995 {
            format!("{:.1}", ratio * 100.0)
        } else {
            grouped((ratio * 100.0).round() as u64)
        }
    };
    let interval = ratio
        .interval
        .map_or_else(String::new, |(low, high)| format!(" ({}-{})", shown(low), shown(high)));
    format!("{}%{interval}", shown(ratio.value))
}

/// A mean, with the half-width of its interval if it has one: `98,100 ±3%`.
pub fn with_interval(mean: Estimate) -> String {
    let spread = mean
        .interval
        .filter(|_| mean.value > 0.0)
        .map(|(_, high)| (high / mean.value - 1.0) * 100.0);
    let shown = |spread: f64| {
        if spread < 0.95 { format!(" ±{spread:.1}%") } else { format!(" ±{spread:.0}%") }
    };
    format!("{}{}", rounded(mean.value), spread.map_or_else(String::new, shown))
}
