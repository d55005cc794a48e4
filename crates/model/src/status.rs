//! The HTTP statuses that count as success.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::cell::Cell;
use crate::{Problem, value};

/// The default, as a user would type it.
const USUAL: &str = "2xx 304";

/// A set of statuses from 200 to 599, with a word of bits for each hundred.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Statuses([u128; 4]);

const WHOLE_CLASS: u128 = (1 << 100) - 1;

impl Statuses {
    /// Reads statuses and classes, such as `200 302` or `2xx, 404`.
    pub fn parse(typed: &str) -> Result<Self, Problem> {
        let refuse = |word: &str| {
            Problem::new(
                format!("`{word:.60}` is not a status from 200 to 599"),
                "write one or several, as in \"200 302\" or \"2xx 404\"",
            )
        };
        let (typed, mut classes) = (value::word(typed), [0; 4]);
        for word in typed.split([' ', '\t', ',']).filter(|word| !word.is_empty()) {
            let (class, bits) = match word.as_bytes() {
                [class @ b'2'..=b'5', b'x', b'x'] => (class, WHOLE_CLASS),
                [class @ b'2'..=b'5', tens @ b'0'..=b'9', ones @ b'0'..=b'9'] => {
                    (class, 1 << ((tens - b'0') * 10 + ones - b'0'))
                }
                _ => return Err(refuse(word)),
            };
            classes[usize::from(class - b'2')] |= bits;
        }
        if classes == [0; 4] { Err(refuse(&typed)) } else { Ok(Self(classes)) }
    }

    /// Whether a reply with this status is a success.
    #[inline]
    pub fn contains(&self, status: u16) -> bool {
        let class = self.0.get(usize::from(status / 100).wrapping_sub(2));
        class.is_some_and(|bits| bits >> (status % 100) & 1 == 1)
    }
}

/// Whether a server may give this status just because it is too busy.
pub fn may_be_overload(status: u16) -> bool {
    matches!(status, 408 | 429 | 500..600)
}

impl Default for Statuses {
    fn default() -> Self {
        Self::parse(USUAL).expect("the default is valid")
    }
}

impl Display for Statuses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = (2..).zip(self.0).flat_map(|(class, bits)| match bits {
            WHOLE_CLASS => vec![format!("{class}xx")],
            _ => {
                let all = class * 100..class * 100 + 100;
                all.filter(|it| self.contains(*it)).map(|it| it.to_string()).collect()
            }
        });
        f.write_str(&Vec::from_iter(words).join(" "))
    }
}

impl From<Statuses> for String {
    fn from(statuses: Statuses) -> Self {
        statuses.to_string()
    }
}

impl TryFrom<String> for Statuses {
    type Error = Problem;

    fn try_from(text: String) -> Result<Self, Problem> {
        Self::parse(&text)
    }
}

impl From<Statuses> for Cell {
    fn from(statuses: Statuses) -> Self {
        statuses.to_string().into()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_redirect_is_no_success_by_default() {
        let good = (0..1000).filter(|status| Statuses::default().contains(*status));
        assert_eq!(Vec::from_iter(good), Vec::from_iter((200..300).chain([304])));
        assert_eq!(Statuses::parse("404, 2XX 200").unwrap().to_string(), "2xx 404");
        for wrong in ["", "101", "600", "20", "2x0", "ok"] {
            assert!(Statuses::parse(wrong).is_err(), "{wrong}");
        }
    }

    proptest! {
        #[test]
        fn a_set_holds_just_what_was_typed(set in prop::collection::btree_set(200u16..600, 1..9)) {
            let typed = Vec::from_iter(set.iter().map(u16::to_string)).join(" ");
            let parsed = Statuses::parse(&typed).unwrap();
            prop_assert!((0..1000).all(|status| parsed.contains(status) == set.contains(&status)));
            prop_assert_eq!(parsed.to_string(), typed);
        }
    }
}
