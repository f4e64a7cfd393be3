//! A snapshot of what the runtime is doing.

use crate::sched::Scheduler;

/// What [`stats`] returns. The fields are read one after another, so they need not agree exactly.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The number of processors.
    pub procs: usize,
    /// The threads that run goroutines, idle ones included.
    pub threads: usize,
    /// Goroutines that have been started and have not finished.
    pub goroutines: usize,
    /// Goroutines that were last seen using their thread's state, and so may not leave it.
    pub tied_goroutines: usize,
}

/// Takes a snapshot of the runtime, which is all zeros until that has started.
///
/// ```
/// let stats = goro::run(goro::runtime::stats);
/// assert_eq!(stats.goroutines, 1);
/// assert!(stats.threads >= 1);
/// ```
pub fn stats() -> Stats {
    Scheduler::running().map_or_else(Stats::default, |scheduler| Stats {
        procs: scheduler.procs(),
        threads: scheduler.thread_count(),
        goroutines: scheduler.goroutines(),
        tied_goroutines: scheduler.tied_goroutines(),
    })
}
