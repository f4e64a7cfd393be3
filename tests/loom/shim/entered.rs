//! `src/sched/{entered,park}.rs` for callers that are all threads.

use super::clock::Time;
use crate::base::spin::SpinGuard;
pub use crate::sched::waiter::End;
use crate::sched::waiter::{self, Place, Waiter};

pub type Claim = waiter::Claim<()>;
pub type WaitQueue = waiter::WaitQueue<()>;

#[derive(Clone, Copy)]
pub struct Limit<'a>(pub &'a Time);

#[derive(Clone, Copy)]
pub struct WaitReason;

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

impl Entered {
    /// Spinning only repeats the attempt that the caller has just made.
    pub fn may_spin(&mut self) -> bool {
        false
    }

    pub fn wake(&mut self, claim: Claim) {
        claim.wake();
    }

    pub fn wake_all(&mut self, claims: impl Iterator<Item = Claim>) {
        claims.for_each(|claim| self.wake(claim));
    }

    pub fn wait_at<T>(
        &mut self,
        end: End,
        mut guard: SpinGuard<'_, T>,
        queue: impl Fn(&mut T) -> &mut WaitQueue,
        slot: *mut (),
        _: WaitReason,
        Limit(&deadline): Limit<'_>,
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
