//! What the init process of a guest has to do before any worker can run there.

use std::fs::File;
use std::path::Path;

use hotcold_model::{Context, Problem};
use nix::mount::{MsFlags, mount};
use nix::sys::reboot::{RebootMode, reboot};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::termios::{self, BaudRate, ControlFlags, SetArg};

use crate::lock_step;
use crate::namespace::raise_loopback;

/// The first serial port is the console, and the second carries the runner's messages.
const CONTROL_PORT: &str = "/dev/ttyS1";

/// Linux's default `fs.nr_open`.
const DESCRIPTORS: u64 = 1 << 20;

/// Sets the guest up, and returns the serial port that leads to the runner.
pub fn prepare(starts_cpus: bool) -> Result<File, Problem> {
    let needs = |option: &str| format!("build the kernel with {option}");
    for (kind, mount_point, option) in [
        ("proc", "/proc", "CONFIG_PROC_FS"),
        ("sysfs", "/sys", "CONFIG_SYSFS"),
        ("devtmpfs", "/dev", "CONFIG_DEVTMPFS"),
    ] {
        let mounted = mount(Some(kind), mount_point, Some(kind), MsFlags::empty(), None::<&str>);
        mounted.cannot_with_remedy(format!("mount {mount_point}"), &needs(option))?;
    }
    if starts_cpus {
        start_cpus().cannot_with_remedy("start the other CPUs", &needs("CONFIG_HOTPLUG_CPU"))?;
    }
    if lock_step::is_counted() {
        lock_step::begin()
            .cannot_with_remedy("set real-time priorities", &needs("CONFIG_PROC_SYSCTL"))?;
    }
    raise_loopback()
        .cannot_with_remedy("bring up loopback", &needs("CONFIG_NET and CONFIG_INET"))?;
    setrlimit(Resource::RLIMIT_NOFILE, DESCRIPTORS, DESCRIPTORS)
        .cannot("raise the descriptor limit")?;
    let remedy = needs("CONFIG_SERIAL_8250, and CONFIG_SERIAL_8250_RUNTIME_UARTS at 2 or more");
    open_port().cannot_with_remedy(format!("open {CONTROL_PORT}"), &remedy)
}

fn start_cpus() -> std::io::Result<()> {
    let switches = (1..).map(|cpu| format!("/sys/devices/system/cpu/cpu{cpu}/online"));
    switches
        .take_while(|switch| Path::new(switch).exists())
        .try_for_each(|switch| std::fs::write(switch, "1"))
}

fn open_port() -> std::io::Result<File> {
    let port = File::options().read(true).write(true).open(CONTROL_PORT)?;
    let mut mode = termios::tcgetattr(&port)?;
    termios::cfmakeraw(&mut mode);
    // QEMU delays the last bytes of a message by four character times, so use a high baud rate.
    termios::cfsetspeed(&mut mode, BaudRate::B115200)?;
    mode.control_flags |= ControlFlags::CLOCAL;
    termios::tcsetattr(&port, SetArg::TCSANOW, &mode)?;
    Ok(port)
}

/// Ends the guest by rebooting, which QEMU has been told to treat as an exit. A problem is written
/// to the kernel's log, which reaches the console even if the serial driver is missing.
pub fn halt(problem: Option<Problem>) {
    if let Some(problem) = problem {
        let _ = std::fs::write("/dev/kmsg", format!("<10>hotcold: {problem}\n"));
    }
    let _ = reboot(RebootMode::RB_AUTOBOOT);
}
