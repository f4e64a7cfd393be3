//! Being inside the runtime.
//!
//! Every call that takes a runtime lock or touches a processor holds an [`Entered`]. On a machine
//! that sets the mark, under which the thread is neither stopped nor loses its processor; on a
//! plain thread it does nothing. Users' code never runs under it, so it never nests.

use std::ptr;

use super::goroutine::{GoroutineRef, Runnable};
use super::latency::Sampler;
use super::machine::{Inside, Machine};
use super::processor::Processor;
use super::sidelines::Line;
use super::{Claim, Scheduler};
use crate::base::spin::Tenant;

/// Why a goroutine has switched to its machine.
#[derive(Clone, Copy)]
#[repr(usize)]
pub enum Pause {
    /// Whoever claims its waiter will queue it.
    Park,
    Yield,
    /// Its slice is over.
    Overran,
    /// Its processor was taken while it was blocked, and none is idle.
    Stranded,
}

impl Pause {
    #[inline(always)]
    pub fn from_message(message: usize) -> Self {
        match message {
            0 => Self::Park,
            1 => Self::Yield,
            2 => Self::Overran,
            _ => Self::Stranded,
        }
    }
}

pub struct Entered(pub(super) Option<Inside>);

/// Enters for a call that does not block. The caller stays on its thread.
#[inline(always)]
pub fn enter() -> Entered {
    enter_with(|machine| {
        let mut inside = settle(machine);
        answer_in_place(&mut inside);
        inside
    })
}

/// Enters for a call that may block, and so may just as well switch goroutines now. Afterwards a
/// goroutine that is not pinned has a processor.
#[inline(always)]
pub fn enter_switchable() -> Entered {
    enter_with(answer_by_switching)
}

#[inline(always)]
fn enter_with(answer: fn(&'static Machine) -> Inside) -> Entered {
    Entered(Machine::current().map(
        #[inline(always)]
        |machine| {
            debug_assert!(!machine.lease.is_marked(), "goro was re-entered from inside itself");
            if machine.lease.enter() {
                // SAFETY: marked just now, with nothing to settle.
                unsafe { Inside::new(machine) }
            } else {
                answer(machine)
            }
        },
    ))
}

#[cold]
pub(super) fn settle(machine: &'static Machine) -> Inside {
    machine.lease.settle();
    // SAFETY: our callers have marked the calling thread's machine.
    unsafe { Inside::new(machine) }
}

#[cold]
fn answer_in_place(inside: &mut Inside) {
    let machine = inside.machine();
    let notice = machine.lease.notice();
    if machine.is_announced() {
        // It may compute, or block, as it pleases.
    } else if inside.nap_if_abandoned() {
        // It goes on without a processor.
    } else if notice.is_overdue() {
        inside.wait_in_line(Line::Stopped);
    } else if notice.is_vacant() {
        // Failing that it goes on without, until its alarm rings.
        inside.try_acquire();
    }
}

#[cold]
fn answer_by_switching(machine: &'static Machine) -> Inside {
    let mut inside = settle(machine);
    inside.freeze_if_abandoned();
    let notice = machine.lease.notice();
    if machine.is_announced() {
        // As in `answer_in_place`.
    } else if notice.is_expired() {
        inside.give_way(Pause::Overran, Line::Stopped);
    } else if notice.is_vacant() {
        inside.regain();
    } else if machine.scheduler.settings.shuffles {
        inside.shuffle();
    }
    inside
}

impl Inside {
    /// Switches to the machine's own stack. On return this may be another machine.
    #[inline(always)]
    pub fn suspend(&mut self, pause: Pause) {
        #[cfg(feature = "tracing")]
        if super::spans::are_in_use() {
            return self.suspend_with_spans(pause);
        }
        self.switch_away(pause);
    }

    #[inline(always)]
    pub fn switch_away(&mut self, pause: Pause) {
        // SAFETY: outside its loop a machine is always running a goroutine, which has started and
        // has stored its suspender. Whoever resumes it is marked, and passes its own address.
        unsafe {
            let goroutine = self.machine().running.get().unwrap_unchecked();
            let suspender = goroutine.started().suspender.get().unwrap_unchecked();
            *self = Self::resumed_by(suspender.suspend(pause as usize));
        }
    }

    /// # Safety
    ///
    /// `machine` must be the message with which the calling goroutine was just resumed.
    #[inline(always)]
    unsafe fn resumed_by(machine: usize) -> Self {
        // SAFETY: machines are never freed, and one that resumes a goroutine lends it its mark.
        unsafe { Self::new(&*ptr::with_exposed_provenance(machine)) }
    }

    /// Gets a processor for a goroutine that has none, perhaps on another thread.
    pub fn regain(&mut self) {
        if !self.try_acquire() {
            self.give_way(Pause::Stranded, Line::Returning);
        }
    }

    /// Lets others run: by a switch if the goroutine may leave its thread, or else in `line`.
    fn give_way(&mut self, pause: Pause, line: Line) {
        if self.machine().is_pinned() {
            self.wait_in_line(line)
        } else {
            self.suspend(pause)
        }
        self.machine().watch_if_abandoned();
    }
}

impl Entered {
    /// # Safety
    ///
    /// `machine` must be the message with which the calling goroutine was first resumed.
    #[inline(always)]
    pub(super) unsafe fn resumed_by(machine: usize) -> Self {
        // SAFETY: passed on to the caller.
        Self(Some(unsafe { Inside::resumed_by(machine) }))
    }

    /// Enters for a caller that is about to end, or to give way by itself.
    #[inline(always)]
    pub(super) fn without_giving_way() -> Self {
        enter_with(settle)
    }

    #[inline(always)]
    pub(super) fn processor(&mut self) -> Option<&mut Processor> {
        self.0.as_mut()?.processor()
    }

    #[inline(always)]
    pub(super) fn goroutine(&self) -> Option<GoroutineRef> {
        self.0.as_ref()?.machine().running.get()
    }

    #[inline(always)]
    pub fn tenant(&self) -> Option<&'static Tenant> {
        self.0.as_ref().map(|inside| &inside.machine().tenant)
    }

    /// How often to try a lock again before parking. It takes a holder that can be running at the
    /// same time, and more than once keeps other goroutines here waiting.
    #[inline]
    pub fn retries(&mut self) -> usize {
        let is_alone = self.is_alone();
        match self.processor().map(|held| &held.scheduler.idle) {
            None => usize::MAX,
            Some(idle) if is_alone && idle.limit() > 1 => usize::MAX,
            Some(idle) => usize::from(idle.held() > 1),
        }
    }

    /// Whether the caller's thread has nothing else to run.
    #[inline]
    pub fn is_alone(&mut self) -> bool {
        self.processor().is_none_or(|processor| processor.shared.queue.is_empty())
    }

    #[inline(always)]
    pub fn wake(&mut self, claim: Claim) {
        if let Some(goroutine) = claim.wake() {
            // SAFETY: the claim was the right to wake it.
            self.ready(unsafe { Runnable::new(goroutine) });
        }
    }

    /// As [`wake`](Self::wake), for a caller that parks next. A goroutine takes the caller's place,
    /// so no other machine is called for it.
    pub fn wake_successor(&mut self, claim: Claim) {
        let Some(processor) = self.processor() else { return self.wake(claim) };
        if let Some(goroutine) = claim.wake() {
            // SAFETY: the claim was the right to wake it.
            let goroutine = processor.sampler.offer(unsafe { Runnable::new(goroutine) });
            processor.put_next(goroutine);
        }
    }

    pub fn wake_all(&mut self, claims: impl Iterator<Item = Claim>) {
        claims.for_each(|claim| self.wake(claim));
    }

    #[inline(always)]
    pub(super) fn ready(&mut self, goroutine: Runnable) {
        ready_on(self.processor(), goroutine);
    }
}

/// As [`Entered::tenant`], for code that has entered and was not given the proof.
#[inline]
pub fn current_tenant() -> Option<&'static Tenant> {
    Machine::current().map(|machine| &machine.tenant)
}

#[inline]
fn ready_on(processor: Option<&mut Processor>, goroutine: Runnable) {
    match processor {
        Some(processor) => processor.ready(goroutine),
        None => Scheduler::get().inject_woken(Sampler::offer_from_thread(goroutine)),
    }
}

impl Drop for Entered {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(inside) = &self.0 {
            inside.machine().lease.leave();
        }
    }
}
