//! What each descriptor is used for: in a table of one thread, or in one that all threads share.

use std::ops::DerefMut;
use std::os::fd::RawFd;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use super::connection::Connection;
use crate::table;

/// A connection is stored under its input descriptor.
#[derive(Default)]
pub enum Slot {
    #[default]
    Vacant,
    Connection(Connection),
    OutputOf(RawFd),
    Listener(u32),
    Mailbox,
    Orders,
}

pub trait Slots {
    /// The descriptor's slot, which no other thread can use meanwhile.
    fn at(&mut self, fd: RawFd) -> impl DerefMut<Target = Slot>;

    /// How many slots are this thread's alone. One wait can return that many events beyond the
    /// poller's `max_events`.
    fn len(&self) -> usize;
}

impl Slots for Vec<Slot> {
    #[inline]
    fn at(&mut self, fd: RawFd) -> impl DerefMut<Target = Slot> {
        table::entry(self, fd as usize)
    }

    fn len(&self) -> usize {
        Vec::len(self)
    }
}

const CHUNK: usize = 1024;
type Chunk = Box<[Mutex<Slot>]>;

/// Each slot has a lock of its own. The table grows by chunks, so no slot ever moves.
#[derive(Clone)]
pub struct SharedSlots(Arc<[OnceLock<Chunk>]>);

impl SharedSlots {
    /// A table for the descriptors below this limit.
    pub fn new(descriptors: u64) -> Self {
        Self((0..descriptors.div_ceil(CHUNK as u64)).map(|_| OnceLock::new()).collect())
    }

    fn lock(&self, fd: usize) -> MutexGuard<'_, Slot> {
        let chunk =
            self.0[fd / CHUNK].get_or_init(|| (0..CHUNK).map(|_| Mutex::default()).collect());
        chunk[fd % CHUNK].lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Slots for SharedSlots {
    #[inline]
    fn at(&mut self, fd: RawFd) -> impl DerefMut<Target = Slot> {
        self.lock(fd as usize)
    }

    fn len(&self) -> usize {
        0
    }
}
