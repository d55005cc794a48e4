//! Finds out what this process may sample.

use std::io;

use hotcold_model::Problem;
use hotcold_model::wire::profile::{ALLOW_PROFILES, Reach};
use hotcold_sys::{affinity, sysctl};

use super::kernel::KernelSymbols;
use super::recording::event;

/// The widest reach that is allowed, and the kernel's symbols if that includes the kernel.
pub fn check() -> Result<(Reach, Option<KernelSymbols>), Problem> {
    let core = affinity::allowed_cores().first().copied().unwrap_or(0);
    let open = |reach: Reach| event(reach, 1_000_000).one_cpu(core).build().map(|_| reach);
    let reach = open(Reach::Cores)
        .or_else(|_| open(Reach::Threads))
        .or_else(|_| open(Reach::UserSpace))
        .map_err(|error| refusal(&error, sysctl::sysctl("kernel.perf_event_paranoid")))?;
    Ok((reach, (reach != Reach::UserSpace).then(KernelSymbols::read).transpose()?))
}

fn refusal(error: &io::Error, paranoid: Option<String>) -> Problem {
    let Some(paranoid) = paranoid else {
        let remedy = "use a kernel that is built with CONFIG_PERF_EVENTS";
        return Problem::new("the kernel has no perf events", remedy);
    };
    Problem::new(
        format!("perf_event_open fails with kernel.perf_event_paranoid = {paranoid}: {error}"),
        format!("allow it with `{ALLOW_PROFILES}`, or give a container CAP_PERFMON and CAP_SYSLOG"),
    )
}
