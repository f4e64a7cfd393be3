//! Starting machines.
//!
//! A thread of its own does that, because it allocates, and those who find that a machine is needed
//! (the monitor, signal handlers) must not.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{io, iter};

use crossbeam_queue::SegQueue;
use nix::sys::signal::{SigSet, Signal};

use super::machine::Machine;
use super::run_loop::RunLoop;
use super::{Scheduler, preempt};
use crate::base::spin::SpinLock;
use crate::sys::clean_call::clean_call;
use crate::sys::clock::Time;
use crate::sys::cpu_alarm::CpuAlarm;
use crate::sys::signal::AlternateStack;
use crate::sys::thread;

/// How long to do without a thread that could not be had.
const RETRY: Duration = Duration::from_millis(20);

/// The counts are Relaxed: they guard no data, and only one thread at a time starts machines.
pub struct Threads {
    count: AtomicUsize,
    limit: AtomicUsize,
    /// Machines whose threads have ended.
    vacant: SegQueue<&'static Machine>,
    /// The head of a list of all machines, vacant ones too, which only grows.
    newest: SpinLock<Option<&'static Machine>>,
}

impl Threads {
    pub fn new(limit: usize) -> Self {
        Self {
            count: AtomicUsize::new(0),
            limit: AtomicUsize::new(limit),
            vacant: SegQueue::new(),
            newest: SpinLock::new(None),
        }
    }

    pub fn machines(&self) -> impl Iterator<Item = &'static Machine> {
        iter::successors(*self.newest.lock(), |machine| machine.older)
    }

    fn vacant_machine(&self, scheduler: &'static Scheduler) -> &'static Machine {
        self.vacant.pop().unwrap_or_else(|| {
            let machine = Machine::new(scheduler, self.machines().next());
            *self.newest.lock() = Some(machine);
            machine
        })
    }

    /// Whether no more machines may start.
    pub fn is_at_limit(&self) -> bool {
        self.count.load(Relaxed) >= self.limit.load(Relaxed)
    }

    /// How many idle machines are worth keeping.
    pub fn spare(&self, procs: usize) -> usize {
        if self.count.load(Relaxed) > self.limit.load(Relaxed) { 0 } else { procs + 1 }
    }
}

impl Scheduler {
    pub fn thread_count(&self) -> usize {
        self.threads.count.load(Relaxed)
    }

    /// Returns the previous limit.
    pub fn set_max_threads(&self, limit: usize) -> usize {
        self.janitor.schedule();
        self.threads.limit.swap(limit, Relaxed)
    }
}

/// Starts a machine whenever one is wanted. Work waits while none can be had.
pub fn supply(scheduler: &'static Scheduler) {
    let mut retry = Time::NEVER;
    loop {
        scheduler.idle.thread_wanted.park_until(retry);
        if scheduler.idle.is_short_handed() && scheduler.recall_thread() {
            // It may have become a host in the meantime, and not come.
            retry = Time::after(RETRY);
            continue;
        }
        let is_supplied = !scheduler.idle.is_short_handed()
            || (!scheduler.threads.is_at_limit() && start_machine(scheduler).is_ok());
        scheduler.set_out_of_threads(!is_supplied);
        retry = if is_supplied { Time::NEVER } else { Time::after(RETRY) };
    }
}

pub fn start_machine(scheduler: &'static Scheduler) -> io::Result<()> {
    let threads = &scheduler.threads;
    let signal_stack = AlternateStack::new()?;
    let machine = threads.vacant_machine(scheduler);
    let retire = move || {
        threads.vacant.push(machine);
        threads.count.fetch_sub(1, Relaxed);
    };
    threads.count.fetch_add(1, Relaxed);
    let life = move || {
        signal_stack.enable();
        // The thread that started the runtime may have been blocking them.
        _ = SigSet::from_iter([preempt::SIGNAL, Signal::SIGSEGV]).thread_unblock();
        // Without an alarm the thread can still lose its processor; it just is not always stopped.
        let alarm = CpuAlarm::for_current_thread(preempt::SIGNAL).ok();
        // SAFETY: a new or vacant machine is marked, and has no processor.
        machine.occupy(alarm, || clean_call(&mut || unsafe { RunLoop::run(machine) }));
        retire();
    };
    thread::spawn(c"goro-machine", life).inspect_err(|_| retire())
}
