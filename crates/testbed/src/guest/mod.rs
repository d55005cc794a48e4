//! Kernel images under QEMU, each with hotcold as its init process.

mod boot;
mod command_line;
mod image;
mod initramfs;
mod program;
mod qemu;

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use boot::{GuestBoot, boot_all};
pub use command_line::START_CPUS;
use hotcold_experiment::file::Settings;
use hotcold_model::choice::Accelerator;
use hotcold_model::wire::host::{Guest, Host};
use hotcold_model::{Context, Problem, text};
pub use image::Image;
pub use initramfs::{INIT, WORKING_DIRECTORY};
pub use program::Program;
pub use qemu::Qemu;

use crate::launcher::Launcher;
use crate::machine::Machine;

/// Where a run keeps the console logs.
const DIRECTORY: &str = "guests";

/// The memory that a guest's kernel and initramfs need before any pool is opened.
const BASE_MEMORY: u64 = 512 << 20;

const USUAL_CORES: u32 = 2;
/// Emulation is at least ten times slower, so the default request timeout is ten times longer.
const EMULATED_TIMEOUT: Duration = Duration::from_secs(20);

/// Everything that the guests of a run need. It is checked before any guest boots.
pub struct Guests {
    launcher: Launcher,
    qemu: Qemu,
    hypervisor: Host,
    initramfs: File,
    memory_bytes: u64,
    boot_limit: Duration,
    silence_timeout: Duration,
    each: Vec<Guest>,
}

impl Guests {
    /// Prepares one guest for each combination of an image and an entry of `appends`. Unless
    /// `guest_memory` is set, each guest gets memory for twice `pool_bytes`. Under emulation, a
    /// `timeout` that is still at its default is lengthened.
    pub fn prepare(
        launcher: &Launcher,
        images: &[Image],
        appends: &[String],
        programs: &[Program],
        settings: &mut Settings,
        pool_bytes: u64,
    ) -> Result<Self, Problem> {
        let appends = if appends.is_empty() { &[String::new()][..] } else { appends };
        let qemu = Qemu::find(settings.guest_accelerator)?;
        let mut here = Machine::survey(launcher.clone())?;
        let (counted, emulated) =
            (qemu.accelerator == Accelerator::Count, qemu.accelerator == Accelerator::Emulation);
        let (count, files) =
            (images.len() * appends.len(), initramfs::contents(launcher, programs)?);
        if emulated && settings.timeout == Settings::default().timeout {
            settings.timeout = EMULATED_TIMEOUT;
        }
        let needed_bytes = BASE_MEMORY + 2 * (program::size(&files)? + pool_bytes);
        let memory_bytes =
            settings.guest_memory.unwrap_or(needed_bytes.next_multiple_of(256 << 20));
        check_memory(&mut here, count as u64, memory_bytes)?;
        let pinned_to = cores_for(
            &here.host,
            if counted { 0 } else { settings.guest_cores.unwrap_or(USUAL_CORES) as usize },
        )?;
        // Counted guests all run at once, and may have to share the host's cores.
        let crowd = count.div_ceil(here.host.full_cores().max(1)) as u64;
        let [boot_limit, silence_timeout] = match qemu.accelerator {
            Accelerator::Count => [120 * crowd, 60 * crowd],
            Accelerator::Emulation => [120, 30],
            _ => [30, 10],
        }
        .map(Duration::from_secs);
        let pairs = images
            .iter()
            .flat_map(|image| appends.iter().map(move |append| (image, append.trim())));
        let guest = |((image, append), number): ((&Image, &str), u32)| Guest {
            number,
            image: image.path.clone(),
            sha256: image.sha256.clone(),
            append: append.to_owned(),
            command_line: command_line::with(append, qemu.accelerator),
            qemu_version: qemu.version.clone(),
            emulated,
            counted,
            pinned_to: pinned_to.clone(),
            ..Guest::default()
        };
        Ok(Self {
            each: pairs.zip(1..).map(guest).collect(),
            initramfs: initramfs::build(&files)?,
            boot_limit: settings.boot_timeout.unwrap_or(boot_limit),
            silence_timeout,
            launcher: launcher.clone(),
            qemu,
            hypervisor: here.host,
            memory_bytes,
        })
    }

    /// How QEMU will run them. It is never `auto`.
    pub fn accelerator(&self) -> Accelerator {
        self.qemu.accelerator
    }

    pub(crate) fn hypervisor(&self) -> &Host {
        &self.hypervisor
    }

    pub(crate) fn boot_specs(self, directory: &Path) -> Result<Vec<GuestBoot>, Problem> {
        let (guests, directory) = (Arc::new(self), directory.join(DIRECTORY));
        fs::create_dir_all(&directory).cannot_with_remedy(
            format!("write {}", directory.display()),
            "name a directory that you may write to with `--out`",
        )?;
        let boot_spec = |index: usize| GuestBoot {
            guests: Arc::clone(&guests),
            index,
            console: directory.join(format!("console-{}.log", index + 1)),
        };
        Ok((0..guests.each.len()).map(boot_spec).collect())
    }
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
