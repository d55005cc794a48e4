//! Values as users type them. Files, `--set` and flags all pass through these parsers.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::cell::Cell;
use crate::{Problem, text};

/// The most connections in one pool.
pub const MAX_CONNECTIONS: u32 = 10_000_000;

/// The longest that any duration may be.
pub const MAX_DURATION: Duration = Duration::from_secs(24 * 3600);

/// A word in the spelling that tables use: trimmed, and in lower case.
pub fn word(typed: &str) -> String {
    typed.trim().to_lowercase()
}

/// A key as tables spell it, so that `Response-Bytes` is `response_bytes`.
pub fn key(typed: &str) -> String {
    word(typed).replace(['-', ' '], "_")
}

fn squeezed(typed: &str) -> String {
    word(typed).replace(|c: char| c.is_whitespace() || c == '_', "")
}

fn in_range<T: PartialOrd>(
    value: T,
    typed: &str,
    range: RangeInclusive<T>,
    show: impl Fn(&T) -> String,
) -> Result<T, Problem> {
    if range.contains(&value) {
        return Ok(value);
    }
    Err(Problem::new(
        format!("`{}` is out of range", typed.trim()),
        format!("use a value from {} to {}", show(range.start()), show(range.end())),
    ))
}

/// A number with an optional multiplier such as `k`.
fn scaled(typed: &str, multipliers: &[(&str, f64)]) -> Option<f64> {
    let typed = squeezed(typed);
    let (digits, factor) = multipliers
        .iter()
        .find_map(|(suffix, factor)| Some((typed.strip_suffix(suffix)?, *factor)))
        .unwrap_or((&typed, 1.0));
    digits.parse::<f64>().ok().filter(|number| number.is_finite()).map(|number| number * factor)
}

fn whole(
    number: Option<f64>,
    typed: &str,
    range: RangeInclusive<u32>,
    remedy: &str,
) -> Result<u32, Problem> {
    // The tolerance lets `1.1k` through, which is not exact in binary.
    let number = number
        .filter(|number| (number - number.round()).abs() < 1e-9)
        .ok_or_else(|| Problem::new(format!("`{}` is not a whole number", typed.trim()), remedy))?;
    let range = f64::from(*range.start())..=f64::from(*range.end());
    in_range(number.round(), typed, range, |end| text::grouped(*end as u64))
        .map(|number| number as u32)
}

/// A whole number: `2000`, `2_000` or `2k`.
pub fn count(typed: &str, range: RangeInclusive<u32>) -> Result<u32, Problem> {
    whole(scaled(typed, &[("k", 1e3), ("m", 1e6)]), typed, range, "write digits alone, as in 2000")
}

/// A size in bytes: `1024`, `1KiB` or `2MB`.
pub fn bytes(typed: &str, range: RangeInclusive<u32>) -> Result<u32, Problem> {
    let units = [("kib", 1024.0), ("mib", 1048576.0), ("kb", 1e3), ("mb", 1e6), ("b", 1.0)];
    whole(scaled(typed, &units), typed, range, "write a size such as 1024, \"16KiB\" or \"2MB\"")
}

/// An amount of memory in bytes: `2GiB`, or `512M` as QEMU has it.
pub fn memory(typed: &str) -> Result<u64, Problem> {
    const MIB: f64 = 1048576.0;
    let units = [
        ("gib", 1024.0 * MIB),
        ("mib", MIB),
        ("gb", 1e9),
        ("mb", 1e6),
        ("g", 1024.0 * MIB),
        ("m", MIB),
    ];
    let bytes = scaled(typed, &units).filter(|_| squeezed(typed).ends_with(char::is_alphabetic));
    let remedy = "write an amount with its unit, such as \"512MiB\" or \"2GiB\"";
    let bytes = bytes.ok_or_else(|| {
        Problem::new(format!("`{}` is not an amount of memory", typed.trim()), remedy)
    })?;
    in_range(bytes as u64, typed, 128 << 20..=1 << 40, |end| text::memory(*end))
}

/// A value, or nothing if the word `none` was typed.
pub fn unless<T>(
    none: &str,
    typed: &str,
    parse: fn(&str) -> Result<T, Problem>,
) -> Result<Option<T>, Problem> {
    if word(typed) == none { Ok(None) } else { parse(typed).map(Some) }
}

/// Requests a second: `5000`, `5k` or `0.5/s`.
pub fn rate(typed: &str) -> Result<f64, Problem> {
    let number = scaled(typed.trim().trim_end_matches("/s"), &[("k", 1e3), ("m", 1e6)])
        .ok_or_else(|| {
            Problem::new(
                format!("`{}` is not a rate", typed.trim()),
                "write requests a second, as in 5000",
            )
        })?;
    in_range(number, typed, 0.1..=1e7, |end| text::rounded(*end))
}

/// A duration with its unit: `2us`, `1.5 s`, or a bare `0`.
pub fn duration(typed: &str, range: RangeInclusive<Duration>) -> Result<Duration, Problem> {
    let plain = squeezed(typed).replace(['µ', 'μ'], "u");
    let span = humantime::parse_duration(&plain).map_err(|_| {
        let cause = match plain.parse::<f64>() {
            Ok(number) if number > 0.0 => format!("`{plain}` has no unit"),
            _ => format!("`{}` is not a duration", typed.trim()),
        };
        Problem::new(cause, "write a duration such as \"2us\", \"400ms\" or \"1.5s\"")
    })?;
    in_range(span, typed, range, |end| text::duration(*end))
}

/// A duration in a spelling that [`duration`] reads back exactly.
pub fn duration_text(span: Duration) -> String {
    humantime::format_duration(span).to_string().replace(' ', "")
}

/// A percentage above zero and up to 100: `5%` is 5.0.
pub fn percentage(typed: &str) -> Result<f64, Problem> {
    let number = squeezed(typed)
        .strip_suffix('%')
        .and_then(|digits| scaled(digits, &[]))
        .ok_or_else(|| {
            Problem::new(
                format!("`{}` is not a percentage", typed.trim()),
                "write it with its sign, as in \"5%\" or \"0.5%\"",
            )
        })?;
    if number > 0.0 && number <= 100.0 {
        return Ok(number);
    }
    Err(Problem::new(
        format!("`{}` is out of range", typed.trim()),
        "use a share above 0% and up to 100%",
    ))
}

/// `true` or `false`.
pub fn flag(typed: &str) -> Result<bool, Problem> {
    word(typed).parse().map_err(|_| Problem::unknown("value", typed, ["true", "false"]))
}

/// Defines an enum whose variants users name by a word.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident $kind:literal { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name { $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)+ }

        impl $name {
            /// Every variant, in order.
            pub const ALL: &'static [Self] = &[$(Self::$variant),+];

            /// The word for this variant.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $word,)+ }
            }

            /// Reads the word in any case.
            pub fn parse(typed: &str) -> Result<Self, $crate::Problem> {
                match $crate::value::word(typed).as_str() {
                    $($word => Ok(Self::$variant),)+
                    _ => Err($crate::Problem::unknown($kind, typed, [$($word),+])),
                }
            }
        }

        impl From<$name> for $crate::cell::Cell {
            fn from(word: $name) -> Self {
                word.name().into()
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
pub(crate) use words;

macro_rules! stored_as_text {
    ($($type:ty),+) => {$(
        impl From<$type> for Cell {
            fn from(value: $type) -> Self {
                Self::Text(value.to_string())
            }
        }
    )+};
}
stored_as_text!(Hot, Rotation);

words! {
    /// Where the hot set starts, in order of opening.
    Placement "placement" {
        /// Anywhere, at random.
        Scattered = "scattered",
        /// The connections opened first.
        First = "first",
        /// The connections opened last.
        Last = "last",
    }
}

words! {
    /// How an open loop spaces its requests.
    Arrivals "kind of arrivals" {
        /// Independent, with exponential gaps.
        Poisson = "poisson",
        /// Evenly.
        Uniform = "uniform",
    }
}

words! {
    /// What a process does while it has nothing to do.
    Wait "way of waiting" {
        /// It sleeps in the kernel, and has to be woken.
        Sleep = "sleep",
        /// It polls.
        Spin = "spin",
    }
}

words! {
    /// What runs a guest's instructions.
    Accelerator "accelerator" {
        /// KVM where this user can have it, and otherwise emulation.
        Auto = "auto",
        /// KVM, or an error.
        Kvm = "kvm",
        /// QEMU's own translator.
        Emulation = "emulation",
    }
}

words! {
    /// What carries the bytes.
    Transport "transport" {
        /// TCP over IPv4.
        Tcp = "tcp",
        /// TCP over IPv6.
        Tcp6 = "tcp6",
        /// Unix stream sockets.
        Unix = "unix",
        /// Two pipes a connection.
        Pipe = "pipe",
    }
}

impl Transport {
    /// Whether its address is a path in the file system.
    pub fn has_path(self) -> bool {
        matches!(self, Self::Unix | Self::Pipe)
    }

    /// The descriptors that each side needs for one connection.
    pub fn descriptors(self) -> u64 {
        if self == Self::Pipe { 2 } else { 1 }
    }
}

/// How many connections are hot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hot {
    /// A percentage of the pool.
    Percent(f64),
    /// So many connections.
    Count(u32),
}

impl Hot {
    /// Reads `1%` or `20`.
    pub fn parse(typed: &str) -> Result<Self, Problem> {
        let plain = squeezed(typed);
        if plain.ends_with('%') {
            return percentage(typed).map(Self::Percent);
        }
        match plain.parse::<f64>() {
            Ok(number)
                if plain.contains('.')
                    && number > 0.0
                    && (number <= 1.0 || number.fract() > 0.0) =>
            {
                let readings = if number <= 1.0 {
                    format!("\"{}\" or \"{}%\"", text::percent(number), text::rounded(number))
                } else {
                    format!("\"{plain}%\"")
                };
                Err(Problem::new(
                    format!("`{plain}` could be a fraction, a percentage or a count"),
                    format!("write a share as {readings}, or a count as a whole number"),
                ))
            }
            _ => count(typed, 1..=MAX_CONNECTIONS).map(Self::Count).map_err(|problem| {
                Problem::new(problem.cause, "write a share such as \"1%\", or a count from 1 up")
            }),
        }
    }

    /// The count in a pool of this size: the nearest whole connection, and at least one.
    pub fn of(self, connections: u32) -> u32 {
        match self {
            Self::Percent(percent) => {
                ((f64::from(connections) * percent / 100.0).round() as u32).max(1)
            }
            Self::Count(count) => count,
        }
    }
}

impl Display for Hot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Percent(percent) => write!(f, "{percent}%"),
            Self::Count(count) => write!(f, "{count}"),
        }
    }
}

/// When a hot connection hands over to a random cold one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rotation {
    /// After each reply.
    Request,
    /// The hot set is fixed.
    Never,
    /// After the first reply in each period of load.
    Every(Duration),
}

impl Rotation {
    /// Reads `request`, `never` or a duration.
    pub fn parse(typed: &str) -> Result<Self, Problem> {
        match word(typed).as_str() {
            "request" => Ok(Self::Request),
            "never" => Ok(Self::Never),
            other if other.starts_with(|c: char| c.is_ascii_digit()) => {
                duration(typed, Duration::from_micros(1)..=MAX_DURATION).map(Self::Every)
            }
            _ => Err(Problem::unknown(
                "rotation",
                typed,
                ["request", "never", "a duration such as 100ms"],
            )),
        }
    }
}

impl Display for Rotation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Request => f.write_str("request"),
            Self::Never => f.write_str("never"),
            Self::Every(period) => f.write_str(&duration_text(*period)),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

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
}
