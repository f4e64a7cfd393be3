//! Limiting how much goes on at once.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use super::permits::{MAX_PERMITS, Permits};
use crate::sched::{End, Limit, WaitReason, clock};

/// A fixed number of permits, which callers borrow one or several at a time.
///
/// Callers are served strictly in order: one that wants many permits holds up those behind it, and
/// so is never starved by them. Asking for none never waits.
///
/// ```
/// use std::sync::Arc;
/// use goro::{go, sync::Semaphore};
///
/// let megabytes = Arc::new(Semaphore::new(100));
/// for size in [60, 30, 80, 10] {
///     let permit = megabytes.clone().acquire_many_owned(size);
///     go!(move || {
///         // At most 100 MB are in use here at once.
///         drop(permit);
///     });
/// }
/// // Having all permits means that all the work is done.
/// let _all = megabytes.acquire_many(100);
/// ```
pub struct Semaphore {
    permits: Permits,
    capacity: usize,
}

impl Semaphore {
    /// The largest capacity.
    pub const MAX_PERMITS: usize = MAX_PERMITS;

    /// A semaphore with `capacity` permits, all of them free.
    ///
    /// # Panics
    ///
    /// If `capacity` is more than [`MAX_PERMITS`](Self::MAX_PERMITS).
    #[track_caller]
    pub const fn new(capacity: usize) -> Self {
        assert!(
            capacity <= MAX_PERMITS,
            "a Semaphore's capacity is at most Semaphore::MAX_PERMITS"
        );
        Self { permits: Permits::new(capacity), capacity }
    }

    /// How many permits there are in all.
    pub const fn capacity(&self) -> usize {
        self.capacity
    }

    /// How many permits are free just now.
    pub fn available_permits(&self) -> usize {
        self.permits.available()
    }

    /// Waits for one permit.
    ///
    /// # Panics
    ///
    /// If the capacity is zero.
    #[inline]
    #[track_caller]
    pub fn acquire(&self) -> SemaphorePermit<'_> {
        self.acquire_many(1)
    }

    /// Waits for `count` permits, and takes them all at once.
    ///
    /// # Panics
    ///
    /// If `count` is more than the capacity, since the wait could never end. So do all the other
    /// methods that wait.
    #[inline]
    #[track_caller]
    pub fn acquire_many(&self, count: usize) -> SemaphorePermit<'_> {
        self.acquire_within(count, Limit::NONE).expect("only a limit ends the wait")
    }

    /// Takes one permit, unless that would mean waiting.
    #[inline]
    pub fn try_acquire(&self) -> Option<SemaphorePermit<'_>> {
        self.try_acquire_many(1)
    }

    /// Takes `count` permits, unless too few are free or others are waiting.
    #[inline]
    pub fn try_acquire_many(&self, count: usize) -> Option<SemaphorePermit<'_>> {
        (count == 0 || self.permits.try_take(count))
            .then(|| SemaphorePermit { semaphore: self, count })
    }

    /// Waits at most `timeout` for one permit.
    #[track_caller]
    pub fn acquire_timeout(&self, timeout: Duration) -> Option<SemaphorePermit<'_>> {
        self.acquire_many_timeout(1, timeout)
    }

    /// Waits at most `timeout` for `count` permits.
    #[track_caller]
    pub fn acquire_many_timeout(
        &self,
        count: usize,
        timeout: Duration,
    ) -> Option<SemaphorePermit<'_>> {
        match self.try_acquire_many(count) {
            None => self.acquire_within(count, clock::after(timeout).into()),
            permit => permit,
        }
    }

    /// Acquires unless `limit` comes first. Permits that are to be had are taken whatever the limit.
    #[inline]
    #[track_caller]
    pub(crate) fn acquire_within(
        &self,
        count: usize,
        limit: Limit<'_>,
    ) -> Option<SemaphorePermit<'_>> {
        match self.try_acquire_many(count) {
            None => self.wait_for(count, limit).then(|| SemaphorePermit { semaphore: self, count }),
            permit => permit,
        }
    }

    #[cold]
    #[track_caller]
    fn wait_for(&self, count: usize, limit: Limit<'_>) -> bool {
        let capacity = self.capacity;
        assert!(count <= capacity, "cannot acquire {count} of a Semaphore's {capacity} permits");
        self.permits.wait_for(count, End::Back, WaitReason::Semaphore, limit)
    }

    /// As [`acquire`](Self::acquire), for a permit that can move into a goroutine.
    #[track_caller]
    pub fn acquire_owned(self: Arc<Self>) -> OwnedSemaphorePermit {
        self.acquire_many_owned(1)
    }

    /// As [`acquire_many`](Self::acquire_many), for permits that can move into a goroutine.
    #[track_caller]
    pub fn acquire_many_owned(self: Arc<Self>, count: usize) -> OwnedSemaphorePermit {
        OwnedSemaphorePermit { count: self.acquire_many(count).keep(), semaphore: self }
    }

    /// As [`try_acquire`](Self::try_acquire), for a permit that can move into a goroutine.
    pub fn try_acquire_owned(self: Arc<Self>) -> Option<OwnedSemaphorePermit> {
        self.try_acquire_many_owned(1)
    }

    /// As [`try_acquire_many`](Self::try_acquire_many), for permits that can move into a goroutine.
    pub fn try_acquire_many_owned(self: Arc<Self>, count: usize) -> Option<OwnedSemaphorePermit> {
        let count = self.try_acquire_many(count)?.keep();
        Some(OwnedSemaphorePermit { semaphore: self, count })
    }

    /// As [`acquire_timeout`](Self::acquire_timeout), for a permit that can move into a goroutine.
    #[track_caller]
    pub fn acquire_owned_timeout(
        self: Arc<Self>,
        timeout: Duration,
    ) -> Option<OwnedSemaphorePermit> {
        self.acquire_many_owned_timeout(1, timeout)
    }

    /// As [`acquire_many_timeout`](Self::acquire_many_timeout), for permits that can move into a
    /// goroutine.
    #[track_caller]
    pub fn acquire_many_owned_timeout(
        self: Arc<Self>,
        count: usize,
        timeout: Duration,
    ) -> Option<OwnedSemaphorePermit> {
        let count = self.acquire_many_timeout(count, timeout)?.keep();
        Some(OwnedSemaphorePermit { semaphore: self, count })
    }
}

impl fmt::Debug for Semaphore {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Semaphore")
            .field("available_permits", &self.available_permits())
            .field("capacity", &self.capacity)
            .finish()
    }
}

// A panic returns the permits that it unwinds past.
impl UnwindSafe for Semaphore {}
impl RefUnwindSafe for Semaphore {}

/// Permits from a borrowed [`Semaphore`]. Dropping this returns them.
#[derive(Debug)]
#[must_use = "the permits are returned at once if this is dropped"]
pub struct SemaphorePermit<'a> {
    semaphore: &'a Semaphore,
    count: usize,
}

impl SemaphorePermit<'_> {
    /// How many permits this holds.
    pub fn num_permits(&self) -> usize {
        self.count
    }

    /// Leaves the permits for the caller to return, and says how many they are.
    fn keep(self) -> usize {
        std::mem::ManuallyDrop::new(self).count
    }
}

impl Drop for SemaphorePermit<'_> {
    #[inline]
    fn drop(&mut self) {
        self.semaphore.permits.give(self.count);
    }
}

/// Permits that keep their [`Semaphore`] alive. Dropping this returns them.
#[derive(Debug)]
#[must_use = "the permits are returned at once if this is dropped"]
pub struct OwnedSemaphorePermit {
    semaphore: Arc<Semaphore>,
    count: usize,
}

impl OwnedSemaphorePermit {
    /// How many permits this holds.
    pub fn num_permits(&self) -> usize {
        self.count
    }

    /// The semaphore that they are from.
    pub fn semaphore(&self) -> &Arc<Semaphore> {
        &self.semaphore
    }
}

impl Drop for OwnedSemaphorePermit {
    #[inline]
    fn drop(&mut self) {
        self.semaphore.permits.give(self.count);
    }
}
