//! A worker that is a child of this process.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use hotcold_model::wire::message::{Order, Role};
use hotcold_model::wire::relay::WorkerEvent;
use hotcold_model::{Context, Problem};
use hotcold_sys::channel::{Inbox, is_readable, post};
use hotcold_sys::process_tree::kill_descendants_of;

use super::channel::WorkerChannel;

/// How often to check whether a worker that has closed its output has also exited.
pub const EXIT_STEP: Duration = Duration::from_micros(500);

pub struct Process {
    child: Child,
    inbox: Inbox,
    is_mute: bool,
}

impl Process {
    pub fn start(executable: &Path, role: Role, core: Option<usize>) -> io::Result<Self> {
        let mut command = Command::new(hotcold_sys::program::image(executable));
        command.arg0(executable).args(["worker", role.name()]);
        command.args(core.map(|core| format!("--core={core}")));
        // In its own process group, the worker does not get the runner's Ctrl-C. The kernel also
        // wakes the group if it is orphaned while stopped.
        command.process_group(0);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let inbox = Inbox::new(child.stdout.take().expect("stdout is piped"));
        Ok(Self { child, inbox, is_mute: false })
    }

    /// The descriptor to watch for the worker's messages. `None` once the worker has closed it.
    pub fn output(&self) -> Option<BorrowedFd<'_>> {
        (!self.is_mute).then(|| self.inbox.as_fd())
    }

    fn stderr(&mut self) -> String {
        let mut bytes = vec![0; 65_536];
        let stderr =
            self.child.stderr.as_mut().filter(|stderr| is_readable(stderr.as_fd(), Duration::ZERO));
        let count = stderr.and_then(|stderr| stderr.read(&mut bytes).ok()).unwrap_or(0);
        String::from_utf8_lossy(&bytes[..count]).into()
    }
}

impl WorkerChannel for Process {
    fn send(&mut self, order: &Order) {
        if let Some(input) = &mut self.child.stdin {
            let _ = post(input, order);
        }
    }

    fn receive(&mut self, timeout: Duration) -> Result<Option<WorkerEvent>, Problem> {
        while !self.is_mute {
            if let Some(answer) = self.inbox.take()? {
                return Ok(Some(WorkerEvent::Said(answer)));
            }
            if !is_readable(self.inbox.as_fd(), timeout) {
                return Ok(None);
            }
            self.is_mute = !self.inbox.fill().cannot("read an answer")?;
        }
        for _ in 0..=timeout.as_micros() / EXIT_STEP.as_micros() {
            if let Some(status) = self.child.try_wait().cannot("wait for it to exit")? {
                return Ok(Some(WorkerEvent::Ended {
                    status: status.to_string(),
                    stderr: self.stderr(),
                }));
            }
            std::thread::sleep(EXIT_STEP);
        }
        Ok(None)
    }

    fn dismiss(&mut self) {
        self.child.stdin = None;
    }

    fn kill(&mut self) {
        // A supervisor that is killed cannot end its server.
        if let Ok(None) = self.child.try_wait() {
            kill_descendants_of(self.child.id());
        }
        let _ = self.child.kill();
    }
}
