//! Round numbers for an axis.

use hotcold_model::text;

/// Sets of evenly spaced round numbers within a range, from dense to sparse.
pub fn linear(low: f64, high: f64) -> Vec<Vec<f64>> {
    let decade = 10f64.powf((high - low).log10().floor() - 1.0);
    let multiples = |step: f64| {
        let (first, last) = ((low / step - 1e-9).ceil(), (high / step + 1e-9).floor());
        (first as i64..=last as i64).map(|index| index as f64 * step).collect::<Vec<_>>()
    };
    let sets = [1.0, 2.0, 5.0, 10.0, 20.0, 25.0, 50.0].map(|step| step * decade).into_iter();
    // Steps of 25 suit percentages; steps of 2.5 would only add a digit.
    let sets = sets.filter(|step| *step != 25.0 * decade || decade >= 1.0).map(multiples);
    sets.filter(|set| (2..=9).contains(&set.len())).collect()
}

/// Sets of ticks for a log axis, from dense to sparse: 1, 2 and 5 in each decade, then every power
/// of ten, then fewer and fewer powers.
pub fn logarithmic(low: f64, high: f64) -> Vec<Vec<f64>> {
    let within = |value: &f64| (low * (1.0 - 1e-9)..=high * (1.0 + 1e-9)).contains(value);
    let set = |digits: &[f64], stride: i32| {
        let powers = (low.log10().floor() as i32..=high.log10().ceil() as i32)
            .filter(|power| power % stride == 0);
        let all =
            powers.flat_map(|power| digits.iter().map(move |digit| digit * 10f64.powi(power)));
        all.filter(within).collect::<Vec<_>>()
    };
    let sets = [set(&[1.0, 2.0, 5.0], 1)].into_iter().chain((1..=6).map(|n| set(&[1.0], n)));
    sets.filter(|set| set.len() >= 2).collect()
}

/// Widens a positive range until its ends differ, and each is 1, 2 or 5 times a power of ten.
pub fn enclosing(low: f64, high: f64) -> (f64, f64) {
    let near = |value: f64| {
        let decade = 10f64.powf(value.log10().floor());
        [0.5, 1.0, 2.0, 5.0, 10.0, 20.0].map(|digit| digit * decade).into_iter()
    };
    let start = near(low).rfind(|end| *end <= low).unwrap_or(low);
    (start, near(high).find(|end| *end >= high && *end > start * 1.5).unwrap_or(high))
}

/// A round number in full, with its thousands grouped.
pub fn label(value: f64) -> String {
    if value != 0.0 && !(1e-6..1e12).contains(&value.abs()) {
        return format!("{value:.1e}").replace(".0", "");
    }
    let digits = format!("{:.8}", value.abs());
    let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
    let number = format!("{}.{fraction}", text::grouped(whole.parse().unwrap_or(0)));
    let sign = if value < 0.0 { "−" } else { "" };
    format!("{sign}{}", number.trim_end_matches('0').trim_end_matches('.'))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn significant_digits(value: f64) -> usize {
        label(value).replace([',', '.'], "").trim_matches('0').len()
    }

    #[test]
    fn labels_are_exact() {
        let labels = [0.0, 0.1 + 0.2, 2500.0, -1250.5, 1e15].map(label);
        assert_eq!(labels, ["0", "0.3", "2,500", "−1,250.5", "1e15"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn linear_ticks_are_round_even_and_start_at_zero(power in -4.0..11.0f64) {
            let high = 10f64.powf(power);
            let sets = linear(0.0, high);
            prop_assert!(!sets.is_empty());
            for set in sets {
                prop_assert!(significant_digits(set[1]) <= 2);
                prop_assert!(set.iter().zip(0..).all(|(tick, n)| *tick == set[1] * f64::from(n)));
                prop_assert!(set[set.len() - 1] <= high * 1.000_001);
            }
        }

        #[test]
        fn a_log_axis_has_ticks_even_within_a_decade(power in -4.0..6.0f64, decades in 0.0..5.0f64) {
            let (least, most) = (10f64.powf(power), 10f64.powf(power + decades.powi(3) / 25.0));
            let (low, high) = enclosing(least, most);
            prop_assert!(low <= least && most <= high && low * 2.6 > least);
            let sets = logarithmic(low, high);
            prop_assert!(!sets.is_empty());
            prop_assert!(sets.concat().iter().all(|tick| significant_digits(*tick) == 1));
        }
    }
}
