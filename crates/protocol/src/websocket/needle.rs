//! Finds fixed bytes in a stream that is split anywhere, by Knuth, Morris and Pratt's method.

/// The bytes to look for. Each stream keeps only how many of them it has matched.
pub struct Needle {
    bytes: Vec<u8>,
    /// For each count of matched bytes, how many still match if the next one does not.
    fallback: Vec<u32>,
}

impl Needle {
    pub fn new(bytes: &[u8]) -> Self {
        let mut needle = Self { bytes: bytes.into(), fallback: vec![0, 0] };
        for (count, byte) in bytes.iter().enumerate().skip(1) {
            needle.fallback.push(needle.advance(needle.fallback[count], &[*byte]));
        }
        needle
    }

    /// The count of matched bytes after `input`. Once all have matched, it stays.
    pub fn advance(&self, mut matched: u32, input: &[u8]) -> u32 {
        for byte in input {
            if self.is_found(matched) {
                break;
            }
            while matched > 0 && self.bytes[matched as usize] != *byte {
                matched = self.fallback[matched as usize];
            }
            matched += u32::from(self.bytes[matched as usize] == *byte);
        }
        matched
    }

    pub fn is_found(&self, matched: u32) -> bool {
        matched as usize == self.bytes.len()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_split_finds_what_a_plain_search_finds(wanted in "[ab]{1,5}", text in "[ab]{0,30}", step in 1usize..9) {
            let needle = Needle::new(wanted.as_bytes());
            let matched = text.as_bytes().chunks(step).fold(0, |matched, it| needle.advance(matched, it));
            prop_assert_eq!(needle.is_found(matched), text.contains(&wanted));
        }
    }
}
