//! Divides the CPU time of an external server among the threads that it was told to use.

use std::collections::HashMap;

use hotcold_model::wire::counts::Usage;

/// Reading more threads would take too long. They then count as evenly loaded.
pub const MAX_THREADS: usize = 256;

/// Which of a server's threads do the work is not known. So the first entry stands for whichever
/// was busiest between two samples, and the others share the rest.
pub struct Division {
    cpu_ns: Vec<u64>,
    earlier: HashMap<u32, u64>,
}

impl Division {
    pub fn among(threads: u32) -> Self {
        Self { cpu_ns: vec![0; threads as usize], earlier: HashMap::new() }
    }

    /// Divides the server's totals, given the CPU time of each of its threads so far.
    pub fn divide(&mut self, whole: Usage, threads: HashMap<u32, u64>) -> Vec<Usage> {
        let since = |(id, ns): (&u32, &u64)| ns.saturating_sub(*self.earlier.get(id).unwrap_or(ns));
        let (new_ns, count) =
            (whole.cpu_ns.saturating_sub(self.cpu_ns.iter().sum()), self.cpu_ns.len() as u64);
        let busiest_ns = threads.iter().map(since).max().unwrap_or(0).clamp(new_ns / count, new_ns);
        self.cpu_ns[0] += busiest_ns;
        self.cpu_ns[1..].iter_mut().for_each(|ns| *ns += (new_ns - busiest_ns) / (count - 1));
        self.earlier = threads;
        let part = |(index, cpu_ns): (usize, &u64)| match index {
            0 => Usage { cpu_ns: *cpu_ns, ..whole },
            _ => Usage { cpu_ns: *cpu_ns, wall_ns: whole.wall_ns, ..Usage::default() },
        };
        self.cpu_ns.iter().enumerate().map(part).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_busy_thread_among_idle_ones_is_seen_whichever_it_is() {
        let mut division = Division::among(4);
        let mut after = |cpu_ns, threads: &[(u32, u64)]| {
            let parts = division
                .divide(Usage { cpu_ns, ..Usage::default() }, threads.iter().copied().collect());
            Vec::from_iter(parts.iter().map(|part| part.cpu_ns))
        };
        assert_eq!(after(0, &[(7, 0), (8, 0)]), [0; 4]);
        assert_eq!(after(100, &[(7, 97), (8, 3)]), [97, 1, 1, 1]);
        assert_eq!(after(200, &[(7, 97), (8, 103)]), [197, 1, 1, 1]);
        assert_eq!(after(240, &[]), [207, 11, 11, 11]);
    }
}
