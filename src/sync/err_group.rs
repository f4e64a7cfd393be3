//! Goroutines that succeed or fail together.

use std::fmt;

use super::{Mutex, Semaphore, SemaphorePermit};
use crate::context::{Cancel, Context};
use crate::goroutine::Scope;
use crate::sched::Family;

/// Runs goroutines that may borrow, and cancels them all when one fails, as Go's `errgroup` does.
///
/// Everything in the group runs under its context, as by [`Context::run`]. So its I/O fails once
/// another part has failed, and other waits can use [`ErrScope::context`].
///
/// ```
/// use goro::sync::ErrGroup;
///
/// let texts = ["1", "2", "three", "4"];
/// let mut numbers = [0; 4];
/// let result = ErrGroup::new().limit(2).run(|group| {
///     for (text, number) in texts.iter().zip(&mut numbers) {
///         group.go(move || text.parse().map(|parsed: u32| *number = parsed));
///     }
///     Ok(())
/// });
/// assert_eq!(result.unwrap_err().to_string(), "invalid digit found in string");
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "nothing starts until `run` is called"]
pub struct ErrGroup {
    context: Context,
    limit: Option<usize>,
}

impl ErrGroup {
    /// A group without a limit, whose context derives from [`Context::current`].
    pub fn new() -> Self {
        Self::default()
    }

    /// A group whose context derives from `context` too.
    pub fn with_context(context: &Context) -> Self {
        Self { context: context.clone(), limit: None }
    }

    /// Lets at most `goroutines` run at once, which makes the group a worker pool.
    ///
    /// # Panics
    ///
    /// If that is zero.
    #[track_caller]
    pub fn limit(mut self, goroutines: usize) -> Self {
        assert!(goroutines > 0, "an ErrGroup with a limit of 0 could run nothing");
        // Nobody can start that many, and a semaphore cannot count to `usize::MAX`.
        self.limit = Some(goroutines.min(u32::MAX as usize));
        self
    }

    /// Lets `body` start goroutines, and waits for them all. The group's context ends at the first
    /// error or panic, and at the latest when this returns.
    ///
    /// # Errors
    ///
    /// With the first error, from `body` or from a goroutine. Later ones are dropped.
    ///
    /// # Panics
    ///
    /// As [`scope`](crate::scope), also if there was an error.
    #[track_caller]
    pub fn run<'env, F, T, E>(&self, body: F) -> Result<T, E>
    where
        F: for<'scope> FnOnce(&'scope ErrScope<'scope, 'env, E>) -> Result<T, E>,
        E: 'env,
    {
        let (context, cancel) = self.context.within_current().with_cancel();
        let _at_the_end = cancel.clone().into_guard();
        let after_panic = cancel.clone();
        let family = Family::new(Some(Box::new(move || after_panic.cancel())));
        let group = ErrScope {
            // SAFETY: it is used only through `body`, which cannot keep it.
            scope: unsafe { Scope::new(family) },
            context,
            cancel,
            vacancies: self.limit.map(Semaphore::new),
            first_error: Mutex::new(None),
        };
        let value = group.scope.enclose(|| {
            let on_panic = group.cancel.clone().into_guard();
            let value = group.attempt(|| body(&group));
            on_panic.disarm();
            value
        });
        let first_error = group.first_error.lock().take();
        first_error.map_or_else(|| Ok(value.expect("nothing has failed")), Err)
    }
}

/// Starts the goroutines of a running [`ErrGroup`].
pub struct ErrScope<'scope, 'env: 'scope, E: 'env> {
    scope: Scope<'scope, 'env>,
    context: Context,
    cancel: Cancel,
    vacancies: Option<Semaphore>,
    first_error: Mutex<Option<E>>,
}

impl<E> ErrScope<'_, '_, E> {
    /// The group's context, which ends when a part of it fails.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Runs a part of the group, and keeps its error if that is the first.
    fn attempt<T>(&self, part: impl FnOnce() -> Result<T, E>) -> Option<T> {
        let keep = |error| {
            let mut first = self.first_error.lock();
            let surplus = if first.is_none() { first.replace(error) } else { Some(error) };
            drop(first);
            // Only now, or an error that the cancellation causes could come first.
            self.cancel.cancel();
            drop(surplus);
        };
        self.context.run(part).map_err(keep).ok()
    }
}

impl<'scope, E: Send> ErrScope<'scope, '_, E> {
    /// Starts a goroutine, even if the group has failed. At the limit it first waits for one to
    /// finish, so the group's own goroutines should use [`try_go`](Self::try_go).
    #[track_caller]
    pub fn go(&'scope self, closure: impl FnOnce() -> Result<(), E> + Send + 'scope) {
        // Not `map`, which would hide the caller's line from the wait.
        match &self.vacancies {
            Some(vacancies) => self.start(Some(vacancies.acquire()), closure),
            None => self.start(None, closure),
        }
    }

    /// Starts a goroutine if the limit allows it now.
    ///
    /// # Errors
    ///
    /// Gives the closure back if not.
    #[track_caller]
    pub fn try_go<F>(&'scope self, closure: F) -> Result<(), F>
    where
        F: FnOnce() -> Result<(), E> + Send + 'scope,
    {
        match self.vacancies.as_ref().map(Semaphore::try_acquire) {
            Some(None) => return Err(closure),
            vacancy => self.start(vacancy.flatten(), closure),
        }
        Ok(())
    }

    /// [`go`](Self::go), by the name that `go!(group, closure)` calls.
    #[track_caller]
    pub fn spawn(&'scope self, closure: impl FnOnce() -> Result<(), E> + Send + 'scope) {
        self.go(closure);
    }

    #[track_caller]
    fn start(
        &'scope self,
        vacancy: Option<SemaphorePermit<'scope>>,
        closure: impl FnOnce() -> Result<(), E> + Send + 'scope,
    ) {
        self.scope.spawn(move || {
            let _vacancy = vacancy;
            self.attempt(closure);
        });
    }
}

impl<E> fmt::Debug for ErrScope<'_, '_, E> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ErrScope").field("context", &self.context).finish_non_exhaustive()
    }
}
