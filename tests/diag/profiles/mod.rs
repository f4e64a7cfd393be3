//! Profiles, read back from their text. Only `go_tool` needs the `pprof` feature.

mod cpu;
#[cfg(feature = "pprof")]
mod go_tool;
mod waits;

use std::hint::black_box;
use std::time::Duration;

use nix::time::ClockId;

use crate::loads::stats_when;

/// One stack of a profile's text.
#[derive(Debug)]
pub struct Entry {
    /// What pprof would show: goroutines, samples or nanoseconds.
    pub value: u64,
    pub labels: String,
    /// Innermost first.
    pub functions: Vec<String>,
}

impl Entry {
    pub fn calls(&self, function: &str) -> bool {
        self.functions.iter().any(|name| name.contains(function))
    }
}

pub fn parse(profile: impl ToString) -> Vec<Entry> {
    let mut entries = Vec::<Entry>::new();
    for line in profile.to_string().lines() {
        if let Some(frame) = line.strip_prefix("#\t") {
            entries.last_mut().unwrap().functions.push(frame.split('\t').nth(1).unwrap().into());
        } else if let Some(labels) = line.strip_prefix("# labels: ") {
            entries.last_mut().unwrap().labels = labels.into();
        } else if line.contains(" @ 0x") {
            let value = line.split(' ').next().unwrap().parse().unwrap();
            entries.push(Entry { value, labels: String::new(), functions: Vec::new() });
        }
    }
    entries
}

pub fn sum(entries: &[Entry], is_wanted: impl Fn(&Entry) -> bool) -> u64 {
    entries.iter().filter(|entry| is_wanted(entry)).map(|entry| entry.value).sum()
}

/// Uses this much CPU time, however long that takes.
#[inline(never)]
pub fn burn(time: Duration) {
    let used = || Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now().unwrap());
    let end = used() + time;
    while used() < end {
        let mut steps = 20_000u32;
        while black_box(steps) > 0 {
            steps -= 1;
        }
    }
}

pub fn named<T: Send + 'static>(
    name: &str,
    body: impl FnOnce() -> T + Send + 'static,
) -> goro::JoinHandle<T> {
    goro::Builder::new().name(name).spawn(body).unwrap()
}

pub fn wait_until_parked(count: usize) {
    stats_when(|stats| stats.waiting >= count);
}
