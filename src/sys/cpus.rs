//! How many CPUs the process may use, and how much of them it gets.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::getpid;

#[cfg(test)]
mod tests;
mod usage;

pub use usage::{RunnableTimes, process_cpu_time};

/// The number of CPUs that the process's affinity and cgroup quota both allow, at least 1.
pub fn allowed_cpus() -> usize {
    let quota = Quotas::find().tightest().unwrap_or(usize::MAX);
    affinity().min(quota).max(1)
}

/// Asks about the main thread, since the caller may be a worker that was pinned to one CPU.
pub fn affinity() -> usize {
    match sched_getaffinity(getpid()) {
        Ok(set) => (0..CpuSet::count()).filter(|&cpu| set.is_set(cpu) == Ok(true)).count(),
        // The machine has more CPUs than a `CpuSet` holds, or a sandbox refuses the call.
        Err(_) => thread::available_parallelism().map_or(1, usize::from),
    }
}

/// Those of the process's cgroup and its visible parents that have a quota.
pub struct Quotas(Vec<Quota>);

struct Quota {
    version: Version,
    directory: PathBuf,
    whole_cpus: usize,
}

impl Quotas {
    pub fn find() -> Self {
        Self::under(Path::new("/"))
    }

    /// `root` stands for `/`.
    fn under(root: &Path) -> Self {
        let [memberships, mounts] = ["proc/self/cgroup", "proc/self/mountinfo"]
            .map(|file| read(&root.join(file)).unwrap_or_default());
        let quotas =
            mounts.lines().filter_map(|mount| quotas_under_mount(root, mount, &memberships));
        let mut quotas: Vec<_> = quotas.flatten().collect();
        // A hierarchy may be mounted more than once.
        let mut seen = HashSet::new();
        quotas.retain(|quota| {
            seen.insert(fs::metadata(&quota.directory).map(|it| (it.dev(), it.ino())).ok())
        });
        Self(quotas)
    }

    fn tightest(&self) -> Option<usize> {
        self.0.iter().map(|quota| quota.whole_cpus).min()
    }

    /// How long the quotas have held threads back so far, added up over the CPUs.
    pub fn throttled_time(&self) -> Duration {
        self.0.iter().filter_map(|quota| quota.version.throttled_time(&quota.directory)).sum()
    }
}

/// `mount` is a line of `mountinfo`: `ID PARENT DEVICE SUBTREE POINT ... - TYPE SOURCE OPTIONS`.
fn quotas_under_mount(root: &Path, mount: &str, memberships: &str) -> Option<Vec<Quota>> {
    let (location, filesystem) = mount.split_once(" - ")?;
    let version = match filesystem.split(' ').collect::<Vec<_>>()[..] {
        ["cgroup2", ..] => Version::V2,
        ["cgroup", _, options] if lists_cpu(options) => Version::V1,
        _ => return None,
    };
    let mut paths = location.split(' ').skip(3).map(unescape);
    let (subtree, mount_point) = (paths.next()?, paths.next()?);
    let mount_point = root.join(mount_point.trim_start_matches('/'));

    // A container may mount only its own subtree, and a mount need not contain our cgroup at all.
    let cgroup = version.cgroup(memberships)?.strip_prefix(subtree).ok()?;
    if cgroup.components().any(|part| part == Component::ParentDir) {
        return None;
    }
    let quota = |directory: PathBuf| {
        Some(Quota { version, whole_cpus: version.quota(&directory)?, directory })
    };
    Some(cgroup.ancestors().filter_map(|level| quota(mount_point.join(level))).collect())
}

#[derive(Clone, Copy)]
enum Version {
    V1,
    V2,
}

impl Version {
    /// Finds the process's cgroup among lines of `ID:CONTROLLERS:PATH`.
    fn cgroup(self, memberships: &str) -> Option<&Path> {
        memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            let limits_cpu = match self {
                Version::V1 => lists_cpu(controllers),
                Version::V2 => controllers.is_empty(),
            };
            limits_cpu.then_some(Path::new(path))
        })
    }

    /// One cgroup's own quota, rounded up. "No limit" is `-1` or `max`, and neither parses.
    fn quota(self, directory: &Path) -> Option<usize> {
        let file = |name| read(&directory.join(name));
        let text = match self {
            Version::V1 => file("cpu.cfs_quota_us")? + " " + &file("cpu.cfs_period_us")?,
            Version::V2 => file("cpu.max")?,
        };
        let mut numbers = text.split_whitespace().map(str::parse::<usize>);
        let (quota, period) = (numbers.next()?.ok()?, numbers.next()?.ok()?);
        (period > 0).then(|| quota.div_ceil(period))
    }

    fn throttled_time(self, directory: &Path) -> Option<Duration> {
        let (key, unit): (_, fn(u64) -> Duration) = match self {
            Version::V1 => ("throttled_time ", Duration::from_nanos),
            Version::V2 => ("throttled_usec ", Duration::from_micros),
        };
        let text = read(&directory.join("cpu.stat"))?;
        text.lines().find_map(|line| line.strip_prefix(key)?.parse().ok()).map(unit)
    }
}

fn lists_cpu(list: &str) -> bool {
    list.split(',').any(|name| name == "cpu")
}

/// Undoes the four escapes that the kernel uses in `mountinfo` paths.
fn unescape(path: &str) -> String {
    path.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\012", "\n").replace(r"\134", r"\")
}

/// Lossy, so that an unrelated mount with a name that is not UTF-8 hides nothing.
fn read(path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}
