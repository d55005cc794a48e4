//! Network namespaces, in which a rig can have sysctls of its own.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use hotcold_model::wire::sysctl::{Namespace, Sysctls};
use hotcold_model::{Context, Problem};
use nix::sched::{CloneFlags, setns, unshare};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketType};

use crate::sysctl;

/// A new namespace starts with the kernel's defaults for most of these, not the machine's values.
const COPIED: [&str; 4] = ["core", "ipv4", "ipv6", "unix"];

/// A namespace shows these as writable, but they act on the whole machine.
const GLOBAL: [&str; 2] = ["net.netfilter.nf_hooks_lwtunnel", "net.netfilter.nf_log_all_netns"];

/// These act only on the namespaces that are made later from within this one.
const FOR_CHILDREN: [&str; 2] =
    ["net.ipv4.tcp_child_ehash_entries", "net.ipv4.udp_child_hash_entries"];

/// Moves this process, which must have one thread. Returns the values that were set, read back.
pub fn enter(namespace: &Namespace) -> Result<Sysctls, Problem> {
    match namespace {
        Namespace::New(values) => create(values),
        Namespace::Of(pid) => {
            join(*pid).cannot("join a network namespace").map(|()| Sysctls::new())
        }
    }
}

fn create(values: &Sysctls) -> Result<Sysctls, Problem> {
    let own = sysctl::read_all(values.keys())?;
    if let Some(name) = GLOBAL.into_iter().find(|name| values.contains_key(*name)) {
        return Err(belongs_to_machine(name));
    }
    if let Some(name) = FOR_CHILDREN.into_iter().find(|name| values.contains_key(*name)) {
        let cause = format!("{name} acts only on namespaces that are made after it is set");
        return Err(Problem::new(cause, "set it yourself for each run, and use `hotcold compare`"));
    }
    // An open file keeps referring to the machine's namespace.
    let outside = |name: &String| File::open(sysctl::path(name)).cannot(format!("read {name}"));
    let outside: Vec<File> = values.keys().map(outside).collect::<Result<_, _>>()?;
    let machine = copied_values();
    separate().and_then(|()| raise_loopback()).cannot_with_remedy(
        "make a network namespace for the sysctls",
        "run as root, or allow user namespaces: see the sysctls user.max_user_namespaces and \
         kernel.apparmor_restrict_unprivileged_userns, and a container's seccomp profile",
    )?;
    let differs = |(path, value): &&(PathBuf, Vec<u8>)| fs::read(path).is_ok_and(|it| it != *value);
    // Those that cannot be written are the same in every namespace.
    machine.iter().filter(differs).for_each(|(path, value)| _ = fs::write(path, value));

    let mut read_back = Sysctls::new();
    for ((name, value), outside) in values.iter().zip(outside) {
        let is_writable = sysctl::path(name).metadata().is_ok_and(|it| it.mode() & 0o200 != 0);
        if !name.starts_with("net.") || !is_writable {
            sysctl::check_writable(name, &outside)?;
            return Err(belongs_to_machine(name));
        }
        let read = sysctl::write(name, value);
        // Older kernels show a few global settings in every namespace.
        if io::read_to_string(outside).is_ok_and(|it| sysctl::spelling(&it) != own[name]) {
            sysctl::write(name, &own[name])?;
            return Err(belongs_to_machine(name));
        }
        read_back.insert(name.clone(), read?);
    }
    Ok(read_back)
}

fn belongs_to_machine(name: &str) -> Problem {
    Problem::new(
        format!(
            "{name} does not belong to a network namespace, and hotcold never changes the machine's own settings"
        ),
        "sweep it in a guest, with `--kernel`",
    )
}

fn copied_values() -> Vec<(PathBuf, Vec<u8>)> {
    let directories = COPIED.map(|name| fs::read_dir(sysctl::path("net").join(name)));
    let paths = directories.into_iter().flatten().flatten().flatten().map(|entry| entry.path());
    paths.filter_map(|path| fs::read(&path).ok().map(|value| (path, value))).collect()
}

/// Without root, a network namespace needs a user namespace. The user keeps their ids in it.
fn separate() -> io::Result<()> {
    if unshare(CloneFlags::CLONE_NEWNET).is_ok() {
        return Ok(());
    }
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNET)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

fn join(pid: u32) -> io::Result<()> {
    for (kind, flag) in [("user", CloneFlags::CLONE_NEWUSER), ("net", CloneFlags::CLONE_NEWNET)] {
        let (theirs, ours) = (format!("/proc/{pid}/ns/{kind}"), format!("/proc/self/ns/{kind}"));
        // A kernel may have no user namespaces.
        if fs::read_link(ours).is_ok_and(|ours| fs::read_link(&theirs).ok() != Some(ours)) {
            setns(File::open(theirs)?, flag)?;
        }
    }
    Ok(())
}

/// Brings loopback up with one rtnetlink(7) request: a `nlmsghdr`, then an `ifinfomsg` for the
/// first interface.
pub(crate) fn raise_loopback() -> io::Result<()> {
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
        error => Err(io::Error::from_raw_os_error(-error)),
    }
}
