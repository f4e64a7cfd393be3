//! Running a closure later.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;

use crate::sched::{Appointment, clock};

/// Runs `closure` in a goroutine of its own once `delay` has passed. Until then there is only a
/// timer. As with [`go!`](crate::go), dropping the handle does not stop it.
///
/// # Panics
///
/// If the runtime has yet to start, and the system refuses it a thread.
///
/// ```
/// use std::time::Duration;
/// use goro::{chan, time};
///
/// let (sender, receiver) = chan::bounded(1);
/// time::after_func(Duration::from_millis(1), move || sender.send("ring").unwrap());
/// assert_eq!(receiver.recv(), Ok("ring"));
///
/// let reminder = time::after_func(Duration::from_secs(3600), || println!("too late"));
/// assert!(reminder.stop());
/// ```
#[track_caller]
pub fn after_func(delay: Duration, closure: impl FnOnce() + Send + 'static) -> AfterFunc {
    AfterFunc(Appointment::new(clock::after(delay), closure))
}

/// Stops or postpones a closure that was given to [`after_func`].
pub struct AfterFunc(Appointment);

impl AfterFunc {
    /// Drops the closure and returns `true`, unless it has been started or stopped already. It does
    /// not wait for a closure that has been started.
    pub fn stop(&self) -> bool {
        self.0.cancel()
    }

    /// Makes the closure run `delay` from now and returns `true`, unless it has been started or
    /// stopped already.
    pub fn reset(&mut self, delay: Duration) -> bool {
        self.0.move_to(clock::after(delay))
    }
}

impl fmt::Debug for AfterFunc {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("AfterFunc").finish_non_exhaustive()
    }
}

// The closure cannot be reached through it.
impl UnwindSafe for AfterFunc {}
impl RefUnwindSafe for AfterFunc {}
