//! A count of permits with a queue: what the semaphore and the reader-writer lock are made of.
//! Loom checks this file.
//!
//! While anybody waits, newcomers queue too. Whoever returns permits takes them out again for the
//! waiters at the front, so a woken waiter has its permits already. Its slot is how many it wants.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::base::spin::SpinLock;
use crate::sched::sampling::contention::{self, Contender};
use crate::sched::{End, Entered, Limit, WaitQueue, WaitReason, Wakeup, enter, enter_switchable};
use crate::sys::sync::{AtomicUsize, const_unless_loom};

/// The state is the free permits times `ONE`, plus this bit, which changes only under the lock.
const HAS_WAITERS: usize = 1;
const ONE: usize = 2;

pub const MAX_PERMITS: usize = usize::MAX >> 3;

pub struct Permits {
    /// Acquire on taking permits pairs with Release on returning them.
    state: AtomicUsize,
    waiters: SpinLock<WaitQueue>,
}

/// Free permits. [`Permits::grab_one`] can overdraw the state for a moment.
#[inline]
fn free(state: usize) -> usize {
    state.cast_signed().max(0).cast_unsigned() / ONE
}

/// The state once `count` permits are taken, if whoever joins at `end` can have them now.
#[inline]
fn after_taking(state: usize, count: usize, end: End) -> Option<usize> {
    let is_first = end == End::Front || state & HAS_WAITERS == 0;
    (is_first && free(state) >= count).then(|| state - count * ONE)
}

impl Permits {
    const_unless_loom! {
        pub fn new(count: usize) -> Self {
            Self { state: AtomicUsize::new(count * ONE), waiters: SpinLock::new(WaitQueue::new()) }
        }
    }

    #[inline]
    pub fn available(&self) -> usize {
        free(self.state.load(Relaxed))
    }

    /// Takes `count` permits if they are free and nobody waits.
    #[inline]
    pub fn try_take(&self, count: usize) -> bool {
        let take = |state| after_taking(state, count, End::Back);
        self.state.fetch_update(Acquire, Relaxed, take).is_ok()
    }

    /// As `try_take(1)`, but it never has to retry, however many cores call it. If it fails, it has
    /// held a permit for a moment all the same, which may make another's attempt fail.
    #[inline]
    pub fn grab_one(&self) -> bool {
        let has_one = after_taking(self.state.fetch_sub(ONE, Acquire), 1, End::Back).is_some();
        if !has_one {
            self.give(1);
        }
        has_one
    }

    /// Takes `count` permits if they are free, even ahead of waiters.
    pub fn try_take_first(&self, count: usize) -> bool {
        self.try_take(count) || {
            // Under the lock, so that `serve` is not counting on the same permits.
            let _entered = enter();
            let _waiters = self.waiters.lock();
            let take = |state| after_taking(state, count, End::Front);
            self.state.fetch_update(Acquire, Relaxed, take).is_ok()
        }
    }

    /// Waits at `end` of the queue for `count` permits, and returns whether they came by `limit`.
    #[cold]
    #[track_caller]
    pub fn wait_for(&self, count: usize, end: End, reason: WaitReason, limit: Limit<'_>) -> bool {
        let _contender = Contender::at(self);
        let mut entered = enter_switchable();
        let waiters = self.waiters.lock();
        let take_or_book = |state| {
            after_taking(state, count, end)
                .or((state & HAS_WAITERS == 0).then_some(state | HAS_WAITERS))
        };
        let taken = self.state.fetch_update(Acquire, Relaxed, take_or_book);
        if taken.is_ok_and(|state| after_taking(state, count, end).is_some()) {
            return true;
        }
        let slot = ptr::without_provenance_mut(count);
        if entered.wait_at(end, waiters, |queue| queue, slot, reason, limit) == Wakeup::Woken {
            return true;
        }
        // Those behind us may want fewer.
        self.serve(&mut entered);
        false
    }

    #[inline]
    pub fn give(&self, count: usize) {
        let state = self.state.fetch_add(count * ONE, Release).wrapping_add(count * ONE);
        if state & HAS_WAITERS != 0 && free(state) != 0 {
            self.enter_and_serve();
        }
    }

    #[cold]
    fn enter_and_serve(&self) {
        let _release = contention::Release::of(self);
        self.serve(&mut enter());
    }

    fn serve(&self, entered: &mut Entered) {
        let mut waiters = self.waiters.lock();
        // While anybody waits, permits are taken for good only under this lock.
        let state = self.state.load(Relaxed);
        let mut left = free(state);
        let served = waiters.claim_within(&mut left, |slot| slot.addr());
        let lifted = if waiters.is_empty() { state & HAS_WAITERS } else { 0 };
        let taken = (free(state) - left) * ONE + lifted;
        if taken != 0 {
            // Acquire is on behalf of those served, and their wake-up passes it on.
            self.state.fetch_sub(taken, Acquire);
        }
        drop(waiters);
        entered.wake_all(served);
    }
}
