//! What those who wait for a channel leave in its queues, and how they are woken.

use std::mem::ManuallyDrop;
use std::task::Waker;

use crate::base::spin::SpinGuard;
use crate::sched::{Claim, Entered, Limit, WaitQueue, WaitReason, Wakers, Wakeup};

/// Whoever claims a waiter may use its slot until they wake it.
pub struct Slot<T> {
    /// A receiver's is empty until it is given a message, and a sender's is full until its message
    /// is taken. A sender that has none to begin with is *lazy*, and is given a verdict instead.
    pub message: Option<T>,
    pub verdict: Verdict,
    /// A future's, for as long as it is queued. A future can go at any time, so its slot is used
    /// only under the channel's lock.
    pub waker: Option<Waker>,
}

/// How an operation ended, if not with a message changing hands.
#[derive(Default)]
pub enum Verdict {
    #[default]
    None,
    /// For a receiver: the channel is not closed, so look again.
    Retry,
    Closed,
    /// For a lazy sender: room in the buffer is reserved for its message.
    Room,
    /// For a lazy sender: this receiver waits for its message.
    Receiver(Claim),
    /// For a lazy sender: a receiver waits for its message, among the channel's `promised`.
    Promised,
}

impl<T> Slot<T> {
    #[inline(always)]
    pub fn new(message: Option<T>) -> Self {
        Self { message, verdict: Verdict::None, waker: None }
    }

    /// # Safety
    ///
    /// `claim` must come from one of a `Channel<T>`'s queues, other than its observers.
    #[inline(always)]
    pub unsafe fn of(claim: &mut Claim) -> &mut Self {
        // SAFETY: that is what waiters leave there, and the claim lends it to us.
        unsafe { &mut *claim.slot().cast() }
    }
}

/// Copies a slot to the heap, where wakers can reach it while its waiter's stack is packed. Neither
/// this nor [`move_back`] drops anything.
///
/// # Safety
///
/// `slot` must be valid, and not be used until the result has been moved back.
#[cold]
unsafe fn move_out<T>(slot: *mut Slot<T>) -> *mut Slot<T> {
    let lodged = Box::into_raw(Box::<Slot<T>>::new_uninit()).cast::<Slot<T>>();
    // SAFETY: both have room for one.
    unsafe { lodged.copy_from_nonoverlapping(slot, 1) };
    lodged
}

/// # Safety
///
/// `lodged` must be what [`move_out`] returned for `slot`, and nobody may still be using it.
#[cold]
unsafe fn move_back<T>(lodged: *mut Slot<T>, slot: *mut Slot<T>) {
    // SAFETY: passed on to the caller.
    unsafe {
        slot.copy_from_nonoverlapping(lodged, 1);
        drop(Box::from_raw(lodged.cast::<ManuallyDrop<Slot<T>>>()));
    }
}

/// One call to a channel. Its fields drop in this order, so that wakers run outside the runtime.
pub struct Call {
    pub entered: Entered,
    pub wakers: Wakers,
}

impl Call {
    #[inline(always)]
    pub fn new(entered: Entered) -> Self {
        Self { entered, wakers: Wakers::default() }
    }

    /// Waits in a queue behind `guard`, and lends `slot` to the waker.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    pub fn wait_in<T, S>(
        &mut self,
        guard: SpinGuard<'_, S>,
        queue: impl Fn(&mut S) -> &mut WaitQueue + Copy,
        slot: &mut Slot<T>,
        reason: WaitReason,
        limit: Limit<'_>,
    ) -> Wakeup {
        let slot = &raw mut *slot;
        // SAFETY: the slot is ours, and we move it back below.
        let lent = if self.entered.may_be_packed() { unsafe { move_out(slot) } } else { slot };
        let wakeup = self.entered.wait_in(guard, queue, lent.cast(), reason, limit);
        if lent != slot {
            // SAFETY: it was moved out above, and the wait is over.
            unsafe { move_back(lent, slot) };
        }
        wakeup
    }

    /// Wakes a goroutine, thread or future, and drops `guard` as early as that allows.
    ///
    /// # Safety
    ///
    /// As for [`Slot::of`], and the channel must be locked, by `guard` or by the caller.
    #[inline(always)]
    pub unsafe fn wake<T, S>(&mut self, mut claim: Claim, guard: Option<SpinGuard<'_, S>>) {
        // SAFETY: passed on to the caller.
        match unsafe { Slot::<T>::of(&mut claim) }.waker.take() {
            Some(waker) => self.wakers.push(waker),
            None => {
                drop(guard);
                self.entered.wake(claim);
            }
        }
    }
}
