//! A cache line sent to and fro between two cores, as a request and its reply are. It slows down
//! when a hypervisor moves the cores apart.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

const STEPS: usize = 9;
const TRIPS_PER_STEP: u64 = 30;

/// The two threads may not get their cores at the same time, as under an emulator. Each gives up
/// after this long.
const PATIENCE: Duration = Duration::from_millis(20);

/// Reading the clock on every look at the ball would be most of the cost.
const LOOKS_PER_CLOCK: u32 = 4096;

/// The count of hits so far, on a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
pub struct Table(AtomicU64);

impl Table {
    /// Plays the even hits. Returns the time of one round trip in nanoseconds.
    pub fn serve(&self) -> Option<f64> {
        let (deadline, mut hits) = (Instant::now() + PATIENCE, (0..).step_by(2));
        let mut trips = || {
            let mut step = hits.by_ref().take(TRIPS_PER_STEP as usize);
            step.try_for_each(|count| self.hit(count, deadline))
        };
        Some(crate::median_ns::<STEPS>(&mut trips)? / TRIPS_PER_STEP as f64)
    }

    /// Plays the odd hits.
    pub fn hit_back(&self) {
        let (deadline, all) = (Instant::now() + PATIENCE, 2 * STEPS as u64 * TRIPS_PER_STEP);
        (1..all).step_by(2).try_for_each(|count| self.hit(count, deadline));
    }

    fn hit(&self, count: u64, deadline: Instant) -> Option<()> {
        while !(0..LOOKS_PER_CLOCK).any(|_| self.0.load(Ordering::Acquire) == count) {
            if Instant::now() > deadline {
                return None;
            }
        }
        self.0.store(count + 1, Ordering::Release);
        Some(())
    }
}
