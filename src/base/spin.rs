//! The lock behind channels, timers and the scheduler's lists.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sys::sync::{AtomicBool, Backoff, UnsafeCell, const_unless_loom};

/// A lock for a few instructions' work. It costs one atomic exchange, where a lock whose waiters
/// sleep costs two.
///
/// A goroutine may hold it only inside the runtime's mark, where it cannot be preempted, and never
/// while running users' code.
#[derive(Default)]
pub struct SpinLock<T> {
    locked: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: the lock hands the value to one thread at a time.
unsafe impl<T: Send> Sync for SpinLock<T> {}

impl<T> SpinLock<T> {
    const_unless_loom! {
        pub fn new(value: T) -> Self {
            Self { locked: AtomicBool::new(false), value: UnsafeCell::new(value) }
        }
    }

    #[inline(always)]
    pub fn lock(&self) -> SpinGuard<'_, T> {
        // Acquire pairs with the Release in the guard's drop.
        while self.locked.swap(true, Acquire) {
            self.wait_until_free();
        }
        SpinGuard { lock: self }
    }

    #[cold]
    fn wait_until_free(&self) {
        let mut backoff = Backoff::default();
        backoff.snooze();
        // Relaxed: the exchange that follows does the ordering.
        while self.locked.load(Relaxed) {
            backoff.snooze();
        }
    }
}

pub struct SpinGuard<'a, T> {
    lock: &'a SpinLock<T>,
}

impl<'a, T> SpinGuard<'a, T> {
    /// The lock that this guards, to take it again later.
    pub fn source(&self) -> &'a SpinLock<T> {
        self.lock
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
        // Release pairs with the Acquire in `lock`.
        self.lock.locked.store(false, Release);
    }
}
