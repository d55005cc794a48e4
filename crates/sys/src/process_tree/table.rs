//! The process table.

use std::collections::HashMap;

/// A row of the process table.
#[derive(Clone)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    /// CPU time that is known only from the table. On Linux that is the time of the children that
    /// the process has waited for. On FreeBSD it includes the process's own time.
    #[cfg(not(target_os = "macos"))]
    pub listed_cpu_ns: u64,
    /// Whether it ignores SIGCHLD. Known only on Linux.
    #[cfg(target_os = "linux")]
    pub ignores_children: bool,
    /// Its minor page faults so far.
    #[cfg(target_os = "linux")]
    pub faults: u64,
    /// Those of the children that it has waited for.
    #[cfg(target_os = "linux")]
    pub child_faults: u64,
    /// Its own CPU time, in whole ticks.
    #[cfg(target_os = "linux")]
    pub rough_cpu_ns: u64,
}

/// The rows that descend from this process.
pub fn descendants(table: Vec<Process>) -> Vec<Process> {
    descendants_of(&[std::process::id()], table)
}

/// The rows of these processes and their descendants, or without any those that descend from this one.
pub fn members(roots: &[u32], mut table: Vec<Process>) -> Vec<Process> {
    if roots.is_empty() {
        return descendants(table);
    }
    // One of them may have started the runner, which is this worker's parent.
    table.retain(|it| it.pid as u32 != std::os::unix::process::parent_id());
    let heads = Vec::from_iter(table.extract_if(.., |it| roots.contains(&(it.pid as u32))));
    [heads, descendants_of(roots, table)].concat()
}

/// The rows that descend from any of these processes.
pub fn descendants_of(roots: &[u32], table: Vec<Process>) -> Vec<Process> {
    let mut children: HashMap<i32, Vec<Process>> = HashMap::new();
    table.into_iter().for_each(|process| children.entry(process.parent).or_default().push(process));
    let firsts = roots.iter().filter_map(|root| children.remove(&(*root as i32)));
    let mut found: Vec<Process> = firsts.flatten().collect();
    let mut next = 0;
    while let Some(process) = found.get(next) {
        found.extend(children.remove(&process.pid).unwrap_or_default());
        next += 1;
    }
    found
}
