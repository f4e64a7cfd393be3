//! Workloads in which coroutines compete for workers.

use std::time::{Duration, Instant};

use compare::check::{Tally, check_sum_below};
use compare::child::procs;
use compare::figure::{Figure, Figures};
use compare::hog::{Lateness, spin_until, spinner_count};
use compare::shape::{
    COMPUTE_GOROUTINES_PER_PROC, HOG_SLEEP, JOB_STEPS, KERNEL_SLEEPS, YIELDERS, split,
};
use compare::work::{check_digest, digest_jobs, sleep_in_kernel};
use may::coroutine::{self, JoinHandle};
use may::go;

pub fn yields(count: u64) -> Figures {
    let start = Instant::now();
    let yielders: Vec<JoinHandle<u64>> = split(0..count, YIELDERS)
        .map(|share| go!(move || share.inspect(|_| coroutine::yield_now()).sum::<u64>()))
        .collect();
    let sum = yielders.into_iter().map(|yielder| yielder.join().unwrap()).sum();
    check_sum_below(sum, count);
    vec![Figure::nanos_each(start.elapsed(), count)]
}

pub fn hog(millis: u64) -> Figures {
    let mut sleep_start = Instant::now();
    let deadline = sleep_start + Duration::from_millis(millis);
    let spinners: Vec<JoinHandle<()>> =
        (0..spinner_count()).map(|_| go!(move || spin_until(deadline))).collect();
    let mut lateness = Lateness::default();
    while sleep_start < deadline {
        coroutine::sleep(HOG_SLEEP);
        // may resumes a sleeper on its timer thread, but the row measures the wait for a P.
        coroutine::yield_now();
        sleep_start = lateness.record(sleep_start);
    }
    for spinner in spinners {
        spinner.join().unwrap();
    }
    vec![lateness.p99()]
}

pub fn blocking(coroutines: u64) -> Figures {
    let sleeps = Tally::default();
    let start = Instant::now();
    let sleepers: Vec<JoinHandle<()>> = (0..coroutines)
        .map(|_| go!(move || (0..KERNEL_SLEEPS).for_each(|_| sleep_in_kernel(sleeps))))
        .collect();
    for sleeper in sleepers {
        sleeper.join().unwrap();
    }
    sleeps.check(coroutines * KERNEL_SLEEPS);
    vec![Figure::millis(start.elapsed())]
}

pub fn compute(jobs_per_proc: u64) -> Figures {
    let procs = procs() as u64;
    let jobs = jobs_per_proc * procs;
    let start = Instant::now();
    let coroutines: Vec<JoinHandle<u64>> = split(0..jobs, COMPUTE_GOROUTINES_PER_PROC * procs)
        .map(|share| go!(move || digest_jobs(share)))
        .collect();
    let digest =
        coroutines.into_iter().fold(0, |digest, coroutine| digest ^ coroutine.join().unwrap());
    let elapsed = start.elapsed();
    check_digest(digest, jobs, JOB_STEPS);
    vec![Figure::millis(elapsed)]
}
