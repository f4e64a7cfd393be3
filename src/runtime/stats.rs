//! A snapshot of what the runtime is doing.

use std::time::Duration;

use super::Histogram;
use crate::sched::{Scheduler, current_processor};
use crate::stack;
use crate::sys::memory::page_size;

/// What [`stats`] returns. The fields are read one after another, so they need not agree exactly.
///
/// Some say how things stand, and others count from the runtime's start. [`since`](Self::since)
/// narrows the latter to an interval.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The number of processors: Go's `gomaxprocs`.
    pub procs: usize,
    /// Processors that no thread holds: Go's `idleprocs`.
    pub idle_procs: usize,
    /// The threads that run goroutines, idle ones included.
    pub threads: usize,
    /// Threads that are looking for work: Go's `spinningthreads`.
    pub spinning_threads: usize,
    /// Threads that sleep until there is work: Go's `idlethreads`.
    pub idle_threads: usize,
    /// Goroutines in the queue that all processors share: Go's `runqueue`.
    pub global_queue: usize,
    /// Goroutines in each processor's own queue, the one that is to run next included.
    pub local_queues: Vec<usize>,

    /// Goroutines that have been started and have not finished. Each is running, runnable,
    /// preempted, blocked or waiting.
    pub goroutines: usize,
    /// Goroutines that have a processor. That includes one in a system call, until the hand-off.
    pub running: usize,
    /// Goroutines that are new, have been woken or have yielded, and wait for a turn.
    pub runnable: usize,
    /// Goroutines that have used up a time slice, or yielded to one that has, and wait for a turn.
    pub preempted: usize,
    /// Goroutines in a system call or in [`blocking`](crate::blocking), whose processor has moved on.
    pub blocked: usize,
    /// Goroutines that wait for a channel, a lock, a timer, I/O or another goroutine.
    pub waiting: usize,
    /// Goroutines that were last seen using their thread's state, and so may not leave it.
    pub tied_goroutines: usize,

    /// Stacks that are in use, or free and kept warm for the next goroutine.
    pub stacks: usize,
    /// The least memory that they take, in bytes: a page each, or the copy of a packed one.
    /// [`stack_usage`](super::stack_usage) measures it, at a cost for each stack.
    pub stack_memory: usize,
    /// The address space that is set aside for stacks, in bytes. It takes no memory.
    pub stack_reserved: usize,

    /// How long the runtime has been running.
    pub uptime: Duration,
    /// The time of all processors together: `uptime` times `procs`, unless that has changed.
    pub total_time: Duration,
    /// The part of `total_time` in which a processor had no goroutine. Looking for one counts.
    pub idle_time: Duration,
    /// How often a processor has taken goroutines from another's queue.
    pub steals: u64,
    /// How many goroutines those steals have moved.
    pub stolen_goroutines: u64,
    /// How often a goroutine has lost its processor for running too long.
    pub preemptions: u64,
    /// How often a processor has moved on from a goroutine that blocked its thread.
    pub hand_offs: u64,
    /// Scheduling latency: how long runnable and preempted goroutines have waited for their turn.
    pub latency: Histogram,
}

impl Stats {
    /// `idle_time` as a share of `total_time`, from 0 to 1. It is 1 if no time has passed.
    pub fn idle_share(&self) -> f64 {
        if self.idle_time >= self.total_time {
            1.0
        } else {
            self.idle_time.div_duration_f64(self.total_time)
        }
    }

    /// This snapshot, with its times, counts of events and latency reduced to what came after
    /// `earlier`.
    ///
    /// ```
    /// let before = goro::run(goro::runtime::stats);
    /// goro::sleep(std::time::Duration::from_millis(10));
    /// let lately = goro::runtime::stats().since(&before);
    /// println!("{:.0}% idle, {} steals", lately.idle_share() * 100.0, lately.steals);
    /// ```
    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            uptime: self.uptime.saturating_sub(earlier.uptime),
            total_time: self.total_time.saturating_sub(earlier.total_time),
            idle_time: self.idle_time.saturating_sub(earlier.idle_time),
            steals: self.steals.saturating_sub(earlier.steals),
            stolen_goroutines: self.stolen_goroutines.saturating_sub(earlier.stolen_goroutines),
            preemptions: self.preemptions.saturating_sub(earlier.preemptions),
            hand_offs: self.hand_offs.saturating_sub(earlier.hand_offs),
            latency: self.latency.since(&earlier.latency),
            ..self.clone()
        }
    }

    pub(crate) fn of(scheduler: &Scheduler) -> Self {
        let census = scheduler.census();
        let (total_time, idle_time) = scheduler.total_and_idle_time();
        let stack::Totals { stacks, reserved, packed_stacks, packed } = stack::totals();
        let mut stats = Self {
            procs: scheduler.procs(),
            idle_procs: census.idle.processors,
            threads: scheduler.thread_count(),
            spinning_threads: census.idle.spinning,
            idle_threads: census.idle.sleepers,
            global_queue: census.global_queue,
            local_queues: scheduler.queue_lengths().collect(),
            goroutines: scheduler.goroutines(),
            tied_goroutines: scheduler.tied_goroutines(),
            stacks,
            stack_memory: stacks.saturating_sub(packed_stacks) * page_size() + packed,
            stack_reserved: reserved,
            uptime: scheduler.uptime(),
            total_time,
            idle_time,
            ..Self::default()
        };
        let mut busy_procs = 0;
        for meter in scheduler.meters() {
            busy_procs += usize::from(meter.is_busy());
            stats.steals += meter.steals.get();
            stats.stolen_goroutines += meter.stolen.get();
            stats.preemptions += meter.preemptions.get();
            stats.hand_offs += meter.hand_offs.get();
            stats.latency.add(&meter.waits);
        }
        let queued = stats.local_queues.iter().sum::<usize>() + census.global_queue;
        stats.local_queues.resize(stats.procs, 0);

        // One that moves meanwhile may be seen twice, but the states must add up.
        let mut left = stats.goroutines;
        let mut allot = |seen: usize| {
            let count = seen.min(left);
            left -= count;
            count
        };
        stats.blocked = allot(census.without_processor);
        stats.preempted = allot(census.long_runners);
        stats.runnable = allot(queued + census.bound_to_threads);
        stats.running = allot(busy_procs);
        stats.waiting = left;
        stats
    }
}

/// Takes a snapshot of the runtime, which is all zeros until that has started.
///
/// It stops nothing, and its cost grows with processors and threads but not with goroutines.
///
/// ```
/// let stats = goro::run(goro::runtime::stats);
/// assert_eq!(stats.goroutines, 1);
/// assert!(stats.threads >= 1);
/// ```
pub fn stats() -> Stats {
    Scheduler::running().map_or_else(Stats::default, Stats::of)
}

/// The index of the processor that is running the caller, counted from 0.
///
/// It is `None` on a plain thread, and while the caller does without a processor, as it may inside
/// [`blocking`](crate::blocking). A goroutine can change processors at any time, so use this as a
/// hint, such as for choosing a shard. While the number of processors is being lowered, the index can
/// be [`procs`](super::procs) or more.
///
/// ```
/// assert_eq!(goro::runtime::current_proc(), None);
/// let index = goro::run(goro::runtime::current_proc);
/// assert!(index.is_none_or(|index| index < goro::runtime::procs()));
/// ```
pub fn current_proc() -> Option<usize> {
    current_processor()
}
