//! A ring, and the operations that are safe to hand to it.
#![allow(unsafe_code, reason = "a submission may point to memory")]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;

use hotcold_model::wire::server::ProgramInfo;
use hotcold_model::{Context, Problem};
use hotcold_sys::batch::unavailable;
use io_uring::types::{Fd, Napi, SubmitArgs, Timespec};
use io_uring::{CompletionQueue, EnterFlags, IoUring, Submitter, opcode, squeue};

/// The one group of buffers that receives take from.
pub const BUFFER_GROUP: u16 = 0;

/// The size of the submission queue. Each time it fills up, submitting takes an extra system call.
const SUBMISSIONS: u32 = 1024;

/// The size of the completion queue. The kernel keeps completions that overflow it, but ends the
/// multishot operations that they belong to.
pub const COMPLETIONS: u32 = 16 * 1024;

/// An SQPOLL thread sleeps after this long without work. That is less than the next rig's warm-up.
const SQPOLL_IDLE_MS: u32 = 20;

/// A kernel thread that takes the submissions, so that they need no system call.
#[derive(Clone, Copy)]
pub struct Sqpoll {
    pub core: Option<usize>,
}

pub enum Operation<'a> {
    /// Polls once, for these poll flags.
    Poll(BorrowedFd<'a>, i16),
    /// Polls until cancelled, and completes at each wake-up.
    PollMany(RawFd, i16),
    AcceptMany(BorrowedFd<'a>),
    ReceiveOnce(BorrowedFd<'a>),
    ReceiveMany(BorrowedFd<'a>),
    Send(BorrowedFd<'a>, &'static [u8]),
    /// Sends at once, during the submission. It completes only if it could not send everything.
    SendQuietly(BorrowedFd<'a>, &'static [u8]),
    /// Ends the operation with this tag.
    Cancel(u64),
}

impl Operation<'_> {
    #[inline]
    fn entry(self) -> squeue::Entry {
        let raw = |fd: BorrowedFd<'_>| Fd(fd.as_raw_fd());
        match self {
            Self::Poll(fd, flags) => opcode::PollAdd::new(raw(fd), flags as u32).build(),
            Self::PollMany(fd, flags) => {
                opcode::PollAdd::new(Fd(fd), flags as u32).multi(true).build()
            }
            Self::AcceptMany(fd) => opcode::AcceptMulti::new(raw(fd)).build(),
            Self::ReceiveOnce(fd) => opcode::Recv::new(raw(fd), std::ptr::null_mut(), 0)
                .buf_group(BUFFER_GROUP)
                .build()
                .flags(squeue::Flags::BUFFER_SELECT),
            Self::ReceiveMany(fd) => opcode::RecvMulti::new(raw(fd), BUFFER_GROUP).build(),
            Self::Send(fd, bytes) => {
                let length = bytes.len().min(i32::MAX as usize) as u32;
                opcode::Send::new(raw(fd), bytes.as_ptr(), length).build()
            }
            Self::SendQuietly(fd, bytes) => {
                opcode::Send::new(raw(fd), bytes.as_ptr(), bytes.len() as u32)
                    .flags(libc::MSG_DONTWAIT | libc::MSG_WAITALL)
                    .build()
                    .flags(squeue::Flags::SKIP_SUCCESS)
            }
            Self::Cancel(tag) => opcode::AsyncCancel::new(tag).build(),
        }
    }
}

pub struct Ring {
    ring: IoUring,
    wait_flags: EnterFlags,
}

impl Ring {
    /// A ring that only the calling thread may use.
    pub fn open(busy_poll: Duration, sqpoll: Option<Sqpoll>) -> Result<Self, Problem> {
        let mut builder = IoUring::builder();
        builder.setup_cqsize(COMPLETIONS).setup_submit_all().setup_single_issuer();
        match sqpoll {
            None => builder.setup_defer_taskrun(),
            Some(Sqpoll { core: None }) => builder.setup_sqpoll(SQPOLL_IDLE_MS),
            Some(Sqpoll { core: Some(core) }) => {
                builder.setup_sqpoll(SQPOLL_IDLE_MS).setup_sqpoll_cpu(core as u32)
            }
        };
        let ring =
            builder.build(SUBMISSIONS).map_err(|it| unavailable("DEFER_TASKRUN", "6.1", &it))?;
        if !busy_poll.is_zero() {
            let mut napi = Napi::new().set_busy_poll_timeout(busy_poll.as_micros() as u32);
            let registered = ring.submitter().register_napi(&mut napi);
            registered.cannot_with_remedy("turn busy polling on", crate::NO_BUSY_POLL)?;
        }
        // Without NO_IOWAIT a wait counts as iowait, which frequency governors treat as load.
        let mut wait_flags = EnterFlags::empty();
        wait_flags.set(EnterFlags::NO_IOWAIT, ring.params().is_feature_no_iowait());
        Ok(Self { ring, wait_flags })
    }

    /// The features in use: the caller's, then the ring's own.
    pub fn program(&self, features: &[&str]) -> ProgramInfo {
        let own = ["SUBMIT_ALL", "SINGLE_ISSUER", "DEFER_TASKRUN"];
        let optional = self.wait_flags.contains(EnterFlags::NO_IOWAIT).then_some("NO_IOWAIT");
        let features = features.iter().copied().chain(own).chain(optional).map(str::to_owned);
        ProgramInfo { features: features.collect(), ..ProgramInfo::default() }
    }

    pub(super) fn submitter(&self) -> Submitter<'_> {
        self.ring.submitter()
    }

    /// Queues an operation for the next wait. Its completions carry the tag.
    #[inline]
    pub fn push(&mut self, operation: Operation<'_>, tag: u64) -> io::Result<()> {
        let entry = operation.entry().user_data(tag);
        // SAFETY: the only memory that an `Operation` points to is static and read-only.
        while unsafe { self.ring.submission().push(&entry) }.is_err() {
            self.ring.submit()?;
            if self.ring.params().is_setup_sqpoll() {
                self.submitter().squeue_wait()?;
            }
        }
        Ok(())
    }

    /// Submits what is queued, and waits for a completion. It may return without any.
    #[inline]
    pub fn wait(&mut self, timeout: Option<Duration>) -> io::Result<CompletionQueue<'_>> {
        // With SQPOLL, a zero timeout needs no system call unless the kernel's thread is asleep.
        let wanted =
            usize::from(timeout != Some(Duration::ZERO) || !self.ring.params().is_setup_sqpoll());
        let timeout = timeout.map(Timespec::from);
        let arguments = match &timeout {
            Some(timeout) => SubmitArgs::new().timespec(timeout),
            None => SubmitArgs::new(),
        };
        if let Err(error) = self.submitter().submit_with_args_and_flags(wanted, &arguments, self.wait_flags)
            // Timed out, interrupted, or completions have to be taken first.
            && !matches!(error.raw_os_error(), Some(libc::ETIME | libc::EINTR | libc::EBUSY))
        {
            return Err(error);
        }
        Ok(self.ring.completion())
    }
}
