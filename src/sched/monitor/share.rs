//! Dividing a processor's time between long runners and the rest.
//!
//! While both want it, each gets half. On top of that, starting what turns out to be a long runner
//! costs the rest more the more threads are stopped already. So threads stay few when long jobs are
//! many, and yet every goroutine starts in the end.

use std::time::Duration;

/// With this many stopped threads, stopping one more earns them an extra slice.
const THREADS_PER_SLICE: u32 = 32;
/// This many hand-offs earn stopped threads a slice: the blocked may be waiting for one of them.
const HAND_OFFS_PER_SLICE: u32 = 8;

#[derive(Default)]
pub struct Share {
    owed: Duration,
    is_due: bool,
}

impl Share {
    pub fn pass_time(&mut self, elapsed: Duration, on_long_runner: bool) {
        self.owed =
            if on_long_runner { self.owed.saturating_sub(elapsed) } else { self.owed + elapsed };
    }

    pub fn charge_new_stop(&mut self, slice: Duration, stopped: usize) {
        self.owed += slice * stopped as u32 / THREADS_PER_SLICE;
    }

    pub fn charge_hand_off(&mut self, slice: Duration) {
        self.owed += slice / HAND_OFFS_PER_SLICE;
    }

    /// Whether long runners go first: from when they are owed a slice until they are paid.
    pub fn is_due(&mut self, slice: Duration) -> bool {
        // Turns are timed by sampling, so a small remainder is not worth another whole slice.
        self.is_due = self.owed >= if self.is_due { slice / 4 } else { slice };
        self.is_due
    }
}
