//! The buffers that the kernel receives into. All connections share them, so an idle one has none.
#![allow(unsafe_code, reason = "the kernel reads the ring and writes the buffers")]

use std::alloc::{self, Layout};

use hotcold_model::{Context, Problem};
use hotcold_sys::batch::unavailable;
use io_uring::cqueue;
use io_uring::types::BufRingEntry;

use super::ring::{BUFFER_GROUP, Ring};

pub const BUFFER_BYTES: usize = 2048;

/// Short requests fill only the start of a buffer. The extra cache line spreads those starts over
/// the sets of the processor's cache.
const STRIDE_BYTES: usize = BUFFER_BYTES + 64;

/// Must be a power of two. A receive that finds no free buffer ends, and is submitted again.
const COUNT: u16 = 2048;

/// The buffers are used in turn, so the fewer there are, the likelier each is in the cache. The
/// kernel gets this many at first, and more whenever it runs out.
const FIRST_COUNT: u16 = 256;

const ENTRIES_BYTES: usize = COUNT as usize * size_of::<BufRingEntry>();

/// The memory is never freed: a closed ring winds down in the background, and may still use it.
pub struct Buffers {
    entries: *mut BufRingEntry,
    bytes: *mut u8,
    tail: u16,
    in_use: u16,
}

impl Buffers {
    /// Registers a ring of buffers, which is empty until [`Self::fill`].
    pub fn register(ring: &Ring) -> Result<Self, Problem> {
        let size = ENTRIES_BYTES + usize::from(COUNT) * STRIDE_BYTES;
        let layout = Layout::from_size_align(size, rustix::param::page_size())
            .cannot("lay out io_uring's buffers")?;
        // SAFETY: the size is not zero.
        let start = unsafe { alloc::alloc(layout) };
        if start.is_null() {
            alloc::handle_alloc_error(layout);
        }
        // SAFETY: the entries are the start of the allocation, which is page-aligned and never
        // freed.
        unsafe {
            start.write_bytes(0, ENTRIES_BYTES);
            ring.submitter().register_buf_ring_with_flags(start as u64, COUNT, BUFFER_GROUP, 0)
        }
        .map_err(|error| unavailable("a provided buffer ring", "5.19", &error))?;
        Ok(Self {
            entries: start.cast(),
            bytes: start.wrapping_add(ENTRIES_BYTES),
            tail: 0,
            in_use: 0,
        })
    }

    /// Gives the kernel its first buffers. All are written now, so that no page fault happens during
    /// a measurement.
    pub fn fill(mut self) -> Self {
        for id in 0..COUNT {
            // SAFETY: the buffer is within the allocation, and the kernel does not have it yet.
            unsafe { self.address(id).write_bytes(0, BUFFER_BYTES) };
        }
        self.add(FIRST_COUNT);
        self
    }

    fn add(&mut self, count: u16) {
        let first = self.in_use;
        self.in_use = COUNT.min(first + count);
        (first..self.in_use).for_each(|id| self.provide(id));
    }

    /// If the completion used a buffer, passes the received bytes to `read`, and then returns the
    /// buffer to the kernel.
    #[inline]
    pub fn consume(&mut self, completion: cqueue::Entry, read: impl FnOnce(&[u8])) {
        if completion.result() == -libc::ENOBUFS {
            self.add(2);
        }
        let Some(id) = cqueue::buffer_select(completion.flags()) else { return };
        let length = completion.result().max(0) as usize;
        assert!(id < COUNT && length <= BUFFER_BYTES);
        // SAFETY: in bounds, as asserted. The kernel has written these bytes, and leaves the
        // buffer alone until it is provided again.
        read(unsafe { std::slice::from_raw_parts(self.address(id), length) });
        self.provide(id);
    }

    fn address(&self, id: u16) -> *mut u8 {
        self.bytes.wrapping_add(usize::from(id) * STRIDE_BYTES)
    }

    #[inline]
    fn provide(&mut self, id: u16) {
        // SAFETY: in bounds and initialised. The kernel has at most COUNT - 1 buffers while we
        // have this one, so it is done with the entry at the tail.
        let entry = unsafe { &mut *self.entries.add(usize::from(self.tail % COUNT)) };
        entry.set_addr(self.address(id) as u64);
        entry.set_len(BUFFER_BYTES as u32);
        entry.set_bid(id);
        self.tail = self.tail.wrapping_add(1);
        // SAFETY: the ring is registered, and the one new entry is complete.
        unsafe { BufRingEntry::publish_tail(self.entries, self.tail) };
    }
}
