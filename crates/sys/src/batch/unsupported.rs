//! Other systems have no batches.

use std::io;

use hotcold_model::Problem;

use super::Outcomes;
use crate::net::Stream;

/// It cannot be opened.
pub enum Batch {}

impl Batch {
    /// Always fails.
    pub fn open() -> Result<Self, Problem> {
        Err(Problem::new("cannot use io_uring: only Linux has it", ""))
    }

    /// Cannot be called.
    pub fn send<'a>(
        &mut self,
        _: impl Iterator<Item = (&'a Stream, &'a [u8])>,
    ) -> io::Result<Outcomes> {
        match *self {}
    }

    /// Cannot be called.
    pub fn receive<'a>(
        &mut self,
        _: impl Iterator<Item = (&'a Stream, &'a mut [u8])>,
    ) -> io::Result<Outcomes> {
        match *self {}
    }
}
