//! Values as users type them. Files, `--set` and flags all pass through these parsers.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::{Problem, text};

/// The most connections in one pool.
pub const MAX_CONNECTIONS: u32 = 10_000_000;

/// The longest that any duration may be.
pub const MAX_DURATION: Duration = Duration::from_secs(24 * 3600);

/// A word in canonical spelling: trimmed, and in lower case.
pub fn word(typed: &str) -> String {
    typed.trim().to_lowercase()
}

/// A key in canonical spelling, so that `Response-Bytes` becomes `response_bytes`.
pub fn key(typed: &str) -> String {
    word(typed).replace(['-', ' '], "_")
}

pub(crate) fn squeezed(typed: &str) -> String {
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

pub(crate) fn whole(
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

/// An amount of memory in bytes: `2GiB`, or `512M` as QEMU writes it.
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

/// Parses a value, or returns `None` if the user typed the word passed as `none`.
pub fn unless<T>(
    none: &str,
    typed: &str,
    parse: fn(&str) -> Result<T, Problem>,
) -> Result<Option<T>, Problem> {
    if word(typed) == none { Ok(None) } else { parse(typed).map(Some) }
}

/// Requests per second: `5000`, `5k`, `0.5/s`, or a count over any duration, such as `6/min` or
/// `100/5s`.
pub fn rate(typed: &str) -> Result<f64, Problem> {
    let (count, span) = typed.split_once('/').unwrap_or((typed, "s"));
    let one = if span.trim().starts_with(char::is_alphabetic) { "1" } else { "" };
    let span = duration(&format!("{one}{span}"), Duration::from_nanos(1)..=MAX_DURATION).ok();
    let number = scaled(count, &[("k", 1e3), ("m", 1e6)])
        .zip(span)
        .map(|(count, span)| count / span.as_secs_f64());
    let number = number.ok_or_else(|| {
        let remedy = "write requests a second, as in 5000, or a count over a time, as in 1200/min";
        Problem::new(format!("`{}` is not a rate", typed.trim()), remedy)
    })?;
    in_range(number, typed, 0.1..=1e7, |end| text::rounded(*end))
}

/// The warning about a rate such as `5m`, whose author may have meant five a minute.
pub fn about_rate(typed: &str) -> Option<Problem> {
    let count = typed.trim().strip_suffix('m').filter(|_| !typed.contains('/'))?.trim();
    Some(Problem::new(
        format!("the rate `{}` means {count} million requests a second", typed.trim()),
        format!("Write `{count}/min` for {count} a minute, or `{count}M` to silence this warning."),
    ))
}

/// A duration with its unit: `2us`, `1.5 s`, or a bare `0`.
pub fn duration(typed: &str, range: RangeInclusive<Duration>) -> Result<Duration, Problem> {
    let plain = squeezed(typed).replace(['µ', 'μ'], "u");
    let zero = if plain.starts_with('.') { "0" } else { "" };
    let span = humantime::parse_duration(&format!("{zero}{plain}")).map_err(|_| {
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
                "write it with a percent sign, as in \"5%\" or \"0.5%\"",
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
