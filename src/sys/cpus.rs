//! How many CPUs the process may use.

use std::path::{Component, Path};
use std::{fs, thread};

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::getpid;

#[cfg(test)]
mod tests;

/// The number of CPUs that the process's affinity and cgroup quota both allow, at least 1.
pub fn allowed_cpus() -> usize {
    let quota = cgroup_quota(Path::new("/")).unwrap_or(usize::MAX);
    affinity().min(quota).max(1)
}

/// Asks about the main thread, since the caller may be a worker that was pinned to one CPU.
fn affinity() -> usize {
    match sched_getaffinity(getpid()) {
        Ok(set) => (0..CpuSet::count()).filter(|&cpu| set.is_set(cpu) == Ok(true)).count(),
        // The machine has more CPUs than a `CpuSet` holds, or a sandbox refuses the call.
        Err(_) => thread::available_parallelism().map_or(1, usize::from),
    }
}

/// The tightest quota on the process's cgroup and its visible parents, in whole CPUs. `root` stands
/// for `/`.
fn cgroup_quota(root: &Path) -> Option<usize> {
    let memberships = read(&root.join("proc/self/cgroup"))?;
    let mounts = read(&root.join("proc/self/mountinfo"))?;
    let quotas = mounts.lines().filter_map(|mount| quota_under_mount(root, mount, &memberships));
    quotas.min()
}

/// `mount` is a line of `mountinfo`: `ID PARENT DEVICE SUBTREE POINT ... - TYPE SOURCE OPTIONS`.
fn quota_under_mount(root: &Path, mount: &str, memberships: &str) -> Option<usize> {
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
    let quotas = cgroup.ancestors().filter_map(|level| version.quota(&mount_point.join(level)));
    quotas.min()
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
