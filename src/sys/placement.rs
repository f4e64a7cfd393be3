//! Choosing the CPU on which a thread runs. Nothing here allocates.

use std::thread;
use std::time::Duration;

use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;

use super::clock::Time;
use super::observe::ThreadId;

pub fn current_cpu() -> Option<usize> {
    sched_getcpu().ok()
}

/// Moves the calling thread to another CPU, if a thread is waiting for this one.
pub fn leave_shared_cpu() {
    /// A yield that takes this long has let somebody run.
    const TURN: Duration = Duration::from_micros(5);

    let (before, end) = (current_cpu(), Time::after(TURN));
    thread::yield_now();
    if let Some(cpu) = before.filter(|_| end.has_passed() && current_cpu() == before) {
        drop(Placement::among(ThreadId::current(), |other| other != cpu));
    }
}

/// Confines a thread to one of the CPUs that it may use, until this is dropped.
pub struct Placement {
    thread: Pid,
    allowed: CpuSet,
}

impl Placement {
    pub fn new(thread: ThreadId, cpu: usize) -> Option<Self> {
        Self::among(thread, |other| other == cpu)
    }

    fn among(thread: ThreadId, is_wanted: impl Fn(usize) -> bool) -> Option<Self> {
        let thread = Pid::from_raw(thread.0);
        let allowed = sched_getaffinity(thread).ok()?;
        let mut wanted = allowed;
        (0..CpuSet::count()).filter(|&cpu| !is_wanted(cpu)).for_each(|cpu| _ = wanted.unset(cpu));
        // The kernel refuses an empty set.
        sched_setaffinity(thread, &wanted).ok()?;
        Some(Self { thread, allowed })
    }
}

impl Drop for Placement {
    fn drop(&mut self) {
        // The kernel remembers a request, and would hold the thread to it even if its cpuset grew.
        // So ask for all CPUs, and for fewer only if the thread had been restricted further.
        let mut all = CpuSet::new();
        (0..CpuSet::count()).for_each(|cpu| _ = all.set(cpu));
        _ = sched_setaffinity(self.thread, &all);
        if sched_getaffinity(self.thread) != Ok(self.allowed) {
            // It fails only if none of those CPUs is left.
            _ = sched_setaffinity(self.thread, &self.allowed);
        }
    }
}
