//! The WebSocket framing (RFC 6455) that the client and the server share.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha1::{Digest, Sha1};

/// The size limit for a message, and so for each of its frames.
pub const MAX_MESSAGE_BYTES: u32 = 16 << 20;

/// The size limit for a message that goes to every connection.
pub const MAX_BROADCAST_BYTES: u32 = 64 << 10;

const MAX_CONTROL_BYTES: usize = 125;
const LONGEST_HEADER: usize = 14;

const FINAL: u8 = 0x80;
const MASKED: u8 = 0x80;

/// What a frame is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opcode {
    /// Begins a message in UTF-8.
    Text = 1,
    /// Begins a message of any bytes.
    Binary = 2,
    /// Ends the connection.
    Close = 8,
    /// Asks for a pong with the same payload.
    Ping = 9,
    /// Answers a ping.
    Pong = 10,
}

/// How a peer broke the framing rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Violation {
    /// A reserved bit or opcode, though no extension was agreed.
    Reserved,
    /// A client has to mask its frames, and a server must not.
    Masking,
    /// A control frame is fragmented or too long.
    Control,
    /// A fragment continues nothing, or a message begins within another.
    Fragment,
    /// A message is over the limit.
    TooLarge,
}

impl Violation {
    /// What the peer sent.
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Reserved => "a frame with a reserved bit or opcode",
            Self::Masking => "a frame that is masked wrongly",
            Self::Control => "a control frame that is fragmented or over 125 bytes",
            Self::Fragment => "a fragment out of order",
            Self::TooLarge => "a message over 16 MiB, which is the limit",
        }
    }
}

/// The value of `Sec-WebSocket-Key` for these random bytes.
pub fn key(random: [u8; 16]) -> String {
    STANDARD.encode(random)
}

/// The value of `Sec-WebSocket-Accept` that answers a key. `None` if it is no valid key.
pub fn accept(key: &[u8]) -> Option<String> {
    let digest = Sha1::new().chain_update(key).chain_update("258EAFA5-E914-47DA-95CA-C5AB0DC85B11");
    STANDARD.decode(key).ok().filter(|it| it.len() == 16)?;
    Some(STANDARD.encode(digest.finalize()))
}

/// Appends a whole message or control frame. Only a client gives a `mask`.
pub fn write(output: &mut Vec<u8>, opcode: Opcode, payload: &[u8], mask: Option<[u8; 4]>) {
    let (length, masked) = (payload.len(), if mask.is_some() { MASKED } else { 0 });
    output.push(FINAL | opcode as u8);
    match length {
        0..126 => output.push(masked | length as u8),
        126..0x1_0000 => output.extend([masked | 126, (length >> 8) as u8, length as u8]),
        _ => output.extend([masked | 127].into_iter().chain((length as u64).to_be_bytes())),
    }
    output.extend(mask.iter().flatten());
    append(output, payload, mask);
}

fn append(output: &mut Vec<u8>, bytes: &[u8], mask: Option<[u8; 4]>) {
    let start = output.len();
    output.extend_from_slice(bytes);
    let Some(mask) = mask else { return };
    let (words, rest) = output[start..].as_chunks_mut::<4>();
    for word in words {
        *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(mask)).to_ne_bytes();
    }
    rest.iter_mut().zip(mask).for_each(|(byte, key)| *byte ^= key);
}

/// Some bytes of a message.
#[derive(Clone, Copy, Debug)]
pub struct Piece<'a> {
    /// [`Opcode::Text`] or [`Opcode::Binary`].
    pub opcode: Opcode,
    /// How many bytes of the message came before these.
    pub offset: usize,
    /// The bytes as they came, so a client's are still masked.
    pub bytes: &'a [u8],
    /// Whether the message ends with them.
    pub is_last: bool,
    mask: Option<[u8; 4]>,
}

impl Piece<'_> {
    /// Appends the bytes without their mask.
    pub fn append_to(&self, output: &mut Vec<u8>) {
        append(output, self.bytes, self.mask);
    }
}

/// What a [`Frames`] has found.
#[derive(Clone, Copy, Debug)]
pub enum Found<'a> {
    /// Some bytes of a message.
    Piece(Piece<'a>),
    /// A whole control frame, with its payload unmasked.
    Control(Opcode, &'a [u8]),
}

/// The frame whose payload is being read.
#[derive(Clone, Copy, Debug)]
struct Frame {
    opcode: Opcode,
    is_final: bool,
    left: u32,
    /// Rotated, so that its first byte is for the next byte of the payload.
    mask: Option<[u8; 4]>,
}

/// Reads frames, however their bytes are split between reads. It keeps no message.
#[derive(Debug)]
pub struct Frames {
    expects_masks: bool,
    limit: u32,
    header: [u8; LONGEST_HEADER],
    header_bytes: u8,
    frame: Option<Frame>,
    /// The message under way, and how many of its bytes have come.
    message: Option<(Opcode, u32)>,
    control: Vec<u8>,
}

impl Frames {
    /// Reads what a client sends, in messages of up to `limit` bytes.
    pub fn from_client(limit: u32) -> Self {
        Self { expects_masks: true, limit, ..Self::from_server() }
    }

    /// Reads what a server sends.
    pub fn from_server() -> Self {
        Self {
            expects_masks: false,
            limit: MAX_MESSAGE_BYTES,
            header: [0; LONGEST_HEADER],
            header_bytes: 0,
            frame: None,
            message: None,
            control: Vec::new(),
        }
    }

    /// Reads from the front of `input`. `None` means that all of it has been taken.
    pub fn read<'a, 'i: 'a>(
        &'a mut self,
        input: &mut &'i [u8],
    ) -> Result<Option<Found<'a>>, Violation> {
        if self.frame.is_none() && !self.gather_header(input) {
            return Ok(None);
        }
        let mut frame = self.frame.map_or_else(|| self.begin(), Ok)?;
        let (bytes, rest) = input.split_at(input.len().min(frame.left as usize));
        let mask = frame.mask;
        frame.mask.iter_mut().for_each(|mask| mask.rotate_left(bytes.len() % 4));
        frame.left -= bytes.len() as u32;
        (*input, self.frame) = (rest, Some(frame).filter(|it| it.left > 0));
        let (Opcode::Text | Opcode::Binary, Some((opcode, offset))) = (frame.opcode, self.message)
        else {
            append(&mut self.control, bytes, mask);
            return Ok((frame.left == 0).then_some(Found::Control(frame.opcode, &self.control)));
        };
        let is_last = frame.is_final && frame.left == 0;
        self.message = (!is_last).then_some((opcode, offset + bytes.len() as u32));
        let piece = Piece { opcode, offset: offset as usize, bytes, is_last, mask };
        Ok((frame.left == 0 || !bytes.is_empty()).then_some(Found::Piece(piece)))
    }

    /// Returns whether the header is whole.
    fn gather_header(&mut self, input: &mut &[u8]) -> bool {
        loop {
            let (held, second) = (usize::from(self.header_bytes), self.header[1]);
            let whole = match held {
                0 | 1 => 2,
                _ => 2 + length_bytes(second) + if second & MASKED == 0 { 0 } else { 4 },
            };
            if held == whole || input.is_empty() {
                return held == whole;
            }
            let (taken, rest) = input.split_at(input.len().min(whole - held));
            self.header[held..][..taken.len()].copy_from_slice(taken);
            (self.header_bytes, *input) = ((held + taken.len()) as u8, rest);
        }
    }

    fn begin(&mut self) -> Result<Frame, Violation> {
        let [first, second, ref rest @ ..] = self.header;
        self.header_bytes = 0;
        let (length, mask) = rest.split_at(length_bytes(second));
        let length = match length {
            [] => u64::from(second & !MASKED),
            bytes => bytes.iter().fold(0, |length, byte| length << 8 | u64::from(*byte)),
        };
        let (mask, is_final) =
            (mask.first_chunk().copied().filter(|_| second & MASKED != 0), first & FINAL != 0);
        let opcode = match (first & !FINAL, self.message) {
            (0, Some((opcode, _))) => opcode,
            (1, None) => Opcode::Text,
            (2, None) => Opcode::Binary,
            (0..=2, _) => return Err(Violation::Fragment),
            (8, _) => Opcode::Close,
            (9, _) => Opcode::Ping,
            (10, _) => Opcode::Pong,
            _ => return Err(Violation::Reserved),
        };
        if mask.is_some() != self.expects_masks {
            return Err(Violation::Masking);
        }
        if matches!(opcode, Opcode::Text | Opcode::Binary) {
            let (_, so_far) = *self.message.get_or_insert((opcode, 0));
            if length > u64::from(self.limit - so_far) {
                return Err(Violation::TooLarge);
            }
        } else if is_final && length <= MAX_CONTROL_BYTES as u64 {
            self.control.clear();
        } else {
            return Err(Violation::Control);
        }
        Ok(Frame { opcode, is_final, left: length as u32, mask })
    }
}

/// How many bytes of length follow the second byte of a header.
fn length_bytes(second: u8) -> usize {
    match second & !MASKED {
        126 => 2,
        127 => 8,
        _ => 0,
    }
}
