//! The WebSocket frame parser, on any split of good and bad input.

use hotcold_protocol::websocket::{self, Found, Frames, Opcode, Violation};
use proptest::collection::vec;
use proptest::prelude::*;

type Whole = (Opcode, Vec<u8>);

/// The messages and control frames in the order in which they end, and the first violation.
fn parse(mut frames: Frames, stream: &[u8], step: usize) -> (Vec<Whole>, Option<Violation>) {
    let (mut found, mut message) = (Vec::new(), Vec::new());
    for mut input in stream.chunks(step) {
        loop {
            match frames.read(&mut input) {
                Err(violation) => return (found, Some(violation)),
                Ok(None) => break assert!(input.is_empty()),
                Ok(Some(Found::Control(opcode, payload))) => found.push((opcode, payload.into())),
                Ok(Some(Found::Piece(piece))) => {
                    assert_eq!(piece.offset, message.len());
                    piece.append_to(&mut message);
                    found.extend(
                        piece.is_last.then(|| (piece.opcode, std::mem::take(&mut message))),
                    );
                }
            }
        }
    }
    (found, None)
}

#[test]
fn the_examples_of_rfc_6455_are_read_and_written() {
    let masked = b"\x81\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58";
    let hello = vec![(Opcode::Text, b"Hello".to_vec())];
    assert_eq!(parse(Frames::from_client(5), masked, 99), (hello.clone(), None));
    assert_eq!(parse(Frames::from_server(), b"\x01\x03Hel\x80\x02lo", 99), (hello, None));
    let mut written = Vec::new();
    websocket::write(&mut written, Opcode::Text, b"Hello", Some([0x37, 0xfa, 0x21, 0x3d]));
    assert_eq!(written, masked);
    let accept = websocket::accept(b"dGhlIHNhbXBsZSBub25jZQ==");
    assert_eq!(accept.as_deref(), Some("s3pPLMBiTxaQ9kYGzzhZRbK+xOo="));
    assert_eq!(websocket::accept(b"c2hvcnQ="), None);
}

#[test]
fn each_broken_rule_is_found_from_the_header_alone() {
    for (stream, violation) in [
        (&b"\xc2\x00"[..], Violation::Reserved),
        (b"\x83\x00", Violation::Reserved),
        (b"\x82\x80mask", Violation::Masking),
        (b"\x09\x00", Violation::Control),
        (b"\x89\x7e\x00\x7e", Violation::Control),
        (b"\x80\x00", Violation::Fragment),
        (b"\x02\x00\x81\x00", Violation::Fragment),
        (b"\x82\x7f\xff\xff\xff\xff\xff\xff\xff\xff", Violation::TooLarge),
        (b"\x02\x01x\x80\x7f\0\0\0\0\x01\0\0\0", Violation::TooLarge),
    ] {
        assert_eq!(parse(Frames::from_server(), stream, 1).1, Some(violation), "{stream:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn fragments_with_pings_between_them_arrive_whole_at_any_split(
        messages in vec(vec((prop_oneof![0..130usize, 65_530..65_540usize], any::<[u8; 4]>()), 1..4), 1..4),
        is_masked: bool,
        step in prop_oneof![1..20usize, 1000..100_000usize],
    ) {
        let (mut stream, mut expected) = (Vec::new(), Vec::new());
        for fragments in messages {
            let mut whole = Vec::new();
            for (index, (length, key)) in fragments.iter().enumerate() {
                let (mask, payload) = (is_masked.then_some(*key), Vec::from_iter((0..*length).map(|it| it as u8)));
                websocket::write(&mut stream, Opcode::Ping, &payload[..length % 126], mask);
                expected.push((Opcode::Ping, payload[..length % 126].to_vec()));
                let start = stream.len();
                websocket::write(&mut stream, Opcode::Binary, &payload, mask);
                stream[start] = u8::from(index + 1 == fragments.len()) << 7 | u8::from(index == 0) << 1;
                whole.extend(payload);
            }
            expected.push((Opcode::Binary, whole));
        }
        let frames = if is_masked { Frames::from_client(1 << 20) } else { Frames::from_server() };
        prop_assert_eq!(parse(frames, &stream, step), (expected, None));
    }

    #[test]
    fn any_bytes_mean_the_same_at_any_split(
        stream in vec(prop_oneof![any::<u8>(), 0..4u8, 0x80..0x83u8, Just(0x89)], 0..60),
        step in 1..8usize,
    ) {
        let parsed = |step| parse(Frames::from_server(), &stream, step);
        prop_assert_eq!(parsed(step), parsed(60));
    }
}
