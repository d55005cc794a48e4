//! Finds bytes in a stream that is split anywhere, without keeping the stream.

use memchr::{memchr_iter, memmem};

/// The search in one stream.
#[derive(Clone, Copy, Debug, Default)]
pub struct Search {
    /// So many bytes at the end of the stream so far are the start of the needle.
    matched: u16,
}

impl Search {
    /// Returns how many bytes of `input` it takes to complete the needle. The search then starts
    /// afresh. Until then, every call must have the same needle, of 1 to 65,535 bytes.
    #[inline]
    pub fn find(&mut self, needle: &[u8], input: &[u8]) -> Option<usize> {
        if self.matched == 0 && input.starts_with(needle) {
            return Some(needle.len());
        }
        let earlier = &needle[..usize::from(std::mem::take(&mut self.matched))];
        for start in memchr_iter(needle[0], earlier) {
            let Some(rest) = needle.strip_prefix(&earlier[start..]) else { continue };
            if input.starts_with(rest) {
                return Some(rest.len());
            } else if rest.starts_with(input) {
                self.matched = (needle.len() - rest.len() + input.len()) as u16;
                return None;
            }
        }
        if let Some(start) = memmem::find(input, needle) {
            return Some(start + needle.len());
        }
        let end = &input[input.len().saturating_sub(needle.len())..];
        let mut tails = memchr_iter(needle[0], end).map(|start| &end[start..]);
        self.matched = tails.find(|tail| needle.starts_with(tail)).map_or(0, |it| it.len() as u16);
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_split_finds_what_a_plain_search_finds(wanted in "[ab]{1,5}", text in "[ab]{0,30}", step in 1usize..9) {
            let (mut search, mut pieces) = (Search::default(), text.as_bytes().chunks(step).enumerate());
            let end = pieces.find_map(|(number, it)| Some(number * step + search.find(wanted.as_bytes(), it)?));
            prop_assert_eq!(end, text.find(&wanted).map(|start| start + wanted.len()));
        }
    }
}
