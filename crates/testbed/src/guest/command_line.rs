//! The kernel command line of a guest.

use hotcold_model::choice::Accelerator;
use hotcold_sys::lock_step::COUNTED;

use super::initramfs::INIT;
use super::program::{LIBRARIES, PROGRAMS};

/// A panic or an oops ends the guest at once, so that a damaged kernel is never measured.
const ALWAYS: &str = "console=ttyS0 earlyprintk=ttyS0 panic=-1 oops=panic";

/// Emulated timers are often late. Without these options Linux may panic, or switch to a slow clock
/// source in only one of the guests.
const EMULATED: &str = "no_timer_check tsc=reliable";

/// The counter ticks once for each instruction. An error in calibrating it would scale every count.
const ONE_GIGAHERTZ: &str = "tsc_early_khz=1000000";
/// A booting kernel patches its own code. A second emulated CPU may keep running the old code and
/// crash, as one boot in a hundred does under QEMU 7.2. So the kernel boots on one CPU, and the
/// init process starts the others.
const ONE_CPU: &str = "maxcpus=1";

/// The environment variable that asks the init process to start the other CPUs.
pub const START_CPUS: &str = "HOTCOLD_START_CPUS";

/// The whole command line. The user's options come last, so that they override hotcold's.
pub(super) fn with(append: &str, accelerator: Accelerator) -> String {
    let mut line = format!("{ALWAYS} rdinit={INIT} LD_LIBRARY_PATH={LIBRARIES} PATH={PROGRAMS}");
    if accelerator != Accelerator::Kvm {
        line += &format!(" {EMULATED}");
    }
    if accelerator == Accelerator::Count {
        line += &format!(" {ONE_GIGAHERTZ} {COUNTED}=1");
    }
    if accelerator == Accelerator::Emulation && !append.contains("maxcpus=") {
        line += &format!(" {ONE_CPU} {START_CPUS}=1");
    }
    format!("{line} {append}").trim_end().to_owned()
}

/// The user's options that the kernel reported as unknown on its console (Linux 5.14 and later).
pub(super) fn unknown(append: &str, console: &str) -> Vec<String> {
    let complaint = console.rsplit_once("Unknown kernel command line parameters");
    let line = complaint.and_then(|(_, rest)| rest.lines().next()).unwrap_or_default();
    let words = line.split('"').nth(1).unwrap_or_default().split(' ');
    words
        .filter(|word| append.split_whitespace().any(|given| given == *word))
        .map(String::from)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpus_start_late_only_under_emulation_and_never_against_the_users_count() {
        use Accelerator::{Emulation, Kvm};
        let starts_late = |append, accelerator| with(append, accelerator).contains(START_CPUS);
        assert!(starts_late("quiet", Emulation));
        assert!(!starts_late("quiet", Kvm) && !starts_late("maxcpus=1", Emulation));
    }
}
