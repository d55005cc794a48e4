//! A link that is not up yet: ssh, srun or QEMU has been started, but the relay's greeting has not
//! arrived.

use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use std::sync::Arc;
use std::time::Duration;

use hotcold_model::wire::relay::FromRelay;
use hotcold_model::{Context, Problem, text};
use hotcold_sys::channel::{Inbox, is_readable};
use hotcold_sys::child;

use super::child_guard::ChildGuard;
use super::link::{Link, Pipes};
use super::log::Log;
use super::{Launcher, STEP};

pub struct PendingLink {
    pub(super) pipes: Pipes,
    /// The remedy to suggest if the link does not come up.
    pub remedy: String,
    program: String,
    waited: Duration,
}

impl PendingLink {
    pub fn start(
        name: String,
        command: &mut Command,
        log: Log,
        remedy: String,
    ) -> Result<Self, Problem> {
        let program = PathBuf::from(command.get_program())
            .file_name()
            .unwrap_or_default()
            .display()
            .to_string();
        child::detach(command);
        let stderr = log.stderr.try_clone().cannot("open a log")?;
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr).spawn();
        let mut child = spawned.cannot_with_remedy(
            format!("start {program} for {name}"),
            "install it, or put it in PATH",
        )?;
        let input = child.stdin.take().expect("stdin is piped");
        let inbox = Inbox::new(child.stdout.take().expect("stdout is piped"));
        let (log, guard) = (Arc::new(log), ChildGuard { child, grace: Duration::ZERO });
        let pipes = Pipes { name, input, inbox, log, guard, takes_beats: true };
        Ok(Self { pipes, remedy, program, waited: Duration::ZERO })
    }

    /// Waits for the first line that `pick` accepts, and skips others, which login scripts may
    /// print. `limit` applies to the sum of all waits on this link.
    pub(super) fn wait_for<T>(
        &mut self,
        launcher: &Launcher,
        limit: Duration,
        pick: impl Fn(&str) -> Option<T>,
    ) -> Result<T, Problem> {
        while self.waited < limit {
            launcher.check()?;
            while let Some(line) = self.pipes.inbox.take_line() {
                if let Some(picked) = pick(&String::from_utf8_lossy(&line)) {
                    return Ok(picked);
                }
            }
            let began = std::time::Instant::now();
            if is_readable(self.pipes.inbox.as_fd(), STEP)
                && !self.pipes.inbox.fill().unwrap_or(false)
            {
                return Err(self.ended());
            }
            // Count at most one step, so that suspending the runner does not cause a timeout.
            self.waited += began.elapsed().min(STEP);
        }
        Err(self.failure(&format!("no answer within {}", text::duration(limit))))
    }

    /// For a guest, which ends with the runner anyway. A heartbeat would add to what it counts.
    pub fn without_beats(mut self) -> Self {
        self.pipes.takes_beats = false;
        self
    }

    pub fn pid(&self) -> u32 {
        self.pipes.guard.child.id()
    }

    /// The error for when the program that carries the link has closed its output.
    pub fn ended(&mut self) -> Problem {
        // The program may still print an error after closing its output.
        std::thread::sleep(STEP);
        let status =
            self.pipes.guard.child.try_wait().ok().flatten().filter(|status| !status.success());
        let status = status.map_or_else(String::new, |status| format!(" ({status})"));
        self.failure(&format!("{} ended{status}", self.program))
    }

    fn failure(&self, what: &str) -> Problem {
        Problem::new(
            format!("{} did not come up: {what}{}", self.pipes.name, self.pipes.log.last_words()),
            &self.remedy,
        )
    }

    /// Waits for the relay's greeting, and returns a launcher for its machine.
    pub fn link(
        mut self,
        launcher: &Launcher,
        limit: Duration,
        silence_timeout: Duration,
    ) -> Result<Launcher, Problem> {
        let stamp = self.wait_for(launcher, limit, greeting)?;
        self.link_greeted(launcher, &stamp, silence_timeout)
    }

    pub(super) fn link_greeted(
        self,
        launcher: &Launcher,
        stamp: &str,
        silence_timeout: Duration,
    ) -> Result<Launcher, Problem> {
        launcher.check_stamp(&format!("the program on {}", self.pipes.name), stamp)?;
        let link = Link::open(self.pipes, silence_timeout, Arc::clone(&launcher.lost))?;
        Ok(Launcher { link: Some(Arc::new(link)), ..launcher.clone() })
    }
}

/// The build stamp, if this line is the greeting of a relay or a worker.
pub(super) fn greeting(line: &str) -> Option<String> {
    match serde_json::from_slice(&line.as_bytes()[line.find('{')?..]) {
        Ok(FromRelay::Hello(stamp)) => Some(stamp),
        _ => None,
    }
}
