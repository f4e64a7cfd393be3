//! The fixed dimensions of the workloads. Keep `go/shape.go` the same.

use std::ops::Range;
use std::time::Duration;

pub const SKYNET_FAN_OUT: u64 = 10;
pub const YIELDERS: u64 = 100;
pub const MPMC_SENDERS: u64 = 4;
pub const MPMC_RECEIVERS: u64 = 4;
pub const MPMC_CAPACITY: usize = 128;
pub const SELECT_SENDERS: usize = 4;
pub const SELECT_CAPACITY: usize = 16;
pub const NAPS: u64 = 10;
pub const MUTEX_CONTENDERS: u64 = 100;
/// How many goroutines share a primitive in the `sync` group.
pub const CROWDS: [u64; 4] = [1, 2, 100, 10_000];
pub const READS_PER_WRITE: u64 = 9;
pub const SEMAPHORE_PERMITS: usize = 4;
pub const HOG_SPINNERS_PER_PROC: u64 = 4;
pub const HOG_SLEEP: Duration = Duration::from_millis(1);
pub const KERNEL_SLEEPS: u64 = 10;
pub const KERNEL_SLEEP: Duration = Duration::from_millis(5);
pub const CONTEXT_SHARERS: u64 = 100;
pub const CONTEXT_TIMEOUT: Duration = Duration::from_secs(3600);
pub const REPLY_TIMEOUT: Duration = Duration::from_secs(1);
pub const COMPUTE_GOROUTINES_PER_PROC: u64 = 2;

/// About 50 ns of [`churn`](crate::work::churn).
pub const LOCKED_STEPS: u64 = 35;
/// About 300 ns of [`churn`](crate::work::churn).
pub const UNLOCKED_STEPS: u64 = 210;
/// About 10 µs of [`churn`](crate::work::churn).
pub const JOB_STEPS: u64 = 7_000;

/// From 1 to 20 ms.
pub fn nap_length(sleeper: u64, nap: u64) -> Duration {
    Duration::from_millis(1 + (sleeper + 7 * nap) % 20)
}

/// Splits `whole` into `parts` nearly equal ranges, or fewer where some would be empty.
#[inline]
pub fn split(whole: Range<u64>, parts: u64) -> impl Iterator<Item = Range<u64>> {
    let length = whole.end - whole.start;
    let part_length = length.div_ceil(parts);
    let mut start = whole.start;
    std::iter::from_fn(move || {
        let part = start..whole.end.min(start + part_length);
        start = part.end;
        (!part.is_empty()).then_some(part)
    })
}
