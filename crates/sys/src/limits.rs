//! The limits on descriptors and ports.

use hotcold_model::{Context, Problem, text};
use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};

use crate::SYSTEM;

/// Linux's default `fs.nr_open`. It replaces a hard limit of "unlimited", which is never true.
const UNLIMITED: u64 = 1 << 20;

/// The sysctl that caps one process's descriptors, whatever its hard limit is.
const CEILING: &str = if cfg!(target_os = "linux") { "fs.nr_open" } else { "kern.maxfilesperproc" };

fn limits() -> Result<(rlim_t, rlim_t), Problem> {
    getrlimit(Resource::RLIMIT_NOFILE).cannot("read the descriptor limit")
}

/// The most descriptors that one process can have without privileges.
#[allow(clippy::unnecessary_cast, reason = "rlim_t is signed on FreeBSD")]
pub fn most_descriptors() -> Result<u64, Problem> {
    let hard = Some(limits()?.1)
        .filter(|hard| *hard != libc::RLIM_INFINITY)
        .map_or(UNLIMITED, |hard| hard as u64);
    Ok(crate::sysctl::number(CEILING).map_or(hard, |ceiling| ceiling.min(hard)))
}

/// The limit that applies now. Every descriptor's number is below it.
#[allow(clippy::unnecessary_cast, reason = "rlim_t is signed on FreeBSD")]
pub fn soft_descriptors() -> Result<u64, Problem> {
    Ok((limits()?.0 as u64).min(most_descriptors()?))
}

/// Advice on raising the descriptor limit to `needed`, worded to end a remedy. `system` is the
/// kernel's name, as in `Host::system`.
pub fn raising(system: &str, needed: u64) -> String {
    let ceiling = format!("`sudo sysctl kern.maxfilesperproc={needed}`");
    match system {
        "Linux" => {
            format!("raise the limit: `ulimit -Hn {needed}` as root, or `nofile` in limits.conf")
        }
        "FreeBSD" => format!("raise the limit: {ceiling}, and `openfiles` in login.conf"),
        _ => format!("raise the limit: {ceiling}, and `maxfiles` with `launchctl limit`"),
    }
}

/// Fails if more descriptors are needed than the limit `most` allows.
pub fn check_descriptors(needed: u64, most: u64) -> Result<(), Problem> {
    if needed <= most {
        return Ok(());
    }
    Err(Problem::new(
        format!(
            "{} descriptors are needed in one process, but the hard limit is {}",
            text::grouped(needed),
            text::grouped(most)
        ),
        format!("use fewer connections, or {}", raising(SYSTEM, needed)),
    ))
}

/// Checks that the hard limit allows `needed` descriptors, and raises the soft limit to at least
/// that.
pub fn reserve_descriptors(needed: u64) -> Result<(), Problem> {
    let most = most_descriptors()?;
    check_descriptors(needed, most)?;
    // Do not simply take the hard limit. Container runtimes set it to a billion, and some programs
    // size their tables by the soft limit.
    let wanted = most.min(needed.max(UNLIMITED)) as rlim_t;
    let (soft, hard) = limits()?;
    if soft >= wanted {
        return Ok(());
    }
    setrlimit(Resource::RLIMIT_NOFILE, wanted, hard)
        .cannot(format!("raise the descriptor limit to {wanted}"))
}

/// Classifies a failed connect. If the client hit a limit of its own machine, measuring cannot go
/// on, and the result is `Err`. If the server or the network is at fault, the error comes back in
/// `Ok`, to be counted.
pub fn blame_client(error: std::io::Error) -> Result<std::io::Error, Problem> {
    let remedy = match error.raw_os_error() {
        Some(libc::EMFILE) => "raise `ulimit -n`, or use fewer connections",
        Some(libc::ENFILE) => "raise the system's limit on open files, or use fewer connections",
        Some(libc::EADDRNOTAVAIL | libc::EADDRINUSE) => {
            "widen the range of local ports, or use fewer connections"
        }
        Some(libc::ENOBUFS | libc::ENOMEM | libc::ENOSPC) => {
            "the kernel is short of memory or watches: use fewer connections"
        }
        _ => return Ok(error),
    };
    Err(Problem::new(format!("the client reached a limit of its own machine: {error}"), remedy))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_system_is_told_of_its_own_settings() {
        let settings =
            [("Linux", "limits.conf"), ("FreeBSD", "login.conf"), ("Darwin", "launchctl")];
        for (system, _) in settings {
            for (owner, setting) in settings {
                assert_eq!(raising(system, 9000).contains(setting), owner == system);
            }
        }
    }
}
