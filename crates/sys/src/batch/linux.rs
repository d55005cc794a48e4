//! Batches on io_uring.
#![allow(unsafe_code, reason = "a submission points to memory")]

use std::io;
use std::os::fd::AsRawFd;

use hotcold_model::Problem;
use io_uring::types::Fd;
use io_uring::{IoUring, opcode, squeue};

use super::{MOST, Outcomes};
use crate::net::Stream;

/// A ring for batches on sockets, which only the thread that opened it may use.
pub struct Batch(IoUring);

fn length(bytes: &[u8]) -> u32 {
    bytes.len().min(i32::MAX as usize) as u32
}

impl Batch {
    /// Fails where io_uring is missing or forbidden.
    pub fn open() -> Result<Self, Problem> {
        let mut builder = IoUring::builder();
        builder.setup_submit_all().setup_single_issuer().setup_defer_taskrun();
        builder.build(MOST as u32).map(Self).map_err(|it| unavailable("DEFER_TASKRUN", "6.1", &it))
    }

    /// One write on each of up to [`MOST`] sockets.
    #[inline]
    pub fn send<'a>(
        &mut self,
        writes: impl Iterator<Item = (&'a Stream, &'a [u8])>,
    ) -> io::Result<Outcomes> {
        self.run(writes.map(|(stream, bytes)| {
            let socket = Fd(stream.input().as_raw_fd());
            opcode::Send::new(socket, bytes.as_ptr(), length(bytes))
                .flags(libc::MSG_DONTWAIT)
                .build()
        }))
    }

    /// One read on each of up to [`MOST`] sockets.
    #[inline]
    pub fn receive<'a>(
        &mut self,
        reads: impl Iterator<Item = (&'a Stream, &'a mut [u8])>,
    ) -> io::Result<Outcomes> {
        self.run(reads.map(|(stream, buffer)| {
            let (socket, length) = (Fd(stream.input().as_raw_fd()), length(buffer));
            opcode::Recv::new(socket, buffer.as_mut_ptr(), length).flags(libc::MSG_DONTWAIT).build()
        }))
    }

    #[inline]
    fn run(&mut self, entries: impl Iterator<Item = squeue::Entry>) -> io::Result<Outcomes> {
        let (submitter, mut queue, mut completions) = self.0.split();
        if !queue.is_empty() {
            // They point to memory that is no longer borrowed.
            return Err(io::Error::other("io_uring refused an earlier batch"));
        }
        let mut left = 0;
        for (entry, position) in entries.zip(0..MOST as u64) {
            // SAFETY: the caller has borrowed the memory until this returns. By then each operation
            // has completed, or has not been submitted and never will be.
            unsafe { queue.push(&entry.user_data(position)) }.map_err(io::Error::other)?;
            left += 1;
        }
        queue.sync();
        let mut outcomes = Outcomes([-libc::ECANCELED; MOST]);
        while left > 0 {
            match submitter.submit_and_wait(left) {
                Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                _ => completions.sync(),
            }
            for completion in &mut completions {
                outcomes.0[completion.user_data() as usize] = completion.result();
                left -= 1;
            }
        }
        Ok(outcomes)
    }
}

/// Why the kernel refused a feature of io_uring that came with Linux `since`.
pub fn unavailable(feature: &str, since: &str, error: &io::Error) -> Problem {
    let remedy = match error.raw_os_error() {
        Some(libc::EPERM | libc::EACCES) => {
            "it is forbidden here: see the sysctl kernel.io_uring_disabled, \
             and a container's seccomp profile"
        }
        Some(libc::ENOSYS) => {
            "use a kernel with CONFIG_IO_URING, outside any sandbox that hides it"
        }
        Some(libc::EINVAL) => "use Linux 6.1 or later",
        Some(libc::ENOMEM) => "raise the limit on locked memory, `ulimit -l`",
        _ => "",
    };
    let what = match error.raw_os_error() {
        Some(libc::EINVAL) => format!(" with {feature}, which came with Linux {since}"),
        _ => String::new(),
    };
    Problem::new(format!("cannot use io_uring{what}: {error}"), remedy)
}
