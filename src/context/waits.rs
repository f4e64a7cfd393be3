//! Waits that end with a context.

use std::time::Duration;

use super::{Context, Error};
use crate::goroutine;
use crate::sched::{self, Limit};
use crate::sys::clock::Time;

impl Context {
    /// Waits until the context ends, and says why it has.
    #[track_caller]
    pub fn wait(&self) -> Error {
        loop {
            match self.err() {
                Some(error) => return error,
                None => sched::sleep_until(self.limit()),
            }
        }
    }

    /// Sleeps for `duration`.
    ///
    /// # Errors
    ///
    /// If the context has ended, or ends meanwhile.
    #[track_caller]
    pub fn sleep(&self, duration: Duration) -> Result<(), Error> {
        self.check()?;
        if duration.is_zero() {
            goroutine::yield_now();
        } else {
            let limit = self.limit();
            sched::sleep_until(Limit {
                deadline: limit.deadline.min(Time::after(duration)),
                ..limit
            });
        }
        self.check()
    }
}
