//! The kernel command line of a guest.

use super::initramfs::{INIT, LIBRARIES};

/// A panic or an oops ends the guest at once, so that a damaged kernel is never measured.
const ALWAYS: &str = "console=ttyS0 earlyprintk=ttyS0 panic=-1 oops=panic";

/// Emulated timers are often late. Without these options Linux may panic, or switch to a slow clock
/// source in only one of the guests.
const EMULATED: &str = "no_timer_check tsc=reliable";

/// A booting kernel patches its own code. A second emulated CPU may keep running the old code and
/// crash, as one boot in a hundred does under QEMU 7.2. So the kernel boots on one CPU, and the
/// init process starts the others.
const ONE_CPU: &str = "maxcpus=1";

/// The environment variable that asks the init process to start the other CPUs.
pub const START_CPUS: &str = "HOTCOLD_START_CPUS";

/// The whole command line. The user's options come last, so that they override hotcold's.
pub(super) fn with(append: &str, emulated: bool) -> String {
    let mut line = format!("{ALWAYS} rdinit={INIT} LD_LIBRARY_PATH={LIBRARIES}");
    if emulated {
        line += &format!(" {EMULATED}");
    }
    if emulated && !append.contains("maxcpus=") {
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
        let starts_late = |append, emulated| with(append, emulated).contains(START_CPUS);
        assert!(starts_late("quiet", true));
        assert!(!starts_late("quiet", false) && !starts_late("maxcpus=1", true));
    }
}
