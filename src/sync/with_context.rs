//! Taking locks and permits until a context ends.

use super::{
    Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard, Semaphore, SemaphorePermit,
};
use crate::context::{Context, Error};

/// Each of these fails, and then holds nothing, if the context has ended or ends first.
impl Context {
    /// Locks `mutex`.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use goro::context::{Context, Error};
    ///
    /// let mutex = goro::sync::Mutex::new(());
    /// let _held = mutex.lock();
    /// let ctx = Context::background().with_timeout(Duration::from_millis(1));
    /// assert_eq!(ctx.lock(&mutex).unwrap_err(), Error::DeadlineExceeded);
    /// ```
    #[track_caller]
    pub fn lock<'a, T: ?Sized>(&self, mutex: &'a Mutex<T>) -> Result<MutexGuard<'a, T>, Error> {
        self.check()?;
        // SAFETY: the raw lock is only taken, and the guard is made only if it was.
        let guard =
            unsafe { mutex.raw().lock_within(self.limit()).then(|| mutex.make_guard_unchecked()) };
        guard.ok_or_else(|| self.error_after_timeout())
    }

    /// Locks `lock` for reading.
    #[track_caller]
    pub fn read<'a, T: ?Sized>(
        &self,
        lock: &'a RwLock<T>,
    ) -> Result<RwLockReadGuard<'a, T>, Error> {
        self.check()?;
        // SAFETY: as in `lock`.
        let guard = unsafe {
            lock.raw().lock_shared_within(self.limit()).then(|| lock.make_read_guard_unchecked())
        };
        guard.ok_or_else(|| self.error_after_timeout())
    }

    /// Locks `lock` for writing.
    #[track_caller]
    pub fn write<'a, T: ?Sized>(
        &self,
        lock: &'a RwLock<T>,
    ) -> Result<RwLockWriteGuard<'a, T>, Error> {
        self.check()?;
        // SAFETY: as in `lock`.
        let guard = unsafe {
            lock.raw()
                .lock_exclusive_within(self.limit())
                .then(|| lock.make_write_guard_unchecked())
        };
        guard.ok_or_else(|| self.error_after_timeout())
    }

    /// Takes one permit from `semaphore`.
    #[track_caller]
    pub fn acquire<'a>(&self, semaphore: &'a Semaphore) -> Result<SemaphorePermit<'a>, Error> {
        self.acquire_many(semaphore, 1)
    }

    /// Takes `count` permits from `semaphore`. It panics where [`Semaphore::acquire_many`] does.
    #[track_caller]
    pub fn acquire_many<'a>(
        &self,
        semaphore: &'a Semaphore,
        count: usize,
    ) -> Result<SemaphorePermit<'a>, Error> {
        self.check()?;
        semaphore.acquire_within(count, self.limit()).ok_or_else(|| self.error_after_timeout())
    }
}
