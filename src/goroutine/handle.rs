//! Handles to goroutines.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::{fmt, thread};

use crate::sched::{self, Task};

/// Waits for a goroutine and takes its result. Dropping it detaches the goroutine.
///
/// It is also a [`Future`] of what [`join`](Self::join) returns, so async code can await it.
///
/// ```
/// let failing = goro::go!(|| panic!("only this goroutine ends"));
/// assert!(failing.join().is_err());
/// ```
pub struct JoinHandle<T>(pub(super) Task<T>);

impl<T> JoinHandle<T> {
    /// Waits for the goroutine to finish.
    ///
    /// # Errors
    ///
    /// If it panicked, the error is the panic's payload.
    #[inline(always)]
    #[track_caller]
    pub fn join(self) -> thread::Result<T> {
        self.0.join()
    }

    /// Whether [`join`](Self::join) would return without waiting.
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    /// The goroutine's id and name.
    pub fn goroutine(&self) -> Goroutine {
        Goroutine::of(self.0.goroutine())
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = thread::Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll(context.waker())
    }
}

// The result is in the goroutine's record, and is never pinned.
impl<T> Unpin for JoinHandle<T> {}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("JoinHandle").field(&self.goroutine()).finish()
    }
}

// The result is reached only by giving up the handle.
impl<T> UnwindSafe for JoinHandle<T> {}
impl<T> RefUnwindSafe for JoinHandle<T> {}

/// Identifies a goroutine. See [`current`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Goroutine {
    id: u64,
    name: Option<Arc<str>>,
}

impl Goroutine {
    fn of(record: &sched::Goroutine) -> Self {
        Self { id: record.id, name: record.name().cloned() }
    }

    /// A number that no other goroutine of this process has, or will have.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The name given to [`Builder::name`](crate::Builder::name).
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }
}

/// The calling goroutine, or `None` on a plain thread.
///
/// ```
/// assert!(goro::current().is_none());
/// let main = goro::run(goro::current).unwrap();
/// assert_eq!(main.name(), Some("main"));
/// ```
pub fn current() -> Option<Goroutine> {
    sched::with_current(Goroutine::of)
}
