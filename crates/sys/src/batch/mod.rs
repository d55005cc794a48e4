//! Several reads or writes in one system call, through io_uring.
//!
//! Each is non-blocking, and is over when the call returns. So nothing is ever in flight, and a
//! caller can mix these with ordinary calls on the same sockets.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod system;

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

pub use self::system::Batch;
#[cfg(target_os = "linux")]
pub use self::system::unavailable;
use crate::clock::now_ns;
use crate::net::Stream;

/// The most operations in one call.
pub const MOST: usize = 32;

/// The outcome of each operation of a call, in order.
pub struct Outcomes([i32; MOST]);

impl Outcomes {
    /// How many bytes an operation moved.
    #[inline]
    pub fn get(&self, position: usize) -> io::Result<usize> {
        let result = self.0[position];
        usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result))
    }
}

/// Whether batches work here, and take less time than a call for each operation. They may not where
/// entering the kernel is cheap. The trial takes about a millisecond.
pub fn is_faster() -> bool {
    Batch::open().is_ok_and(|mut batch| wins_race(&mut batch).unwrap_or(false))
}

fn wins_race(batch: &mut Batch) -> io::Result<bool> {
    const ROUNDS: usize = 8;
    const OPERATIONS: usize = 16;
    let (near, far) = UnixStream::pair()?;
    near.set_nonblocking(true).and(far.set_nonblocking(true))?;
    let [near, far] = [near, far].map(|end| Stream::from(OwnedFd::from(end)));
    let (mut bytes, mut singly_ns, mut batched_ns) = ([0; OPERATIONS], u64::MAX, u64::MAX);
    for _ in 0..ROUNDS {
        let began_ns = now_ns();
        bytes.chunks(1).try_for_each(|byte| near.send(byte).map(drop))?;
        bytes.chunks_mut(1).try_for_each(|byte| far.receive(byte).map(drop))?;
        let between_ns = now_ns();
        batch.send(bytes.chunks(1).map(|byte| (&near, byte)))?.get(OPERATIONS - 1)?;
        batch.receive(bytes.chunks_mut(1).map(|byte| (&far, byte)))?.get(OPERATIONS - 1)?;
        singly_ns = singly_ns.min(between_ns - began_ns);
        batched_ns = batched_ns.min(now_ns() - between_ns);
    }
    Ok(batched_ns < singly_ns)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn each_operation_has_its_own_outcome_and_none_waits() {
        let mut batch = match Batch::open() {
            Err(problem) if std::env::var_os("CI").is_none() => {
                return writeln!(io::stderr().lock(), "NOT TESTED: {problem}").unwrap();
            }
            opened => opened.unwrap(),
        };
        let pair = || {
            <[_; 2]>::from(UnixStream::pair().unwrap()).map(|it| Stream::from(OwnedFd::from(it)))
        };
        let ([a, far_a], [b, far_b], [c, _], [quiet, _far]) = (pair(), pair(), pair(), pair());
        let flood = vec![7; 16 << 20];
        let sends = [(&a, &b"abc"[..]), (&b, &flood), (&b, b"more"), (&c, b"nobody")];
        let sent = batch.send(sends.into_iter()).unwrap();
        assert_eq!(sent.get(0).unwrap(), 3);
        assert!((1..flood.len()).contains(&sent.get(1).unwrap()));
        assert_eq!(sent.get(2).unwrap_err().kind(), io::ErrorKind::WouldBlock);
        assert_eq!(sent.get(3).unwrap_err().kind(), io::ErrorKind::BrokenPipe);

        let mut buffer = [0; 16];
        let streams = [&far_a, &far_b, &quiet, &c];
        let received = batch.receive(streams.into_iter().zip(buffer.chunks_mut(4))).unwrap();
        assert_eq!([0, 1, 3].map(|position| received.get(position).unwrap()), [3, 4, 0]);
        assert_eq!(received.get(2).unwrap_err().kind(), io::ErrorKind::WouldBlock);
        assert_eq!(buffer[..8], *b"abc\0\x07\x07\x07\x07");
    }
}
