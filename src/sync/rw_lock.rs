//! The reader-writer lock, on lock_api's types.
//!
//! It is a set of [`Permits`]. A reader takes one and a writer all. An upgradable reader takes more
//! than half, which keeps out writers and others of its kind. Their queue starves nobody.
//!
//! But it is strictly in order, and among many writers each unlock would cost a switch. So those
//! who want many permits and have to wait go through a mutex, the *turnstile*, one at a time.
//! Readers and writers then take turns, and while the next writer is on its way the lock is open.

use std::fmt;
use std::time::{Duration, Instant};

use lock_api::{
    GuardSend, RawRwLockDowngrade, RawRwLockFair, RawRwLockRecursive, RawRwLockRecursiveTimed,
    RawRwLockTimed, RawRwLockUpgrade, RawRwLockUpgradeDowngrade, RawRwLockUpgradeFair,
    RawRwLockUpgradeTimed,
};

use super::lock_word::LockWord;
use super::permits::{MAX_PERMITS, Permits};
use crate::sched::sampling::contention::Contender;
use crate::sched::{End, Limit, WaitReason, clock};

const READ: usize = 1;
const WRITE: usize = MAX_PERMITS;
const UPGRADABLE: usize = WRITE / 2 + 1;
const UPGRADE: usize = WRITE - UPGRADABLE;

/// Gives many readers, or one writer, access to a value.
///
/// Neither side starves the other. Once a writer waits, new readers wait behind it, and they all go
/// ahead of the next writer. So a second `read` by one who reads already can wait for ever:
/// `read_recursive` is for that. A waiting `upgradable_read` holds up readers as a writer does.
///
/// Guards may be held while blocking, and sent to another goroutine. A panic unlocks, and does not
/// poison. See [`lock_api::RwLock`] for the methods, which have `try_` and timed forms.
///
/// ```
/// use goro::{go, sync::RwLock};
///
/// static NAMES: RwLock<Vec<&str>> = RwLock::new(Vec::new());
///
/// NAMES.write().push("gopher");
/// let names = NAMES.read();
/// let count = go!(|| NAMES.read().len());
/// assert_eq!(count.join().unwrap(), names.len());
/// ```
pub type RwLock<T> = lock_api::RwLock<RawRwLock, T>;

/// Shared access to an [`RwLock`]'s value. Dropping it unlocks.
pub type RwLockReadGuard<'a, T> = lock_api::RwLockReadGuard<'a, RawRwLock, T>;

/// Exclusive access to an [`RwLock`]'s value. Dropping it unlocks.
pub type RwLockWriteGuard<'a, T> = lock_api::RwLockWriteGuard<'a, RawRwLock, T>;

/// Shared access that can become exclusive with no other writer in between.
pub type RwLockUpgradableReadGuard<'a, T> = lock_api::RwLockUpgradableReadGuard<'a, RawRwLock, T>;

/// An [`RwLockReadGuard`] that has been narrowed to a part of the value.
pub type MappedRwLockReadGuard<'a, T> = lock_api::MappedRwLockReadGuard<'a, RawRwLock, T>;

/// An [`RwLockWriteGuard`] that has been narrowed to a part of the value.
pub type MappedRwLockWriteGuard<'a, T> = lock_api::MappedRwLockWriteGuard<'a, RawRwLock, T>;

/// A guard from `read_arc`, which keeps its [`RwLock`] alive instead of borrowing it.
pub type ArcRwLockReadGuard<T> = lock_api::ArcRwLockReadGuard<RawRwLock, T>;

/// A guard from `write_arc`, which keeps its [`RwLock`] alive instead of borrowing it.
pub type ArcRwLockWriteGuard<T> = lock_api::ArcRwLockWriteGuard<RawRwLock, T>;

/// A guard from `upgradable_read_arc`, which keeps its [`RwLock`] alive instead of borrowing it.
pub type ArcRwLockUpgradableReadGuard<T> = lock_api::ArcRwLockUpgradableReadGuard<RawRwLock, T>;

/// The same as `RwLock::new`, which is `const` too.
pub const fn const_rwlock<T>(value: T) -> RwLock<T> {
    RwLock::new(value)
}

/// An [`RwLock`] without a value, for use through [`lock_api`]'s traits.
pub struct RawRwLock {
    permits: Permits,
    turnstile: LockWord,
}

// Each of these locks unless `limit` comes first. A lock that is free is taken whatever the limit.
impl RawRwLock {
    #[inline]
    #[track_caller]
    pub(crate) fn lock_shared_within(&self, limit: Limit<'_>) -> bool {
        self.permits.grab_one()
            || self.permits.wait_for(READ, End::Back, WaitReason::RwLockRead, limit)
    }

    #[inline]
    #[track_caller]
    pub(crate) fn lock_exclusive_within(&self, limit: Limit<'_>) -> bool {
        self.permits.try_take(WRITE) || self.pass_turnstile(WRITE, limit)
    }

    #[inline]
    #[track_caller]
    fn lock_upgradable_within(&self, limit: Limit<'_>) -> bool {
        self.permits.try_take(UPGRADABLE) || self.pass_turnstile(UPGRADABLE, limit)
    }

    // These two go first, because those in the queue are waiting for what the caller holds.

    #[inline]
    #[track_caller]
    fn lock_recursive_within(&self, limit: Limit<'_>) -> bool {
        self.permits.grab_one()
            || self.permits.wait_for(READ, End::Front, WaitReason::RwLockRead, limit)
    }

    #[inline]
    #[track_caller]
    fn upgrade_within(&self, limit: Limit<'_>) -> bool {
        self.permits.try_take(UPGRADE)
            || self.permits.wait_for(UPGRADE, End::Front, WaitReason::RwLockWrite, limit)
    }

    #[cold]
    #[track_caller]
    fn pass_turnstile(&self, count: usize, limit: Limit<'_>) -> bool {
        let reason = WaitReason::RwLockWrite;
        let is_through = self.turnstile.try_lock() || {
            let _contender = Contender::at(&self.permits);
            self.turnstile.contend(reason, limit)
        };
        if !is_through {
            return self.permits.try_take(count);
        }
        let has_permits = self.permits.wait_for(count, End::Back, reason, limit);
        self.turnstile.unlock();
        has_permits
    }
}

// SAFETY: permits are never out twice, so a writer, who has them all, excludes everybody.
unsafe impl lock_api::RawRwLock for RawRwLock {
    const INIT: Self = Self { permits: Permits::new(WRITE), turnstile: LockWord::new() };
    type GuardMarker = GuardSend;

    #[inline]
    #[track_caller]
    fn lock_shared(&self) {
        self.lock_shared_within(Limit::NONE);
    }

    #[inline]
    fn try_lock_shared(&self) -> bool {
        self.permits.try_take(READ)
    }

    #[inline]
    unsafe fn unlock_shared(&self) {
        self.permits.give(READ);
    }

    #[inline]
    #[track_caller]
    fn lock_exclusive(&self) {
        self.lock_exclusive_within(Limit::NONE);
    }

    #[inline]
    fn try_lock_exclusive(&self) -> bool {
        self.permits.try_take(WRITE)
    }

    #[inline]
    unsafe fn unlock_exclusive(&self) {
        self.permits.give(WRITE);
    }

    fn is_locked(&self) -> bool {
        self.permits.available() != WRITE
    }

    fn is_locked_exclusive(&self) -> bool {
        self.permits.available() == 0
    }
}

// SAFETY: these are the ordinary unlocks, which hand over to whoever is queued for permits.
unsafe impl RawRwLockFair for RawRwLock {
    #[inline]
    unsafe fn unlock_shared_fair(&self) {
        self.permits.give(READ);
    }

    #[inline]
    unsafe fn unlock_exclusive_fair(&self) {
        self.permits.give(WRITE);
    }
}

// SAFETY: the permit that is kept excludes writers throughout.
unsafe impl RawRwLockDowngrade for RawRwLock {
    #[inline]
    unsafe fn downgrade(&self) {
        self.permits.give(WRITE - READ);
    }
}

// SAFETY: as for the forms without a limit.
unsafe impl RawRwLockTimed for RawRwLock {
    type Duration = Duration;
    type Instant = Instant;

    #[track_caller]
    fn try_lock_shared_for(&self, timeout: Duration) -> bool {
        self.permits.try_take(READ) || self.lock_shared_within(clock::after(timeout).into())
    }

    #[track_caller]
    fn try_lock_shared_until(&self, deadline: Instant) -> bool {
        self.permits.try_take(READ) || self.lock_shared_within(clock::at(deadline).into())
    }

    #[track_caller]
    fn try_lock_exclusive_for(&self, timeout: Duration) -> bool {
        self.permits.try_take(WRITE) || self.pass_turnstile(WRITE, clock::after(timeout).into())
    }

    #[track_caller]
    fn try_lock_exclusive_until(&self, deadline: Instant) -> bool {
        self.permits.try_take(WRITE) || self.pass_turnstile(WRITE, clock::at(deadline).into())
    }
}

// SAFETY: a recursive reader has a permit as any other does.
unsafe impl RawRwLockRecursive for RawRwLock {
    #[inline]
    #[track_caller]
    fn lock_shared_recursive(&self) {
        self.lock_recursive_within(Limit::NONE);
    }

    fn try_lock_shared_recursive(&self) -> bool {
        self.permits.try_take_first(READ)
    }
}

// SAFETY: as for the form without a limit.
unsafe impl RawRwLockRecursiveTimed for RawRwLock {
    #[track_caller]
    fn try_lock_shared_recursive_for(&self, timeout: Duration) -> bool {
        self.lock_recursive_within(clock::after(timeout).into())
    }

    #[track_caller]
    fn try_lock_shared_recursive_until(&self, deadline: Instant) -> bool {
        self.lock_recursive_within(clock::at(deadline).into())
    }
}

// SAFETY: two cannot each have more than half of the permits, and an upgrade takes the rest.
unsafe impl RawRwLockUpgrade for RawRwLock {
    #[inline]
    #[track_caller]
    fn lock_upgradable(&self) {
        self.lock_upgradable_within(Limit::NONE);
    }

    #[inline]
    fn try_lock_upgradable(&self) -> bool {
        self.permits.try_take(UPGRADABLE)
    }

    #[inline]
    unsafe fn unlock_upgradable(&self) {
        self.permits.give(UPGRADABLE);
    }

    #[inline]
    #[track_caller]
    unsafe fn upgrade(&self) {
        self.upgrade_within(Limit::NONE);
    }

    unsafe fn try_upgrade(&self) -> bool {
        self.permits.try_take_first(UPGRADE)
    }
}

// SAFETY: as for the other fair unlocks.
unsafe impl RawRwLockUpgradeFair for RawRwLock {
    #[inline]
    unsafe fn unlock_upgradable_fair(&self) {
        self.permits.give(UPGRADABLE);
    }
}

// SAFETY: what is kept is what the weaker lock takes.
unsafe impl RawRwLockUpgradeDowngrade for RawRwLock {
    #[inline]
    unsafe fn downgrade_upgradable(&self) {
        self.permits.give(UPGRADABLE - READ);
    }

    #[inline]
    unsafe fn downgrade_to_upgradable(&self) {
        self.permits.give(UPGRADE);
    }
}

// SAFETY: as for the forms without a limit.
unsafe impl RawRwLockUpgradeTimed for RawRwLock {
    #[track_caller]
    fn try_lock_upgradable_for(&self, timeout: Duration) -> bool {
        self.lock_upgradable_within(clock::after(timeout).into())
    }

    #[track_caller]
    fn try_lock_upgradable_until(&self, deadline: Instant) -> bool {
        self.lock_upgradable_within(clock::at(deadline).into())
    }

    #[track_caller]
    unsafe fn try_upgrade_for(&self, timeout: Duration) -> bool {
        self.upgrade_within(clock::after(timeout).into())
    }

    #[track_caller]
    unsafe fn try_upgrade_until(&self, deadline: Instant) -> bool {
        self.upgrade_within(clock::at(deadline).into())
    }
}

impl fmt::Debug for RawRwLock {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_locked = lock_api::RawRwLock::is_locked(self);
        formatter.debug_struct("RawRwLock").field("is_locked", &is_locked).finish()
    }
}
