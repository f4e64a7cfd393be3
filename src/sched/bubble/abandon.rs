//! Halting the members of a test that has failed, so that the other tests get the CPUs.
//!
//! Nothing can make a goroutine unwind. So one that would wait, give way, block or spawn is *frozen*:
//! it parks for good, with all that it owns. One that only computes may hold any lock, the allocator's
//! too, and cannot be stopped for good. It is *throttled*: each time that its CPU alarm rings, its
//! thread naps without a processor.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Bubble, Member};
use crate::base::parker::Parker;
use crate::sched::Scheduler;
use crate::sched::entered::{Entered, Pause, enter};
use crate::sched::machine::{Inside, Machine};
use crate::sys::clock::Time;

/// Against the few milliseconds that it takes an alarm to ring.
const NAP: Duration = Duration::from_millis(200);

impl Bubble {
    pub fn abandon(self: &Arc<Self>) {
        // Closures that are booked from now on must not be dropped inside the runtime.
        mem::forget(Arc::clone(self));
        self.is_abandoned.store(true, Relaxed);
        let _entered = enter();
        let mut ledger = self.ledger.lock();
        ledger.stop_clock();
        let is_idle = ledger.is_idle();
        drop(ledger);
        if !is_idle {
            // An alarm interrupts no call, and other goroutines ignore it.
            Scheduler::get().threads.machines().for_each(Machine::arm_alarm);
        }
    }
}

impl Member {
    #[inline(always)]
    pub(in crate::sched) fn is_abandoned(&self) -> bool {
        self.bubble.is_abandoned.load(Relaxed)
    }
}

impl Machine {
    #[inline(always)]
    fn runs_abandoned(&self) -> bool {
        self.member().is_some_and(Member::is_abandoned)
    }

    /// Call inside the runtime, where the running goroutine may have no alarm set.
    #[inline]
    pub(in crate::sched) fn watch_if_abandoned(&self) {
        if self.runs_abandoned() {
            self.arm_alarm();
        }
    }
}

impl Inside {
    #[inline(always)]
    pub(in crate::sched) fn freeze_if_abandoned(&mut self) {
        if self.machine().runs_abandoned() {
            self.freeze();
        }
    }

    #[cold]
    pub(super) fn freeze(&mut self) -> ! {
        if let Some(own) = self.machine().running.get().as_deref().and_then(|it| it.try_started()) {
            own.waiter.prepare(false);
        }
        loop {
            if self.machine().is_pinned() {
                self.release();
                Parker::default().park();
            } else {
                self.switch_away(Pause::Park);
            }
        }
    }

    /// Returns whether it has napped.
    pub(in crate::sched) fn nap_if_abandoned(&mut self) -> bool {
        let is_abandoned = self.machine().runs_abandoned();
        if is_abandoned {
            self.release();
            Parker::default().park_until(Time::after(NAP));
            self.machine().arm_alarm();
        }
        is_abandoned
    }
}

/// For the signal handler. Returns whether the thread has napped.
pub fn throttle_if_abandoned(machine: &Machine) -> bool {
    !machine.lease.is_marked()
        && machine.runs_abandoned()
        && Entered::without_giving_way().inside().nap_if_abandoned()
}

impl Entered {
    /// For a caller that is known to be a goroutine.
    pub(super) fn inside(&mut self) -> &mut Inside {
        self.0.as_mut().expect("a goroutine is on a machine")
    }
}
