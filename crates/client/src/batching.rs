//! The `uring` engine: the reads of several events in one system call, and the writes of several
//! requests in another. The poller still says which connections are ready.

use std::io;

use hotcold_model::Problem;
use hotcold_sys::batch::{Batch, MOST, Outcomes};
use hotcold_sys::net::Stream;

use crate::layers::Received;

/// The room for each read of a batch. A longer reply goes on with ordinary reads. The odd size
/// spreads the buffers over the sets of the processor's cache.
const AHEAD_BYTES: usize = 17 * 1024 + 64;

/// Marks a read that has been used, or whose connection has been closed.
const NOBODY: u32 = u32::MAX;

pub struct Batching {
    pub batch: Batch,
    /// The connection of each read that was made ahead.
    readers: [u32; MOST],
    outcomes: Option<Outcomes>,
    bytes: Box<[u8]>,
}

/// Checks that the `uring` engine can run on this machine.
pub fn check_uring() -> Result<(), Problem> {
    Batching::new().map(drop)
}

impl Batching {
    pub fn new() -> Result<Self, Problem> {
        let batch = Batch::open().map_err(|Problem { cause, remedy }| {
            let or = if remedy.is_empty() { "" } else { "; or " };
            Problem::new(cause, format!("choose the client engine `poller`{or}{remedy}"))
        })?;
        // Written now, so that no page fault happens during a measurement.
        let bytes = vec![1; MOST * AHEAD_BYTES].into();
        Ok(Self { batch, readers: [NOBODY; MOST], outcomes: None, bytes })
    }

    /// Reads once from each of these connections. The caller has to [`Self::take`] each result, or
    /// close its connection, before it reads ahead again.
    #[inline]
    pub fn read_ahead<'a>(
        &mut self,
        open: impl Iterator<Item = (u32, &'a Stream)>,
    ) -> io::Result<()> {
        debug_assert_eq!(self.readers, [NOBODY; MOST], "input would be lost");

        let streams = open.zip(&mut self.readers).map(|((index, stream), reader)| {
            *reader = index;
            stream
        });
        self.outcomes = Some(self.batch.receive(streams.zip(self.bytes.chunks_mut(AHEAD_BYTES)))?);
        Ok(())
    }

    /// Drops what was read ahead for a connection, and returns where that was.
    #[inline]
    pub fn forget(&mut self, index: u32) -> Option<usize> {
        let position = self.readers.iter().position(|reader| *reader == index)?;
        self.readers[position] = NOBODY;
        Some(position)
    }

    /// What was read ahead for a connection, or else one ordinary read.
    #[inline]
    pub fn take(&mut self, index: u32, stream: &Stream, buffer: &mut [u8]) -> io::Result<Received> {
        let (Some(position), Some(outcomes)) = (self.forget(index), &self.outcomes) else {
            return Received::from(stream, buffer);
        };
        let count = outcomes.get(position)?;
        buffer[..count].copy_from_slice(&self.bytes[position * AHEAD_BYTES..][..count]);
        Ok(Received { count, is_full: count == AHEAD_BYTES, has_ended: count == 0 })
    }
}
