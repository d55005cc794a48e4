//! The names of all of a kernel's functions, in a twentieth of the space.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

const BYTES_PER_NAME: usize = 2;
const BITS_SET: u64 = 8;

/// A Bloom filter. It never denies a name that it holds, and admits one in 2,000 of the others.
/// Runs store it, so its hash must never change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct NameFilter(Vec<u8>);

impl NameFilter {
    /// A filter that holds these names.
    pub fn of<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> Self {
        let mut bytes = vec![0; names.len() * BYTES_PER_NAME + 1];
        let length = bytes.len();
        names.flat_map(|name| bits(name, length)).for_each(|(byte, mask)| bytes[byte] |= mask);
        Self(bytes)
    }

    /// Whether the name is certainly not among them.
    pub fn lacks(&self, name: &str) -> bool {
        bits(name, self.0.len()).any(|(byte, mask)| self.0[byte] & mask == 0)
    }
}

/// The name's bits, by double hashing with the halves of its FNV-1a hash.
fn bits(name: &str, bytes: usize) -> impl Iterator<Item = (usize, u8)> + use<> {
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    let hash = name.bytes().fold(0xcbf2_9ce4_8422_2325, step);
    (0..BITS_SET).map(move |index| {
        let bit = ((hash >> 32) + index * (hash & 0xffff_ffff)) % (bytes as u64 * 8);
        (bit as usize / 8, 1 << (bit % 8))
    })
}

impl From<NameFilter> for String {
    fn from(filter: NameFilter) -> Self {
        STANDARD.encode(filter.0)
    }
}

impl TryFrom<String> for NameFilter {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes = STANDARD.decode(text).ok().filter(|bytes| !bytes.is_empty());
        bytes.map(Self).ok_or("the filter is not Base64")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_every_name_and_few_others() {
        let names = |stem: &str| Vec::from_iter((0..20_000).map(|it| format!("{stem}_{it}")));
        let (held, others) = (names("tcp"), names("udp"));
        let filter = NameFilter::of(held.iter().map(String::as_str));
        assert!(!held.iter().any(|name| filter.lacks(name)));
        assert!(others.iter().filter(|name| !filter.lacks(name)).count() < 30);
    }

    #[test]
    fn a_stored_filter_keeps_its_meaning() {
        let filter = NameFilter::of(["do_select", "fdget"].into_iter());
        assert_eq!(String::from(filter), "KAT+g1A=");
    }
}
