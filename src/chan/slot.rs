//! What those who wait for a channel leave in its queues, and how they are woken.

use std::task::Waker;

use crate::base::spin::SpinGuard;
use crate::sched::{Claim, Entered, Wakers};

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
