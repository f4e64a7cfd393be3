//! Timers and tickers, as in Go's `time` package.
//!
//! None of them has a thread or a goroutine to itself. A duration too long to count means "never".
//!
//! ```
//! use std::time::Duration;
//! use goro::select;
//! use goro::time::{Ticker, Timer};
//!
//! let ticker = Ticker::new(Duration::from_millis(1));
//! let end = Timer::new(Duration::from_millis(5));
//! loop {
//!     select! {
//!         recv(ticker) -> _ => println!("still working"),
//!         recv(end) -> _ => break,
//!     }
//! }
//! ```

mod after_func;
mod timer;

use std::time::Instant;

pub use after_func::{AfterFunc, after_func};
pub use timer::{Ticker, Timer};

pub use crate::goroutine::sleep;
use crate::sched::{self, clock};

/// The time on the clock that goro's timers follow: the real one, or in a [`test`](crate::test) its
/// virtual one.
#[inline]
pub fn now() -> Instant {
    clock::instant()
}

/// Parks the calling goroutine until `deadline`. On a plain thread, it sleeps the thread.
///
/// ```
/// use std::time::Duration;
/// use goro::time;
///
/// let deadline = time::now() + Duration::from_millis(1);
/// time::sleep_until(deadline);
/// assert!(time::now() >= deadline);
/// ```
#[inline]
#[track_caller]
pub fn sleep_until(deadline: Instant) {
    sched::sleep_until(clock::at(deadline).into());
}
