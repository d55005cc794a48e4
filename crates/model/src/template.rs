//! Bytes to send or to look for, with the number of their connection or of their request.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::Problem;

/// The digits of the largest number.
const WIDEST: usize = 20;

/// What `{n}` and `{id}` stand for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Numbers {
    /// The connection's.
    pub n: u64,
    /// The request's.
    pub id: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Part {
    Bytes(#[serde(serialize_with = "to_base64", deserialize_with = "from_base64")] Vec<u8>),
    /// Each has the least number of its digits.
    N(usize),
    Id(usize),
}

fn to_base64<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&STANDARD.encode(bytes))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    STANDARD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)
}

/// Bytes with placeholders.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Template {
    parts: Vec<Part>,
    /// Whether it was given as bytes, and not as text.
    pub is_binary: bool,
}

/// The placeholder at the start of this text, and its length.
fn placeholder(text: &str) -> Option<(Part, usize)> {
    let end = text.bytes().take("{id:20}".len()).position(|byte| byte == b'}')?;
    let inside = text[..end].strip_prefix('{')?;
    let (name, width) = inside.split_once(':').unwrap_or((inside, "0"));
    let width = width.parse().ok().filter(|it| *it <= WIDEST && !width.starts_with('+'))?;
    match name {
        "n" => Some((Part::N(width), end + 1)),
        "id" => Some((Part::Id(width), end + 1)),
        _ => None,
    }
}

/// The placeholders in a text, each with its place.
fn placeholders(text: &str) -> impl Iterator<Item = (usize, Part, usize)> {
    let at = |(start, _)| {
        placeholder(&text[start..]).map(|(part, length)| (start, part, start + length))
    };
    text.match_indices('{').filter_map(at)
}

/// Each placeholder of a text, as it is spelled there.
pub fn spellings(text: &str) -> impl Iterator<Item = &str> {
    placeholders(text).map(|(start, _, end)| &text[start..end])
}

impl Template {
    /// A text in which `{n}` and `{id}` are placeholders. Other braces stay.
    pub fn text(text: &str) -> Self {
        let (mut parts, mut from) = (Vec::new(), 0);
        for (start, part, end) in placeholders(text) {
            parts.extend([Part::Bytes(text[from..start].into()), part]);
            from = end;
        }
        parts.push(Part::Bytes(text[from..].into()));
        Self { parts, is_binary: false }
    }

    /// Exactly these bytes.
    pub fn bytes(bytes: Vec<u8>) -> Self {
        Self { parts: vec![Part::Bytes(bytes)], is_binary: true }
    }

    /// Pairs of hexadecimal digits, with any spaces and placeholders between them.
    pub fn hex(text: &str) -> Result<Self, Problem> {
        let mut template = Self { is_binary: true, ..Self::text(text) };
        for part in &mut template.parts {
            let Part::Bytes(bytes) = part else { continue };
            let words = bytes.split(u8::is_ascii_whitespace).flat_map(|word| word.chunks(2));
            let digit = |it: &u8| char::from(*it).to_digit(16);
            let byte = |pair: &[u8]| Some((digit(&pair[0])? * 16 + digit(pair.get(1)?)?) as u8);
            *bytes = words.map(byte).collect::<Option<_>>().ok_or_else(|| {
                Problem::new(
                    "this is not pairs of hexadecimal digits",
                    "write each byte as two digits, as in \"c0 00\"",
                )
            })?;
        }
        Ok(template)
    }

    /// Its bytes, if it has no placeholder.
    #[inline]
    pub fn fixed(&self) -> Option<&[u8]> {
        if let [Part::Bytes(bytes)] = &self.parts[..] { Some(bytes) } else { None }
    }

    /// Whether it has `{id}`.
    pub fn has_id(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Id(_)))
    }

    /// What stands between its placeholders.
    pub fn literals(&self) -> impl Iterator<Item = &[u8]> {
        self.parts
            .iter()
            .filter_map(|it| if let Part::Bytes(it) = it { Some(&it[..]) } else { None })
    }

    /// How many bytes it gives with these numbers.
    pub fn length(&self, Numbers { n, id }: Numbers) -> usize {
        let digits = |number: u64| number.checked_ilog10().unwrap_or(0) as usize + 1;
        let length = |part: &Part| match part {
            Part::Bytes(bytes) => bytes.len(),
            Part::N(width) => digits(n).max(*width),
            Part::Id(width) => digits(id).max(*width),
        };
        self.parts.iter().map(length).sum()
    }

    /// Appends those bytes.
    pub fn fill(&self, Numbers { n, id }: Numbers, output: &mut Vec<u8>) {
        for part in &self.parts {
            match part {
                Part::Bytes(bytes) => output.write_all(bytes),
                Part::N(width) => write!(output, "{n:0width$}"),
                Part::Id(width) => write!(output, "{id:0width$}"),
            }
            .expect("a vector takes any bytes");
        }
    }

    /// The same bytes, for which `room` is used only if there are placeholders.
    #[inline]
    pub fn filled<'a>(&'a self, numbers: Numbers, room: &'a mut Vec<u8>) -> &'a [u8] {
        self.fixed().unwrap_or_else(|| {
            room.clear();
            self.fill(numbers, room);
            room
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn filled(template: &Template, n: u64, id: u64) -> Vec<u8> {
        template.filled(Numbers { n, id }, &mut Vec::new()).into()
    }

    #[test]
    fn numbers_are_padded_and_other_braces_stay() {
        let text = Template::text(r#"{"a":{id},"b":"{n:3}{{n}}{N}{n:99}{é}"}"#);
        assert_eq!(filled(&text, 7, 12), r#"{"a":12,"b":"007{7}{N}{n:99}{é}"}"#.as_bytes());
        assert_eq!(filled(&Template::hex("C0 00ff {n:2}\n01").unwrap(), 5, 0), b"\xc0\0\xff05\x01");
        for bad in ["c", "c 0", "0x00", "gg", "é", "+1"] {
            assert!(Template::hex(bad).is_err(), "{bad}");
        }
    }

    proptest! {
        #[test]
        fn the_length_is_known_beforehand_and_survives_the_wire(
            text in "([{}:é2]|n|id|\\{n:[0-9]\\}){0,12}", n in 0..2000u64, id in any::<u64>(),
        ) {
            let template = Template::text(&text);
            prop_assert_eq!(filled(&template, n, id).len(), template.length(Numbers { n, id }));
            let sent = serde_json::to_string(&template).unwrap();
            prop_assert_eq!(serde_json::from_str::<Template>(&sent).unwrap(), template);
        }
    }
}
