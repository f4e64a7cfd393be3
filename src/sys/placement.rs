//! Choosing the CPU on which a sleeping thread wakes. Nothing here allocates.

use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;

use super::observe::ThreadId;

pub fn current_cpu() -> Option<usize> {
    sched_getcpu().ok()
}

/// Confines a thread to one of the CPUs that it may use, until this is dropped.
pub struct Placement {
    thread: Pid,
    allowed: CpuSet,
}

impl Placement {
    pub fn new(thread: ThreadId, cpu: usize) -> Option<Self> {
        let thread = Pid::from_raw(thread.0);
        let allowed = sched_getaffinity(thread).ok().filter(|cpus| cpus.is_set(cpu) == Ok(true))?;
        let mut only = CpuSet::new();
        only.set(cpu).and_then(|()| sched_setaffinity(thread, &only)).ok()?;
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
