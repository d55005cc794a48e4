//! Kernel images under QEMU, each with hotcold as its only program.

mod command_line;
mod image;
mod initramfs;
mod qemu;

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;
use std::time::{Duration, Instant};

pub use command_line::START_CPUS;
use hotcold_experiment::file::Settings;
use hotcold_model::wire::host::{Guest, Host};
use hotcold_model::{Context, Problem, text};
use hotcold_sys::child::{self, Signal};
pub use image::Image;
pub use initramfs::INIT;
use qemu::Parts;
pub use qemu::Qemu;

use crate::launcher::{Launcher, Log, PendingLink, STEP};
use crate::machine::Machine;

/// Where a run keeps the console logs.
const DIRECTORY: &str = "guests";

/// The memory that a guest's kernel and initramfs need before any pool is opened.
const BASE_MEMORY: u64 = 512 << 20;

/// How long a guest may take to boot, and how long it may be silent. In each pair, the first value
/// applies with KVM and the second under emulation.
const BOOT_LIMITS: [Duration; 2] = [Duration::from_secs(30), Duration::from_secs(120)];
const SILENCE_TIMEOUTS: [Duration; 2] = [Duration::from_secs(10), Duration::from_secs(30)];

/// Emulation is at least ten times slower, so the default request timeout is ten times longer.
const EMULATED_TIMEOUT: Duration = Duration::from_secs(20);

/// The share of a core that an idle guest may use, and how many steps it gets to fall below that.
const RESTING_SHARE: f64 = 0.15;
const RESTING_STEPS: u32 = 50;

/// Everything that the guests of a run need. It is checked before any guest boots.
pub struct Guests {
    launcher: Launcher,
    qemu: Qemu,
    hypervisor: Host,
    initramfs: File,
    memory_bytes: u64,
    boot_limit: Duration,
    each: Vec<Guest>,
}

/// How to boot one guest.
pub struct GuestBoot {
    guests: Rc<Guests>,
    index: usize,
    console: PathBuf,
}

impl Guests {
    /// Prepares one guest for each combination of an image and an entry of `appends`. Unless
    /// `guest_memory` is set, each guest gets memory for twice `pool_bytes`. Under emulation, a
    /// `timeout` that is still at its default is lengthened.
    pub fn prepare(
        launcher: &Launcher,
        images: &[Image],
        appends: &[String],
        settings: &mut Settings,
        pool_bytes: u64,
    ) -> Result<Self, Problem> {
        let appends = if appends.is_empty() { &[String::new()][..] } else { appends };
        let qemu = Qemu::find(settings.guest_accelerator)?;
        let mut here = Machine::survey(launcher.clone())?;
        let emulated = qemu.without_kvm.is_some();
        if emulated && settings.timeout == Settings::default().timeout {
            settings.timeout = EMULATED_TIMEOUT;
        }
        let memory_bytes = settings
            .guest_memory
            .unwrap_or((BASE_MEMORY + 2 * pool_bytes).next_multiple_of(256 << 20));
        check_memory(&mut here, (images.len() * appends.len()) as u64, memory_bytes)?;
        let pinned_to = cores_for(&here.host, settings.guest_cores as usize)?;

        let pairs = images
            .iter()
            .flat_map(|image| appends.iter().map(move |append| (image, append.trim())));
        let guest = |((image, append), number): ((&Image, &str), u32)| Guest {
            number,
            image: image.path.clone(),
            sha256: image.sha256.clone(),
            append: append.to_owned(),
            command_line: command_line::with(append, emulated),
            qemu_version: qemu.version.clone(),
            emulated,
            pinned_to: pinned_to.clone(),
            ..Guest::default()
        };
        Ok(Self {
            each: pairs.zip(1..).map(guest).collect(),
            initramfs: initramfs::build(launcher)?,
            boot_limit: settings.boot_timeout.unwrap_or(BOOT_LIMITS[usize::from(emulated)]),
            launcher: launcher.clone(),
            qemu,
            hypervisor: here.host,
            memory_bytes,
        })
    }

    /// Why the guests cannot use KVM and will be emulated. `None` if they use KVM.
    pub fn without_kvm(&self) -> Option<&Problem> {
        self.qemu.without_kvm.as_ref()
    }

    pub(crate) fn hypervisor(&self) -> &Host {
        &self.hypervisor
    }

    pub(crate) fn boot_specs(self, directory: &Path) -> Result<Vec<GuestBoot>, Problem> {
        let (guests, directory) = (Rc::new(self), directory.join(DIRECTORY));
        fs::create_dir_all(&directory).cannot_with_remedy(
            format!("write {}", directory.display()),
            "name a directory that you may write to with `--out`",
        )?;
        let boot_spec = |index: usize| GuestBoot {
            guests: Rc::clone(&guests),
            index,
            console: directory.join(format!("console-{}.log", index + 1)),
        };
        Ok((0..guests.each.len()).map(boot_spec).collect())
    }
}

impl GuestBoot {
    fn read_console(&self) -> Result<String, Problem> {
        let log = fs::read(&self.console).cannot(format!("read {}", self.console.display()))?;
        Ok(String::from_utf8_lossy(&log).into_owned())
    }

    /// Boots the guest. If there are other guests, also waits until this one is idle.
    pub fn boot(&self) -> Result<Machine, Problem> {
        let (guests, guest) = (&*self.guests, &self.guests.each[self.index]);
        if Image::read(&guest.image)?.sha256 != guest.sha256 {
            return Err(Problem::new(
                format!("{} has changed since the run began", guest.image),
                "run on a copy of the image, so that the next build cannot overwrite it",
            ));
        }
        let (monitor, theirs) = UnixStream::pair().cannot("make a socket for QEMU")?;
        child::keep_across_exec(&theirs).cannot("make a socket for QEMU")?;
        let qemu_arguments = guests.qemu.arguments(&Parts {
            cores: guest.pinned_to.len(),
            memory_bytes: guests.memory_bytes,
            image: &guest.image,
            initramfs: &format!("/proc/{}/fd/{}", std::process::id(), guests.initramfs.as_raw_fd()),
            command_line: &guest.command_line,
            console: &self.console,
            monitor: theirs.as_raw_fd(),
        });
        let mut command = Command::new(&guests.qemu.executable);
        child::signal_when_orphaned(command.args(&qemu_arguments), Signal::SIGKILL);
        let (name, began) = (guest.name(), Instant::now());
        let remedy = "check the kernel against the options in docs/guests.md; a slow one needs a longer `boot_timeout`";
        let mut pending = PendingLink::start(
            name,
            &mut command,
            Log::new(Some(self.console.clone()))?,
            remedy.into(),
        )?;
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
        let pid = pending.pid();
        let launcher = pending.link(
            &guests.launcher,
            guests.boot_limit,
            SILENCE_TIMEOUTS[usize::from(guest.emulated)],
        )?;
        let mut machine = Machine::survey(launcher)?;
        machine.host.guest = Some(Guest {
            qemu_arguments,
            unknown_options: command_line::unknown(&guest.append, &self.read_console()?),
            boot_ms: began.elapsed().as_millis() as u64,
            ..guest.clone()
        });
        if guests.each.len() > 1 && !comes_to_rest(pid, &machine.launcher)? {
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

fn check_memory(here: &mut Machine, guests: u64, each: u64) -> Result<(), Problem> {
    let Some(available) = here.resources()?.available_bytes.filter(|bytes| *bytes < guests * each)
    else {
        return Ok(());
    };
    let cause = format!(
        "there is no room for {} of {}: {} is available",
        text::counted(guests, "guest"),
        text::memory(each),
        text::memory(available)
    );
    Err(Problem::new(cause, "lower `guest_memory` or the pools, or compare fewer kernels at once"))
}

/// The host core for each virtual CPU. A guest prefers its last CPU, so that CPU gets the best
/// core.
fn cores_for(host: &Host, count: usize) -> Result<Vec<usize>, Problem> {
    let cores = host.core_order.get(..count).ok_or_else(|| {
        let have = host.core_order.len();
        let cause = format!("{count} virtual CPUs need a physical core each, and this machine has {have} to pin them to");
        Problem::new(cause, format!("add `--set guest_cores={have}`"))
    })?;
    Ok(cores.iter().rev().copied().collect())
}
