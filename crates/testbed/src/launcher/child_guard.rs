//! Ends the program that carries a link: ssh, srun or QEMU.

use std::process::Child;
use std::time::Duration;

use hotcold_sys::child;

/// The process that carries a link. When the guard is dropped, the process gets `grace` to exit,
/// and is then killed.
pub struct ChildGuard {
    pub child: Child,
    pub grace: Duration,
}

impl Drop for ChildGuard {
    fn drop(&mut self) {
        let step = Duration::from_millis(2);
        while self.grace >= step && matches!(self.child.try_wait(), Ok(None)) {
            std::thread::sleep(step);
            self.grace -= step;
        }
        child::kill_detached(&mut self.child);
    }
}
