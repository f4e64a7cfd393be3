//! Waiting for a number of things to finish.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::time::Duration;

use crate::base::spin::SpinLock;
use crate::goroutine::{JoinHandle, spawn};
use crate::sched::{WaitQueue, WaitReason, Wakeup, clock, enter, enter_switchable};
use crate::sys::clock::Time;

/// The state is the count times `ONE`, plus this bit, which changes only under the lock.
const HAS_WAITERS: isize = 1;
const ONE: isize = 2;
/// Leaves room for every thread to overshoot at once without wrapping.
const MAX_COUNT: usize = 1 << 44;

/// A count of unfinished work that can be waited on, as in Go. Clones share the count.
///
/// ```
/// use std::sync::atomic::{AtomicU32, Ordering};
///
/// static FINISHED: AtomicU32 = AtomicU32::new(0);
///
/// let group = goro::sync::WaitGroup::new();
/// for _ in 0..100 {
///     group.go(|| FINISHED.fetch_add(1, Ordering::Relaxed));
/// }
/// group.wait();
/// assert_eq!(FINISHED.load(Ordering::Relaxed), 100);
/// ```
#[derive(Clone, Default)]
pub struct WaitGroup(Arc<Group>);

#[derive(Default)]
struct Group {
    state: AtomicIsize,
    waiters: SpinLock<WaitQueue>,
}

impl WaitGroup {
    /// A group whose count is zero.
    pub fn new() -> Self {
        Self::default()
    }

    /// Raises the count by `count`. Call it before starting the work that it stands for.
    ///
    /// # Panics
    ///
    /// If the count would pass 2⁴⁴.
    #[inline]
    #[track_caller]
    pub fn add(&self, count: usize) {
        const TOO_MANY: &str = "a WaitGroup cannot count beyond 2^44";
        assert!(count <= MAX_COUNT, "{TOO_MANY}");
        let added = count as isize * ONE;
        // Relaxed: only `done` publishes anything.
        if (self.0.state.fetch_add(added, Relaxed) + added) / ONE > MAX_COUNT as isize {
            self.0.state.fetch_sub(added, Relaxed);
            panic!("{TOO_MANY}");
        }
    }

    /// Lowers the count by one. At zero, all who wait go on.
    ///
    /// # Panics
    ///
    /// If the count is zero already.
    #[inline]
    #[track_caller]
    pub fn done(&self) {
        // Release publishes the work, and Acquire gathers the others' for the waiters that we wake.
        // Both pair with the other calls here and with the reads in `wait`.
        let previous = self.0.state.fetch_sub(ONE, AcqRel);
        if previous < ONE {
            self.0.state.fetch_add(ONE, Relaxed);
            self.release_waiters();
            panic!("WaitGroup::done was called more often than WaitGroup::add allows");
        }
        if previous == ONE + HAS_WAITERS {
            self.release_waiters();
        }
    }

    #[cold]
    fn release_waiters(&self) {
        let mut entered = enter();
        let mut waiters = self.0.waiters.lock();
        // If an `add` has come between, the waiters wait for that too. Acquire pairs with `done`.
        if self.0.state.compare_exchange(HAS_WAITERS, 0, Acquire, Relaxed).is_ok() {
            let claims = waiters.claim_all();
            drop(waiters);
            entered.wake_all(claims);
        }
    }

    /// Waits until the count is zero. The group can be used again afterwards.
    #[inline]
    #[track_caller]
    pub fn wait(&self) {
        // Acquire pairs with `done`.
        if self.0.state.load(Acquire) != 0 {
            self.wait_until(Time::NEVER);
        }
    }

    /// Waits at most `timeout`, and returns whether the count reached zero.
    #[track_caller]
    #[must_use = "the work may not have finished"]
    pub fn wait_timeout(&self, timeout: Duration) -> bool {
        self.wait_until(clock::after(timeout))
    }

    #[track_caller]
    fn wait_until(&self, deadline: Time) -> bool {
        let mut entered = enter_switchable();
        let waiters = self.0.waiters.lock();
        let join =
            |state| (state >= ONE && state & HAS_WAITERS == 0).then_some(state | HAS_WAITERS);
        // Acquire, twice, pairs with `done`.
        match self.0.state.fetch_update(Acquire, Acquire, join) {
            Ok(_) | Err(ONE..) => {
                let reason = WaitReason::WaitGroup;
                entered.wait_in(waiters, |queue| queue, ptr::null_mut(), reason, deadline.into())
                    == Wakeup::Woken
            }
            Err(state) => {
                drop((waiters, entered));
                // The last `done` is on its way to them. Our caller may reuse the group sooner.
                if state == HAS_WAITERS {
                    self.release_waiters();
                }
                true
            }
        }
    }

    /// Runs `closure` in a new goroutine that the group counts until it returns or panics.
    #[inline]
    #[track_caller]
    pub fn go<F, T>(&self, closure: F) -> JoinHandle<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        struct Counted(WaitGroup);
        impl Drop for Counted {
            #[inline]
            fn drop(&mut self) {
                self.0.done();
            }
        }
        self.add(1);
        let counted = Counted(self.clone());
        spawn(move || {
            let _counted = counted;
            closure()
        })
    }
}

impl fmt::Debug for WaitGroup {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("WaitGroup")
            .field("count", &(self.0.state.load(Relaxed) / ONE))
            .finish()
    }
}

// A panic leaves the count as it was.
impl UnwindSafe for WaitGroup {}
impl RefUnwindSafe for WaitGroup {}
