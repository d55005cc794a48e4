//! The `{name}` placeholders in a user's command.

use std::collections::BTreeMap;

use crate::value;

/// The placeholders that hotcold fills in the command of a server.
pub const OF_SERVER: [&str; 10] = [
    "address",
    "host",
    "port",
    "socket",
    "response_bytes",
    "connections",
    "threads",
    WORK,
    "certificate",
    "key",
];
/// Those that it fills in the command of a load tool.
pub const OF_TOOL: [&str; 11] = [
    "url",
    "address",
    "host",
    "port",
    "socket",
    "hot_count",
    "seconds",
    "seed",
    "rate",
    "pipeline",
    "requests_per_connection",
];
/// The placeholder for the parameter `work`. A variable of the same name takes its place.
pub const WORK: &str = "work_ns";

/// Whether hotcold fills a placeholder of this name in some command.
pub fn is_own(name: &str) -> bool {
    OF_SERVER.contains(&name) || OF_TOOL.contains(&name)
}

/// What stands in braces, apart from a shell's `${name}`.
pub fn names(word: &str) -> impl Iterator<Item = &str> {
    let starts = word.match_indices('{').filter(|(at, _)| !word[..*at].ends_with('$'));
    let names = starts.filter_map(|(at, _)| Some(word[at + 1..].split_once('}')?.0));
    names.filter(|name| !name.contains(char::is_whitespace))
}

/// Replaces each `{name}` for which `value_of` has a value. Values are not searched again, and
/// other text in braces stays as it is.
pub fn fill(word: &str, mut value_of: impl FnMut(&str) -> Option<String>) -> String {
    let mut pieces = word.split('{');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |filled, piece| {
        let known = piece.split_once('}').and_then(|(name, rest)| Some(value_of(name)? + rest));
        filled + &known.unwrap_or_else(|| format!("{{{piece}"))
    })
}

/// The variable that a placeholder names, in whatever case.
pub fn variable<T: Clone>(variables: &BTreeMap<String, T>, name: &str) -> Option<T> {
    variables.get(&value::key(name)).filter(|_| !name.contains(char::is_whitespace)).cloned()
}

/// Whether any of these words has a placeholder for the variable with this name.
pub fn uses(words: &[String], name: &str) -> bool {
    let only = BTreeMap::from([(name.to_owned(), String::new())]);
    words.iter().any(|word| fill(word, |found| variable(&only, found)) != *word)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_value_arrives_as_it_is_and_the_rest_stays(value in ".*|\\{port\\}", other in "[{}b ]{0,8}") {
            let value_of = |name: &str| match name {
                "a" => Some(value.clone()),
                "port" => Some("80".into()),
                _ => None,
            };
            let filled = fill(&format!("{other}{{a}}:{{port}}{other}"), value_of);
            prop_assert_eq!(filled, format!("{other}{value}:80{other}"));
        }
    }
}
