//! Takes what may be secret out of a user's text, before it is stored or printed.
//!
//! What is known to be a credential becomes [`HIDDEN`], so that a new token still gives the same
//! point. A query's value or a message may also be part of the workload, so it leaves a short digest.
//! Hiding a text twice changes nothing more.

use std::ops::Range;

use sha1::{Digest, Sha1};

/// What stands in place of a credential.
pub const HIDDEN: &str = "(hidden)";
const DIGEST: &str = "(hidden:";

/// A shorter piece of a secret could be any word of a message, and is not taken out of one.
pub const SHORTEST_SCRUBBED: usize = 6;

/// A name that holds one of these anywhere is that of a secret.
const TELLING: [&str; 4] = ["password", "passwd", "passphrase", "secret"];
/// So is one that ends in one of these,
const ENDINGS: [&str; 10] = [
    "token",
    "key",
    "apikeys",
    "pass",
    "pwd",
    "auth",
    "authorization",
    "cookie",
    "sessionid",
    "signature",
];
/// and one whose last word is one of these,
const LAST_WORDS: [&str; 8] =
    ["pw", "credential", "credentials", "sig", "bearer", "jwt", "dsn", "session"];
/// unless it is one of these.
const HARMLESS: [&str; 4] = ["bypass", "compass", "hotkey", "monkey"];
/// In a URL's query, these names are those of secrets too.
const IN_QUERY: [&str; 4] = ["code", "otp", "pin", "sid"];

/// Whether part of this text has been taken out.
pub fn is_hidden(text: &str) -> bool {
    text.contains(HIDDEN) || text.contains(DIGEST)
}

/// Whether the name of an argument, a variable or a field says that its value is secret.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    let words = name.split(|c: char| !c.is_alphabetic());
    let words = Vec::from_iter(words.filter(|it| !["", "value"].contains(it)));
    let (joined, last) = (words.concat(), words.last().unwrap_or(&""));
    TELLING.iter().any(|it| joined.contains(it))
        || (ENDINGS.iter().any(|it| joined.ends_with(it)) && !HARMLESS.contains(last))
        || LAST_WORDS.contains(last)
        || joined == "tokens"
}

/// Whether a value under a secret name only turns something on or off.
pub fn is_switch(value: &str) -> bool {
    ["", "on", "off", "true", "false", "yes", "no", "none"].contains(&&*value.to_lowercase())
}

/// Only a digest of a text. Credentials within it do not enter that, so they cannot be guessed.
pub fn digest(text: &str) -> String {
    if text == HIDDEN || text.starts_with(DIGEST) {
        return text.into();
    }
    let hash = Sha1::digest(in_word(text, false));
    format!("{DIGEST}{:02x}{:02x}{:02x})", hash[0], hash[1], hash[2])
}

/// A number that tells a value from the others that are hidden alike, in every run.
pub fn tag(text: &str) -> u16 {
    let hash = Sha1::digest(text);
    u16::from_be_bytes([hash[0], hash[1]])
}

/// A URL or a path, without its user, its password, and the values of its query and fragment.
pub fn in_url(url: &str) -> String {
    let (mut shown, start) = (String::new(), url.find("://").map_or(0, |at| at + 3));
    // A password may hold a bare slash or question mark, unless what precedes that is a host.
    let authority = url[start..].split(['/', '?', '#']).next().unwrap_or_default();
    let has_no_port = |(_, port): (&str, &str)| !port.bytes().all(|it| it.is_ascii_digit());
    let is_cut_short =
        !authority.contains(['@', ']']) && authority.split_once(':').is_some_and(has_no_port);
    let mut rest = url;
    if let Some(at) = if is_cut_short { &url[start..] } else { authority }.rfind('@') {
        (shown, rest) = (format!("{}{HIDDEN}", &url[..start]), &url[start + at..]);
    }
    let (path, query) = rest.split_at(rest.find(['?', '#']).map_or(rest.len(), |at| at + 1));
    let pair = |pair: &str| match pair.split_once('=') {
        // Base64 ends in equals signs.
        Some((name, value)) if !value.trim_matches('=').is_empty() => {
            match is_secret_name(name) || IN_QUERY.contains(&&*name.to_lowercase()) {
                _ if is_placeholder(value) => pair.into(),
                true => format!("{name}={HIDDEN}"),
                false => format!("{name}={}", digest(value)),
            }
        }
        _ if pair.is_empty() => String::new(),
        _ => digest(pair),
    };
    // Some servers keep their session in the path, as in `/a;jsessionid=1`.
    let parameter = |part: &str| match part.split_once('=') {
        Some((name, value)) if is_secret_name(name) => {
            format!(
                "{name}={HIDDEN}{}",
                value.find(['/', ';', '?', '#']).map_or("", |at| &value[at..])
            )
        }
        _ => part.into(),
    };
    shown
        + &String::from_iter(path.split_inclusive(';').map(parameter))
        + &Vec::from_iter(query.split('&').map(pair)).join("&")
}

/// A command without its secret arguments, and without the secrets in its URLs.
pub fn in_command(words: &[String]) -> Vec<String> {
    let word = |(index, word): (usize, &String)| {
        let before = index.checked_sub(1).map_or("", |index| &words[index]);
        let is_flag = before.starts_with('-') && before.chars().all(is_of_name);
        match is_flag && is_secret_name(before) && is_value(word) {
            true => HIDDEN.into(),
            false if ["-u", "--user"].contains(&before) && word.contains(':') => HIDDEN.into(),
            false => in_word(word, is_flag && !before.starts_with("--") && before.ends_with('c')),
        }
    };
    words.iter().enumerate().map(word).collect()
}

/// One argument without its secrets. It may be a `script` for a shell, with several of its own.
pub fn in_word(word: &str, is_script: bool) -> String {
    let without_comment = |line: &str| {
        let is_start = |at: &usize| line[..*at].chars().next_back().is_none_or(char::is_whitespace);
        match line.match_indices('#').map(|(at, _)| at).find(is_start).filter(|_| is_script) {
            Some(at) => format!("{}# {HIDDEN}", &line[..at]),
            None => line.into(),
        }
    };
    let word = &*Vec::from_iter(word.split('\n').map(without_comment)).join("\n");
    let (mut shown, mut rest) = (String::new(), word);
    while let Some(value) = next_secret(rest, !is_script && rest.len() == word.len()) {
        shown = shown + &rest[..value.start] + HIDDEN;
        rest = &rest[value.end..];
    }
    let url = |piece: &str| {
        let (text, end) = piece.split_at(piece.trim_end_matches(ends_word).len());
        let value = text.find('=').filter(|at| text[..*at].chars().all(is_of_name));
        let (flag, text) = text.split_at(value.map_or(0, |at| at + 1));
        let has_login = text.split_once('@').is_some_and(|(user, _)| user.contains(':'));
        let has_query = text
            .split_once('?')
            .is_some_and(|(path, query)| path.contains('/') && query.contains('='));
        match text.contains("://") || text.starts_with('/') || has_login || has_query {
            true => format!("{flag}{}{end}", in_url(text)),
            false => piece.into(),
        }
    };
    (shown + rest).split_inclusive(ends_word).map(url).collect()
}

fn is_of_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

fn ends_word(c: char) -> bool {
    c.is_whitespace() || "\"'".contains(c)
}

fn is_placeholder(value: &str) -> bool {
    let name = value.strip_prefix('{').and_then(|it| it.strip_suffix('}'));
    name.is_some_and(|name| name.chars().all(is_of_name))
}

fn is_value(value: &str) -> bool {
    !(value.starts_with("--") || is_switch(value.trim_matches('=')) || is_placeholder(value))
}

/// Where the first value with a secret name stands: after `name=`, `name:` or `--name `. If the
/// text `is_one_argument` and begins with that name, the value is all the rest.
fn next_secret(text: &str, is_one_argument: bool) -> Option<Range<usize>> {
    let mut end = 0;
    loop {
        let start = end + text[end..].find(is_of_name)?;
        end = text[start..].find(|c| !is_of_name(c)).map(|length| start + length)?;
        let (name, after) = (&text[start..end], text[end..].trim_start_matches(['"', '\'', '\\']));
        let Some(sign) = after.trim_start().chars().next().filter(|_| is_secret_name(name)) else {
            continue;
        };
        let value = match sign {
            // The user or the host of a URL.
            ':' if text[..start].ends_with(['/', '@']) => continue,
            // A password in Base64, before the host.
            '=' if after.trim_start_matches('=').starts_with('@')
                && text[..start].rsplit(ends_word).next().is_some_and(|it| it.contains(':')) =>
            {
                continue;
            }
            '=' | ':' => after.trim_start()[1..].trim_start(),
            _ if name.starts_with('-') && after.starts_with(char::is_whitespace) => {
                after.trim_start().trim_start_matches("\\\n").trim_start()
            }
            _ => continue,
        };
        let quote = value.chars().next().filter(|c| "\"'".contains(*c));
        let value = &value[quote.map_or(0, char::len_utf8)..];
        let length = match quote {
            Some(quote) => value.find(quote),
            None if is_one_argument && start == 0 => None,
            // A header's value has several words.
            None if sign == ':' => value.find(['"', '\'', '\n']),
            None if text[..start].ends_with(['?', '&']) => value.find(|c| ends_word(c) || c == '&'),
            None => value
                .match_indices(ends_word)
                .map(|(at, _)| at)
                .find(|at| !value[..*at].ends_with('\\')),
        };
        let (from, length) = (text.len() - value.len(), length.unwrap_or(value.len()));
        if is_value(&value[..length]) {
            return Some(from..from + length);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn command(words: &[&str]) -> String {
        in_command(&Vec::from_iter(words.iter().map(|it| it.to_string()))).join("|")
    }

    #[test]
    fn a_new_token_gives_the_same_path_and_a_new_value_does_not() {
        assert_eq!(in_url("/ws?token=a&size=1"), in_url("/ws?token=b&size=1"));
        assert_ne!(in_url("/ws?token=a&size=1"), in_url("/ws?token=a&size=2"));
        assert_eq!(digest(r#"{"password":"a","n":1}"#), digest(r#"{"password":"b","n":1}"#));
        assert_ne!(digest(r#"{"password":"a","n":1}"#), digest(r#"{"password":"a","n":2}"#));
        // Stored runs hold this digest, which is the start of SHA-1's test vector.
        assert_eq!(in_url("/a@b?c=abc"), "/a@b?c=(hidden:a9993e)");
    }

    #[test]
    fn a_command_loses_its_secrets_and_nothing_else() {
        let plain = [
            "srv",
            "--key",
            "{key}",
            "--key={key}",
            "--auth=off",
            "--max-tokens",
            "9",
            "--bypass=x",
        ];
        assert_eq!(command(&plain), plain.join("|"));
        assert_eq!(command(&["root:Z+pw==@tcp(db)/x"]), "(hidden)@tcp(db)/x");
        assert_eq!(
            command(&["srv", "--db-password", "a b", "--token=c d", "--db=pg://u:p/w@h:1/d", "-v"]),
            "srv|--db-password|(hidden)|--token=(hidden)|--db=pg://(hidden)@h:1/d|-v"
        );
        assert_eq!(
            command(&[
                "sh",
                "-c",
                "API_KEY='a b' exec srv --requirepass c -p {port} -H 'Cookie: d e'"
            ]),
            "sh|-c|API_KEY='(hidden)' exec srv --requirepass (hidden) -p {port} -H 'Cookie: (hidden)'"
        );
    }

    #[test]
    fn a_script_loses_its_secrets_and_its_comments() {
        let script = "srv --password \\\n  ZA --token\tZB # ZC\n# ZD\nDB_PASSWORD=a\\ ZE srv $#";
        let shown = command(&["sh", "-c", script, "--user", "admin:ZF", "--dbpass", "ZG"]);
        assert!(!shown.contains('Z') && shown.contains("srv $#"), "{shown}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_spelling_keeps_the_secret(secret in "Z[A-Za-z0-9+_.-]{8,20}={0,2}") {
            for word in [
                "PGPASS=S", "MASTERKEY=S", "--api-key-2=S", "--token-value=S", "root:S@tcp(db)/x",
                "--url=localhost/x?t=S", "/a;jsessionid=S?b=1", "--password=S", "-Ddb.password=S", "http://S@h/", "amqp://u:S@h", "http://h/?S",
                "ws://h/?a=1&t=S#x", "/p#access_token=S", "Authorization: Bearer S", r#"{"apiKey": "S"}"#,
            ] {
                                let (before, after) = word.rsplit_once('S').unwrap();
                let shown = in_word(&[before, &secret, after].concat(), false);
                prop_assert!(!shown.contains(&secret[..9]), "{shown}");
                prop_assert_eq!(in_word(&shown, false), shown);
            }
        }

        #[test]
        fn any_text_can_be_hidden(text in "([ é=:@?&/'\"{}-]|key|://|a){0,20}") {
            prop_assert!(is_hidden(&digest(&text)));
            prop_assert_eq!(in_url(&text).is_empty(), in_word(&text, true).is_empty());
        }
    }
}
