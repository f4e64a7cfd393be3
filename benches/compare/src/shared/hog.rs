//! The spinners and the lateness record of `hog`.

use std::hint::black_box;
use std::time::{Duration, Instant};

use crate::child::procs;
use crate::figure::Figure;
use crate::shape::{HOG_SLEEP, HOG_SPINNERS_PER_PROC, JOB_STEPS};
use crate::work::churn;

pub fn spinner_count() -> u64 {
    HOG_SPINNERS_PER_PROC * procs() as u64
}

/// Computes without calling the runtime. The deadline lets runtimes that never preempt finish.
pub fn spin_until(deadline: Instant) {
    while Instant::now() < deadline {
        black_box(churn(black_box(1), JOB_STEPS));
    }
}

/// How late each sleep ended.
#[derive(Default)]
pub struct Lateness(Vec<Duration>);

impl Lateness {
    /// Records a sleep that began at `start` and has just ended. Returns when the next begins.
    pub fn record(&mut self, start: Instant) -> Instant {
        let now = Instant::now();
        let lateness = (now - start).checked_sub(HOG_SLEEP);
        self.0.push(lateness.expect("a sleep ended early"));
        now
    }

    pub fn p99(mut self) -> Figure {
        self.0.sort_unstable();
        Figure::millis(self.0[self.0.len() * 99 / 100])
    }
}
