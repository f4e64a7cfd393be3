//! Goroutines that borrow from their parent.

use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe, RefUnwindSafe, UnwindSafe};
use std::{fmt, io, thread};

use super::{Goroutine, JoinHandle};
use crate::sched::{self, Family, Options};

/// Lets `body` start goroutines that borrow from the caller, and waits for them all.
///
/// When this returns or unwinds, each has finished, and its closure, its goroutine-locals and any
/// result that nobody joined have been dropped. They inherit the
/// [`Context::run`](crate::context::Context::run) of whoever starts them.
///
/// # Panics
///
/// With the panic of `body`, or else with that of the first goroutine that was not joined.
///
/// ```
/// let mut numbers = [1, 2, 3, 4, 5, 6];
/// let factor = 10;
/// goro::scope(|s| {
///     for pair in numbers.chunks_mut(2) {
///         goro::go!(s, || pair.iter_mut().for_each(|number| *number *= factor));
///     }
/// });
/// assert_eq!(numbers, [10, 20, 30, 40, 50, 60]);
/// ```
#[track_caller]
pub fn scope<'env, F, T>(body: F) -> T
where
    F: for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T,
{
    // SAFETY: it is used only through `body`, which cannot keep it.
    let scope = unsafe { Scope::new(Family::new(None)) };
    scope.enclose(|| body(&scope))
}

/// Starts goroutines that may borrow for `'scope`. See [`scope`].
///
/// `'env` is how long what they borrow from outside lasts.
pub struct Scope<'scope, 'env: 'scope> {
    family: Family,
    /// Invariant in both: a shorter `'scope` would let a goroutine borrow from inside the body.
    lifetimes: PhantomData<&'scope mut (&'scope (), &'env ())>,
}

impl<'scope> Scope<'scope, '_> {
    /// # Safety
    ///
    /// All use of the scope and its handles must come about through the body of one call to
    /// [`enclose`](Self::enclose), which `'scope` must outlast.
    pub(crate) unsafe fn new(family: Family) -> Self {
        Self { family, lifetimes: PhantomData }
    }

    /// Runs `body`, waits for the goroutines, and passes on a panic.
    #[track_caller]
    pub(crate) fn enclose<T>(&self, body: impl FnOnce() -> T) -> T {
        let _loan = sched::StackLoan::new();
        let result = panic::catch_unwind(AssertUnwindSafe(body));
        match (result, self.family.wait()) {
            (Ok(value), None) => value,
            (Err(payload), other) => {
                drop(other);
                panic::resume_unwind(payload)
            }
            (Ok(value), Some(payload)) => {
                drop(value);
                panic::resume_unwind(payload)
            }
        }
    }

    /// Starts a goroutine that the scope waits for. The same as `go!(scope, closure)`.
    ///
    /// # Panics
    ///
    /// As [`spawn`](crate::spawn).
    /// [`Builder::spawn_scoped`](crate::Builder::spawn_scoped) returns an error instead.
    #[inline]
    #[track_caller]
    pub fn spawn<F, T>(&'scope self, closure: F) -> ScopedJoinHandle<'scope, T>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        self.spawn_with(closure, None).expect("cannot start a goroutine")
    }

    #[inline]
    #[track_caller]
    pub(super) fn spawn_with<F, T>(
        &'scope self,
        closure: F,
        options: Option<Box<Options>>,
    ) -> io::Result<ScopedJoinHandle<'scope, T>>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        let ambient = sched::ambient();
        let closure = move || sched::with_ambient(ambient, closure);
        // SAFETY: by the contract of `new`, we are within `enclose`, which waits within `'scope`.
        let task = unsafe { self.family.spawn(closure, options) }?;
        Ok(ScopedJoinHandle { handle: JoinHandle(task), family: &self.family })
    }
}

/// Waits for a scoped goroutine and takes its result. If it is dropped, the scope waits instead.
pub struct ScopedJoinHandle<'scope, T> {
    handle: JoinHandle<T>,
    family: &'scope Family,
}

impl<T> ScopedJoinHandle<'_, T> {
    /// Waits for the goroutine to finish.
    ///
    /// # Errors
    ///
    /// If it panicked, the error is the panic's payload, and the scope does not panic for it.
    ///
    /// ```
    /// let words = ["borrowed", "words"];
    /// let letters = goro::scope(|s| s.spawn(|| words.concat().len()).join());
    /// assert_eq!(letters.unwrap(), 13);
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn join(self) -> thread::Result<T> {
        self.handle.join().map_err(|receipt| self.family.redeem(receipt))
    }

    /// Whether [`join`](Self::join) would return without waiting.
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.handle.is_finished()
    }

    /// The goroutine's id and name.
    pub fn goroutine(&self) -> Goroutine {
        self.handle.goroutine()
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Scope").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for ScopedJoinHandle<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("ScopedJoinHandle").field(&self.goroutine()).finish()
    }
}

// A panic leaves the family's counts as they were.
impl RefUnwindSafe for Scope<'_, '_> {}
impl<T> UnwindSafe for ScopedJoinHandle<'_, T> {}
impl<T> RefUnwindSafe for ScopedJoinHandle<'_, T> {}
