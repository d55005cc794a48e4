//! Much code with many branches, as in a network stack. It slows down when the clock does, and
//! when the core's other hardware thread is busy.

use std::fmt::Write;
use std::hint::black_box;
use std::net::Ipv6Addr;

const STEPS: usize = 15;
const LINES_PER_STEP: u32 = 24;

/// The time to print and parse one line of random numbers, in nanoseconds.
pub fn time(seed: u64) -> f64 {
    let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1;
    let mut random = move || {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        state
    };
    let mut text = String::with_capacity(256);
    let mut line = || {
        let (first, second) = (random(), random());
        let address = Ipv6Addr::from_bits(u128::from(first) << (second % 64));
        let (fraction, count) = (first as f64 / 7e9, second >> (first % 64));
        text.clear();
        write!(text, "{fraction:e} /{count}?{first:x} {address:?}").ok()?;
        black_box(text.split(' ').next()?.parse::<f64>().ok());
        black_box(text.rsplit(' ').next()?.parse::<Ipv6Addr>().ok());
        Some(())
    };
    let step = crate::median_ns::<STEPS>(|| (0..LINES_PER_STEP).try_for_each(|_| line()));
    step.expect("a string takes any write") / f64::from(LINES_PER_STEP)
}
