//! Values as people type them.

use std::ops::RangeInclusive;
use std::time::Duration;

use hotcold_model::choice::{Hot, Placement, Rotation};
use hotcold_model::value::{MAX_DURATION, bytes, count, duration, duration_text};
use proptest::prelude::*;

const ANY: RangeInclusive<Duration> = Duration::ZERO..=MAX_DURATION;

#[test]
fn values_are_read_as_people_type_them() {
    assert_eq!(Hot::parse(" 1 % "), Ok(Hot::Percent(1.0)));
    assert_eq!(Hot::parse("20"), Ok(Hot::Count(20)));
    assert_eq!(count("1.1k", 0..=9999), Ok(1100));
    assert_eq!(bytes("16 KiB", 0..=99999), Ok(16384));
    assert_eq!(duration("2 µs", ANY), Ok(Duration::from_micros(2)));
    assert_eq!(duration("1.5S", ANY), Ok(Duration::from_millis(1500)));
    assert_eq!(duration("0", ANY), Ok(Duration::ZERO));
    assert_eq!(Placement::parse(" LAST"), Ok(Placement::Last));
}

#[test]
fn ambiguous_values_are_refused() {
    assert!(Hot::parse("0.05").unwrap_err().remedy.contains("\"5%\" or \"0.05%\""));
    assert!(Hot::parse("1.0").is_err());
    assert!(duration("400", ANY).unwrap_err().cause.contains("no unit"));
    assert!(count("2,000", 0..=9999).is_err());
}

#[test]
fn a_share_rounds_to_the_nearest_connection_but_never_to_none() {
    assert_eq!([10, 149, 150, 2000].map(|pool| Hot::Percent(1.0).of(pool)), [1, 1, 2, 20]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_text_panics_a_parser(typed in "\\PC{0,12}|[0-9.e%kmsun -]{0,24}") {
        if let Ok(hot) = Hot::parse(&typed) {
            prop_assert_eq!(Hot::parse(&hot.to_string()), Ok(hot));
        }
        if let Ok(rotation) = Rotation::parse(&typed) {
            prop_assert_eq!(Rotation::parse(&rotation.to_string()), Ok(rotation));
        }
        prop_assert!(count(&typed, 5..=50).iter().all(|count| (5..=50).contains(count)));
    }

    #[test]
    fn durations_round_trip(nanos in 0..86_400_000_000_000u64) {
        let span = Duration::from_nanos(nanos);
        prop_assert_eq!(duration(&duration_text(span), ANY), Ok(span));
    }
}
