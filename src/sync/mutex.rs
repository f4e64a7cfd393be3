//! The mutex, on lock_api's types. [`lock_word`](super::lock_word) has the algorithm.

use std::fmt;
use std::time::{Duration, Instant};

use lock_api::{GuardSend, RawMutexFair, RawMutexTimed};

use super::lock_word::{LockWord, Unlock};
use crate::sched::sampling::contention::{Contender, Release};
use crate::sched::{Limit, WaitReason, clock};

/// Gives one goroutine or thread at a time access to a value.
///
/// A running goroutine may take the lock ahead of those that wait, which keeps it fast. Waiters are
/// served in order, and one that has been overtaken twice is handed the lock, so none starves.
///
/// The guard may be held while blocking, and sent to another goroutine. A panic unlocks, and does
/// not poison. Locking a mutex that the caller holds waits for ever. See [`lock_api::Mutex`] for the
/// methods, among them `try_lock`, `try_lock_for` and `try_lock_until`.
///
/// ```
/// use goro::sync::{Mutex, WaitGroup};
///
/// static TOTAL: Mutex<u32> = Mutex::new(0);
///
/// let group = WaitGroup::new();
/// for number in 1..=100 {
///     group.go(move || *TOTAL.lock() += number);
/// }
/// group.wait();
/// assert_eq!(*TOTAL.lock(), 5050);
/// ```
pub type Mutex<T> = lock_api::Mutex<RawMutex, T>;

/// Access to a [`Mutex`]'s value. Dropping it unlocks.
pub type MutexGuard<'a, T> = lock_api::MutexGuard<'a, RawMutex, T>;

/// A [`MutexGuard`] that has been narrowed to a part of the value.
pub type MappedMutexGuard<'a, T> = lock_api::MappedMutexGuard<'a, RawMutex, T>;

/// A guard from `lock_arc`, which keeps its [`Mutex`] alive instead of borrowing it.
pub type ArcMutexGuard<T> = lock_api::ArcMutexGuard<RawMutex, T>;

/// The same as `Mutex::new`, which is `const` too.
pub const fn const_mutex<T>(value: T) -> Mutex<T> {
    Mutex::new(value)
}

/// A [`Mutex`] without a value, for use through [`lock_api`]'s traits.
pub struct RawMutex(pub(super) LockWord);

impl RawMutex {
    /// Locks unless `limit` comes first. A lock that is free is taken whatever the limit.
    #[inline]
    #[track_caller]
    pub(crate) fn lock_within(&self, limit: Limit<'_>) -> bool {
        self.0.try_lock() || self.contend(limit)
    }

    #[cold]
    #[track_caller]
    fn contend(&self, limit: Limit<'_>) -> bool {
        let _contender = Contender::at(self);
        self.0.contend(WaitReason::Mutex, limit)
    }

    #[cold]
    #[track_caller]
    fn unlock_and_wake(&self, manner: Unlock) {
        let _release = Release::of(self);
        self.0.unlock_and_wake(manner);
    }
}

// SAFETY: a lock word has one holder at a time, and does not care which thread that is on.
unsafe impl lock_api::RawMutex for RawMutex {
    const INIT: Self = Self(LockWord::new());
    type GuardMarker = GuardSend;

    #[inline]
    #[track_caller]
    fn lock(&self) {
        self.lock_within(Limit::NONE);
    }

    #[inline]
    fn try_lock(&self) -> bool {
        self.0.try_lock()
    }

    #[inline]
    #[track_caller]
    unsafe fn unlock(&self) {
        if !self.0.try_unlock() {
            self.unlock_and_wake(Unlock::Fast);
        }
    }

    #[inline]
    fn is_locked(&self) -> bool {
        self.0.is_locked()
    }
}

// SAFETY: as above.
unsafe impl RawMutexFair for RawMutex {
    #[track_caller]
    unsafe fn unlock_fair(&self) {
        self.unlock_and_wake(Unlock::Fair);
    }
}

// SAFETY: as above.
unsafe impl RawMutexTimed for RawMutex {
    type Duration = Duration;
    type Instant = Instant;

    #[inline]
    #[track_caller]
    fn try_lock_for(&self, timeout: Duration) -> bool {
        self.0.try_lock() || self.lock_within(clock::after(timeout).into())
    }

    #[inline]
    #[track_caller]
    fn try_lock_until(&self, deadline: Instant) -> bool {
        self.0.try_lock() || self.lock_within(clock::at(deadline).into())
    }
}

impl fmt::Debug for RawMutex {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("RawMutex").field("is_locked", &self.0.is_locked()).finish()
    }
}
