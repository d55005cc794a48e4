//! Numbers and lists as people read them.

use std::time::Duration;

/// `12345` as `12,345`.
pub fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let mut text = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// A number to three significant digits. From 100 up it is a whole number with thousands
/// separators.
pub fn rounded(number: f64) -> String {
    let size = number.abs();
    if size >= 99.95 {
        let sign = if number < 0.0 { "-" } else { "" };
        return format!("{sign}{}", grouped(size.round() as u64));
    }
    if size == 0.0 {
        return "0".into();
    }
    let decimals = (2.0 - size.log10().floor()).clamp(1.0, 9.0) as usize;
    format!("{number:.decimals$}").trim_end_matches('0').trim_end_matches('.').into()
}

/// A change as a whole number with its sign: `+1,200`, `-35`, `0`.
pub fn signed(change: f64) -> String {
    match change.abs().round() as u64 {
        0 => "0".into(),
        size => format!("{}{}", if change < 0.0 { '-' } else { '+' }, grouped(size)),
    }
}

/// A share as a percentage: `0.015` is `1.5%`.
pub fn percent(share: f64) -> String {
    format!("{}%", rounded(share * 100.0))
}

/// A duration to three significant digits, in the unit that suits it.
pub fn duration(span: Duration) -> String {
    let seconds = span.as_secs_f64();
    match seconds {
        0.0 => "0 s".into(),
        ..1e-3 => format!("{} µs", rounded(seconds * 1e6)),
        ..1.0 => format!("{} ms", rounded(seconds * 1e3)),
        ..120.0 => format!("{} s", rounded(seconds)),
        ..7200.0 => format!("{} min", rounded(seconds / 60.0)),
        _ => format!("{} h", rounded(seconds / 3600.0)),
    }
}

/// The same for a number of seconds, which may come from a file and be out of all range.
pub fn seconds(seconds: f64) -> String {
    Duration::try_from_secs_f64(seconds).map_or_else(|_| format!("{seconds:e} s"), duration)
}

/// `512 MiB`, `8.38 GiB`.
pub fn memory(bytes: u64) -> String {
    match bytes as f64 / 1048576.0 {
        mib @ ..1024.0 => format!("{} MiB", rounded(mib)),
        mib => format!("{} GiB", rounded(mib / 1024.0)),
    }
}

/// Bytes per second as a bit rate: `940 Mbit/s`.
pub fn bit_rate(bytes_per_s: f64) -> String {
    match bytes_per_s * 8.0 / 1e6 {
        megabits @ ..1000.0 => format!("{} Mbit/s", rounded(megabits)),
        megabits => format!("{} Gbit/s", rounded(megabits / 1e3)),
    }
}

/// `1 point`, `2,000 points`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// `1 core`, `0.5 cores`.
pub fn cores(count: f64) -> String {
    format!("{} core{}", rounded(count), if count == 1.0 { "" } else { "s" })
}

/// `a`, `a and b`, `a, b and c`.
pub fn listed(items: &[String]) -> String {
    match items {
        [] => String::new(),
        [only] => only.clone(),
        [most @ .., last] => format!("{} and {last}", most.join(", ")),
    }
}

/// The same, with the items beyond `most` only counted: `a, b and 7 more`.
pub fn listed_at_most(items: &[String], most: usize) -> String {
    match items.split_at_checked(most).filter(|(_, rest)| rest.len() > 1) {
        Some((first, rest)) => format!("{} and {} more", first.join(", "), rest.len()),
        None => listed(items),
    }
}

/// The last lines of a program's output under a heading, to append to an error's cause.
pub fn last_lines(heading: &str, output: &str) -> String {
    let mut lines: Vec<&str> =
        output.lines().rev().filter(|line| !line.trim().is_empty()).take(8).collect();
    if lines.is_empty() {
        return String::new();
    }
    lines.reverse();
    let shown: String =
        lines.iter().map(|line| format!("\n  | {:.300}", line.trim_end())).collect();
    format!("\n{heading}:{shown}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits() {
        let shown = [0.0, 0.012345, 1.0, 10.0, 12.34, 99.99, 1234567.8, -1500.0].map(rounded);
        assert_eq!(shown, ["0", "0.0123", "1", "10", "12.3", "100", "1,234,568", "-1,500"]);
    }
}
