//! Waiting for a change to what a mutex guards.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{fmt, ptr};

use super::MutexGuard;
use super::lock_word::Unlock;
use crate::base::spin::SpinLock;
use crate::sched::sampling::contention::Release;
use crate::sched::{Limit, WaitQueue, WaitReason, Wakeup, clock, enter, enter_switchable};

/// Lets goroutines and threads wait, with a [`Mutex`](super::Mutex) unlocked, until notified.
///
/// Waiters are notified in order of arrival, and never wake without a notification or a timeout.
/// Somebody else may get the mutex first, though, so check the condition again, as
/// [`wait_while`](Self::wait_while) does.
///
/// ```
/// use goro::go;
/// use goro::sync::{Condvar, Mutex};
///
/// static JOBS: Mutex<Vec<u32>> = Mutex::new(Vec::new());
/// static ADDED: Condvar = Condvar::new();
///
/// go!(|| {
///     JOBS.lock().push(7);
///     ADDED.notify_one();
/// });
/// let mut jobs = JOBS.lock();
/// ADDED.wait_while(&mut jobs, |jobs| jobs.is_empty());
/// assert_eq!(jobs.pop(), Some(7));
/// ```
#[derive(Default)]
pub struct Condvar {
    /// Changed under the lock. Relaxed: a waiter sets it before it unlocks the mutex, which orders
    /// it for any notifier that changed the condition afterwards.
    may_have_waiters: AtomicBool,
    waiters: SpinLock<WaitQueue>,
}

/// How a timed wait on a [`Condvar`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitTimeoutResult(bool);

impl WaitTimeoutResult {
    /// Whether the time ran out first.
    pub fn timed_out(self) -> bool {
        self.0
    }
}

impl Condvar {
    /// A condition variable with no waiters.
    pub const fn new() -> Self {
        Self { may_have_waiters: AtomicBool::new(false), waiters: SpinLock::new(WaitQueue::new()) }
    }

    /// Wakes whoever has waited longest, and returns whether there was anybody.
    #[inline]
    pub fn notify_one(&self) -> bool {
        self.may_have_waiters.load(Relaxed) && self.notify(1) == 1
    }

    /// Wakes all who wait, and returns how many they were.
    #[inline]
    pub fn notify_all(&self) -> usize {
        if self.may_have_waiters.load(Relaxed) { self.notify(usize::MAX) } else { 0 }
    }

    fn notify(&self, most: usize) -> usize {
        let mut entered = enter();
        let mut waiters = self.waiters.lock();
        let mut left = most;
        let notified = waiters.claim_within(&mut left, |_| 1);
        self.may_have_waiters.store(!waiters.is_empty(), Relaxed);
        drop(waiters);
        entered.wake_all(notified);
        most - left
    }

    /// Unlocks the mutex, waits to be notified, and locks it again. No notification that follows
    /// the unlocking is missed.
    #[inline]
    #[track_caller]
    pub fn wait<T: ?Sized>(&self, guard: &mut MutexGuard<'_, T>) {
        self.wait_within(guard, Limit::NONE);
    }

    /// As [`wait`](Self::wait), for at most `timeout` and the time that it takes to lock again.
    #[track_caller]
    pub fn wait_for<T: ?Sized>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        timeout: Duration,
    ) -> WaitTimeoutResult {
        self.wait_within(guard, clock::after(timeout).into())
    }

    /// As [`wait_for`](Self::wait_for), with a deadline.
    #[track_caller]
    pub fn wait_until<T: ?Sized>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        deadline: Instant,
    ) -> WaitTimeoutResult {
        self.wait_within(guard, clock::at(deadline).into())
    }

    /// Waits for as long as `condition` holds, checking it first and after each notification.
    #[inline]
    #[track_caller]
    pub fn wait_while<T: ?Sized, F>(&self, guard: &mut MutexGuard<'_, T>, condition: F)
    where
        F: FnMut(&mut T) -> bool,
    {
        self.wait_while_within(guard, condition, Limit::NONE);
    }

    /// As [`wait_while`](Self::wait_while), for at most `timeout` in all. It counts as timed out
    /// only if the condition still holds.
    #[track_caller]
    pub fn wait_while_for<T: ?Sized, F>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        condition: F,
        timeout: Duration,
    ) -> WaitTimeoutResult
    where
        F: FnMut(&mut T) -> bool,
    {
        self.wait_while_within(guard, condition, clock::after(timeout).into())
    }

    /// As [`wait_while_for`](Self::wait_while_for), with a deadline.
    #[track_caller]
    pub fn wait_while_until<T: ?Sized, F>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        condition: F,
        deadline: Instant,
    ) -> WaitTimeoutResult
    where
        F: FnMut(&mut T) -> bool,
    {
        self.wait_while_within(guard, condition, clock::at(deadline).into())
    }

    #[inline(always)]
    #[track_caller]
    fn wait_while_within<T: ?Sized>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        mut condition: impl FnMut(&mut T) -> bool,
        limit: Limit<'_>,
    ) -> WaitTimeoutResult {
        while condition(guard) {
            // Notifications may keep coming ahead of the timer.
            if self.wait_within(guard, limit).timed_out() || clock::has_passed(limit.deadline) {
                return WaitTimeoutResult(condition(guard));
            }
        }
        WaitTimeoutResult(false)
    }

    #[inline(always)]
    #[track_caller]
    fn wait_within<T: ?Sized>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        limit: Limit<'_>,
    ) -> WaitTimeoutResult {
        // SAFETY: the guard cannot be used while we borrow it, and we lock again before returning.
        let mutex = unsafe { MutexGuard::mutex(guard).raw() };
        // Charged now, as the profile may be over by the time that we wake.
        drop(Release::of(mutex));
        let mut entered = enter_switchable();
        // Notifiers are kept out from before the mutex is free until we are in the queue.
        let waiters = self.waiters.lock();
        self.may_have_waiters.store(true, Relaxed);
        if !mutex.0.try_unlock()
            && let Some(heir) = mutex.0.pass_on(Unlock::Fast)
        {
            entered.wake_successor(heir);
        }
        let wakeup =
            entered.wait_in(waiters, |queue| queue, ptr::null_mut(), WaitReason::Condvar, limit);
        drop(entered);
        mutex.lock_within(Limit::NONE);
        WaitTimeoutResult(wakeup == Wakeup::TimedOut)
    }
}

impl fmt::Debug for Condvar {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Condvar").finish_non_exhaustive()
    }
}

// It has no state that a panic could leave half changed.
impl UnwindSafe for Condvar {}
impl RefUnwindSafe for Condvar {}
