//! libkqueue, which emulates kqueue over epoll. It is loaded when asked for, so that hotcold
//! builds and runs without it. The definitions are those of its `sys/event.h`.

use std::error::Error;
use std::ffi::c_void;
use std::time::Duration;

use hotcold_model::Problem;
use hotcold_model::wire::server::ProgramInfo;
use libloading::Library;

use super::{Calls, Queue, blank};

const LIBRARY: &str = "libkqueue.so.0";

pub const EVFILT_READ: i16 = -1;
pub const EVFILT_WRITE: i16 = -2;
const EVFILT_LIBKQUEUE: i16 = -12;
pub const EV_ADD: u16 = 0x0001;
pub const EV_DELETE: u16 = 0x0002;
pub const EV_ONESHOT: u16 = 0x0010;
pub const EV_ERROR: u16 = 0x4000;
const NOTE_VERSION: u32 = 0x0001;

/// libkqueue does not notice a close. It would mistake a new descriptor for the old one with the
/// same number.
pub const CLOSE_REMOVES: bool = false;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Kevent {
    pub ident: usize,
    pub filter: i16,
    pub flags: u16,
    fflags: u32,
    pub data: isize,
    udata: *mut c_void,
}

pub fn calls() -> Result<Calls, Problem> {
    load().map_err(|error| {
        let reason = error.source().map_or_else(|| error.to_string(), ToString::to_string);
        Problem::new(
            format!(
                "Linux has no kqueue, and {LIBRARY}, which emulates it, did not load: {reason}"
            ),
            "install libkqueue where the loader finds it (LD_LIBRARY_PATH will do), \
             or run on FreeBSD or macOS for the real one",
        )
    })
}

fn load() -> Result<Calls, libloading::Error> {
    // SAFETY: libkqueue's initialiser sets up only its own state.
    let library = unsafe { Library::new(LIBRARY) }?;
    // Never unloaded: it starts a thread, and the pointers below must stay good.
    let library = Box::leak(Box::new(library));
    // SAFETY: the library declares the two functions with these types.
    unsafe { Ok(Calls { kqueue: *library.get("kqueue")?, kevent: *library.get("kevent")? }) }
}

pub fn program(queue: &Queue) -> ProgramInfo {
    ProgramInfo {
        version: version(queue),
        emulated_over: Some("epoll".into()),
        ..ProgramInfo::default()
    }
}

/// `None` if this release of libkqueue is too old to report its version.
fn version(queue: &Queue) -> Option<String> {
    let question =
        Kevent { filter: EVFILT_LIBKQUEUE, flags: EV_ADD, fflags: NOTE_VERSION, ..blank() };
    let mut answer = [blank()];
    queue.kevent(&[question], &mut answer, Some(Duration::ZERO)).ok()?;
    let [major, minor, patch, _] = (answer[0].data as u32).to_be_bytes();
    (answer[0].flags & EV_ERROR == 0 && major > 0)
        .then(|| format!("libkqueue {major}.{minor}.{patch}"))
}
