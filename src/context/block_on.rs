//! Driving a future for as long as a context lasts.

use super::{Context, Error};
use crate::goroutine::block_on_within;

impl Context {
    /// As [`goro::block_on`](crate::block_on), until the context ends.
    ///
    /// # Errors
    ///
    /// If the context ends first. The future is then dropped.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use goro::context::{Context, Error};
    ///
    /// let ctx = Context::background().with_timeout(Duration::from_millis(1));
    /// assert_eq!(ctx.block_on(std::future::pending::<()>()), Err(Error::DeadlineExceeded));
    /// ```
    #[track_caller]
    pub fn block_on<F: IntoFuture>(&self, future: F) -> Result<F::Output, Error> {
        self.check()?;
        block_on_within(future, self.limit(), || self.check())
    }
}
