//! What an error may quote of a file that could not be read. Its secrets cannot be located then, so
//! only values under keys that are known to be harmless are shown.

use hotcold_model::secret;

use super::secrets::{Secrets, comments};
use super::{FIGURE_KEYS, SETTINGS};
use crate::parameter::Param;
use crate::parameter::named::{VARIABLE, canonical};

/// The keys of published points, of a running server, of a script and of a hosts file.
const OTHER_KEYS: [&str; 12] = [
    "over", "baseline", "label", "points", "server", "address", "pid", "cgroup", "ca", "insecure",
    "clients", "ssh",
];
/// A figure may name a secret value under these.
const NAMING: [&str; 4] = ["order", "names", "colours", "colors"];

fn is_of_key(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

fn may_be_secret(key: &str) -> bool {
    key.starts_with(VARIABLE)
        || ["send", "expect"].contains(&key.trim_end_matches("_hex"))
        || Param::find(key).is_ok_and(|it| it.is_some_and(Param::may_be_secret))
}

fn is_known(key: &str) -> bool {
    Param::find(key).is_ok_and(|it| it.is_some())
        || key.starts_with("net.")
        || SETTINGS.iter().any(|it| it.key == key)
        || FIGURE_KEYS.contains(&key)
        || OTHER_KEYS.contains(&key)
}

/// The text with stars over its comments and all doubtful values. Keys and punctuation stay, and so
/// does the position of every byte.
pub fn masked(text: &str) -> String {
    let mut text = text.to_owned();
    comments(&text)
        .into_iter()
        .for_each(|it| text.replace_range(it.start + 1..it.end, &"*".repeat(it.len() - 1)));
    // A script has a `heartbeat` too, and that one is text to send.
    let has_script = text.to_lowercase().contains("script");
    let is_known = |key: &str| is_known(key) && !(has_script && key == "heartbeat");
    let (mut depth, mut is_clear) = (0, false);
    let line = |line: &str| {
        let start = line.trim_start_matches(['\u{feff}', ' ', '\t', '"', '\'']);
        let (key, rest) = start.split_at(start.find(|c| !is_of_key(c)).unwrap_or(start.len()));
        let is_section = depth == 0 && start.starts_with('[');
        let mut words = line.split(|c| !is_of_key(c)).map(canonical);
        let code = line.trim_end().trim_end_matches('*').strip_suffix('#').unwrap_or(line);
        let is_harmless = !words.any(|it| may_be_secret(&it) || NAMING.contains(&&*it))
            && secret::in_word(code, true) == code;
        is_clear = is_harmless && if depth > 0 { is_clear } else { is_known(&canonical(key)) };
        depth = (depth + line.matches('[').count()).saturating_sub(line.matches(']').count());
        // A bare token in Base64 ends in equals signs too.
        let after = rest.trim_start_matches(['"', '\'', ' ']).strip_prefix(['=', ':']);
        let has_key = after.is_some_and(|value| value.contains(char::is_alphanumeric));
        let shown = match () {
            () if is_clear || (is_section && !line.contains('=')) => line.len(),
            () if has_key => line.len() - rest.len(),
            () => 0,
        };
        let star = |c: char| match c.is_whitespace() || "\u{feff}\"'[]{},=:#".contains(c) {
            true => c.to_string(),
            false => "*".repeat(c.len_utf8()),
        };
        line[..shown].to_owned() + &String::from_iter(line[shown..].chars().map(star))
    };
    text.split_inclusive('\n').map(line).collect()
}

/// A `--set` as an error may quote it.
pub fn masked_override(assignment: &str) -> String {
    match assignment.split_once('=') {
        Some((key, _))
            if is_known(&canonical(key))
                && !key.contains(VARIABLE)
                && !assignment.contains('?') =>
        {
            Secrets::default().assignment(assignment)
        }
        _ => assignment.trim_start().chars().take_while(|c| is_of_key(*c)).collect(),
    }
}
