//! What ends an I/O call early: the descriptor's timeout, and the caller's context.

use std::io;
use std::time::Duration;

use crate::context::{self, Context};
use crate::sched::{self, Limit, clock};
use crate::sys::clock::Time;

/// The bounds of one call.
pub struct Bounds {
    context: Option<Context>,
    timeout: Option<Duration>,
    /// Set at the first wait, so that a call which need not wait reads no clock.
    deadline: Time,
}

impl Bounds {
    /// Begins a call, which fails at once if the context has ended.
    #[inline]
    pub fn begin(timeout: Option<Duration>) -> io::Result<Self> {
        // A goroutine whose calls never have to wait gives way here, when its slice is over.
        drop(sched::enter_switchable());
        let bounds = Self { context: context::ambient(), timeout, deadline: Time::NEVER };
        bounds.check_context().map(|()| bounds)
    }

    pub fn context(&self) -> Option<&Context> {
        self.context.as_ref()
    }

    #[inline]
    pub fn check_context(&self) -> io::Result<()> {
        self.context.as_ref().and_then(Context::io_error).map_or(Ok(()), Err)
    }

    #[inline]
    pub fn has_timed_out(&self) -> bool {
        clock::has_passed(self.deadline)
    }

    /// The limit for the call's next wait.
    #[inline]
    pub fn limit(&mut self) -> Limit<'_> {
        if let Some(timeout) = self.timeout.take() {
            self.deadline = clock::after(timeout);
        }
        let limit = self.context.as_ref().map_or(Limit::NONE, Context::limit);
        Limit { deadline: limit.deadline.min(self.deadline), ..limit }
    }
}
