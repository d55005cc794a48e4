//! Boots guests, and links the runner to them.

use std::fs;
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Instant;

use hotcold_model::wire::host::Guest;
use hotcold_model::{Context, Problem};
use hotcold_sys::child::{self, Signal};

use super::qemu::{self, Parts};
use super::{Guests, Image, command_line};
use crate::launcher::{Launcher, Log, PendingLink, STEP};
use crate::machine::Machine;

/// The share of a core that an idle guest may use, and how many steps it gets to fall below that.
const RESTING_SHARE: f64 = 0.15;
const RESTING_STEPS: u32 = 50;

/// How to boot one guest.
pub struct GuestBoot {
    pub(super) guests: Arc<Guests>,
    pub(super) index: usize,
    pub(super) console: PathBuf,
}

/// A guest that has not answered yet.
struct Booting {
    pending: PendingLink,
    qemu_arguments: Vec<String>,
    began: Instant,
}

/// Counted guests boot side by side. The others are pinned to the same cores, and boot one by one.
pub fn boot_all(specs: &[&GuestBoot]) -> Result<Vec<Machine>, Problem> {
    let at_once = if specs.iter().any(|it| it.guest().counted) { specs.len() } else { 1 };
    let mut machines = Vec::new();
    for together in specs.chunks(at_once) {
        let booting = together.iter().map(|spec| spec.start()).collect::<Result<Vec<_>, _>>()?;
        for (spec, booting) in together.iter().zip(booting) {
            machines.push(spec.link(booting)?);
        }
    }
    Ok(machines)
}

impl GuestBoot {
    fn guest(&self) -> &Guest {
        &self.guests.each[self.index]
    }

    fn read_console(&self) -> Result<String, Problem> {
        let log = fs::read(&self.console).cannot(format!("read {}", self.console.display()))?;
        Ok(String::from_utf8_lossy(&log).into_owned())
    }

    fn start(&self) -> Result<Booting, Problem> {
        let (guests, guest) = (&*self.guests, self.guest());
        if Image::read(&guest.image)?.sha256 != guest.sha256 {
            return Err(Problem::new(
                format!("{} has changed since the run began", guest.image),
                "run on a copy of the image, so that the next build cannot overwrite it",
            ));
        }
        let (monitor, theirs) = UnixStream::pair().cannot("make a socket for QEMU")?;
        child::keep_across_exec(&theirs).cannot("make a socket for QEMU")?;
        let qemu_arguments = guests.qemu.arguments(&Parts {
            cores: guest.pinned_to.len().max(1),
            memory_bytes: guests.memory_bytes,
            image: &guest.image,
            initramfs: &format!("/proc/{}/fd/{}", std::process::id(), guests.initramfs.as_raw_fd()),
            command_line: &guest.command_line,
            console: &self.console,
            monitor: theirs.as_raw_fd(),
        });
        let mut command = Command::new(&guests.qemu.executable);
        child::signal_when_orphaned(command.args(&qemu_arguments), Signal::SIGKILL);
        let (log, began) = (Log::new(Some(self.console.clone()))?, Instant::now());
        let remedy = "check the kernel against the options in docs/guests.md; a slow one needs a longer `boot_timeout`";
        let mut pending =
            PendingLink::start(guest.name(), &mut command, log, remedy.into())?.without_beats();
        drop(theirs);
        match qemu::release(&monitor, &guest.pinned_to) {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe | ErrorKind::ConnectionReset
                ) =>
            {
                return Err(pending.ended());
            }
            released => released.cannot("pin QEMU's virtual CPUs and start them")?,
        }
        Ok(Booting { pending, qemu_arguments, began })
    }

    /// If the guest shares its cores with others, this also waits until it is idle.
    fn link(
        &self,
        Booting { pending, qemu_arguments, began }: Booting,
    ) -> Result<Machine, Problem> {
        let (guests, guest, pid) = (&*self.guests, self.guest(), pending.pid());
        let launcher = pending.link(&guests.launcher, guests.boot_limit, guests.silence_timeout)?;
        let mut machine = Machine::survey(launcher)?;
        machine.host.guest = Some(Guest {
            qemu_arguments,
            unknown_options: command_line::unknown(&guest.append, &self.read_console()?),
            boot_ms: began.elapsed().as_millis() as u64,
            ..guest.clone()
        });
        if guests.each.len() > 1 && !guest.counted && !comes_to_rest(pid, &machine.launcher)? {
            let cause = format!(
                "{} stays busy with nothing to do, and would slow the others on its cores{}",
                guest.name(),
                machine.launcher.console()
            );
            return Err(Problem::new(
                cause,
                "measure it in a run of its own, and use `hotcold compare`",
            ));
        }
        Ok(machine)
    }
}

/// Waits until QEMU uses almost no CPU time, as it does once the kernel has finished booting.
/// Returns false if QEMU stays busy.
fn comes_to_rest(qemu: u32, launcher: &Launcher) -> Result<bool, Problem> {
    let used = || child::cpu_time(qemu).cannot("read QEMU's CPU time");
    for _ in 0..RESTING_STEPS {
        launcher.check()?;
        let before = used()?;
        std::thread::sleep(STEP);
        if used()?.saturating_sub(before) < STEP.mul_f64(RESTING_SHARE) {
            return Ok(true);
        }
    }
    Ok(false)
}
