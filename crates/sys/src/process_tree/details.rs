//! What Linux says about single processes.

use std::path::PathBuf;

use hotcold_model::group::distinct;
use procfs::ProcError;
use procfs::process::{MMPermissions, MMapPath, Process};

fn running(pids: &[u32]) -> impl Iterator<Item = Process> {
    pids.iter().filter_map(|pid| Process::new(*pid as i32).ok())
}

/// The names of these processes, each once.
pub fn names_of(pids: &[u32]) -> Vec<String> {
    distinct(running(pids).filter_map(|it| Some(it.stat().ok()?.comm)))
}

/// Whether these processes have had far more descriptors open than they have now. Linux doubles a
/// process's table of them as needed, and never shrinks it.
pub fn has_held_more(pids: &[u32]) -> bool {
    /// A shell hands down a table of this size.
    const SHELLS_TABLE: usize = 256;
    let table = |it: Process| Some((it.status().ok()?.fdsize as usize, it.fd_count().ok()?));
    let tables = Vec::from_iter(running(pids).filter_map(table));
    // Workers inherit the table of their master, which has the smallest.
    let inherited = tables.iter().map(|(size, _)| *size).fold(SHELLS_TABLE, usize::min);
    let spare = |(size, open): &(usize, usize)| {
        size.saturating_sub(inherited.max(open.next_power_of_two()))
    };
    tables.iter().map(spare).sum::<usize>() >= SHELLS_TABLE
}

/// The memory of these processes that no file backs. A page that several share counts once. Missing
/// without the right to read it. Thousands of processes take seconds, so `pulse` is called now and then.
pub fn memory_bytes(pids: &[u32], mut pulse: impl FnMut()) -> Option<u64> {
    let of = |process: Process| match process.smaps_rollup() {
        Ok(rollup) => {
            let fields = rollup.memory_map_rollup.iter().flat_map(|it| &it.extension.map);
            let counts = |name: &str| ["Pss_Anon", "Pss_Shmem", "SwapPss"].contains(&name);
            Some(fields.filter(|(name, _)| counts(name)).map(|(_, bytes)| bytes).sum())
        }
        Err(ProcError::PermissionDenied(_)) => None,
        // The process has ended meanwhile.
        Err(_) => Some(0),
    };
    let chunks = pids.chunks(100).inspect(|_| pulse());
    chunks.flat_map(running).map(of).sum::<Option<u64>>().filter(|bytes| *bytes > 0)
}

/// Like [`memory_bytes`], but without shared mappings, and a page that a fork shares counts for each
/// process. It does not hold them up.
pub fn resident_bytes(pids: &[u32]) -> Option<u64> {
    let of = |process: Process| {
        process.statm().ok().map(|it| it.resident.saturating_sub(it.shared) * procfs::page_size())
    };
    running(pids).filter_map(of).reduce(|sum, bytes| sum + bytes)
}

/// Whether a process has exited, even if nobody has waited for it yet.
pub fn has_ended(pid: u32) -> bool {
    let stat = Process::new(pid as i32).and_then(|it| it.stat());
    stat.ok().is_none_or(|it| it.state == 'Z' && it.num_threads == 1)
}

/// The files whose code these processes have mapped, and the paths that their arguments could be.
pub fn running_files(pids: &[u32]) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for process in running(pids) {
        for map in process.maps().into_iter().flatten() {
            if let (MMapPath::Path(path), true) =
                (map.pathname, map.perms.contains(MMPermissions::EXECUTE))
            {
                files.push(path);
            }
        }
        let directory = process.cwd().unwrap_or_default();
        files.extend(process.cmdline().into_iter().flatten().skip(1).map(|it| directory.join(it)));
    }
    distinct(files)
}
