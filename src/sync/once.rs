//! Running something one time.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::{fmt, ptr};

use crate::base::spin::SpinLock;
use crate::sched::{Limit, WaitQueue, WaitReason, enter, enter_switchable, with_current};

// The state is one of these phases or a runner's name, plus `HAS_WAITERS`.
const NEW: u64 = 0;
const PANICKED: u64 = 2;
const DONE: u64 = 4;
/// Set under the lock, and cleared by the end of each run.
const HAS_WAITERS: u64 = 1;

/// Runs one closure, however many goroutines and threads ask.
///
/// A closure that panics does not count, and does not poison: the next caller's runs instead.
///
/// ```
/// use goro::sync::Once;
///
/// static SETUP: Once = Once::new();
///
/// let mut runs = 0;
/// SETUP.call_once(|| runs += 1);
/// SETUP.call_once(|| runs += 1);
/// assert_eq!(runs, 1);
/// ```
#[derive(Default)]
pub struct Once {
    /// Release at the end of a run pairs with Acquire on seeing it done, or on starting the next.
    state: AtomicU64,
    waiters: SpinLock<WaitQueue>,
}

/// How far a [`Once`] has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnceState {
    /// No closure has run.
    New,
    /// The last closure panicked. The next will run all the same.
    Poisoned,
    /// A closure is running.
    InProgress,
    /// A closure has returned.
    Done,
}

impl OnceState {
    fn of(state: u64) -> Self {
        match state & !HAS_WAITERS {
            NEW => Self::New,
            PANICKED => Self::Poisoned,
            DONE => Self::Done,
            _ => Self::InProgress,
        }
    }

    /// Whether the last closure panicked.
    pub fn poisoned(self) -> bool {
        self == Self::Poisoned
    }

    /// Whether a closure has returned.
    pub fn done(self) -> bool {
        self == Self::Done
    }
}

/// A number that only the calling goroutine or thread has, apart from the phases and the flag.
#[inline(never)]
fn own_name() -> u64 {
    thread_local!(static ANCHOR: u64 = const { 0 });
    const GOROUTINE: u64 = 1 << 63;
    with_current(|goroutine| GOROUTINE | goroutine.id << 1)
        .unwrap_or_else(|| ANCHOR.with(|anchor| ptr::from_ref(anchor).addr() as u64))
}

impl Once {
    /// One that has run nothing yet.
    pub const fn new() -> Self {
        Self::starting_at(NEW)
    }

    pub(super) const fn completed() -> Self {
        Self::starting_at(DONE)
    }

    const fn starting_at(phase: u64) -> Self {
        Self { state: AtomicU64::new(phase), waiters: SpinLock::new(WaitQueue::new()) }
    }

    /// How far it has come just now.
    pub fn state(&self) -> OnceState {
        OnceState::of(self.state.load(Acquire))
    }

    /// Whether a closure has returned. If so, all that it did is visible to the caller.
    #[inline]
    pub fn is_completed(&self) -> bool {
        self.state.load(Acquire) == DONE
    }

    /// Runs `closure` unless one has run already, and waits if one is running. The closure may block.
    ///
    /// # Panics
    ///
    /// If called from the closure that is running, which would wait for itself.
    #[inline]
    #[track_caller]
    pub fn call_once<F: FnOnce()>(&self, closure: F) {
        self.call_once_force(|_| closure());
    }

    /// As [`call_once`](Self::call_once), and tells the closure whether an earlier one panicked.
    #[inline]
    #[track_caller]
    pub fn call_once_force<F: FnOnce(OnceState)>(&self, closure: F) {
        if !self.is_completed()
            && let Some(before) = self.begin()
        {
            let mut run = Run { once: self, outcome: PANICKED };
            closure(before);
            run.outcome = DONE;
        }
    }

    /// Waits until somebody else's closure has returned.
    ///
    /// # Panics
    ///
    /// As [`call_once`](Self::call_once).
    #[track_caller]
    pub fn wait(&self) {
        while !self.is_completed() {
            self.wait_if(|phase| !phase.done());
        }
    }

    /// Makes the caller the runner and says what came before, unless another completes it.
    #[cold]
    #[track_caller]
    fn begin(&self) -> Option<OnceState> {
        let name = own_name();
        let claim = |state| {
            matches!(state & !HAS_WAITERS, NEW | PANICKED).then_some(name | state & HAS_WAITERS)
        };
        loop {
            match self.state.fetch_update(Acquire, Acquire, claim) {
                Ok(before) => return Some(OnceState::of(before)),
                Err(DONE) => return None,
                Err(_) => self.wait_if(|phase| phase == OnceState::InProgress),
            }
        }
    }

    /// Waits for the end of a run, if `should_wait` says so.
    #[track_caller]
    fn wait_if(&self, should_wait: fn(OnceState) -> bool) {
        let is_runner = self.state.load(Relaxed) & !HAS_WAITERS == own_name();
        assert!(
            !is_runner,
            "a Once or OnceLock was used by its own initialiser, and would deadlock"
        );
        let mut entered = enter_switchable();
        let waiters = self.waiters.lock();
        let join = |state| should_wait(OnceState::of(state)).then_some(state | HAS_WAITERS);
        // Relaxed: our callers read the state again.
        if self.state.fetch_update(Relaxed, Relaxed, join).is_ok() {
            entered.wait_in(waiters, |queue| queue, ptr::null_mut(), WaitReason::Once, Limit::NONE);
        }
    }

    #[cold]
    fn wake_waiters(&self) {
        let mut entered = enter();
        let waiters = self.waiters.lock().claim_all();
        entered.wake_all(waiters);
    }
}

/// Ends a run, whether its closure returns or panics.
struct Run<'a> {
    once: &'a Once,
    outcome: u64,
}

impl Drop for Run<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.once.state.swap(self.outcome, Release) & HAS_WAITERS != 0 {
            self.once.wake_waiters();
        }
    }
}

impl fmt::Debug for Once {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Once").field("state", &self.state()).finish()
    }
}

// A panic leaves it ready for another attempt.
impl UnwindSafe for Once {}
impl RefUnwindSafe for Once {}
