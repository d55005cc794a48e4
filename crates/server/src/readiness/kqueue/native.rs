//! The kernel's own kqueue, on FreeBSD and macOS.

use hotcold_model::Problem;
use hotcold_model::wire::server::ProgramInfo;
pub use libc::{EV_ADD, EV_DELETE, EV_ERROR, EV_ONESHOT, EVFILT_READ, EVFILT_WRITE};

use super::{Calls, Queue};

pub type Kevent = libc::kevent;

pub const CLOSE_REMOVES: bool = true;

pub fn calls() -> Result<Calls, Problem> {
    Ok(Calls { kqueue: libc::kqueue, kevent: libc::kevent })
}

pub fn program(_: &Queue) -> ProgramInfo {
    ProgramInfo::default()
}
