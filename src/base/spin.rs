//! The lock behind channels, timers and the scheduler's lists.
//!
//! Taking it costs one atomic read-modify-write, unless it has been *let* to the caller. A
//! [`Tenant`] goes in and out with plain stores, and whoever else wants the lock evicts it:
//!
//! | The tenant | Whoever evicts |
//! |---|---|
//! | says that it is inside | replaces the tenant's address in `word` with `LOCKED` |
//! | light fence | heavy fence |
//! | goes on if `word` is still its address | waits until the tenant is not inside |

use std::ops::{Deref, DerefMut};
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sys::sync::{
    AtomicUsize, Backoff, UnsafeCell, const_unless_loom, count_collisions, heavy_fence, light_fence,
};

const FREE: usize = 0;
const LOCKED: usize = 1;
/// What both sides lose by it, so that a thief does not take the time for useful work.
const COLLISIONS_PER_EVICTION: u32 = 32;

/// A lock for a few instructions' work. It costs one atomic operation, where a lock whose waiters
/// sleep costs two.
///
/// A goroutine may hold it only inside the runtime's mark, where it cannot be preempted, and never
/// while running users' code.
#[derive(Default)]
pub struct SpinLock<T> {
    /// `FREE`, `LOCKED`, or the address of a tenant.
    word: AtomicUsize,
    value: UnsafeCell<T>,
}

/// The identity of a tenant of locks, which one thread uses at a time.
#[derive(Default)]
pub struct Tenant {
    /// The address of the lock that it is inside, or `FREE`. Release on every store pairs with the
    /// Acquire in `evict`.
    inside: AtomicUsize,
}

// SAFETY: the lock hands the value to one thread at a time.
unsafe impl<T: Send> Sync for SpinLock<T> {}

impl<T> SpinLock<T> {
    const_unless_loom! {
        pub fn new(value: T) -> Self {
            Self { word: AtomicUsize::new(FREE), value: UnsafeCell::new(value) }
        }
    }

    #[inline(always)]
    pub fn lock(&self) -> SpinGuard<'_, T> {
        self.lock_or(|| ())
    }

    /// The same, but calls `on_collision` before it waits for another thread to unlock.
    #[inline(always)]
    pub fn lock_or(&self, on_collision: fn()) -> SpinGuard<'_, T> {
        // Acquire pairs with the Release in the guard's drop.
        if let Err(word) = self.word.compare_exchange(FREE, LOCKED, Acquire, Relaxed) {
            self.contend(word, on_collision);
        }
        SpinGuard { lock: self, flag: &self.word }
    }

    #[cold]
    fn contend(&self, mut word: usize, on_collision: fn()) {
        if word == LOCKED {
            on_collision();
        }
        let mut backoff = Backoff::default();
        // Acquire pairs with the Release in the guard's drop and in `let_to`.
        while word == LOCKED || self.word.compare_exchange(word, LOCKED, Acquire, Relaxed).is_err()
        {
            backoff.snooze();
            word = self.word.load(Relaxed);
        }
        if word != FREE {
            // SAFETY: `let_to` left that address, and tenants are never freed.
            self.evict(unsafe { &*ptr::with_exposed_provenance(word) });
        }
    }

    fn evict(&self, tenant: &Tenant) {
        // Pairs with the light one in `enter_as`.
        heavy_fence();
        count_collisions(COLLISIONS_PER_EVICTION);
        let mut backoff = Backoff::default();
        while tenant.inside.load(Acquire) == ptr::from_ref(self).addr() {
            backoff.snooze();
        }
    }

    /// Locks, if the lock is let to `tenant`.
    ///
    /// # Safety
    ///
    /// `tenant` must be inside no lock, and no other thread may be using it.
    #[inline(always)]
    pub unsafe fn enter_as(&self, tenant: &'static Tenant) -> Option<SpinGuard<'_, T>> {
        // Relaxed: if it is let to this thread, nobody else has had it since.
        let is_ours = || self.word.load(Relaxed) == ptr::from_ref(tenant).addr();
        if !is_ours() {
            return None;
        }
        let guard = self.guard_for(tenant);
        light_fence();
        is_ours().then_some(guard)
    }

    #[inline(always)]
    fn guard_for(&self, tenant: &'static Tenant) -> SpinGuard<'_, T> {
        tenant.inside.store(ptr::from_ref(self).addr(), Release);
        SpinGuard { lock: self, flag: &tenant.inside }
    }
}

pub struct SpinGuard<'a, T> {
    lock: &'a SpinLock<T>,
    /// Unlocking makes it `FREE`.
    flag: &'a AtomicUsize,
}

impl<'a, T> SpinGuard<'a, T> {
    /// The lock that this guards, to take it again later.
    pub fn source(&self) -> &'a SpinLock<T> {
        self.lock
    }

    /// Lets the lock to `tenant`, and keeps it locked.
    ///
    /// # Safety
    ///
    /// As for [`SpinLock::enter_as`], and the light fence must be enough for the heavy one.
    #[inline(always)]
    pub unsafe fn let_to(self, tenant: &'static Tenant) -> Self {
        let lock = self.lock;
        std::mem::forget(self);
        let guard = lock.guard_for(tenant);
        lock.word.store(ptr::from_ref(tenant).expose_provenance(), Release);
        guard
    }
}

impl<T> Deref for SpinGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the guard proves that the lock is held.
        self.lock.value.with_mut(|value| unsafe { &*value })
    }
}

impl<T> DerefMut for SpinGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the guard proves that the lock is held, and is borrowed exclusively.
        self.lock.value.with_mut(|value| unsafe { &mut *value })
    }
}

impl<T> Drop for SpinGuard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        // Release pairs with the Acquire of whoever locks or evicts next.
        self.flag.store(FREE, Release);
    }
}
