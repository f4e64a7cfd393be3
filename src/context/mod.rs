//! Cancellation, deadlines and values that follow a piece of work, as in Go.
//!
//! A [`Context`] derives from another, and ends when that does, if not sooner.
//!
//! ```
//! use std::time::Duration;
//!
//! use goro::context::{Context, Error};
//!
//! let (server, shut_down) = Context::background().with_cancel();
//! let request = server.with_timeout(Duration::from_secs(3600));
//! let handler = goro::go!(move || request.sleep(Duration::from_secs(60)));
//! shut_down.cancel();
//! assert_eq!(handler.join().unwrap(), Err(Error::Canceled));
//! ```

mod ambient;
mod block_on;
mod cancel;
mod done;
mod error;
mod node;
mod values;
mod waits;

use std::any::Any;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{error as std_error, fmt};

pub(crate) use ambient::ambient;
pub use ambient::shield;
pub use cancel::{Cancel, CancelGuard};
use done::Done;
pub use error::{Cause, Error, RecvError, SendError};
use node::{Deadline, NodeRef};
use values::Values;

use crate::chan::Receiver;
use crate::sched::{Limit, clock};

/// Says when work is to stop, and carries values along with it. Clones are the same context.
///
/// Nothing has to be released by hand: a context leaves its parent, and its timer goes, with its
/// last clone and the last context that derives from it.
#[derive(Clone, Default)]
pub struct Context {
    /// `None` if it never ends.
    node: Option<NodeRef>,
    values: Values,
}

impl Context {
    /// The context that never ends and has no values.
    #[inline]
    pub fn background() -> Self {
        Self::default()
    }

    /// A context that also ends when the [`Cancel`] says so.
    #[inline]
    #[must_use]
    pub fn with_cancel(&self) -> (Self, Cancel) {
        let [node, to_cancel] = NodeRef::cancellable(self.node.as_ref());
        (Self { node: Some(node), values: self.values.clone() }, Cancel(to_cancel))
    }

    /// A context that also ends after `timeout`.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use goro::context::{Context, Error};
    ///
    /// let ctx = Context::background().with_timeout(Duration::from_millis(1));
    /// assert_eq!(ctx.wait(), Error::DeadlineExceeded);
    /// ```
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        self.expiring_after(timeout, None)
    }

    /// A context that also ends at `deadline`.
    #[must_use]
    pub fn with_deadline(&self, deadline: Instant) -> Self {
        self.expiring(Deadline { time: clock::at(deadline), instant: Some(deadline), cause: None })
    }

    /// As [`with_timeout`](Self::with_timeout), with the [`cause`](Self::cause) that it will give.
    #[must_use]
    pub fn with_timeout_cause(
        &self,
        timeout: Duration,
        cause: impl Into<Box<dyn std_error::Error + Send + Sync>>,
    ) -> Self {
        self.expiring_after(timeout, Some(cause.into().into()))
    }

    /// As [`with_deadline`](Self::with_deadline), with the [`cause`](Self::cause) that it will give.
    #[must_use]
    pub fn with_deadline_cause(
        &self,
        deadline: Instant,
        cause: impl Into<Box<dyn std_error::Error + Send + Sync>>,
    ) -> Self {
        let cause = Some(cause.into().into());
        self.expiring(Deadline { time: clock::at(deadline), instant: Some(deadline), cause })
    }

    fn expiring_after(&self, timeout: Duration, cause: Option<Cause>) -> Self {
        // In this order, so that the context never ends before the instant that it shows.
        let instant = crate::time::now().checked_add(timeout);
        self.expiring(Deadline { time: clock::after(timeout), instant, cause })
    }

    fn expiring(&self, deadline: Deadline) -> Self {
        if self.limit().deadline <= deadline.time {
            return self.clone();
        }
        let node = NodeRef::with_deadline(self.node.as_ref(), deadline);
        Self { node: Some(node), values: self.values.clone() }
    }

    /// The same context, which also carries `value`. A type is its own key, so wrap the value in a
    /// type of your own. It hides an earlier value of that type.
    ///
    /// ```
    /// struct RequestId(u64);
    ///
    /// let ctx = goro::context::Context::background().with_value(RequestId(7));
    /// let (derived, _cancel) = ctx.with_cancel();
    /// assert_eq!(derived.value::<RequestId>().unwrap().0, 7);
    /// ```
    #[must_use]
    pub fn with_value<T: Any + Send + Sync>(&self, value: T) -> Self {
        Self { node: self.node.clone(), values: self.values.with(value) }
    }

    /// The value of this type that was added last.
    pub fn value<T: Any + Send + Sync>(&self) -> Option<&T> {
        self.values.get()
    }

    /// A context with the same values, which never ends.
    #[must_use]
    pub fn without_cancel(&self) -> Self {
        Self { node: None, values: self.values.clone() }
    }

    /// When it will end at the latest. `None` if never, or centuries from now.
    pub fn deadline(&self) -> Option<Instant> {
        self.node.as_ref()?.deadline.instant
    }

    /// A channel that carries nothing and disconnects when the context ends, for `select!`.
    ///
    /// A clone of it does not keep the context alive, and may disconnect once that is gone.
    ///
    /// ```
    /// let (ctx, cancel) = goro::context::Context::background().with_cancel();
    /// assert!(ctx.done().try_recv().unwrap_err().is_empty());
    /// cancel.cancel();
    /// assert!(ctx.done().recv().is_err());
    /// ```
    #[inline]
    pub fn done(&self) -> &Receiver<()> {
        self.node.as_ref().map_or_else(|| Done::never(), |node| node.done())
    }

    /// Whether it has ended. With a deadline this reads the clock, and so is never late.
    #[inline]
    pub fn is_done(&self) -> bool {
        self.err().is_some()
    }

    /// Why it has ended, if it has. The answer then stays the same.
    #[inline]
    pub fn err(&self) -> Option<Error> {
        self.node.as_ref()?.err()
    }

    /// [`err`](Self::err), for `?`.
    ///
    /// # Errors
    ///
    /// If the context has ended.
    #[inline]
    pub fn check(&self) -> Result<(), Error> {
        self.err().map_or(Ok(()), Err)
    }

    /// The reason that was given for ending it, or else its [`err`](Self::err).
    pub fn cause(&self) -> Option<Cause> {
        let node = self.node.as_ref()?;
        let error = node.err()?;
        Some(node.cause().unwrap_or_else(|| Arc::new(error)))
    }

    /// Why a wait within [`limit`](Self::limit) has timed out.
    #[cold]
    pub(crate) fn error_after_timeout(&self) -> Error {
        self.err().expect("only its end makes a context's limit end a wait")
    }

    /// Ends a wait when the context ends. After such a timeout, [`err`](Self::err) is `Some`.
    #[inline]
    pub(crate) fn limit(&self) -> Limit<'_> {
        self.node.as_ref().map_or(Limit::NONE, |node| node.limit())
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Context")
            .field("deadline", &self.deadline())
            .field("err", &self.err())
            .finish_non_exhaustive()
    }
}

// No users' code runs while a node is half changed, and values are only ever shared.
impl UnwindSafe for Context {}
impl RefUnwindSafe for Context {}
