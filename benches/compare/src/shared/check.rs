//! Checks that a workload did all of its work.

use std::sync::atomic::{AtomicU64, Ordering};

/// Counts events across goroutines.
///
/// The counter is leaked so that sharing it costs no reference counting, as in Go.
#[derive(Clone, Copy)]
pub struct Tally(&'static AtomicU64);

impl Default for Tally {
    fn default() -> Self {
        Self(Box::leak(Box::default()))
    }
}

impl Tally {
    #[inline]
    pub fn increment(self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    #[track_caller]
    pub fn check(self, expected: u64) {
        assert_eq!(self.0.load(Ordering::Relaxed), expected, "wrong count");
    }
}

/// Panics unless `sum` is the sum of `0..count`.
#[track_caller]
pub fn check_sum_below(sum: u64, count: u64) {
    assert_eq!(sum, count * (count - 1) / 2, "wrong sum");
}
