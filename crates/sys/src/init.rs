//! What the init process of a guest has to do before any worker can run there.

use std::fs::File;
use std::path::Path;

use hotcold_model::{Context, Problem};
use nix::mount::{MsFlags, mount};
use nix::sys::reboot::{RebootMode, reboot};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::termios::{self, BaudRate, ControlFlags, SetArg};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketType};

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

/// Brings loopback up with one rtnetlink(7) request: a `nlmsghdr`, then an `ifinfomsg` for the
/// first interface.
fn raise_loopback() -> std::io::Result<()> {
    let (flags, up) = ((libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16, libc::IFF_UP.to_ne_bytes());
    let header: [&[u8]; 4] =
        [&32u32.to_ne_bytes(), &libc::RTM_NEWLINK.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8]];
    let link: [&[u8]; 4] = [&[0; 4], &1i32.to_ne_bytes(), &up, &up];
    let socket = rustix::net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    rustix::net::send(&socket, &[header, link].concat().concat(), SendFlags::empty())?;
    let mut reply = [0; 20];
    rustix::net::recv(&socket, &mut reply, RecvFlags::empty())?;
    match i32::from_ne_bytes([reply[16], reply[17], reply[18], reply[19]]) {
        0 => Ok(()),
        error => Err(std::io::Error::from_raw_os_error(-error)),
    }
}

/// Ends the guest by rebooting, which QEMU has been told to treat as an exit. A problem is written
/// to the kernel's log, which reaches the console even if the serial driver is missing.
pub fn halt(problem: Option<Problem>) {
    if let Some(problem) = problem {
        let _ = std::fs::write("/dev/kmsg", format!("<10>hotcold: {problem}\n"));
    }
    let _ = reboot(RebootMode::RB_AUTOBOOT);
}
