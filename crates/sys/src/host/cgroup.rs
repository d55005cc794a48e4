//! The limits and the books of cgroups, of version 1 or 2.

use std::fs;
use std::path::{Path, PathBuf};

use hotcold_model::wire::activity::Throttling;

/// A cgroup that this process is in, directly or not.
struct Group {
    directory: PathBuf,
    is_version_2: bool,
}

impl Group {
    fn read(&self, file: &str) -> Option<String> {
        fs::read_to_string(self.directory.join(file)).ok()
    }

    fn number(&self, file: &str) -> Option<u64> {
        self.read(file)?.trim().parse().ok()
    }

    /// The value of a `name value` line.
    fn statistic(&self, file: &str, name: &str) -> Option<u64> {
        let value = |line: &str| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok();
        self.read(file)?.lines().find_map(value)
    }

    /// `None` if the group has no quota. The kernel writes that as `max` or `-1`, and neither
    /// parses.
    fn throttling(&self) -> Option<Throttling> {
        let (quota_us, period_us): (u64, u64) = if self.is_version_2 {
            let line = self.read("cpu.max")?;
            let (quota, period) = line.trim().split_once(' ')?;
            (quota.parse().ok()?, period.parse().ok()?)
        } else {
            (self.number("cpu.cfs_quota_us")?, self.number("cpu.cfs_period_us")?)
        };
        Some(Throttling {
            quota_cores: quota_us as f64 / period_us as f64,
            periods: self.statistic("cpu.stat", "nr_periods")?,
            throttled_periods: self.statistic("cpu.stat", "nr_throttled")?,
        })
    }

    fn memory_limit(&self) -> Option<u64> {
        self.number(if self.is_version_2 { "memory.max" } else { "memory.limit_in_bytes" })
    }

    /// The memory left under this group's limit. The page cache can be reclaimed, so it counts as
    /// free.
    fn memory_left(&self) -> Option<u64> {
        let (usage, prefix) = match self.is_version_2 {
            true => ("memory.current", ""),
            false => ("memory.usage_in_bytes", "total_"),
        };
        let cached = |kind: &str| self.statistic("memory.stat", &format!("{prefix}{kind}_file"));
        let taken = self.number(usage)?.saturating_sub(cached("active")? + cached("inactive")?);
        Some(self.memory_limit()?.saturating_sub(taken))
    }
}

/// The CPU time of the cgroup in this directory so far, if it counts that.
pub fn cgroup_cpu_ns(directory: &Path) -> Option<u64> {
    let group = Group { directory: directory.into(), is_version_2: true };
    group
        .statistic("cpu.stat", "usage_usec")
        .map(|us| us * 1000)
        .or_else(|| group.number("cpuacct.usage"))
}

/// The processes in that cgroup and in those below it.
pub fn cgroup_pids(directory: &Path) -> Vec<u32> {
    let own = fs::read_to_string(directory.join("cgroup.procs")).unwrap_or_default();
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let below = entries.filter(|it| it.file_type().is_ok_and(|it| it.is_dir()));
    let own = own.lines().filter_map(|line| line.parse().ok()).filter(|pid| *pid > 0);
    own.chain(below.flat_map(|it| cgroup_pids(&it.path()))).collect()
}

/// The groups of one controller, each followed by its parents, whose limits apply too.
/// `membership` is the text of /proc/self/cgroup.
fn groups(root: &Path, membership: &str, controller: &str) -> Vec<Group> {
    let mut groups = Vec::new();
    for line in membership.lines() {
        let [_, controllers, path] = line.splitn(3, ':').collect::<Vec<_>>()[..] else { continue };
        let is_version_2 = controllers.is_empty();
        if is_version_2 || controllers.split(',').any(|name| name == controller) {
            let mount = if is_version_2 { root.to_owned() } else { root.join(controller) };
            let parents = Path::new(path.trim_start_matches('/')).ancestors();
            groups.extend(parents.map(|path| Group { directory: mount.join(path), is_version_2 }));
        }
    }
    groups
}

fn own_groups(controller: &str) -> Vec<Group> {
    let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    groups(Path::new("/sys/fs/cgroup"), &membership, controller)
}

/// The lowest quota of these groups, with the periods summed over all of them. Even a group with a
/// higher quota can throttle this process, because other programs may share that quota.
fn throttling_of(groups: &[Group]) -> Option<Throttling> {
    groups.iter().filter_map(Group::throttling).reduce(|inner, outer| Throttling {
        quota_cores: inner.quota_cores.min(outer.quota_cores),
        periods: inner.periods + outer.periods,
        throttled_periods: inner.throttled_periods + outer.throttled_periods,
    })
}

/// This process's CPU quota, and how often it has run out. Missing where none applies.
pub fn throttling() -> Option<Throttling> {
    throttling_of(&own_groups("cpu"))
}

/// The tightest memory limit.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) fn memory_limit() -> Option<u64> {
    own_groups("memory").iter().filter_map(Group::memory_limit).min()
}

/// What is left under the tightest memory limit.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) fn memory_left() -> Option<u64> {
    own_groups("memory").iter().filter_map(Group::memory_left).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    const STATISTICS: &str = "nr_periods 137\nnr_throttled 135\nthrottled_time 9\n";

    fn read(membership: &str, files: &[(&str, &str)]) -> Option<Throttling> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        throttling_of(&groups(root.path(), membership, "cpu"))
    }

    #[test]
    fn a_quota_is_found_in_either_version_and_on_a_parent() {
        let expected = Some(Throttling { quota_cores: 1.5, periods: 137, throttled_periods: 135 });
        let version_2 = [
            ("job/cpu.max", "150000 100000\n"),
            ("job/cpu.stat", STATISTICS),
            ("job/step/cpu.max", "max 100000\n"),
            ("job/step/cpu.stat", STATISTICS),
        ];
        assert_eq!(read("0::/job/step\n", &version_2), expected);
        assert_eq!(read("0::/other\n", &version_2), None);

        // In a container, the group is mounted at the root but still listed under the host's path.
        let version_1 = |quota| {
            let period = ("cpu/cpu.cfs_period_us", "100000\n");
            let files = [("cpu/cpu.cfs_quota_us", quota), period, ("cpu/cpu.stat", STATISTICS)];
            read("3:cpuset:/\n2:cpu,cpuacct:/docker/abc\n0::/\n", &files)
        };
        assert_eq!([version_1("150000\n"), version_1("-1\n")], [expected, None]);
    }
}
