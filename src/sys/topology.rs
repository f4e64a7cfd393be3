//! Which CPUs are near each other: those that share their last cache, or their memory.

use std::fs;
use std::path::{Path, PathBuf};

use nix::sched::CpuSet;

#[cfg(test)]
mod tests;

/// A CPU's cache and node, each named by its lowest CPU. The default is the first CPU's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Locality {
    cache: u16,
    node: u16,
}

impl Locality {
    /// 0 if both are shared, 1 if one is, and 2 if neither.
    #[inline]
    fn distance(self, other: Self) -> u8 {
        u8::from(self.cache != other.cache) + u8::from(self.node != other.node)
    }
}

/// By CPU. Empty if all are equally near, or nothing is known.
#[derive(Default)]
pub struct Topology(Vec<Locality>);

impl Topology {
    pub fn detect() -> Self {
        Self::read(Path::new("/sys/devices/system"))
    }

    /// Reads a few files for each cache and node, and none for their other CPUs.
    fn read(system: &Path) -> Self {
        let online = cpus_in(&system.join("cpu/online"));
        let mut caches = vec![None; online.iter().max().map_or(0, |last| last + 1)];
        let mut nodes = caches.clone();
        for cpu in online {
            if caches[cpu].is_none() {
                let Some(cache) = last_cache(&system.join(format!("cpu/cpu{cpu}/cache"))) else {
                    break;
                };
                name_group(&mut caches, &cpus_in(&cache.join("shared_cpu_list")));
            }
        }
        for node in entries(&system.join("node"), "node") {
            name_group(&mut nodes, &cpus_in(&node.join("cpulist")));
        }
        let all =
            Vec::from_iter(caches.into_iter().zip(nodes).map(|(cache, node)| Locality {
                cache: cache.unwrap_or(0),
                node: node.unwrap_or(0),
            }));
        Self(if all.iter().all(|&cpu| cpu == all[0]) { Vec::new() } else { all })
    }

    #[inline]
    pub fn is_flat(&self) -> bool {
        self.0.is_empty()
    }

    /// Puts things in order of their CPU's distance from `own`, and otherwise keeps their order.
    /// One whose CPU changes meanwhile may come twice or not at all.
    #[inline]
    pub fn nearest_first<T>(
        &self,
        own: usize,
        things: impl Iterator<Item = T> + Clone,
        cpu_of: impl Fn(&T) -> usize + Copy,
    ) -> impl Iterator<Item = T> {
        let locality = |cpu: usize| self.0.get(cpu).copied().unwrap_or_default();
        let (own, farthest) = (locality(own), if self.is_flat() { 0 } else { 2 });
        (0..=farthest).flat_map(move |distance| {
            things.clone().filter(move |thing| own.distance(locality(cpu_of(thing))) == distance)
        })
    }
}

fn name_group(names: &mut [Option<u16>], members: &[usize]) {
    let name = members.iter().min().map(|&lowest| lowest as u16);
    for &member in members {
        names.get_mut(member).into_iter().for_each(|slot| *slot = name);
    }
}

fn last_cache(caches: &Path) -> Option<PathBuf> {
    let level = |cache: &Path| fs::read_to_string(cache.join("level")).ok()?.trim().parse().ok();
    let levels = entries(caches, "index").filter_map(|cache| Some((level(&cache)?, cache)));
    levels.max_by_key(|&(level, _): &(u8, _)| level).map(|(_, cache)| cache)
}

fn entries(directory: &Path, prefix: &str) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries
        .filter(move |entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path())
}

/// Reads a list such as `0-3,8,10-11`, as far as a `CpuSet` reaches.
fn cpus_in(file: &Path) -> Vec<usize> {
    let list = fs::read_to_string(file).unwrap_or_default();
    let ranges = list.trim().split(',').filter_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse().ok()?..=last.parse::<usize>().ok()?.min(CpuSet::count() - 1))
    });
    ranges.flatten().collect()
}
