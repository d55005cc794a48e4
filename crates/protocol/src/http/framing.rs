//! The HTTP/1.x framing (RFC 9112) that requests and replies share.

/// The size limit for the head of a request or reply. It also limits a chunk extension or a trailer
/// section.
pub const MAX_HEAD_BYTES: usize = 32 * 1024;

/// The bytes break the framing rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;

/// What a head's fields say about framing and persistence.
#[derive(Clone, Copy, Debug, Default)]
pub struct Framing {
    /// The `Content-Length`.
    pub length: Option<u64>,
    /// With a `Transfer-Encoding`: whether its last coding is `chunked`.
    pub chunked: Option<bool>,
    /// `Connection: close`.
    pub close: bool,
    /// `Connection: keep-alive`.
    pub keep_alive: bool,
}

impl Framing {
    /// Takes note of one header field.
    #[inline]
    pub fn field(&mut self, name: &str, value: &[u8]) -> Result<(), Malformed> {
        let items = || value.split(|byte| *byte == b',').map(<[u8]>::trim_ascii);
        if name.eq_ignore_ascii_case("content-length") {
            for item in items() {
                let length = decimal(item).ok_or(Malformed)?;
                if self.length.replace(length).is_some_and(|earlier| earlier != length) {
                    return Err(Malformed);
                }
            }
        } else if name.eq_ignore_ascii_case("connection") {
            self.close |= items().any(|item| item.eq_ignore_ascii_case(b"close"));
            self.keep_alive |= items().any(|item| item.eq_ignore_ascii_case(b"keep-alive"));
        } else if name.eq_ignore_ascii_case("transfer-encoding") {
            let last = items().rfind(|item| !item.is_empty());
            self.chunked = Some(last.is_some_and(|item| item.eq_ignore_ascii_case(b"chunked")));
        }
        Ok(())
    }

    /// Whether the connection stays open after a message of HTTP/1.`minor`.
    pub fn persists(&self, minor: u8) -> bool {
        !self.close && (minor >= 1 || self.keep_alive)
    }
}

fn decimal(digits: &[u8]) -> Option<u64> {
    if digits.is_empty() {
        return None;
    }
    digits.iter().try_fold(0u64, |sum, byte| {
        sum.checked_mul(10)?.checked_add(char::from(*byte).to_digit(10)?.into())
    })
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Done,
    Sized,
    SizeStart,
    Size,
    Extension,
    Chunk,
    ChunkEnd,
    TrailerStart,
    Trailer,
}

/// Skips over a body without storing it. The input may be split at any byte. The default value is a
/// finished body.
#[derive(Clone, Copy, Debug, Default)]
pub struct Body {
    remaining: u64,
    /// Framing bytes since the last chunk's data. Counted so that endless framing can be refused.
    overhead: u32,
    stage: Stage,
}

impl Body {
    /// A body of a known length.
    pub fn sized(length: u64) -> Self {
        Self {
            remaining: length,
            overhead: 0,
            stage: if length == 0 { Stage::Done } else { Stage::Sized },
        }
    }

    /// A chunked body, trailers included.
    pub fn chunked() -> Self {
        Self { remaining: 0, overhead: 0, stage: Stage::SizeStart }
    }

    /// Whether the whole body has been skipped.
    pub fn is_done(&self) -> bool {
        self.stage == Stage::Done
    }

    /// Returns how many bytes of `input` belong to the body.
    #[inline]
    pub fn skip(&mut self, input: &[u8]) -> Result<usize, Malformed> {
        self.read(input, |_| ())
    }

    /// The same, and shows the body's content to `see`.
    #[inline]
    pub fn read(&mut self, input: &[u8], mut see: impl FnMut(&[u8])) -> Result<usize, Malformed> {
        let mut taken = 0;
        while taken < input.len() && !self.is_done() {
            if matches!(self.stage, Stage::Sized | Stage::Chunk) {
                let data = self.remaining.min((input.len() - taken) as u64);
                see(&input[taken..taken + data as usize]);
                self.remaining -= data;
                self.overhead = 0;
                taken += data as usize;
                if self.remaining == 0 {
                    self.stage =
                        if self.stage == Stage::Sized { Stage::Done } else { Stage::ChunkEnd };
                }
            } else {
                self.stage = self.after(input[taken])?;
                taken += 1;
            }
        }
        Ok(taken)
    }

    fn after(&mut self, byte: u8) -> Result<Stage, Malformed> {
        self.overhead += 1;
        if self.overhead as usize > MAX_HEAD_BYTES {
            return Err(Malformed);
        }
        Ok(match (self.stage, byte, char::from(byte).to_digit(16)) {
            (Stage::SizeStart | Stage::Size, _, Some(digit)) => {
                self.remaining =
                    self.remaining.checked_mul(16).ok_or(Malformed)? + u64::from(digit);
                Stage::Size
            }
            (Stage::Size | Stage::Extension, b'\n', _) if self.remaining == 0 => {
                Stage::TrailerStart
            }
            (Stage::Size | Stage::Extension, b'\n', _) => Stage::Chunk,
            (Stage::Size, b';' | b' ' | b'\t' | b'\r', _) | (Stage::Extension, ..) => {
                Stage::Extension
            }
            (Stage::ChunkEnd | Stage::TrailerStart, b'\r', _) => self.stage,
            (Stage::ChunkEnd, b'\n', _) => Stage::SizeStart,
            (Stage::TrailerStart, b'\n', _) => Stage::Done,
            (Stage::Trailer, b'\n', _) => Stage::TrailerStart,
            (Stage::TrailerStart | Stage::Trailer, ..) => Stage::Trailer,
            _ => return Err(Malformed),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn lengths_must_be_digits_and_agree() {
        let read = |value: &str| {
            let mut framing = Framing::default();
            framing.field("CONTENT-length", value.as_bytes()).map(|()| framing.length)
        };
        assert_eq!(read("5, 5"), Ok(Some(5)));
        for bad in ["", "+5", "-1", "5, 6", "0x10", "99999999999999999999"] {
            assert_eq!(read(bad), Err(Malformed), "{bad}");
        }
    }

    #[test]
    fn broken_or_endless_chunk_framing_is_refused() {
        let endless = format!("0\r\n{}", "a: b\r\n".repeat(MAX_HEAD_BYTES));
        for bad in ["\r\n", "g\r\n", "1\r\nab\r\n", "fffffffffffffffff\r\n", &endless] {
            assert_eq!(Body::chunked().skip(bad.as_bytes()), Err(Malformed));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_chunked_body_ends_at_the_same_byte_however_it_is_split(
            chunks in prop::collection::vec(prop::collection::vec(any::<u8>(), 1..40), 0..5),
            step in 1..50usize,
        ) {
            let mut wire = Vec::new();
            for chunk in &chunks {
                wire.extend(format!("{:X};x=y\r\n", chunk.len()).bytes().chain(chunk.iter().copied()).chain(*b"\r\n"));
            }
            wire.extend(b"0\r\nTrailer: 1\r\n\r\n");
            let length = wire.len();
            wire.extend(b"GET / HTTP/1.1\r\n");
            let mut body = Body::chunked();
            let taken: usize = wire.chunks(step).map(|piece| body.skip(piece).unwrap()).sum();
            prop_assert_eq!((taken, body.is_done()), (length, true));
        }
    }
}
