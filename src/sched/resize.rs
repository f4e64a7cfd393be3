//! Changing how many processors may run, down to none while the world is stopped.

mod adapt;
mod policy;

use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::Duration;

use policy::Policy;

use super::processor::Processor;
use super::{MAX_PROCS, Scheduler, blocking};
use crate::base::spin::SpinLock;
use crate::settings::Procs;
use crate::sys::backoff::Backoff;
use crate::sys::clock::Time;
use crate::sys::cpus::allowed_cpus;
use crate::sys::observe::ThreadId;

/// How much CPU time a thread without a processor may use before a stop goes on regardless. Only
/// one that blocks the signal takes that long.
const STRAGGLER_ALLOWANCE: Duration = Duration::from_millis(100);
/// How often stopped threads get a moment during a long stop, in case the stopper is polling for a
/// lock that one of them holds. That looks no different from computing or sleeping.
const RELIEF_PERIOD: Duration = Duration::from_millis(500);

/// The atomics are written under `turn`. Relaxed: outside it they are hints.
#[derive(Default)]
pub struct Resizer {
    turn: Mutex<Policy>,
    /// The number of processors while the world is not stopped.
    procs: AtomicUsize,
    follows_cpus: AtomicBool,
    adapts: AtomicBool,
    /// The thread that has stopped the world, or 0.
    stopper: AtomicI32,
    /// `None` unless the stopper's action is running.
    next_relief: SpinLock<Option<Time>>,
}

impl Resizer {
    pub fn stopper(&self) -> Option<ThreadId> {
        Some(self.stopper.load(Relaxed)).filter(|&id| id != 0).map(ThreadId)
    }

    /// Returns `true` once for each `RELIEF_PERIOD` that a stop lasts.
    pub fn take_relief(&self, now: Time) -> bool {
        let mut next = self.next_relief.lock();
        let is_due = next.is_some_and(|due| due <= now);
        if is_due {
            *next = Some(Time::after(RELIEF_PERIOD));
        }
        is_due
    }

    /// `None` for the thread that has stopped the world, whose turn it is already.
    fn take_turn(&self) -> Option<MutexGuard<'_, Policy>> {
        (self.stopper() != Some(ThreadId::current()))
            .then(|| self.turn.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// For the janitor, which stays on call for SIGQUIT however long the world is stopped.
    fn try_take_turn(&self) -> Option<MutexGuard<'_, Policy>> {
        match self.turn.try_lock() {
            Ok(turn) => Some(turn),
            Err(TryLockError::Poisoned(turn)) => Some(turn.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }
}

impl Scheduler {
    pub fn procs(&self) -> usize {
        self.resizer.procs.load(Relaxed)
    }

    pub(super) fn set_initial_procs(&'static self) {
        let wanted = self.settings.procs;
        self.resizer.follows_cpus.store(wanted.is_none(), Relaxed);
        self.resizer.adapts.store(wanted == Some(Procs::Auto), Relaxed);
        self.resize(if let Some(Procs::Fixed(count)) = wanted { count } else { default_procs() });
    }

    pub(super) fn follow_allowed_cpus(&'static self) {
        let Some(_turn) = self.resizer.try_take_turn() else { return };
        if self.resizer.follows_cpus.load(Relaxed) {
            let procs = default_procs();
            if procs != self.procs() {
                self.resize(procs);
            }
        }
    }

    /// Returns the previous number, once no more than `procs` processors are in use.
    pub fn set_procs(&'static self, procs: usize) -> usize {
        blocking(|| {
            let _turn = self.resizer.take_turn();
            let previous = self.procs();
            self.resizer.follows_cpus.store(false, Relaxed);
            self.resizer.adapts.store(false, Relaxed);
            self.resize(procs);
            self.await_limit();
            previous
        })
    }

    pub fn stop_the_world<T>(&'static self, action: impl FnOnce() -> T) -> T {
        struct Restart(&'static Scheduler);
        impl Drop for Restart {
            fn drop(&mut self) {
                *self.0.resizer.next_relief.lock() = None;
                self.0.resizer.stopper.store(0, Relaxed);
                self.0.set_limit(self.0.procs());
            }
        }
        blocking(|| {
            let Some(_turn) = self.resizer.take_turn() else { return action() };
            let _restart = Restart(self);
            self.resizer.stopper.store(ThreadId::current().0, Relaxed);
            self.set_limit(0);
            self.await_limit();
            self.await_stragglers();
            *self.resizer.next_relief.lock() = Some(Time::after(RELIEF_PERIOD));
            action()
        })
    }

    fn resize(&'static self, procs: usize) {
        for index in self.processor_count.load(Relaxed)..procs {
            let processor = Processor::new(self, index, procs);
            self.processors[index].get_or_init(|| processor.shared);
            self.processor_count.store(index + 1, Release);
            self.idle.add(processor);
        }
        self.resizer.procs.store(procs, Relaxed);
        self.capacity.set_procs(procs);
        if self.resizer.stopper().is_none() {
            self.set_limit(procs);
        }
    }

    fn set_limit(&self, limit: usize) {
        self.idle.set_limit(limit);
        // A fair turn makes a machine notice that its processor has become surplus.
        self.processors().for_each(|processor| processor.pulse.attention.store(true, Relaxed));
        self.look_again();
    }

    fn await_limit(&self) {
        let mut backoff = Backoff::default();
        while !self.idle.is_within_limit() {
            backoff.snooze();
        }
    }

    fn await_stragglers(&self) {
        let mut backoff = Backoff::default();
        for machine in self.threads.machines() {
            // A marked one counts too: it may be on its way back to its goroutine.
            let thread = machine.thread();
            let is_running = || thread.status().is_some_and(|status| !status.is_blocked);
            let give_up = thread.cpu_time() + STRAGGLER_ALLOWANCE;
            while !machine.is_announced() && is_running() && thread.cpu_time() < give_up {
                backoff.snooze();
            }
        }
    }
}

fn default_procs() -> usize {
    allowed_cpus().min(MAX_PROCS)
}
