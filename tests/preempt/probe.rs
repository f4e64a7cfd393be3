//! What the kernel says about this process's threads.

use std::fs;
use std::time::Duration;

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::time::ClockId;
use nix::unistd::{Pid, gettid};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Thread(pub Pid);

impl Thread {
    pub fn current() -> Self {
        Self(gettid())
    }

    /// `None` once the thread has ended.
    fn field(self, name: &str) -> Option<String> {
        let status = fs::read_to_string(format!("/proc/self/task/{}/status", self.0)).ok()?;
        status.lines().find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()))
    }

    pub fn exists(self) -> bool {
        self.field("Name:").is_some()
    }

    /// On a CPU, or waiting for one.
    pub fn is_runnable(self) -> bool {
        self.field("State:").is_some_and(|state| state.starts_with('R'))
    }

    pub fn sleeps(self) -> u64 {
        self.field("voluntary_ctxt_switches:").map_or(0, |count| count.parse().unwrap())
    }

    pub fn cpu_time(self) -> Duration {
        // The kernel's name for the thread's scheduler clock.
        let clock = ClockId::from_raw((!self.0.as_raw() << 3) | 0b110);
        clock.now().map_or(Duration::ZERO, Duration::from)
    }
}

fn threads_named(prefix: &str) -> Vec<Thread> {
    let ids = fs::read_dir("/proc/self/task").unwrap().map(|entry| entry.unwrap().file_name());
    ids.map(|id| Thread(Pid::from_raw(id.to_str().unwrap().parse().unwrap())))
        .filter(|thread| thread.field("Name:").is_some_and(|name| name.starts_with(prefix)))
        .collect()
}

/// The threads that run goroutines.
pub fn machines() -> Vec<Thread> {
    threads_named("goro-machine")
}

/// The machines, the monitor and the other helpers.
pub fn runtime_threads() -> Vec<Thread> {
    threads_named("goro-")
}

/// How many machines are runnable most of the time: the median, which leaves out brief overlaps.
pub fn usually_runnable(mut between_samples: impl FnMut()) -> usize {
    let sample = |_| {
        between_samples();
        machines().into_iter().filter(|machine| machine.is_runnable()).count()
    };
    let mut samples: Vec<_> = (0..41).map(sample).collect();
    samples.sort_unstable();
    samples[samples.len() / 2]
}

/// Lets `thread`, and those that it starts, use only one CPU. Returns the CPUs that it had.
pub fn confine_to_one_cpu(thread: Pid) -> CpuSet {
    let allowed = sched_getaffinity(thread).unwrap();
    let mut one = CpuSet::new();
    one.set((0..CpuSet::count()).find(|&cpu| allowed.is_set(cpu).unwrap()).unwrap()).unwrap();
    sched_setaffinity(thread, &one).unwrap();
    allowed
}
