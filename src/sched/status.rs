//! Where a goroutine is in its life, as other threads may see it.
//!
//! A goroutine can be claimed and queued in the few instructions between unlocking a queue and
//! switching away. Whoever would run or free it waits those out, which spares every park a
//! compare-and-swap. One that has more to do in between *lingers*, and is not waited for.
//!
//! An onlooker can *hold* a goroutine, which then is neither resumed nor freed. That costs the
//! goroutine no atomic operation, since of these two sequences one sees the other's first step:
//!
//! | Whoever resumes or frees it | The onlooker |
//! |---|---|
//! | sets the phase | sets the hold |
//! | fences, lightly | fences, heavily |
//! | waits while there is a hold | reads the phase |

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sys::sync::{AtomicU8, Backoff, cheapest_fence};

/// Zero, so that memory which the kernel has just supplied holds no goroutine.
const VACANT: u8 = 0;
const READY: u8 = 1;
const PARKED: u8 = 2;
const ON_STACK: u8 = 3;
const LINGERING: u8 = 4;
/// It was picked while it lingered, and has been given back the right to run.
const PICKED: u8 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// It is new, or has given way, and waits for a turn.
    Ready,
    /// It has left its stack to wait. It may have been woken since.
    Parked,
    /// It is on a thread, which may be blocked or stopped.
    OnStack,
}

/// Outlives its goroutine: a record's next goroutine takes it over as it is.
#[derive(Default)]
pub struct Status {
    phase: AtomicU8,
    is_held: AtomicU8,
}

/// For whoever has the right to run or free the goroutine.
impl Status {
    /// Waits until the goroutine is off its stack. Returns `false` instead if it lingers: then the
    /// caller has lost its right to run it.
    #[inline(always)]
    pub fn wait(&self) -> bool {
        self.is_off_stack() || self.wait_slowly()
    }

    #[inline(always)]
    pub fn is_off_stack(&self) -> bool {
        // Acquire pairs with the Release in `leave`.
        self.phase.load(Acquire) < ON_STACK
    }

    #[cold]
    fn wait_slowly(&self) -> bool {
        let mut backoff = Backoff::default();
        loop {
            // Release pairs with `stop_lingering`, and passes on what the waker wrote. Acquire
            // pairs with `leave`.
            match self.phase.compare_exchange(LINGERING, PICKED, Release, Acquire) {
                Ok(_) => return false,
                Err(..ON_STACK) => return true,
                Err(_) => backoff.snooze(),
            }
        }
    }

    /// Call before the goroutine's stack is used.
    #[inline(always)]
    pub fn mount(&self) {
        // Release pairs with `phase`, for an onlooker that has not seen the record being made.
        self.phase.store(ON_STACK, Release);
        // Pairs with the onlooker's heavy fence.
        cheapest_fence();
        if self.is_held() {
            self.mount_after_hold();
        }
    }

    /// Steps back while it waits, so that the onlooker can read the stack after all.
    #[cold]
    fn mount_after_hold(&self) {
        while self.is_held() {
            self.leave(READY);
            self.outwait_hold_slowly();
            // As in `mount`.
            self.phase.store(ON_STACK, Release);
            cheapest_fence();
        }
    }

    /// The goroutine may run elsewhere as soon as this is called.
    #[inline(always)]
    pub fn dismount(&self, is_parked: bool) {
        self.leave(if is_parked { PARKED } else { READY });
    }

    /// The goroutine has finished, and its record may be freed as soon as this is called.
    #[inline(always)]
    pub fn vacate(&self) {
        self.leave(VACANT);
    }

    #[inline(always)]
    fn leave(&self, phase: u8) {
        // Release pairs with the Acquire in `wait` and in `phase`.
        self.phase.store(phase, Release);
    }

    /// Call between [`vacate`](Self::vacate) and freeing the record, and before reading the frames
    /// of a goroutine that has been woken but not mounted.
    #[inline(always)]
    pub fn outwait_hold(&self) {
        // Pairs with the onlooker's heavy fence.
        cheapest_fence();
        if self.is_held() {
            self.outwait_hold_slowly();
        }
    }

    #[inline(always)]
    fn is_held(&self) -> bool {
        // Acquire pairs with the Release in `let_go`.
        self.is_held.load(Acquire) != 0
    }

    #[cold]
    fn outwait_hold_slowly(&self) {
        let mut backoff = Backoff::default();
        while self.is_held() {
            backoff.snooze();
        }
    }
}

/// For one onlooker at a time.
impl Status {
    /// `None` if the record holds no goroutine.
    #[inline]
    pub fn phase(&self) -> Option<Phase> {
        // Acquire pairs with the Release of each store.
        match self.phase.load(Acquire) {
            VACANT => None,
            READY => Some(Phase::Ready),
            PARKED => Some(Phase::Parked),
            _ => Some(Phase::OnStack),
        }
    }

    /// After this and a heavy fence, a goroutine that [`phase`](Self::phase) finds stays, and one
    /// that it finds off its stack stays off it.
    pub fn hold(&self) {
        // Relaxed: the heavy fence orders it.
        self.is_held.store(1, Relaxed);
    }

    pub fn let_go(&self) {
        // Release pairs with the Acquire in `is_held`.
        self.is_held.store(0, Release);
    }
}

#[cfg(feature = "tracing")]
impl Status {
    pub fn linger(&self) {
        // Release pairs with `phase`, as in `mount`.
        self.phase.store(LINGERING, Release);
    }

    /// Returns whether the goroutine was picked meanwhile, and so has to queue itself.
    pub fn stop_lingering(&self) -> bool {
        // Acquire pairs with the Release in `wait_slowly`.
        self.phase.swap(ON_STACK, Acquire) == PICKED
    }
}
