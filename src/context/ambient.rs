//! Applying a context to code that takes none.

use std::sync::Arc;
use std::{io, ptr};

use super::Context;
use super::node::NodeRef;
use crate::sched::{self, Ambient};

impl Context {
    /// Runs `body` under this context: every goro I/O call inside fails once the context ends,
    /// through any library in between. See [`Error`](super::Error) for how.
    ///
    /// Nested runs all apply. Scoped goroutines, and those of an
    /// [`ErrGroup`](crate::sync::ErrGroup), inherit the context
    /// from whoever starts them; detached ones do not. Channels, locks and sleeps are not affected,
    /// since their plain forms cannot fail: use [`current`](Self::current) for those.
    ///
    /// ```
    /// use goro::context::Context;
    ///
    /// let (ctx, cancel) = Context::background().with_cancel();
    /// ctx.run(|| {
    ///     cancel.cancel();
    ///     assert!(Context::current().is_done());
    /// });
    /// assert!(!Context::current().is_done());
    /// ```
    pub fn run<T>(&self, body: impl FnOnce() -> T) -> T {
        sched::with_ambient(Some(self.to_ambient()), body)
    }

    /// The context of the [`run`](Self::run)s that the caller is in, or the background.
    ///
    /// It ends when any of them does, and has the values of all, the innermost first.
    pub fn current() -> Self {
        ambient().unwrap_or_default()
    }

    /// What [`current`](Self::current) would be in a run of this context.
    pub(crate) fn within_current(&self) -> Self {
        ambient().map_or_else(|| self.clone(), |outer| self.within(&outer))
    }

    fn to_ambient(&self) -> Ambient {
        let is_this = |outer: &Ambient| outer.downcast_ref().is_some_and(|outer| self.is(outer));
        sched::ambient().filter(is_this).unwrap_or_else(|| Arc::new(self.within_current()))
    }

    fn is(&self, other: &Self) -> bool {
        let address = |ctx: &Self| ctx.node.as_deref().map(ptr::from_ref);
        address(self) == address(other) && self.values.is(&other.values)
    }

    /// A context that ends with either, and looks for values here first.
    fn within(&self, outer: &Self) -> Self {
        let node = match (&self.node, &outer.node) {
            (Some(inner), Some(outer)) if !inner.is_seen_to_end_with(outer) => {
                Some(NodeRef::under_both(inner, outer))
            }
            (inner, outer) => inner.as_ref().or(outer.as_ref()).cloned(),
        };
        Self { node, values: self.values.or(&outer.values) }
    }

    /// What an I/O call fails with, if the context has ended. Call it outside the runtime.
    #[inline]
    pub(crate) fn io_error(&self) -> Option<io::Error> {
        self.err().map(io::Error::from)
    }
}

/// Runs `body` free of every [`Context::run`] that the caller is in, as clean-up after a
/// cancellation needs to.
///
/// ```
/// use std::time::Duration;
///
/// use goro::context::{self, Context};
///
/// Context::background().with_timeout(Duration::ZERO).run(|| {
///     assert!(Context::current().is_done());
///     context::shield(|| assert!(!Context::current().is_done()));
/// });
/// ```
pub fn shield<T>(body: impl FnOnce() -> T) -> T {
    sched::with_ambient(None, body)
}

/// [`Context::current`], or `None` outside any run.
#[inline]
pub(crate) fn ambient() -> Option<Context> {
    sched::ambient()?.downcast_ref().cloned()
}
