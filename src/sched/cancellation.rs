//! Ending waits from outside, as a context does.

use std::ptr;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::entered::enter;
use super::{Claim, Place, WaitQueue, Waiter};
use crate::base::spin::SpinLock;
use crate::sys::clock::Time;

/// What may end a wait before its waker does. Either counts as a timeout.
#[derive(Clone, Copy)]
pub struct Limit<'a> {
    pub deadline: Time,
    pub cancellation: Option<&'a Cancellation>,
}

impl Limit<'_> {
    pub const NONE: Self = Self { deadline: Time::NEVER, cancellation: None };

    #[inline(always)]
    pub fn is_none(self) -> bool {
        self.deadline == Time::NEVER && self.cancellation.is_none()
    }
}

impl From<Time> for Limit<'_> {
    #[inline(always)]
    fn from(deadline: Time) -> Self {
        Self { deadline, cancellation: None }
    }
}

/// A switch that is thrown once, and then ends every wait that it limits.
#[derive(Default)]
pub struct Cancellation {
    /// Set under the lock. Release pairs with the Acquire in `is_cancelled`.
    is_cancelled: AtomicBool,
    waiters: SpinLock<WaitQueue>,
}

impl Cancellation {
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Acquire)
    }

    pub fn cancel(&self) {
        let mut entered = enter();
        let mut waiters = self.waiters.lock();
        self.is_cancelled.store(true, Release);
        let claims = waiters.claim_all();
        drop(waiters);
        entered.wake_all(claims.map(Claim::into_timeout));
    }

    /// Makes `waiter`, which is contested, subject to this until the result is dropped. If it has
    /// been cancelled already, nothing is done, and the result is `None`.
    pub(super) fn subscribe<'a>(&'a self, waiter: &'a Waiter) -> Option<Subscription<'a>> {
        // Not a `Box`, which would claim to be the only pointer to it each time that it moves.
        let place = Rc::<Place>::default();
        let mut waiters = self.waiters.lock();
        if self.is_cancelled() {
            return None;
        }
        // SAFETY: the subscription owns the place, borrows the waiter, and removes both.
        unsafe { waiters.push(&place, waiter, ptr::null_mut()) };
        Some(Subscription { cancellation: self, place })
    }
}

/// Drop it inside the runtime, once the wait is over.
pub(super) struct Subscription<'a> {
    cancellation: &'a Cancellation,
    place: Rc<Place>,
}

impl Drop for Subscription<'_> {
    fn drop(&mut self) {
        // SAFETY: that is the queue it was pushed to, and the wait is over.
        unsafe { self.cancellation.waiters.lock().remove(&self.place) };
    }
}
