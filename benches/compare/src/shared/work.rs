//! What goroutines do between calls to their runtime.

use std::ops::Range;
use std::thread;
use std::time::Instant;

use crate::check::Tally;
use crate::figure::{Figure, Figures};
use crate::shape::{JOB_STEPS, KERNEL_SLEEP};

/// The input of item `index`, scrambled so that inputs do not cancel out in a digest.
#[inline]
pub fn seed(index: u64) -> u64 {
    (index + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

/// Steps a xorshift generator: one chain of dependent instructions, equally fast in Rust and Go.
#[inline(never)]
pub fn churn(mut state: u64, steps: u64) -> u64 {
    for _ in 0..steps {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
    }
    state
}

/// The exclusive or of the results of `jobs`.
pub fn digest_jobs(jobs: Range<u64>) -> u64 {
    jobs.fold(0, |digest, job| digest ^ churn(seed(job), JOB_STEPS))
}

/// Panics unless `digest` is the exclusive or of items `0..count`, each churned for `steps`.
///
/// `churn` is linear over exclusive or, so one call checks them all.
#[track_caller]
pub fn check_digest(digest: u64, count: u64, steps: u64) {
    let seeds = (0..count).fold(0, |seeds, index| seeds ^ seed(index));
    assert_eq!(digest, churn(seeds, steps), "wrong digest");
}

/// Times work that churns each of `items` for `steps`.
pub struct Job {
    start: Instant,
    items: u64,
    steps: u64,
}

impl Job {
    pub fn start(items: u64, steps: u64) -> Self {
        Self { start: Instant::now(), items, steps }
    }

    #[track_caller]
    pub fn finish(&self, digest: u64) -> Figures {
        let elapsed = self.start.elapsed();
        check_digest(digest, self.items, self.steps);
        vec![Figure::nanos_each(elapsed, self.items)]
    }
}

/// Blocks the calling thread, as a slow system call would.
pub fn sleep_in_kernel(sleeps: Tally) {
    thread::sleep(KERNEL_SLEEP);
    sleeps.increment();
}
