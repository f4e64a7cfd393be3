//! Reading the scheduler's counts, in time that does not grow with the number of goroutines.

use std::time::Duration;

use super::Scheduler;
use super::entered::enter;
use super::idle::Headcount;
use super::machine::Machine;
use super::meter::Meter;
use crate::base::spin::SpinLock;
use crate::sys::clock::Time;

/// Adds up the time that processors have been on offer, as their number changes.
pub struct Capacity {
    started: Time,
    ledger: SpinLock<Ledger>,
}

#[derive(Default)]
struct Ledger {
    procs: usize,
    as_of: Time,
    total: Duration,
    idle: Duration,
}

impl Ledger {
    fn advance(&mut self) {
        let now = Time::now();
        self.total += (now - self.as_of) * self.procs as u32;
        self.as_of = now;
    }
}

impl Capacity {
    pub fn new() -> Self {
        Self { started: Time::now(), ledger: SpinLock::default() }
    }

    pub fn set_procs(&self, procs: usize) {
        let _entered = enter();
        let mut ledger = self.ledger.lock();
        ledger.advance();
        ledger.procs = procs;
    }
}

/// Who is where, apart from the processors' own queues.
pub struct Census {
    pub idle: Headcount,
    pub global_queue: usize,
    /// Runnable goroutines that wait for their thread, or with it for a processor.
    pub bound_to_threads: usize,
    pub long_runners: usize,
    /// Goroutines in users' code on a thread that has no processor.
    pub without_processor: usize,
}

impl Scheduler {
    pub fn census(&self) -> Census {
        let _entered = enter();
        let is_adrift = |it: &&Machine| it.lease.notice().is_vacant() && !it.lease.is_marked();
        let mail: usize = self.threads.machines().map(|machine| machine.home.mail()).sum();
        Census {
            idle: self.idle.headcount(),
            global_queue: self.open_queues().map(|queue| queue.len()).sum(),
            bound_to_threads: mail + self.sidelines.returning(),
            long_runners: self.sidelines.long_runners(),
            without_processor: self.threads.machines().filter(is_adrift).count(),
        }
    }

    /// The length of each processor's queue, run-next included. Surplus processors come last.
    pub fn queue_lengths(&self) -> impl Iterator<Item = usize> {
        self.processors().map(|shared| shared.queue.len() + usize::from(shared.queue.has_next()))
    }

    pub fn meters(&self) -> impl Iterator<Item = &'static Meter> {
        self.processors().map(|shared| &*shared.meter)
    }

    pub fn uptime(&self) -> Duration {
        Time::now() - self.capacity.started
    }

    /// The time of all processors together, and the idle part of it. Neither ever falls.
    pub fn total_and_idle_time(&self) -> (Duration, Duration) {
        let _entered = enter();
        let mut ledger = self.capacity.ledger.lock();
        ledger.advance();
        let busy = self.meters().map(|meter| meter.busy_time(ledger.as_of)).sum();
        // A meter is written a moment after its clock is read, so a reading can be a little off.
        ledger.idle = ledger.idle.max(ledger.total.saturating_sub(busy));
        (ledger.total, ledger.idle)
    }
}

/// The index of the processor that the calling goroutine has.
pub fn current_processor() -> Option<usize> {
    enter().processor().map(|processor| processor.shared.index)
}
