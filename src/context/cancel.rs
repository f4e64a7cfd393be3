//! Ending a context by hand.

use std::error::Error;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};

use super::node::NodeRef;

/// Ends the context that it was made with. Dropping it does not: see
/// [`into_guard`](Self::into_guard).
///
/// ```
/// let (ctx, cancel) = goro::context::Context::background().with_cancel();
/// let worker = goro::go!(move || ctx.wait());
/// cancel.cancel();
/// assert_eq!(worker.join().unwrap(), goro::context::Error::Canceled);
/// ```
#[derive(Clone)]
pub struct Cancel(pub(super) NodeRef);

impl Cancel {
    /// Ends the context and all that derive from it, unless it has ended.
    #[inline]
    pub fn cancel(&self) {
        self.0.cancel(None);
    }

    /// The same, with a reason that [`Context::cause`](super::Context::cause) will give.
    ///
    /// ```
    /// let (ctx, cancel) = goro::context::Context::background().with_cancel();
    /// cancel.cancel_with("the client has left");
    /// assert_eq!(ctx.cause().unwrap().to_string(), "the client has left");
    /// ```
    pub fn cancel_with(&self, cause: impl Into<Box<dyn Error + Send + Sync>>) {
        self.0.cancel(Some(&cause.into().into()));
    }

    /// Whether the context has ended.
    pub(crate) fn is_spent(&self) -> bool {
        self.0.err().is_some()
    }

    /// Cancels when the result is dropped, as Go's `defer cancel()` does.
    ///
    /// ```
    /// let (ctx, cancel) = goro::context::Context::background().with_cancel();
    /// drop(cancel.into_guard());
    /// assert!(ctx.is_done());
    /// ```
    pub fn into_guard(self) -> CancelGuard {
        CancelGuard(Some(self))
    }
}

/// Cancels a context when it is dropped. See [`Cancel::into_guard`].
#[derive(Debug)]
#[must_use = "the context is cancelled when the guard is dropped"]
pub struct CancelGuard(Option<Cancel>);

impl CancelGuard {
    /// Gives up the guard without cancelling.
    pub fn disarm(mut self) -> Cancel {
        self.0.take().expect("only this empties a guard")
    }
}

impl Drop for CancelGuard {
    fn drop(&mut self) {
        self.0.iter().for_each(Cancel::cancel);
    }
}

impl fmt::Debug for Cancel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Cancel").finish_non_exhaustive()
    }
}

// No users' code runs while a node is half changed.
impl UnwindSafe for Cancel {}
impl RefUnwindSafe for Cancel {}
