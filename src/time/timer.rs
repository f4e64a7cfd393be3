//! Channels of ticks that can be stopped and reset.

use std::ops::Deref;
use std::time::{Duration, Instant};

use crate::chan::{self, Receiver, Schedule};

/// One tick, after a delay. It dereferences to the [`Receiver`] of the time at which it was due.
///
/// After [`stop`](Self::stop) or [`reset`](Self::reset), no tick from before can be received.
/// Dropping the timer stops it, and disconnects any clones of its receiver.
///
/// ```
/// use std::time::Duration;
/// use goro::time::Timer;
///
/// let timer = Timer::new(Duration::ZERO);
/// timer.reset(Duration::from_secs(3600));
/// assert!(timer.try_recv().is_err());
/// timer.reset(Duration::from_millis(1));
/// timer.recv().unwrap();
/// ```
#[derive(Debug)]
pub struct Timer(Receiver<Instant>);

impl Timer {
    /// A timer that ticks `delay` from now.
    pub fn new(delay: Duration) -> Self {
        Self(chan::after(delay))
    }

    /// Stops the timer. Returns `false` if it was stopped already, or its tick has been received.
    pub fn stop(&self) -> bool {
        self.0.reschedule(None)
    }

    /// Makes the timer tick `delay` from now, also for those who are waiting for it. Returns what
    /// [`stop`](Self::stop) would.
    pub fn reset(&self, delay: Duration) -> bool {
        self.0.reschedule(Some(Schedule::after(delay)))
    }
}

/// A tick every period. It dereferences to the [`Receiver`] of the times at which they were due.
///
/// Ticks do not drift, and while one has not been received, later ones are skipped. Stopping,
/// resetting and dropping work as for a [`Timer`].
///
/// ```
/// use std::time::Duration;
///
/// let ticker = goro::time::Ticker::new(Duration::from_millis(1));
/// let (first, second) = (ticker.recv().unwrap(), ticker.recv().unwrap());
/// assert!(second - first >= Duration::from_millis(1));
/// ticker.stop();
/// assert!(ticker.try_recv().is_err());
/// ```
#[derive(Debug)]
pub struct Ticker(Receiver<Instant>);

impl Ticker {
    /// A ticker whose first tick is `period` from now.
    ///
    /// # Panics
    ///
    /// If `period` is zero.
    #[track_caller]
    pub fn new(period: Duration) -> Self {
        Self(chan::tick(period))
    }

    /// Stops the ticks until the next [`reset`](Self::reset).
    pub fn stop(&self) {
        self.0.reschedule(None);
    }

    /// Starts again from now, with a new period.
    ///
    /// # Panics
    ///
    /// If `period` is zero.
    #[track_caller]
    pub fn reset(&self, period: Duration) {
        self.0.reschedule(Some(Schedule::every(period)));
    }
}

macro_rules! source_of_ticks {
    ($($source:ident),*) => {$(
        impl $source {
            /// The channel of ticks, which can be cloned.
            pub fn receiver(&self) -> &Receiver<Instant> {
                &self.0
            }
        }

        impl Deref for $source {
            type Target = Receiver<Instant>;

            fn deref(&self) -> &Receiver<Instant> {
                &self.0
            }
        }

        impl Drop for $source {
            fn drop(&mut self) {
                self.0.end_schedule();
            }
        }
    )*};
}
source_of_ticks!(Timer, Ticker);
