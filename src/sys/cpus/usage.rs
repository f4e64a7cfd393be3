//! How much CPU time the process gets, and how long its threads wait for it.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;
use std::time::Duration;

use nix::libc::pid_t;
use nix::time::ClockId;

use super::read;

pub fn process_cpu_time() -> Duration {
    ClockId::CLOCK_PROCESS_CPUTIME_ID.now().map_or(Duration::ZERO, Duration::from)
}

/// How long each of some threads has been on a CPU or waiting for one.
pub struct RunnableTimes(HashMap<pid_t, Duration>);

impl RunnableTimes {
    /// Leaves out threads that have ended. `None` without `/proc` or `CONFIG_SCHED_INFO`.
    pub fn of(threads: &HashSet<pid_t>) -> Option<Self> {
        Self::under(Path::new("/"), threads)
    }

    pub(super) fn under(root: &Path, threads: &HashSet<pid_t>) -> Option<Self> {
        let time = |task: fs::DirEntry| {
            let id = task.file_name().to_str()?.parse().ok().filter(|id| threads.contains(id))?;
            // Nanoseconds on a CPU, nanoseconds in its queue, and how many slices those were.
            let text = read(&task.path().join("schedstat"))?;
            let mut times = text.split(' ').map(|word| word.parse().map(Duration::from_nanos));
            Some((id, times.next()?.ok()? + times.next()?.ok()?))
        };
        let tasks = fs::read_dir(root.join("proc/self/task")).ok()?;
        let times: HashMap<_, _> = tasks.flatten().filter_map(time).collect();
        times.values().any(|time| !time.is_zero()).then_some(Self(times))
    }

    /// For all threads together. One that `earlier` lacks has started since.
    pub fn since(&self, earlier: &Self) -> Duration {
        let before = |id| earlier.0.get(id).copied().unwrap_or_default();
        self.0.iter().map(|(id, time)| time.saturating_sub(before(id))).sum()
    }
}
