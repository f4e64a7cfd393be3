//! `src/sched/{entered,park}.rs` for callers that are all threads.

use std::task::Waker;

use super::clock::Time;
use crate::base::spin::{SpinGuard, Tenant};
use crate::sched::waiter;
pub use crate::sched::waiter::End;

pub type Claim = waiter::Claim<()>;
pub type WaitQueue = waiter::WaitQueue<()>;
pub type Place = waiter::Place<()>;
pub type Waiter = waiter::Waiter<()>;

#[derive(Clone, Copy)]
pub struct Limit<'a> {
    pub deadline: Time,
    pub cancellation: Option<&'a Cancellation>,
}

impl Limit<'_> {
    pub const NONE: Self = Self { deadline: Time::NEVER, cancellation: None };
}

impl From<Time> for Limit<'_> {
    fn from(deadline: Time) -> Self {
        Self { deadline, cancellation: None }
    }
}

/// No model has one. To a waiter it is the same as a deadline.
pub enum Cancellation {}

impl Cancellation {
    pub fn is_cancelled(&self) -> bool {
        match *self {}
    }
}

/// No model has a future.
#[derive(Default)]
pub struct Wakers(());

impl Wakers {
    pub fn push(&mut self, _: Waker) {
        unreachable!();
    }

    pub fn delegate(self, _: &mut Entered) {}
}

#[derive(Clone, Copy)]
pub enum WaitReason {
    Mutex,
    Receive,
    Select,
    Send,
}

#[derive(PartialEq, Eq)]
pub enum Wakeup {
    Woken,
    TimedOut,
}

pub struct Entered;

pub fn enter() -> Entered {
    Entered
}

pub use enter as enter_switchable;

pub fn current_tenant() -> Option<&'static Tenant> {
    None
}

impl Entered {
    pub fn tenant(&self) -> Option<&'static Tenant> {
        current_tenant()
    }

    /// Spinning only repeats the attempt that the caller has just made.
    pub fn retries(&mut self) -> usize {
        0
    }

    pub fn is_alone(&mut self) -> bool {
        true
    }

    pub fn may_be_packed(&self) -> bool {
        false
    }

    pub fn wake(&mut self, claim: Claim) {
        claim.wake();
    }

    pub fn wake_all(&mut self, claims: impl Iterator<Item = Claim>) {
        claims.for_each(|claim| self.wake(claim));
    }

    pub fn wait_in_many(
        &mut self,
        _: WaitReason,
        limit: Limit<'_>,
        publish: impl FnOnce(&mut Self, &Waiter) -> bool,
        withdraw: impl FnOnce(),
    ) -> Wakeup {
        let waiter = Waiter::new(None);
        waiter.prepare(true);
        if publish(self, &waiter) {
            waiter.block_thread(limit.deadline);
        }
        withdraw();
        if waiter.has_timed_out() { Wakeup::TimedOut } else { Wakeup::Woken }
    }

    pub fn wait_in<T>(
        &mut self,
        guard: SpinGuard<'_, T>,
        queue: impl Fn(&mut T) -> &mut WaitQueue,
        slot: *mut (),
        reason: WaitReason,
        limit: Limit<'_>,
    ) -> Wakeup {
        self.wait_at(End::Back, guard, queue, slot, reason, limit)
    }

    pub fn wait_at<T>(
        &mut self,
        end: End,
        mut guard: SpinGuard<'_, T>,
        queue: impl Fn(&mut T) -> &mut WaitQueue,
        slot: *mut (),
        _: WaitReason,
        Limit { deadline, .. }: Limit<'_>,
    ) -> Wakeup {
        let (lock, waiter, place) = (guard.source(), Waiter::new(None), Place::default());
        waiter.prepare(deadline != Time::NEVER);
        // SAFETY: both stay here until we are woken through the place or have withdrawn it.
        unsafe { queue(&mut guard).push_at(end, &place, &waiter, slot) };
        drop(guard);
        waiter.block_thread(deadline);
        if !waiter.has_timed_out() {
            return Wakeup::Woken;
        }
        // SAFETY: that is the queue it was pushed to, and the wait is over.
        unsafe { queue(&mut lock.lock()).remove(&place) };
        Wakeup::TimedOut
    }
}

/// No model takes a profile.
pub mod sampling {
    pub mod contention {
        pub struct Contender;
        pub struct Release;

        impl Contender {
            pub fn at<L>(_: &L) -> Option<Self> {
                None
            }
        }

        impl Release {
            pub fn of<L>(_: &L) -> Option<Self> {
                None
            }
        }
    }
}

pub mod clock {
    pub fn has_passed(deadline: super::Time) -> bool {
        deadline.has_passed()
    }
}
