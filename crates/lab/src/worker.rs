//! The runner's end of a worker. Every wait has a deadline, and every failure a name and a phase.

use std::io::Read;
use std::os::fd::AsFd;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use hotcold_model::message::{Answer, Order};
use hotcold_model::{Context, Problem, text};
use hotcold_sys::channel::{Inbox, is_readable, post};

use crate::{Launcher, Role};

/// How long a worker may be silent. At a long order it says that it is still working.
const PATIENCE: Duration = Duration::from_secs(5);

/// How long a worker gets to tidy up once its input has ended.
const GRACE: Duration = Duration::from_secs(2);

/// How soon an interruption is noticed at the latest.
const STEP: Duration = Duration::from_millis(200);

/// Takes the expected answer apart: `unpack!(worker.hear(), Usage(usage) => usage)`.
macro_rules! unpack {
    ($heard:expr, $variant:ident $(($field:pat))? => $value:expr) => {
        $heard.and_then(|answer| match answer {
            hotcold_model::message::Answer::$variant $(($field))? => Ok($value),
            other => Err(hotcold_model::Problem::new(format!("a worker answered out of turn: {other:?}"), "")),
        })
    };
}
pub(crate) use unpack;

pub struct Worker {
    name: String,
    launcher: Launcher,
    child: Child,
    inbox: Inbox,
    phase: &'static str,
    pub patience: Duration,
}

impl Worker {
    pub fn start(
        launcher: &Launcher,
        role: Role,
        core: Option<usize>,
        of: &str,
    ) -> Result<Self, Problem> {
        let name = format!("the {} worker{of}", role.name());
        let mut command = launcher.command(role, core);
        let spawned =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.cannot_so(
            format!("start {name}"),
            "check the limits on processes and descriptors (`ulimit -a`)",
        )?;
        let inbox = Inbox::new(child.stdout.take().expect("stdout is piped"));
        let mut worker = Self {
            name,
            launcher: launcher.clone(),
            child,
            inbox,
            phase: "starting",
            patience: PATIENCE,
        };
        let version = unpack!(worker.hear(), Hello(version) => version)?;
        if version != env!("CARGO_PKG_VERSION") {
            return Err(
                worker.failure(&format!("is hotcold {version}"), "use one build everywhere")
            );
        }
        Ok(worker)
    }

    pub fn ask(&mut self, order: &Order) -> Result<Answer, Problem> {
        self.tell(order);
        self.hear()
    }

    /// Gives an order without waiting. If the worker is gone, [`Self::hear`] will say why.
    pub fn tell(&mut self, order: &Order) {
        self.phase = match order {
            Order::Describe | Order::Check(_) | Order::Activity => "checking the machine",
            Order::Serve(_) => "starting",
            Order::Open(_) => "opening the pool",
            Order::Start(_) => "settling",
            Order::Sample | Order::Measure(_) | Order::Generate(_) => "measuring",
            Order::Stop => "draining",
            Order::Verify | Order::Report(_) => "verifying the pool",
        };
        if let Some(input) = &mut self.child.stdin {
            let _ = post(input, order);
        }
    }

    pub fn hear(&mut self) -> Result<Answer, Problem> {
        // Counted in steps, not by the clock, so that a suspended runner does not blame its workers.
        let mut silence = Duration::ZERO;
        loop {
            if self.launcher.is_interrupted() {
                return Err(Problem::new("interrupted", ""));
            }
            match self.inbox.take().map_err(|problem| problem.within(&self.name))? {
                Some(Answer::Failed(problem)) => {
                    return Err(
                        problem.within(format!("{} failed while {}", self.name, self.phase))
                    );
                }
                Some(Answer::Working) => silence = Duration::ZERO,
                Some(answer) => return Ok(answer),
                None if is_readable(self.inbox.as_fd(), STEP) => {
                    if !self.inbox.fill().cannot(format!("read from {}", self.name))? {
                        let status = self.child.wait().cannot(format!("wait for {}", self.name))?;
                        return Err(self.failure(
                            &format!("ended ({status})"),
                            "look for what ended it, such as a lack of memory (`dmesg`)",
                        ));
                    }
                }
                None if silence < self.patience => silence += STEP,
                None => {
                    let _ = self.child.kill();
                    let what = format!("hung, with no word for {},", text::duration(self.patience));
                    return Err(self.failure(
                        &what,
                        "check whether it was stopped, or the machine is overloaded",
                    ));
                }
            }
        }
    }

    fn failure(&mut self, what: &str, remedy: &str) -> Problem {
        let mut bytes = vec![0; 65_536];
        let stderr =
            self.child.stderr.as_mut().filter(|stderr| is_readable(stderr.as_fd(), Duration::ZERO));
        let count = stderr.and_then(|stderr| stderr.read(&mut bytes).ok()).unwrap_or(0);
        Problem::new(
            format!("{} {what} while {}{}", self.name, self.phase, last_lines(&bytes[..count])),
            remedy,
        )
    }

    /// Ends the worker's input, which tells it to exit. Dropping it then waits for that.
    pub fn dismiss(&mut self) {
        self.child.stdin = None;
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.dismiss();
        let start = Instant::now();
        let left = || GRACE.saturating_sub(start.elapsed());
        while !left().is_zero()
            && is_readable(self.inbox.as_fd(), left())
            && self.inbox.fill().unwrap_or(false)
        {}
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The end of a program's output, to follow an error's cause.
pub fn last_lines(output: &[u8]) -> String {
    let output = String::from_utf8_lossy(output);
    let mut lines: Vec<&str> =
        output.lines().rev().filter(|line| !line.trim().is_empty()).take(8).collect();
    if lines.is_empty() {
        return String::new();
    }
    lines.reverse();
    let shown: String = lines
        .iter()
        .map(|line| format!("\n  | {}", line.chars().take(300).collect::<String>()))
        .collect();
    format!("; its last lines:{shown}")
}
